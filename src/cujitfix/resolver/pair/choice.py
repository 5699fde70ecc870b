"""Chooses NVRTC and nvJitLink within one major, and keeps why each copy won or lost."""

import os
from collections.abc import Callable, Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.parts import BUILTINS, NVJITLINK, NVRTC, NVVM
from cujitfix.catalog.rows import Consumer
from cujitfix.findings import Finding
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import FIRST_WITH_LINKER, Version, archs_of
from cujitfix.resolver import faults, unaided
from cujitfix.resolver.plan import CHOSEN, Pair, Request
from cujitfix.resolver.rules import linker_fits


class _Shortlist:
    """Copies drop out rule by rule. The last rule that told any apart is the winner's reason."""

    def __init__(self, copies: Sequence[Copy], reasons: dict[Copy, str]) -> None:
        self.left, self._reasons, self._merit = list(copies), reasons, ""
        self.prefer(lambda copy: copy.loaded, "already loaded", "another copy is already loaded")
        for copy in self.left:
            if copy.defect:
                reasons[copy] = f"the file {copy.defect}"
        self.left = [copy for copy in self.left if not copy.defect]

    def require(self, passes: Callable[[Copy], object], otherwise: str) -> None:
        self._reasons.update((copy, otherwise) for copy in self.left if not passes(copy))
        self.left = [copy for copy in self.left if passes(copy)]

    def prefer(self, passes: Callable[[Copy], object], merit: str, otherwise: str) -> None:
        """Like `require`, unless nothing would be left."""
        if 0 < sum(bool(passes(copy)) for copy in self.left) < len(self.left):
            self.require(passes, otherwise)
            self._merit = merit

    def prefer_highest(self, score: Callable[[Copy], Sequence[int]], merit: str, otherwise: str) -> None:
        best = max((tuple(score(copy)) for copy in self.left), default=())
        self.prefer(lambda copy: tuple(score(copy)) == best, merit, otherwise)

    def settle(self, flaw: str) -> None:
        """All that are left have this flaw."""
        self._merit = f"{self._merit or 'the only usable copy'}, though {flaw}"

    def winner(self) -> Copy | None:
        self.prefer(lambda copy: copy is self.left[0], "the first of its release", "its release was found earlier")
        for copy in self.left:
            self._reasons[copy] = CHOSEN + (self._merit or "the only copy that fits")
        return next(iter(self.left), None)


def wanted_archs(inventory: Inventory, request: Request) -> list[int]:
    return [request.arch] if request.arch else list(dict.fromkeys(gpu.arch for gpu in inventory.gpus or ()))


def builtins_for(inventory: Inventory, nvrtc: Copy) -> Copy | None:
    """Those that are loaded, else those beside it, else any of its release."""
    folder = os.path.dirname(nvrtc.path)
    fitting = [
        copy for copy in inventory.of(BUILTINS) if copy.version.release == nvrtc.version.release and not copy.defect
    ]
    return min(fitting, key=lambda copy: (not copy.loaded, os.path.dirname(copy.path) != folder), default=None)


def nvvm_in_use(inventory: Inventory, consumers: Sequence[Consumer]) -> Copy | None:
    nvvm = (
        unaided.through_pathfinder(inventory, NVVM) if any(consumer.pair.uses_nvvm for consumer in consumers) else None
    )
    return nvvm if nvvm and not nvvm.defect else None


def symbol_needs(inventory: Inventory, major: int) -> list[tuple[Version, Consumer]]:
    """The linker symbols that consumers import, the newest first."""
    needs = [
        (c.pair.linker_symbols, c)
        for c in inventory.consumers
        if c.pair.linker_symbols and c.pair.linker_symbols.major == major
    ]
    return sorted(needs, key=lambda need: need[0], reverse=True)


