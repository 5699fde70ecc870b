"""compile() and link(), and their errors, on each release."""

import pytest

from support import downloads
from support.downloads import HEADERS_12_9, HEADERS_13_0, nvrtc, pair
from support.machine import ROOT

FAILURES = """
import cujitfix, pickle
from cujitfix import compile, link
def code(kind, source, **options): return compile(source, output=kind, arch=89, options=["-rdc=true"], **options)
# From 13.3 on NVRTC brings CUDA's own headers with it.
ABSENT = ["cublas_v2.h"] + ["cuda_fp16.h"] * (cujitfix.ensure_toolchain().nvrtc.version < (13, 3))
BIG = "__global__ void k(float *x) { __shared__ float s[70000]; s[threadIdx.x] = x[0]; __syncthreads(); x[1] = s[(int)x[2]]; }"
errors = {
    "source-error": [failure(compile, "\\n__global__ void k() { nothing(); }", arch=89, name="my file.cu"),
                     failure(compile, '#include "mine.h"', arch=89),
                     failure(compile, 'int x = "no kernel image is available" + y;', arch=89)],
    "invalid-option": [failure(compile, KERNEL, arch=89, options=[o]) for o in ("--bogus", "-std=c++99")]
                      + [failure(link, [code("ltoir", KERNEL)], options=["-bogus"])],
    "arch-unsupported": [failure(compile, KERNEL, arch=35), failure(link, [code("ptx", KERNEL)], arch=35)],
    "undefined-symbol": [failure(compile, CALLER, arch=89), *(failure(link, [code(k, CALLER)]) for k in ("ltoir", "cubin"))],
    "duplicate-symbol": [failure(link, [code(kind, s) for s in (CALLER, CALLEE, CALLEE)]) for kind in ("ltoir", "ptx", "cubin")],
    "header-not-found": [failure(compile, f"#include <{name}>", arch=89) for name in ABSENT],
    "invalid-input": [failure(link, [code("cubin", KERNEL)], arch=90)],
}
if cujitfix.ensure_toolchain().nvrtc.version.release != (12, 4):  # 12.4 leaves this check to the driver
    errors["shared-memory"] = [failure(compile, BIG, arch=89), failure(link, [code("ltoir", BIG)])]
    assert all(error.findings[0].facts["needed_bytes"] == 280000 for error in errors["shared-memory"])
for expected, raised in errors.items():
    for error in raised:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
        assert error.code == expected and error.findings[0].fix and error.log, error
        assert cujitfix.ensure_toolchain().nvrtc.path in str(error)
first = errors["source-error"][0]
assert isinstance(first, cujitfix.CompileError) and isinstance(errors["invalid-input"][0], cujitfix.LinkError)
# What the libraries printed must be recognised as a bare log too, where it says why.
told = {name: [getattr(next(iter(cujitfix.explain(e.log)), None), "code", None) for e in raised] for name, raised in errors.items()}
show([list(first.diagnostics[0]), told])
"""


@pytest.mark.parametrize("release", ["12.1", "12.4", "12.8", "12.9", "13.0", "13"])
def test_each_failure_gets_its_code(machine, release):
    diagnostic, told = machine.install(*pair(release)).value(FAILURES)
    assert diagnostic[:4] == ["my file.cu", 2, "error", 'identifier "nothing" is undefined']
    assert "nothing();" in diagnostic[4] and "^" in diagnostic[4]
    del told["invalid-input"]
    for expected, found in told.items():
        assert found[0] == expected and set(found) <= {expected, None}, told


@pytest.mark.parametrize("release", ["12.1", "12.4", "12.8", "12.9", "13.0"])
def test_an_input_that_is_too_new_is_named_with_both_versions(machine, release):
    machine.install(*pair(release)).toolkit(*pair("13"))
    newest = downloads.version_of(nvrtc("13")).rpartition(".")[0]
    errors, raw = machine.pretend_torch(release).value(
        """
        import cujitfix
        old, new = cujitfix.ensure_toolchain(), cujitfix.ensure_toolchain(min_version="13.1")
        codes = [new.compile(KERNEL, output=kind, arch=80, name="new.cu") for kind in ("ltoir", "ptx", "cubin")]
        errors = [failure(old.link, [old.compile(CALLEE, output="ltoir", arch=80), item]) for item in (*codes, codes[2].data)]
        logs = [old._pair.linker.link([("x", c.kind, c.data + b"\\0")], ["-arch=sm_80", "-lto"]).log for c in codes[:2]]
        show([[[error.code, str(error)] for error in errors], [cujitfix.explain(log)[0].code for log in logs]])
        """
    )
    for code, text in errors:
        assert code == "linker-older-than-code" and "#2" in text
        assert f"CUDA {newest}" in text and f"nvJitLink {release}" in text
    assert "new.cu" in errors[0][1] and raw == ["linker-older-than-code"] * 2


