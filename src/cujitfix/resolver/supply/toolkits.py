"""Gives a consumer the parts of a toolkit that it would not find: headers, libNVVM, libdevice, ptxas and nvcc."""

import os

from cujitfix.catalog import routes
from cujitfix.catalog.downloads import Download, as_change
from cujitfix.catalog.layouts import SHARED_WHEEL_FOLDER, is_linked_toolkit
from cujitfix.catalog.parts import COMPAT, CRT, HEADERS, NVCC, NVRTC, NVVM, PARTS, RUNTIME
from cujitfix.catalog.rows import (
    FILE,
    KNOWS_GPU,
    OLDEST,
    PLAIN_BIN,
    PLAIN_INCLUDE,
    REACHES_GPU,
    SAME_AS_NVRTC,
    WITHIN_DRIVER,
    Consumer,
    Need,
)
from cujitfix.findings import NOTE, WARNING, Finding
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.records import Record
from cujitfix.releases import RELEASES, UNKNOWN, Version, archs_of
from cujitfix.remedies import ByHand, Remedy, UnsetVariable
from cujitfix.resolver import faults, unaided
from cujitfix.resolver.plan import LinkedToolkit, Plan, Supply, Variable
from cujitfix.resolver.rules import belongs_to, headers_work
from cujitfix.resolver.supply.headers import headers_for


class _Trouble(Record):
    code: str
    what: str  # follows the consumer's name
    copy: Copy | None = None
    blames_variable: bool = True


def toolkit_of(inventory: Inventory, release: Version, nvrtc: Copy | None = None) -> dict[str, Copy]:
    """The best copy of each part that belongs with this release."""
    chosen = headers_for(inventory, release, nvrtc)
    for part in PARTS.values():
        copies = [copy for copy in inventory.of(part.name) if not copy.defect and part.name not in (*HEADERS, COMPAT)]
        if part.numbers:
            names = part.sonames(release.major)
            copies = [
                copy for copy in copies if copy.cuda in (None, release.major) and os.path.basename(copy.path) in names
            ]
        else:
            copies = [copy for copy in copies if belongs_to(copy, release)]
        if copies:
            chosen[part.name] = nvrtc if nvrtc in copies and nvrtc else copies[0]
    return chosen


def linked_toolkit(inventory: Inventory, release: Version, nvrtc: Copy | None = None) -> LinkedToolkit:
    copies = tuple(toolkit_of(inventory, release, nvrtc).values())
    return LinkedToolkit(release, copies, inventory.driver.path if inventory.driver else None)


def _nvrtc_of(inventory: Inventory, plan: Plan, consumer: Consumer, need: Need) -> Copy | None:
    """The one that the consumer will compile with."""
    copies = inventory.of(NVRTC)
    if consumer.pair.compiles:
        own = next((outcome.nvrtc for outcome in plan.outcomes if outcome.consumer.name == consumer.name), None)
        # Another package may have loaded its soname since the plan was made.
        loaded = [copy for copy in copies if own and copy.loaded and copy.version.major == own.version.major]
        return loaded[0] if own and loaded and own.path not in [copy.path for copy in loaded] else own
    if need.nvrtc:
        return next((copy for copy in copies if need.nvrtc in (copy.path, copy.folder)), None)
    by_path = next((other for other in consumer.needs if other.means == FILE and NVRTC in other.parts), None)
    found = unaided.first_by_route(copies, by_path.search) if by_path else None
    return found if found and not found.defect and inventory.runs(found.version.major) else plan.toolchain.nvrtc


def _is_wheel_folder(path: str) -> bool:
    parent, name = os.path.split(os.path.normpath(path))
    return os.path.basename(parent) == "nvidia" and name.startswith((SHARED_WHEEL_FOLDER, "cuda_nvcc"))


