"""Builds a folder of links in the shape of a toolkit. Nothing is ever written into a package."""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence

from cujitfix.catalog import math_header
from cujitfix.catalog.layouts import FOLDERS, LINKED_TOOLKITS
from cujitfix.catalog.parts import CCCL, CRT, CUDART, DRIVER, NVCC, NVVM, PARTS, RUNTIME, UNVERSIONED_DRIVER
from cujitfix.inventory.model import Copy
from cujitfix.resolver.plan import LinkedToolkit
from cujitfix.system import host
from cujitfix.system.common import expand, names_in, stamp_of
from cujitfix.system.folders import exposed_part, make_private, note_use, own_folder, prune, write_atomically
from cujitfix.toolkit.driver_stub import write_driver_stub

_MOST_KEPT = 64
_LAYOUT = 2  # changes the folders' names when they are filled differently
_WINDOWS = host.NAME == "windows"
_FOLDERS = {"lib": "bin", "static": "lib/x64", "nvvm/lib64": "nvvm/bin"} if _WINDOWS else {"static": "lib"}
_DRIVER_LINKS = tuple(f"lib/stubs/{name}" for name in (UNVERSIONED_DRIVER, DRIVER))
# Where two sources have a header of one name, the earlier wins.
_HEADER_ORDER = (CRT, CCCL, RUNTIME)
# nvcc reads this beside the path that it was called by. Each source's own is written for another layout.
_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib/stubs" "-L$(TOP)/lib"
"""


def _files_under(folder: str, starts: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The relative and the full path of each file whose path so begins."""
    for name in names_in(folder) if starts else ():
        path = os.path.join(folder, name)
        if os.path.isdir(path) and f"{name}/".startswith(starts):
            for parent, _, files in os.walk(path):
                yield from (
                    (os.path.relpath(os.path.join(parent, file), folder), os.path.join(parent, file)) for file in files
                )
        elif name.startswith(starts):
            yield name, path


def _place(copy: Copy) -> str:
    part = PARTS[copy.kind]
    name = os.path.relpath(copy.path, copy.folder) if part.place == "include" or part.is_library else part.files[0]
    return os.path.join(_FOLDERS.get(part.place, part.place), name)


def _links(copy: Copy) -> Iterator[tuple[str, str]]:
    part, place = PARTS[copy.kind], _place(copy)
    yield place, copy.path
    if part.is_library:
        stem = place.partition(".so")[0]
        if not _WINDOWS:  # the linker wants the name without a number, and numba wants libNVVM's with one
            yield from ((stem + ending, copy.path) for ending in ((".so", ".so.4") if copy.kind == NVVM else (".so",)))
        headers = copy.header_folder
        yield from ((os.path.join("include", name), path) for name, path in _files_under(headers, part.companions))
        return
    folder = "include" if part.place == "include" else os.path.dirname(place)
    for name, path in _files_under(copy.folder, part.companions):
        yield os.path.join(folder, name), path
        if name.startswith(f"cccl{os.sep}"):  # so that one -I is enough
            yield os.path.join(folder, name.partition(os.sep)[2]), path


def _copies(plan: LinkedToolkit) -> list[Copy]:
    """On Windows a link may have to be a copy, so the large libraries stay out."""
    kept = [copy for copy in plan.copies if not (_WINDOWS and PARTS[copy.kind].numbers and copy.kind != CUDART)]
    return sorted(kept, key=lambda copy: (*_HEADER_ORDER, copy.kind).index(copy.kind))


def _link(source: str, target: str, hard: bool) -> None:
    os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
    if not hard:
        os.symlink(source, target)
        return
    try:
        os.link(os.path.realpath(source), target)
    except OSError:  # on another disk, or another user's
        shutil.copy(source, target)


def _layout(plan: LinkedToolkit) -> dict[str, str]:
    """The source of each link."""
    links: dict[str, str] = {}
    for copy in _copies(plan):
        for name, source in _links(copy):
            links.setdefault(os.path.normpath(name), source)
    stubs = [os.path.join(copy.folder, "stubs", UNVERSIONED_DRIVER) for copy in plan.copies if copy.kind == CUDART]
    if not _WINDOWS and (driver := plan.driver or next(filter(os.path.exists, stubs), None)):
        links |= dict.fromkeys(_DRIVER_LINKS, driver)
    return links


def _can_run_from(folder: str) -> bool:
    return sys.platform == "win32" or not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)


