"""Packages that build with nvcc or against CUDA's headers, on a machine with pip's PyTorch and no toolkit."""

import sys

import pytest

from support import downloads
from support.cures import FIRST, NVCC_13_0, fix, in_each_way
from support.downloads import HEADERS_13_0
from support.idle_driver import idle_driver
from support.machine import codes
from support.sites import add, add_torch, add_wheels

WITH_NVCC = [*NVCC_13_0, *HEADERS_13_0]
NO_HOME = "CUDA_HOME environment variable is not set"
EXTENSION = """
import ctypes
from torch.utils.cpp_extension import load
os.path.exists("k.cu") or open("k.cu", "w").write('''
#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>
#include <cusparse.h>
__global__ void k(half *x) { x[0] = __float2half(cub::BlockReduce<float, 32>().Sum(__half2float(x[threadIdx.x]))); }
extern "C" int runtime() { int version; cudaRuntimeGetVersion(&version); return CUDART_VERSION; }
''')
show(ctypes.CDLL(load("k", ["k.cu"], is_python_module=False)).runtime())
"""
# The step of torch.cuda._compile_kernel that needs no GPU.
COMPILE_KERNEL = """
from torch.cuda._utils import _nvrtc_compile
show(_nvrtc_compile("#include <cuda_fp16.h>\\n#include <cuda_fp8.h>\\n" + KERNEL, "k", "80")[0][1:4].decode())
"""
TILELANG = """
import tilelang, tilelang.language as T
@T.prim_func
def fill(x: T.Tensor((32,), "float32")):
    with T.Kernel(1, threads=32):
        for i in T.Parallel(32):
            x[i] = 1
source = tilelang.compile(fill, target={"kind": "cuda", "arch": "sm_80"}).get_kernel_source()
"""


@pytest.fixture
def torch(for_torch):
    for_torch.variables |= {"TORCH_CUDA_ARCH_LIST": "8.0", "FLASHINFER_CUDA_ARCH_LIST": "8.0"}
    return add_torch(for_torch, 13).driver("13.0", 80)


@pytest.fixture
def nvcc_wheels(wheelhouse):
    return wheelhouse(*WITH_NVCC, "nvidia-cuda-cuobjdump==13.2.86")


def test_cpp_extension_gets_nvcc_only_on_request(torch, nvcc_wheels):
    assert NO_HOME in torch.run(EXTENSION).stderr
    report = torch.doctor()
    assert codes(report) == [] and report["repair"] == [] and "`cujitfix fix --add nvcc`" in str(report["findings"])
    fix(torch, nvcc_wheels, "--add", "nvcc")
    assert in_each_way(torch, EXTENSION) == 13000
    assert torch.value(FIRST + "import torch; show(os.environ.get('CUDA_HOME'))") is None


def test_compile_kernel_needs_no_nvcc(torch):
    assert NO_HOME in torch.run(COMPILE_KERNEL).stderr
    assert torch.value(FIRST + COMPILE_KERNEL) == "ELF"


def test_cpp_extension_under_an_old_toolkit_without_nvcc(torch):
    torch.toolkit(*downloads.pair("12.9"), *downloads.HEADERS_12_9)
    add_wheels(torch, *WITH_NVCC)
    assert "/usr/local/cuda/bin/nvcc: not found" in torch.run(EXTENSION).stderr
    assert torch.value(FIRST + EXTENSION) == 13000


def test_gsplat(torch):
    job = "import gsplat.cuda._backend"
    assert "No CUDA toolkit found" in add_wheels(torch, "gsplat==1.5.3", *WITH_NVCC).run(job).stdout
    # Its whole build takes many minutes, so this ninja makes one of its objects.
    ninja = torch.python.with_name("ninja")
    real = ninja.resolve()
    ninja.unlink()
    ninja.write_text(f'#!/bin/sh\nexec {real} "$@" AdamCUDA.cuda.o\n')
    ninja.chmod(0o755)
    done = torch.run(FIRST + job)
    built = list(torch.home.rglob("AdamCUDA.cuda.o"))
    assert built and b".nv_fatbin" in built[0].read_bytes(), done.stdout + done.stderr


def test_deepspeed(torch):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "deepspeed==0.20.4", "--target"]
    add(torch, downloads.once("deepspeed==0.20.4", lambda folder: downloads.check(*pip, folder)))  # it has no wheel
    job = "from deepspeed.ops.op_builder import FusedAdamBuilder; show(callable(FusedAdamBuilder().load().multi_tensor_adam))"
    assert "CUDA_HOME does not exist" in add_wheels(torch, *WITH_NVCC).run(job, DS_ACCELERATOR="cuda").stderr
    assert torch.value(FIRST + job, DS_ACCELERATOR="cuda")


def test_flashinfer(torch):
    job = "from flashinfer.jit.quantization import gen_quantization_module as module; show(callable(module().build_and_load().packbits))"
    assert "Could not find nvcc" in add_wheels(torch, "flashinfer-python==0.7.8", *WITH_NVCC).run(job).stderr
    assert torch.value(FIRST + job)


def test_tilelang(torch, nvcc_wheels):
    (torch.cwd / "kernel.py").write_text(TILELANG)  # it reads a kernel's source from its file
    job = "import kernel; show('fill_kernel' in kernel.source)"
    assert "Failed to automatically detect CUDA" in add_wheels(torch, "tilelang==0.1.16").run(job).stderr
    fix(torch, nvcc_wheels)
    assert torch.value(FIRST + job)


def test_pycuda(machine):
    """conda-forge's build, since PyPI has only its source."""
    python = "{}.{}".format(*sys.version_info)
    prefix = downloads.conda(f"python={python}", "pycuda=2025.1.1")
    (machine.site / "conda.pth").write_text(str(prefix / f"lib/python{python}/site-packages"))
    machine.driver("13.0", 80, idle_driver()).variables["PATH"] += ":/usr/bin"
    job = "from pycuda import compiler; show(compiler.compile(KERNEL, arch='sm_80', no_extern_c=True)[1:4].decode())"
    assert "error invoking 'nvcc --version'" in add_wheels(machine, *WITH_NVCC).run(job).stderr
    assert machine.value(FIRST + job) == "ELF"
