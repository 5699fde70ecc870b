"""Reads 64-bit little-endian ELF files without loading them. Damage raises BinaryError."""

import struct
from collections.abc import Iterator, Sequence

from cujitfix.system.common import BinaryError, Reader, Symbols

MACHINES = {"x86_64": 62, "aarch64": 183, "ppc64le": 21}
DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH = 1, 14, 15, 29
_DT_PLTRELSZ, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_STRSZ, _DT_JMPREL = 2, 5, 6, 7, 8, 10, 23
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_RELRO = 1, 2, 0x6474E552
_DT_HASH, _DT_SYMENT, _PT_GNU_STACK, _ET_DYN, _READ_WRITE = 4, 11, 0x6474E551, 3, 6
_SHT_SYMTAB, _SHT_NOBITS, _SHT_DYNSYM, _STB_GLOBAL = 2, 8, 11, 1
_GLOBAL_FUNCTION = 0x12
_SYMBOL = struct.Struct("<IBBHQQ")
_MAX_HEADERS = 256
_MAX_NAME = 4096
_MAX_SEARCH_BYTES = 256 << 20
_CHUNK = 256 << 10


def _text_at(table: bytes, offset: int) -> str:
    end = table.find(b"\0", offset, offset + _MAX_NAME)
    return table[offset : offset + _MAX_NAME if end < 0 else end].decode("utf-8", "surrogateescape")


class Elf:
    def __init__(self, read: Reader, size: int) -> None:
        self._read, self._size = read, size
        header = read(0, 64)
        if header[:4] != b"\x7fELF":
            raise BinaryError("is not an ELF library")
        if header[4:6] != b"\2\1":
            raise BinaryError("is built for another processor")
        self.abi_version = header[8]
        self.machine, self.version, _, self._segments_at, self._sections_at, self.flags = struct.unpack_from(
            "<HIQQQI", header, 18
        )
        self._segment_count, _, self._section_count, self._names_section = struct.unpack_from("<HHHH", header, 56)

    def segments(self, kind: int) -> list[tuple[int, int, int, int]]:
        """File offset, address, file size and memory size of each segment of one kind."""
        if self._segment_count > _MAX_HEADERS:
            raise BinaryError(f"is damaged: it claims more than {_MAX_HEADERS} segments")
        rows = struct.iter_unpack("<IIQQQQQQ", self._read(self._segments_at, 56 * self._segment_count))
        return [(row[2], row[3], row[5], row[6]) for row in rows if row[0] == kind]

    def read_only_after_loading(self) -> list[range]:
        return [range(address, address + size) for _, address, _, size in self.segments(_PT_GNU_RELRO)]

    def section(self, name: str) -> tuple[int, int] | None:
        """File offset and size."""
        sections = self._sections()
        if self._names_section >= len(sections):
            return None
        names = self._read(*sections[self._names_section][4:6])
        return next(((row[4], row[5]) for row in sections if _text_at(names, row[0]) == name), None)

    def contents(self, section: str) -> bytes:
        return self._read(*self.section(section) or (0, 0))

    def check_sections(self) -> None:
        # Device code has kinds of section of its own, some of which take no room in the file either.
        if any(row[1] < _SHT_NOBITS and row[4] + row[5] > self._size for row in self._sections()):
            raise BinaryError("is truncated")

    def constant_after(self, marker: bytes) -> bytes:
        """The 32 bytes that follow the first `marker` in the read-only data, or nothing."""
        start, size = self.section(".rodata") or (0, 0)
        for offset in range(0, min(size, _MAX_SEARCH_BYTES), _CHUNK):
            chunk = self._read(start + offset, min(_CHUNK + len(marker) + 32, size - offset))
            if 0 <= (found := chunk.find(marker)) < _CHUNK:
                return chunk[found + len(marker) :][:32]
        return b""

    def _symbols(self, kind: int) -> Iterator[tuple[str, int, int]]:
        """The name, binding and section of each."""
        sections = self._sections()
        for table in [row for row in sections if row[1] == kind and row[6] < len(sections)][:1]:
            names = self._read(*sections[table[6]][4:6])
            rows = _SYMBOL.iter_unpack(self._read(table[4], table[5] - table[5] % _SYMBOL.size))
            yield from ((_text_at(names, name), info >> 4, index) for name, info, _, index, _, _ in rows)

    def strong_definitions(self) -> set[str]:
        symbols = self._symbols(_SHT_SYMTAB)
        return {name for name, binding, index in symbols if binding == _STB_GLOBAL and 0 < index < 0xFF00}

    def dynamic_symbols(self) -> Symbols:
        symbols = list(self._symbols(_SHT_DYNSYM))
        return Symbols(
            defined=frozenset(name for name, _, index in symbols if index),
            wanted=frozenset(name for name, binding, index in symbols if binding == _STB_GLOBAL and not index),
        )

    def _sections(self) -> list[tuple[int, ...]]:
        return list(struct.iter_unpack("<IIQQQQIIQQ", self._read(self._sections_at, 64 * self._section_count)))


