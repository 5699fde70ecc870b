"""Recognises link inputs by their contents: kind, architecture, and the release that wrote them."""

import os
import re
import struct
from collections.abc import Iterable
from typing import NamedTuple

from cujitfix.compiler import arguments
from cujitfix.compiler.code import Code
from cujitfix.compiler.link import cubin, fatbin
from cujitfix.compiler.link.cubin import Cubin
from cujitfix.errors import LinkError
from cujitfix.findings import Finding
from cujitfix.releases import Arch, Version, first_with_ptx, parse_arch, release_of_ir
from cujitfix.system.common import BinaryError, leading_version
from cujitfix.system.text import as_utf8

MAX_INPUT_BYTES = 2 << 30
_LTOIR, _ARCHIVE, _COFF = b"\xedCN\x7f", b"!<arch>\n", b"\x64\x86"
_MOST_PADDING = 16
_PTX_KERNEL = re.compile(rb"^\.visible\s+\.entry\s+([\w$]+)", re.MULTILINE)
_PTX_COMMENT = re.compile(rb"/\*.*?(?:\*/|\Z)|//[^\n]*", re.DOTALL)
_PTX_VERSION = re.compile(rb"^[ \t]*\.version\s+(\d{1,3})\.(\d{1,3})", re.MULTILINE)
_PTX_TARGET = re.compile(rb"^[ \t]*\.target\s+(sm_\w{1,5})", re.MULTILINE)
_PTX_DEFINITION = re.compile(
    rb"^\.visible\s+(?:\.(?:func|entry)\s+(?:\([^()]{0,400}\)\s*)?([\w$]+)\s*(?:\([^()]*\))?[^;{()]{0,400}\{"
    rb"|\.(?:global|const)\s+(?:[.\d][\w.()]*\s+){1,6}([A-Za-z_$][\w$]*))",
    re.MULTILINE,
)


class Input(NamedTuple):
    name: str
    kind: str
    data: bytes
    arch: Arch | None = None
    producer: Version | None = None
    needs_lto: bool = False
    lowered_names: tuple[tuple[str, str], ...] = ()
    entries: tuple[fatbin.Entry, ...] = ()  # of a fatbin, an object file or an archive


def unusable(name: str, reason: str) -> LinkError:
    fix = "Pass a Code, or the bytes or path of LTO-IR, PTX, a cubin, a fatbin, an object file or an archive."
    return LinkError([Finding("invalid-input", f"Link input {name} {reason}.", fix, {"input": name})])


def _container(name: str, kind: str, data: bytes) -> Input:
    entries = tuple(fatbin.entries_in(data))
    if not entries:
        raise BinaryError("holds no device code")
    for entry in entries:
        if entry.code.startswith(cubin.MAGIC):
            Cubin(entry.code).check()
    archs, kinds = {entry.arch for entry in entries}, {entry.kind for entry in entries}
    only_lto = fatbin.LTOIR in kinds and fatbin.CUBIN not in kinds
    return Input(
        name, kind, data, parse_arch(str(*archs)) if len(archs) == 1 else None, None, only_lto, entries=entries
    )


def _cubin(name: str, data: bytes, elf: Cubin) -> Input:
    if elf.abi_version < 8:  # the header holds the release, as 124 for 12.4
        arch = Arch(elf.flags & 0xFF, "a" if elf.flags & 0x800 else "")
        return Input(name, "cubin", data, arch, Version(divmod(elf.version, 10)))
    note = elf.contents(".note.nv.tkinfo")
    stated = re.search(rb"-arch (sm_\w{1,5})", note)
    arch = (parse_arch(stated[1].decode()) if stated else None) or Arch(elf.flags >> 8 & 0xFF)
    return Input(name, "cubin", data, arch, leading_version(note.partition(b"release ")[2][:16]))