def _choose_nvrtc(
    inventory: Inventory,
    major: int,
    shortlist: _Shortlist,
    consumers: Sequence[Consumer],
    archs: Sequence[int],
    newest_linker: Copy | None,
) -> Copy | None:
    compiling = [consumer for consumer in consumers if consumer.pair.compiles]
    owned = [(consumer, own) for consumer in compiling if (own := unaided.own_nvrtc(inventory, consumer, major))]
    anchored = [own for consumer, own in owned if consumer.pair.falls_back_to_ptx]
    most = max((len(archs_of(copy.version).intersection(archs)) for copy in shortlist.left), default=0)
    shortlist.prefer(
        lambda copy: copy in anchored or len(archs_of(copy.version).intersection(archs)) == most,
        "it knows the GPU",
        "it does not know the GPU",
    )

    def prefer_linkable() -> None:
        if newest_linker:
            shortlist.prefer(
                lambda copy: linker_fits(newest_linker, copy.version), "a linker fits it", "no linker is as new"
            )

    if any(consumer.pair.links for consumer in consumers):
        prefer_linkable()
    for consumer, own in owned:
        merit, otherwise = f"{consumer.name} was installed for it", f"{consumer.name} was installed for another copy"
        shortlist.prefer(own.__eq__, merit, otherwise)
        shortlist.prefer(_of_release(own.version), merit, otherwise)
    prefer_linkable()
    if driver := inventory.driver:
        limit = driver.version
        shortlist.prefer(lambda copy: copy.version.release <= limit, "it matches the driver", "newer than the driver")
        if all(copy.version.release > limit for copy in shortlist.left):
            shortlist.prefer_highest(
                lambda copy: (-copy.version.minor,), "the nearest to the driver", "further from the driver"
            )
    shortlist.prefer_highest(lambda copy: copy.version.release, "the newest that fits", "a newer one fits")
    return shortlist.winner()


def _of_release(version: Version) -> Callable[[Copy], bool]:
    return lambda copy: copy.version.release == version.release


def _at_least(release: Version) -> Callable[[Copy], bool]:
    return lambda copy: linker_fits(copy, release)


def _choose_linker(shortlist: _Shortlist, minimums: Sequence[tuple[Version, str]], request: Request) -> Copy | None:
    for minimum, who in minimums:
        fits = _at_least(minimum)
        if not any(map(fits, shortlist.left)):
            shortlist.settle(f"too old for {who}")
            break  # then the newest does least harm
        shortlist.prefer(fits, f"new enough for {who}", f"too old for {who}")
    else:
        if asked := request.cuda:
            shortlist.prefer(lambda copy: copy.version.within(asked), f"it is CUDA {asked}", f"it is not CUDA {asked}")
        if serving := unaided.first_by_route(shortlist.left, [routes.NEIGHBOURS]):
            why = "the cuSPARSE on the loader's path"
            shortlist.prefer(_at_least(serving.version.release), f"new enough for {why}", f"too old for {why}")
        for route in routes.ENVIRONMENT:
            if own := unaided.first_by_route(shortlist.left, [route]):
                shortlist.prefer(own.__eq__, "the environment's own", "the environment has its own")
    shortlist.prefer_highest(lambda copy: copy.version.release, "the newest", "a newer one is installed")
    return shortlist.winner()


def _link_fault(linker: Copy, needs: Sequence[tuple[Version, Consumer]], feeders: Sequence[Copy]) -> Finding | None:
    if needs and not linker_fits(linker, needs[0][0]):
        return faults.linker_too_old(linker, needs[0][1], needs[0][0])
    newer = [feeder for feeder in feeders if not linker_fits(linker, feeder.version)]
    return faults.linker_older(linker, newer[0]) if newer else None


def describe_wanted(major: int | None, request: Request) -> str:
    if request.min_version and not (request.cuda and len(request.cuda) > 1):
        return f"{request.min_version} or later" + (f" of CUDA {request.cuda}" if request.cuda else "")
    return str(request.cuda or major or "")


