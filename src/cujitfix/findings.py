"""The one vocabulary of exceptions, warnings, `doctor`, `explain` and `fix`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

ERROR, WARNING, NOTE = "error", "warning", "note"


class Finding(NamedTuple):
    """One thing that is wrong or worth knowing. docs/findings.md has an entry for each code."""

    code: str
    summary: str
    fix: str
    facts: dict[str, Any]
    certain: bool = True
    severity: str = ERROR

    def __str__(self) -> str:
        guess = "" if self.certain else "(a guess) "
        fix = "\n  Fix: " + self.fix.replace("\n", "\n       ") if self.fix else ""
        return printable(f"[{self.code}] {guess}{self.summary}{fix}")


def printable(text: str) -> str:
    """With control characters spelt out: a folder's name must not be able to drive the terminal."""
    controls = (code for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n")
    return text.translate({code: repr(chr(code))[1:-1] for code in controls})


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Drop repeats, keeping the first of each."""
    kept: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        kept.setdefault((finding.code, finding.summary), finding)
    return list(kept.values())
