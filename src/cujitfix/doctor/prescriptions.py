"""Gives findings the remedies that only the whole examination can choose, and words them."""

import glob
import os
import re
import sys

from cujitfix.catalog.parts import DRIVER, NVML
from cujitfix.doctor.report import Look
from cujitfix.findings import Finding
from cujitfix.releases import Version
from cujitfix.remedies import ByHand, Fetch
from cujitfix.repair.advice import finished
from cujitfix.repair.builds import other_build
from cujitfix.repair.wording import with_command

_WRONG_BUILD = ("no-kernel-image", "driver-too-old", "arch-unsupported", "duplicate-packages")


def _with_cuda_build(finding: Finding, look: Look) -> Finding:
    row = next(each.row for each in look.without_cuda if each.name == finding.consumer)
    driver = look.driver.version.major if look.driver else None
    in_use = next(
        (each.consumer.major for each in look.installed if each.consumer.row.name and each.consumer.major), None
    )
    found = other_build(row, driver, [gpu.arch for gpu in look.gpus], in_use)
    if found is None or (row.is_linux_only and sys.platform == "win32"):
        return finding
    return finding.with_remedies(found[1]._replace(purpose=f"Change to {row.title} for CUDA {found[0].major}"))


def _with_other_build(finding: Finding, look: Look) -> Finding:
    names = [finding.consumer, *finding.facts.get("packages", ())]
    package = next((each for each in look.installed if each.consumer.name in names), None)
    if package is None:
        return finding
    row, duplicated = package.consumer.row, finding.code == "duplicate-packages"
    if duplicated and not row.one_build:
        return finding
    nvrtc = (look.toolchain if duplicated else package.under_cujitfix).nvrtc
    in_use = nvrtc and nvrtc.version
    if not package.consumer.pair.compiles:  # its libraries tell its major, and no NVRTC does
        in_use = Version((finding.facts["major"],)) if "major" in finding.facts else None
    driver = look.driver.version.major if look.driver else None
    if not (found := other_build(row, driver, [gpu.arch for gpu in look.gpus], in_use.major if in_use else None)):
        return finding
    build, change = found
    title = f"{row.title} for CUDA {build.major}"
    if duplicated:
        return finding.with_remedies(change._replace(purpose=f"Remove them all, and keep {title}"))
    newer_compiler = finding.code == "arch-unsupported" and in_use and (build.minor or 0) > in_use.minor
    if finding.code != "no-kernel-image" and in_use and build.major == in_use.major and not newer_compiler:
        return finding  # it has that build already, so the compiler or the driver must change
    if finding.code == "driver-too-old":
        return finding.with_remedies(*finding.all_remedies, change._replace(purpose=f"This changes to {title}"))
    return finding.with_remedies(
        change._replace(purpose=f"Change to a build of {row.title} that suits this GPU and driver")
    )


def _installed_copy(file: str, look: Look) -> str | None:
    paths = [copy.path for copy, _ in look.libraries]
    for site in sys.path:
        for folder in ("lib", "bin", "bin/*"):
            paths += glob.glob(os.path.join(glob.escape(site), "nvidia", "*", folder, glob.escape(file)))
    return next((path for path in paths if os.path.basename(path) == file), None)


def for_unseen_library(finding: Finding, look: Look) -> Finding:
    """For a job that missed a library which the look did not know it to need."""
    file = re.sub(r"(\.so\.\d+)\.\d+\.\d+$", r"\1", os.path.basename(finding.file))  # its soname
    is_library = re.fullmatch(r"[\w.-]+\.(so(\.\d+)+|dll)", file) and file not in (DRIVER, NVML)
    if finding.code != "library-not-found" or not is_library:
        return finding
    if file in look.added:
        return finding.with_remedies(ByHand("cujitfix loads it already, so the package must look for it by a path."))
    path = _installed_copy(file, look)
    unseen = (
        [ByHand(f"It is installed, in {os.path.dirname(path)}, but the package does not look there.")] if path else []
    )
    return finding.with_remedies(*unseen, Fetch(add=(file,)))


def prescribe(finding: Finding, look: Look | None) -> Finding:
    fix_would_help = any(isinstance(each, Fetch) for each in finding.remedies)
    if look and finding.code in _WRONG_BUILD and not finding.is_cured and not fix_would_help:
        finding = _with_other_build(finding, look)
    if look and finding.code == "cpu-build":
        finding = _with_cuda_build(finding, look)
    return with_command(finished(finding))