def choose(inventory: Inventory, major: int, consumers: Sequence[Consumer], request: Request) -> Pair:
    """The best pair of one major for these consumers."""
    reasons: dict[Copy, str] = {}
    compilers, linkers = (_Shortlist(inventory.of(kind, major), reasons) for kind in (NVRTC, NVJITLINK))
    if inventory.driver and not inventory.runs(major):
        for shortlist in (compilers, linkers):
            shortlist.require(lambda _: False, f"the driver supports only CUDA {inventory.driver.version}")
        who = request.source or next((str(copy) for copy in inventory.of(NVRTC, major)), "NVRTC")
        return Pair(major, reasons, fault=faults.driver_too_old(inventory.driver, major, who))
    if request.root:
        for shortlist in (compilers, linkers):
            shortlist.require(lambda copy: copy.reached_by(routes.ROOT), "not under CUJITFIX_ROOT")
    if asked := request.cuda:
        compilers.require(lambda copy: copy.version.within(asked), f"it is not CUDA {asked}")
    if minimum := request.min_version:
        compilers.require(lambda copy: copy.version >= minimum, f"older than {minimum}")
    lone = [copy for copy in compilers.left if not builtins_for(inventory, copy)]
    compilers.require(lambda copy: copy not in lone, "its builtins are missing")
    usable = list(compilers.left)

    archs = wanted_archs(inventory, request)
    newest_linker = max(linkers.left, key=lambda copy: copy.version, default=None)
    nvrtc = _choose_nvrtc(inventory, major, compilers, consumers, archs, newest_linker)
    nvvm = nvvm_in_use(inventory, consumers)
    feeders = [copy for copy in (nvrtc, nvvm) if copy and copy.version.major <= major]
    needs = symbol_needs(inventory, major)
    minimums = [(need, c.name) for need, c in needs[:1]] + [(copy.version.release, copy.title) for copy in feeders]
    linker = _choose_linker(linkers, minimums, request) if major >= FIRST_WITH_LINKER else None
    link_fault = _link_fault(linker, needs, feeders) if linker else None

    if nvrtc is None:
        wanted = describe_wanted(major, request)
        fault = faults.builtins_not_found(lone[0]) if lone else faults.not_found(NVRTC, wanted, reasons, request)
        return Pair(major, reasons, nvjitlink=linker, fault=fault, link_fault=link_fault)
    known = archs_of(nvrtc.version)
    unknown = [arch for arch in archs if arch not in known]
    arch_fault = faults.arch_unsupported(nvrtc, unknown) if unknown else None
    depends_on_gpu = any(archs_of(copy.version) - known for copy in usable)
    pair = Pair(major, reasons, nvrtc, builtins_for(inventory, nvrtc), linker)
    return pair._replace(arch_fault=arch_fault, link_fault=link_fault, depends_on_gpu=depends_on_gpu)


def soundness(pair: Pair) -> tuple[bool, ...]:
    """Higher is better."""
    return (
        pair.nvrtc is not None,
        not pair.arch_fault,
        not pair.link_fault and pair.nvjitlink is not None,
        not pair.link_fault,
    )


def choose_any(inventory: Inventory, request: Request) -> Pair:
    """The best toolchain when no consumer has a say: the newest major that is sound."""
    majors = sorted({copy.version.major for copy in inventory.of(NVRTC)}, reverse=True)
    if request.cuda:
        majors = [request.cuda.major]
    elif request.root:
        majors = [m for m in majors if any(copy.reached_by(routes.ROOT) for copy in inventory.of(NVRTC, m))]
    if request.min_version:
        majors = [m for m in majors if m >= request.min_version.major or request.cuda]
        if not inventory.runs(request.min_version.major):
            majors = [request.min_version.major]
    pairs = [choose(inventory, major, (), request) for major in majors]
    if not pairs:
        seen = dict.fromkeys(inventory.of(NVRTC), "not what was asked for")
        return Pair(0, seen, fault=faults.not_found(NVRTC, describe_wanted(None, request), seen, request))
    best = max(pairs, key=soundness)
    reasons = {
        copy: f"CUDA {best.major} was chosen" if reason.startswith(CHOSEN) and pair is not best else reason
        for pair in pairs
        for copy, reason in pair.reasons.items()
    }
    known = archs_of(best.nvrtc.version) if best.nvrtc else frozenset()
    rival = any(pair.depends_on_gpu or (pair.nvrtc and archs_of(pair.nvrtc.version) - known) for pair in pairs)
    return best._replace(reasons=reasons, depends_on_gpu=rival)
