"""Gives a consumer the runtime libraries that it would not find."""

import os

from cujitfix.catalog import routes
from cujitfix.catalog.architectures import FIRST_TURING
from cujitfix.catalog.downloads import Download
from cujitfix.catalog.parts import NVJITLINK, NVRTC, PAIR, PARTS
from cujitfix.catalog.rows import PINNED, Consumer, Need
from cujitfix.findings import WARNING, Finding, listed
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import FIRST_WITH_LINKER, MAJORS, RELEASES, Version, archs_of
from cujitfix.remedies import ByHand
from cujitfix.resolver import faults, unaided
from cujitfix.resolver.pair.choice import builtins_for, choose
from cujitfix.resolver.plan import Plan, Preload, Request, Supply
from cujitfix.system import host


def _gpus_dropped_by(inventory: Inventory, major: int) -> list[int]:
    oldest = min(archs_of(Version((major, 0))))
    return [gpu.arch for gpu in inventory.gpus or () if gpu.arch < oldest]


def usual_major(inventory: Inventory, plan: Plan, options: list[int]) -> int:
    """For a library whose name suits several."""
    in_use = [consumer.major for consumer in inventory.consumers] + [plan.toolchain.major]
    runnable = [major for major in options if inventory.runs(major)] or options
    runnable = [major for major in runnable if not _gpus_dropped_by(inventory, major)] or runnable
    return next((major for major in in_use if major in runnable), None) or runnable[-1]


def download_for(inventory: Inventory, kind: str, soname: str, major: int) -> Download:
    part = PARTS[kind]
    if part.any_minor or kind in PAIR:  # these follow CUDA's releases
        releases = [release for release in RELEASES if release.major == major]
        limit = inventory.driver.version if inventory.driver and kind != NVJITLINK else releases[-1]
        return Download(kind, max((release for release in releases if release <= limit), default=releases[0]))
    number = soname.rpartition(".so.")[2] if ".so." in soname else soname.rpartition("_")[2].removesuffix(".dll")
    # A small number is that of an interface, and not of the wheel.
    download = Download(kind, Version((major,)), own=f"{number}.*" if number not in ("0", "1") else "")
    has_early_gpu = any(gpu.arch < FIRST_TURING for gpu in inventory.gpus or ())
    return download._replace(below="9.11") if has_early_gpu and part.conda == "cudnn" and number == "9" else download


