"""Real packages that look for CUDA in ways of their own, and are small enough for every test run."""

import re

from support.cures import FIRST, fix, in_each_way
from support.downloads import CUPY_14, HEADERS_12_9, HEADERS_13_0, NUMPY, pair
from support.idle_driver import idle_driver

TINYGRAD = """
from tinygrad.runtime.support.compiler_cuda import NVPTXCompiler, NVRTCCompiler
ptx = NVRTCCompiler("sm_80").compile("#include <cuda_fp16.h>\\n" + KERNEL)
show(NVPTXCompiler("sm_80").compile(ptx.decode().rstrip("\\0"))[1:4].decode())
"""
NUMBA_CUDA = """
import math
from numba import cuda
from numba.cuda.cudadrv import nvrtc
def kernel(x): x[0] = math.erf(x[1])
ptx = cuda.compile_ptx(kernel, "void(float32[:])", cc=(8, 0))[0]
assert nvrtc.compile("#include <cuda_fp16.h>\\n" + KERNEL, "k.cu", (8, 0), ltoir=True)
show(".target sm_80" in ptx)
"""
CUPY_HEADERS = """
import cupy
from cupy.cuda import compiler
options = cupy._core.core.assemble_cupy_compiler_options(())
show(bool(compiler._preprocess("#include <cupy/carray.cuh>\\n#include <cuda_fp16.h>", options, "80", "nvrtc")))
"""


def test_tinygrad(machine):
    machine.install("tinygrad==0.14.0", *pair("12.9"), *HEADERS_12_9).driver("12.9", 80)
    assert "failed to load library nvrtc" in machine.run(TINYGRAD).stderr
    assert in_each_way(machine, TINYGRAD) == "ELF"
    assert machine.value(FIRST + "import tinygrad; show([name for name in os.environ if name.endswith('_PATH')])") == [
        "LD_LIBRARY_PATH"
    ]


def test_numba_cuda_gets_all_from_the_store(machine, wheelhouse):
    machine.install("numba-cuda==0.30.4", "numba==0.62.1", "llvmlite==0.45.1", NUMPY, "cuda-core==1.3.1")
    machine.install("cuda-bindings==12.9.8").driver("12.9", 80)
    assert "DynamicLibNotFoundError" in machine.run(NUMBA_CUDA).stderr
    fix(machine, wheelhouse(*pair("12.9"), *HEADERS_12_9))
    assert machine.value(FIRST + NUMBA_CUDA)


def test_cupy_14_gets_headers_from_the_store(machine, wheelhouse):
    machine.install(*CUPY_14, *pair("12.9")).driver("12.9", 80)
    assert "Failed to find CUDA headers" in machine.run(CUPY_HEADERS).stderr
    fix(machine, wheelhouse(*HEADERS_12_9))
    assert machine.value(FIRST + CUPY_HEADERS)


def test_taichi_with_a_driver_that_lacks_the_unversioned_name(machine):
    machine.install("taichi==1.7.4", NUMPY, "colorama", "dill", "rich", "pygments").driver("12.9", 80, idle_driver())
    machine.variables["TI_SKIP_VERSION_CHECK"] = "ON"
    job = "import taichi; show(taichi._lib.core.with_cuda())"
    assert not machine.value(job) and machine.value(FIRST + job)


def test_tinygrad_gets_the_headers_of_its_own_nvrtc_beside_a_torch_of_another_major(machine):
    machine.install("tinygrad==0.14.0", *pair("13.0"), *HEADERS_13_0).pretend_torch("13.0").driver("13.0", 80)
    root = machine.toolkit(*pair("12.9"), *HEADERS_12_9, at="opt/cuda-12.9")
    machine.on_loader_path(root / "lib64")
    script = FIRST + "from tinygrad.runtime.support.compiler_cuda import CUDA_PATH\n"
    script += "show(open(CUDA_PATH + '/include/cuda_runtime_api.h').read())"
    for variables in ({}, {"NVRTC_PATH": machine.find("libnvrtc.so.13")}):
        header = machine.value(script, **variables)
        assert re.search(r"#define CUDART_VERSION +(\d+)", header)[1] == ("13000" if variables else "12090")
    assert machine.value(FIRST + TINYGRAD) == "ELF"
