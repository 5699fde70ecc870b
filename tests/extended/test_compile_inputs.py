"""The kinds of source, header and output that compile() and link() take."""

import pytest

from support import downloads
from support.downloads import HEADERS_12_9, HEADERS_13_0, nvrtc, pair
from support.kernels import SINE_IR
from support.machine import ROOT

NVVM_13_0 = "nvidia-nvvm==13.0.88"
STANDARD_HEADERS = sorted(path.name for path in (ROOT / "src/cujitfix/compiler/standard_headers").iterdir())


def test_a_path_is_a_source_whose_folder_is_searched(machine):
    (machine.cwd / "my kernels").mkdir()
    (machine.cwd / "my kernels/k.cu").write_text(
        '#include "a.h"\n#include <b.h>\n__global__ void k(int *x) { *x = A + B; }'
    )
    (machine.cwd / "my kernels/a.h").write_text("#define A 4000")
    script = """
        import cujitfix, pathlib
        path = pathlib.Path("my kernels/k.cu")
        missing = failure(cujitfix.compile, path, arch=80).diagnostics[0]
        path.with_name("b.h").write_text("#define B 141")
        codes = [cujitfix.compile(path, output="ptx", arch=80, **more) for more in ({}, {"name": "other.cu"})]
        absent = failure(cujitfix.compile, path.parent, arch=80)
        show([missing[:2], [[code.name, b"4141" in code.data] for code in codes], str(absent)])
    """
    missing, codes, absent = machine.install(nvrtc("12.4")).value(script)
    assert missing == ["my kernels/k.cu", 2] and codes == [["my kernels/k.cu", True], ["other.cu", True]]
    assert "'my kernels' is not a file" in absent


@pytest.mark.parametrize("release", ["12.1", "13.0"])
def test_lto_ir_links_to_ptx(machine, release):
    script = """
        import cujitfix
        parts = [cujitfix.compile(source, output="ltoir", arch=80) for source in (CALLER, CALLEE)]
        ptx = cujitfix.link(parts, output="ptx")
        assert b".entry k" in ptx.data and b".extern" not in ptx.data and not ptx.data.endswith(b"\\0")
        refused = [failure(cujitfix.link, [ptx], output="ptx"), failure(cujitfix.link, parts, output="ltoir")]
        show([ptx.kind, cujitfix.link(parts).kind, cujitfix.link([ptx]).arch, *(error.code for error in refused)])
    """
    assert machine.install(*pair(release)).value(script) == ["ptx", "cubin", "sm_80", "invalid-input", "invalid-option"]


@pytest.mark.parametrize("release", ["12.9", "13.0"])
def test_a_fatbin_is_the_same_bytes_as_nvfatbin_writes(machine, release):
    library = downloads.unpacked("nvidia-nvfatbin==13.0.85") / "nvidia/cu13/lib/libnvfatbin.so.13"
    script = f"""
        import ctypes, cujitfix
        archs, shared = ["75", "90a", "100f", "120"], {{"options": ["-rdc=true"]}}
        api, handle, size = ctypes.CDLL({str(library)!r}), ctypes.c_void_p(), ctypes.c_size_t()
        assert not api.nvFatbinCreate(ctypes.byref(handle), (ctypes.c_char_p * 1)(b"-compress=false"), ctypes.c_size_t(1))
        for arch in archs:
            cubin = cujitfix.compile(KERNEL, arch=arch, **shared).data
            assert not api.nvFatbinAddCubin(handle, cubin, ctypes.c_size_t(len(cubin)), arch.encode(), None)
        api.nvFatbinSize(handle, ctypes.byref(size))
        assert not api.nvFatbinGet(handle, theirs := ctypes.create_string_buffer(size.value))
        ours = cujitfix.compile(KERNEL, output="fatbin", arch=archs[::-1], **shared)
        assert ours.data == theirs.raw
        assert all(b".text.k" in cujitfix.link([ours], arch=arch).data for arch in archs)
        alone = [cujitfix.link([cujitfix.compile(KERNEL, output="fatbin", arch=a, **shared).data]).arch for a in ("90a", "100f", (8, 9))]
        show([ours.kind, ours.arch, alone, failure(cujitfix.compile, KERNEL, arch=[80, 90]).findings[0].fix])
    """
    kind, arch, alone, fix = machine.install(*pair(release)).value(script)
    assert (kind, arch, alone) == ("fatbin", "sm_75,sm_90a,sm_100f,sm_120", ["sm_90a", "sm_100f", "sm_89"])
    assert 'output="fatbin"' in fix


