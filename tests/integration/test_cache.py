"""The cache is never stale, and trouble with it only costs time."""

import json
import os
import subprocess
import time

import pytest

from support.downloads import nvjitlink, nvrtc, pair
from support.machine import PRELUDE, replace

# `value` compiles a kernel that stores VALUE, and gives that number and whether NVRTC really ran.
HELPERS = """
import cujitfix, re, pathlib
from cujitfix.compiler import native
runs = []
def counted(method):
    def call(*arguments): runs.append(1); return method(*arguments)
    return call
native.Nvrtc.compile, native.NvJitLink.link = counted(native.Nvrtc.compile), counted(native.NvJitLink.link)
def ran(call, *arguments, **options):
    runs.clear()
    return call(*arguments, **options), bool(runs)
def value(top, **options):
    code, fresh = ran(cujitfix.compile, top + "\\n__global__ void k(int *x) { *x = VALUE; }", output="ptx", arch=80, **options)
    return [int(re.search(rb", (\\d{4});", code.data)[1]), fresh]
def write(path, text):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(path).write_text(text)
"""
OLD, NEW = "#define VALUE 1111\n", "#define VALUE 2222\n"
FOLDERS = {"include_dirs": ["first", "second"]}
CHOICE = f"\n{NEW}#else\n{OLD}#endif"
WRAPPER = "#define HAS_INCLUDE(name) __has_include(name)\n"

# The top of the source; compile()'s arguments; files that are there at first; the file that then gets NEW.
STALE = {
    "edited": ("#include <x.h>", FOLDERS, {"second/x.h": OLD}, "second/x.h"),
    "nested": (
        "#include <a.h>",
        FOLDERS,
        {"first/a.h": '#include "deep/b.h"', "first/deep/b.h": '#include "../../up/x.h"', "up/x.h": OLD},
        "up/x.h",
    ),
    "shadowed": ("#include <x.h>", FOLDERS, {"second/x.h": OLD}, "first/x.h"),
    "shadowed in a new folder": (
        "#include <sub/x.h>",
        FOLDERS,
        {"first/other.h": "", "second/sub/x.h": OLD},
        "first/sub/x.h",
    ),
    "shadowed beside its includer": (
        "#include <d/a.h>",
        FOLDERS,
        {"first/d/a.h": '#include "x.h"', "second/x.h": OLD},
        "first/d/x.h",
    ),
    "beside the source": ('#include "x.h"', {"name": "src/k.cu"}, {"src/x.h": OLD}, "src/x.h"),
    "from an in-memory header": (
        '#include "m.h"',
        {**FOLDERS, "headers": {"m.h": "#include <x.h>"}},
        {"first/x.h": OLD},
        "first/x.h",
    ),
    "macro-named": ("#define H <x.h>\n#define G H\n#include G", FOLDERS, {"first/x.h": OLD}, "first/x.h"),
    "macro defined later on": (
        "#include <a.h>\n#include H",
        FOLDERS,
        {"first/a.h": '#define H "x.h"', "second/x.h": OLD},
        "second/x.h",
    ),
    "macro within a name": (
        "#define D sub\n#define H(n) <D/n>\n#include H(x.h)",
        FOLDERS,
        {"first/sub/x.h": OLD},
        "first/sub/x.h",
    ),
    "macro from an option": ("#include H", {"options": ["-DH=<x.h>", "-Ifirst"]}, {"first/x.h": OLD}, "first/x.h"),
    "pre-included": ("", {"options": ["--pre-include=x.h", "--include-path=first"]}, {"first/x.h": OLD}, "first/x.h"),
    "option in two words": ("#include <x.h>", {"options": ["-I", "first"]}, {"first/x.h": OLD}, "first/x.h"),
    "has_include": ("#if __has_include(<x.h>)\n#define VALUE 2222\n#else\n" + OLD + "#endif", FOLDERS, {}, "first/x.h"),
    "a comment in has_include": ('#if __has_include /* optional */ ("x.h")' + CHOICE, {}, {}, "x.h"),
    "has_include in code": ('constexpr int VALUE = __has_include("x.h") ? 2222 : 1111;', {}, {}, "x.h"),
    "has_include behind its like": (WRAPPER + '#if HAS_INCLUDE("x.h")' + CHOICE, {}, {}, "x.h"),
    "beside a standard header": ("#include <stdio.h>\n#ifndef VALUE\n" + OLD + "#endif", FOLDERS, {}, "first/stdio.h"),
    "after a backslash and a blank": ('// c:\\ \n#include "x.h"', {}, {"x.h": OLD}, "x.h"),
    "after a trigraph": ('// what??/\n#include "x.h"', {}, {"x.h": OLD}, "x.h"),
    "with an implied suffix": ("#include <x>", FOLDERS, {"first/x.stdh": OLD}, "first/x.stdh"),
    "include_next": ("#include <x.h>", FOLDERS, {"first/x.h": "#include_next <x.h>", "second/x.h": OLD}, "second/x.h"),
    "disguised": ("/* a\n */ %: /* b */ inc\\\nlude /* c */ <x.h> // d", FOLDERS, {"first/x.h": OLD}, "first/x.h"),
    "after a string like a comment": (
        '#define S "/*"\n#include <x.h>\n// */',
        FOLDERS,
        {"first/x.h": OLD},
        "first/x.h",
    ),
}
UNKEYABLE = {
    "stringized": ("#define S(n) #n\n#include S(x.h)", FOLDERS),
    "wrapped has_include": ("#define HAS(n) __has_include(n)\n#if HAS(<y.h>)\n#endif\n#include <x.h>", FOLDERS),
    "predefined macro": ("#define H <__CUDA_ARCH__.h>\n#if __has_include(H)\n#endif\n#include <x.h>", FOLDERS),
    "the clock": ("#include <x.h>\n__device__ char when[] = __TIME__;", FOLDERS),
    "the clock between escaped quotes": (
        '#include <x.h>\n#define S "at \\"" __TIME__ "\\""\n__device__ char s[] = S;',
        FOLDERS,
    ),
    "the clock after a quote as a character": (
        "#include <x.h>\n__device__ char q = '\"', s[] = __TIME__, r = '\"';",
        FOLDERS,
    ),
    "the clock, pasted": ("#include <x.h>\n#define P(a, b) a##b\n__device__ char s[] = P(__TI, ME__);", FOLDERS),
    "an alias of has_include": (WRAPPER + '#define T HAS_INCLUDE\n#if T("y.h")\n#endif\n#include <x.h>', FOLDERS),
    "has_include as an argument": (
        WRAPPER + '#define A(f) f("y.h")\n#if A(HAS_INCLUDE)\n#endif\n#include <x.h>',
        FOLDERS,
    ),
    "has_include of a second parameter": ("#define HAS_INCLUDE(a, b) __has_include(b)\n#include <x.h>", FOLDERS),
    "an option that writes a file": ("#include <x.h>", {**FOLDERS, "options": ["--time=times.csv"]}),
    "turned off": ("#include <x.h>", {**FOLDERS, "cache": False}),
}


