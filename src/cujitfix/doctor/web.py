"""Draws a report as HTML. It sets no background, so it suits a notebook's light and dark themes alike."""

import html
import re
from collections.abc import Iterable

from cujitfix.doctor import contents
from cujitfix.doctor.contents import GOOD, Line
from cujitfix.doctor.report import Report
from cujitfix.doctor.spelling import Spelling
from cujitfix.findings import ERROR, NOTE, WARNING, Finding
from cujitfix.repair.wording import Step, paragraphs_of
from cujitfix.system.redaction import safe_to_paste

_COLOURS = {GOOD: "#1a8f3c", ERROR: "#e0383e", WARNING: "#b87700", NOTE: "#2f81c7", "": "inherit"}
_CELL = "text-align:left;vertical-align:top;padding:.2em 1em .2em 0"
_COMMAND = "white-space:pre-wrap;margin:.3em 0;padding:.4em .6em;background:#8882"


class WebPage:
    def __init__(self, spelling: Spelling) -> None:
        self._spelling = spelling

    def _escaped(self, text: str) -> str:
        return html.escape(safe_to_paste(self._spelling.apply(text)))

    def _prose(self, text: str) -> str:
        return re.sub(r"`([^`]*)`", r"<code>\1</code>", self._escaped(text)).replace("\n", "<br>")

    def _toned(self, text: str, tone: str) -> str:
        return f'<b style="color:{_COLOURS[tone]}">{self._escaped(text)}</b>' if tone else self._escaped(text)

    def _step(self, step: Step, lead: str = "") -> str:
        command = f'<pre style="{_COMMAND}">{self._escaped(step.command)}</pre>' if step.command else ""
        return f"<div>{lead}{self._prose(step.words)}</div>{command}"

    def _table(self, rows: Iterable[Line]) -> str:
        lines = []
        for row in rows:
            short = [self._escaped(row.label), *([self._toned(row.state, row.tone)] if row.state else [])]
            cells = "".join(f'<td style="{_CELL};white-space:nowrap">{cell}</td>' for cell in short)
            lines.append(f'<tr>{cells}<td colspan="{3 - len(short)}" style="{_CELL}">{self._prose(row.text)}</td></tr>')
        style = "margin:.3em 0;border-collapse:collapse;table-layout:auto;color:inherit;font-size:inherit"
        return f'<table style="{style}">{"".join(lines)}</table>'

    def _finding(self, finding: Finding) -> str:
        guess = "" if finding.certain else "(a guess) "
        head = f"{self._toned(finding.severity, finding.severity)} <code>{self._escaped(finding.code)}</code>"
        fix = "".join(self._step(step, "" if number else "Fix: ") for number, step in enumerate(paragraphs_of(finding)))
        return f'<div style="margin:.5em 0">{head} {guess}{self._prose(finding.summary)}{fix}</div>'

    def report(self, report: Report) -> str:
        verdict = self._toned(report.verdict, contents.tone_of(report))
        parts = [f'<div style="font-size:1.15em;margin:.3em 0">{verdict}</div>', *map(self._step, report.steps[:1])]
        if report.packages:
            parts += ["<h4>Packages</h4>", self._table(contents.package_rows(report))]
        if report.findings:
            parts += ["<h4>Findings</h4>", *map(self._finding, report.findings)]
        parts.append(f"<details><summary>Machine</summary>{self._table(contents.machine_rows(report))}</details>")
        # The classes keep MathJax from taking the text between two dollar signs for a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">{"".join(parts)}</div>'
