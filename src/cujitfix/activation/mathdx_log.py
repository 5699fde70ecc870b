"""Captures libmathdx's log, the only place where it says why it failed. It must be asked before its first call."""

import atexit
import os

from cujitfix.system import host

LEVEL, FILE, MASK = "LIBMATHDX_LOG_LEVEL", "LIBMATHDX_LOG_FILE", "LIBMATHDX_LOG_MASK"
# Holds FILE's value when cujitfix set it, so that a child process can tell it from the user's own.
OURS = "_CUJITFIX_MATHDX_LOG"
_TAIL_BYTES = 1 << 20

_captured: str | None = None


def set_by_user() -> bool:
    ours = os.environ.get(OURS)
    if ours and os.environ.get(FILE) == ours:
        return os.environ.get(LEVEL) != "1" or MASK in os.environ
    return any(name in os.environ for name in (LEVEL, FILE, MASK))


def capture() -> None:
    global _captured
    if OURS in os.environ and set_by_user() and os.environ.get(FILE) == os.environ[OURS]:
        del os.environ[FILE]  # the user asked for a log of their own in a child process
    if set_by_user() or (OURS in os.environ and os.path.isdir(os.path.dirname(os.environ[OURS]))):
        return  # the user or a parent is collecting it
    try:
        _captured = host.nameless_file()
    except OSError:
        return
    # Not through os.environ, so that the program still sees the variables as unset, and can set its own.
    os.putenv(LEVEL, "1")
    os.putenv(FILE, _captured)
    os.putenv(OURS, _captured)
    atexit.register(_hand_back)


def _hand_back() -> None:
    """A program that raised the log level after our start expects the log on standard output."""
    if set_by_user() and FILE not in os.environ and _captured:
        print(read(_captured), end="")


def read(path: str | None = None) -> str:
    """The end of the log: ours, or the file that the user chose."""
    path = path or os.environ.get(FILE) or _captured
    try:
        if not path or not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            return file.read(_TAIL_BYTES).replace(b"\0", b"").decode("utf-8", "replace")
    except OSError:
        return ""