STANDARD_KERNEL = """
__global__ void k(std::uint32_t *out, const int64_t *in, size_t count) {
    static_assert(std::is_same<std::make_signed_t<uint8_t>, std::int8_t>::value && sizeof(uintptr_t) == 8);
    static_assert(std::numeric_limits<int>::max() == INT_MAX && UINT32_MAX > 0 && FLT_EPSILON > 0 && M_PI > 3.14);
    std::array<float, 2> pair = {std::sqrt(float(in[0])), sinf(in[1])};
    auto both = std::make_tuple(std::move(pair[0]), std::complex<float>(pair[1], INFINITY));
    assert(out != NULL);
    std::memcpy(out, &std::get<0>(both), 4);
    std::printf("%f", std::isnan(NAN) + HUGE_VAL);
}
"""


@pytest.mark.parametrize("release", ["12.9", "13.0"])
def test_the_standard_headers_work(machine, release):
    source = "".join(f"#include <{name}>\n" for name in STANDARD_HEADERS) + STANDARD_KERNEL
    script = f"""
        import cujitfix
        alone = "#include <math.h>\\n#include <stdio.h>\\n__global__ void k(float *x) {{ *x = fminf(*x * M_PI, INFINITY); }}"
        show([cujitfix.compile(source, arch=80).log for source in ({source!r}, alone)])
    """
    assert machine.install(nvrtc(release), *(HEADERS_12_9 if release == "12.9" else HEADERS_13_0)).value(script) == [
        "",
        "",
    ]


def test_the_standard_headers_change_nothing_that_compiles_without_them(machine):
    (machine.cwd / "own").mkdir()
    (machine.cwd / "own/stdint.h").write_text("#define OWN")
    script = """
        import cujitfix
        from cujitfix.compiler import native
        absent = "#if __has_include(<math.h>)\\n#error it is seen\\n#endif\\n"
        cujitfix.compile(absent, arch=80)
        cujitfix.compile("#include <stdint.h>\\n#ifndef OWN\\n#error\\n#endif\\n" + absent, arch=80, include_dirs=["own"])
        nested = {"source": '#include "a.h"\\n__device__ double pi = M_PI;', "headers": {"a.h": "#include <math.h>"}, "arch": 80}
        first = cujitfix.compile(**nested)
        lacking = [failure(cujitfix.compile, f"#include <{name}>\\n", arch=80).code for name in ("type_traits", "vector")]
        native.Nvrtc.compile = None
        show([cujitfix.compile(**nested) == first, lacking])
    """
    assert machine.install(nvrtc("12.4")).value(script) == [True, ["header-not-found", "source-error"]]


THRUST = """
#include <thrust/complex.h>
#include <thrust/functional.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/random.h>
#include <thrust/tuple.h>
__global__ void k(thrust::complex<float> *x) {
    auto pair = thrust::make_tuple(thrust::counting_iterator<int>(3)[2], 1);
    x[0] = thrust::exp(x[1]) * x[2] + float(thrust::get<0>(pair) + thrust::minstd_rand()());
}
"""


def test_thrusts_headers_work(machine):
    script = f"import cujitfix; show(cujitfix.compile({THRUST!r}, arch=80).kind)"
    assert machine.install(nvrtc("13.0"), *HEADERS_13_0).value(script) == "cubin"


def test_curands_headers_are_found(machine):
    source = "#include <curand_kernel.h>\n__global__ void k(curandStatePhilox4_32_10_t *s, float *x) { *x = curand_normal(s); }"
    call = f"cujitfix.compile({source!r}, arch=80)"
    assert machine.install(nvrtc("13.0"), *HEADERS_13_0).refusal(call)[0] == "header-not-found"
    assert machine.install("nvidia-curand==10.4.0.35").value(f"import cujitfix; show({call}.kind)") == "cubin"


