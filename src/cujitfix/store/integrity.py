"""Tells whether a package in the store is as its maker built it, and whether it loads."""

import base64
import csv
import hashlib
import json
import os
import subprocess
import sys

from cujitfix.catalog.parts import PARTS
from cujitfix.system.common import expand, names_in, read_text

CONTENTS = "contents.json"
_LOAD_SECONDS = 120
_LOAD = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
_CHUNK = 1 << 20


def digest_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
    return base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()


def altered_file(folder: str, since_ns: int = 0) -> str | None:
    """A file that differs from its wheel's own record. Only those that were written after `since_ns` are read."""
    for metadata in [name for name in names_in(folder) if name.endswith(".dist-info")]:
        for row in csv.reader(read_text(folder, metadata, "RECORD", limit=64 << 20).splitlines()):
            if len(row) == 3 and row[0].startswith("nvidia/") and row[1].startswith("sha256="):
                path = os.path.join(folder, row[0])
                try:
                    if os.stat(path).st_mtime_ns > since_ns and digest_of(path) != row[1].removeprefix("sha256="):
                        return row[0]
                except OSError:
                    return row[0]
    return None


def is_whole(folder: str, read_all: bool = True) -> bool:
    """Without `read_all`, a file that has kept its size and its time is trusted."""
    try:
        with open(os.path.join(folder, CONTENTS), "rb") as file:
            sizes, written = json.load(file), os.fstat(file.fileno()).st_mtime_ns
        has_all = all(os.path.getsize(os.path.join(folder, name)) == size for name, size in sizes.items())
    except (OSError, ValueError, AttributeError):
        return False
    return has_all and not altered_file(folder, 0 if read_all else written)


def load_failure(folder: str) -> str | None:
    """What goes wrong when a child loads its libraries. To lack another wheel's library is no failure."""
    others = [name for part in PARTS.values() if part.is_library for name in part.sonames()]
    for path in [path for pattern in ("*/*/*", "*/*/*/*") for path in expand(os.path.join(folder, "nvidia"), pattern)]:
        name = os.path.basename(path)
        if not any(part.is_library and part.version_in(name) for part in PARTS.values()):
            continue
        try:
            command = [sys.executable, "-I", "-S", "-c", _LOAD, path]
            child = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_LOAD_SECONDS)
        except subprocess.TimeoutExpired:
            return f"{name} hangs as it loads"
        said = child.stderr.strip().rpartition("\n")[2].replace(path, "")
        # Windows does not say which library it missed.
        wants_another = any(other in said for other in others) or said.startswith("FileNotFoundError")
        if child.returncode and not wants_another:
            return f"{name} does not load ({said or f'status {child.returncode}'})"
    return None
