"""Draws a report and findings as lines of text."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator

from cujitfix.doctor import contents
from cujitfix.doctor.contents import Line
from cujitfix.doctor.report import Report
from cujitfix.doctor.spelling import Spelling
from cujitfix.findings import NOTE, Finding
from cujitfix.remedies import Fetch
from cujitfix.repair.wording import Step, paragraphs_of
from cujitfix.system.redaction import safe_to_paste

HEADING = "heading"
_WIDEST_LABEL = 24
_UNBREAKABLE = "\0"  # safe_to_paste() leaves none in a text


def _is_only_for_compile(finding: Finding) -> bool:
    """No package needs what it offers, so it would distract from a fault."""
    return finding.severity == NOTE and not finding.consumer and any(isinstance(r, Fetch) for r in finding.remedies)


class Page:
    """`paint` gives a text the colour of a tone. Commands are never wrapped, so that they can be pasted."""

    def __init__(
        self, width: int, spelling: Spelling, paint: Callable[[str, str], str] = lambda text, tone: text
    ) -> None:
        self._width, self._spelling, self._paint = width, spelling, paint

    def _shown(self, text: str) -> str:
        return safe_to_paste(self._spelling.apply(text))

    def wrapped(self, text: str, first: str, later: str) -> list[str]:
        whole = re.sub(r"`[^`]*`", lambda found: found[0].replace(" ", _UNBREAKABLE), self._shown(text))
        lines = textwrap.wrap(
            whole,
            self._width,
            initial_indent=first,
            subsequent_indent=later,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [line.replace(_UNBREAKABLE, " ") for line in lines] or [first.rstrip()]

    def findings(self, findings: Iterable[Finding], indent: str = "") -> Iterator[str]:
        for finding in findings:
            head, *details = finding.summary.split("\n")
            tag = self._shown(f"{finding.severity} [{finding.code}]")
            first, *rest = self.wrapped(f"{tag} {'(a guess) ' * (not finding.certain)}{head}", indent, indent + "  ")
            yield from (first.replace(tag, self._paint(tag, finding.severity), 1), *rest)
            yield from (indent + self._shown(line) for line in details)
            margin = indent + " " * 7
            for number, step in enumerate(paragraphs_of(finding)):
                yield from self._step(step, margin if number else indent + "  Fix: ", margin, margin)

    def _step(self, step: Step, first: str, later: str, before_command: str, tone: str = "") -> Iterator[str]:
        command = self._paint(self._shown(step.command), tone) if step.command else ""
        if command and " " not in step.words:
            yield f"{first}{step.words} {command}"
        else:
            yield from (line for part in step.words.split("\n") for line in self.wrapped(part, first, later))
            yield from [before_command + command] if command else []

    def _table(self, rows: list[Line]) -> Iterator[str]:
        rows = [row._replace(label=self._shown(row.label), state=self._shown(row.state)) for row in rows]
        labels = max((len(row.label) for row in rows if len(row.label) <= _WIDEST_LABEL), default=0) + 2
        states = max(len(row.state) for row in rows) + 2
        for row in rows:
            label = f"  {row.label:<{labels}}"
            if len(row.label) > _WIDEST_LABEL:
                yield label
                label = " " * (2 + labels)
            state = f"{row.state:<{states}}" if row.state else ""
            margin = " " * len(label + state)
            first, *rest = (line for part in row.text.split("\n") for line in self.wrapped(part, margin, margin))
            yield label + state.replace(row.state, self._paint(row.state, row.tone), 1) + first[len(margin) :]
            yield from rest

    def _packages(self, rows: list[Line]) -> Iterator[str]:
        """A table while each row fits on a line. Longer texts go beneath their rows, where there is room."""
        table = list(self._table(rows))
        if len(table) == len(rows):
            yield from table
            return
        labels = min(_WIDEST_LABEL, max(len(row.label) for row in rows))
        for row in rows:
            yield f"  {self._shown(row.label):<{labels}}  {self._paint(row.state, row.tone)}"
            yield from (line for part in row.text.split("\n") for line in self.wrapped(part, " " * 6, " " * 6))

    def _section(self, title: str, lines: Iterable[str]) -> list[str]:
        return ["", self._paint(title, HEADING), *lines]

    def report(self, report: Report, with_machine: bool = True) -> Iterator[str]:
        yield from (self._paint(line, contents.tone_of(report)) for line in self.wrapped(report.verdict, "", ""))
        for step in report.steps[:1]:
            yield from self._step(step, "  ", "  ", " " * 7, HEADING)
        if examined := contents.examined(report):
            yield from self.wrapped(examined, "", "  ")
        if packages := list(contents.package_rows(report)):
            yield from self._section("Packages", self._packages(packages))
        # After `fix`, only what there is still something to do about.
        findings = [each for each in report.findings if with_machine or each.severity != NOTE or each.feature]
        findings = [each for each in findings if report.sound or not _is_only_for_compile(each)]
        if findings:
            yield from self._section("Findings", self.findings(findings, "  "))
        rows = list(contents.machine_rows(report)) if with_machine else [contents.own_test(report)]
        in_use = " (* marks the copy in use)" if any(row.tone for row in rows) else ""
        yield from self._section("Machine" + in_use, self._table(rows))
