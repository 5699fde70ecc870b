"""The findings for each broken rule. Their fixes hold anywhere; `repair.advice` adds commands for this machine."""

from collections.abc import Sequence

from cujitfix.catalog.parts import GROUPS, NVJITLINK, NVRTC, PARTS
from cujitfix.catalog.rows import Consumer, Need
from cujitfix.findings import NOTE, WARNING, Finding
from cujitfix.inventory.model import Copy, Driver, Gpu, Inventory
from cujitfix.releases import DRIVER_SERIES, RELEASES, Version, releases_for
from cujitfix.remedies import CAME_LATE, Activate, Fetch, Remedy
from cujitfix.resolver.plan import Bridge, Request


def driver_too_old(driver: Driver, major: int, who: str) -> Finding:
    series = f" to series {DRIVER_SERIES[major]} or later" if major in DRIVER_SERIES else ""
    return Finding(
        "driver-too-old",
        f"{who} needs CUDA {major}, but the driver supports at most CUDA {driver.version}.",
        f"Update the NVIDIA driver{series}, or use builds for CUDA {driver.version.major}.",
        {"driver": str(driver.version), "major": major},
    )


def not_found(kind: str, wanted: str, rejected: dict[Copy, str], request: Request) -> Finding:
    what = f"{PARTS[kind].title} {wanted}".strip()
    where = f" under {request.root}" if request.root else ""
    asked = f", as {request.source} asks" if request.source else ""
    seen = "".join(f"\n  {copy}: {reason}" for copy, reason in rejected.items() if copy.kind == kind)
    return Finding(
        "library-not-found",
        f"No usable {what} was found{where}{asked}.{seen}",
        f"Install {what}{where}" + (f", or change {request.source}." if request.source else "."),
        {"library": kind, "wanted": wanted},
    )


def linker_not_found(minimum: Version, rejected: dict[Copy, str]) -> Finding:
    return not_found(NVJITLINK, f"{minimum} or later", rejected, Request())


def no_cuda_here(platform: str) -> Finding:
    summary = f"CUDA does not exist on this system ({platform}): NVIDIA ships NVRTC only for Linux and Windows."
    return Finding("library-not-found", summary, "Run on Linux or Windows.", {"library": NVRTC, "platform": platform})


def builtins_not_found(nvrtc: Copy) -> Finding:
    release = nvrtc.version.release
    return Finding(
        "builtins-not-found",
        f"{nvrtc} lacks the builtins library of its own release, so it cannot compile.",
        f"Reinstall NVRTC {release}.",
        {"library": NVRTC, "version": str(release)},
    )


def arch_unsupported(nvrtc: Copy, archs: Sequence[int]) -> Finding:
    able = releases_for(archs[0])
    if able and able[0] > nvrtc.version.release:
        fix = f"Use NVRTC {able[0]} or later."
    else:
        fix = f"Use NVRTC {able[-1]} or earlier." if able else "Use an NVRTC that knows this architecture."
    names = ", ".join(f"sm_{arch}" for arch in archs)
    return Finding("arch-unsupported", f"{nvrtc} cannot compile for {names}.", fix, {"arch": f"sm_{archs[0]}"})


def within_major(fault: Finding, consumer: Consumer, gpus: Sequence[Gpu]) -> Finding:
    """Another major's NVRTC is no use to a consumer: it needs another build."""
    majors = {release.major for release, row in RELEASES.items() if all(gpu.arch in row.archs for gpu in gpus)}
    if majors and consumer.major not in majors:
        return fault._replace(fix=f"Install a build of {consumer.name} for CUDA {max(majors)}.")
    return fault


def linker_older(linker: Copy, producer: Copy) -> Finding:
    release = producer.version.release
    return Finding(
        "linker-older-than-code",
        f"{linker} is older than {producer}, whose code it must link.",
        f"Install nvJitLink {release} or a later {release.major}.x.",
        {"library": NVJITLINK, "linker": str(linker.version), "code": str(producer.version)},
    )


