"""The one vocabulary of exceptions, warnings, `doctor`, `explain` and `fix`."""

from __future__ import annotations

from collections.abc import Iterable

from cujitfix.records import Record
from cujitfix.remedies import ByHand, Remedy

TYPE_CHECKING = False  # `typing` is too slow to import at start-up
if TYPE_CHECKING:
    from typing import Any


ERROR, WARNING, NOTE = "error", "warning", "note"


class Finding(Record):
    """One thing that is wrong or worth knowing. docs/findings.md has an entry for each code.

    `facts` describe it, and `remedies` say what to do. If there are remedies, `repair.wording` writes `fix` from
    them before a user sees the finding.
    """

    code: str
    summary: str
    fix: str = ""
    facts: dict[str, Any] = {}  # noqa: RUF012 - never changed in place
    certain: bool = True
    severity: str = ERROR
    remedies: tuple[Remedy, ...] = ()

    @property
    def consumer(self) -> str:
        """The package that it is about, if any."""
        return str(self.facts.get("consumer", ""))

    @property
    def feature(self) -> str:
        """What fails, if the rest of the package works."""
        return str(self.facts.get("feature", ""))

    @property
    def file(self) -> str:
        return str(self.facts.get("file") or "")

    @property
    def is_cured(self) -> bool:
        """Whether it strikes only without cujitfix."""
        return bool(self.facts.get("cured"))

    @property
    def all_remedies(self) -> tuple[Remedy, ...]:
        """A fix in plain words counts as one."""
        return self.remedies or ((ByHand(self.fix),) if self.fix else ())

    def with_facts(self, **facts: object) -> Finding:
        return self._replace(facts={**self.facts, **facts})

    def with_remedies(self, *remedies: Remedy) -> Finding:
        """In place of those that it had."""
        facts = {name: value for name, value in self.facts.items() if name != "command"}
        return self._replace(fix="", facts=facts, remedies=remedies)

    def __str__(self) -> str:
        guess = "" if self.certain else "(a guess) "
        fix = "\n  Fix: " + self.fix.replace("\n", "\n       ") if self.fix else ""
        return printable(f"[{self.code}] {guess}{self.summary}{fix}")


def printable(text: str) -> str:
    """With control characters spelt out: a folder's name must not be able to drive the terminal."""
    controls = (code for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n")
    return text.translate({code: repr(chr(code))[1:-1] for code in controls})


def listed(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """Drop repeats, keeping the first of each."""
    kept: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        kept.setdefault((finding.code, finding.summary), finding)
    return list(kept.values())
