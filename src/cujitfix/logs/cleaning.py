"""Turns a log, however it was saved, wrapped or prefixed, into text that signatures can match."""

import bisect
import codecs
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from cujitfix.system.text import encoding_of

BLOCK = 256 << 10
# A block's edges are only context: a message that lies there is read, whole, in the neighbouring block.
_EDGE = 6 << 10
_OVERLAP = 2 * _EDGE + (2 << 10)
_HEAD = 300
_LONGEST_LINE = 1200
_NEARBY_LINES = 12
_TERMINALS = (80, 120)  # their usual widths

# Escape, as it is and as JSON, repr, pagers and browsers show it. A pattern each, since a fixed start is fast to find.
_COLOURS = {
    f"{escape}[": re.compile(re.escape(escape) + r"\[[0-9;?]{0,30}[A-Za-z]")
    for escape in ("\x1b", "\\x1b", "\\u001b", "\\033", "^[", "\u241b", "\ufffd")
} | {"\x1b]": re.compile(r"\x1b\][^\x07\x1b]{0,300}(?:\x07|\x1b\\)")}
# As JSON and repr write a line break. Not before a v: that is a Windows path to nvrtc or nvidia.
_ESCAPED_BREAK = re.compile(r"\\(?:r\\)?n(?!v)")
_PUNCTUATION = dict.fromkeys("\u2018\u2019\u201c\u201d", "'") | dict.fromkeys("\u00a0\u2502\u2503\u2771\ufeff", " ")
_LEVEL = r"(?:INFO|DEBUG|ERROR|WARN|WARNING|CRITICAL|FATAL)"
_BRACKETED_MESSAGE = r"libmathdx|-?\d{1,3}\] Call to|\[ | ?CUDA_ERROR_| ?cudaError| ?NVRTC_ERROR_"
_PREFIX = re.compile(
    r"\n(?=..)(?: {0,40}(?! )(?:"
    r"\([\w .:=,-]{0,60}pid=[^)\n]{1,60}\)"  # Ray and vLLM workers
    rf"|\[(?!{_BRACKETED_MESSAGE})[^\]\n]{{1,80}}\]:?"
    r"|(?:\d{4}[-/])?\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d[.,\d]{0,10}(?:Z|[+-]\d\d:?\d\d)?:?"
    r"|(?:[A-Z][a-z]{2} [ \d]\d )?\d\d:\d\d:\d\d[.,\d]{0,10}(?: \S{1,60} [\w.-]{1,40}\[\d{1,9}\]:)?"
    r"|[IWEF]\d{4} [\d:. ]{8,40}\S{1,80}\]"  # glog
    rf"|(?:- (?:[\w.]{{1,40}} - )?)?{_LEVEL}(?= [-|\[]| \d{{2,4}}[-/:]\d)(?: [-|])?"
    r"|[\w.-]{1,60} {1,20}\|"  # docker compose
    r"|\#\d{1,4} \d{1,5}\.\d{1,4}"  # docker build
    r"|(?:std(?:err|out)(?: F|:)|\d{1,5}:|E|[>|]{1,3})(?= )"
    r")){1,8}"
)
_WARNING = re.compile(
    r"Warning(?= ?:| #)|\bwarning\s{0,4}[:#\]]|: note: |\bWARN(?:ING)?\b|^\s*[IW](?:\d{4} | \w+/)|: [IW] |\[W[ \]\d:]"
)
_ERROR = re.compile(r"Error:|Exception:|\berror\s{0,4}:|\bERROR\b")
_RAISED = re.compile(r"\s*[A-Za-z][\w.]{2,90}(?:Error|Exception): ")
_FRAME = re.compile(r'\s*File ".*", line \d+(?:, in .*)?$')
_MARGIN = re.compile(r"\s*(?:(?:-+> *)?\d{1,6}(?: +\|?|\t)|[+-](?=  ))")  # a line number, or a diff's sign
_CODE = re.compile(
    r"\s*(?:(?:raise|throw|assert|except|elif|case|def|const|static|extern)\s+[\w\"'(]|(?:if|return)\b.*[:;{)]$|if ?\("
    r"|(?:f?printf|print|static_assert|logger\.\w+|warnings\.warn)\s*\(|//|/\*|#\s?(?![\w.]*Error:)[a-zA-Z]"
    r"|[\w.]+ = .*[\"');]$|[\w.:]+\(.*\);$)"
)
# A sentence neither ends nor begins with these, so a line break beside one is inside the sentence.
_OPEN_END = re.compile(r" (?:by|the|to|of|is|was|with|for|and|but|not|an?)$")
_OPEN_START = re.compile(r"\s*(?:is|was|are|but|which|because) ")
_DIAGNOSTIC = re.compile(r"[)\d]: (?:\w+ )?error")
_CARET = re.compile(r"[~^]*\^~*$")
# The control characters are what is left of curly quotes in UTF-16 without a mark.
_BLANKS = str.maketrans(dict.fromkeys(" \f\v") | dict.fromkeys('"`\x18\x19\x1c\x1d', "'"))