class Fit:
    """Which releases suit one need."""

    def __init__(self, inventory: Inventory, plan: Plan, consumer: Consumer, need: Need) -> None:
        self.inventory, self.consumer, self.need = inventory, consumer, need
        self.gpus = [gpu.arch for gpu in inventory.gpus or () if gpu.arch in need.archs]
        self.nvrtc = _nvrtc_of(inventory, plan, consumer, need)
        self.release = consumer.built_for or (self.nvrtc.version.release if self.nvrtc else None)

    def flaw(self, release: Version) -> tuple[str, str] | None:
        """Why a compiler of this release will not do: a code, and words that follow its name."""
        known, driver = archs_of(release), self.inventory.driver
        unknown = [arch for arch in self.gpus if arch not in known] if KNOWS_GPU in self.need.rules else []
        unknown += [arch for arch in self.gpus if arch < min(known)] if REACHES_GPU in self.need.rules else []
        if unknown:
            return "arch-unsupported", f"does not know sm_{unknown[0]}"
        if driver and (
            not self.inventory.runs(release.major) or (WITHIN_DRIVER in self.need.rules and release > driver.version)
        ):
            return "ptx-too-new", f"is too new for the driver's CUDA {driver.version}"
        return None

    def releases(self) -> list[Version]:
        """The best first."""
        if SAME_AS_NVRTC in self.need.rules:
            return [self.nvrtc.version.release] if self.nvrtc else []
        present = {copy.version.release for name in self.need.parts[:1] for copy in self.inventory.of(name)}
        driver = self.inventory.driver.version if self.inventory.driver else max(RELEASES)
        allowed = [
            release
            for release in {*RELEASES, *present} - {UNKNOWN.release}
            if self.consumer.major in (None, release.major)
            and release.major <= self.need.newest_major
            and release not in self.need.faulty
            and not self.flaw(release)
        ]
        if OLDEST in self.need.rules:
            return sorted(allowed)
        newest_first = sorted(allowed, reverse=True)
        return sorted(
            newest_first, key=lambda release: (release != self.release, release > driver, release not in present)
        )

    def found(self, inventory: Inventory, kind: str) -> tuple[Copy | None, str]:
        """What the consumer gets without cujitfix, and by which step of its search."""
        copies = inventory.of(kind)
        for step, route in zip(
            self.need.search, unaided.with_root(inventory, self.need.search, self.need.roots), strict=True
        ):
            matching = [copy for copy in copies if self.nvrtc and belongs_to(copy, self.nvrtc.version)]
            copy = (
                unaided.first_by_route(matching, [routes.WHEEL])
                if step == routes.MATCHING_WHEEL
                else unaided.first_by_route(copies, [route])
            )
            if copy:
                return copy, step
        return None, ""

    def trouble(self, inventory: Inventory) -> _Trouble | None:
        root = inventory.first_root(self.need.roots)
        for kind in self.need.decisive or self.need.parts:
            copy, step = self.found(inventory, kind)
            part, code = PARTS[kind], PARTS[kind].missing_code
            if copy is None:
                return _Trouble(code, f"does not find {part.title}")
            if copy.defect:
                return _Trouble(code, f"gets {copy}, and that file {copy.defect}", copy)
            if PLAIN_BIN in self.need.rules and os.path.basename(copy.folder) == "x64":
                return _Trouble(code, f"does not look for {part.title} in {copy.folder}", blames_variable=False)
            if root and step == routes.FIRST_ROOT and kind in (NVCC, NVVM) and _is_wheel_folder(root[1]):
                return _Trouble(code, f"gets {part.title} from a wheel's folder, which lacks a toolkit's links", copy)
            # A linked toolkit's parts of a later major may still work, as they do for numba.
            if self.need.means == FILE and copy.version != UNKNOWN and copy.version.major > self.need.newest_major:
                return _Trouble(code, f"gets {copy}, of a later major than it knows", copy)
            if copy.version != UNKNOWN and part.knows_gpus and (flaw := self.flaw(copy.version.release)):
                return _Trouble(flaw[0] if kind == NVVM else code, f"gets {copy}, which {flaw[1]}", copy)
            if (
                kind == RUNTIME
                and SAME_AS_NVRTC in self.need.rules
                and self.nvrtc
                and not headers_work(copy, self.nvrtc)
            ):
                return _Trouble("header-mismatch", self.other_headers(copy, self.nvrtc), copy)
        return self._trouble_with_headers(inventory) if root and NVCC in self.need.parts else None

    def _trouble_with_headers(self, inventory: Inventory) -> _Trouble | None:
        """A folder that has an nvcc need not be a toolkit that works."""
        route, root = inventory.first_root(self.need.roots) or ("", "")
        if is_linked_toolkit(root):
            return None
        crt, runtime = (unaided.first_by_route(inventory.of(kind), [route]) for kind in (CRT, RUNTIME))
        if crt and crt.folder in inventory.clashing:
            what = f"gets the toolkit {root}, whose headers clash with this system's newer glibc"
            return _Trouble("header-mismatch", what, blames_variable=False)
        if PLAIN_INCLUDE in self.need.rules and not os.path.exists(
            os.path.join(root, "include", PARTS[RUNTIME].files[0])
        ):
            where = f"is in {runtime.folder}" if runtime else "is not there"
            return _Trouble(
                "header-not-found",
                f"would use {root} as its toolkit, but cuda_runtime_api.h {where}",
                blames_variable=False,
            )
        return None

    @staticmethod
    def other_headers(headers: Copy, nvrtc: Copy) -> str:
        return f"gets {nvrtc.title}, but the headers of CUDA {headers.version} from {headers.folder}"

    def choose(self) -> tuple[Version | None, list[Download]]:
        """The best release that is whole on the disk. Failing that, the best of all, with what it lacks."""
        releases = self.releases()
        for release in releases:
            if set(self.need.parts) <= set(toolkit_of(self.inventory, release)):
                return release, []
        if not releases:
            return None, []
        here = toolkit_of(self.inventory, releases[0])
        lacking = [Download(name, releases[0]) for name in (*self.need.parts, *self.need.extras) if name not in here]
        # Without a wheel for one part, all of them come from conda-forge.
        return releases[0], lacking if all(package.wheel for package in lacking) else [Download(NVCC, releases[0])]


