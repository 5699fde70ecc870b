"""Tells a copy's version, and whether it is damaged, without loading it."""

import os
from collections.abc import Sequence

from cujitfix.catalog.layouts import SHARED_WHEEL_FOLDER
from cujitfix.catalog.parts import BUILTINS, NVRTC, PARTS
from cujitfix.catalog.rows import BY_MAJOR, Part
from cujitfix.releases import MAJORS, UNKNOWN, Version
from cujitfix.system import host
from cujitfix.system.common import BinaryError, read_text, stamp_of
from cujitfix.system.distributions import Distribution

# NVRTC and nvJitLink are tens of megabytes; the stubs that stand in for them at build time, kilobytes.
_SMALLEST_REAL_COMPILER = 1 << 20
NVIDIA_FOLDER = f"{os.sep}nvidia{os.sep}"


def _owners(wheels: list[Distribution], path: str) -> list[Distribution]:
    """Those whose record fits the file. Its size mostly tells, and else its checksum does."""
    name = os.path.relpath(path, wheels[0].site).replace(os.sep, "/")
    rows = {wheel: f"\n{wheel.record()}".partition(f"\n{name},")[2].partition("\n")[0].strip() for wheel in wheels}
    size = "".join(map(str, stamp_of(path)[2:3]))
    owners = [wheel for wheel, row in rows.items() if size and row.endswith(f",{size}")]
    if len(owners) > 1:
        from cujitfix.store.integrity import digest_of

        checksum = digest_of(path)
        owners = [wheel for wheel in owners if checksum in rows[wheel]]
    return owners


def wheels_of(part: Part, path: str, beside: Sequence[Distribution]) -> dict[int, Version]:
    """By CUDA major, the version of the wheel that this file is from. Several, if that cannot be told."""
    in_shared_folder = path.rpartition(NVIDIA_FOLDER)[2].startswith(SHARED_WHEEL_FOLDER)
    majors = {part.wheel(major): major for major in reversed(MAJORS)}
    wheels = [wheel for wheel in beside if wheel.name in majors and ("-cu1" in wheel.name) != in_shared_folder]
    if len(wheels) > 1:  # wheels of different majors can overwrite each other's files
        wheels = _owners(wheels, path) or wheels
    found = {}
    for wheel in wheels:
        if version := Version.parse(wheel.version.partition(".post")[0]):
            found[majors[wheel.name] if part.numbers else version.major] = version
    return found


def _in_name(part: Part, path: str, named: Version, beside: Sequence[str]) -> Version:
    """A link's target often has the full version in its name, and so may a copy beside it."""
    real = os.path.basename(os.path.realpath(path)) if os.path.islink(path) else ""
    if part.numbers:
        fuller = [real] if real else [name for name in beside if name.startswith(f"{os.path.basename(path)}.")]
        return (Version.parse(fuller[0].partition(".so.")[2]) if len(fuller) == 1 else None) or named
    return part.version_in(real) or named


def _of_file(part: Part, path: str, stated: list[Version]) -> tuple[Version, str | None]:
    if part.marker and part.place == "include":
        number = "".join(read_text(path).partition(part.marker)[2].split(None, 1)[:1])
        return Version.unpack(int(number)) if number.isdecimal() and len(number) < 7 else UNKNOWN, None
    defect = "cannot be run" if part.place.endswith("bin") and not os.access(path, os.X_OK) else None
    if stated or not part.marker:
        return next(iter(stated), UNKNOWN), defect
    try:
        return host.read_binary(path, part.marker).version or UNKNOWN, defect
    except BinaryError:
        return UNKNOWN, defect  # it may be a script that starts the real one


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
        if found is None and not part.numbered:
            return UNKNOWN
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
        return _of_file(part, path, stated)
    if len(in_name := named if part.name == BUILTINS else _in_name(part, path, named, beside)) > 1:
        stated = [in_name]
    try:
        version = _of_library(part, path, named, stated, beside)
    except BinaryError as error:
        is_stub = "stubs" in os.path.realpath(path).split(os.sep)
        return next(iter(stated), named), "is a stub" if is_stub else str(error)
    is_compiler = part.numbered == BY_MAJOR or part.marker
    is_stub = size < _SMALLEST_REAL_COMPILER if is_compiler else f"{os.sep}stubs{os.sep}" in path
    return version, "is a stub" if is_stub else None
