"""Reads 64-bit Windows DLLs without loading them. Damage raises BinaryError."""

import struct
from collections.abc import Iterator
from itertools import islice

from cujitfix.releases import Version
from cujitfix.system.common import BinaryError, Reader, Symbols, leading_version

_MAX_SECTIONS = 96
_MAX_RESOURCE_BYTES = 1 << 20
_EXPORTS_FIELD, _IMPORTS_FIELD, _IMPORT, _MAX_IMPORTS = 112, 120, struct.Struct("<I8xII"), 512
_MAX_NAME, _MAX_SYMBOLS, _MAX_EXPORT_BYTES = 4096, 1 << 16, 64 << 20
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

    def _text(self, address: int) -> str:
        return self._at(address, _MAX_NAME).partition(b"\0")[0].decode("ascii", "replace")

    def _directory(self, field: int) -> tuple[int, int]:
        """Address and size."""
        entry = self._read(*self._optional_header)[field:][:8]
        return int.from_bytes(entry[:4], "little"), int.from_bytes(entry[4:], "little")

    def _imports(self) -> Iterator[tuple[int, int]]:
        """The addresses of each DLL's name, and of the table of what is taken from it."""
        table = self._at(self._directory(_IMPORTS_FIELD)[0], _IMPORT.size * _MAX_IMPORTS)
        for lookups, name, slots in _IMPORT.iter_unpack(table[: len(table) - len(table) % _IMPORT.size]):
            if not name:
                break
            yield name, lookups or slots

    def imports(self) -> list[str]:
        """The DLLs that the loader must find for it."""
        return [self._text(name) for name, _ in self._imports()]

    def _imported_names(self) -> Iterator[str]:
        for _, address in self._imports():
            table = self._at(address, 8 * _MAX_SYMBOLS)
            for (entry,) in struct.iter_unpack("<q", table[: len(table) & -8]):
                if not entry:
                    break
                if entry > 0:  # or it is imported by number
                    yield self._text(entry + 2)

    def _exported_names(self) -> Iterator[str]:
        address, size = self._directory(_EXPORTS_FIELD)
        exports = self._at(address, min(size, _MAX_EXPORT_BYTES))
        count, names = struct.unpack_from("<I4xI", exports, 24) if len(exports) >= 40 else (0, 0)
        table = self._at(names, 4 * min(count, _MAX_SYMBOLS))
        for (name,) in struct.iter_unpack("<I", table[: len(table) & -4]):
            start = name - address  # linkers put the names in the directory itself
            end = exports.find(b"\0", start, start + _MAX_NAME) if start >= 0 else -1
            yield exports[start:end].decode("ascii", "replace") if end >= 0 else self._text(name)

    def dynamic_symbols(self) -> Symbols:
        return Symbols(frozenset(self._exported_names()), frozenset(islice(self._imported_names(), _MAX_SYMBOLS)))

    def has_section(self, name: str) -> bool:
        return any(row[0].rstrip(b"\0") == name.encode()[:8] for row in self._sections)

    def described_version(self) -> Version | None:
        """NVIDIA puts the real version at the end of FileDescription. FileVersion is the same in every release."""
        for name, _, length, offset in self._sections:
            if name.rstrip(b"\0") == b".rsrc":
                value = self._read(offset, min(length, _MAX_RESOURCE_BYTES)).partition(_DESCRIPTION)[2][:512]
                text = value.decode("utf-16-le", "replace").lstrip("\0").partition("\0")[0]
                return leading_version(text.rpartition("Version ")[2].encode("ascii", "replace"))
        return None
