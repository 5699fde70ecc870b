"""Reads the ELF files that hold device code. Damage raises BinaryError."""

import struct

from cujitfix.system.common import BinaryError
from cujitfix.system.elf import Elf

MAGIC = b"\x7fELF"
_EM_CUDA = 190
_SYMBOL = struct.Struct("<IBBH16x")
_GLOBAL_FUNCTION, _IS_KERNEL = 0x12, 0x10


class Cubin(Elf):
    """Also opens a host object file, for which `is_device_code` is false."""

    def __init__(self, data: bytes) -> None:
        def read(offset: int, length: int) -> bytes:
            if offset + length > len(data):
                raise BinaryError("is truncated")
            return data[offset : offset + length]

        super().__init__(read, len(data))
        self.is_device_code = self.machine == _EM_CUDA

    def check(self) -> None:
        """nvJitLink takes a table of sections that was wiped for a file without code, and reports success."""
        self.check_sections()
        wiped = any(not kind for _, kind, *_ in self._sections()[1:])
        if self.is_device_code and (wiped or not self.contents(".symtab")):
            raise BinaryError("is damaged")

    def kernels(self) -> set[str]:
        """Those that other code can see."""
        table, names = self.contents(".symtab"), self.contents(".strtab")
        return {
            names[name : names.find(b"\0", name)].decode("utf-8", "replace")
            for name, info, other, section in _SYMBOL.iter_unpack(table[: len(table) // _SYMBOL.size * _SYMBOL.size])
            if info == _GLOBAL_FUNCTION and other & _IS_KERNEL and section
        }
