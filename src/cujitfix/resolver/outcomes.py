"""Judges what each consumer gets from the chosen pairs, and bridges those that need it."""

from collections.abc import Iterator, Mapping

from cujitfix.catalog.parts import NVJITLINK, NVRTC
from cujitfix.catalog.rows import PATHFINDER, Consumer
from cujitfix.findings import Finding
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import archs_of
from cujitfix.resolver import bare, faults
from cujitfix.resolver.choice import nvvm_in_use
from cujitfix.resolver.plan import Bridge, Outcome, Pin
from cujitfix.resolver.rules import linker_fits


def _bridge_target(inventory: Inventory, nvrtc: Copy, pinned: Copy | None) -> Copy | None:
    """A linker for this NVRTC's code, of its own major if possible: only that is promised to work."""
    fitting = [
        copy
        for copy in inventory.of(NVJITLINK)
        if not copy.defect and linker_fits(copy, nvrtc.version) and inventory.runs(copy.version.major)
    ]
    return min(fitting, key=lambda copy: (copy.version.major, copy != pinned), default=None)


def _compile_faults(inventory: Inventory, consumer: Consumer, pin: Pin, follower: Pin | None) -> Iterator[Finding]:
    if inventory.driver and not inventory.runs(pin.major):
        too_old = faults.driver_too_old(inventory.driver, pin.major, str(consumer))
        yield too_old._replace(facts={**too_old.facts, "consumer": consumer.name})
    elif pin.fault:
        if inventory.will_run_cuda and not consumer.optional:
            yield faults.on_behalf_of(consumer, pin.fault)
    elif consumer.finds == PATHFINDER and follower and follower.fault:
        # A broken copy of another major is loaded, and cuda-pathfinder will take it.
        yield faults.on_behalf_of(consumer, follower.fault)
    elif consumer.finds == PATHFINDER and follower and follower.nvrtc and follower.major != pin.major:
        yield faults.wrong_major(consumer, follower.nvrtc)
    elif pin.arch_fault and pin.nvrtc and not consumer.optional:
        oldest = min(archs_of(pin.nvrtc.version))
        if not consumer.falls_back_to_ptx or any(gpu.arch < oldest for gpu in inventory.gpus or ()):
            yield faults.on_behalf_of(consumer, faults.within_major(pin.arch_fault, consumer, inventory.gpus or ()))


def judge(
    inventory: Inventory, consumer: Consumer, pins: Mapping[int, Pin], follower: Pin | None
) -> tuple[Outcome, Bridge | None]:
    pin = pins.get(consumer.major or 0)
    own_nvrtc, own_linker = (bare.carried_by(inventory, consumer, kind) for kind in (NVRTC, NVJITLINK))
    if pin is None:
        return Outcome(consumer, own_nvrtc, own_linker, ()), None
    nvrtc, linker, bridge = pin.nvrtc, pin.nvjitlink, None
    found = list(_compile_faults(inventory, consumer, pin, follower)) if consumer.compiles else []
    if consumer.finds == PATHFINDER and follower:
        nvrtc, linker = follower.nvrtc, follower.nvjitlink
        if not linker and not consumer.compiles:  # cuda-pathfinder goes on to another major's
            linker = bare.usable_linker_through_pathfinder(inventory)

    symbols = consumer.linker_symbols
    if symbols and inventory.runs(symbols.major):
        linker = pins[symbols.major].nvjitlink
        if linker and not linker_fits(linker, symbols):
            found.append(faults.linker_too_old(linker, consumer, symbols))
        elif not linker and inventory.will_run_cuda:
            missing = faults.linker_not_found(symbols, pins[symbols.major].reasons)
            found.append(faults.on_behalf_of(consumer, missing))

    feeders = filter(None, (nvrtc, nvvm_in_use(inventory, [consumer])))
    newest = max(feeders, key=lambda copy: copy.version.release, default=None)
    if consumer.links and not found and linker and newest and not linker_fits(linker, newest.version):
        if consumer.binary and (target := _bridge_target(inventory, newest, pin.nvjitlink)):
            linker, bridge = target, Bridge(consumer, target)
        elif inventory.driver or not consumer.optional:
            found.append(faults.on_behalf_of(consumer, faults.linker_older(linker, newest)))
    follows = consumer.finds == PATHFINDER
    uses_linker = consumer.links or symbols or (follows and not consumer.compiles)
    nvrtc = nvrtc if consumer.compiles or follows else own_nvrtc
    return Outcome(consumer, nvrtc, linker if uses_linker else own_linker, tuple(found)), bridge
