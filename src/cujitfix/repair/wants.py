"""Lists all that `fix` would fetch and try, as plain data."""

import os
from collections.abc import Sequence
from typing import Any

from cujitfix import store
from cujitfix.catalog.packages import Package
from cujitfix.catalog.parts import COMPAT, PAIR
from cujitfix.findings import WARNING, Finding
from cujitfix.releases import Version
from cujitfix.repair import conda, forward
from cujitfix.repair.additions import packages_for
from cujitfix.repair.advice import FIX_COMMAND
from cujitfix.repair.needs import can_repair, fetches_for_compile, header_packages, plan_repair
from cujitfix.resolver.survey import Survey
from cujitfix.store import checking
from cujitfix.store.writing import wanted_headers
from cujitfix.system import host


class Wants:
    """`items` to fetch, `drivers` to try, and the `findings` that only the store gives rise to."""

    def __init__(self, surveyed: Survey, faults: Sequence[Finding], wishes: dict[str, Any]) -> None:
        self._surveyed = surveyed
        self._items: dict[tuple[str, str], dict[str, Any]] = {}
        self.drivers: list[str] = []
        self.findings: list[Finding] = []
        if not can_repair(surveyed):
            return
        added = list(wishes.get("add", ()))
        with_headers = wishes.get("headers") or "headers" in added
        asks_for_nvrtc = with_headers or surveyed.request.pins or any(name in PAIR for name in added)
        self._damaged(read_all=wishes.get("verify", False))
        repair = plan_repair(surveyed, asks_for_nvrtc or (not added and fetches_for_compile(surveyed.inventory)))
        for fetch in repair.fetches:
            self._want(fetch.package, fetch.causes[0].summary.partition("\n")[0] if fetch.causes else "")
        for name in added:
            for package in packages_for(repair.inventory, repair.plan, name) if name != "headers" else ():
                self._want(package, f"You asked for {name}.")
        nvrtc = repair.plan.toolchain.nvrtc
        self._headers(nvrtc.version.release if with_headers and nvrtc else wanted_headers())
        self._forward_drivers([*repair.plan.faults, *faults], asked=COMPAT in added)

    @property
    def items(self) -> list[dict[str, Any]]:
        return list(self._items.values())

    def _want(self, package: Package, reason: str) -> None:
        item = {
            "part": package.part,
            "version": str(package.version),
            "requirement": package.requirement,
            "reason": reason,
            "megabytes": package.megabytes,
            "conda": None if package.wheel else package.conda_set,
        }
        # One wheel can hold several parts. A loose requirement gives way to one of the same wheel that came before.
        is_loose = package.own or not package.requirement.endswith(".*")
        if not (is_loose and package.wheel and any(key[0] == package.wheel for key in self._items)):
            self._items.setdefault((package.wheel, package.requirement), item)

    def _damaged(self, read_all: bool) -> None:
        for folder in self._surveyed.inventory.holdings.packages:
            if not checking.is_whole(folder, read_all) and os.path.isdir(folder):
                wheel, _, version = os.path.basename(folder).removesuffix(f"-{host.PROCESSOR}").rpartition("-")
                summary = f"{wheel} {version} in cujitfix's store is damaged: {folder}."
                self.findings.append(
                    Finding("store-damaged", summary, f"Run {FIX_COMMAND}.", {"path": folder}, severity=WARNING)
                )
                requirement = f"{wheel}=={version}"
                if wheel.startswith(store.CONDA_PREFIX):
                    part = Package(wheel.removeprefix(store.CONDA_PREFIX), Version.parse(version) or Version())
                    self._want(part, summary)
                else:
                    self._items[wheel, requirement] = {
                        "part": "",
                        "version": version,
                        "requirement": requirement,
                        "reason": summary,
                        "megabytes": 0,
                        "conda": None,
                    }

    def _headers(self, release: Version | None) -> None:
        """For the toolchain that will be the default, or the one that a failed compile used."""
        if release and (packages := header_packages(self._surveyed, release)):
            summary = f"A compile needs the headers of CUDA {release}, and they are not all here."
            for package in packages:
                self._want(package, summary)
            self.findings.append(Finding("header-not-found", summary, f"Run {FIX_COMMAND}.", {"release": str(release)}))

    def _forward_drivers(self, faults: Sequence[Finding], asked: bool) -> None:
        inventory = self._surveyed.inventory
        driver = inventory.driver
        if not driver or not driver.path:
            return
        majors = [
            fault.facts["major"] for fault in faults if fault.code == "driver-too-old" and "consumer" in fault.facts
        ]
        is_wanted = asked or majors or any(fault.code == "ptx-too-new" for fault in faults)
        self.drivers = [path for path in forward.untried(inventory) if is_wanted or path == driver.path]
        is_possible = asked or (majors and forward.may_support(inventory.gpus or ()) and conda.program())
        if is_possible and not inventory.of(COMPAT):
            newer = Version((max(majors), 0)) if majors else Version((driver.version.major, driver.version.minor + 1))
            self._want(Package(COMPAT, newer), f"The driver supports only CUDA {driver.version}.")
