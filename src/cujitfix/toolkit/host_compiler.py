"""Asks a C++ compiler what it is."""

import re
import subprocess

from cujitfix.catalog.reading import binary_at
from cujitfix.releases import Version

_SECONDS = 30


def _answer(program: str, option: str) -> str:
    try:
        done = subprocess.run([program, option], capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip()


def gcc_major(program: str) -> int | None:
    return int(found[0]) if (found := re.match(r"\d{1,3}", _answer(program, "-dumpversion"))) else None


def libstdcxx_of(program: str) -> Version | None:
    """The newest GLIBCXX that its code may need."""
    return binary_at(_answer(program, "-print-file-name=libstdc++.so"), "GLIBCXX_").version
