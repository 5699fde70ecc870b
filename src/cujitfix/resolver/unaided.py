"""Predicts which copy a consumer gets without cujitfix."""

from collections.abc import Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.parts import NVJITLINK, NVRTC
from cujitfix.catalog.rows import PATHFINDER, Consumer
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import FIRST_WITH_LINKER
from cujitfix.resolver.plan import Outcome
from cujitfix.resolver.rules import linker_fits


def first_by_route(copies: Sequence[Copy], search: Sequence[str]) -> Copy | None:
    for route in search:
        if reached := [copy for copy in copies if copy.reached_by(route)]:
            return min(reached, key=lambda copy: copy.place(route) or 0)
    return None


def loaded_or_first(copies: Sequence[Copy], search: Sequence[str]) -> Copy | None:
    return next((copy for copy in copies if copy.loaded), None) or first_by_route(copies, search)


def with_root(inventory: Inventory, search: Sequence[str], roots: Sequence[str]) -> list[str]:
    root = inventory.first_root(roots)
    return [root[0] if root and route == routes.FIRST_ROOT else route for route in search]


def through_pathfinder(inventory: Inventory, kind: str) -> Copy | None:
    copies = [copy for copy in inventory.of(kind) if copy.version.major >= FIRST_WITH_LINKER]
    steps = routes.PATHFINDER_STEPS[:-1] if kind in (NVRTC, NVJITLINK) else routes.PATHFINDER_STEPS
    for step in ((), *steps):  # the empty step finds what is loaded
        search = with_root(inventory, step, routes.PATHFINDER_ROOTS)
        for major in sorted({copy.version.major for copy in copies}, reverse=True):
            if found := loaded_or_first([copy for copy in copies if copy.version.major == major], search):
                return found
    return None


def usable_linker_through_pathfinder(inventory: Inventory) -> Copy | None:
    found = through_pathfinder(inventory, NVJITLINK)
    return found if found and not found.defect and inventory.runs(found.version.major) else None


def probed_major(inventory: Inventory) -> int | None:
    """The first NVRTC that answers when each soname is tried, newest first."""
    findable = (copy for copy in inventory.of(NVRTC) if copy.loaded or copy.reached_by(*routes.LOADER))
    return max((copy.version.major for copy in findable if not copy.defect), default=None)


def found_in_major(inventory: Inventory, consumer: Consumer, kind: str, major: int | None) -> Copy | None:
    return loaded_or_first(
        inventory.of(kind, major), with_root(inventory, consumer.pair.search, routes.PATHFINDER_ROOTS)
    )


def own_nvrtc(inventory: Inventory, consumer: Consumer, major: int) -> Copy | None:
    """The NVRTC that a consumer and its headers were installed for."""
    copies = inventory.of(NVRTC, major)
    same_release = [copy for copy in copies if copy.version.release == consumer.built_for]
    return (
        first_by_route(copies, with_root(inventory, consumer.pair.search, routes.PATHFINDER_ROOTS))
        or first_by_route(copies, consumer.pair.installed_for)
        or next(iter(same_release), None)
    )


def carried_by(inventory: Inventory, consumer: Consumer, kind: str) -> Copy | None:
    """What a package gets for the soname of its own copy."""
    own = first_by_route(inventory.of(kind), [routes.own(consumer.name)]) if kind in consumer.pair.carries else None
    return found_in_major(inventory, consumer, kind, own.version.major) or own if own else None


def pair_of(inventory: Inventory, outcome: Outcome) -> tuple[Copy | None, Copy | None]:
    """The NVRTC and nvJitLink that a consumer gets without cujitfix."""
    consumer = outcome.consumer
    if consumer.pair.finds == PATHFINDER:
        uses_linker = outcome.nvjitlink or consumer.pair.links or not consumer.pair.compiles
        linker = through_pathfinder(inventory, NVJITLINK) if uses_linker else None
        return through_pathfinder(inventory, NVRTC), linker
    nvrtc = found_in_major(inventory, consumer, NVRTC, consumer.major) if consumer.pair.compiles else None
    symbols = consumer.pair.linker_symbols
    linker = found_in_major(inventory, consumer, NVJITLINK, symbols.major) if symbols else None
    return nvrtc or carried_by(inventory, consumer, NVRTC), linker or carried_by(inventory, consumer, NVJITLINK)


def fault_of(consumer: Consumer, nvrtc: Copy | None, linker: Copy | None) -> tuple[str, str] | None:
    """A code, and words that follow the consumer's name."""
    if consumer.pair.needs_nvrtc and (nvrtc is None or nvrtc.defect):
        return "library-not-found", "finds no usable NVRTC"
    if nvrtc and consumer.pair.compiles and consumer.pair.finds == PATHFINDER and nvrtc.version.major != consumer.major:
        return "header-mismatch", f"gets {nvrtc.title}, of another major"
    if linker and consumer.pair.linker_symbols and not linker_fits(linker, consumer.pair.linker_symbols):
        return "linker-too-old", f"gets {linker.title}, and needs {consumer.pair.linker_symbols}"
    if linker and nvrtc and consumer.pair.links and not linker_fits(linker, nvrtc.version):
        return "linker-older-than-code", f"gives code from {nvrtc.title} to {linker.title}"
    return None
