"""What only a thorough look finds: faults that cujitfix cures, parts that do not fit, and duplicate packages."""

import os
import re
import shutil
from collections.abc import Iterator

from cujitfix.catalog.packages import rows_for
from cujitfix.catalog.parts import CRT, NVCC, NVVM, RUNTIME
from cujitfix.findings import ERROR, NOTE, WARNING, Finding
from cujitfix.inventory.consumers import builds_of
from cujitfix.inventory.model import Inventory
from cujitfix.remedies import COMPILER, ByHand, InstallSystemPackage, Remedy
from cujitfix.resolver import faults, unaided
from cujitfix.resolver.misfits import newer_libstdcxx
from cujitfix.resolver.plan import LinkedToolkit, Variable
from cujitfix.resolver.rules import belongs_to, linker_fits
from cujitfix.resolver.supply.toolkits import Fit
from cujitfix.resolver.survey import Survey
from cujitfix.system import host
from cujitfix.system.common import read_text
from cujitfix.toolkit.host_compiler import gcc_major, libstdcxx_of


def cures(surveyed: Survey) -> Iterator[Finding]:
    bridged = {bridge.consumer.name for bridge in surveyed.plan.bridges}
    yield from map(faults.bridged, surveyed.plan.bridges)
    for outcome in surveyed.plan.outcomes:
        consumer = outcome.consumer
        served = not outcome.faults and (outcome.nvrtc or not consumer.pair.compiles) and consumer.name not in bridged
        if served and (fault := unaided.fault_of(consumer, *unaided.pair_of(surveyed.inventory, outcome))):
            yield faults.cured(consumer, *fault)


def unused_parts(surveyed: Survey) -> Iterator[Finding]:
    """Headers and a libNVVM that do not fit, though no consumer suffers from that."""
    inventory, default = surveyed.inventory, surveyed.plan.toolchain
    needed = {part for _, need in inventory.needs if not need.feature for part in need.parts}
    runtimes, nvrtc = inventory.of(RUNTIME), default.nvrtc
    if RUNTIME not in needed and nvrtc and runtimes and not any(belongs_to(copy, nvrtc.version) for copy in runtimes):
        summary = (
            f"The CUDA headers here are {runtimes[0].version}'s, so compile() does not use them with {nvrtc.title}."
        )
        yield Finding("header-mismatch", summary, "", {"headers": str(runtimes[0].version)}, severity=NOTE)
    nvvm, linker = unaided.through_pathfinder(inventory, NVVM), default.nvjitlink
    if NVVM not in needed and nvvm and linker and not nvvm.defect and not linker_fits(linker, nvvm.version):
        summary = f"{nvvm.title} is newer than {linker.title}, but no installed package uses it."
        yield Finding("linker-older-than-code", summary, "", {"library": NVVM}, severity=NOTE)


def host_compiler(surveyed: Survey) -> Iterator[Finding]:
    """nvcc runs g++ for everything, and its headers refuse one that is newer than they know."""
    for supply in surveyed.plan.supplies if host.NAME == "linux" else ():
        consumer, need = supply.consumer, supply.need
        if NVCC not in need.parts or supply.lacking:
            continue
        toolkits = [
            action.value
            for action in supply.actions
            if isinstance(action, Variable) and isinstance(action.value, LinkedToolkit)
        ]
        fit = Fit(surveyed.inventory, surveyed.plan, consumer, need)
        crt = (
            next((copy for toolkit in toolkits for copy in toolkit.copies if copy.kind == CRT), None)
            or fit.found(surveyed.inventory, CRT)[0]
        )
        limit = crt and re.search(r"#if __GNUC__ > (\d+)", read_text(crt.folder, "crt", "host_config.h"))
        program = os.environ.get("NVCC_CCBIN") or os.environ.get("CC") or "g++"
        remedy: Remedy
        if not shutil.which(program) and not os.path.isdir(program):
            what = f"runs nvcc, which needs a C++ compiler, and there is no {program}"
            missing, remedy = COMPILER, InstallSystemPackage(COMPILER)
            remedy = remedy._replace(newest_gcc=int(limit[1])) if limit else remedy
        elif limit and "clang" not in program and (major := gcc_major(program) or 0) > int(limit[1]):
            what = f"runs an nvcc that supports gcc up to {limit[1]}, and {program} is {major}"
            missing, remedy = (
                "too-new",
                ByHand("Run `cujitfix fix --add g++`, and then set the variables that `cujitfix env` prints."),
            )
        else:
            continue
        yield faults.unmet(surveyed.inventory, consumer, need, "host-compiler", what, remedy).with_facts(
            missing=missing
        )


def cxx_library(surveyed: Survey) -> Iterator[Finding]:
    """What g++ builds for a package is loaded with this Python's libstdc++, which in conda may be older."""
    here, program = surveyed.inventory.libstdcxx, os.environ.get("CXX") or "g++"
    builders = [consumer for consumer, need in surveyed.inventory.needs if NVCC in need.parts]
    if here and builders and (theirs := libstdcxx_of(program)) and theirs > here.version:
        name = builders[0].name
        summary = (
            f"{program} builds for GLIBCXX_{theirs}, and this Python's libstdc++ ends at {here.version} ({here.path}). "
            f"C++ extensions that {name} builds may fail to load."
        )
        facts = {"consumer": name, "feature": "loading what g++ builds"}
        yield Finding("system-too-old", summary, facts=facts, severity=NOTE, remedies=(newer_libstdcxx(theirs),))


def duplicate_packages(surveyed: Survey) -> Iterator[Finding]:
    for row in (row for row in rows_for() if row.one_build):
        builds = list(builds_of(row, surveyed.inventory.distributions))
        names = sorted({build.name for build in builds})
        if len(names) < 2:
            continue
        mixed = builds[0].site == builds[1].site
        effect = "they overwrite each other's files" if mixed else f"{builds[0].name} hides the others"
        yield Finding(
            "duplicate-packages",
            f"Several builds of {row.name} are installed, and {effect}: {', '.join(names)}.",
            "Remove them all, then install the one for your CUDA major.",
            {"packages": names},
            severity=ERROR if mixed else WARNING,
        )


def driver_notes(inventory: Inventory) -> Iterator[Finding]:
    if inventory.driver is None and not any(problem.code == "driver-stub" for problem in inventory.problems):
        yield Finding(
            "no-driver",
            "There is no NVIDIA driver here. Compiling and linking work without one.",
            "",
            {},
            severity=NOTE,
        )
    elif inventory.driver and inventory.driver.origin == "compat":
        summary = (
            f"The driver library is a forward-compatibility one, which suits only some GPUs: {inventory.driver.path}."
        )
        yield Finding("driver-compat", summary, "", {"path": inventory.driver.path}, severity=NOTE)