def test_nvrtc_13_3_and_later_need_no_header_package(machine):
    script = """
        import cujitfix
        jobs = [f"#include <cuda_fp16.h>\\n#include <cstdint>\\n__global__ void k(__half *x) {{ *x = std::int8_t({n}); }}" for n in range(3)]
        show([code.kind for code in cujitfix.compile_many(jobs, arch=80)])
    """
    machine.install(nvrtc("13"), *HEADERS_13_0)  # another release's, which are not used
    assert machine.value(script) == machine.value(script, CUJITFIX_CACHE_MB=0) == ["cubin"] * 3
    (folder,) = (machine.home / ".cache/cujitfix/headers/v1").iterdir()
    assert folder.name == downloads.version_of(nvrtc("13"))
    deleted = f"import shutil; shutil.rmtree({str(folder)!r}); show(cujitfix.compile(jobs[0], arch=90).kind)"
    assert machine.value(f"{script}    {deleted}") == "cubin"
    folder.chmod(0o777)
    assert machine.refusal("cujitfix.compile('#include <cuda_fp16.h>', arch=80)")[0] == "header-not-found"


@pytest.mark.parametrize(("release", "packages"), [("12.9", HEADERS_12_9[1:2]), ("13.0", [NVVM_13_0])])
def test_nvvm_ir_is_a_source(machine, release, packages):
    code, text = machine.install(*pair(release)).refusal(f"cujitfix.compile({SINE_IR!r}, language='nvvm', arch=80)")
    assert code == "nvvm-not-found" and "cujitfix fix" in text
    script = f"""
        import cujitfix, subprocess, warnings
        def compile(source={SINE_IR!r}, arch=80, **more): return cujitfix.compile(source, language="nvvm", arch=arch, **more)
        ptx, ir, cubin = (compile(output=kind) for kind in ("ptx", "ltoir", "cubin"))
        assert b".entry sine" in ptx.data and b".extern" not in ptx.data
        assert all(b".text.sine" in code.data for code in (cubin, cujitfix.link([ir]), compile(output="fatbin", arch=[80, 90])))
        assert cujitfix.compile_many([{{"source": {SINE_IR!r}, "language": "nvvm"}}, KERNEL], arch=80, cache=False)[0] == cubin
        errors = [failure(compile, "define oops"), failure(compile, b"BC\\xc0\\xde" + bytes(40)), failure(compile, arch=35),
                  failure(compile, options=["-bogus"]), failure(compile, headers={{"a.h": ""}})]
        with warnings.catch_warnings(record=True) as seen:
            unlisted = compile({SINE_IR!r}.replace("@llvm.used", ";"), output="ltoir")
        assert b".text.sine" not in cujitfix.link([unlisted]).data and "will drop the kernels" in str(seen[0].message)
        subprocess.Popen = None
        assert compile() == cubin  # from the cache
        show([[code.kind for code in (ptx, ir, cubin)], [error.code for error in errors], [path for path in mapped() if "nvvm" in os.path.basename(path)]])
    """
    kinds, errors, loaded = machine.install(*packages).value(script)
    assert kinds == ["ptx", "ltoir", "cubin"] and not loaded
    assert errors == ["source-error", "source-error", "arch-unsupported", "invalid-option", "invalid-option"]


def test_libcudadevrt_is_linked_when_a_kernel_launches_another(machine):
    source = '__global__ void child() {} extern "C" __global__ void parent() { child<<<1, 1>>>(); }'
    call = f"cujitfix.link([cujitfix.compile({source!r}, output=kind, arch=80, options=['-rdc=true'])])"
    _, text = machine.install(*pair("13.0")).refusal(call.replace("kind", "'cubin'"))
    assert "cudadevrt" in text and "cujitfix fix" in text
    script = f"import cujitfix; show([b'.text.parent' in {call}.data for kind in ('cubin', 'ptx', 'ltoir')])"
    assert machine.install(HEADERS_13_0[0]).value(script) == [True] * 3
