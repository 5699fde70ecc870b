"""Lists all that `fix` would fetch and try."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from cujitfix import store
from cujitfix.catalog.downloads import Download
from cujitfix.catalog.parts import COMPAT, GXX, PAIR
from cujitfix.findings import WARNING, Finding
from cujitfix.releases import NEWEST, Version
from cujitfix.remedies import Fetch
from cujitfix.repair import forward
from cujitfix.repair.additions import downloads_for
from cujitfix.repair.shortfall import can_repair, fetches_for_compile, header_downloads, plan_repair
from cujitfix.resolver.supply.for_builds import fit_for_builds
from cujitfix.resolver.survey import Survey
from cujitfix.store import integrity
from cujitfix.store.writing import wanted_headers
from cujitfix.system import host
from cujitfix.toolkit.host_compiler import choose_compiler


class Wishes(NamedTuple):
    """What `fix` was asked for."""

    add: tuple[str, ...] = ()
    headers: bool = False
    cuda: str | None = None  # stands for CUJITFIX_CUDA
    shared: bool = False
    verify: bool = False  # read every file of the store
    may_be_image_build: bool = False  # which sees its host's cards, and has no driver


class Want(NamedTuple):
    """One wheel, or one set of conda's packages."""

    part: str
    version: str
    requirement: str
    reason: str
    megabytes: int = 0
    conda: list[str] | None = None


def want_of(download: Download, reason: str) -> Want:
    conda = None if download.wheel else download.conda_set
    return Want(download.part, str(download.version), download.requirement, reason, download.megabytes, conda)


def want_of_gxx(major: int, reason: str) -> Want:
    return Want(GXX, str(major), f"gxx={major}", reason, 180, [f"gxx={major}", f"gcc={major}"])


class Wants:
    """`items` to fetch, `drivers` to try, and the `findings` that only the store gives rise to."""

    def __init__(self, surveyed: Survey, faults: Sequence[Finding], wishes: Wishes) -> None:
        self._surveyed = surveyed
        self._items: dict[tuple[str, str], Want] = {}
        self.drivers: list[str] = []
        self.findings: list[Finding] = []
        if not can_repair(surveyed):
            return
        added = wishes.add
        with_headers = wishes.headers or "headers" in added
        asks_for_nvrtc = with_headers or surveyed.request.is_forced or any(name in PAIR for name in added)
        self._damaged(read_all=wishes.verify)
        repair = plan_repair(surveyed, asks_for_nvrtc or (not added and fetches_for_compile(surveyed.inventory)))
        for step in repair.steps:
            self._want(step.download, step.causes[0].summary.partition("\n")[0] if step.causes else "")
        if GXX in added and host.NAME == "linux":
            release = fit_for_builds(repair.inventory, repair.plan).choose()[0] or NEWEST
            if not (compiler := choose_compiler(repair.inventory, release)).program:
                self._items["", GXX] = want_of_gxx(compiler.newest, f"You asked for g++, and {compiler.passed_over}.")
        for name in added:
            for download in downloads_for(repair.inventory, repair.plan, name) if name not in ("headers", GXX) else ():
                self._want(download, f"You asked for {name}.")
        nvrtc = repair.plan.toolchain.nvrtc
        self._headers(nvrtc.version.release if with_headers and nvrtc else wanted_headers())
        self._forward_drivers([*repair.plan.faults, *faults], asked=COMPAT in added)

    @property
    def items(self) -> list[Want]:
        return list(self._items.values())

    def _want(self, download: Download, reason: str) -> None:
        want = want_of(download, reason)
        # One wheel can hold several parts. A loose requirement gives way to one of the same wheel that came before.
        is_loose = download.own or not download.requirement.endswith(".*")
        if not (is_loose and download.wheel and any(key[0] == download.wheel for key in self._items)):
            self._items.setdefault((download.wheel, download.requirement), want)

    def _damaged(self, read_all: bool) -> None:
        for folder in self._surveyed.inventory.holdings.packages:
            if not integrity.is_whole(folder, read_all) and os.path.isdir(folder):
                wheel, _, version = os.path.basename(folder).removesuffix(f"-{host.PROCESSOR}").rpartition("-")
                summary = f"{wheel} {version} in cujitfix's store is damaged: {folder}."
                self.findings.append(
                    Finding("store-damaged", summary, facts={"path": folder}, severity=WARNING, remedies=(Fetch(),))
                )
                if wheel == store.CONDA_PREFIX + GXX:
                    self._items["", GXX] = want_of_gxx(int(version), summary)
                elif wheel.startswith(store.CONDA_PREFIX):
                    part = wheel.removeprefix(store.CONDA_PREFIX)
                    self._want(Download(part, Version.parse(version) or Version()), summary)
                else:
                    requirement = f"{wheel}=={version}"
                    self._items[wheel, requirement] = Want("", version, requirement, summary)

    def _headers(self, release: Version | None) -> None:
        """For the toolchain that will be the default, or the one that a failed compile used."""
        if release and (downloads := header_downloads(self._surveyed, release)):
            summary = f"A compile needs the headers of CUDA {release}, and they are not all here."
            for download in downloads:
                self._want(download, summary)
            self.findings.append(
                Finding("header-not-found", summary, facts={"release": str(release)}, remedies=(Fetch(),))
            )

    def _forward_drivers(self, faults: Sequence[Finding], asked: bool) -> None:
        inventory = self._surveyed.inventory
        driver = inventory.driver
        if not driver or not driver.path:
            return
        majors = [fault.facts["major"] for fault in faults if fault.code == "driver-too-old" and fault.consumer]
        is_wanted = asked or majors or any(fault.code == "ptx-too-new" for fault in faults)
        self.drivers = [path for path in forward.untried(inventory) if is_wanted or path == driver.path]
        is_possible = asked or (majors and forward.may_support(inventory.gpus or ()))
        if is_possible and not inventory.of(COMPAT):
            newer = Version((max(majors), 0)) if majors else Version((driver.version.major, driver.version.minor + 1))
            if download := forward.download_for(newer):
                self._want(download, f"The driver supports only CUDA {driver.version}.")
