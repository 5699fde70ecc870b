"""Reads and writes fatbins: containers of device code for several architectures.

The layout is that of NVIDIA's nvFatbin library, which few environments have. A test compares the two byte for byte.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cujitfix.compiler.link.cubin import Cubin
from cujitfix.releases import Arch
from cujitfix.system.common import BinaryError

MAGIC = b"\x50\xed\x55\xba\x01\0\x10\0"
CUBIN, LTOIR = 2, 8
# Kind, a constant, the sizes of this header and of the code, where the header's further fields begin, the code's
# version, its architecture, and flags.
_ENTRY = struct.Struct("<HHIQ4xIHHI8xQ16x")
_SHORTEST_HEADER = 48
_SUFFIX_FLAGS = {"a": 0x100000, "f": 0x200000}
_PLAIN_FLAGS = 0x11  # 64-bit code, made on Linux
_FIRST_WITH_NOTES, _BLACKWELL_FLAG = 100, 0x1000000


class Entry(NamedTuple):
    kind: int
    arch: Arch
    code: bytes  # may be compressed

    def serves(self, target: Arch) -> bool:
        same_major = self.arch.number // 10 == target.number // 10
        if self.arch.suffix == "a":
            return self.arch.number == target.number
        return self.arch.number <= target.number and (same_major or (self.kind != CUBIN and not self.arch.suffix))


def entries_in(data: bytes) -> Iterator[Entry]:
    """Each piece of device code in the fatbins within `data`. Raises BinaryError."""
    start = data.find(MAGIC)
    while start >= 0:
        position = start + 16
        end = position + int.from_bytes(data[start + 8 : position], "little")
        if end > len(data):
            raise BinaryError("is truncated")
        while position + _SHORTEST_HEADER <= end:
            kind, header, size, number, flags = struct.unpack_from("<H2xIQ12xI8xQ", data, position)
            position += header + size
            if header < _SHORTEST_HEADER or position > end:
                raise BinaryError("is damaged")
            suffix = next((suffix for suffix, flag in _SUFFIX_FLAGS.items() if flags & flag), "")
            yield Entry(kind, Arch(number, suffix), data[position - size : position])
        start = data.find(MAGIC, end)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def _entry(arch: Arch, data: bytes) -> bytes:
    cubin, code, more = Cubin(data), _padded(data), b""
    flags = _PLAIN_FLAGS | _SUFFIX_FLAGS.get(arch.suffix, 0)
    if arch.number >= _FIRST_WITH_NOTES:
        flags |= _BLACKWELL_FLAG
        if notes := cubin.contents(".nv.compat"):  # tells the driver which other GPUs can run it
            more = _padded(struct.pack("<II", _ENTRY.size + 8, len(notes)) + b"\0" + notes)
    sizes = (_ENTRY.size + len(more), len(code), _ENTRY.size if more else 0)
    return _ENTRY.pack(CUBIN, 0x101, *sizes, cubin.abi_version, 1, arch.number, flags) + more + code


def pack(cubins: Iterable[tuple[Arch, bytes]]) -> bytes:
    body = b"".join(_entry(arch, data) for arch, data in cubins)
    return MAGIC + struct.pack("<Q", len(body)) + body
