"""The CUJITFIX_* variables."""

from __future__ import annotations

import os
from collections.abc import Callable

from cujitfix.findings import ERROR, WARNING, Finding
from cujitfix.records import Record
from cujitfix.releases import Arch, Version, parse_arch
from cujitfix.remedies import UnsetVariable

TYPE_CHECKING = False  # `typing` is too slow to import at start-up
if TYPE_CHECKING:
    from typing import TypeVar

    _T = TypeVar("_T")

_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)
DEFAULT_CACHE_MB = 1024


class Settings(Record):
    disable: bool
    strict: bool
    debug: bool
    cuda: Version | None
    root: str | None
    driver: Version | None
    arch: Arch | None
    cache_bytes: int
    problems: tuple[Finding, ...]
    shared_only: bool = False  # plan as for another user, who lacks this one's store
    cuda_source: str = "CUJITFIX_CUDA="


def unquote(text: str) -> str:
    """Drop the blanks and quotes that `set X="..."` and env files leave in a value."""
    text = text.strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def variable(name: str) -> str:
    return unquote(os.environ.get(name, ""))


def folder_variable(name: str) -> str | None:
    value = variable(name)
    try:
        return os.path.abspath(os.path.expanduser(value)) if value else None
    except OSError:  # relative, and the current folder is gone
        return value


def cuda_version(text: str) -> Version | None:
    """A major or a release. A third number is dropped: toolkits and their libraries count it differently."""
    version = Version.parse(text)
    return Version(version[:2]) if version and 7 <= version.major < 100 and len(version) <= 3 else None


def read_settings() -> Settings:
    problems = []

    def read(name: str, parse: Callable[[str], _T | None], expected: str, severity: str) -> _T | None:
        text = variable(name)
        value = parse(text) if text else None
        if text and value is None:
            summary = f"{name} is {text[:80]!r}, which is not {expected}."
            problems.append(
                Finding(
                    "invalid-setting",
                    summary,
                    facts={"variable": name},
                    severity=severity,
                    remedies=(UnsetVariable(name),),
                )
            )
        return value

    def switch(name: str) -> bool:
        return bool(read(name, lambda text: _SWITCH.get(text.lower()), "1 or 0", WARNING))

    driver = read("CUJITFIX_DRIVER", cuda_version, "a driver's CUDA version, such as 12.4", ERROR)
    megabytes = read(
        "CUJITFIX_CACHE_MB",
        lambda text: int(text) if text.isdecimal() and len(text) < 12 else None,
        "a whole number of megabytes",
        WARNING,
    )
    return Settings(
        disable=switch("CUJITFIX_DISABLE"),
        strict=switch("CUJITFIX_STRICT"),
        debug=switch("CUJITFIX_DEBUG"),
        cuda=read("CUJITFIX_CUDA", cuda_version, "a CUDA version, such as 12 or 12.8", ERROR),
        root=folder_variable("CUJITFIX_ROOT"),
        driver=driver.release if driver else None,
        arch=read("CUJITFIX_ARCH", parse_arch, "an architecture, such as sm_89", ERROR),
        cache_bytes=(DEFAULT_CACHE_MB if megabytes is None else megabytes) << 20,
        problems=tuple(problems),
    )
