"""Recognises link inputs by their contents: kind, architecture, and the release that wrote them."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cujitfix.compiler import arguments
from cujitfix.compiler.code import Code
from cujitfix.errors import LinkError
from cujitfix.findings import Finding
from cujitfix.releases import Arch, Version, first_with_ptx, parse_arch, release_of_ir
from cujitfix.system.common import BinaryError, Reader, leading_version
from cujitfix.system.elf import Elf

MAX_INPUT_BYTES = 2 << 30
_ELF, _LTOIR, _FATBIN, _ARCHIVE, _COFF = (
    b"\x7fELF",
    b"\xedCN\x7f",
    b"\x50\xed\x55\xba\x01\0\x10\0",
    b"!<arch>\n",
    b"\x64\x86",
)
_EM_CUDA = 190
_FATBIN_LTOIR = 8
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


def unusable(name: str, reason: str) -> LinkError:
    fix = "Pass a Code, or the bytes or path of LTO-IR, PTX, a cubin, a fatbin, an object file or an archive."
    return LinkError([Finding("invalid-input", f"Link input {name} {reason}.", fix, {"input": name})])


def _reader(data: bytes) -> Reader:
    def read(offset: int, length: int) -> bytes:
        if offset + length > len(data):
            raise BinaryError("is truncated")
        return data[offset : offset + length]

    return read


def _fatbin_entries(data: bytes) -> Iterator[tuple[int, int]]:
    """Kind and architecture of each piece of device code in the fatbins within `data`."""
    start = data.find(_FATBIN)
    while start >= 0:
        position = start + 16
        end = position + int.from_bytes(data[start + 8 : position], "little")
        if end > len(data):
            raise BinaryError("is truncated")
        while position + 32 <= end:
            kind, header, payload, arch = struct.unpack_from("<H2xIQ12xI", data, position)
            position += header + payload
            if header < 32 or position > end:
                raise BinaryError("is damaged")
            yield kind, arch
        start = data.find(_FATBIN, end)


def _container(name: str, kind: str, data: bytes) -> Input:
    entries = list(_fatbin_entries(data))
    if not entries:
        raise BinaryError("holds no device code")
    archs = {arch for _, arch in entries}
    only_lto = any(kind == _FATBIN_LTOIR for kind, _ in entries) and not any(kind == 2 for kind, _ in entries)
    return Input(name, kind, data, parse_arch(archs.pop()) if len(archs) == 1 else None, needs_lto=only_lto)


def _cubin(name: str, data: bytes, elf: Elf) -> Input:
    if elf.abi_version < 8:  # the header holds the release, as 124 for 12.4
        arch = Arch(elf.flags & 0xFF, "a" if elf.flags & 0x800 else "")
        return Input(name, "cubin", data, arch, Version(divmod(elf.version, 10)))
    start, size = elf.section(".note.nv.tkinfo") or (0, 0)
    note = data[start : start + size]
    stated = re.search(rb"-arch (sm_\w{1,5})", note)
    arch = (parse_arch(stated[1].decode()) if stated else None) or Arch(elf.flags >> 8 & 0xFF)
    return Input(name, "cubin", data, arch, leading_version(note.partition(b"release ")[2][:16]))


def _ltoir(name: str, data: bytes) -> Input:
    if len(data) < 48:
        raise BinaryError("is truncated")
    number, first_option = struct.unpack_from("<H4xH", data, 26)
    return Input(
        name, "ltoir", data, Arch(number // 10, "a" if first_option == 0x20 else ""), release_of_ir(data[7]), True
    )


def identify(name: str, data: bytes) -> Input:
    """Raises BinaryError. nvJitLink trusts the sizes in its inputs, so a truncated one must not reach it."""
    if data.startswith(_LTOIR):
        return _ltoir(name, data)
    if data.startswith(_FATBIN):
        return _container(name, "fatbin", data)
    if data.startswith(_ARCHIVE):
        return _container(name, "archive", data)
    if data.startswith(_ELF):
        elf = Elf(_reader(data), len(data))
        elf.check_sections()
        return _cubin(name, data, elf) if elf.machine == _EM_CUDA else _container(name, "object", data)
    if data.startswith(_COFF):
        return _container(name, "object", data)
    text = arguments.decode_marked(data).rstrip(b"\0")
    if b"\0" not in text and (version := _PTX_VERSION.search(text)) and (target := _PTX_TARGET.search(text)):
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
    return Elf(_reader(item.data), len(item.data)).strong_definitions() if item.kind == "cubin" else set()
