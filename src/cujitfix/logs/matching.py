"""Streams a log past the signatures, in linear time and bounded memory."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cujitfix.logs.cleaning import Block, blocks, squash
from cujitfix.logs.ending import ends_otherwise, is_routine, last_exception
from cujitfix.logs.signatures import SIGNATURES
from cujitfix.logs.signatures.notation import Signature

# A needle that keeps turning up is tried only so often in a block. Deep in a long log, less often still.
_TRIES = 200
_LATER_TRIES = 8
_EARLY_BLOCKS = 2
_SETTING = 8  # characters on each side that tell one use of a needle from another
# What follows an error's name where a compiler or a header merely mentions it.
_MENTIONED = re.compile(r"'(?:undeclared|isundefined|wasnotdeclared)|=\d")
_PHRASE_END = re.compile(
    r"[^a-z_-]|in(?!c|fo|it|put|t[er])|on|at|from|and|or|for|under|with|to(?!ol|po)|please|but|because|when|\Z"
)
# Words that many needles share. Where a block lacks one, those needles are not looked for.
_SHARED_WORDS = """
    support driver error version compil fail defin symbol ptxas librar fatal found memory kernel
    nvrtc nvjitlink nvvm nvml device target option mismatch torch cuinit toolkit compat inval requir
""".split()
_NEEDLES = [squash(row.needle) if isinstance(row.needle, str) else row.needle for row in SIGNATURES]
_WORDS_IN: dict[object, set[str]] = {
    text: {word for word in _SHARED_WORDS if word in text} for text in _NEEDLES if isinstance(text, str)
}
# A compiler's failure stays one, though a wrapper has run it into a warning's line.
_FATAL = re.compile(r"(?:nvcc|ptxas|nvlink)fatal:")
_FATAL_REACH = 40
# An error that the program says it has got past is a warning.
_CARRIES_ON = re.compile("ignoringthischoice|usingruntimecompiler")
_CARRIES_ON_REACH = 150


class Match(NamedTuple):
    signature: Signature
    facts: dict[str, str]
    warned: bool
    routine: bool = False  # a warning that working installs print too

    @property
    def strength(self) -> tuple[bool, bool, int]:
        return not self.warned, not self.routine, len(self.facts)


class Matches(NamedTuple):
    found: list[Match]  # in the table's order
    ends_otherwise: bool  # the log ends in nothing that a warning would lead to
    end: Block  # the last one


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", ""))


def _spans(block: Block, needle: str | re.Pattern[str], tries: int) -> list[tuple[int, int]]:
    """Where to try. Among too many: the first, the last, and those that stand out from the repeated noise."""
    if isinstance(needle, str) and needle not in block.lower:  # much faster than a pattern's search
        return []
    pattern = _compiled(re.escape(needle)) if isinstance(needle, str) else needle
    spans = [found.span() for found in pattern.finditer(block.lower, block.start) if found.start() < block.end]
    if len(spans) <= 3 * tries:
        return spans
    settings: dict[str, list[tuple[int, int]]] = {}
    for start, end in spans[tries:-tries]:
        settings.setdefault(block.lower[start - _SETTING : end + _SETTING], []).append((start, end))
    rarest = [alike[0] for alike in sorted(settings.values(), key=len)[:tries]]
    return spans[:tries] + sorted(rarest) + spans[-tries:]


def _facts_at(signature: Signature, block: Block, start: int, end: int) -> dict[str, str] | None:
    """None unless the text around this needle is what the signature asks for."""
    text, first, last = block.lower, max(0, start - signature.reach), end + signature.reach
    if not (then := _compiled(signature.then).match(text, end, last)):
        return None
    if not signature.before and not signature.then and _MENTIONED.match(text, end):
        return None
    if signature.whole and not (_PHRASE_END.match(text, then.end()) or block.ends_line(then.end())):
        return None
    if not (
        before := _compiled(rf"(?:{signature.before})\Z").search(text, first if signature.before else start, start)
    ):
        return None
    if not _compiled(signature.near).search(text, first, last):
        return None
    if signature.unless and _compiled(signature.unless).search(text, first, last):
        return None
    groups = [(name, found.span(name)) for found in (before, then) for name in found.groupdict() if found[name]]
    return {name: block.text[slice(*span)] for name, span in groups}


def _matches(signature: Signature, spans: Iterable[tuple[int, int]], block: Block) -> Iterator[Match]:
    for start, end in spans:
        facts = _facts_at(signature, block, start, end)
        if facts is None or (line := block.line_at(start)).is_source:
            continue
        warned = signature.warning
        if warned is None:
            fatal = _FATAL.search(block.lower, max(0, start - _FATAL_REACH), start)
            passed = _CARRIES_ON.search(block.lower, end, end + _CARRIES_ON_REACH)
            warned = bool(passed or (line.is_warning and not fatal))
        yield Match(signature, facts, warned, warned and is_routine(line))


def _is_best_possible(found: Match) -> bool:
    return not found.warned and (bool(found.facts) or "?P<" not in found.signature.before + found.signature.then)


def match(pieces: Iterable[str]) -> Matches:
    best: dict[int, Match] = {}
    exception = ""
    for number, block in enumerate(blocks(pieces)):
        tries = _TRIES if number < _EARLY_BLOCKS else _LATER_TRIES
        absent = {word for word in _SHARED_WORDS if word not in block.lower}
        possible = {needle for needle in _NEEDLES if absent.isdisjoint(_WORDS_IN.get(needle, ()))}
        spans = {needle: places for needle in possible if (places := _spans(block, needle, tries))}
        for index, (signature, needle) in enumerate(zip(SIGNATURES, _NEEDLES, strict=True)):
            known = best.get(index)
            if needle not in spans or (known and _is_best_possible(known)):
                continue
            for found in _matches(signature, spans[needle], block):
                if not known or found.strength > known.strength:
                    known = best[index] = found
                if _is_best_possible(found):
                    break
        if any(found.warned for found in best.values()):
            exception = last_exception(block) or exception
    exception = last_exception(block) or exception
    return Matches([best[index] for index in sorted(best)], ends_otherwise(exception, block), block)
