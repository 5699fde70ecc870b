"""Linux: library names, ELF inspection and the dynamic loader."""

import ctypes
import os
import stat
import sys
from collections.abc import Callable
from typing import TypeVar

from cujitfix.releases import MAJORS, Version
from cujitfix.settings import unquote, variable
from cujitfix.system import elf, ldcache
from cujitfix.system.common import (
    BUILTINS,
    DRIVER,
    LINKER_PREFIX,
    NVJITLINK,
    NVML,
    NVRTC,
    NVVM,
    BinaryError,
    Imports,
    absolute_entries,
    exact_reader,
    leading_version,
)

assert sys.platform != "win32"

_T = TypeVar("_T")

NAME = "linux"
LIBRARY_PATH = "LD_LIBRARY_PATH"
NAME_PREFIXES = ("libnv",)
PROCESSOR = os.uname().machine

_STEMS = {NVRTC: "libnvrtc.so", BUILTINS: "libnvrtc-builtins.so", NVJITLINK: "libnvJitLink.so", NVVM: "libnvvm.so"}
_DRIVER_NAMES = {DRIVER: "libcuda.so.1", NVML: "libnvidia-ml.so.1"}
_ELF_MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21}
_DEFAULT_FOLDERS = (f"/usr/lib/{PROCESSOR}-linux-gnu", "/usr/lib64", "/usr/lib")
_WSL_FOLDER = "/usr/lib/wsl/lib"
_RTLD_DI_LINKMAP = 2
_PROT_READ, _PROT_WRITE = 1, 2
# A child may outlive us and our process number be reused. So high a descriptor is then all but surely closed.
_HIGH_DESCRIPTOR = 739
_libc = ctypes.CDLL(None, use_errno=True)


def parse_name(name: str) -> tuple[str, Version] | None:
    """The kind of library that a file name stands for, and as much of its version as the name tells."""
    stem, _, suffix = name.partition(".so")
    kind = next((kind for kind, known in _STEMS.items() if known == stem + ".so"), None)
    if kind == NVVM:
        return kind, Version((0,))  # its name holds no CUDA version
    version = Version.parse(suffix[1:])
    if kind is None or version is None:
        return None
    # Every 11.x from 11.2 on has the soname 11.2.
    return kind, Version((11,)) if (kind, version) == (NVRTC, (11, 2)) else version


def soname(kind: str, version: Version) -> str:
    if kind == BUILTINS or (version.major <= 11 and len(version) > 1 and version < (11, 2)):
        return f"{_STEMS[kind]}.{version.release}"
    return f"{_STEMS[kind]}.{'11.2' if version.major == 11 else version.major}"


def _searched_last(prefix: str, names: list[str]) -> list[str]:
    cached = ldcache.folders_with(ldcache.read_cache("/etc/ld.so.cache"), prefix)
    # The default folders hold thousands of files, so one is worth listing only if it has a name that we know.
    defaults = _DEFAULT_FOLDERS
    return cached + [folder for folder in defaults if any(os.access(f"{folder}/{name}", os.F_OK) for name in names)]


def loader_folders() -> list[str]:
    """Where the loader finds JIT libraries after LD_LIBRARY_PATH."""
    return _searched_last("libnv", [soname(kind, Version((major,))) for kind in (NVRTC, NVJITLINK) for major in MAJORS])


def search_folders() -> list[str]:
    """LD_LIBRARY_PATH's folders, but never the current one, which a stray colon puts there."""
    entries = unquote(os.environ.get(LIBRARY_PATH, "")).split(":")
    try:
        return [os.path.abspath(entry) for entry in map(unquote, entries) if os.path.normpath(entry) != "."]
    except OSError:  # the current folder is gone
        return absolute_entries(":".join(entries))


def stored_variables() -> list[tuple[str, str]]:
    """Variables that an installer set and this shell may not have seen. Linux keeps none."""
    return []


def _with_library(path: str, use: Callable[[elf.SharedObject], _T]) -> _T:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO must not block
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise BinaryError("is not a regular file")
            library = elf.SharedObject(exact_reader(descriptor, status.st_size), status.st_size)
            if library.machine != _ELF_MACHINES.get(PROCESSOR, library.machine):
                raise BinaryError("is built for another processor")
            return use(library)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise BinaryError(f"cannot be read ({error.strerror})") from None


def _newest_linker_symbol(library: elf.SharedObject) -> Version | None:
    suffixes = library.strings.split(LINKER_PREFIX.encode() + b"Create_")[1:]
    return max(filter(None, (leading_version(suffix[:16].replace(b"_", b".")) for suffix in suffixes)), default=None)


def read_version(path: str, kind: str, hint: Version | None) -> Version:
    """Check that a library is safe to load, and tell its version. `hint` spares a search through NVRTC."""

    def inspect(library: elf.SharedObject) -> Version:
        version: Version | None
        if kind == NVJITLINK:
            version = _newest_linker_symbol(library)
        elif kind == NVVM:
            version = hint or leading_version(library.constant_after(b"Cuda compilation tools, release "))
        else:
            version = hint or leading_version(library.constant_after(b"libnvrtc-builtins.so."))
        if version is None:
            raise BinaryError("holds no CUDA version")
        names = library.texts(elf.DT_SONAME)
        if kind != NVVM and names != [soname(kind, version)]:
            raise BinaryError(f"is really {names[0] if names else 'another library'}")
        return version

    return _with_library(path, inspect)


