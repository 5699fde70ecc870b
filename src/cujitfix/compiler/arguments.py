"""Checks and normalises what callers pass in."""

import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from functools import lru_cache

from cujitfix.errors import ArgumentError, CompileError, CujitWarning, Diagnostic
from cujitfix.findings import Finding
from cujitfix.releases import Arch, Version, parse_arch
from cujitfix.system.text import as_utf8

_ARCH_OPTIONS = ("-arch", "--gpu-architecture")
_parse_simple_arch = lru_cache(maxsize=64, typed=True)(parse_arch)
MAX_SOURCE_BYTES = 1 << 30


def refuse(summary: str, fix: str = "", code: str = "invalid-option") -> ArgumentError:
    return ArgumentError([Finding(code, summary, fix, {})])


def warn(message: str) -> None:
    """The warning names the caller's line, however deep in this package it is raised."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cujitfix.compiler."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CujitWarning, stacklevel=level)


def _shown(value: object) -> str:
    return repr(value)[:80]


def major(value: object) -> Version | None:
    parsed = Version.parse(str(value)) if isinstance(value, int | str) else None
    if value is not None and not (parsed and len(parsed) == 1 and 7 <= parsed.major < 100):
        raise refuse(
            f"cuda is {_shown(value)}, which is not a CUDA major.", 'Pass cuda=12; for a minor, min_version="12.8".'
        )
    return parsed


def version(value: object) -> Version | None:
    parsed = Version.parse(value.strip()) if isinstance(value, str) else None
    if value is not None and parsed is None:
        raise refuse(f"min_version is {_shown(value)}, which is not a version.", 'Pass a string, such as "12.8".')
    return parsed


def arch(value: object) -> Arch:
    parsed = _parse_simple_arch(value) if isinstance(value, (int, str)) else parse_arch(value)
    if parsed is None:
        raise refuse(
            f"arch is {_shown(value)}, which is not an architecture.", 'Pass one such as "sm_89", 89 or "8.9".'
        )
    return parsed


def choice(value: object, what: str, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise refuse(f"{what} is {_shown(value)}, and must be one of {', '.join(choices)}.")
    return value


def word(value: object, what: str) -> str:
    text = os.fspath(value) if hasattr(value, "__fspath__") else value
    if not isinstance(text, str):
        raise refuse(f"{what} must be a string, not {_shown(value)}.")
    if "\0" in text or not (text.isascii() or _encodable(text)):
        raise refuse(f"{what} holds a NUL or an unpaired surrogate: {_shown(text)}.")
    return text


def _encodable(text: str) -> bool:
    try:
        text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return False
    return True


def words(values: object, what: str) -> tuple[str, ...]:
    if values is None or (isinstance(values, tuple) and not values):
        return ()
    if isinstance(values, str | bytes | os.PathLike) or not isinstance(values, Iterable):
        raise refuse(f"{what} must be a list of strings, not {_shown(values)}.", f"Pass {what}=[{_shown(values)}].")
    return tuple([word(value, f"Each of {what}") for value in values])


def read_source(path: str) -> bytes:
    try:
        if not os.path.isfile(path):
            raise refuse(f"The source {path[:200]!r} is not a file.", "Check the path.")
        if os.path.getsize(path) > MAX_SOURCE_BYTES:
            raise refuse(f"The source {path} is larger than {MAX_SOURCE_BYTES >> 30} GiB.")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise refuse(f"The source {path} cannot be read ({error.strerror}).") from None


def source_text(source: object, name: str) -> bytes:
    if isinstance(source, str):
        data = source.encode("utf-8", "surrogateescape" if source.isascii() or _encodable(source) else "replace")
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    else:
        raise refuse(
            f"The text of {name} must be str or bytes, not {type(source).__name__}.", "Pass a file's contents."
        )
    data = as_utf8(data).rstrip(b"\0")
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        # NVRTC does not end a line at a lone CR, so a comment would swallow the code after it.
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (position := data.find(b"\0")) >= 0:
        # NVRTC would take it for the end, and compile only what comes before.
        diagnostic = Diagnostic(name, data.count(b"\n", 0, position) + 1, "error", "the text holds a NUL byte")
        finding = Finding("source-error", str(diagnostic), "Remove it, or save the file as UTF-8.", {})
        raise CompileError([finding], log=str(diagnostic), diagnostics=[diagnostic])
    return data


def header_texts(headers: object) -> tuple[tuple[str, bytes], ...]:
    if headers is None:
        return ()
    if not isinstance(headers, Mapping):
        raise refuse(f"headers must map names to text, not be {_shown(headers)}.", 'Pass headers={"name.h": text}.')
    return tuple((word(name, "A header's name"), source_text(text, str(name))) for name, text in headers.items())


def split_archs(given: object, options: tuple[str, ...], several: bool) -> tuple[list[Arch], tuple[str, ...]]:
    """The architectures from `arch` and from the options, oldest first, and the other options."""
    if isinstance(given, (list, tuple, set, frozenset)) and given and not parse_arch(given):  # not a pair like (8, 9)
        named = set(map(arch, given))
    else:
        named = set() if given is None else {arch(given)}
    rest, remaining = [], iter(options)
    for option in remaining:
        flag, _, value = option.strip().replace(" ", "=", 1).partition("=")
        if flag in _ARCH_OPTIONS:
            named.add(arch(value or next(remaining, "")))
        else:
            rest.append(option)
    if len(named) > 1 and not several:
        fix = 'Name one, in arch. Only compile with output="fatbin" takes several.'
        raise refuse(f"Several architectures were named: {', '.join(sorted(map(str, named)))}.", fix)
    return sorted(named), tuple(rest)
