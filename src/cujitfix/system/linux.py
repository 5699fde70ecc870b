"""Linux: ELF inspection and the dynamic loader."""

from __future__ import annotations

import ctypes
import os
import stat
import sys
from collections.abc import Callable, Sequence

from cujitfix.settings import unquote, variable
from cujitfix.system import elf, ldcache
from cujitfix.system.common import (
    Binary,
    BinaryError,
    Symbols,
    absolute_entries,
    exact_reader,
    leading_version,
    names_in,
)

TYPE_CHECKING = False  # `typing` is too slow to import at start-up
if TYPE_CHECKING:
    from typing import TypeVar

    _T = TypeVar("_T")

assert sys.platform != "win32"


NAME = "linux"
LIBRARY_PATH = "LD_LIBRARY_PATH"
PROCESSOR = os.uname().machine

_DEFAULT_FOLDERS = (f"/usr/lib/{PROCESSOR}-linux-gnu", "/usr/lib64", "/usr/lib")
KERNEL_MODULE = "/sys/module/nvidia/version"
LINKER_FOLDERS = (*_DEFAULT_FOLDERS, "/usr/local/lib")  # where ld looks for -l
_RTLD_DI_LINKMAP = 2
_PROT_READ, _PROT_WRITE = 1, 2
# A child may outlive us and our process number be reused. So high a descriptor is then all but surely closed.
_HIGH_DESCRIPTOR = 739
_libc = ctypes.CDLL(None, use_errno=True)


def system_libraries(prefixes: Sequence[str], names: Sequence[str], root: str = "") -> list[str]:
    """The files that the loader finds after LD_LIBRARY_PATH, among those whose names so begin."""
    found = ldcache.libraries(ldcache.read_cache(f"{root}/etc/ld.so.cache"), prefixes)
    # The default folders hold thousands of files, so one is worth listing only if it has a name that we know.
    for folder in (root + folder for folder in _DEFAULT_FOLDERS):
        if any(os.access(f"{folder}/{name}", os.F_OK) for name in names):
            found += [f"{folder}/{name}" for name in sorted(names_in(folder)) if name.startswith(tuple(prefixes))]
    return list(dict.fromkeys(found))


def _entries(search_path: str) -> list[str]:
    return search_path.replace(";", ":").split(":") if search_path else []


def search_folders() -> list[str]:
    """LD_LIBRARY_PATH's folders, but never the current one, which a stray colon puts there."""
    entries = _entries(unquote(os.environ.get(LIBRARY_PATH, "")))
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
            if library.machine != elf.MACHINES.get(PROCESSOR, library.machine):
                raise BinaryError("is built for another processor")
            return use(library)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise BinaryError(f"cannot be read ({error.strerror})") from None


def read_binary(path: str, marker: str = "", symbol: str = "") -> Binary:
    """Checks that the file is safe to load. Raises BinaryError.

    Its version is the one after `marker` in its constants, or the newest that ends a symbol which begins with `symbol`.
    """

    def inspect(file: elf.SharedObject) -> Binary:
        texts = [file.constant_after(marker.encode())] if marker else []
        if symbol:
            texts += [rest[:16].replace(b"_", b".") for rest in file.strings.split(symbol.encode())[1:]]
        search, origin = ":".join(file.texts(elf.DT_RUNPATH) or file.texts(elf.DT_RPATH)), os.path.dirname(path)
        return Binary(
            soname="".join(file.texts(elf.DT_SONAME)),
            needed=tuple(file.texts(elf.DT_NEEDED)),
            folders=tuple(absolute_entries(search.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))),
            folders_first=not file.texts(elf.DT_RUNPATH),
            version=max(filter(None, map(leading_version, texts)), default=None),
        )

    return _with_library(path, inspect)


def read_symbols(path: str) -> Symbols:
    """Raises BinaryError."""
    return _with_library(path, elf.SharedObject.dynamic_symbols)


def has_section(path: str, name: str) -> bool:
    """Raises BinaryError."""
    return _with_library(path, lambda file: file.section(name) is not None)


