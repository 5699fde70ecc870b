"""Judges the installed builds themselves: for the CPU, for another PyTorch, overwritten, or for a newer system."""

import re
from collections.abc import Iterator

from cujitfix.catalog.rows import CPU, CUDA, Consumer
from cujitfix.findings import ERROR, NOTE, Finding, listed
from cujitfix.inventory.model import Examined, Inventory, Misfit
from cujitfix.releases import Version
from cujitfix.remedies import LIBRARIES, LIBSTDCXX, ByHand, ChangePackages, InstallSystemPackage, Rebuild, Remedy
from cujitfix.system import host
from cujitfix.system.distributions import Distribution

# The faults that only another build of the package ends. Its other faults go with the old build.
OF_THE_BUILD = ("cpu-build", "duplicate-packages", "wrong-build", "no-kernel-image")
# The first gcc whose libstdc++ has each GLIBCXX_3.4.N.
FIRST_GCC = {26: 9, 29: 11, 30: 12, 31: 13, 33: 14, 34: 15, 35: 16}
# Not a nightly, a vendor's build or the user's own.
_RELEASED = re.compile(r"[\d.]+(post\d+)?(\+(cpu|cu\d+|rocm[\d.]+|xpu))?")


def newer_libstdcxx(needed: Version) -> InstallSystemPackage:
    gcc = max((gcc for number, gcc in FIRST_GCC.items() if number <= needed[-1]), default=9)
    return InstallSystemPackage(LIBSTDCXX, oldest_gcc=gcc)


def _may_be_meant(package: Consumer, inventory: Inventory) -> bool:
    """Whether a CPU-only build stands beside a package that is more likely the program's way to the GPU."""
    main = [each.row for each in inventory.consumers if each.row.job and not each.row.job.optional]
    if any(row.is_framework or row.precedence <= package.row.precedence for row in main):
        return True
    came_along = package.distribution.name in inventory.dependencies and not package.row.base
    return came_along and any(each.distribution.name not in inventory.dependencies for each in inventory.examined)


def _cpu_builds(inventory: Inventory) -> Iterator[Finding]:
    overwritten = [each.distribution for each in inventory.examined if each.overwritten_by]
    for package in (each for each in inventory.without_cuda if each.platform == CPU and inventory.gpus):
        if package.distribution in overwritten:
            continue
        row = package.row
        summary = f"{package} is a CPU-only build, so it cannot use this machine's GPU."
        remedy = ByHand(f"Install a build of {row.title} for CUDA that suits this GPU and driver.")
        if row.is_linux_only and host.NAME == "windows":
            remedy = ByHand(f"{row.title} has no CUDA build for Windows. Install it under WSL 2.")
        finding = Finding("cpu-build", summary, facts={"consumer": package.name}, remedies=(remedy,))
        yield finding._replace(severity=NOTE if _may_be_meant(package, inventory) else ERROR)


def _built_for(package: Examined, base: Consumer) -> str:
    """The version of its base that the package names, if any."""
    pins = (each.exact_version for each in package.distribution.requirements() if each.name == base.name)
    local = re.search(rf"{base.name}\.?(\d+\.\d+)", package.distribution.version)
    return next(filter(None, pins), local[1] if local else "").partition("+")[0]


def rebuild_of(found: Distribution) -> Rebuild:
    return Rebuild(f"{found.name}=={found.version.partition('+')[0]}", found.source())


def _is_companion(name: str, base: Consumer) -> bool:
    return base.row.base is not None and name in base.row.base.companions


def _fitting_build(package: Examined, base: Consumer) -> Remedy:
    found, rules = package.distribution, base.row.base
    rebuild, is_companion = rebuild_of(found), _is_companion(found.name, base)
    if rebuild.source:
        return rebuild
    if not _RELEASED.fullmatch(base.distribution.version):
        if is_companion:  # no index has its source
            return ByHand(f"This {base.row.title} is no release. Get {found.name} from where it came, or build it.")
        return rebuild
    if rules and is_companion:
        version = rules.version_for(found.name, base.version)
        is_from_pypi = "+" not in base.distribution.version
        index = "" if is_from_pypi else rules.index_for(rules.tag_of(base.distribution))
        change = ChangePackages(
            index_url=index, conda=(found.name,), owner=found.name, purpose="Install the one that fits"
        )
        if version:
            return change._replace(reinstall=(f"{found.name}=={version}",), conda=(f"{found.name}={version}",))
        if package.misfit and not package.misfit.symbols:  # only its CUDA is wrong
            return change._replace(reinstall=(f"{found.name}=={found.version.partition('+')[0]}",))
    else:
        change = ChangePackages(conda=(found.name,), owner=found.name, purpose="Install the release that fits")
    built_for = _built_for(package, base)
    if built_for and not base.version.within(Version.parse(built_for) or base.version) and "+" not in found.version:
        # Each of its releases names its own, so the installer can find the one.
        return change._replace(install=(found.name, f"{base.name}=={base.distribution.version.partition('+')[0]}"))
    return change._replace(reinstall=(found.name,)) if is_companion else rebuild


