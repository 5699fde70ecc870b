"""Cures on a real GPU, in this Python's own environment. Hiding the toolkit needs root or user namespaces."""

import glob
import importlib.util
import os
import shlex
import subprocess
import sys

import pytest

from support.machine import ROOT

TOOLKIT = os.path.realpath("/usr/local/cuda")
COMPILE_KERNEL = """
import torch
source = '#include <cuda_fp16.h>\\n__global__ void twice(__half *x) { x[threadIdx.x] = __hadd(x[threadIdx.x], x[threadIdx.x]); }'
x = torch.arange(4, dtype=torch.float16, device="cuda")
torch.cuda._compile_kernel(source, "twice")(grid=(1, 1, 1), block=(4, 1, 1), args=[x])
print(x.tolist())
"""
EXTENSION = """
import ctypes, torch
from torch.utils.cpp_extension import load
open("sum.cu", "w").write('''#include <cub/block/block_reduce.cuh>
__global__ void total(float *x) {
    __shared__ cub::BlockReduce<float, 32>::TempStorage storage;
    float sum = cub::BlockReduce<float, 32>(storage).Sum(x[threadIdx.x]);
    if (!threadIdx.x) *x = sum;
}
extern "C" void launch(float *x) { total<<<1, 32>>>(x); }''')
x = torch.arange(32.0, device="cuda")
ctypes.CDLL(load("sum", ["sum.cu"], is_python_module=False, build_directory=".")).launch(ctypes.c_void_p(x.data_ptr()))
print(x[0].item())
"""
STATE = """
import os
files = {line.split()[-1] for line in open("/proc/self/maps")}
print(sorted(path for path in files if "/libcu" in path or "/libnvvm" in path or "/libnccl" in path))
print(sorted(item for item in os.environ.items() if item[0].startswith(("CUDA", "XLA", "TRITON", "PATH"))))
"""
HEALTHY = {
    "torch": "import torch, torch.utils.cpp_extension as e; x = torch.ones(4, 4, device='cuda'); print((x @ x).sum().item(), e.CUDA_HOME)",
    "cupy": "import cupy; print((cupy.ones((4, 4), 'e') * 2).sum(), cupy.cuda.get_cuda_path())",
    "jax": "import jax; print(jax.jit(jax.numpy.exp)(jax.numpy.zeros(2)), jax._src.lib.cuda_path)",
    "numba_cuda": "from numba.cuda import cuda_paths; from numba.cuda.cudadrv import nvvm; print(nvvm.NVVM().get_version(), cuda_paths.get_cuda_paths()['libdevice'])",
}
# PTX of CUDA 13.2, which a driver for 13.0 cannot read.
NEW_PTX = """
import ctypes
cuda, context, module, kernel, memory, answer = ctypes.CDLL("libcuda.so.1"), *(ctypes.c_void_p() for _ in range(4)), ctypes.c_int()
ptx = b".version 9.2\\n.target sm_75\\n.address_size 64\\n.entry k(.param .u64 p) { .reg .u64 a; ld.param.u64 a, [p]; st.u32 [a], 42; ret; }"
assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or cuda.cuCtxSetCurrent(context))
if not (status := cuda.cuModuleLoadData(ctypes.byref(module), ptx)):
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"k"), cuda.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(4))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(memory)), None)
    cuda.cuMemcpyDtoH_v2(ctypes.byref(answer), memory, ctypes.c_size_t(4))
print(status or answer.value)
"""


@pytest.fixture
def python(tmp_path):
    probe = "import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
        pytest.skip("no GPU")
    base = os.environ | {
        "PYTHONPATH": str(ROOT / "src"),
        "CUJITFIX_HOME": str(tmp_path),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }

    def run(*arguments, mounts=None, **variables):
        command, environment = [sys.executable, *arguments], base | variables
        if mounts is not None:
            command = ["unshare", "-rm", "sh", "-ec", f"{mounts}\nexec {shlex.join(command)}"]
            environment = {name: value for name, value in environment.items() if name not in ("CUDA_HOME", "CUDA_PATH")}
        return subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    return run


