"""Sums a report up: one sentence, and what to do next."""

from collections.abc import Iterable, Sequence

from cujitfix.doctor import NEEDS_CUJITFIX, WORKS
from cujitfix.doctor.contents import without_places
from cujitfix.doctor.failures import is_outside_cuda
from cujitfix.doctor.report import Report
from cujitfix.findings import ERROR, Finding, listed
from cujitfix.repair.changing.choosing import change_for, refusal_of
from cujitfix.repair.wording import Step, command_of, paragraphs_of
from cujitfix.resolver.hidden_gpu import HIDDEN
from cujitfix.resolver.misfits import OF_THE_BUILD

RESTART_CODES = ("already-loaded", "restart-needed")
_FIRST_CAUSES = (HIDDEN, *OF_THE_BUILD)
_MOST_NAMES = 3


def _listed(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} more"]
    return listed(names)


def _named(report: Report, outcome: str) -> list[str]:
    return [package.name for package in report.packages if package.outcome == outcome]


def _with_verb(names: list[str], verb: str) -> str:
    return f"{_listed(names)} {verb}{'s' * (len(names) == 1)}"


def _faults(findings: Sequence[Finding]) -> list[Finding]:
    """The errors, the one that matters most first."""
    errors = [finding for finding in findings if finding.severity == ERROR]
    replaced = {each.consumer for each in errors if each.code in OF_THE_BUILD and command_of(each)}
    errors = [each for each in errors if each.code in OF_THE_BUILD or each.consumer not in replaced - {""}]
    return sorted(errors, key=lambda each: (*_FIRST_CAUSES, each.code).index(each.code))


def _first_sentence(finding: Finding) -> str:
    return without_places(finding.summary.partition("\n")[0]).partition(". ")[0].removesuffix(".")


def sentence(report: Report, is_on: bool) -> str:
    """It begins with "Sound" only if every package has run on a GPU without cujitfix."""
    findings = report.findings
    if faults := _faults(findings):
        more = len(faults) - 1
        return _first_sentence(faults[0]) + (f" ({more} more fault{'s' * (more > 1)} below)." if more else ".")
    if chosen := next((finding for finding in findings if finding.code == HIDDEN), None):
        return f"{_first_sentence(chosen)}, so nothing ran on a GPU."
    if outside := [finding.consumer for finding in findings if is_outside_cuda(finding)]:
        return f"{_with_verb(outside, 'fail')}, for a reason outside CUDA."
    if any(finding.code in RESTART_CODES for finding in findings):
        return "This process may need a restart."
    if needy := _named(report, NEEDS_CUJITFIX):
        return f"{_with_verb(needy, 'need')} cujitfix{', which is on here' * is_on}."
    if report.not_run:
        return f"Nothing ran on a GPU, because {report.not_run}, but no fault was found."
    if untested := [package.name for package in report.packages if package.outcome != WORKS]:
        return f"No fault was found, but {_listed(untested)} did not run on the GPU."
    if working := _named(report, WORKS):
        return f"Sound: {_listed(working)} ran on the GPU."
    return "No installed package uses CUDA."


def _introduction(finding: Finding, first: Step) -> str:
    if finding.code == HIDDEN:
        return first.words  # who must run it, and where
    if (change := change_for(finding)) and not refusal_of(finding, change):
        return "Run `cujitfix fix --change-packages`, which can be undone, or:"
    return "Run:"


def _for_faults(findings: Sequence[Finding]) -> list[Step]:
    """One command for a package, and words for the faults that have none."""
    faults = _faults(findings)
    served = {each.consumer for each in faults if command_of(each)} - {""}
    steps = []
    for finding in [*faults, *(each for each in findings if each.code in RESTART_CODES)]:
        first = next(iter(paragraphs_of(finding)), Step(finding.summary))
        if finding.severity == ERROR and (command := command_of(finding)):
            steps.append(Step(_introduction(finding, first), command))
        elif finding.code in RESTART_CODES or finding.consumer not in served:
            steps.append(Step(first.words))
    return list(dict.fromkeys(steps))


def next_steps(report: Report, is_on: bool, is_installed: bool) -> list[Step]:
    """The flags tell whether cujitfix is on in this environment's programs, and whether it is installed there."""
    steps = _for_faults(report.findings)
    if (needy := _named(report, NEEDS_CUJITFIX)) and not is_on:
        if is_installed:
            words = f"For {_listed(needy)}, put `import cujitfix` first in your program, or run:"
            steps.append(Step(words, "cujitfix hook install"))
        else:
            steps.append(Step(f"For {_listed(needy)}, run:", "cujitfix run -- python program.py"))
    return steps


def for_features(report: Report) -> tuple[Step, ...]:
    """They can wait until the packages work."""
    features: dict[str, list[str]] = {}
    for finding in [] if any(map(command_of, _faults(report.findings))) else report.findings:
        if finding.feature and (command := command_of(finding)):
            features.setdefault(command, []).append(finding.feature)
    return tuple(Step(f"For {_listed(names)}, run:", command) for command, names in features.items())
