"""Gives findings their one command, in facts["command"], and takes back advice that does not fit this machine."""

import glob
import os
import re
import sys
from typing import Any

from cujitfix.catalog.families import FAMILIES
from cujitfix.catalog.parts import DRIVER, NVML
from cujitfix.findings import ERROR, Finding
from cujitfix.releases import Version
from cujitfix.repair import remedies

_OWN_COMMAND = re.compile(r"`(cujitfix fix[^`]*)`|\nRun: (.*)")
_WRONG_BUILD = ("no-kernel-image", "driver-too-old", "arch-unsupported", "duplicate-packages")


def _with_line(finding: Finding, words: str, line: str) -> Finding:
    return finding._replace(fix=f"{words}\n{line}", facts={"command": line, **finding.facts})


def _other_build(finding: Finding, report: dict[str, Any]) -> Finding:
    names = [finding.facts.get("consumer"), *finding.facts.get("packages", ())]
    consumer = next((entry for entry in report["consumers"] if entry["name"] in names), None)
    if consumer is None or (family := FAMILIES.get(consumer["row"])) is None:
        return finding
    duplicated = finding.code == "duplicate-packages"
    nvrtc = (report["toolchain"] if duplicated else consumer["cujitfix"])["nvrtc"]
    driver = report["driver"] and Version.parse(report["driver"]["cuda"])
    in_use = nvrtc and Version.parse(nvrtc["version"])
    archs = [int(gpu["arch"].removeprefix("sm_")) for gpu in report["gpus"]]
    found = remedies.other_build(family, driver.major if driver else None, archs, in_use.major if in_use else None)
    if found is None:
        return finding
    build, line = found
    major = build.major
    if duplicated:
        return _with_line(finding, f"Remove them all, and keep {family.title} for CUDA {major}:", line)
    newer_compiler = finding.code == "arch-unsupported" and in_use and (build.minor or 0) > in_use.minor
    if finding.code != "no-kernel-image" and in_use and major == in_use.major and not newer_compiler:
        return finding  # it has that build already, so the compiler or the driver must change
    if finding.code == "driver-too-old":
        words, *more = finding.fix.split("\n")
        return _with_line(finding, "\n".join([words, *more, f"This changes to {family.title} for CUDA {major}:"]), line)
    return _with_line(finding, f"Change to a build of {family.title} that suits this GPU and driver:", line)


def _leftovers(finding: Finding) -> Finding:
    names, line = remedies.remove_leftovers() or ([], "")
    if not any(name in finding.summary or name in finding.fix for name in names):
        return finding
    words = finding.fix.partition("\n")[0]
    removal = f"remove {' and '.join(names)}, which no package needs:"
    return _with_line(finding, f"{words[:-1]}, {removal}" if words.endswith(":") else f"{words} Also {removal}", line)


def _installed_copy(file: str, report: dict[str, Any]) -> str | None:
    paths = [copy["path"] for copy in report["libraries"]]
    for site in sys.path:
        for folder in ("lib", "bin", "bin/*"):
            paths += glob.glob(os.path.join(glob.escape(site), "nvidia", "*", folder, glob.escape(file)))
    return next((path for path in paths if os.path.basename(path) == file), None)


def _unseen_library(finding: Finding, report: dict[str, Any]) -> Finding:
    """For a job that missed a library which the look did not know it to need."""
    file = re.sub(r"(\.so\.\d+)\.\d+\.\d+$", r"\1", os.path.basename(finding.facts["file"]))  # its soname
    if not re.fullmatch(r"[\w.-]+\.(so(\.\d+)+|dll)", file) or file in (DRIVER, NVML):
        return finding
    path = _installed_copy(file, report)
    unseen = f"It is installed, in {os.path.dirname(path)}, but the package does not look there. " if path else ""
    return finding._replace(fix=f"{unseen}Run `cujitfix fix --add {file}`.")


def prescribe(finding: Finding, report: dict[str, Any]) -> Finding:
    facts = finding.facts
    if finding.code == "library-not-found" and "said" in facts and "file" in facts:
        finding = _unseen_library(finding, report)
    if (finding.severity == ERROR or "feature" in facts) and (own := _OWN_COMMAND.search(finding.fix)):
        finding = finding._replace(facts={"command": own[1] or own[2], **facts})
    if finding.code == "library-mismatch":
        return _leftovers(finding)
    if "command" in finding.facts:
        return finding
    if finding.code in _WRONG_BUILD and not facts.get("cured"):
        return _other_build(finding, report)
    if finding.code == "host-compiler" and facts.get("missing") in (remedies.PYTHON_HEADERS, remedies.COMPILER):
        line = remedies.host_tool(facts["missing"])
        return _with_line(finding, finding.fix.partition("\n")[0], line) if line else finding
    if finding.code in ("invalid-setting", "disabled", "host-compiler") and "variable" in facts:
        return _with_line(finding, finding.fix, remedies.unset(facts["variable"]))
    return finding
