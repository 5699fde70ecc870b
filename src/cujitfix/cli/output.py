"""Prints reports: colour only on terminals, and nothing that must not be pasted into a bug report."""

import contextlib
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from cujitfix.doctor.as_json import each_text
from cujitfix.doctor.contents import GOOD
from cujitfix.doctor.report import Report
from cujitfix.doctor.spelling import Spelling
from cujitfix.doctor.terminal import HEADING, Page
from cujitfix.findings import ERROR, NOTE, WARNING, Finding
from cujitfix.system.redaction import redact, safe_to_paste

SCHEMA = 1
GREEN, BOLD = "32", "1"
COLOURS = {ERROR: "1;31", WARNING: "33", NOTE: "36", GOOD: GREEN, HEADING: BOLD}
# What ipykernel sets for the commands of a cell, however the kernel was started.
_KERNELS_VARIABLES = {"TERM": "xterm-color", "PAGER": "cat", "GIT_PAGER": "cat"}
_spelling = Spelling()


def spell_commands(spelling: Spelling) -> None:
    """For all that is printed from now on."""
    global _spelling
    _spelling = spelling


def in_notebook() -> bool:
    """Whether this is a `!` command of a notebook's cell."""
    return "JPY_PARENT_PID" in os.environ or _KERNELS_VARIABLES.items() <= os.environ.items()


def can_ask() -> bool:
    """Whether somebody can answer a question. Jupyter gives a command a terminal, but never types on it."""
    return bool(sys.stdin and sys.stdin.isatty()) and not in_notebook()


def print_json(fields: dict[str, Any]) -> None:
    print(
        json.dumps(
            {"schema": SCHEMA, **each_text(fields, lambda text: redact(_spelling.apply(text)))}, indent=2, default=str
        )
    )


def _has_colour(file: TextIO) -> bool:
    # Windows' legacy console would print the codes.
    capable = os.environ.get("TERM") != "dumb" and (os.name != "nt" or "WT_SESSION" in os.environ)
    return capable and file.isatty() and not os.environ.get("NO_COLOR")


def _coloured(text: str, colour: str, file: TextIO) -> str:
    return f"\x1b[{colour}m{text}\x1b[0m" if colour and _has_colour(file) else text


def say(text: str = "", colour: str = "", file: TextIO | None = None) -> None:
    file = file or sys.stdout
    print(_coloured(safe_to_paste(_spelling.apply(text)), colour, file), file=file, flush=True)


def _page(file: TextIO) -> Page:
    width = max(60, min(120, shutil.get_terminal_size().columns)) if file.isatty() else sys.maxsize
    return Page(width, _spelling, lambda text, tone: _coloured(text, COLOURS.get(tone, ""), file))


def say_prose(text: str, colour: str = "", file: TextIO | None = None, indent: int = 0) -> None:
    """Wrapped to the terminal, so not for a command."""
    file = file or sys.stdout
    lines = _page(file).wrapped(text, " " * indent, " " * (indent + 2))
    print(_coloured("\n".join(lines), colour, file), file=file, flush=True)


def say_findings(findings: Iterable[Finding], file: TextIO | None = None) -> None:
    file = file or sys.stdout
    for line in _page(file).findings(findings):
        print(line, file=file, flush=True)


def say_report(report: Report, with_machine: bool) -> None:
    print(*_page(sys.stdout).report(report, with_machine), sep="\n", flush=True)


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[list[str]], None]]:
    """Gives a function that shows which packages are being tested. Only a terminal gets the line, which is wiped."""
    started, shown = time.monotonic(), ""

    def draw(line: str) -> None:
        nonlocal shown
        if line != shown and sys.stderr and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            print(f"\r{line:<{len(shown)}}", end="" if line else "\r", file=sys.stderr, flush=True)
            shown = line

    def show(names: list[str]) -> None:
        doing = f"Testing {', '.join(names)}" if names else "Examining"
        draw(
            safe_to_paste(f"[{time.monotonic() - started:.0f} s] {doing}...")[: shutil.get_terminal_size().columns - 1]
        )

    try:
        yield show
    finally:
        draw("")
