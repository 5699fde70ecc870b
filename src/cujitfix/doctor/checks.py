"""What only a thorough look finds: faults that cujitfix cures, headers, libNVVM, and duplicate packages."""

import os
from collections.abc import Iterator, Sequence

from cujitfix.catalog.packages import Package
from cujitfix.findings import ERROR, NOTE, WARNING, Finding
from cujitfix.inventory import headers, model
from cujitfix.inventory.consumers import is_cupy
from cujitfix.inventory.headers import HeaderPart
from cujitfix.inventory.model import Consumer, Copy, Inventory
from cujitfix.releases import Version
from cujitfix.repair import advice
from cujitfix.resolver import bare, faults
from cujitfix.resolver.plan import Outcome
from cujitfix.resolver.survey import Survey
from cujitfix.system.common import NVJITLINK, NVRTC, NVVM

# With this release the compiler began to expect types, such as __nv_fp8_e8m0, that earlier headers lack.
_HEADER_BREAK = Version((12, 8))
_LIBDEVICE = (
    "../libdevice/libdevice.10.bc",
    "../nvvm/libdevice/libdevice.10.bc",
    "../../libdevice/libdevice.10.bc",
    "../../nvvm/libdevice/libdevice.10.bc",
)


def gets_bare(inventory: Inventory, outcome: Outcome) -> tuple[Copy | None, Copy | None]:
    """The NVRTC and nvJitLink that a consumer gets without cujitfix."""
    consumer = outcome.consumer
    if consumer.finds == model.PATHFINDER:
        linker = bare.through_pathfinder(inventory, NVJITLINK) if outcome.nvjitlink or consumer.links else None
        return bare.through_pathfinder(inventory, NVRTC), linker
    nvrtc = bare.found_in_major(inventory, consumer, NVRTC, consumer.major) if consumer.compiles else None
    symbols = consumer.linker_symbols
    return nvrtc, bare.found_in_major(inventory, consumer, NVJITLINK, symbols.major) if symbols else None


def _bare_fault(consumer: Consumer, nvrtc: Copy | None, linker: Copy | None) -> tuple[str, str] | None:
    if consumer.needs_nvrtc and (nvrtc is None or nvrtc.defect):
        return "library-not-found", "finds no usable NVRTC"
    if nvrtc and consumer.compiles and consumer.name.startswith("cupy") and nvrtc.version.major != consumer.major:
        return "header-mismatch", f"gets {nvrtc.title}, of another major"
    if linker and consumer.linker_symbols and linker.version.release < consumer.linker_symbols:
        return "linker-too-old", f"gets {linker.title}, and needs {consumer.linker_symbols}"
    if linker and nvrtc and consumer.links and linker.version.release < nvrtc.version.release:
        return "linker-older-than-code", f"gives code from {nvrtc.title} to {linker.title}"
    return None


def cures(surveyed: Survey) -> Iterator[Finding]:
    bridged = {bridge.consumer.name for bridge in surveyed.plan.bridges}
    yield from map(faults.bridged, surveyed.plan.bridges)
    for outcome in surveyed.plan.outcomes:
        consumer = outcome.consumer
        served = not outcome.faults and (outcome.nvrtc or not consumer.compiles) and consumer.name not in bridged
        if served and (fault := _bare_fault(consumer, *gets_bare(surveyed.inventory, outcome))):
            summary = f"Without cujitfix, {consumer} {fault[1]}. cujitfix cures this."
            facts = {"consumer": consumer.name, "cured": True}
            yield Finding(
                fault[0], summary, "Import cujitfix first, or run `cujitfix hook install`.", facts, severity=NOTE
            )


def _headers_of_cupy(consumer: Consumer, nvrtc: Copy, runtimes: Sequence[HeaderPart]) -> HeaderPart | None:
    if consumer.finds == model.PATHFINDER:
        routes: tuple[str, ...] = (model.WHEEL, model.INTERPRETER, model.CONDA, model.CUDA_HOME, model.DEFAULT_TOOLKIT)
    else:  # it takes a wheel's only if they match
        runtimes = [part for part in runtimes if part.place.route != model.WHEEL or part.fits(nvrtc.version.release)]
        routes = (model.WHEEL, model.INTERPRETER, model.CUDA_HOME, model.DEFAULT_TOOLKIT)
    return next((part for route in (*routes, model.TOOLKIT) for part in runtimes if part.place.route == route), None)


