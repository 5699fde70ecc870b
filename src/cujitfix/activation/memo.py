"""Keeps a plain start for the next process, which then only loads: planning takes longer than all the rest.

It holds while the variables, sys.path, and every file and folder that planning looked at are as they were. Any doubt or
trouble is a miss, which only costs the time to plan.
"""

import ctypes
import marshal
import os
import sys
import time
from collections.abc import Iterable
from typing import Any

from cujitfix.records import Record
from cujitfix.system import host
from cujitfix.system.common import names_in, read_text
from cujitfix.system.folders import exposed_part, home, make_private, write_atomically

FORMAT = 1
_VARIABLES = ("CUDA", "CUJITFIX", "CONDA_PREFIX", "LD_", "PATH", "XDG_DATA_HOME", "HOME")
_FOLDER_VARIABLES = ("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "CUJITFIX_ROOT")
# A file system's clock is coarse, so a newer file could change and keep its time.
_SETTLED_NS = 3_000_000_000
_NAMES = 1_000_003  # of files, at most


class Start(Record):
    """What starting does to the process."""

    driver: tuple[str, int] | None  # its path, and what cuDriverGetVersion gives
    loads: tuple[tuple[str, bool], ...]  # each path, and whether it joins the global scope
    unloaded: tuple[str, ...]  # sonames that must still be free
    modules: tuple[str, ...]  # for whose import there may be more to do
    has_threads: bool
    uses_mathdx: bool


def _state(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_mtime_ns, status.st_ino, status.st_size, status.st_mode


def _sites() -> list[str]:
    """sys.path, without the script's own folder unless packages lie there: it differs and changes too often."""
    paths = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
    holds_packages = paths and any(
        name.endswith("-info") or "nvidia" in name or "madrona" in name for name in names_in(paths[0])
    )
    return paths if holds_packages else paths[1:]


def _place(name: str) -> tuple[str, str, object]:
    """The cache's folder, the file, and what the file must say of this process. Raises OSError."""
    folders = [
        entry for variable in _FOLDER_VARIABLES for entry in os.environ.get(variable, "").replace(";", ":").split(":")
    ]
    if (
        host.NAME != "linux"
        or not (base := home("cache"))
        or not all(os.path.isabs(entry) for entry in folders if entry)
    ):
        raise OSError("nothing is kept here")
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES))
    key = [sys.version, sys.prefix, host.PROCESSOR, __file__, _sites(), variables, read_text(host.KERNEL_MODULE)]
    number = int.from_bytes(ascii(key[:5]).encode(), "little") % _NAMES
    return base, os.path.join(base, "starts", f"v{FORMAT}", f"{number}-{name}"), key


def _keep(name: str, content: object, looked_at: Iterable[str]) -> None:
    try:
        _, path, key = _place(name)
        own = [
            getattr(module, "__file__", None) or ""
            for each, module in list(sys.modules.items())
            if each.startswith("cujitfix")
        ]
        first = os.path.abspath(sys.path[0]) if sys.path else ""
        watched = {*_sites(), *own, *(each for each in looked_at if each != first)}
        states = {each: _state(each) for each in watched}
        if all(abs(time.time_ns() - state[0]) > _SETTLED_NS for state in states.values() if state):
            make_private(os.path.dirname(path))
            write_atomically(path, marshal.dumps((key, states, content)))  # type: ignore[arg-type]
    except (OSError, ValueError):
        pass


def _recall(name: str) -> Any:
    try:
        base, path, key = _place(name)
        if exposed_part(base, path):  # it names libraries that will be loaded
            return None
        with open(path, "rb") as file:
            kept_key, states, content = marshal.loads(file.read())
        return content if kept_key == key and all(_state(each) == state for each, state in states.items()) else None
    except (OSError, ValueError, EOFError, TypeError, AttributeError):
        return None


def keep_start(start: Start, surveyed: object, looked_at: Iterable[str]) -> None:
    import pickle

    _keep("start", (tuple(start), pickle.dumps(surveyed)), looked_at)


def repeat_start() -> tuple[Start, bytes] | None:
    """Does again what an earlier process did, if that still holds. Gives it, with the pickled survey."""
    if not (kept := _recall("start")):
        return None
    start = Start(*kept[0])
    if any(module in sys.modules for module in start.modules) or any(map(host.loaded_library, start.unloaded)):
        return None
    try:
        if start.driver:
            version = ctypes.c_int()
            if (
                ctypes.CDLL(start.driver[0]).cuDriverGetVersion(ctypes.byref(version))
                or version.value != start.driver[1]
            ):
                return None
        for path, shared in start.loads:
            host.open_library(path, shared)
    except OSError:
        return None
    return start, kept[1]


def keep_idle(module: str, looked_at: Iterable[str]) -> None:
    """Note that there is nothing to do before this module's import."""
    _keep(module, True, looked_at)


def is_idle(module: str) -> bool:
    return bool(_recall(module))
