"""Adds an explanation to uncaught exceptions. `logs` is imported only when there is one."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from types import TracebackType

TYPE_CHECKING = False  # `typing` is too slow to import at start-up
if TYPE_CHECKING:
    from typing import Any

    from cujitfix.resolver.survey import Survey

HEADING = "cujitfix explains this failure:"

# Here and not in closures, so that the hooks can be pickled.
_current: list[Callable[[], Survey | None]] = []
_earlier_hook = sys.__excepthook__
_earlier_thread_hook: Any = None


def _report(error: BaseException | None) -> None:
    try:
        if isinstance(error, Exception):
            from cujitfix.logs.explanation import explain_uncaught

            if findings := explain_uncaught(error, _current[0]() if _current else None):
                print(f"\n{HEADING}", *findings, sep="\n", file=sys.stderr, flush=True)
    except Exception:
        pass  # the user's own traceback matters more


def excepthook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    _earlier_hook(kind, error, traceback)
    _report(error)


def thread_excepthook(arguments: Any) -> None:
    (_earlier_thread_hook or sys.modules["threading"].__excepthook__)(arguments)
    _report(arguments.exc_value)


def _at_exit() -> None:
    """Python keeps an uncaught exception until now. A console's is there too, caught below the outermost frame."""
    traceback = getattr(sys, "last_traceback", None)
    if traceback and not traceback.tb_frame.f_back:
        _report(getattr(sys, "last_value", None))


def _after_cell(result: Any) -> None:
    _report(getattr(result, "error_in_exec", None))


def _has_pythons_prompt() -> bool:
    """Embedded consoles set sys.ps1 too, and a startup file runs before Python sets it."""
    has_no_script = sys.orig_argv and getattr(sys, "argv", [])[:1] in ([""], ["-"])
    return bool(sys.flags.inspect or (has_no_script and os.isatty(0)))


def install(current: Callable[[], Survey | None], has_threads: bool, uses_mathdx: bool) -> None:
    """`current` gives the survey, with the faults that have come to light since the start."""
    global _earlier_hook, _earlier_thread_hook
    _current.append(current)
    # Embedded consoles show their own tracebacks only while sys.excepthook is Python's.
    if sys.excepthook is sys.__excepthook__ and not _has_pythons_prompt():
        atexit.register(_at_exit)
    else:
        _earlier_hook, sys.excepthook = sys.excepthook, excepthook

    if has_threads or "threading" in sys.modules:  # importing it costs a millisecond
        import threading

        _earlier_thread_hook, threading.excepthook = threading.excepthook, thread_excepthook

    if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
        shell.events.register("post_run_cell", _after_cell)

    if uses_mathdx:
        from cujitfix.activation import mathdx_log

        mathdx_log.capture()
