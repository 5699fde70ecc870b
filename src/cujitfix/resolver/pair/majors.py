"""Decides which major serves each consumer, and which one cuda-pathfinder gives to its users."""

from collections.abc import Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.parts import NVRTC
from cujitfix.catalog.rows import PATHFINDER, PROBING, Consumer
from cujitfix.inventory.model import Inventory
from cujitfix.releases import FIRST_WITH_LINKER
from cujitfix.resolver import unaided
from cujitfix.resolver.pair.choice import choose
from cujitfix.resolver.plan import Request


def usable_majors(inventory: Inventory) -> list[int]:
    """Those with an NVRTC that can compile, newest first."""
    majors = sorted({copy.version.major for copy in inventory.of(NVRTC)}, reverse=True)
    return [major for major in majors if choose(inventory, major, (), Request()).nvrtc]


def _probing_major(inventory: Inventory, consumer: Consumer, usable: Sequence[int], forced: int | None) -> int:
    """It takes the newest NVRTC that anyone makes findable. Left to us, it keeps the major of its own linker."""
    own = consumer.pair.linker_symbols.major if consumer.pair.linker_symbols else FIRST_WITH_LINKER
    preloaded = [other.major for other in inventory.consumers if other.pair.compiles and other.major in usable]
    newest = max(filter(None, (*preloaded, forced, unaided.probed_major(inventory), own)))
    return next((major for major in usable if major > own), own) if newest == own and own not in usable else newest


def _may_inherit(inventory: Inventory, major: int | None) -> bool:
    """Whether, without cujitfix, cuda-pathfinder gives another major than this when another package comes first."""
    if not any(consumer.pair.finds == PATHFINDER for consumer in inventory.consumers):
        return False
    others = [consumer for consumer in inventory.consumers if consumer.pair.finds != PATHFINDER]
    ways = {
        *routes.LOADER,
        *(route for each in others if each.pair.compiles or each.pair.carries for route in each.pair.search),
    }
    return any(copy.version.major != major and copy.reached_by(*ways) for copy in inventory.of(NVRTC))


def pathfinder_major(
    inventory: Inventory, settled: Sequence[Consumer], usable: Sequence[int], forced: int | None
) -> int | None:
    """What cuda-pathfinder must end up with. `settled` are the consumers whose major is settled."""
    options = [major for major in usable if major >= FIRST_WITH_LINKER]
    found = unaided.through_pathfinder(inventory, NVRTC)
    needed = [c.major for c in settled if c.pair.finds == PATHFINDER and c.major in options]
    if found and found.loaded and found.version.major >= max(filter(None, needed), default=0):
        return found.version.major
    if needed:
        return max(filter(None, needed))
    if forced in options:
        return forced
    # Loading a newer major only for cuda-pathfinder's users would also hand it to a consumer that probes.
    ceiling = min((c.major for c in settled if c.pair.finds == PROBING and c.major), default=None)
    options = [major for major in options if ceiling is None or major <= ceiling]
    if len(options) == 1:
        return options[0]
    preferred = found.version.major if found else max((c.major or 0 for c in settled if c.pair.compiles), default=0)
    gpu_matters = any(c.pair.finds == PATHFINDER and c.pair.compiles for c in settled) or _may_inherit(
        inventory, preferred
    )

    def merit(major: int) -> tuple[int, ...]:
        pair = choose(inventory, major, (), Request())
        # Its users create no need, so the GPU only keeps them from being moved to an NVRTC that lacks it.
        serves_gpu = not pair.arch_fault or (major == preferred and not gpu_matters)
        return serves_gpu, bool(pair.nvjitlink and not pair.link_fault), not pair.link_fault, major == preferred, major

    return max(options, key=merit, default=None)


def assign(inventory: Inventory, forced: int | None) -> tuple[list[Consumer], int | None]:
    """The consumers with their majors filled in, and cuda-pathfinder's major."""
    usable = usable_majors(inventory)
    settled = [
        consumer._replace(major=_probing_major(inventory, consumer, usable, forced))
        if consumer.pair.finds == PROBING
        else consumer
        for consumer in inventory.consumers
    ]
    shared = pathfinder_major(inventory, settled, usable, forced)
    # With nothing to follow, name the major that is installed or that the driver runs, so that the fault can be told.
    installed = unaided.through_pathfinder(inventory, NVRTC)
    fallback = installed.version.major if installed else inventory.driver.version.major if inventory.driver else None
    return [
        consumer._replace(major=shared or fallback)
        if consumer.pair.finds == PATHFINDER and consumer.major is None
        else consumer
        for consumer in settled
    ], shared


def pathfinder_depends_on_gpu(inventory: Inventory, shared: int | None) -> bool:
    found = unaided.through_pathfinder(inventory, NVRTC)
    moved = found is not None and found.version.major != shared and inventory.runs(found.version.major)
    through = [c for c in inventory.consumers if c.pair.finds == PATHFINDER and c.pair.compiles]
    return all(c.major is None for c in through) and (moved or bool(through) or _may_inherit(inventory, shared))


def with_a_say(consumers: Sequence[Consumer], major: int) -> list[Consumer]:
    """Optional consumers often come in as another's dependency, and then must not outvote it."""
    here = [consumer for consumer in consumers if consumer.major == major]
    if any(consumer.pair.needs_nvrtc for consumer in here):
        return [consumer.with_pair(links=False) if consumer.pair.optional else consumer for consumer in here]
    return here