def test_outputs_warnings_and_names(machine):
    found = machine.install(*pair("12.9")).value(
        """
        import cujitfix
        source = "template <class T> __global__ void k(T *x) { int unused; x[0] = 1; }"
        codes = [cujitfix.compile(source, output=kind, arch="sm_100f", name_expressions=["k<float>"])
                 for kind in ("cubin", "ptx", "ltoir") for _ in ("built", "cached")]
        assert codes[0] == codes[1] and b".target sm_100f" in codes[2].data and not codes[2].data.endswith(b"\\0")
        assert codes[0].diagnostics[0].severity == "warning" and "unused" in codes[1].log
        linked = cujitfix.link(codes[4:5])
        hopper = cujitfix.compile(KERNEL, output="ltoir", options=["-arch=sm_90a"])
        bad = failure(cujitfix.compile, source, arch=80, name_expressions=["absent<int>"])
        show([[c.kind for c in codes[::2]], linked.arch, linked.lowered_names, cujitfix.link([hopper.data]).arch, bad.code])
        """
    )
    assert found == [["cubin", "ptx", "ltoir"], "sm_100f", {"k<float>": "_Z1kIfEvPT_"}, "sm_90a", "source-error"]


def test_headers_from_memory_and_folders(machine):
    (machine.cwd / "my include").mkdir()
    (machine.cwd / "my include" / "a.h").write_text('#include "b.h"\n#define A (B + 1)')
    script = """
        import cujitfix, pathlib
        code = cujitfix.compile('#include <a.h>\\n__global__ void k(int *x) { *x = A; }', output="ptx", arch=80,
                                headers={"b.h": "#define B 4140"}, include_dirs=[pathlib.Path("my include")])
        show(b"4141" in code.data)
    """
    assert machine.install(nvrtc("12.4")).value(script)


@pytest.mark.parametrize("layout", ["13.0 wheels", "12.9 wheels", "13.0 toolkit"])
def test_cudas_own_headers_come_from_the_matching_release(machine, layout):
    matching, other = (HEADERS_12_9, HEADERS_13_0) if "12.9" in layout else (HEADERS_13_0, HEADERS_12_9)
    machine.install(*other)
    (machine.toolkit if "toolkit" in layout else machine.install)(*pair(layout[:4]), *matching)
    script = f"""
        sys.path.insert(0, {str(ROOT / "examples")!r})
        import cujitfix, in_a_library
        cujitfix.compile("#include <cuda_runtime_api.h>\\nstatic_assert(CUDART_VERSION / 1000 == __CUDACC_VER_MAJOR__);", arch=80)
        names = in_a_library.build(80).lowered_names
        twins = [cujitfix.compile("#include <cuda_fp16.h>\\n#include <cuda/std/utility>\\nstatic __device__ int own;" + s,
                                  arch=80, options=["-rdc=true"], output=kind) for kind in ("cubin", "ptx") for s in (CALLER, CALLEE)]
        assert cujitfix.link(twins[:2]).data and cujitfix.link(twins[2:]).data  # shared headers are no duplicates
        show([sorted(names), len(os.listdir(os.path.expanduser("~/.cache/cujitfix/cache/v1")))])
    """
    assert machine.value(script) == [["block_sum<__half>", "block_sum<float>"], 11]  # ten results and the ledger


def test_cuda_pathfinder_is_the_last_resort_for_headers(machine):
    """It finds a toolkit through its libcudart, which cujitfix does not look for."""
    runtime = downloads.unpacked("nvidia-cuda-runtime==13.1.80") / "nvidia/cu13"
    machine.install(nvrtc("13.1"))
    call = "cujitfix.compile('#include <cuda_fp16.h>', arch=80)"
    assert machine.refusal(call)[0] == "header-not-found"
    assert (
        machine.value(f"import cujitfix; show({call}.kind)", LD_LIBRARY_PATH=runtime / "lib", CUJITFIX_CUDA="13.1")
        == "cubin"
    )


