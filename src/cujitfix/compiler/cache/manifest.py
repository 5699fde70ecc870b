"""The files that a cached result depends on, and the check that they are as they were."""

import hashlib
import itertools
import os
import stat
import time
from typing import Any

ABSENT, FOLDER = "absent", "folder"
MAX_HEADER_BYTES = 64 << 20
# Clocks of file systems tick as slowly as once in two seconds. A newer file could change and keep its times.
_SETTLED_NS = 3_000_000_000
_serials = itertools.count()


class Unkeyable(Exception):
    """What the result depends on cannot be listed, so it is not cached."""


def state_of(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ABSENT
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_HEADER_BYTES:
        raise Unkeyable(f"{path} is no ordinary header")
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_dev


def _contents(path: str) -> tuple[str, bytes]:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        raise Unkeyable(str(error)) from None
    return hashlib.sha256(data).hexdigest()[:32], data


class Manifest:
    def __init__(self, files: dict[str, Any] | None = None) -> None:
        # Path to state and digest. The state is None when only the contents can vouch for the file.
        self.files: dict[str, Any] = files or {}
        self.serial = next(_serials)
        self._as_scanned: dict[str, object] = {}

    def note(self, path: str, state: object) -> None:
        self.files[path] = (state, None)

    def read(self, path: str) -> tuple[str, bytes]:
        state: Any = state_of(path)
        digest, data = _contents(path)
        # Windows has no change time, and a modification time can be set back.
        settled = os.name != "nt" and state not in (ABSENT, FOLDER) and time.time_ns() - max(state[:2]) > _SETTLED_NS
        self.files[path] = (state if settled else None, digest)
        self._as_scanned[path] = state
        return digest, data

    def holds(self, states: dict[str, object] | None = None) -> bool:
        """`states` holds the state of files that were looked at a moment ago, and gains the others."""
        states = {} if states is None else states
        try:
            for path, (recorded, digest) in self.files.items():
                state = states.get(path) or states.setdefault(path, state_of(path))
                if state != (tuple(recorded) if isinstance(recorded, list) else recorded) and (
                    digest is None or state in (ABSENT, FOLDER) or _contents(path)[0] != digest
                ):
                    return False
        except Unkeyable:
            return False
        return True

    def untouched_since_scan(self) -> bool:
        """Stricter than `holds`: a file that changed and changed back during the compile does not pass."""
        try:
            states = {path: state_of(path) for path in self._as_scanned}
            return states == self._as_scanned and self.holds(states)
        except Unkeyable:
            return False
