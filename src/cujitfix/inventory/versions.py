"""Tells a copy's version, and whether it is damaged, without loading it."""

import os
from collections.abc import Sequence

from cujitfix.catalog.layouts import SHARED_WHEEL_FOLDER
from cujitfix.catalog.parts import BUILTINS, NVRTC, PARTS
from cujitfix.catalog.rows import BY_MAJOR, Distribution, Part
from cujitfix.releases import MAJORS, UNKNOWN, Version
from cujitfix.system import host
from cujitfix.system.common import BinaryError, read_text

# NVRTC and nvJitLink are tens of megabytes; the stubs that stand in for them at build time, kilobytes.
_SMALLEST_REAL_COMPILER = 1 << 20
NVIDIA_FOLDER = f"{os.sep}nvidia{os.sep}"


def wheels_of(part: Part, path: str, beside: Sequence[Distribution]) -> dict[int, Version]:
    """By CUDA major, the versions of the installed wheels that put this part at this path."""
    in_shared_folder = path.rpartition(NVIDIA_FOLDER)[2].startswith(SHARED_WHEEL_FOLDER)
    found = {}
    for wheel in beside:
        version = Version.parse(wheel.version.partition(".post")[0])
        if version and ("-cu1" in wheel.name) != in_shared_folder:
            for major in [major for major in {*MAJORS, version.major} if part.wheel(major) == wheel.name]:
                found[max(major, version.major) if in_shared_folder else major] = version
    return found


def _in_name(part: Part, path: str, named: Version) -> Version:
    """A link's target often has the full version in its name."""
    real = os.path.basename(os.path.realpath(path)) if os.path.islink(path) else ""
    if part.numbers:
        return Version.parse(real.partition(".so.")[2]) or named
    return part.version_in(real) or named


def _of_library(part: Part, path: str, named: Version, stated: list[Version], beside: Sequence[str]) -> Version:
    hint = stated[0] if len(stated) == 1 else None
    if part.name == NVRTC and hint:  # names go stale, so one counts only when the builtins beside it agree
        builtins = filter(None, map(PARTS[BUILTINS].version_in, beside))
        hint = hint if hint.release in [version.release for version in builtins] else None
    binary = host.read_binary(path, "" if hint else part.marker, part.symbol)  # a hint spares a search of the file
    if part.numbers:
        version, soname = hint or UNKNOWN, os.path.basename(path)
    else:
        # On Linux a part with symbols must have them. On Windows a file's description has the last word.
        said = binary.version if part.marker or part.symbol else None
        found = said if part.symbol and binary.soname is not None else said or hint
        if found is None:
            raise BinaryError("holds no CUDA version")
        version, soname = found, part.soname(found)
    if (part.numbered or part.numbers) and binary.soname not in (None, soname):
        raise BinaryError(f"is really {binary.soname or 'another library'}")
    if named.major not in (0, version.major):
        raise BinaryError(f"is really version {version}")
    return next((full for full in stated if full.release == version.release and len(version) < 3), version)


def inspect(
    part: Part, path: str, named: Version, size: int, beside: Sequence[str], wheels: dict[int, Version]
) -> tuple[Version, str | None]:
    """The version and the defect. `named` is what the file's name says, and `beside` the names in its folder."""
    stated = [version for version in wheels.values() if named.major in (0, version.major)]
    if not part.is_library:
        number = "".join(read_text(path).partition(part.marker)[2].split(None, 1)[:1]) if part.marker else ""
        return Version.unpack(int(number)) if number.isdecimal() else next(iter(stated), UNKNOWN), None
    if len(in_name := named if part.name == BUILTINS else _in_name(part, path, named)) > 1:
        stated = [in_name]
    try:
        version = _of_library(part, path, named, stated, beside)
    except BinaryError as error:
        is_stub = "stubs" in os.path.realpath(path).split(os.sep)
        return next(iter(stated), named), "is a stub" if is_stub else str(error)
    is_compiler = part.numbered == BY_MAJOR or part.marker
    return version, "is a stub" if is_compiler and size < _SMALLEST_REAL_COMPILER else None
