"""Sums a report up: one sentence, and what to do next."""

from collections.abc import Iterable
from typing import Any

from cujitfix.doctor import FAILS, NEEDS_CUJITFIX, NOT_TESTED
from cujitfix.findings import ERROR, Finding

RESTART_CODES = ("already-loaded", "restart-needed")
_MOST_NAMES = 3


def _listed(names: Iterable[str]) -> str:
    *others, last = dict.fromkeys(names)
    if len(others) >= _MOST_NAMES:
        return f"{', '.join(others[: _MOST_NAMES - 1])} and {len(others) - _MOST_NAMES + 2} more"
    return f"{', '.join(others)} and {last}" if others else last


def _named(packages: list[dict[str, Any]], outcome: str) -> list[str]:
    return [package["name"] for package in packages if package["outcome"] == outcome]


def _fail(names: list[str]) -> str:
    return f"{_listed(names)} fail{'s' * (len(names) == 1)}"


def sentence(packages: list[dict[str, Any]], findings: list[Finding], not_run: str, hooked: bool) -> str:
    """It is a bare "Sound." only if every package has run on a GPU, and no feature is known to fail."""
    errors = [finding for finding in findings if finding.severity == ERROR]
    if errors:
        codes = {finding.code for finding in errors}
        if failing := [package["name"] for package in packages if package["code"] in codes]:
            return f"Not sound: {_fail(failing)}."
        return f"Not sound: {len(errors)} fault{'s remain' if len(errors) > 1 else ' remains'}."
    parts = []
    if outside := [finding.facts["consumer"] for finding in findings if "outside_cuda" in finding.facts]:
        parts.append(f"No CUDA fault was found, but {_fail(outside)} for another reason.")
    if (needy := _named(packages, NEEDS_CUJITFIX)) and not hooked:
        parts.append(f"{_listed(needy)} work{'s' * (len(needy) == 1)} only under cujitfix.")
    if features := [finding.facts["feature"] for finding in findings if "feature" in finding.facts]:
        parts.append(f"This would fail: {_listed(features)}.")
    if any(finding.code in RESTART_CODES for finding in findings):
        parts.append("This process may need a restart.")
    if not_run:
        parts.append(f"Nothing ran on a GPU: {not_run}.")
    elif untested := [p["name"] for p in packages if p["outcome"] != FAILS and p["reached"] != "run"]:
        parts.append(f"{_listed(untested)} did not run on the GPU.")
    if outside or not parts:
        return " ".join(parts) or "Sound."
    partial = not_run or _named(packages, NOT_TESTED)
    return " ".join(["Sound as far as tested." if partial else "Sound, with a caveat.", *parts])


def next_steps(packages: list[dict[str, Any]], findings: list[Finding], switch_on: str) -> list[dict[str, Any]]:
    """Each has words, and a command or None. `switch_on` is the command that turns cujitfix on, unless it is on."""
    purposes: dict[str, list[str]] = {}
    steps: list[dict[str, Any]] = []
    served = {item.facts.get("consumer") for item in findings if item.severity == ERROR and "command" in item.facts}
    replaced = {item.facts.get("consumer") for item in findings if item.code == "no-kernel-image"} & served
    for finding in findings:
        command = finding.facts.get("command")
        if finding.facts.get("consumer", "") in replaced and finding.code != "no-kernel-image":
            continue  # its other faults go with the old build
        if finding.severity == ERROR and command:
            purposes.setdefault(command, [])
        elif finding.facts.get("consumer", "") in served and finding.code not in RESTART_CODES:
            continue  # one command for a package
        elif finding.severity == ERROR or finding.code in RESTART_CODES:
            steps.append({"words": finding.fix.partition("\n")[0] or finding.summary, "command": None})
    first = [{"words": "And:" if number else "Run:", "command": line} for number, line in enumerate(purposes)]
    for finding in findings if not first else ():  # features can wait until the package works
        command = finding.facts.get("command")
        if "feature" in finding.facts and command:
            purposes.setdefault(command, []).append(finding.facts["feature"])
    steps = first + list({step["words"]: step for step in steps}.values())
    if (needy := _named(packages, NEEDS_CUJITFIX)) and switch_on:
        words = f"For {_listed(needy)}, put `import cujitfix` first in your program, or run:"
        steps.append({"words": words if "hook" in switch_on else f"For {_listed(needy)}, run:", "command": switch_on})
    return steps + [{"words": f"For {_listed(why)}, run:", "command": line} for line, why in purposes.items() if why]