def decode(file: BinaryIO) -> Iterator[str]:
    """UTF-16 without a mark, or appended to UTF-8, reads the same once its NULs are dropped."""
    data = file.read(BLOCK)
    decoder = codecs.getincrementaldecoder(encoding_of(data))("replace")
    while data:
        yield decoder.decode(data)
        data = file.read(BLOCK)


def _plain(text: str) -> str:
    """In ASCII, without colour, and with one kind of line break."""
    for start, colour in _COLOURS.items():
        if start[0] in text and start in text:
            text = colour.sub("", text)
    if "\\" in text:
        text = _ESCAPED_BREAK.sub("\n", text).replace('\\"', '"').replace("\\'", "'")
    if not text.isascii():
        for fancy, simple in _PUNCTUATION.items():
            text = text.replace(fancy, simple)
        text = text.encode("ascii", "replace").decode()
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return "\n" + text.replace("\t", "    ")


def squash(text: str) -> str:
    """Drop all white space, since a terminal may wrap a line anywhere, and make all quotes alike."""
    return text.translate(_BLANKS).replace("\n", "")


def _squashed_length(raw: str) -> int:
    return len(squash(_PREFIX.sub("\n", _plain(raw))))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_warning(line: str) -> bool:
    warning, error = _WARNING.search(line, 0, _HEAD), _ERROR.search(line, 0, _HEAD)
    return bool(warning and not (error and error.start() < warning.start()))


class Line(NamedTuple):
    text: str
    is_warning: bool
    is_source: bool  # code that a traceback, a compiler or a person has quoted