def need(*modules, toolkit=False):
    if not all(map(importlib.util.find_spec, modules)) or (toolkit and not os.path.exists(f"{TOOLKIT}/bin/nvcc")):
        pytest.skip(f"needs {', '.join(modules)}{' and a toolkit' * toolkit}")


def hide_toolkit(moved_to=None):
    """Its folder must not even exist. The driver may lie beside it, and stays."""
    kept = [
        path
        for path in glob.glob("/usr/local/*")
        if not os.path.basename(path).startswith("cuda") and not os.path.islink(path)
    ]
    lines = [
        "new=$(mktemp -d)",
        *(f"mkdir $new/{os.path.basename(path)}; mount --rbind {path} $new/{os.path.basename(path)}" for path in kept),
    ]
    if moved_to:
        lines.append(f"mkdir $new/{moved_to}; mount --rbind {TOOLKIT} $new/{moved_to}")
    return "\n".join([*lines, "mount --rbind $new /usr/local"])


def test_a_kernel_through_a_home_of_wheels_with_the_toolkit_hidden(python):
    need("torch")
    assert "CUDA_HOME" in python("-c", COMPILE_KERNEL, mounts=hide_toolkit()).stderr
    done = python("-c", "import cujitfix" + COMPILE_KERNEL, mounts=hide_toolkit())
    assert done.stdout == "[0.0, 2.0, 4.0, 6.0]\n", done.stderr


def test_an_extension_through_a_home_of_a_toolkit_that_pytorch_does_not_see(python):
    need("torch", toolkit=True)
    mounts = hide_toolkit(moved_to="cuda-elsewhere")
    assert "CUDA_HOME" in python("-c", EXTENSION, mounts=mounts).stderr
    done = python("-c", "import cujitfix" + EXTENSION, mounts=mounts)
    assert done.stdout == "496.0\n", done.stderr


@pytest.mark.parametrize("package", HEALTHY)
def test_with_the_toolkit_visible_nothing_changes(python, package):
    need(package, toolkit=True)
    bare, cured = (python("-c", first + HEALTHY[package] + STATE) for first in ("", "import cujitfix\n"))
    assert bare.returncode == 0, bare.stderr
    assert cured.stdout == bare.stdout and "CujitWarning" not in cured.stderr, cured.stderr


def test_a_stub_in_front(python, tmp_path):
    need("torch")
    source = "".join(
        f"int {name}() {{ return 34; }}"
        for name in ("cuInit", "cuDriverGetVersion", "cuGetProcAddress", "cuGetProcAddress_v2")
    )
    (stubs := tmp_path / "stubs").mkdir()
    if os.path.exists(real := f"{TOOLKIT}/lib64/stubs/libcuda.so"):
        (stubs / "libcuda.so.1").symlink_to(real)
    else:
        subprocess.run(
            ["gcc", "-shared", "-Wl,-soname,libcuda.so.1", "-o", stubs / "libcuda.so.1", "-xc", "-"],
            input=source.encode(),
            check=True,
        )
    script, in_front = (
        "import torch; print(torch.ones(3, device='cuda').sum().item())",
        f"{stubs}:{os.environ.get('LD_LIBRARY_PATH', '')}",
    )
    assert "stub" in python("-c", script, LD_LIBRARY_PATH=in_front).stderr
    done = python("-c", f"import cujitfix; {script}", LD_LIBRARY_PATH=in_front)
    assert (done.stdout, done.stderr) == ("3.0\n", "")


def test_forward_compatibility_loads_ptx_that_the_driver_refuses(python):
    if not (prefix := os.environ.get("CUJITFIX_TEST_COMPAT")) or python("-c", NEW_PTX).stdout != "222\n":
        pytest.skip("needs a driver older than CUDA 13.2, and conda-forge's cuda-compat 13.2 in CUJITFIX_TEST_COMPAT")
    assert (
        "works, for CUDA 13.2"
        in python("-m", "cujitfix", "fix", "--yes", "--add", "cuda-compat", CONDA_PREFIX=prefix).stdout
    )
    done = python("-c", "import cujitfix" + NEW_PTX)
    assert done.stdout == "42\n", (done.returncode, done.stderr)