def linker_too_old(linker: Copy, consumer: Consumer, needed: Version) -> Finding:
    return Finding(
        "linker-too-old",
        f"{consumer} needs nvJitLink {needed} or later, and gets {linker}.",
        f"Install nvJitLink {needed} or a later {needed.major}.x.",
        {"library": NVJITLINK, "linker": str(linker.version), "needed": str(needed), "consumer": consumer.name},
    )


def on_behalf_of(consumer: Consumer, finding: Finding) -> Finding:
    fate = "will abort the process when it compiles" if consumer.pair.binary else "will fail"
    return finding._replace(summary=f"{consumer} {fate}: {finding.summary}").with_facts(consumer=consumer.name)


def fetch_for(need: Need) -> Fetch:
    """Plain `fix` gets nothing that only one feature needs."""
    added = next((name for name, parts in GROUPS.items() if need.parts[0] == parts[0]), need.parts[0])
    return Fetch(add=(added,) if need.feature else ())


def unmet(inventory: Inventory, consumer: Consumer, need: Need, code: str, what: str, *remedies: Remedy) -> Finding:
    """A need that cujitfix cannot meet from the disk."""
    finding = Finding(code, f"{consumer} {what}.", facts={"consumer": consumer.name}, remedies=remedies)
    if need.feature:
        summary = f"For {need.feature}, {finding.summary}"
        return finding._replace(summary=summary, severity=NOTE).with_facts(feature=need.feature)
    # A package that also runs on a CPU lacks nothing where there is no driver.
    return finding if inventory.will_run_cuda or consumer.pair.needs_nvrtc else finding._replace(severity=WARNING)


HAS_IT = " cujitfix has what it lacks."  # it is said to cure only when a job has shown that


def cured(consumer: Consumer, code: str, what: str, feature: str = "", **facts: object) -> Finding:
    """With a `feature`, the rest of the package works without cujitfix."""
    if feature:
        what, facts = f"{what}, for {feature}", {**facts, "only_for": feature}
    return Finding(
        code,
        f"Without cujitfix, {consumer} {what}.{HAS_IT}",
        facts={"consumer": consumer.name, "cured": True, **facts},
        severity=NOTE,
        remedies=(Activate(),),
    )


def already_loaded(loaded: Sequence[Copy], effect: Finding) -> Finding:
    names = " and ".join(f"{copy.title} ({copy.path})" for copy in loaded)
    return Finding(
        "already-loaded",
        f"{names} came in before cujitfix, and cannot be replaced. {effect.summary}",
        facts={**effect.facts, "loaded": [copy.path for copy in loaded], "effect": effect.code},
        remedies=(Activate(CAME_LATE),),
    )


def came_first(consumer: Consumer) -> Finding:
    summary = f"{consumer} looked for CUDA's toolkit before cujitfix was imported, and has kept its answer."
    return Finding("already-loaded", summary, facts={"consumer": consumer.name}, remedies=(Activate(CAME_LATE),))


def wrong_major(consumer: Consumer, nvrtc: Copy) -> Finding:
    summary = f"{consumer} is built for CUDA {consumer.major}, but cuda-pathfinder gives it {nvrtc.title}."
    return Finding("header-mismatch", summary, "Keep the packages of one CUDA major only.", {"consumer": consumer.name})


def bridged(bridge: Bridge) -> Finding:
    return Finding(
        "linker-older-than-code",
        f"{bridge.consumer} would give newer code to its own nvJitLink {bridge.consumer.pair.linker_symbols}. "
        f"cujitfix bridges it to {bridge.linker.title}.",
        bridge.consumer.pair.lasting_fix or "The lasting fix is to rebuild it for one CUDA release.",
        {"consumer": bridge.consumer.name, "bridge": bridge.linker.path, "cured": True},
        severity=NOTE,
    )


def ptx_too_new(nvrtc: Copy, driver: Driver) -> Finding:
    return Finding(
        "ptx-too-new",
        f"The driver supports CUDA {driver.version}, so it will refuse PTX from {nvrtc.title}. Cubins load.",
        f"Compile to a cubin, use NVRTC {driver.version} or an earlier {driver.version.major}.x, or update the driver.",
        {"driver": str(driver.version), "nvrtc": str(nvrtc.version)},
        severity=WARNING,
    )
