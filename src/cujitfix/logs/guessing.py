"""Picks the lines at the end of a log that may speak of its failure, and reads them for clues."""

import re
from collections.abc import Iterator

from cujitfix.logs.clues import CLUES, CONTEXT, Clue
from cujitfix.logs.ending import LAUNCHER, closing_lines, ends_in_a_crash, is_failure, is_routine
from cujitfix.logs.matching import Match, Matches
from cujitfix.logs.shared_memory import sizes_in
from cujitfix.logs.signatures.loading_libraries import FILE
from cujitfix.logs.signatures.notation import Signature

_LAST_WORDS = 12  # lines; a notice that more output follows was not what stopped the program
_CRASH_LINES = 4  # with the shell's own
_EXCEPTION = re.compile(r"(?:Error|Exception)\b(?::|$)")
# These say only that something else failed, and that has printed its reason before.
_PASSED_ON = re.compile(rf"CalledProcessError|(?:initiali[sz]ation|setup|start(?:up)?) failed|{LAUNCHER.pattern}")

# A path's folders, a source file's name and an exception's module mention CUDA without being about it.
_SOURCE_FILE = r"[\w.-]+\.(?:pyx?|cc|cpp|cu|go|rs|jl)\b"
_FOLDERS = r"(?:[\w.@+~-]*[/\\][\w.@+~/\\-]*[/\\]|/)"
_MODULE = r"[\w.]+\.(?=\w{0,60}(?:error|exception|warning)\b)"
_PLACES = re.compile(rf"(?<![\w.@+~/\\-])(?:{_FOLDERS}(?:{_SOURCE_FILE})?|{_SOURCE_FILE}|{_MODULE})")
_QUOTES = re.compile(r"[\"`]|(?<!\w)'|'(?!\w)")
_SENTENCE_END = re.compile(r"(?<=[\w)\]])[.!?]+(?: |$)|; ")
# What follows these is a supposition or an instruction, and reports nothing.
_ADVICE = re.compile(r"\b(?:if|whether|unless|(?:make|be) sure|ensure|verify|check (?:that|your)|please|you can)\b")
_GAP = 70  # between a subject and its complaint


def _fits(clue: Clue, sentence: str) -> bool:
    subjects = [found.span() for found in re.finditer(clue.subject, sentence)]
    if not subjects or not re.search(clue.also, sentence):
        return False
    complaints = [found.span() for found in re.finditer(clue.complaint, sentence)] if clue.complaint else subjects
    return any(begin - end <= _GAP and start - stop <= _GAP for start, end in subjects for begin, stop in complaints)


def clues_in(line: str) -> Iterator[Clue]:
    """The earliest sentence's first, since advice follows the complaint. A wrapped line may be several messages."""
    for text in dict.fromkeys([line.lower(), *line.lower().split("\n")]):
        words = _QUOTES.sub("", _PLACES.sub("", text)).split() if re.search(CONTEXT, text) else []
        for sentence in filter(None, _SENTENCE_END.split(" ".join(words))):
            report = _ADVICE.split(sentence, 1)[0]
            fitting = (clue for clue in CLUES if _fits(clue, sentence if clue.advice else report))
            yield from (
                clue for clue in fitting if not (clue.unless and re.search(clue.unless.replace(" ", " ?"), text))
            )


def _facts(clue: Clue, line: str) -> dict[str, str]:
    """What the line names, if it names only one."""
    if clue.code == "shared-memory":
        return sizes_in(line)
    if clue.code == "offline-compiler":
        programs = set(re.findall("nvcc|ptxas|nvlink|tileiras|nvdisasm", line.lower())) or {"nvcc"}  # or the toolkit
        return {"program": programs.pop()} if programs in ({"nvcc"}, {"ptxas"}) else {}
    files = set(re.findall(FILE, line, re.IGNORECASE))
    return {"file": files.pop()} if clue.code == "library-not-found" and not clue.wording and len(files) == 1 else {}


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
        if (failed or heeded) and (clue := next(clues_in(line.text), None)) and clue.code not in dismissed:
            row = Signature("", clue.code, certain=False, generic=True, wording=clue.wording)
            found.append(Match(row, _facts(clue, line.text), not failed, routine))
    return sorted(found, key=lambda item: item.warned)
