"""What the files for each operating system share."""

import os
import sys
from collections.abc import Callable

from cujitfix.records import Record
from cujitfix.releases import Version
from cujitfix.settings import unquote

# The largest table, such as a string table or a resource, that is read from a binary.
MAX_TABLE_BYTES = 64 << 20

Reader = Callable[[int, int], bytes]


class BinaryError(Exception):
    """A file is not the library that its name promises. The message completes "the file ..."."""


class Binary(Record):
    """What a library or a program says of itself."""

    soname: str | None = None  # None where the format has none
    needed: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()  # its own search path
    folders_first: bool = True  # they come before LD_LIBRARY_PATH, as an RPATH does and a RUNPATH does not
    version: Version | None = None


class Symbols(Record):
    defined: frozenset[str] = frozenset()
    wanted: frozenset[str] = frozenset()  # those without which it does not load


def exact_reader(descriptor: int, size: int) -> Reader:
    def read(offset: int, length: int) -> bytes:
        if length > MAX_TABLE_BYTES:
            raise BinaryError(f"is damaged: it claims a table of more than {MAX_TABLE_BYTES >> 20} MiB")
        if offset < 0 or length < 0 or offset + length > size:
            raise BinaryError("is truncated" if size else "is empty")
        os.lseek(descriptor, offset, os.SEEK_SET)
        data = os.read(descriptor, length)
        if len(data) != length:
            raise BinaryError("is truncated")
        return data

    return read


def leading_version(data: bytes) -> Version | None:
    """The version that these bytes begin with, if it has at least a major and a minor."""
    digits = data[: len(data) - len(data.lstrip(b"0123456789."))]
    version = Version.parse(digits.decode().rstrip("."))
    return version if version and len(version) > 1 else None


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def expand(base: str, pattern: str) -> list[str]:
    """The paths that a pattern stands for, highest name first. Parts without a `*` are not checked."""
    paths = [base]
    for part in pattern.split("/"):
        if part.endswith("*"):
            paths = [
                os.path.join(path, name)
                for path in paths
                for name in sorted(names_in(path), reverse=True)
                if name.startswith(part[:-1])
            ]
        else:
            paths = [os.path.join(path, part) for path in paths]
    return paths


def stamp_of(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def read_text(*parts: str, limit: int = 1 << 20) -> str:
    """A small text file of a package, or nothing if it is missing."""
    try:
        with open(os.path.join(*parts), "rb") as file:
            return file.read(min(limit, os.fstat(file.fileno()).st_size or 4096)).decode("utf-8", "replace")
    except (OSError, ValueError):
        return ""


def absolute_entries(search_path: str) -> list[str]:
    """A search path without its relative and empty entries, which stand for the current folder."""
    return [entry for entry in map(unquote, unquote(search_path).split(os.pathsep)) if os.path.isabs(entry)]


def interpreter() -> str:
    """A Python to start as a child. Where Python is embedded, sys.executable may be the host. Raises OSError."""
    if not getattr(sys, "frozen", False):
        # On Windows a virtual environment's python.exe is only a launcher of the real one.
        real = getattr(sys, "_base_executable", None) if sys.platform == "win32" else sys.executable
        installed = "python.exe" if sys.platform == "win32" else "bin/python{}.{}".format(*sys.version_info)
        for path in (real, os.path.join(sys.base_exec_prefix, installed)):
            if path and os.path.basename(path).lower().startswith("python") and os.path.isfile(path):
                return path
    raise FileNotFoundError("there is no Python to start")