def test_link_takes_any_mix_from_memory_or_files(machine):
    machine.install(*pair("13.0"), "nvidia-nvfatbin==13.0.85")
    script = f"""
        import ctypes, cujitfix, pathlib, subprocess
        def part(name, kind):
            return cujitfix.compile("__device__ float %s(float x) {{ return x + 1; }}" % name, output=kind, arch=80, options=["-rdc=true"])
        def fatbin(code):
            api, handle, size = ctypes.CDLL({str(machine.find("libnvfatbin.so.13"))!r}), ctypes.c_void_p(), ctypes.c_size_t()
            assert not api.nvFatbinCreate(ctypes.byref(handle), None, ctypes.c_size_t(0))
            add = api.nvFatbinAddCubin if code.kind == "cubin" else api.nvFatbinAddLTOIR
            assert not add(handle, code.data, ctypes.c_size_t(len(code.data)), b"80", b"part", b"")
            api.nvFatbinSize(handle, ctypes.byref(size))
            buffer = ctypes.create_string_buffer(size.value)
            assert not api.nvFatbinGet(handle, buffer)
            return buffer.raw
        def host_object(name):
            pathlib.Path(name + ".fatbin").write_bytes(fatbin(part(name, "cubin")))
            text = '.section __nv_relfatbin,"a"\\n.balign 8\\n.incbin "%s.fatbin"\\n.section .nvFatBinSegment,"aw"\\n.long 0\\n' % name
            text += '.section __nv_module_id,"a"\\n.asciz "def %s"\\n' % name
            subprocess.run(["gcc", "-c", "-xassembler", "-", "-o", name + ".o"], input=text.encode(), check=True)
            return name + ".o"
        subprocess.run(["ar", "rc", "lib.a", host_object("f")], check=True)
        pathlib.Path("b.ptx").write_bytes(part("b", "ptx").data.decode().replace("\\n", "\\r\\n").encode("utf-16"))
        main = "".join("extern __device__ float %s(float);" % n for n in "abcdefg") + "__global__ void k(float *x) {{ *x = a(b(c(d(e(f(g(*x))))))); }}"
        inputs = [cujitfix.compile(main, output="ltoir", arch=80), part("a", "ltoir").data, pathlib.Path("b.ptx"), part("c", "cubin"),
                  bytearray(fatbin(part("d", "cubin"))), host_object("e"), "lib.a", part("g", "ptx").data.decode()]
        without = [failure(cujitfix.link, inputs[:n] + inputs[n + 1:]).code for n in range(1, len(inputs))]
        only_lto = cujitfix.link([fatbin(cujitfix.compile(KERNEL, output="ltoir", arch=80))])
        show([cujitfix.link(iter(inputs)).arch, sorted(set(without)), only_lto.arch])
    """
    assert machine.value(script, PATH="/usr/bin:/bin") == ["sm_80", ["undefined-symbol"], "sm_80"]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "sm_89"),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "sm_75"),
        ({"CUDA_VISIBLE_DEVICES": "1,0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, "sm_89"),
        ({"CUDA_VISIBLE_DEVICES": "GPU-0abc"}, "sm_75"),
        ({"CUDA_VISIBLE_DEVICES": "1", "MOCK_NO_NVML": "1"}, "sm_75"),
    ],
)
def test_the_default_arch_is_the_first_visible_gpus(machine, variables, expected):
    machine.install(*pair("12.9")).driver("12.9", "75,89")
    script = "import cujitfix; cujitfix.compile(KERNEL); show([build(cujitfix, None).arch, os.getpid()])"
    arch, pid = machine.value(script, **variables)
    assert arch == expected and ["cuInit", str(pid)] not in machine.driver_calls()


@pytest.mark.parametrize("visible", ["", "-1", "7"])
def test_without_a_visible_gpu_the_error_says_to_pass_arch(machine, visible):
    machine.install(nvrtc("12.4")).driver("12.9", 89)
    assert "Pass arch" in machine.refusal("cujitfix.compile(KERNEL)", CUDA_VISIBLE_DEVICES=visible)[1]


