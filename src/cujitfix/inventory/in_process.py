"""What this process has loaded already."""

import ctypes
import os
from collections.abc import Sequence

from cujitfix.catalog.parts import BUILTINS, NVJITLINK, NVRTC, PARTS
from cujitfix.inventory.model import Copy
from cujitfix.releases import FIRST_WITH_LINKER, MAJORS, UNKNOWN, Version
from cujitfix.system import host
from cujitfix.system.common import stamp_of


def running_version(library: ctypes.CDLL, kind: str, major: int) -> Version | None:
    """Ask the library itself: its file may have been replaced since it was loaded."""
    if kind == NVRTC:
        found, minor = ctypes.c_int(), ctypes.c_int()
        failed = not hasattr(library, "nvrtcVersion") or library.nvrtcVersion(ctypes.byref(found), ctypes.byref(minor))
        return None if failed or not found.value else Version((found.value, minor.value))
    # Early releases lack nvJitLinkVersion, but each release exports the names of all earlier ones.
    count = 0
    while hasattr(library, f"__nvJitLinkCreate_{major}_{count}"):
        count += 1
    return Version((major, count - 1)) if count else None


def _adopt(copies: list[Copy], kind: str, soname: str, named: Version) -> None:
    library = host.loaded_library(soname)
    if library is None:
        return
    path = host.path_of(library)
    version = running_version(library, kind, named.major) if kind in (NVRTC, NVJITLINK) else named
    stamp = () if host.was_replaced(path) else stamp_of(path)
    for index, copy in enumerate(copies):
        if stamp and copy.stamp == stamp and copy.kind == kind and version in (None, UNKNOWN, copy.version.release):
            copies[index] = copy._replace(loaded=True)
            return
    if PARTS[kind].numbers:  # such a copy is known by its soname
        path = os.path.join(os.path.dirname(path), soname)
    defect = None if version else "is a stub"
    copies.append(
        Copy(kind, version or named, os.path.normpath(path), "loaded", (), defect, True, stamp, named.major or None)
    )


def with_loaded(found: list[Copy], parts: Sequence[str]) -> list[Copy]:
    """Mark the copies that own their soname in this process, adding those that no search found."""
    copies = list(found)
    for major in sorted({*MAJORS, *(copy.version.major for copy in found if copy.kind in (NVRTC, NVJITLINK))}):
        for kind in (NVRTC, NVJITLINK) if major >= FIRST_WITH_LINKER else (NVRTC,):
            if kind in parts:
                _adopt(copies, kind, PARTS[kind].soname(Version((major,))), Version((major,)))
    for release in [copy.version.release for copy in copies if copy.kind == NVRTC and copy.loaded]:
        _adopt(copies, BUILTINS, PARTS[BUILTINS].soname(release), release)
    for kind in parts:
        for soname in dict.fromkeys(PARTS[kind].sonames()) if PARTS[kind].numbers else ():
            _adopt(copies, kind, soname, UNKNOWN)
    return copies
