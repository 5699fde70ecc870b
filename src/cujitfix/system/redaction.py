"""Keeps a report safe to paste: no home folder, no credentials, and no control characters."""

import os
import re

from cujitfix.findings import printable

_CREDENTIALS = re.compile(
    r"(?<=://)[^/\s]{1,500}@|(?i:(?<=token=)|(?<=password=)|(?<=secret=)|(?<=[^a-z]key=)|(?<=apikey=))[^\s&/]{1,500}"
    r"|(?<=/t/)[\w-]{16,500}(?=/)"  # conda's
)


def redact(text: str) -> str:
    home = os.path.expanduser("~")
    for folder in dict.fromkeys((home, os.path.realpath(home))) if os.path.isabs(home) else ():
        if os.path.dirname(folder) != folder:
            text = re.sub(rf"(?<![\w.-]){re.escape(folder.rstrip(os.sep))}(?![\w-])", "~", text, flags=re.IGNORECASE)
    return _CREDENTIALS.sub(lambda found: "***@" if found[0].endswith("@") else "***", text)


def safe_to_paste(text: str) -> str:
    return printable(redact(text))
