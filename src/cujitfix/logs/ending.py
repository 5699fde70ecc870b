"""Tells how a log ends, which decides whether its warnings had anything to do with the failure."""

import re
from collections.abc import Iterator

from cujitfix.logs.cleaning import Block, Line, squash

_TRIES = 8
_LAST_ROWS = 8
_CLOSING_ROWS = 400
_WRAPPED_REACH = 120
_FAILURE = re.compile("error|exception|fatal|assert|interrupt", re.IGNORECASE)
# A launcher says only that its worker failed, and the worker has printed its reason before.
LAUNCHER = re.compile(
    r"ChildFailedError|(?:engine ?core|workerproc) ?initiali[sz]ation ?failed|see ?.{0,30}above", re.IGNORECASE
)
# How programs fail later, after they have only warned of the cause.
_SYMPTOM = re.compile(
    r"no cuda|cuda.{0,40}(?:not available|unavailable|init|invalid.?(?:argument|value|device))|cudaGetDeviceCount"
    r"|invalid argument|launch.{0,20}fail|op:.{0,20}launch|cupy"
    r"|arch.cuda.{0,20}not.?supported|KeyError: ?'(?:nvrtc|cuda)[':]|bitsandbytes_cpu|str2optimizer"
    r"|cu(?:solver|blas|sparse|fft).{0,40}fail|no.{0,20}(?:gpu|device)",
    re.IGNORECASE,
)
# Only a program whose kernels run fails like this.
_GOT_FURTHER = re.compile(r"out.?of.?memory|illegal.?(?:memory|address)|device-side.?assert.?triggered", re.IGNORECASE)
_CRASH = re.compile(r"\W*segmentation fault", re.IGNORECASE)
# A last line like this shows that the program got past its warnings.
_OTHER_END = re.compile(
    rf"^\W*killed|^{_CRASH.pattern}|\b(?:success(?:fully)?|finished|completed?|done|ok)\b", re.IGNORECASE
)
_NO_SUCCESS = re.compile(rf"{_FAILURE.pattern}|\bfail|\bnot\b|exit (?:code|status):? -?[1-9]", re.IGNORECASE)
# Working installs print these at every start: TensorFlow, XLA, CuPy and vLLM.
_ROUTINE = re.compile(
    squash(
        "could not load dynamic library|dlerror:|tf-trt warning|could not find cuda drivers on"
        "|which is older than the ptx|cuda path could not be detected|multiple cupy packages|cannot use fa version"
    )
)


def closing_lines(end: Block) -> list[Line]:
    """What the program printed last, without blank lines and quoted source."""
    return [line for line in end.last_lines(_CLOSING_ROWS) if line.text.strip() and not line.is_source]


def is_failure(line: Line) -> bool:
    return not line.is_warning and bool(_FAILURE.search(line.text))


def is_routine(line: Line) -> bool:
    return bool(_ROUTINE.search(squash(line.text).lower()))


def last_failures(end: Block) -> list[str]:
    return [line.text for line in closing_lines(end) if is_failure(line) and not LAUNCHER.search(line.text)]


def is_symptom(failure: str) -> bool:
    return bool(_SYMPTOM.search(failure)) and not _GOT_FURTHER.search(failure)


def _last_starts(block: Block, word: str) -> Iterator[int]:
    start = block.end + len(word)
    for _ in range(_TRIES):
        if (start := block.text.rfind(word, block.start, start)) < 0:
            return
        yield start


def last_exception(block: Block) -> str:
    starts = [
        start
        for name in ("Error:", "Exception:", "KeyboardInterrupt", "AssertionError")
        for start in _last_starts(block, name)
    ]
    for start in sorted(starts, reverse=True):
        if not (line := block.line_at(start)).is_warning and not line.is_source and not LAUNCHER.search(line.text):
            return line.text + block.text[start : start + _WRAPPED_REACH]  # its message may go on in later lines
    return ""


def _last_line(end: Block) -> str:
    last = next((line.text for line in reversed(end.last_lines(_LAST_ROWS)) if line.text.strip()), "")
    return last.strip().rpartition("\n")[2]


def ends_in_a_crash(end: Block) -> bool:
    return bool(_CRASH.match(_last_line(end)))


def ends_otherwise(exception: str, end: Block) -> bool:
    """In nothing that a warning would lead to."""
    if exception:
        return not is_symptom(exception)
    last = _last_line(end)
    return bool(_GOT_FURTHER.search(last) or (_OTHER_END.search(last) and not _NO_SUCCESS.search(last)))
