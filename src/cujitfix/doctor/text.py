"""Draws a report and findings as lines of text."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from cujitfix.doctor import layout
from cujitfix.doctor.layout import Row
from cujitfix.doctor.redaction import printable
from cujitfix.findings import Finding

HEADING = "heading"
_WIDEST_LABEL = 24
_UNBREAKABLE = "\0"  # printable() leaves none in a text


def is_command(line: str) -> bool:
    """For the later lines of a fix. The others are sentences."""
    return not line.endswith((".", ":"))


class Page:
    """`paint` gives a text the colour of a tone. Commands are never wrapped, so that they can be pasted."""

    def __init__(self, width: int, paint: Callable[[str, str], str] = lambda text, tone: text) -> None:
        self._width, self._paint = width, paint

    def _wrapped(self, text: str, first: str, later: str) -> list[str]:
        whole = re.sub(r"`[^`]*`", lambda found: found[0].replace(" ", _UNBREAKABLE), printable(text))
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
            tag = printable(f"{finding.severity} [{finding.code}]")
            first, *rest = self._wrapped(f"{tag} {'(a guess) ' * (not finding.certain)}{head}", indent, indent + "  ")
            yield from (first.replace(tag, self._paint(tag, finding.severity), 1), *rest)
            yield from (indent + printable(line) for line in details)
            margin = indent + " " * 7
            for number, line in enumerate(finding.fix.splitlines()):
                if number and is_command(line):
                    yield margin + printable(line)
                else:
                    yield from self._wrapped(line, margin if number else indent + "  Fix: ", margin)

    def _table(self, rows: list[Row]) -> Iterator[str]:
        rows = [row._replace(label=printable(row.label), state=printable(row.state)) for row in rows]
        labels = max((len(row.label) for row in rows if len(row.label) <= _WIDEST_LABEL), default=0) + 2
        states = max(len(row.state) for row in rows) + 2
        for row in rows:
            label = f"  {row.label:<{labels}}"
            if len(row.label) > _WIDEST_LABEL:
                yield label
                label = " " * (2 + labels)
            state = f"{row.state:<{states}}" if row.state else ""
            margin = " " * len(label + state)
            first, *rest = (line for part in row.text.split("\n") for line in self._wrapped(part, margin, margin))
            yield label + state.replace(row.state, self._paint(row.state, row.tone), 1) + first[len(margin) :]
            yield from rest

    def _packages(self, rows: list[Row]) -> Iterator[str]:
        """A table while each row fits on a line. Longer texts go beneath their rows, where there is room."""
        table = list(self._table(rows))
        if len(table) == len(rows):
            yield from table
            return
        labels = min(_WIDEST_LABEL, max(len(row.label) for row in rows))
        for row in rows:
            yield f"  {printable(row.label):<{labels}}  {self._paint(row.state, row.tone)}"
            yield from (line for part in row.text.split("\n") for line in self._wrapped(part, " " * 6, " " * 6))

    def _section(self, title: str, lines: Iterable[str]) -> list[str]:
        return ["", self._paint(title, HEADING), *lines]

    def report(self, report: dict[str, Any], with_machine: bool = True) -> Iterator[str]:
        yield from (self._paint(line, layout.tone_of(report)) for line in self._wrapped(report["verdict"], "", ""))
        for step in report["next"]:
            command = self._paint(printable(step["command"]), HEADING) if step["command"] else ""
            if command and " " not in step["words"]:
                yield f"  {step['words']} {command}"
            else:
                yield from self._wrapped(step["words"], "  ", "  ")
                yield from [f"       {command}"] if command else []
        if examined := layout.examined(report):
            yield from self._wrapped(examined, "", "  ")
        if packages := list(layout.package_rows(report)):
            yield from self._section("Packages", self._packages(packages))
        if report["findings"]:
            yield from self._section("Findings", self.findings(report["findings"], "  "))
        rows = list(layout.machine_rows(report)) if with_machine else [layout.own_test(report)]
        in_use = " (* marks the copy in use)" * any(row.tone for row in rows)
        yield from self._section("Machine" + in_use, self._table(rows))