def header_findings(surveyed: Survey, parts: Sequence[HeaderPart]) -> Iterator[Finding]:
    runtimes = [part for part in parts if part.part == headers.RUNTIME]
    for consumer, nvrtc, *_ in surveyed.plan.outcomes:
        if not (consumer.name.startswith("cupy") and nvrtc):
            continue
        release, used = nvrtc.version.release, _headers_of_cupy(consumer, nvrtc, runtimes)
        fix = f"Install the headers of CUDA {release}." + advice.install_line(
            [Package(headers.RUNTIME, release)], "Run"
        )
        if used is None:
            summary = f"{consumer} has no CUDA headers, so kernels that include them will not compile."
            yield Finding("header-not-found", summary, fix, {"consumer": consumer.name}, severity=WARNING)
        elif used.version != release:
            breaks = used.version.major != release.major or used.version < _HEADER_BREAK <= release
            chosen = used.place.route not in (model.DEFAULT_TOOLKIT, model.TOOLKIT)
            yield Finding(
                "header-mismatch",
                f"{consumer} gets {nvrtc.title}, but the headers of CUDA {used.version} from {used.folder}.",
                fix,
                {"consumer": consumer.name, "headers": str(used.version), "nvrtc": str(nvrtc.version)},
                severity=ERROR if breaks and chosen else WARNING,
            )
        return
    nvrtc = surveyed.plan.toolchain.nvrtc
    if nvrtc and runtimes and not any(part.fits(nvrtc.version.release) for part in runtimes):
        summary = (
            f"The CUDA headers here are {runtimes[0].version}'s, so compile() does not use them with {nvrtc.title}."
        )
        yield Finding("header-mismatch", summary, "", {"headers": str(runtimes[0].version)}, severity=NOTE)


def nvvm_findings(surveyed: Survey) -> Iterator[Finding]:
    nvvm = bare.through_pathfinder(surveyed.inventory, NVVM)
    for consumer, nvrtc, *_ in surveyed.plan.outcomes:
        if consumer.uses_nvvm:
            folder = os.path.dirname(os.path.realpath(nvvm.path)) if nvvm and not nvvm.defect else None
            if folder is None or not any(os.path.exists(os.path.join(folder, path)) for path in _LIBDEVICE):
                install = advice.install_line([Package(NVVM, nvrtc.version.release)], "Run") if nvrtc else ""
                summary = (
                    f"{consumer} needs libNVVM and libdevice, and {'libdevice' if folder else 'libNVVM'} is missing."
                )
                yield Finding("nvvm-not-found", summary, f"Install libNVVM.{install}", {"consumer": consumer.name})
            return
    linker = surveyed.plan.toolchain.nvjitlink
    if nvvm and linker and not nvvm.defect and nvvm.version.release > linker.version.release:
        summary = f"{nvvm.title} is newer than {linker.title}, but no installed package uses it."
        yield Finding("linker-older-than-code", summary, "", {"library": NVVM}, severity=NOTE)


def duplicate_packages(surveyed: Survey) -> Iterator[Finding]:
    builds = list(filter(is_cupy, surveyed.inventory.distributions))
    names = sorted({build.name for build in builds})
    if len(names) > 1:
        keep = next((name for name in names if f"cuda{surveyed.plan.toolchain.major}" in name), names[-1])
        mixed = builds[0].site == builds[1].site
        effect = "they overwrite each other's files" if mixed else f"{builds[0].name} hides the others"
        summary = f"Several builds of CuPy are installed, and {effect}: {', '.join(names)}."
        fix = advice.reinstall_one(names, keep)
        yield Finding("duplicate-packages", summary, fix, {"packages": names}, severity=ERROR if mixed else WARNING)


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


def missing_kernels(built: Sequence[str], archs: Sequence[int]) -> Iterator[Finding]:
    """`built` is PyTorch's list, such as sm_80 and compute_90."""
    from cujitfix.diagnosis.causes import WORDINGS
    from cujitfix.releases import parse_arch

    targets = [(name.startswith("compute"), target) for name in built if (target := parse_arch(name))]
    for arch in archs if targets else ():
        if not any(
            target.number <= arch and (is_ptx or target.number // 10 == arch // 10) for is_ptx, target in targets
        ):
            summary = f"This build of torch has no kernels for sm_{arch}. It has {' '.join(built)}."
            yield Finding(
                "no-kernel-image", summary, WORDINGS["no-kernel-image"][1], {"arch": f"sm_{arch}", "consumer": "torch"}
            )