@pytest.mark.parametrize(("release", "part"), [("12.9", "compiler"), ("12.4", "linker"), ("12.8", "linker")])
def test_the_libraries_own_caches_would_call_cuinit(machine, release, part):
    machine.install(*pair(release)).driver("12.9", 89, init_status=100)
    script = (
        "import cujitfix; tc = cujitfix.ensure_toolchain(); {}; show(tc.link([tc.compile(KERNEL, output='ptx')]).arch)"
    )
    for change, calls in (("pass", False), (f"tc._pair.{part}._always = []", True)):
        assert machine.run(script.format(change), CUJITFIX_CACHE_MB=0).returncode == 0 or calls
        assert ("cuInit" in [call for call, _ in machine.driver_calls()]) == calls


def test_odd_input_works_or_gets_a_clear_error(machine):
    texts = machine.install(*pair("12.4")).value(
        """
        import cujitfix, pickle
        from cujitfix import compile, link
        for arch in (89, "89", 8.9, "8.9", "sm_89", "compute_89", " SM89 ", (8, 9)):
            assert compile(KERNEL, arch=arch).arch == "sm_89"
        clean = compile(KERNEL, arch=89).data
        for source in ("\\ufeff" + KERNEL, KERNEL.encode("utf-8-sig"), KERNEL.encode("utf-16"), b"// caf\\xe9\\r\\n" + KERNEL.encode(),
                       KERNEL + "\\0", "// \\ud800\\n" + KERNEL):
            assert compile(source, arch=89).data == clean
        ir = compile(KERNEL, arch=89, output="ltoir")
        assert link(ir).data
        errors = [
            failure(compile, "int a;\\n\\0" + KERNEL, arch=89), failure(compile, None, arch=89),
            failure(compile, KERNEL, arch=89, options="-lineinfo"), failure(compile, KERNEL, arch=89, options=[3]),
            failure(compile, KERNEL, arch=89, options=["-D\\0"]), failure(compile, KERNEL, arch="ampere"),
            failure(compile, KERNEL, arch=89, output="sass"), failure(compile, KERNEL, arch=89, headers=["a.h"]),
            failure(compile, KERNEL, arch=89, options=["-arch=sm_80"]), failure(compile, KERNEL, arch=89, options=["-dlto"]),
            failure(cujitfix.ensure_toolchain, cuda="twelve"), failure(cujitfix.ensure_toolchain, min_version=12.8),
            *(failure(link, inputs, arch=89) for inputs in ([], [b""], [b"garbage"], ["absent.ptx"], [7], [clean[:200]], [ir.data[:40]])),
        ]
        assert all(isinstance(pickle.loads(pickle.dumps(error)), cujitfix.CujitError) for error in errors)
        for cut in (48, 100, len(ir.data) // 2, len(ir.data) - 9):
            assert isinstance(failure(link, [ir.data[:cut]]), cujitfix.LinkError)
        show([error.findings[0].summary for error in errors])
        """
    )
    expected = [
        "(2): error: the text holds a NUL",
        "NoneType",
        "options must be a list",
        "must be a string",
        "NUL",
        "'ampere'",
    ]
    expected += ["'sass'", "headers must map", "sm_80, sm_89", "no cubin", "'twelve'", "min_version is 12.8"]
    expected += ["list is empty", "#1 is empty", "not device code", "not a file", "type int", "truncated", "truncated"]
    for text, part in zip(texts, expected, strict=True):
        assert part in text


@pytest.mark.extended
def test_two_thousand_compiles_and_failures_leak_nothing(machine):
    growth = machine.install(*pair("12.4")).value(
        """
        import cujitfix, gc
        def usage():
            gc.collect()
            return int(open("/proc/self/statm").read().split()[1]) * 4096, len(os.listdir("/proc/self/fd"))
        def rounds(count):
            for _ in range(count):
                ir = cujitfix.compile(KERNEL, arch=80, output="ltoir", cache=False)
                cujitfix.link([ir], cache=False)
                failure(cujitfix.compile, "broken", arch=80, cache=False)
                failure(cujitfix.link, [ir], options=["-bogus"], cache=False)
        rounds(100)
        before = usage()
        rounds(500)
        show([after - first for first, after in zip(before, usage())])
        """
    )
    assert growth[0] < 8 << 20 and growth[1] == 0


