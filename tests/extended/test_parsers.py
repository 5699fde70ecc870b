"""Our own parsers neither crash nor hang. HYPOTHESIS_PROFILE=long makes this a fuzzing run."""

import contextlib
import functools
import re
import struct
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cujitfix.catalog.parts import PARTS
from cujitfix.compiler.cache import includes
from cujitfix.compiler.cache.manifest import Unkeyable
from cujitfix.compiler.diagnostics import parse_diagnostics
from cujitfix.compiler.link import fatbin, inputs
from cujitfix.releases import Arch, Version, parse_arch
from cujitfix.system import elf, ldcache, pe
from cujitfix.system.common import MAX_TABLE_BYTES, BinaryError, exact_reader
from support import downloads
from support.machine import mock_driver

edits = st.lists(
    st.tuples(st.integers(0, 1 << 30), st.binary(min_size=1, max_size=8) | st.just(b"\xff" * 8)), max_size=6
)


def mutated(data, changes, hot_spots):
    """Edits land in the stretches that the parser reads."""
    data = bytearray(data)
    for number, patch in changes:
        spot = hot_spots[number % len(hot_spots)]
        position = spot[number // len(hot_spots) % len(spot)]
        data[position : position + len(patch)] = patch
    return bytes(data)


def reader_of(data):
    def read(offset, length):
        if min(offset, length) < 0 or offset + length > len(data):
            raise BinaryError("is truncated")
        return data[offset : offset + length]

    return read


@contextlib.contextmanager
def refused_or_read_quickly(*allowed):
    start = time.process_time()
    with contextlib.suppress(*allowed):
        yield
    assert time.process_time() - start < 2


@functools.cache
def small_dll():
    """NVIDIA's real headers and version resource, without the code between them."""
    real = next(downloads.unpacked(downloads.nvjitlink("13.1"), windows=True).rglob("*.dll")).read_bytes()
    head, start = bytearray(real[:1024]), real.index("FileDescription".encode("utf-16-le"))
    table = head.index(b".text\0")
    for row in range(
        table, table + 40 * struct.unpack_from("<H", head, struct.unpack_from("<I", head, 60)[0] + 6)[0], 40
    ):
        struct.pack_into("<II", head, row + 16, 200, 1024)
    return bytes(head) + real[start : start + 200]


def read_dll(data):
    return pe.Dll(reader_of(data), len(data)).described_version()


def test_the_samples_parse():
    assert read_dll(small_dll()) == (13, 1, 80)
    data = (mock_driver() / "libcuda.so.1").read_bytes()
    library = elf.SharedObject(reader_of(data), len(data))
    assert library.texts(elf.DT_SONAME) == ["libcuda.so.1"] and [name for name, _ in library.slots("getenv")] == [
        "getenv"
    ]
    assert library.constant_after(b"Mock ").startswith(b"GPU") and "cuInit" in library.strong_definitions()


@given(edits, st.none() | st.integers(0, 20_000))
def test_elf(changes, length):
    whole = (mock_driver() / "libcuda.so.1").read_bytes()
    dynamic = elf.Elf(reader_of(whole), len(whole)).section(".dynamic")
    spots = [
        range(64),
        range(64, 600),
        range(600, 3000),
        range(dynamic[0], sum(dynamic)),
        range(len(whole) - 1900, len(whole) - 8),
    ]
    data = mutated(whole, changes, spots)[:length]
    for use in (
        lambda library: [library.texts(tag) for tag in (elf.DT_SONAME, elf.DT_NEEDED)],
        lambda library: (list(library.slots("")), library.read_only_after_loading()),
        lambda library: library.constant_after(b"Mock"),
        lambda library: (library.strong_definitions(), library.check_sections()),
    ):
        with refused_or_read_quickly(BinaryError):
            use(elf.SharedObject(reader_of(data), len(data)))


@given(edits, st.none() | st.integers(0, 1300))
def test_pe(changes, length):
    with refused_or_read_quickly(BinaryError):
        version = read_dll(mutated(small_dll(), changes, [range(56, 64), range(64, 1024), range(1024, 1200)])[:length])
        assert version is None or len(version) > 1


@functools.cache
def linked_dll():
    """A whole DLL, and the stretch of it that holds its imports."""
    data = (mock_driver("x86_64-w64-mingw32-gcc", ("nvcuda.dll", "nvml.dll")) / "nvcuda.dll").read_bytes()
    length, offset = struct.unpack_from("<II", data, data.index(b".idata\0") + 16)
    return data, range(offset, offset + length)


def imports_of(data):
    return pe.Dll(reader_of(data), len(data)).imports()


def test_pe_imports_are_read_and_a_table_without_an_end_is_cut_short():
    whole, table = linked_dll()
    assert {"KERNEL32.dll", "msvcrt.dll"} <= set(imports_of(whole))
    endless = (whole[table.start :][:20] * len(table))[: len(table)]
    assert len(imports_of(whole[: table.start] + endless + whole[table.stop :])) == len(table) // 20
    with pytest.raises(BinaryError, match="truncated"):
        imports_of(whole[: table.start + 30])


@given(edits, st.none() | st.integers(0, 100_000))
def test_pe_imports(changes, length):
    whole, table = linked_dll()
    header = struct.unpack_from("<I", whole, 60)[0]
    spots = [range(header, header + 24), range(header + 144, header + 152), range(header, 1024), table[:80], table]
    with refused_or_read_quickly(BinaryError):
        names = imports_of(mutated(whole, changes, spots)[:length])
        assert len(names) <= 512 and all(len(name) <= 260 and "\0" not in name for name in names)


@given(st.lists(st.binary(max_size=30) | st.sampled_from([b"/libnv", b"\0", b"/usr/lib"])))
def test_loader_cache(pieces):
    cache = b"".join(pieces) + b"\0/opt/x/libnvrtc.so.12\0"
    found = ldcache.libraries(cache, ["libnv"])
    assert "/opt/x/libnvrtc.so.12" in found and all(folder.startswith("/") and "\0" not in folder for folder in found)


@given(
    st.sampled_from(
        [
            b"",
            b"\x7fELF\2\1",
            b"\xedCN\x7f",
            fatbin.MAGIC,
            b"!<arch>\n" + fatbin.MAGIC,
            b".version 8.0\n.target sm_80\n",
        ]
    ),
    st.binary(max_size=200),
)
def test_link_inputs(magic, rest):
    with refused_or_read_quickly(BinaryError):
        assert all(inputs.strong_definitions(inputs.identify("x", magic + rest)))


PIECES = [
    "#",
    "include ",
    "define ",
    "if ",
    "A",
    "B",
    "(",
    ")",
    ",",
    "<",
    ">",
    '"',
    "/*",
    "*/",
    "//",
    "\\",
    "\n",
    "\n#",
    " ",
    "__has_include",
    "x.h",
]


@given(st.lists(st.sampled_from(PIECES), max_size=60))
def test_directives(pieces):
    with refused_or_read_quickly(Unkeyable):
        assert includes.scan([("/absent/k.cu", "".join(pieces).encode())], [], []).holds()


@given(st.text())
def test_small_texts(text):
    assert isinstance(parse_arch(text), Arch | None) and isinstance(Version.parse(text), Version | None)
    assert all(
        item.severity in ("error", "warning", "remark", "note") for item in parse_diagnostics(f"a.cu(1): error: {text}")
    )
    assert PARTS["nvrtc"].version_in(f"libnvrtc.so{text}") is None or re.fullmatch(r"(\.[0-9]+)+", text)


@pytest.mark.parametrize(
    "text",
    [
        "#" * 200_000,
        "# /*" * 50_000,
        "#if a /*\n" * 30_000,
        "#define A " + "__has_include(" * 9000,
        "#define A A A\n#include A",
    ],
    ids=len,
)
def test_awkward_sources_are_scanned_quickly(text):
    with refused_or_read_quickly(Unkeyable):
        includes.scan([("k.cu", text.encode())], [], [])


def test_input_past_a_limit_is_refused_without_being_read(tmp_path):
    path = tmp_path / "huge"
    with path.open("wb") as file:
        file.truncate(inputs.MAX_INPUT_BYTES + 1)
    with refused_or_read_quickly(), path.open("rb") as file:
        assert ldcache.read_cache(str(path)) == b""
        with pytest.raises(BinaryError, match="64 MiB"):
            exact_reader(file.fileno(), inputs.MAX_INPUT_BYTES)(0, MAX_TABLE_BYTES + 1)
        with pytest.raises(Exception, match="larger than 2 GiB"):
            inputs.read_inputs([path])
        with pytest.raises(Unkeyable):
            includes.scan([("k.cu", b'#include "%s"' % bytes(path))], [], [])
