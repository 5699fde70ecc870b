"""Draws a report as HTML. It sets no background, so it suits a notebook's light and dark themes alike."""

import html
import re
from collections.abc import Iterable
from typing import Any

from cujitfix.doctor import layout
from cujitfix.doctor.layout import GOOD, Row
from cujitfix.doctor.redaction import printable
from cujitfix.doctor.text import is_command
from cujitfix.findings import ERROR, NOTE, WARNING, Finding

_COLOURS = {GOOD: "#1a8f3c", ERROR: "#e0383e", WARNING: "#b87700", NOTE: "#2f81c7", "": "inherit"}
_CELL = "text-align:left;vertical-align:top;padding:.2em 1em .2em 0"


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def _prose(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", _escaped(text)).replace("\n", "<br>")


def _toned(text: str, tone: str) -> str:
    return f'<b style="color:{_COLOURS[tone]}">{_escaped(text)}</b>' if tone else _escaped(text)


def _command(line: str) -> str:
    style = "white-space:pre-wrap;margin:.3em 0;padding:.4em .6em;background:#8882"
    lead = found[0] if (found := re.match(r"[A-Z][a-z ]*: ", line)) else ""  # as in "Or: pip install"
    return f'{lead}<pre style="{style}">{_escaped(line.removeprefix(lead))}</pre>'


def _table(rows: Iterable[Row]) -> str:
    lines = []
    for row in rows:
        short = [_escaped(row.label), *([_toned(row.state, row.tone)] if row.state else [])]
        cells = "".join(f'<td style="{_CELL};white-space:nowrap">{cell}</td>' for cell in short)
        lines.append(f'<tr>{cells}<td colspan="{3 - len(short)}" style="{_CELL}">{_prose(row.text)}</td></tr>')
    style = "margin:.3em 0;border-collapse:collapse;table-layout:auto;color:inherit;font-size:inherit"
    return f'<table style="{style}">{"".join(lines)}</table>'


def _finding(finding: Finding) -> str:
    guess = "(a guess) " * (not finding.certain)
    head = f"{_toned(finding.severity, finding.severity)} <code>{_escaped(finding.code)}</code>"
    fix = "".join(
        _command(line) if number and is_command(line) else f"<div>{'Fix: ' * (not number)}{_prose(line)}</div>"
        for number, line in enumerate(finding.fix.splitlines())
    )
    return f'<div style="margin:.5em 0">{head} {guess}{_prose(finding.summary)}{fix}</div>'


def page(report: dict[str, Any]) -> str:
    parts = [f'<div style="font-size:1.15em;margin:.3em 0">{_toned(report["verdict"], layout.tone_of(report))}</div>']
    for step in report["next"]:
        parts += [f"<div>{_prose(step['words'])}</div>", _command(step["command"]) if step["command"] else ""]
    if report["packages"]:
        parts += ["<h4>Packages</h4>", _table(layout.package_rows(report))]
    if report["findings"]:
        parts += ["<h4>Findings</h4>", *map(_finding, report["findings"])]
    parts.append(f"<details><summary>Machine</summary>{_table(layout.machine_rows(report))}</details>")
    # The classes keep MathJax from taking the text between two dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">{"".join(parts)}</div>'
