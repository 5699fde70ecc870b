"""The job of a package that has no row: import it, and see that its GPU code loads. It is run by its path."""

import _imp
import ctypes
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any


def _is_loaded(path: str) -> bool:
    if sys.platform == "win32":
        return bool(ctypes.WinDLL("kernel32").GetModuleHandleW(path))
    else:
        with open("/proc/self/maps", "rb") as maps:
            return os.fsencode(os.path.realpath(path)) + b"\n" in maps.read()


def _import(name: str, own: Sequence[str]) -> None:
    try:
        importlib.import_module(name)
    except ImportError as error:
        # A plain library may be named as a module is. Python has loaded it by the time that it says so.
        is_plain_library = "module export function" in str(error)
        # An inner module may count on its package to load a library of its own first.
        is_too_soon = "." in name and str(error).partition(": cannot open")[0] in map(os.path.basename, own)
        if not (is_plain_library or is_too_soon):
            raise


def _record_failures(binaries: Sequence[str], failures: list[BaseException]) -> None:
    """Many packages swallow them."""
    own = set(map(os.path.realpath, binaries))

    def watched(load: Callable[..., Any], path_in: Callable[..., object]) -> Callable[..., Any]:
        def watcher(*arguments: Any, **options: Any) -> Any:
            try:
                return load(*arguments, **options)
            except (ImportError, OSError) as error:
                if os.path.realpath(str(path_in(*arguments))) in own:
                    failures.append(error)
                raise

        return watcher

    _imp.create_dynamic = watched(_imp.create_dynamic, lambda spec, *_: spec.origin)
    ctypes.CDLL.__init__ = watched(ctypes.CDLL.__init__, lambda _, name="", *__: name)  # type: ignore[method-assign]


def _can_open(path: str) -> bool:
    try:
        return bool(ctypes.CDLL(path))
    except OSError:
        return False


def load(modules: Sequence[str], binaries: Sequence[str]) -> dict[str, bool]:
    """Raises what kept the package's own loads from working. It may also leave them for later, in a way of its own."""
    failures: list[BaseException] = []
    _record_failures(binaries, failures)
    for name in (name for name in modules if "." not in name):
        _import(name, binaries)
    if not failures and any(map(_is_loaded, binaries)):
        return {"loads": True, "has_what_it_asks_for": True}  # its other modules may be optional
    for name in (name for name in modules if "." in name):
        _import(name, binaries)
    if failures and not any(map(_is_loaded, binaries)):
        raise failures[0]
    return {"loads": any(map(_is_loaded, binaries)) or any(map(_can_open, binaries))}