class SharedObject(Elf):
    """Also checks that all that the loader would map is there: mapping a truncated file kills the process."""

    def __init__(self, read: Reader, size: int) -> None:
        super().__init__(read, size)
        self._loads = self.segments(_PT_LOAD)
        if any(offset + length > size for offset, _, length, _ in self._loads):
            raise BinaryError("is truncated")
        dynamic = self.segments(_PT_DYNAMIC)
        if not dynamic:
            raise BinaryError("is not a shared library")
        offset, _, length, _ = dynamic[0]
        self._entries: list[tuple[int, int]] = list(struct.iter_unpack("<qQ", read(offset, min(length, 1 << 16) & -16)))
        self._tags = dict(self._entries)
        if _DT_STRTAB not in self._tags:
            raise BinaryError("is damaged: it has no string table")
        self._strings_size = self._tags.get(_DT_STRSZ, 0)

    @property
    def strings(self) -> bytes:
        """Megabytes, in a large library."""
        return self._at(self._tags[_DT_STRTAB], self._strings_size)

    def _text(self, offset: int) -> str:
        return _text_at(
            self._at(self._tags[_DT_STRTAB] + offset, max(0, min(_MAX_NAME, self._strings_size - offset))), 0
        )

    def texts(self, tag: int) -> list[str]:
        return [self._text(value) for entry, value in self._entries if entry == tag]

    def slots(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Name and address of each slot that the loader fills with an imported symbol that starts with `prefix`."""
        names: dict[int, str] = {0: ""}
        for start, size in ((_DT_JMPREL, _DT_PLTRELSZ), (_DT_RELA, _DT_RELASZ)):
            table = self._at(self._tags[start], self._tags.get(size, 0) // 24 * 24) if start in self._tags else b""
            for address, _, symbol, _ in struct.iter_unpack("<QIIq", table):
                if symbol not in names:
                    row = _SYMBOL.unpack(self._at(self._tags.get(_DT_SYMTAB, 0) + symbol * _SYMBOL.size, _SYMBOL.size))
                    names[symbol] = self._text(row[0]) if row[3] == 0 else ""
                if names[symbol].startswith(prefix):
                    yield names[symbol], address

    def _at(self, address: int, length: int) -> bytes:
        for offset, start, size, _ in self._loads:
            if start <= address <= start + size - length:
                return self._read(offset + address - start, length)
        raise BinaryError("is damaged: a table lies outside its segments")


def forwarding_library(soname: str, needed: str, machine: int) -> bytes:
    """A library with no code of its own. Symbols that are asked of it are found in the one that it needs."""
    strings = f"\0{soname}\0{needed}\0".encode()
    hashes = 64 + 3 * 56
    symbols = hashes + 16
    dynamic = symbols + _SYMBOL.size
    text = dynamic + 8 * 16
    size = text + len(strings)
    tags = [
        *((DT_SONAME, 1), (DT_NEEDED, len(soname) + 2), (_DT_HASH, hashes), (_DT_SYMTAB, symbols)),
        *((_DT_SYMENT, _SYMBOL.size), (_DT_STRTAB, text), (_DT_STRSZ, len(strings)), (0, 0)),
    ]

    def segment(kind: int, start: int, length: int, alignment: int) -> bytes:
        return struct.pack("<IIQQQQQQ", kind, _READ_WRITE, start, start, start, length, length, alignment)

    return b"".join([
        struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", _ET_DYN, machine, 1, 0, 64, 0, 0, 64, 56, 3, 64, 0, 0),
        segment(_PT_LOAD, 0, size, 1 << 16),
        segment(_PT_DYNAMIC, dynamic, text - dynamic, 8),
        segment(_PT_GNU_STACK, 0, 0, 16),  # without this the loader would make the stack executable
        struct.pack("<IIII", 1, 1, 0, 0),  # a hash table with one empty bucket
        bytes(_SYMBOL.size),
        *(struct.pack("<qQ", *tag) for tag in tags),
        strings,
    ])  # fmt: skip


def library_to_link_with(soname: str, functions: Sequence[str], machine: int) -> bytes:
    """Only what a linker reads: it has sections and no segments, so the loader refuses it."""
    titles = (".text", ".dynsym", ".dynstr", ".dynamic")
    offsets, strings = {}, b"\0"
    for name in (soname, *titles, *functions):
        offsets[name] = len(strings)
        strings += name.encode() + b"\0"
    symbols = bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(offsets[name], _GLOBAL_FUNCTION, 0, 1, 64, 0) for name in functions
    )
    dynamic = struct.pack("<qQqQ", DT_SONAME, offsets[soname], 0, 0)
    # Kind, flags, contents, the linked section, the first global symbol, and the size of an entry.
    sections = [
        (1, 6, bytes(8), 0, 0, 0),
        (_SHT_DYNSYM, 2, symbols, 3, 1, _SYMBOL.size),
        (3, 2, strings, 0, 0, 0),
        (6, 3, dynamic, 3, 0, 16),
    ]
    body, table = b"", bytes(64)
    for title, (kind, flags, data, link, first, entry) in zip(titles, sections, strict=True):
        start = 64 + len(body)
        table += struct.pack("<IIQQQQIIQQ", offsets[title], kind, flags, start, start, len(data), link, first, 8, entry)
        body += data + bytes(-len(data) % 8)
    fields = (_ET_DYN, machine, 1, 0, 0, 64 + len(body), 0, 64, 56, 0, 64, len(titles) + 1, 3)
    return struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", *fields) + body + table
