"""Real consumers: each cure is shown failing bare first, and what works bare still works."""

import itertools

import pytest

from support.downloads import CUPY_13, CUPY_14, CUSPARSE, HEADERS_12_9, NUMPY, nvjitlink, nvrtc, pair, unpacked
from support.machine import ROOT

FIRST = "import cujitfix\n"
CUPY = """
import re
from cupy.cuda import compiler
show(re.search(r"release ([\\d.]+)", compiler._preprocess("", (), "80", "nvrtc"))[1])
"""
# With the options and headers that CuPy gives a real kernel.
CUPY_WITH_HEADERS = (
    """
import cupy
from cupy._core import core
from cupy.cuda import compiler
options = core.assemble_cupy_compiler_options(())
compiler._preprocess("#include <cupy/carray.cuh>\\n#include <cuda_fp16.h>\\n#include <cuda_fp8.h>", options, "80", "nvrtc")
"""
    + CUPY
)
BINDINGS = """
from cuda.bindings import nvjitlink, nvrtc
def bindings():
    handle = nvjitlink.create(2, ["-arch=sm_80", "-lto"])
    for source in (CALLER, CALLEE):
        program = nvrtc.nvrtcCreateProgram(source.encode(), b"k.cu", 0, [], [])[1]
        assert not nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=sm_80", b"-dlto"])[0]
        ir = b" " * nvrtc.nvrtcGetLTOIRSize(program)[1]
        nvrtc.nvrtcGetLTOIR(program, ir)
        nvjitlink.add_data(handle, nvjitlink.InputType.LTOIR, ir, len(ir), "k")
    nvjitlink.complete(handle)
    return [nvrtc.nvrtcVersion()[1], nvjitlink.version()[0]]
"""
NUMBA = """
from numba import cuda
from numba.cuda.cudadrv.driver import _Linker
def kernel(x): x[0] = 1
linker = _Linker(max_registers=0, cc=(8, 9), lto=True)
linker.add_ltoir(cuda.compile(kernel, "void(float32[:])", device=False, cc=(8, 9), output="ltoir", abi="numba")[0])
show(bytes(linker.complete().code)[1:4].decode())
"""


def test_cupy_13_with_only_wheels(machine):
    machine.install(*CUPY_13, nvrtc("12.8"))
    assert "libnvrtc.so.12: cannot open shared object file" in machine.run(CUPY).stderr
    assert machine.value(FIRST + CUPY) == "12.8"
    assert machine.execute(machine.python, ROOT / "examples/in_a_script.py").stdout == "CuPy compiles with NVRTC 12.8\n"


def test_cupy_14_with_both_majors(machine):
    machine.install(*CUPY_14, *pair("12.9"), *pair("13.0"), *HEADERS_12_9)
    for_pascal = CUPY.replace('"80"', '"61"')  # which its own major supports
    assert machine.value(CUPY) == "13.0" and "invalid value for --gpu-architecture" in machine.run(for_pascal).stderr
    assert machine.value(FIRST + for_pascal) == "12.9"
    # Not even a CUDA 13 package that comes in between can take it back.
    torch = f"import ctypes; ctypes.CDLL({str(machine.find('libnvrtc.so.13'))!r}, ctypes.RTLD_GLOBAL)\n"
    assert machine.pretend_torch("13.0").value(FIRST + torch + CUPY_WITH_HEADERS) == "12.9"
    assert "[already-loaded]" in machine.run(torch + FIRST).stderr


def test_cupy_14_after_another_package_loaded_nvrtc_without_its_builtins(machine):
    machine.install("cupy-cuda13x==14.2.0", NUMPY, *pair("13.0"))
    by_full_path = f"import ctypes; ctypes.CDLL({str(machine.find('libnvrtc.so.13'))!r})\n"
    assert "failed to open libnvrtc-builtins.so.13.0" in machine.run(by_full_path + CUPY).stderr
    assert machine.value(FIRST + by_full_path + CUPY) == machine.value(by_full_path + FIRST + CUPY) == "13.0"


def test_cusparse_under_an_older_toolkit(machine):
    machine.install(CUSPARSE, nvjitlink("12.8")).on_loader_path(machine.toolkit(*pair("12.4")) / "lib64")
    load = f"import ctypes; show(ctypes.CDLL({str(machine.find('libcusparse.so.12'))!r})._name)"
    assert "undefined symbol: __nvJitLink" in machine.run(load).stderr
    assert machine.value(FIRST + load).endswith("libcusparse.so.12")

    jax = "from jax_cuda12_plugin import _versions; show(_versions.cusparse_get_version())"
    assert "The cuSPARSE library was not found" in machine.install("jax-cuda12-plugin").run(jax).stderr
    assert machine.value(FIRST + jax) == 12508


