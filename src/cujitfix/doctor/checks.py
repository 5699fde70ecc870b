"""What only a thorough look finds: faults that cujitfix cures, headers, libNVVM, and duplicate packages."""

from collections.abc import Iterator, Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.consumers import CONSUMERS
from cujitfix.catalog.packages import Package
from cujitfix.catalog.parts import LIBDEVICE, NVVM, RUNTIME
from cujitfix.catalog.rows import PATHFINDER, Consumer
from cujitfix.findings import ERROR, NOTE, WARNING, Finding
from cujitfix.inventory.consumers import builds_of
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import Version
from cujitfix.repair import advice
from cujitfix.resolver import bare, faults
from cujitfix.resolver.rules import belongs_to, linker_fits
from cujitfix.resolver.survey import Survey

# With this release the compiler began to expect types, such as __nv_fp8_e8m0, that earlier headers lack.
_HEADER_BREAK = Version((12, 8))


def cures(surveyed: Survey) -> Iterator[Finding]:
    bridged = {bridge.consumer.name for bridge in surveyed.plan.bridges}
    yield from map(faults.bridged, surveyed.plan.bridges)
    for outcome in surveyed.plan.outcomes:
        consumer = outcome.consumer
        served = not outcome.faults and (outcome.nvrtc or not consumer.compiles) and consumer.name not in bridged
        if served and (fault := bare.fault_of(consumer, *bare.pair_of(surveyed.inventory, outcome))):
            yield faults.cured(consumer, *fault)


def _headers_of(consumer: Consumer, nvrtc: Copy, runtimes: Sequence[Copy]) -> Copy | None:
    if consumer.finds != PATHFINDER:  # it takes a wheel's only if they match
        runtimes = [copy for copy in runtimes if not copy.reached_by(routes.WHEEL) or belongs_to(copy, nvrtc.version)]
    return bare.first_by_route(runtimes, (*consumer.headers_from, routes.TOOLKIT))


def header_findings(surveyed: Survey) -> Iterator[Finding]:
    runtimes = surveyed.inventory.of(RUNTIME)
    for consumer, nvrtc, *_ in surveyed.plan.outcomes:
        if not (consumer.headers_from and nvrtc):
            continue
        release, used = nvrtc.version.release, _headers_of(consumer, nvrtc, runtimes)
        fix = f"Install the headers of CUDA {release}." + advice.install_line([Package(RUNTIME, release)], "Run")
        if used is None:
            summary = f"{consumer} has no CUDA headers, so kernels that include them will not compile."
            yield Finding("header-not-found", summary, fix, {"consumer": consumer.name}, severity=WARNING)
        elif used.version != release:
            breaks = used.version.major != release.major or used.version < _HEADER_BREAK <= release
            chosen = used.reached_by(*routes.ENVIRONMENT, routes.CUDA_HOME)
            yield Finding(
                "header-mismatch",
                f"{consumer} gets {nvrtc.title}, but the headers of CUDA {used.version} from {used.folder}.",
                fix,
                {"consumer": consumer.name, "headers": str(used.version), "nvrtc": str(nvrtc.version)},
                severity=ERROR if breaks and chosen else WARNING,
            )
        return
    nvrtc = surveyed.plan.toolchain.nvrtc
    if nvrtc and runtimes and not any(belongs_to(copy, nvrtc.version) for copy in runtimes):
        summary = (
            f"The CUDA headers here are {runtimes[0].version}'s, so compile() does not use them with {nvrtc.title}."
        )
        yield Finding("header-mismatch", summary, "", {"headers": str(runtimes[0].version)}, severity=NOTE)


def nvvm_findings(surveyed: Survey) -> Iterator[Finding]:
    nvvm = bare.through_pathfinder(surveyed.inventory, NVVM)
    for consumer, nvrtc, *_ in surveyed.plan.outcomes:
        if consumer.uses_nvvm:
            sound = nvvm and not nvvm.defect
            if not (sound and surveyed.inventory.of(LIBDEVICE)):
                install = advice.install_line([Package(NVVM, nvrtc.version.release)], "Run") if nvrtc else ""
                summary = (
                    f"{consumer} needs libNVVM and libdevice, and {'libdevice' if sound else 'libNVVM'} is missing."
                )
                yield Finding("nvvm-not-found", summary, f"Install libNVVM.{install}", {"consumer": consumer.name})
            return
    linker = surveyed.plan.toolchain.nvjitlink
    if nvvm and linker and not nvvm.defect and not linker_fits(linker, nvvm.version):
        summary = f"{nvvm.title} is newer than {linker.title}, but no installed package uses it."
        yield Finding("linker-older-than-code", summary, "", {"library": NVVM}, severity=NOTE)


def duplicate_packages(surveyed: Survey) -> Iterator[Finding]:
    builds = [found for row in CONSUMERS if row.one_build for found in builds_of(row, surveyed.inventory.distributions)]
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