def read_section(path: str, name: str) -> bytes:
    """Nothing if the file or the section is missing."""
    try:
        return _with_library(path, lambda file: file.contents(name))
    except BinaryError:
        return b""


def open_library(path: str, shared: bool) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path, os.RTLD_GLOBAL if shared else os.RTLD_LOCAL)
    except UnicodeDecodeError as error:  # ctypes cannot read a complaint that names such a path
        raise OSError(os.fsdecode(error.object)) from None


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


def is_sound(path: str) -> bool:
    try:
        return os.path.dirname(os.path.normpath(path)) != "" and _with_library(path, lambda _: True)
    except BinaryError:
        return False


def paths_of(name: str, fallbacks: Sequence[str] = ()) -> list[str]:
    """Every file of this name that the loader would try, in its order, and then those in `fallbacks`."""
    cached = [os.path.dirname(path) for path in system_libraries([name], []) if os.path.basename(path) == name]
    folders = [*_entries(os.environ.get(LIBRARY_PATH, "")), *cached, *_DEFAULT_FOLDERS, *fallbacks]
    return [path for folder in dict.fromkeys(folders) if os.path.lexists(path := os.path.join(folder, name))]


def open_by_name(name: str, fallbacks: Sequence[str] = ()) -> ctypes.CDLL | None:
    """The copy that others will get, unless it is damaged or lies in the current folder."""
    if loaded := loaded_library(name):
        return loaded
    present = paths_of(name, fallbacks)
    sound = next(filter(is_sound, present), None)
    # By name when that is safe: only the loader knows the executable's RPATH.
    for target in filter(None, (name if sound == next(iter(present), None) else None, sound)):
        try:
            return ctypes.CDLL(target)
        except OSError:
            continue
    return None


def close_library(library: ctypes.CDLL) -> None:
    """Frees its soname, if nothing else holds it."""
    import _ctypes

    _ctypes.dlclose(library._handle)


def alias(name: str, soname: str) -> None:
    """From now on, opening `name` gives the symbols of the loaded library with this soname. Raises OSError."""
    path = nameless_file()
    with open(path, "wb") as file:
        file.write(elf.forwarding_library(name, soname, elf.MACHINES.get(PROCESSOR, 0)))
    ctypes.CDLL(path)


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
        lowest = min(_HIGH_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") * 3 // 4)
        return f"/proc/{os.readlink('/proc/self')}/fd/{fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, lowest)}"
    finally:
        os.close(descriptor)


def compilers_path(path: str) -> str:
    return path


def for_compiler(option: str) -> bytes:
    return os.fsencode(option) if option.startswith("-I") else option.encode("utf-8", "surrogateescape")


def user_folder(purpose: str) -> str | None:
    """The per-user folder for "data" or "cache"."""
    name, default = ("XDG_DATA_HOME", "~/.local/share") if purpose == "data" else ("XDG_CACHE_HOME", "~/.cache")
    folder = next(filter(os.path.isabs, (variable(name), os.path.expanduser(default))), None)
    # Under `sudo -E`, what root made there would lock the user out of their own cache.
    return None if folder and purpose == "cache" and os.geteuid() == 0 and _owner_of(folder) else folder


def _owner_of(path: str) -> int:
    """Or of the nearest parent that exists."""
    return os.stat(path).st_uid if os.path.exists(path) else _owner_of(os.path.dirname(path))


def others_can_write(path: str, shared_parent: bool = False, trusted_like: str | None = None) -> bool:
    """For a `shared_parent`, such as /tmp, it is enough that strangers cannot replace our entries."""
    status = os.stat(path)
    if shared_parent:
        return bool(status.st_mode & stat.S_IWOTH and not status.st_mode & stat.S_ISVTX)
    like = os.stat(trusted_like) if trusted_like else None
    allowed = like.st_mode & (stat.S_IWOTH | stat.S_IWGRP * (like.st_gid == status.st_gid)) if like else 0
    # In a folder that a group keeps, any member may own an entry.
    is_strangers = status.st_uid not in (0, os.geteuid(), like and like.st_uid) and not allowed
    return is_strangers or bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) & ~allowed)


def quote_command(words: list[str]) -> str:
    import shlex

    return shlex.join(words)