@pytest.mark.parametrize("cupy", [CUPY_13, CUPY_14], ids=["13", "14"])
def test_cupy_keeps_a_toolkit_with_older_headers_beside_newer_wheels(machine, cupy):
    root = machine.toolkit(*pair("12.4"), "nvidia-cuda-runtime-cu12==12.4.127", "nvidia-cuda-nvcc-cu12==12.4.131")
    machine.install(*cupy).on_loader_path(root / "lib64")
    machine.install(*pair("12.9"), into=machine.folder / "wheels")
    machine.variables |= {"CUDA_PATH": root, "PYTHONPATH": machine.folder / "wheels", "CUJITFIX_DRIVER": "12.9"}
    assert machine.value(CUPY_WITH_HEADERS) == machine.value(FIRST + CUPY_WITH_HEADERS) == "12.4"


def test_consumers_that_disagree_each_keep_what_they_get_bare(machine):
    machine.install(*CUPY_13, *pair("12.8")).pretend_torch("12.8").on_loader_path(
        machine.toolkit(*pair("12.4")) / "lib64"
    )
    torch = f"import ctypes; ctypes.CDLL({str(machine.find('libnvrtc.so.12'))!r})\n"
    assert machine.value(CUPY) == machine.value(FIRST + CUPY) == "12.4"
    assert machine.value(torch + CUPY) == machine.value(FIRST + torch + CUPY) == "12.8"


def test_cupy_keeps_an_nvrtc_that_lacks_the_gpu(machine):
    machine.install(*CUPY_13, nvrtc("12.8")).driver("13.0", 121).toolkit(*pair("12.9"), at="usr/local/cuda-12.9")
    assert (
        machine.value(
            FIRST
            + "assert build(cujitfix, None).arch == 'sm_121'\nimport ctypes; nvrtc = ctypes.CDLL('libnvrtc.so.12'); "
            "minor = ctypes.c_int(); nvrtc.nvrtcVersion(ctypes.byref(ctypes.c_int()), ctypes.byref(minor)); show(minor.value)"
        )
        == 8
    )


@pytest.mark.parametrize("bindings", ["cuda-bindings==12.9.6", "cuda-bindings==13.2.0", "cuda-bindings"])
@pytest.mark.parametrize(
    ("installed", "torch"), [(["12.9"], None), (["13.0"], None), (["12.9", "13.0"], None), (["12.9", "13.0"], "12.9")]
)
def test_cuda_bindings_keep_their_major_and_a_coherent_pair(machine, bindings, installed, torch):
    machine.install(bindings, *itertools.chain(*map(pair, installed)))
    if torch:
        machine.pretend_torch(torch)
    use = "show(bindings())\n"
    major = int(installed[-1][:2])
    orders = [
        BINDINGS + use,
        FIRST + BINDINGS + use,
        BINDINGS + FIRST + use,
        BINDINGS + "nvrtc.nvrtcVersion()\n" + FIRST + use,
    ]
    assert [machine.value(script) for script in orders] == [[major, major]] * 4


@pytest.mark.parametrize("bindings", ["cuda-bindings==12.9.6", "cuda-bindings==13.2.0", "cuda-bindings"])
def test_cuda_bindings_follow_a_driver_that_needs_the_older_major(machine, bindings):
    machine.install(bindings, *pair("12.9"), *pair("13.0"))
    late_13 = f"import ctypes; ctypes.CDLL({str(machine.find('libnvrtc.so.13'))!r})\n"
    assert machine.value(BINDINGS + "show(bindings())") == [13, 13]
    assert machine.value(FIRST + late_13 + BINDINGS + "show(bindings())", CUJITFIX_DRIVER="12.9") == [12, 12]


def test_followers_get_a_pair_but_never_lose_the_gpu_for_it(machine):
    machine.install("cuda-bindings==13.2.0", *pair("12.8"), nvrtc("13.0")).driver("13.0", 89, init_status=100)
    assert "nvJitLinkError" in machine.run(BINDINGS + "bindings()").stderr
    assert machine.value(FIRST + BINDINGS + "show(bindings())") == [12, 12]
    assert machine.value(FIRST + BINDINGS + "show(nvrtc.nvrtcVersion()[1])", MOCK_GPUS=121) == 13


