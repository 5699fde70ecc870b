"""How a signature is written.

Needles and patterns are in lower case. Their spaces are for the reader: they are matched against text that has none.
Every kind of quote is written '. Named groups become the finding's facts. Repeats must be bounded.
"""

import functools
import re
from typing import Any, NamedTuple


class Signature(NamedTuple):
    needle: str | re.Pattern[str]  # plain text that the message holds, and few other lines do
    code: str = ""
    before: str = ""  # must end where the needle begins
    then: str = ""  # must begin where the needle ends
    near: str = ""  # must match around the needle
    unless: str = ""  # must not match around the needle
    reach: int = 300  # how far all four look
    whole: bool = False  # `then` must end its phrase: "nvcc", but not "nvcc flags"
    certain: bool = True
    generic: bool = False  # gives way to any cause
    faint: bool = False  # counts only when nothing else is found
    warning: bool | None = None  # whether it is a mere warning, where its line does not tell
    wording: str = ""  # a key of `causes.WORDINGS`, if not the code
    implies: tuple[str, str] | None = None  # a fact that the message does not spell out


def states(*needles: str | re.Pattern[str], **traits: Any) -> list[Signature]:
    return [Signature(needle, **traits) for needle in needles]


suggests = functools.partial(states, certain=False)
symptom = functools.partial(suggests, generic=True)
faint = functools.partial(suggests, faint=True)

# The file was there, and did not load for another reason.
BROKEN = (
    r"undefined symbol|symbol lookup|init failure|paging file|error (?:code)? (?:1455|1114|193|127|182|5\])"
    r"|version '(?:glibc|lib)|wrong elf|invalid elf|file too short|failed to map|static tls|\.so[.\d]{0,9}error:/"
)
CANNOT = re.compile(
    r"(?:not|n't|to|error(?:in|while)?|failure|dynamically)(?:find|locat|load|open|dlopen|invok|execut|contain)"
)
LEAD_IN = r"(?:e|ing)? (?:for|the|a|any of|dynamic|shared|nvidia|cuda|library|module|dll|required|[:{]){0,5}"
_NOT_FOUND = re.compile(r"not(?:found(?!inanyenvironmentalpath|\(requiredby)|be(?:found|located|loaded|opened))")
_STATUS = re.compile(
    r"(?:error|failure|returned|code(?:is)?|status|result)[:=(\[#!]{0,2}(?=34|35|98|209|22[12]|80[34])"
)
_CUDA_CALL = r"cu(?:da[a-z]{0,24}|init|(?:module|link|library|launch|driver|device|ctx)\w{0,16})(?:\([&\w]{0,20}\))?"


def not_found(name: str, unless: str = "", whole: bool = False, **traits: Any) -> list[Signature]:
    """Either "cannot find NAME" or "NAME was not found", in their usual variants."""
    broken = f"{BROKEN}|{unless}" if unless else BROKEN
    subject = rf"(?<!if)(?<!whether){name}[*\[\]\d-]{{0,8}}'?\)? (?:is|was|can|could|[-=]>|:)?"
    return [
        Signature(CANNOT, then=rf"{LEAD_IN} (?:'|'[^']{{0,260}}?[/\\])? {name}", unless=broken, whole=whole, **traits),
        Signature(_NOT_FOUND, before=subject, unless=unless, reach=100, **traits),
    ]


def missing(library: str, **traits: Any) -> list[Signature]:
    """In the words of Linux's loader, or in a package's."""
    return states("cannot open shared", before=f"{library}'?:", reach=100, **traits) + not_found(library, **traits)


def status(number: str, **traits: Any) -> list[Signature]:
    """A bare error number, beside CUDA's name or that of one of its calls."""
    caller = f"{_CUDA_CALL}'?[:,]? (?:call)? (?:failed|returned)? (?:with)? (?:cuda|unknown)? (?:error|init)?"
    return [
        Signature(_STATUS, before=caller, then=rf"{number}(?!\d|\.\d)", reach=80, **traits),
        Signature("] call to cu", before=rf"\[{number}", reach=20, **traits),  # numba
    ]