class Block:
    """A stretch of a log. `text` has no prefixes or white space, and `lower` is that in lower case.

    Only messages between `start` and `end` count. Lines are looked at one by one only where something matched.
    """

    def __init__(self, raw: str, first: bool, last: bool) -> None:
        self._plain = _plain(raw)
        self._bare = _PREFIX.sub("\n", self._plain)
        self.text = squash(self._bare)
        self.lower = self.text.lower()
        self.start = 0 if first else _squashed_length(raw[:_EDGE])
        self.end = len(self.text) - (0 if last else _squashed_length(raw[-_EDGE:]))
        self._read: dict[int, Line] = {}

    @functools.cached_property
    def _lines(self) -> tuple[list[str], list[str], list[int]]:
        """With their prefixes, without them, and where each ends in `text`."""
        ends = itertools.accumulate(map(len, self._bare.translate(_BLANKS).split("\n")))
        return self._plain.split("\n"), self._bare.split("\n"), list(ends)

    def _unwrapped(self, index: int) -> tuple[int, int]:
        """The first and last row of a line. A terminal leaves several rows of one width, and none wider."""
        full, bare, _ = self._lines
        nearby = range(max(0, index - _NEARBY_LINES), min(len(full), index + _NEARBY_LINES))
        width = max(len(full[row]) for row in nearby)
        # Rows that begin alike are one message, repeated.
        beginnings = {bare[row][:10] for row in nearby if len(full[row]) == width}
        first = last = index
        aligned = full[index].endswith("  \\")  # the lines of a macro
        if 30 <= width <= _HEAD and not aligned and (len(beginnings) > 1 or width in _TERMINALS):
            while first - 1 in nearby and len(full[first - 1]) == width and not _RAISED.match(bare[first]):
                first -= 1
            while last + 1 in nearby and len(full[last]) == width and not _RAISED.match(bare[last + 1]):
                last += 1
        return first, last

    def _is_source(self, line: str, first: int, last: int) -> bool:
        _, bare, _ = self._lines
        margin = _MARGIN.match(line)
        code = line[margin.end() :] if margin else line
        if _CODE.match(code) or (margin and code.lstrip().startswith(('"', "'", 'f"'))):
            return True
        underlined = last + 1 < len(bare) and _CARET.match(bare[last + 1].strip()[:_HEAD])
        if underlined and line.startswith(" ") and not _DIAGNOSTIC.search(line):
            return True
        indent = _indent(line)
        for row in reversed(bare[max(0, first - _NEARBY_LINES) : first]):
            if (head := row[:_HEAD].rstrip()) and _indent(head) < indent:
                if _FRAME.match(head):
                    return True
                indent = _indent(head)
        return False

    def _was_wrapped_to(self, index: int) -> bool:
        """Whether the row's first word would not have fitted into a terminal, on the row above."""
        full, bare, _ = self._lines
        above = full[index - 1][:_HEAD].rstrip()
        word = bare[index][:_HEAD].lstrip().partition(" ")[0]
        return above[-1:] != "." and any(len(above) <= width < len(f"{above} {word}") for width in _TERMINALS)

    def _continues_a_sentence(self, index: int) -> bool:
        full, bare, _ = self._lines
        unfinished = _OPEN_END.search(bare[index - 1][-_HEAD:].rstrip()) or _OPEN_START.match(bare[index], 0, _HEAD)
        return bool(unfinished) or (full[index] == bare[index] and self._was_wrapped_to(index))

    def _continues_a_warning(self, index: int) -> bool:
        """After a bare "UserWarning:", or after a warning that was wrapped between words."""
        full, bare, _ = self._lines
        if not index or _RAISED.match(bare[index]):
            return False
        above = full[index - 1][:_HEAD].rstrip()
        return above.endswith("Warning:") or (
            self._was_wrapped_to(index) and _is_warning(above) and not _ERROR.search(bare[index], 0, _HEAD)
        )

    def ends_line(self, position: int) -> bool:
        _, _, ends = self._lines
        return ends[bisect.bisect_left(ends, position)] == position

    def line_at(self, position: int) -> Line:
        return self._line(bisect.bisect_right(self._lines[2], position))

    def last_lines(self, rows: int) -> list[Line]:
        """Those of the last rows, each whole. A break that may be a wrap between words is kept inside its line."""
        _, bare, _ = self._lines
        lines: list[Line] = []
        index = max(1, len(bare) - rows)
        while index < len(bare):
            line = self._line(index)
            if lines and not line.is_source and not _RAISED.match(line.text) and self._continues_a_sentence(index):
                before = lines.pop()
                line = before._replace(text=f"{before.text}\n{line.text}"[:_LONGEST_LINE])
            lines.append(line)
            index = self._unwrapped(index)[1] + 1
        return lines

    def _line(self, index: int) -> Line:
        full, bare, _ = self._lines
        if index not in self._read:
            first, last = self._unwrapped(index)
            # A prefix of its own is followed by one space.
            rest = "".join(bare[row][bare[row] != full[row] :] for row in range(first + 1, last + 1))
            text = (bare[first][: 2 * _HEAD] + rest).rstrip()
            warns = _is_warning(full[first][:_HEAD] + rest) or _is_warning(text) or self._continues_a_warning(first)
            self._read[index] = Line(text, warns, self._is_source(text[:_HEAD], first, last))
        return self._read[index]


def blocks(pieces: Iterable[str]) -> Iterator[Block]:
    """Overlapping stretches of bounded size, however the text was cut into pieces."""
    pending, first = "", True
    for piece in pieces:
        for start in range(0, len(piece), BLOCK):
            if len(pending) >= BLOCK:
                yield Block(pending, first, last=False)
                pending, first = pending[-_OVERLAP:], False
            pending += piece[start : start + BLOCK].replace("\0", "")
    yield Block(pending, first, last=True)
