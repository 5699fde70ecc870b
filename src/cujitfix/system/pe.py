"""Reads 64-bit Windows DLLs without loading them. Damage raises BinaryError."""

import struct

from cujitfix.releases import Version
from cujitfix.system.common import BinaryError, Reader, leading_version

_MAX_SECTIONS = 96
_MAX_RESOURCE_BYTES = 1 << 20
_IMPORTS_FIELD, _IMPORT, _MAX_IMPORTS, _MAX_NAME = 120, struct.Struct("<12xI4x"), 512, 260
_DESCRIPTION = "FileDescription".encode("utf-16-le")


class Dll:
    def __init__(self, read: Reader, size: int) -> None:
        self._read = read
        stub = read(0, 64)
        if stub[:2] != b"MZ":
            raise BinaryError("is not a DLL")
        start = int.from_bytes(stub[60:], "little")
        signature, self.machine, count, optional_size = struct.unpack("<4sHH12xH2x", read(start, 24))
        if signature != b"PE\0\0" or count > _MAX_SECTIONS:
            raise BinaryError("is not a DLL")
        self._optional_header = (start + 24, optional_size)
        # Name, address, size in the file, file offset.
        self._sections = list(struct.iter_unpack("<8s4xIII16x", read(start + 24 + optional_size, 40 * count)))
        if any(offset + length > size for _, _, length, offset in self._sections):
            raise BinaryError("is truncated")

    def _at(self, address: int, most: int) -> bytes:
        for _, start, length, offset in self._sections:
            if start <= address < start + length:
                return self._read(offset + address - start, min(most, start + length - address))
        return b""

    def imports(self) -> list[str]:
        """The DLLs that the loader must find for it."""
        address = int.from_bytes(self._read(*self._optional_header)[_IMPORTS_FIELD:][:4], "little")
        table, names = self._at(address, _IMPORT.size * _MAX_IMPORTS), []
        for (name,) in _IMPORT.iter_unpack(table[: len(table) - len(table) % _IMPORT.size]):
            if not name:
                break
            names.append(self._at(name, _MAX_NAME).partition(b"\0")[0].decode("ascii", "replace"))
        return names

    def described_version(self) -> Version | None:
        """NVIDIA puts the real version at the end of FileDescription. FileVersion is the same in every release."""
        for name, _, length, offset in self._sections:
            if name.rstrip(b"\0") == b".rsrc":
                value = self._read(offset, min(length, _MAX_RESOURCE_BYTES)).partition(_DESCRIPTION)[2][:512]
                text = value.decode("utf-16-le", "replace").lstrip("\0").partition("\0")[0]
                return leading_version(text.rpartition("Version ")[2].encode("ascii", "replace"))
        return None