def _users_variable(inventory: Inventory, need: Need) -> tuple[str, str] | None:
    if need.chosen_by:
        return need.chosen_by, need.own[0]
    root = inventory.first_root(need.roots)
    return root if root and root[0] in routes.VARIABLES else None


def _harmless_mismatch(fit: Fit) -> tuple[Finding, ...]:
    headers, _ = fit.found(fit.inventory, RUNTIME)
    if not (SAME_AS_NVRTC in fit.need.rules and RUNTIME in fit.need.parts and headers and fit.nvrtc):
        return ()
    if belongs_to(headers, fit.nvrtc.version) or headers.version == UNKNOWN:
        return ()
    summary = f"{fit.consumer} {fit.other_headers(headers, fit.nvrtc)}. That mostly works, so it is left alone."
    facts = {"consumer": fit.consumer.name, "headers": str(headers.version), "nvrtc": str(fit.nvrtc.version)}
    return (Finding("header-mismatch", summary, "", facts, severity=WARNING),)


def _nvcc_of_another_major(fit: Fit) -> tuple[Finding, ...]:
    """What it builds just in time may work, so it is only told."""
    nvcc, _ = fit.found(fit.inventory, NVCC)
    major = fit.consumer.major
    if NVCC not in fit.need.parts or not nvcc or nvcc.version == UNKNOWN or major in (None, nvcc.version.major):
        return ()
    summary = f"{fit.consumer} is for CUDA {major}, and gets {nvcc}. Its builds may refuse that, or fail to load."
    fix = "If so, run `cujitfix fix --add nvcc`, and set CUDA_HOME to what `cujitfix home` prints."
    facts = {"consumer": fit.consumer.name, "part": NVCC, "path": nvcc.path}
    return (Finding("offline-compiler", summary, fix, facts, severity=NOTE if fit.need.feature else WARNING),)