def test_an_instruction_that_the_target_lacks_names_the_target_it_needs(machine):
    script = """
        import cujitfix
        source = '__global__ void k() { asm volatile("cp.async.commit_group;"); }'
        error = failure(cujitfix.compile, source, arch=75)
        show([error.code, error.findings[0].summary, error.findings[0].fix, cujitfix.compile(source, arch=80).arch])
    """
    code, summary, fix, works = machine.install(nvrtc("12.8")).value(script)
    assert code == "source-error" and "sm_80" in summary and "compile for it" in fix and works == "sm_80"


def test_a_mistake_in_the_source_is_the_users_whatever_words_it_has(machine):
    sources = [
        '#include "cuda_utils.h"',
        "#error could not find nvcc",
        '#error cannot open source file "cuda_fp16.h"',
        'static_assert(false, "CUDA driver is a stub library");',
    ]
    script = f"import cujitfix; show([str(failure(cujitfix.compile, source, arch=80)) for source in {sources!r}])"
    for text in machine.install(nvrtc("12.8")).value(script):
        assert text.startswith("[source-error] kernel.cu(1)") and "cujitfix fix" not in text


def test_a_toolchain_remembers_the_arch_that_it_was_asked_for(machine):
    script = """
        import cujitfix
        hopper, ampere = cujitfix.ensure_toolchain(arch="sm_90a"), cujitfix.ensure_toolchain(arch=80)
        assert hopper is cujitfix.ensure_toolchain(arch="sm_90a")
        show([code.arch for code in (hopper.compile(KERNEL), *ampere.compile_many([KERNEL]), hopper.compile(KERNEL, arch=75), cujitfix.compile(KERNEL))])
    """
    assert machine.install(*pair("12.9")).driver("12.9", 89).value(script) == ["sm_90a", "sm_80", "sm_75", "sm_89"]


def test_lines_may_end_in_a_lone_cr(machine):
    script = """
        import cujitfix
        source = "// a comment\\r#include <a.h>\\r" + KERNEL.replace("1", "A")
        code = cujitfix.compile(source, headers={"a.h": "// another\\r#define A 1\\r"}, arch=80)
        show(code.data == cujitfix.compile(KERNEL, arch=80).data)
    """
    assert machine.install(nvrtc("12.4")).value(script)


def test_a_warning_points_at_the_caller(machine):
    script = """
        import cujitfix, warnings
        toolchain, ir = cujitfix.ensure_toolchain(), cujitfix.compile(KERNEL, output="ltoir", arch=80)
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            for on in (cujitfix, toolchain):
                on.compile(KERNEL, output="ptx", arch=80), on.compile_many([KERNEL], output="ptx", arch=80), on.link([ir], output="ptx")
        show([warning.filename for warning in seen])
    """
    assert machine.install(*pair("13.1")).value(script, CUJITFIX_DRIVER="13.0") == ["<string>"] * 6


FORKS = """
import cujitfix, signal, threading, time
from cujitfix.compiler import forks
from cujitfix.compiler.forks import library_calls
SLOW = "constexpr int spin() { int s = 0; for (int i = 0; i < 9000; i++) s ^= i; return s; }" + KERNEL
# Enough that nearly all of a compile is spent in the front end, which holds the lock.
SLOW += "".join(f"static_assert(spin() != -{n});" for n in range(1, 120))
def loop():
    while True: cujitfix.compile(SLOW, arch=80, cache=False)
expected = build(cujitfix)
CHANGE
threading.Thread(target=loop, daemon=True).start()
statuses = []
while len(statuses) < 6 and not any(statuses):
    time.sleep(0.037)
    if not (child := os.fork()):
        signal.alarm(SECONDS)
        parts = [cujitfix.compile(source, output="ltoir", arch=80, cache=False) for source in (CALLER, CALLEE)]
        os._exit(cujitfix.link(parts, cache=False) != expected)
    statuses.append(os.waitpid(child, 0)[1])
show(statuses)
os._exit(0)
"""


def test_a_child_forked_while_another_thread_compiles_can_compile(machine):
    def statuses(change, seconds=60):
        return machine.value(FORKS.replace("CHANGE", change).replace("SECONDS", str(seconds)))

    machine.install(*pair("13.0"))
    assert 14 in statuses("type(library_calls).__enter__ = lambda self: None", seconds=2)  # it hangs, unguarded
    assert statuses("") == [0] * 6
    assert statuses("forks._PATIENCE_SECONDS = 0") == [0] * 6  # as when the compile is too long to wait for