def _mend_headers(folder: str) -> None:
    include = os.path.join(folder, "include")
    # gcc follows links, and would then take the unmended header from beside their targets.
    for path in (*expand(include, "crt/*"), *expand(include, "cuda_runtime*")):
        if os.path.islink(path):
            with open(path, "rb") as file:
                write_atomically(path, file.read())
    path = os.path.join(include, math_header.NAME)
    write_atomically(path, math_header.mended(math_header.read(path)).encode())


def _fill(folder: str, links: dict[str, str], nvcc: Copy | None, clashes: bool) -> None:
    # Callers resolve these two, and would then look for the rest beside the original.
    real = ["lib/libcudart_static.a", *(["bin/nvcc"] if _can_run_from(os.path.dirname(folder)) else [])]
    for name, source in links.items():
        _link(source, os.path.join(folder, name), hard=_WINDOWS or name in real)
    for name in ("bin", "include", "lib"):
        os.makedirs(os.path.join(folder, name), exist_ok=True)
    if not _WINDOWS:
        os.symlink("lib", os.path.join(folder, "lib64"))
    if nvcc and _WINDOWS:
        shutil.copy(os.path.join(nvcc.folder, "nvcc.profile"), os.path.join(folder, "bin"))
    elif nvcc:
        with open(os.path.join(folder, "bin", "nvcc.profile"), "w") as file:
            file.write(_PROFILE)
        if clashes:
            _mend_headers(folder)
        if f"lib/stubs/{DRIVER}" not in links:
            write_driver_stub(folder)


def _make_in(base: str, name: str, names: Sequence[str], fill: Callable[[str], None]) -> str:
    parent = os.path.join(base, LINKED_TOOLKITS)
    make_private(parent)
    if exposed := exposed_part(base, parent):
        raise PermissionError(f"other users can write to {exposed}")
    folder = os.path.join(parent, name)

    def is_whole() -> bool:
        return all(os.path.lexists(os.path.join(folder, name)) for name in names)

    if not is_whole():
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as scratch:
            fill(os.path.join(scratch, "new"))
            try:
                if os.path.isdir(folder) and not is_whole():  # a cleaner has been at it
                    os.rename(folder, os.path.join(scratch, "old"))
                os.rename(os.path.join(scratch, "new"), folder)
            except OSError:
                if not is_whole():  # or another process was first
                    raise
        prune(parent, keep=_MOST_KEPT)
    note_use(folder)
    return host.compilers_path(folder)


def make_folder(title: str, sources: object, names: Sequence[str], fill: Callable[[str], None]) -> str:
    """A folder in the cache that holds `names`. It appears whole or not at all. Raises OSError."""
    name = f"{title}-{hashlib.sha256(ascii((_LAYOUT, sources)).encode()).hexdigest()[:16]}"
    try:
        if base := own_folder("cache"):
            return _make_in(base, name, names, fill)
    except OSError:
        pass  # as for a user with no home folder
    base = os.path.join(tempfile.gettempdir(), f"cujitfix-{getattr(os, 'geteuid', str)()}")
    make_private(base)
    if host.others_can_write(base):
        raise PermissionError(f"other users can write to {base}")
    return _make_in(base, name, names, fill)


def build(plan: LinkedToolkit) -> str:
    """Its folder, whose name changes only when a source does. Raises OSError."""
    sources = [(copy.kind, copy.path, stamp_of(copy.path)[1:], stamp_of(copy.folder)[3:]) for copy in plan.copies]
    links, nvcc = _layout(plan), next((copy for copy in plan.copies if copy.kind == NVCC), None)
    names = [*links, "bin", "include", "lib" if _WINDOWS else "lib64", *(["bin/nvcc.profile"] if nvcc else [])]
    if nvcc and not _WINDOWS:
        names += _DRIVER_LINKS
    title = f"cuda-{plan.release or 'driver'}"
    clashes = bool(nvcc) and not _WINDOWS and math_header.clashes(links.get(f"include/{math_header.NAME}", ""))
    return make_folder(title, (sources, plan.driver, clashes), names, lambda new: _fill(new, links, nvcc, clashes))


def keep_libraries_of(toolkit: str) -> None:
    """For a package that takes its DLLs from the user's toolkit. The linked one in its place lacks the large DLLs."""
    if sys.platform == "win32":
        for folder in filter(os.path.isdir, (os.path.join(toolkit, name) for name in FOLDERS["lib"][1])):
            os.add_dll_directory(os.path.abspath(folder))
