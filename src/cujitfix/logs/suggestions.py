"""Adds remedies to the findings from a log. It may come from another machine, so they follow from its text alone."""

import re
from collections.abc import Sequence

from cujitfix.catalog.downloads import Download, as_change
from cujitfix.catalog.parts import NVCC, NVJITLINK, NVVM, PAIR, PARTS, library_named, library_of_header
from cujitfix.findings import Finding
from cujitfix.releases import Version
from cujitfix.remedies import ByHand, ChangePackages, Fetch, Remedy
from cujitfix.repair.advice import finished

_FILE_OF_PAIR = re.compile(r"(?:lib)?(nvrtc|nvjitlink)(-builtins)?(?:\.so\.|64_|_)(\d\d)\.?(\d)?")


def _half_of_pair(finding: Finding) -> Download | None:
    if finding.code == "linker-too-old" and (needed := Version.parse(finding.facts.get("needed", ""))):
        return Download(NVJITLINK, needed, or_later=True)
    if not (name := _FILE_OF_PAIR.match(finding.file.lower())):
        return None
    return Download(name[1], Version((int(name[3]), int(name[4])) if name[2] and name[4] else (int(name[3]),)))


def _addition_for(finding: Finding) -> str | None:
    """What `fix --add` must be told, for the part that a log says is missing."""
    if finding.code == "library-not-found":
        file = finding.file.replace("\\", "/").rpartition("/")[2]
        if library := library_named(file):
            return None if library[0].name in PAIR else library[1]
        stem = re.sub(r"^(lib|-l)|(\.so.*|64_.*|\.dll)$", "", file.lower())
        rows = PARTS[stem].numbers if stem in PARTS else None
        known = {number.replace(".", "") for row in (rows or {}).values() for number in row}
        # The log may be from the other system. Any other number is of a CUDA that has no wheels.
        number = re.search(r"(?:\.so\.|64_)([\d.]*\d)", file)
        return stem if known and (not number or number[1].replace(".", "") in known) else None
    if finding.code == "header-not-found":
        return library_of_header(finding.facts.get("header", "")) or "headers"
    return {"nvvm-not-found": NVVM, "offline-compiler": finding.facts.get("program")}.get(finding.code)


def _remedies(finding: Finding) -> Sequence[Remedy]:
    if download := _half_of_pair(finding):
        return *finding.all_remedies, Fetch(is_second_try=True), as_change([download], purpose="Or install it")
    if added := _addition_for(finding):
        steer = ByHand("A package that cujitfix does not know then needs CUDA_HOME set to what `cujitfix home` prints.")
        return *finding.all_remedies, Fetch(add=(added,), is_second_try=True), *([steer] if added == NVCC else [])
    if finding.code == "duplicate-packages" and (names := finding.facts.get("packages")):
        removal = ChangePackages(remove=tuple(names.split(", ")), purpose="Remove them all")
        return removal, ByHand("Then install the one for your CUDA major.")
    return finding.all_remedies


def with_suggestions(findings: Sequence[Finding]) -> list[Finding]:
    return [finished(finding.with_remedies(*_remedies(finding))) for finding in findings]