def _comes_before_setting(step: str, need: Need) -> bool:
    """Whether a copy that is found by this step wins over what cujitfix could name in a variable."""
    is_appended_to_path = step == routes.PROGRAM_PATH and need.setting.names == ("PATH",)
    return is_appended_to_path or routes.FIRST_ROOT in need.search[need.search.index(step) + 1 :]


def _supply(fit: Fit, inventory: Inventory, trouble: _Trouble) -> Supply:
    """`inventory` is as the user set it up."""
    consumer, need = fit.consumer, fit.need
    what, variable = trouble.what, _users_variable(inventory, need) if trouble.blames_variable else None
    release, lacking = fit.choose()

    def unmet(*remedies: Remedy, **facts: object) -> Supply:
        finding = faults.unmet(inventory, consumer, need, trouble.code, what, *remedies)
        return Supply(consumer, need, findings=(finding.with_facts(part=need.parts[0], **facts),))

    step = fit.found(inventory, trouble.copy.kind)[1] if trouble.copy else ""
    if step and _comes_before_setting(step, need):
        better = Download(trouble.copy.kind, release) if trouble.copy and release else None
        change = [as_change([better])] if better and better.wheel and step != routes.PROGRAM_PATH else []
        return unmet(ByHand("Replace that copy: it is found before any other."), *change)
    if variable:
        what += f", as {variable[0]} is {variable[1]}"
        if need.setting.lasting:  # other programs may depend on it
            return unmet(UnsetVariable(variable[0]), variable=variable[0])
    if release is None:
        return unmet(ByHand(f"Use a build of {consumer.name} for another CUDA major."))
    if lacking:
        return unmet(faults.fetch_for(need))._replace(lacking=tuple(lacking))
    value = (
        toolkit_of(inventory, release, fit.nvrtc)[need.parts[0]].path
        if need.means == FILE
        else linked_toolkit(inventory, release, fit.nvrtc)
    )
    note = faults.cured(consumer, trouble.code, what, need.feature, part=need.parts[0])
    if variable:
        note = note.with_remedies(UnsetVariable(variable[0], why="other programs get it too"))
        note = note.with_facts(variable=variable[0])._replace(severity=WARNING)
    return Supply(consumer, need, (Variable(need.setting, value, f"{consumer.name} {what}", need.before),), (note,))


def supply_toolkit(inventory: Inventory, plan: Plan, consumer: Consumer, need: Need) -> Supply:
    fit = Fit(inventory, plan, consumer, need)
    has_no_nvrtc = SAME_AS_NVRTC in need.rules and not fit.nvrtc  # which is told as a fault of its own
    is_idle = need.means == FILE and KNOWS_GPU in need.rules and not fit.gpus
    if has_no_nvrtc or is_idle or not fit.trouble(inventory):
        return Supply(consumer, need, findings=_harmless_mismatch(fit) + _nvcc_of_another_major(fit))
    # A linked toolkit that was made for another consumer, in this process or its parent, is no choice of the user's.
    users = inventory._replace(roots=tuple(root for root in inventory.roots if not is_linked_toolkit(root[1])))
    trouble = fit.trouble(users)
    supply = _supply(fit, users, trouble) if trouble else Supply(consumer, need)
    ours = tuple(
        name
        for name, path in inventory.roots
        if name in need.roots and name in routes.VARIABLES and is_linked_toolkit(path)
    )
    if ours and not supply.actions:
        reason = f"that toolkit lacks what {consumer.name} needs"
        return supply._replace(
            actions=(Variable(need.setting._replace(names=ours, lasting=False), None, reason, need.before),)
        )
    return supply