class Supplier:
    """Decides about one need."""

    def __init__(self, inventory: Inventory, plan: Plan, consumer: Consumer, need: Need) -> None:
        self.inventory, self.plan, self.consumer, self.need = inventory, plan, consumer, need
        self.major = need.major or consumer.major
        self.search = unaided.with_root(inventory, need.search, need.roots)
        self.loads: dict[Copy, str] = {}
        self.missing: dict[str, Download] = {}
        self.lost: list[str] = []  # those of the missing that a finding of their own tells of
        self.findings: list[Finding] = []

    def soname_of(self, kind: str, major: int | None) -> str:
        names = PARTS[kind].sonames(major)
        return next((name for name in self.need.sonames if name in names), None) or (
            names[0] if names and major else ""
        )

    def copies(self, kind: str, soname: str) -> list[Copy]:
        if kind in PAIR:
            return [copy for copy in self.inventory.of(kind) if PARTS[kind].soname(copy.version) == soname]
        wanted = os.path.normcase(soname)
        return [copy for copy in self.inventory.of(kind) if os.path.normcase(os.path.basename(copy.path)) == wanted]

    def reserved(self, copies: list[Copy]) -> tuple[Consumer, Copy] | None:
        """The copy of this soname that a consumer with pinned libraries will load. No other may get in before it."""
        for owner in self.inventory.consumers:
            if any(need.means == PINNED for need in owner.needs):
                fitting = [copy for copy in copies if copy.cuda == owner.major and not copy.defect]
                if own := unaided.first_by_route(fitting, (routes.own(owner.name), routes.WHEEL)):
                    return owner, own
        return None

    def best(self, kind: str, soname: str, major: int | None, near: Copy | None = None) -> Copy | None:
        copies = self.copies(kind, soname)
        if taken := next((copy for copy in copies if copy.loaded or copy in self.loads), None):
            return taken
        if kind in PAIR and copies:
            major = copies[0].version.major
            pair = next((pair for pair in self.plan.pairs if pair.major == major), None)
            pair = pair or choose(self.inventory, major, (), Request())
            return pair.nvrtc if kind == NVRTC else pair.nvjitlink
        if reserved := self.reserved(copies):
            return reserved[1]
        fitting = [copy for copy in copies if not copy.defect and (not major or copy.cuda in (None, major))]
        beside = [copy for copy in fitting if near and copy.folder == near.folder]
        found = unaided.first_by_route(fitting, self.search) if self.need.means != PINNED else None
        return next(iter([*beside, *filter(None, [found]), *fitting]), None)

    def lack(self, kind: str, soname: str, major: int | None) -> None:
        major = major or usual_major(self.inventory, self.plan, PARTS[kind].majors_of(soname) or MAJORS)
        self.missing.setdefault(soname, download_for(self.inventory, kind, soname, major))
        for other, name in self.dependencies(kind, major):
            if not self.best(other, name, major):
                self.lack(other, name, major)

    def dependencies(self, kind: str, major: int | None) -> list[tuple[str, str]]:
        others = [other for other in PARTS[kind].links_to if other != NVJITLINK or (major or 0) >= FIRST_WITH_LINKER]
        return [(other, name) for other in others if (name := self.soname_of(other, major) or self.only_name(other))]

    @staticmethod
    def only_name(kind: str) -> str:
        names = set(PARTS[kind].sonames())
        return names.pop() if len(names) == 1 else ""

    def load(self, copy: Copy, reason: str) -> None:
        """What it is linked to goes first: opened by its path, it has no package's RPATH to find them by."""
        if copy.loaded or copy in self.loads:
            return
        major = copy.cuda or self.major
        for kind, soname in self.dependencies(copy.kind, major):
            if dependency := self.best(kind, soname, major, near=copy):
                self.load(dependency, f"{PARTS[copy.kind].title} needs it")
            else:
                self.lack(kind, soname, major)
        if copy.kind == NVRTC and (builtins := builtins_for(self.inventory, copy)):
            self.load(builtins, "NVRTC opens it by name")
        self.loads[copy] = reason
        for kind in PARTS[copy.kind].opens:
            # On Linux it finds those in its own folder, unless others are in front.
            is_overtaken = host.NAME == "windows" or any(
                other.reached_by(routes.LIBRARY_PATH) for other in self.inventory.of(kind)
            )
            for own in [own for own in self.inventory.of(kind) if is_overtaken and own.folder == copy.folder]:
                if not own.defect and not any(other.loaded for other in self.inventory.of(kind)):
                    self.load(own, f"{PARTS[copy.kind].title} opens it by name")

    def note_conflict(self, kind: str, soname: str) -> None:
        reserved = self.reserved(self.copies(kind, soname))
        if reserved and self.major and reserved[0].major != self.major and not self.findings:
            owner, copy = reserved
            summary = (
                f"{self.consumer} is for CUDA {self.major} and {owner} for CUDA {owner.major}, but a process can hold "
                f"only one {soname}. Both get {owner.name}'s {copy.title}, with which {self.consumer.name} may fail."
            )
            fix = (
                f"Change to a build of {self.consumer.name} for CUDA {owner.major}, or of {owner.name} for CUDA "
                f"{self.major}. Or keep them in separate environments."
            )
            facts = {"consumer": self.consumer.name, "file": soname, "other": owner.name}
            self.findings.append(Finding("library-mismatch", summary, fix, facts, severity=WARNING))

    def decide(self) -> None:
        wanted = [(kind, name) for kind in self.need.parts if (name := self.soname_of(kind, self.major))]
        unseen = []
        for kind, soname in wanted:
            self.note_conflict(kind, soname)
            found = unaided.loaded_or_first(self.copies(kind, soname), self.search)
            if not (found and (found.loaded or not found.defect)):
                unseen.append(soname)
        for kind, soname in wanted if unseen else ():
            # Once one library comes from the pinned set, the others must too.
            if soname in unseen or self.reserved(self.copies(kind, soname)):
                if copy := self.best(kind, soname, self.major, near=next(reversed(self.loads), None)):
                    self.load(copy, f"{self.consumer.name} would not find it")
                else:
                    self.lack(kind, soname, self.major)
        if cured := [name for name in unseen if name not in self.missing]:
            what = f"does not find {listed(cured)}"
            self.findings.append(
                faults.cured(self.consumer, "library-not-found", what, self.need.feature, file=cured[0])
            )

    def result(self) -> Supply:
        inventory, consumer, need, findings = self.inventory, self.consumer, self.need, self.findings
        if self.major and inventory.driver and not inventory.runs(self.major):
            fault = faults.driver_too_old(inventory.driver, self.major, str(consumer))
            fault = fault.with_facts(consumer=consumer.name)
            return Supply(
                consumer, need, findings=() if consumer.pair.compiles else (fault,)
            )  # its NVRTC's fault tells it
        self.decide()
        if self.missing and self.major and (dropped := _gpus_dropped_by(inventory, self.major)):
            what = f"is for CUDA {self.major}, which does not support sm_{dropped[0]}"
            other = ByHand(f"Use a build of {consumer.name} for an earlier CUDA.")
            fault = faults.unmet(inventory, consumer, need, "arch-unsupported", what, other)
            return Supply(consumer, need, findings=(fault.with_facts(arch=f"sm_{dropped[0]}"),))
        if files := [soname for soname in self.missing if soname not in self.lost]:
            what = f"needs {listed(files)}, which {'are' if len(files) > 1 else 'is'} not on this machine"
            finding = faults.unmet(inventory, consumer, need, "library-not-found", what, faults.fetch_for(need))
            findings.append(finding.with_facts(file=files[0], files=files))
        actions = tuple(Preload(copy, reason, need.before, shared=False) for copy, reason in self.loads.items())
        return Supply(consumer, need, actions, tuple(findings), tuple(self.missing.values()))