@pytest.fixture
def cached(machine):
    machine.install(*pair("12.4"))
    return lambda script, **variables: machine.value(HELPERS + script, **variables)


def entries(machine):
    return [path for path in (machine.home / ".cache/cujitfix/cache/v1").iterdir() if path.name != "ledger"]


@pytest.mark.parametrize("case", STALE)
def test_each_way_to_go_stale(cached, case):
    top, options, files, changed = STALE[case]
    call = f"value({top!r}, **{options!r})"
    assert cached(f"for item in {files!r}.items(): write(*item)\nshow([{call}, {call}])") == [
        [1111, True],
        [1111, False],
    ]
    # From the disk, then from memory after the change, then from the disk again.
    assert cached(f"show([{call}, write({changed!r}, {NEW!r}), {call}])") == [[1111, False], None, [2222, True]]
    assert cached(f"show({call})") == [2222, False]


@pytest.mark.parametrize("case", UNKEYABLE)
def test_what_cannot_be_keyed_is_not_cached(cached, case):
    call = "value({!r}, **{!r})".format(*UNKEYABLE[case])
    assert cached(f"write('first/x.h', {OLD!r})\nshow([{call}, {call}])") == [[1111, True]] * 2


def test_a_variable_that_steers_the_compiler_turns_it_off(machine):
    script = """
        import cujitfix
        source = KERNEL.replace("1", "x[1] * x[2]")
        show([cujitfix.compile(source, output="ptx", arch=80, cache=cache).data.decode() for cache in (True, False)])
    """
    usual, steered = machine.install(nvrtc("13.0")).value(script), machine.value(script, NV_NVVM_VERSION="nvvm-latest")
    assert steered[0] == steered[1] != usual[1] and machine.value(script) == usual


def test_sources_that_differ_in_the_macro_that_names_a_header_depend_on_their_own(cached):
    script = f"""
for name in "ab": write(name + ".h", {OLD!r})
def both(): return [value(f'#define H "{{name}}.h"\\n#define G H\\n#include G') for name in "ab"]
show([both(), write("b.h", {NEW!r}), both()][::2])
"""
    assert cached(script) == [[[1111, True]] * 2, [[1111, False], [2222, True]]]


def test_an_edit_that_keeps_size_and_time_is_seen(cached, machine):
    header = machine.cwd / "x.h"
    header.write_text(OLD)
    time.sleep(3.1)  # until its times are trusted
    assert cached("show(value('#include \"x.h\"'))") == [1111, True]
    before = header.stat()
    header.write_text(NEW)
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached("show(value('#include \"x.h\"'))") == [2222, True]
    header.touch()
    assert cached("show(value('#include \"x.h\"'))") == [2222, False]


