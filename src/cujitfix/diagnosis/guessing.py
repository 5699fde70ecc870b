"""Picks the lines at the end of a log that may speak of its failure, and reads them for clues."""

import re

from cujitfix.diagnosis.clues import clue_in
from cujitfix.diagnosis.ending import LAUNCHER, closing_lines, ends_in_a_crash, is_failure, is_routine
from cujitfix.diagnosis.matching import Match, Matches
from cujitfix.diagnosis.shared_memory import sizes_in
from cujitfix.diagnosis.signatures import Signature

_LAST_WORDS = 12  # lines; a notice that more output follows was not what stopped the program
_CRASH_LINES = 4  # with the shell's own
_EXCEPTION = re.compile(r"(?:Error|Exception)\b(?::|$)")
# These say only that something else failed, and that has printed its reason before.
_PASSED_ON = re.compile(rf"CalledProcessError|(?:initiali[sz]ation|setup|start(?:up)?) failed|{LAUNCHER.pattern}")


def guess(matches: Matches) -> list[Match]:
    """Failures come before notices, which count as warnings."""
    lines = closing_lines(matches.end)
    raised = [index for index, line in enumerate(lines) if is_failure(line) and _EXCEPTION.search(line.text)]
    message = raised[-1] if raised else len(lines)  # where the last exception begins: it may go on for lines
    passed_on = bool(raised and _PASSED_ON.search(lines[message].text))
    # A crash has no message of its own, so what the program said just before it stands in for one.
    if not raised and ends_in_a_crash(matches.end):
        message = len(lines) - _CRASH_LINES - 1
    # What a signature has seen as a mere warning stays one.
    dismissed = {
        item.signature.code for item in matches.found if item.warned and not item.routine and matches.ends_otherwise
    }
    found = []
    for index, line in enumerate(lines):
        says_failure = is_failure(line)
        routine = not says_failure and is_routine(line)
        failed = says_failure or (not line.is_warning and not routine and (index > message or passed_on))
        heeded = not matches.ends_otherwise and (bool(raised) or index >= len(lines) - _LAST_WORDS)
        if (failed or heeded) and (clue := clue_in(line.text)) and clue.code not in dismissed:
            row = Signature(clue.code, "", certain=False, generic=True, wording=clue.wording)
            found.append(Match(row, sizes_in(line.text) if clue.code == "shared-memory" else {}, not failed, routine))
    return sorted(found, key=lambda item: item.warned)