def test_a_toolkits_own_cusparse_keeps_a_linker_that_fits(machine):
    libraries = machine.install(*pair("12.4")).driver("12.4").toolkit(*pair("12.8")) / "lib64"
    (libraries / "libcusparse.so.12").symlink_to(next(unpacked(CUSPARSE).rglob("libcusparse.so.12")))
    load = "import ctypes; show(ctypes.CDLL('libcusparse.so.12')._name)"
    assert machine.on_loader_path(libraries).value(load) == machine.value(FIRST + load)


def test_no_false_warning_for_a_relative_library_path_or_a_hidden_cupy(machine):
    relative = "../" + str((machine.toolkit(nvrtc("12.4"), at="odd") / "lib64").relative_to(machine.folder))
    machine.pretend("cupy-cuda11x", "13.0").install(*CUPY_13, into=machine.folder / "first").on_loader_path(relative)
    machine.install("nvidia-cuda-runtime-cu12==12.4.127")
    machine.variables |= {"PYTHONPATH": machine.folder / "first", "CUJITFIX_DRIVER": "12.4"}
    assert machine.value(CUPY) == machine.value(FIRST + CUPY) == "12.4" and machine.doctor()["sound"]


@pytest.mark.parametrize(("consumer", "gpu", "expected"), [("cuda-core", 61, "12.9"), ("cupy-cuda12x", 110, "13.0")])
def test_compile_uses_the_major_that_knows_the_gpu(machine, consumer, gpu, expected):
    machine.install(*pair("12.9"), *pair("13.0")).pretend(consumer, "13.6").driver("13.0", gpu)
    assert machine.value(FIRST + "show(str(cujitfix.compile(KERNEL).producer.release))") == expected


def test_a_plain_global_preload_would_break_cuda_bindings(machine):
    machine.install("cuda-bindings==13.2.0", *pair("12.9"), *pair("13.0"))
    naive = "".join(
        f"import ctypes; ctypes.CDLL({str(machine.find(name))!r}, ctypes.RTLD_GLOBAL)\n"
        for name in ("libnvrtc.so.12", "libnvJitLink.so.12", "libnvrtc-builtins.so.13.0", "libnvrtc.so.13")
    )
    assert "nvJitLinkError" in machine.run(naive + BINDINGS + "bindings()").stderr


def test_numbas_libnvvm_is_a_second_producer(machine):
    machine.install("numba-cuda==0.30.4", "numba==0.62.1", "llvmlite==0.45.1", NUMPY, "cuda-core==1.3.1")
    machine.install("cuda-bindings==12.9.8", *pair("12.8"), *HEADERS_12_9[:2]).driver("13.0", 89)
    warning = machine.run(FIRST).stderr
    assert "[linker-older-than-code] numba-cuda" in warning and "libNVVM 12.9" in warning
    machine.toolkit(nvjitlink("12.9"))
    assert machine.pinned() == ["12.8", "12.9"]
    assert "may need newer version of nvJitLink" in machine.run(NUMBA).stderr
    assert machine.value(FIRST + NUMBA) == "ELF"


def test_import_warns_only_for_a_consumer_that_links(machine):
    machine.install(nvrtc("12.8"), nvjitlink("12.4"), "cuda-core==1.3.1").driver("12.8", 89)
    assert "[linker-older-than-code] cuda-core" in machine.run(FIRST).stderr
    assert machine.install(*CUPY_14).run(FIRST).stderr == ""  # then it is likely just CuPy's dependency


def test_needs_are_read_without_importing(machine):
    machine.install(
        "jax-cuda12-plugin", "warp-lang==1.7.0", "nvmath-python", *CUPY_13[:1], NUMPY, CUSPARSE, *pair("12.8")
    )
    machine.pretend_torch(None, body="raise SystemExit")
    script = """
        import cujitfix
        assert not {"jax", "warp", "nvmath", "cupy", "numpy", "torch"} & set(sys.modules)
        show({c.name: [c.pair.finds, c.major, c.pair.linker_symbols] for c in cujitfix.activation.active_survey().inventory.consumers})
    """
    assert machine.value(script) == {
        "cupy-cuda12x": ["fixed", 12, None],
        "jax": ["fixed", 12, None],
        "nvmath-python": ["pathfinder", None, None],
        "warp-lang": ["static", None, None],
        "nvidia-cusparse-cu12": ["fixed", 12, [12, 8]],
    }
