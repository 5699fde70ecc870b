"""Judges what each consumer gets from the chosen pairs, and bridges those that need it."""

from collections.abc import Iterator, Mapping

from cujitfix.catalog.parts import NVJITLINK, NVRTC
from cujitfix.catalog.rows import PATHFINDER, Consumer
from cujitfix.findings import Finding
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import archs_of
from cujitfix.resolver import faults, unaided
from cujitfix.resolver.pair.choice import nvvm_in_use
from cujitfix.resolver.plan import Bridge, Outcome, Pair
from cujitfix.resolver.rules import linker_fits


def _bridge_target(inventory: Inventory, nvrtc: Copy, pinned: Copy | None) -> Copy | None:
    """A linker for this NVRTC's code, of its own major if possible: only that is promised to work."""
    fitting = [
        copy
        for copy in inventory.of(NVJITLINK)
        if not copy.defect and linker_fits(copy, nvrtc.version) and inventory.runs(copy.version.major)
    ]
    return min(fitting, key=lambda copy: (copy.version.major, copy != pinned), default=None)


def _compile_faults(
    inventory: Inventory, consumer: Consumer, pair: Pair, pathfinders: Pair | None
) -> Iterator[Finding]:
    if inventory.driver and not inventory.runs(pair.major):
        too_old = faults.driver_too_old(inventory.driver, pair.major, str(consumer))
        yield too_old.with_facts(consumer=consumer.name)
    elif pair.fault:
        if inventory.will_run_cuda and not consumer.pair.optional:
            yield faults.on_behalf_of(consumer, pair.fault)
    elif consumer.pair.finds == PATHFINDER and pathfinders and pathfinders.fault:
        # A broken copy of another major is loaded, and cuda-pathfinder will take it.
        yield faults.on_behalf_of(consumer, pathfinders.fault)
    elif consumer.pair.finds == PATHFINDER and pathfinders and pathfinders.nvrtc and pathfinders.major != pair.major:
        yield faults.wrong_major(consumer, pathfinders.nvrtc)
    elif pair.arch_fault and pair.nvrtc and not consumer.pair.optional:
        oldest = min(archs_of(pair.nvrtc.version))
        if not consumer.pair.falls_back_to_ptx or any(gpu.arch < oldest for gpu in inventory.gpus or ()):
            yield faults.on_behalf_of(consumer, faults.within_major(pair.arch_fault, consumer, inventory.gpus or ()))


def judge(
    inventory: Inventory, consumer: Consumer, pairs: Mapping[int, Pair], pathfinders: Pair | None
) -> tuple[Outcome, Bridge | None]:
    pair = pairs.get(consumer.major or 0)
    own_nvrtc, own_linker = (unaided.carried_by(inventory, consumer, kind) for kind in (NVRTC, NVJITLINK))
    if pair is None:
        return Outcome(consumer, own_nvrtc, own_linker, ()), None
    nvrtc, linker, bridge = pair.nvrtc, pair.nvjitlink, None
    found = list(_compile_faults(inventory, consumer, pair, pathfinders)) if consumer.pair.compiles else []
    if consumer.pair.finds == PATHFINDER and pathfinders:
        nvrtc, linker = pathfinders.nvrtc, pathfinders.nvjitlink
        if not linker and not consumer.pair.compiles:  # cuda-pathfinder goes on to another major's
            linker = unaided.usable_linker_through_pathfinder(inventory)

    symbols = consumer.pair.linker_symbols
    if symbols and inventory.runs(symbols.major):
        linker = pairs[symbols.major].nvjitlink
        if linker and not linker_fits(linker, symbols):
            found.append(faults.linker_too_old(linker, consumer, symbols))
        elif not linker and inventory.will_run_cuda:
            missing = faults.linker_not_found(symbols, pairs[symbols.major].reasons)
            found.append(faults.on_behalf_of(consumer, missing))

    feeders = filter(None, (nvrtc, nvvm_in_use(inventory, [consumer])))
    newest = max(feeders, key=lambda copy: copy.version.release, default=None)
    if consumer.pair.links and not found and linker and newest and not linker_fits(linker, newest.version):
        if consumer.pair.binary and (target := _bridge_target(inventory, newest, pair.nvjitlink)):
            linker, bridge = target, Bridge(consumer, target)
        elif inventory.driver or not consumer.pair.optional:
            found.append(faults.on_behalf_of(consumer, faults.linker_older(linker, newest)))
    is_pathfinders = consumer.pair.finds == PATHFINDER
    uses_linker = consumer.pair.links or symbols or (is_pathfinders and not consumer.pair.compiles)
    nvrtc = nvrtc if consumer.pair.compiles or is_pathfinders else own_nvrtc
    return Outcome(consumer, nvrtc, linker if uses_linker else own_linker, tuple(found)), bridge
