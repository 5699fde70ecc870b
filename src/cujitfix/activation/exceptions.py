"""Adds an explanation to uncaught exceptions. It only sets hooks: `diagnosis` is imported when one fires."""

import sys
from types import TracebackType
from typing import Any

from cujitfix.catalog.rows import PATHFINDER
from cujitfix.resolver.survey import Survey

# `cujitfix run` looks for this, so as not to explain a failure twice.
HEADING = "cujitfix explains this failure:"


def _report(error: BaseException | None, surveyed: Survey) -> None:
    try:
        if isinstance(error, Exception):
            from cujitfix.diagnosis.explanation import explain_uncaught

            if findings := explain_uncaught(error, surveyed):
                print(f"\n{HEADING}", *findings, sep="\n", file=sys.stderr, flush=True)
    except Exception:
        pass  # the user's own traceback matters more


def install(surveyed: Survey) -> None:
    previous = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        previous(kind, error, traceback)
        _report(error, surveyed)

    sys.excepthook = excepthook

    # Importing threading costs a millisecond. Any consumer but the ever-present cuda-bindings would pay it anyway.
    if "threading" in sys.modules or any(
        each.compiles or each.finds != PATHFINDER for each in surveyed.inventory.consumers
    ):
        import threading

        previous_in_thread = threading.excepthook

        def thread_excepthook(arguments: threading.ExceptHookArgs) -> None:
            previous_in_thread(arguments)
            _report(arguments.exc_value, surveyed)

        threading.excepthook = thread_excepthook

    def after_cell(result: Any) -> None:
        _report(getattr(result, "error_in_exec", None), surveyed)

    if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
        shell.events.register("post_run_cell", after_cell)

    if any(consumer.uses_mathdx for consumer in surveyed.inventory.consumers):
        from cujitfix.activation import mathdx_log

        mathdx_log.capture()