def _ltoir(name: str, data: bytes) -> Input:
    if len(data) < 48:
        raise BinaryError("is truncated")
    if data.endswith(bytes(_MOST_PADDING)):  # nvJitLink 12.1 may link what is left, without its kernels
        raise BinaryError("is damaged: its end is zeros")
    number, first_option = struct.unpack_from("<H4xH", data, 26)
    return Input(
        name, "ltoir", data, Arch(number // 10, "a" if first_option == 0x20 else ""), release_of_ir(data[7]), True
    )


def identify(name: str, data: bytes) -> Input:
    """Raises BinaryError. nvJitLink trusts the sizes in its inputs, so a truncated one must not reach it."""
    if data.startswith(_LTOIR):
        return _ltoir(name, data)
    if data.startswith(fatbin.MAGIC):
        return _container(name, "fatbin", data)
    if data.startswith(_ARCHIVE):
        return _container(name, "archive", data)
    if data.startswith(cubin.MAGIC):
        elf = Cubin(data)
        elf.check()
        return _cubin(name, data, elf) if elf.is_device_code else _container(name, "object", data)
    if data.startswith(_COFF):
        return _container(name, "object", data)
    text = as_utf8(data).rstrip(b"\0")
    if b"\0" not in text and (version := _PTX_VERSION.search(text)) and (target := _PTX_TARGET.search(text)):
        if data.endswith(bytes(_MOST_PADDING)) and not text.rstrip().endswith(b"}"):
            raise BinaryError("is damaged: its end is zeros")
        ptx = (int(version[1]), int(version[2]))
        return Input(name, "ptx", text + b"\0", parse_arch(target[1].decode()), first_with_ptx(ptx))
    raise BinaryError("is not device code of any kind that nvJitLink reads" if data else "is empty")


def _read_file(path: str) -> bytes:
    try:
        if not os.path.isfile(path):
            raise unusable(repr(path[:200]), "is not a file")
        if os.path.getsize(path) > MAX_INPUT_BYTES:
            raise unusable(path, f"is larger than {MAX_INPUT_BYTES >> 30} GiB")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise unusable(path, f"cannot be read ({error.strerror})") from None


def _one(item: object, position: int) -> Input:
    name = f"#{position}"
    if isinstance(item, Code):
        name, data = f"{name} ({item.name})", item.data
    elif isinstance(item, bytes | bytearray | memoryview):
        data = bytes(item)
    elif isinstance(item, str) and "\n" in item:  # PTX as text
        data = item.encode("utf-8", "replace")
    elif isinstance(item, str | os.PathLike):
        name = arguments.word(item, "A link input's path")
        data = _read_file(name)
    else:
        raise unusable(name, f"is of type {type(item).__name__}")
    try:
        found = identify(name, data)
    except BinaryError as error:
        raise unusable(name, str(error)) from None
    if not isinstance(item, Code):
        return found
    return found._replace(
        arch=parse_arch(item.arch), producer=item.producer, lowered_names=(*item.lowered_names.items(),)
    )


def read_inputs(items: object) -> list[Input]:
    if isinstance(items, Code | bytes | bytearray | memoryview | str) or not isinstance(items, Iterable):
        items = [items]
    inputs = [_one(item, position) for position, item in enumerate(items, 1)]
    if not inputs:
        raise unusable("list", "is empty")
    return inputs


def strong_definitions(item: Input) -> set[str]:
    if item.kind == "ptx":
        return {(function or variable).decode() for function, variable in _PTX_DEFINITION.findall(item.data)}
    return Cubin(item.data).strong_definitions() if item.kind == "cubin" else set()


def visible_kernels(item: Input, target: Arch) -> set[str]:
    """The kernels that it brings to a link, as far as they can be read: LTO-IR and compressed code show none."""
    if item.kind == "ptx":
        return {name.decode() for name in _PTX_KERNEL.findall(_PTX_COMMENT.sub(b"", item.data))}
    fitting = [entry for entry in item.entries if entry.serves(target)] if item.kind == "fatbin" else []
    data = max(fitting, key=lambda entry: entry.arch).code if fitting else item.data
    return Cubin(data).kernels() if data.startswith(cubin.MAGIC) and item.kind != "object" else set()
