"""Replaces this process with a command, as `env` does, on Linux or macOS."""

import contextlib
import ctypes
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

assert sys.platform != "win32"


def starting_environment() -> dict[str, str]:
    """The variables that this process was given. Python changes some as it starts, such as LC_CTYPE."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        entries = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
        return {name: value for name, _, value in entries if name}
    return dict(os.environ)


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """Raises OSError."""
    os.environ.clear()
    os.environ.update(environment)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    words = (ctypes.c_char_p * (len(command) + 1))(*map(os.fsencode, command))
    # Python's own execvp refuses a script without #!, which the C library hands to the shell.
    ctypes.CDLL(None, use_errno=True).execvp(words[0], words)
    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
