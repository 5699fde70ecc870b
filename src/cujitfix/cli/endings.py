"""Under `cujitfix run`, explains the failures that activation does not, as a Python process exits."""

import sys

from cujitfix.activation import is_active, mathdx_log
from cujitfix.activation.exceptions import HEADING
from cujitfix.findings import Finding
from cujitfix.system import last_words


def explain_exception(error: Exception) -> None:
    if not is_active():  # or its exception hook has had its turn
        from cujitfix.diagnosis.explanation import explain_uncaught

        if findings := explain_uncaught(error, None):
            print(f"\n{HEADING}", *findings, sep="\n", file=sys.stderr, flush=True)


def explain_mathdx_log() -> None:
    """For a program that caught libmathdx's failure. Only the exit status tells whether it got over it."""
    if log := mathdx_log.read_own():
        from cujitfix.diagnosis.explanation import with_mathdx_reason

        unexplained = [Finding("mathdx-failed", "", "", {})]
        if (findings := with_mathdx_reason(unexplained, log)) != unexplained:
            heading = "cujitfix: the program failed. Before that, libmathdx failed, which may be why:"
            last_words.on_failing_exit("\n".join(["", heading, *map(str, findings), ""]))