def test_an_edit_during_the_compile_is_not_cached(cached):
    script = f"""
write("x.h", {OLD!r})
real = native.Nvrtc.compile
def edited_meanwhile(*arguments):
    write("x.h", {NEW!r}); result = real(*arguments); write("x.h", {OLD!r})
    return result
native.Nvrtc.compile = edited_meanwhile
value('#include "x.h"')
native.Nvrtc.compile = real
show(value('#include "x.h"'))
"""
    assert cached(script) == [1111, True]


def test_every_argument_is_in_the_key(cached):
    script = """
source = "template <class T> __global__ void k() {}"
base = {"arch": 80, "headers": {"a.h": ""}}
changes = [{}, {"arch": 89}, {"output": "ptx"}, {"options": ["-DA"]}, {"options": ["-DB"]}, {"name": "b.cu"}, {"headers": {"a.h": " "}},
           {"headers": {"b.h": ""}}, {"include_dirs": ["d"]}, {"name_expressions": ["k<int>"]}, {"name_expressions": ["k<char>"]}]
def everything():
    parts = [cujitfix.compile(text, arch=80, output="ltoir") for text in (CALLER, CALLEE, CALLEE.replace("2", "3"))]
    links = [(parts[:2], {}), (parts[::2], {}), (parts[:2], {"arch": 89}), (parts[:2], {"options": ["-O0"]})]
    return [ran(cujitfix.compile, source, **base | change)[1] for change in changes] + [ran(cujitfix.link, p, **o)[1] for p, o in links]
show([everything(), everything()])
"""
    assert cached(script) == [[True] * 15, [False] * 15]


def test_another_build_of_a_library_misses(cached, machine):
    script = "ir, compiled = ran(cujitfix.compile, KERNEL, arch=80, output='ltoir'); show([compiled, ran(cujitfix.link, [ir])[1]])"
    assert [cached(script), cached(script)] == [[True, True], [False, False]]
    for name, expected in (
        ("libnvJitLink.so.12", [False, True]),
        ("libnvrtc-builtins.so.12.4", [True, False]),
        ("libnvrtc.so.12", [True, False]),
    ):
        replace(library := machine.find(name), library.read_bytes() + b"same version, another build")
        assert cached(script) == expected


def test_a_changed_link_file_misses(cached):
    script = """
def link(source):
    pathlib.Path("in.ltoir").write_bytes(cujitfix.compile(source, arch=80, output="ltoir").data)
    return cujitfix.link(["in.ltoir"]).data
show(link(KERNEL) != link(KERNEL.replace("1", "2")))
"""
    assert cached(script)


def test_a_damaged_or_unusable_cache_only_costs_time(cached, machine):
    script = f"show(value({OLD!r}))"
    cached(script)
    (entry,) = entries(machine)
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-9], whole.replace(b"1111", b"9999"), whole.replace(b"cache 1", b"cache 2")):
        entry.write_bytes(damaged)
        assert cached(script) == [1111, True] and entry.read_bytes() == whole
    entry.parent.chmod(0o777)
    assert cached(script) == [1111, True]
    assert cached(script, CUJITFIX_HOME=entry) == cached(script, CUJITFIX_HOME="/proc/none") == [1111, True]


def test_it_comes_back_after_being_deleted(cached, machine):
    script = f"import shutil; value({OLD!r}); shutil.rmtree(os.path.expanduser('~/.cache')); value({NEW!r}); show(value('//\\n' + {NEW!r}))"
    assert cached(script) == [2222, True] and entries(machine)


def test_an_entry_of_format_1_opens(tmp_path):
    import hashlib

    from cujitfix.compiler.cache.entries import Cache

    body = (
        json.dumps({"key": "k", "log": "L", "lowered_names": ["n"], "files": {"/absent.h": ["absent", None]}}).encode()
        + b"\ndata"
    )
    (tmp_path / "cache").mkdir(0o700)
    (tmp_path / "cache/v1").mkdir(0o700)
    (tmp_path / "cache/v1/k").write_bytes(b"cujitfix cache 1\n" + hashlib.sha256(body).digest() + body)
    assert Cache(str(tmp_path), 1 << 20).get("k")[:4] == (0, "L", b"data", ("n",))


def test_processes_share_it_safely_and_it_stays_bounded(machine):
    machine.install(nvrtc("12.4"), nvjitlink("12.4"))
    script = (
        PRELUDE
        + """
import cujitfix
for number in range(1000, 1030):
    code = cujitfix.compile("__device__ char big[60000] = {1}; __global__ void k(int *x) { *x = big[*x] + %d; }" % number, arch=80, name=f"{number}.cu")
    assert len(code.data) > 60000
"""
    )
    workers = [
        subprocess.Popen([machine.python, "-c", script], **machine.popen_options(CUJITFIX_CACHE_MB=1)) for _ in range(4)
    ]
    assert [worker.wait() for worker in workers] == [0] * 4
    assert 500_000 < sum(path.stat().st_size for path in entries(machine)) <= 1.2 * (1 << 20)
    assert not [path for path in entries(machine) if path.suffix == ".tmp"]
