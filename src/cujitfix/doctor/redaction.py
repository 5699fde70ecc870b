"""Keeps a report safe to paste: no home folder, no credentials, and no control characters."""

import os
import re
from collections.abc import Callable
from typing import Any

from cujitfix.findings import Finding

_CREDENTIALS = re.compile(
    r"(?<=://)[^/\s]{1,500}@|(?i:(?<=token=)|(?<=password=)|(?<=secret=)|(?<=[^a-z]key=)|(?<=apikey=))[^\s&/]{1,500}"
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def redact(text: str) -> str:
    home = os.path.expanduser("~")
    for folder in dict.fromkeys((home, os.path.realpath(home))) if os.path.isabs(home) else ():
        if os.path.dirname(folder) != folder:
            text = re.sub(rf"(?<![\w.-]){re.escape(folder.rstrip(os.sep))}(?![\w-])", "~", text, flags=re.IGNORECASE)
    return _CREDENTIALS.sub(lambda found: "***@" if found[0].endswith("@") else "***", text)


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], redact(text))


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of plain data and findings, with every string changed."""
    if isinstance(value, Finding):
        return Finding(**each_text(value._asdict(), change))
    if isinstance(value, dict):
        return {key: each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
