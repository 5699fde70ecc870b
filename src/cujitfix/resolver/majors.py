"""Decides which major serves each consumer, and which one the followers get: those that ask cuda-pathfinder."""

from collections.abc import Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.parts import NVRTC
from cujitfix.catalog.rows import PATHFINDER, PROBING, Consumer
from cujitfix.inventory.model import Inventory
from cujitfix.releases import FIRST_WITH_LINKER
from cujitfix.resolver import bare
from cujitfix.resolver.choice import choose
from cujitfix.resolver.plan import Request


def usable_majors(inventory: Inventory) -> list[int]:
    """Those with an NVRTC that can compile, newest first."""
    majors = sorted({copy.version.major for copy in inventory.of(NVRTC)}, reverse=True)
    return [major for major in majors if choose(inventory, major, (), Request()).nvrtc]


def _probing_major(inventory: Inventory, consumer: Consumer, usable: Sequence[int], pinned: int | None) -> int:
    """It takes the newest NVRTC that anyone makes findable. Left to us, it keeps the major of its own linker."""
    own = consumer.linker_symbols.major if consumer.linker_symbols else FIRST_WITH_LINKER
    preloaded = [other.major for other in inventory.consumers if other.compiles and other.major in usable]
    newest = max(filter(None, (*preloaded, pinned, bare.probed_major(inventory), own)))
    return next((major for major in usable if major > own), own) if newest == own and own not in usable else newest


def _may_inherit(inventory: Inventory, major: int | None) -> bool:
    """Whether the followers, without cujitfix, get another major than this when another user comes before them."""
    if not any(consumer.finds == PATHFINDER for consumer in inventory.consumers):
        return False
    others = [consumer for consumer in inventory.consumers if consumer.finds != PATHFINDER]
    ways = {*routes.LOADER, *(route for each in others if each.compiles or each.carries for route in each.search)}
    return any(copy.version.major != major and copy.reached_by(*ways) for copy in inventory.of(NVRTC))


def follower_major(
    inventory: Inventory, settled: Sequence[Consumer], usable: Sequence[int], pinned: int | None
) -> int | None:
    """What cuda-pathfinder must end up with. `settled` are the consumers whose major is settled."""
    options = [major for major in usable if major >= FIRST_WITH_LINKER]
    found = bare.through_pathfinder(inventory, NVRTC)
    needed = [c.major for c in settled if c.finds == PATHFINDER and c.major in options]
    if found and found.loaded and found.version.major >= max(filter(None, needed), default=0):
        return found.version.major
    if needed:
        return max(filter(None, needed))
    if pinned in options:
        return pinned
    # Loading a newer major only for the followers would also hand it to a consumer that probes.
    ceiling = min((c.major for c in settled if c.finds == PROBING and c.major), default=None)
    options = [major for major in options if ceiling is None or major <= ceiling]
    if len(options) == 1:
        return options[0]
    preferred = found.version.major if found else max((c.major or 0 for c in settled if c.compiles), default=0)
    gpu_matters = any(c.finds == PATHFINDER and c.compiles for c in settled) or _may_inherit(inventory, preferred)

    def merit(major: int) -> tuple[int, ...]:
        pin = choose(inventory, major, (), Request())
        # Followers create no need, so the GPU only keeps them from being moved to an NVRTC that lacks it.
        serves_gpu = not pin.arch_fault or (major == preferred and not gpu_matters)
        return serves_gpu, bool(pin.nvjitlink and not pin.link_fault), not pin.link_fault, major == preferred, major

    return max(options, key=merit, default=None)


def assign(inventory: Inventory, pinned: int | None) -> tuple[list[Consumer], int | None]:
    """The consumers with their majors filled in, and the followers' major."""
    usable = usable_majors(inventory)
    settled = [
        consumer._replace(major=_probing_major(inventory, consumer, usable, pinned))
        if consumer.finds == PROBING
        else consumer
        for consumer in inventory.consumers
    ]
    follower = follower_major(inventory, settled, usable, pinned)
    # With nothing to follow, name the major that is installed or that the driver runs, so that the fault can be told.
    installed = bare.through_pathfinder(inventory, NVRTC)
    fallback = installed.version.major if installed else inventory.driver.version.major if inventory.driver else None
    return [
        consumer._replace(major=follower or fallback)
        if consumer.finds == PATHFINDER and consumer.major is None
        else consumer
        for consumer in settled
    ], follower


def followers_depend_on_gpu(inventory: Inventory, follower: int | None) -> bool:
    found = bare.through_pathfinder(inventory, NVRTC)
    moved = found is not None and found.version.major != follower and inventory.runs(found.version.major)
    through = [c for c in inventory.consumers if c.finds == PATHFINDER and c.compiles]
    return all(c.major is None for c in through) and (moved or bool(through) or _may_inherit(inventory, follower))


def with_a_say(consumers: Sequence[Consumer], major: int) -> list[Consumer]:
    """Optional consumers often come in as another's dependency, and then must not outvote it."""
    here = [consumer for consumer in consumers if consumer.major == major]
    if any(consumer.needs_nvrtc for consumer in here):
        return [consumer._replace(links=False) if consumer.optional else consumer for consumer in here]
    return here
