"""Sums a report up: one sentence, and what to do next."""

from collections.abc import Iterable, Sequence

from cujitfix.doctor import FAILS, NEEDS_CUJITFIX, NOT_TESTED
from cujitfix.doctor.failures import is_outside_cuda
from cujitfix.doctor.report import Report
from cujitfix.findings import ERROR, Finding, listed
from cujitfix.repair.wording import Step, command_of, paragraphs_of

RESTART_CODES = ("already-loaded", "restart-needed")
_MOST_NAMES = 3


def _listed(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} more"]
    return listed(names)


def _named(report: Report, outcome: str) -> list[str]:
    return [package.name for package in report.packages if package.outcome == outcome]


def _fail(names: list[str]) -> str:
    return f"{_listed(names)} {'fails' if len(names) == 1 else 'fail'}"


def sentence(report: Report, is_on: bool) -> str:
    """It is just "Sound." only if every package has run on a GPU, and no feature is known to fail."""
    findings = report.findings
    errors = [finding for finding in findings if finding.severity == ERROR]
    if errors:
        codes = {finding.code for finding in errors}
        if failing := [package.name for package in report.packages if package.cause and package.cause.code in codes]:
            return f"Not sound: {_fail(failing)}."
        return f"Not sound: {len(errors)} fault{'s remain' if len(errors) > 1 else ' remains'}."
    parts = []
    if outside := [finding.consumer for finding in findings if is_outside_cuda(finding)]:
        parts.append(f"No CUDA fault was found, but {_fail(outside)} for another reason.")
    if (needy := _named(report, NEEDS_CUJITFIX)) and not is_on:
        parts.append(f"{_listed(needy)} work{'s' * (len(needy) == 1)} only under cujitfix.")
    if features := [finding.feature for finding in findings if finding.feature]:
        parts.append(f"This would fail: {_listed(features)}.")
    if any(finding.code in RESTART_CODES for finding in findings):
        parts.append("This process may need a restart.")
    if report.not_run:
        parts.append(f"Nothing ran on a GPU: {report.not_run}.")
    elif untested := [each.name for each in report.packages if each.outcome != FAILS and each.reached != "run"]:
        parts.append(f"{_listed(untested)} did not run on the GPU.")
    if outside or not parts:
        return " ".join(parts) or "Sound."
    partial = report.not_run or _named(report, NOT_TESTED)
    return " ".join(["Sound as far as tested." if partial else "Sound, with a caveat.", *parts])


def _for_faults(findings: Sequence[Finding]) -> list[Step]:
    """One command for a package, and words for the faults that have none."""
    served = {each.consumer for each in findings if each.severity == ERROR and command_of(each)} - {""}
    replaced = {each.consumer for each in findings if each.code == "no-kernel-image"} & served
    commands, words = [], []
    for finding in findings:
        if finding.consumer in replaced and finding.code != "no-kernel-image":
            continue  # its other faults go with the old build
        if finding.severity == ERROR and (command := command_of(finding)):
            commands.append(command)
        elif finding.code in RESTART_CODES or (finding.severity == ERROR and finding.consumer not in served):
            words.append(next((step.words for step in paragraphs_of(finding)), finding.summary))
    steps = [Step("And:" if number else "Run:", command) for number, command in enumerate(dict.fromkeys(commands))]
    return steps + [Step(each) for each in dict.fromkeys(words)]


def next_steps(report: Report, is_on: bool, is_installed: bool) -> list[Step]:
    """The flags tell whether cujitfix is on in this environment's programs, and whether it is installed there."""
    steps = _for_faults(report.findings)
    features: dict[str, list[str]] = {}
    for finding in [] if any(step.command for step in steps) else report.findings:  # they can wait until it works
        if finding.feature and (command := command_of(finding)):
            features.setdefault(command, []).append(finding.feature)
    if (needy := _named(report, NEEDS_CUJITFIX)) and not is_on:
        if is_installed:
            words = f"For {_listed(needy)}, put `import cujitfix` first in your program, or run:"
            steps.append(Step(words, "cujitfix hook install"))
        else:
            steps.append(Step(f"For {_listed(needy)}, run:", "cujitfix run -- python program.py"))
    return steps + [Step(f"For {_listed(names)}, run:", command) for command, names in features.items()]