def _as_feature(finding: Finding, name: str) -> Finding:
    """The package that brought this one along may never load it. If it does, its own job fails."""
    return finding._replace(severity=NOTE).with_facts(feature=name)


def _wrong_build(inventory: Inventory, package: Examined, base: Consumer, misfit: Misfit) -> Finding:
    name, title, built_for = package.distribution.name, base.row.title, _built_for(package, base)
    here = base.distribution.version
    if misfit.needs_cuda:
        what = f"was built for a {title} with CUDA, and {title} {here} here has none"
    elif misfit.tag == "cpu":
        what = f"is a CPU-only build, so its operators fail on the GPU, though {title} {here} is for CUDA"
    elif misfit.tag:
        what = f"was built for CUDA {misfit.tag[2:4]}, and {title} {here} for CUDA {base.major}"
    elif built_for and not here.startswith(built_for):
        what = f"was built for {title} {built_for}, and this is {here}"
    elif misfit.is_other_abi:
        what = f"was built for the other C++ ABI than this {title} {here}"
    else:
        what = f"was built for another {title} than this {here}"
    remedy = _fitting_build(package, base)
    if misfit.needs_cuda and base.platform != CUDA and inventory.gpus:
        remedy = ByHand(f"Change {title} to a build for CUDA.")
    facts = {"consumer": name, "other": base.name, **({"symbol": misfit.symbols[0]} if misfit.symbols else {})}
    finding = Finding("wrong-build", f"{name} {package.distribution.version} {what}.", facts=facts, remedies=(remedy,))
    if misfit.needs_cuda and name in inventory.dependencies and not (inventory.gpus or _is_companion(name, base)):
        return _as_feature(finding, name)  # its kernels would be of no use here
    return finding


def _index_of(found: Distribution, inventory: Inventory) -> str:
    """PyPI has no local versions. Those of a base and its companions name their index."""
    tag = found.version.partition("+")[2]
    for base in (*inventory.consumers, *inventory.without_cuda):
        if tag and base.row.base and (found.name == base.name or _is_companion(found.name, base)):
            return base.row.base.index_for(tag)
    return ""


def _damage(inventory: Inventory, package: Examined, name: str) -> Finding:
    found, others = package.distribution, package.overwritten_by
    if others:
        summary = f"{listed(others)} has overwritten the files of {found.name} {found.version}."
    else:
        summary = f"{found.name} {found.version} has lost files, as when a package that shared them is removed."
    again = ChangePackages(
        reinstall=(f"{found.name}=={found.version}",),
        leftovers=others,
        index_url=_index_of(found, inventory),
        owner=found.name,
        purpose="Install it again",
    )
    facts = {"consumer": name, "packages": sorted([found.name, *others])}
    rebuild = rebuild_of(found)
    return Finding("duplicate-packages", summary, facts=facts, remedies=(rebuild if rebuild.source else again,))


def _of_the_system(inventory: Inventory, package: Examined, name: str) -> Finding | None:
    title = f"{package.distribution.name} {package.distribution.version}"
    remedy: Remedy
    if package.glibc:
        code, what = "system-too-old", f"glibc {package.glibc}, and this system has {inventory.glibc}"
        remedy = rebuild_of(package.distribution)
    elif package.glibcxx and (here := inventory.libstdcxx):
        code, what = "system-too-old", f"GLIBCXX_{package.glibcxx}, and {here.path} ends at {here.version}"
        remedy = newer_libstdcxx(package.glibcxx)
    elif package.absent:
        code, what = "system-library", f"{listed(package.absent)}, which this system lacks"
        remedy = InstallSystemPackage(LIBRARIES, sonames=package.absent)
    else:
        return None
    finding = Finding(code, f"{title} needs {what}.", facts={"consumer": name}, remedies=(remedy,))
    return _as_feature(finding, name) if package.distribution.name in inventory.dependencies else finding


def faults_of_builds(inventory: Inventory) -> Iterator[Finding]:
    """At most one for a package: the cause that comes first."""
    yield from _cpu_builds(inventory)
    consumers = {each.distribution.name: each for each in inventory.consumers}
    for package in inventory.examined:
        consumer = consumers.get(package.distribution.name, Consumer(package.distribution.name))
        if (package.overwritten_by and not consumer.row.one_build) or package.has_lost_files:
            yield _damage(inventory, package, consumer.name)
        elif package.base and package.misfit:
            yield _wrong_build(inventory, package, package.base, package.misfit)
        elif finding := _of_the_system(inventory, package, consumer.name):
            yield finding