def read_imports(path: str) -> Imports:
    def inspect(library: elf.SharedObject) -> Imports:
        needed = dict(filter(None, map(parse_name, library.texts(elf.DT_NEEDED))))
        search = ":".join(library.texts(elf.DT_RPATH) + library.texts(elf.DT_RUNPATH))
        origin = os.path.dirname(path)
        return Imports(
            needed[NVRTC].major if NVRTC in needed else None,
            _newest_linker_symbol(library) if NVJITLINK in needed else None,
            tuple(absolute_entries(search.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))),
        )

    return _with_library(path, inspect)


def open_library(path: str, shared: bool) -> ctypes.CDLL:
    return ctypes.CDLL(path, os.RTLD_GLOBAL if shared else os.RTLD_LOCAL)


def loaded_library(name: str) -> ctypes.CDLL | None:
    """The copy that this process has for a soname, if any. Loads nothing."""
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return None


def _link_map(library: ctypes.CDLL) -> tuple[int, str]:
    """Base address and path: the first two fields of the loader's record."""
    dlinfo = getattr(_libc, "dlinfo", None) or ctypes.CDLL("libdl.so.2").dlinfo
    record = ctypes.POINTER(ctypes.c_size_t)()
    if dlinfo(ctypes.c_void_p(library._handle), _RTLD_DI_LINKMAP, ctypes.byref(record)):
        raise OSError("dlinfo failed")
    return record[0], os.fsdecode(ctypes.string_at(record[1]))


def path_of(library: ctypes.CDLL) -> str:
    return _link_map(library)[1]


def was_replaced(path: str) -> bool:
    """Whether the file that this process mapped from `path` has since been deleted or replaced."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            return os.fsencode(os.path.realpath(path)) + b" (deleted)" in maps.read()
    except OSError:
        return False


def _is_sound(path: str) -> bool:
    try:
        return os.path.dirname(os.path.normpath(path)) != "" and _with_library(path, lambda _: True)
    except BinaryError:
        return False


def open_driver(part: str) -> ctypes.CDLL | None:
    """The driver library that consumers will get, unless that copy is damaged or lies in the current folder."""
    name = _DRIVER_NAMES[part]
    search = os.environ.get(LIBRARY_PATH, "")
    folders = [*(search.split(":") if search else []), *_searched_last(name, [name]), _WSL_FOLDER]
    present = [path for folder in folders if os.path.lexists(path := os.path.join(folder, name))]
    sound = [path for path in present if _is_sound(path)]
    # By name when that is safe: only the loader knows the executable's RPATH.
    by_name = [name] if sound[:1] == present[:1] else []
    if not by_name and (loaded := loaded_library(name)):
        return loaded
    for target in by_name + sound[:1]:
        try:
            return ctypes.CDLL(target)
        except OSError:
            continue
    return None


def rebind(path: str, prefix: str, address_of: Callable[[str], int]) -> None:
    """Load one library and point its imports that start with `prefix` elsewhere. No other library changes."""
    slots, sealed = _with_library(path, lambda file: (list(file.slots(prefix)), file.read_only_after_loading()))
    base = _link_map(ctypes.CDLL(path, os.RTLD_LOCAL))[0]
    targets = [(slot, address_of(name)) for name, slot in slots]  # all or none
    page = os.sysconf("SC_PAGE_SIZE")

    def protect(slot: int, protection: int) -> None:
        # The loader seals whole pages only, and leaves a last partial one writable.
        if any(span.start & -page <= slot < span.stop & -page for span in sealed) and _libc.mprotect(
            ctypes.c_void_p((base + slot) & -page), ctypes.c_size_t(page), protection
        ):
            raise OSError(ctypes.get_errno(), "mprotect failed")

    for slot, target in targets:
        protect(slot, _PROT_READ | _PROT_WRITE)
        ctypes.c_size_t.from_address(base + slot).value = target
        protect(slot, _PROT_READ)


def nameless_file() -> str:
    """A path to a file that vanishes with this process, however it ends. Raises OSError."""
    import fcntl

    try:
        descriptor = os.memfd_create("cujitfix")
    except (AttributeError, OSError):
        import tempfile

        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    try:
        path = (
            f"/proc/{os.readlink('/proc/self')}/fd/{fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _HIGH_DESCRIPTOR)}"
        )
    finally:
        os.close(descriptor)
    return path


def for_compiler(option: str) -> bytes:
    return os.fsencode(option) if option.startswith("-I") else option.encode("utf-8", "surrogateescape")


def user_folder(purpose: str) -> str | None:
    """The per-user folder for "data" or "cache"."""
    name, default = ("XDG_DATA_HOME", "~/.local/share") if purpose == "data" else ("XDG_CACHE_HOME", "~/.cache")
    return next(filter(os.path.isabs, (variable(name), os.path.expanduser(default))), None)


def others_can_write(path: str, shared_parent: bool = False) -> bool:
    """For a `shared_parent`, such as /tmp, it is enough that strangers cannot replace our entries."""
    status = os.stat(path)
    if shared_parent:
        return bool(status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX)
    return status.st_uid not in (0, os.geteuid()) or bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def quote_command(words: list[str]) -> str:
    import shlex

    return shlex.join(words)
