"""Under `cujitfix run`, explains an uncaught exception if cujitfix was never activated, as a Python process exits."""

import sys

from cujitfix.activation import active_survey
from cujitfix.activation.exceptions import HEADING


def explain_exception(error: Exception) -> None:
    if active_survey() is None:  # or its exception hook has had its turn
        from cujitfix.logs.explanation import explain_uncaught

        if findings := explain_uncaught(error, None):
            print(f"\n{HEADING}", *findings, sep="\n", file=sys.stderr, flush=True)
