"""The oldest and the newest supported release of each package, and those between that look for CUDA differently."""

import pytest

from support import downloads
from support.cures import FIRST, fix
from support.downloads import HEADERS_12_9, NUMPY, pair
from support.idle_driver import idle_driver
from support.machine import merge, mock_driver
from support.sites import add, add_libraries, add_torch, add_wheels

NVCC_12 = HEADERS_12_9[1]
NUMPY_1 = "numpy==1.26.4"
TRITON = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
@triton.jit
def double(x):
    tl.store(x, tl.load(x) * 2)
def compiled(arch):
    return triton.compile(triton.compiler.ASTSource(double, {"x": "*fp32"}), target=GPUTarget("cuda", arch, 32)).asm
"""
TINYGRAD = """
from tinygrad.runtime.support import compiler_cuda
compiler = getattr(compiler_cuda, "NVRTCCompiler", None) or compiler_cuda.CUDACompiler
ptx = compiler("sm_80").compile("#include <cuda_fp16.h>\\n" + KERNEL)
show(compiler_cuda.NVPTXCompiler("sm_80").compile(ptx.decode().rstrip("\\0"))[1:4].decode())
"""
NUMBA = """
import math
from numba import cuda, float32
def kernel(x): x[0] = math.erf(x[1])
show(".target sm_80" in cuda.compile_ptx(kernel, (float32[:],), cc=(8, 0))[0])
"""
# All that cuda-bindings asks of the driver before it compiles.
GET_PROC_ADDRESS = """
#include <string.h>
int cuGetProcAddress_v2(const char *name, void **found) {
    *found = strcmp(name, "cuDriverGetVersion") ? 0 : (void *)cuDriverGetVersion;
    return 0;
}
"""


def with_triton(machine, version):
    (machine.cwd / "kernel.py").write_text(TRITON)  # it reads a kernel's source from its file
    return machine.install(f"triton=={version}", "setuptools")


def test_triton_3_0_links_with_a_driver_that_has_no_unversioned_name(machine):
    merge(idle_driver(), folder := machine.folder / "driver")
    with_triton(machine, "3.0.0").driver("12.8", 89, folder=folder).loader_cache(folder)
    machine.variables["PATH"] += ":/usr/bin"
    job = "from triton.backends.nvidia.driver import CudaUtils; show(bool(CudaUtils()))"
    assert "cannot find -lcuda" in machine.run(job).stderr
    assert machine.value(FIRST + job)


def test_triton_3_3_gets_ptxas_in_a_variable_with_a_hyphen(machine):
    with_triton(machine, "3.3.1").install(NVCC_12).driver("13.0", 121)
    job = "import kernel; show(kernel.compiled(121)['cubin'][1:4].decode())"
    assert "'sm_121a' is not defined" in machine.run(job).stderr
    assert machine.value(FIRST + job) == "ELF"


@pytest.mark.parametrize("arch", [90, 100])
def test_triton_3_9_gets_a_ptxas_whose_code_the_driver_can_load(machine, wheelhouse, arch):
    """From Hopper on it uses a ptxas of CUDA 13, which is the first with PTX 9."""
    with_triton(machine, "3.9.0").driver("12.9", arch, idle_driver()).variables["PATH"] += ":/usr/bin"
    job = f"import kernel; show(kernel.compiled({arch})['ptx'].partition('.version ')[2][0])"
    assert machine.value(job) == "9"
    fix(machine, wheelhouse(NVCC_12, "nvidia-cuda-nvcc-cu12==12.8.93"))
    assert machine.value(FIRST + job) == "8"


@pytest.mark.parametrize("version", ["0.10.3", "0.12.0"])
def test_tinygrad(machine, version):
    machine.install(f"tinygrad=={version}", *pair("12.9"), *HEADERS_12_9).driver("12.9", 80)
    assert "nvrtcVersion" in machine.run(TINYGRAD).stderr
    assert machine.value(FIRST + TINYGRAD) == "ELF"


def test_tinygrad_0_12_does_not_search_the_loaders_path(machine):
    machine.install("tinygrad==0.12.0").driver("12.9", 80)
    machine.on_loader_path(machine.toolkit(*pair("12.9"), *HEADERS_12_9, at="opt/cuda-12.9") / "lib64")
    assert "nvrtcVersion" in machine.run(TINYGRAD).stderr
    assert machine.value(FIRST + TINYGRAD) == "ELF"


def test_taichi_1_7_1(machine):
    machine.install("taichi==1.7.1", NUMPY, "colorama", "dill", "rich", "pygments").driver("12.9", 80, idle_driver())
    machine.variables["TI_SKIP_VERSION_CHECK"] = "ON"
    job = "import taichi; show(taichi._lib.core.with_cuda())"
    assert not machine.value(job) and machine.value(FIRST + job)


@pytest.mark.parametrize("version", ["1.0.2", "1.20.1"])
def test_warp_gets_the_driver_past_a_stub(machine, version):
    source = """
        #include <string.h>
        int cuDriverGetVersion(int *v) { *v = 13000; return STATUS; } int cuInit() { return 100; } static int none() { return 100; }
        int cuGetProcAddress(char *name, void **f) { *f = strcmp(name, "cuDriverGetVersion") ? (void *)none : (void *)cuDriverGetVersion; return STATUS; }
    """
    for folder, name, status in (("stubs", "libcuda.so", 34), ("system", "libcuda.so.1", 0)):
        (machine.folder / folder).mkdir()
        options = ["-shared", "-fPIC", f"-DSTATUS={status}", "-Wl,-soname,libcuda.so.1"]
        downloads.check("gcc", *options, "-o", machine.folder / folder / name, "-xc", "-", input=source)
        machine.on_loader_path(machine.folder / folder)
    machine.install(f"warp-lang=={version}", NUMPY_1)
    job = """
import ctypes, warp
warp.init()
core = ctypes.CDLL(warp.__path__[0] + "/bin/warp.so")
show((getattr(core, "wp_cuda_driver_version", None) or core.cuda_driver_version)())
"""
    assert "CUDA error 34" in machine.run(job).stderr
    assert machine.value(FIRST + job) == 13000


@pytest.mark.parametrize(("version", "core"), [("0.6.0", "0.3.2"), ("1.1.0", "1.3.1")])
def test_nvmath_gets_an_nvrtc_that_it_cannot_see(machine, version, core):
    machine.install(f"nvmath-python=={version}", f"cuda-core=={core}", "cuda-bindings==12.9.8", NUMPY)
    machine.driver("12.9", 80, mock_driver(extra_source=GET_PROC_ADDRESS)).toolkit(*pair("12.9"), at="opt/cuda-12.9")
    job = "from nvmath._utils import get_nvrtc_version; show(get_nvrtc_version()[:2])"
    assert "DynamicLibNotFoundError" in machine.run(job).stderr
    assert machine.value(FIRST + job) == [12, 9]


@pytest.mark.parametrize(("version", "llvmlite"), [("0.59.0", "0.42.*"), ("0.68.1", "0.50.*")])
def test_numba(machine, version, llvmlite):
    machine.install(f"numba=={version}", f"llvmlite=={llvmlite}", NUMPY_1).driver("12.4", 80)
    machine.install("nvidia-cuda-runtime-cu12==12.4.127", "nvidia-cuda-nvcc-cu12==12.4.131")
    assert "libNVVM cannot be found" in machine.run(NUMBA).stderr
    assert machine.value(FIRST + NUMBA)


@pytest.mark.parametrize(
    ("version", "others"),
    [
        ("13.0.0", ["fastrlock", NUMPY_1]),
        ("14.3.0", ["cuda-bindings==12.9.8", "cuda-core==1.3.1", "nvmath-python==1.1.0", NUMPY]),
    ],
)
def test_cupy_gets_an_nvrtc_that_it_cannot_see(machine, version, others):
    machine.install(f"cupy-cuda12x=={version}", *others)
    machine.driver("12.9", 80, idle_driver()).toolkit(*pair("12.9"), *HEADERS_12_9, at="opt/cuda-12.9")
    job = "import cupy; show(cupy.cuda.nvrtc.getVersion())"
    assert "libnvrtc.so" in machine.run(job).stderr
    assert machine.value(FIRST + job) == [12, 9]


# The rest take their libraries from PyTorch's wheels, or need PyTorch itself.


def with_cudnn_8(machine):
    add_libraries(machine, 12, "cublas", "cuda-runtime", "cuda-nvrtc", "cufft", "curand", "cus", "nvjitlink")
    return add_wheels(machine, "nvidia-cudnn-cu12==8.9.7.29")


def test_tensorflow_2_16_gets_the_wheels_that_its_runpath_misses(machine):
    others = "protobuf<5 ml_dtypes==0.3.2 keras==3.3.3 opt_einsum astunparse flatbuffers gast google_pasta requests termcolor wrapt grpcio setuptools"
    add(machine, downloads.installed(NUMPY_1, *others.split()))
    with_cudnn_8(add_wheels(machine, "tensorflow==2.16.1", NVCC_12)).driver("12.9", 80, idle_driver())
    job = "import tensorflow as tf; show(len(tf.config.list_physical_devices('GPU')))"
    done = machine.run(job)
    assert "Cannot dlopen some GPU libraries" in done.stderr and "=>0" in done.stdout
    assert machine.value(FIRST + job) == 1


def test_ctranslate2_4_0_gets_cublas_and_the_parts_of_cudnn_8(machine):
    with_cudnn_8(machine.install("ctranslate2==4.0.0", NUMPY_1, "pyyaml", "setuptools"))
    start = "import ctranslate2, ctypes; own = ctypes.CDLL(ctranslate2._ext.__file__); handle = ctypes.byref(ctypes.c_void_p())\n"
    cublas = start + "show(own.cublasCreate_v2(handle) >= 0)"
    cudnn = start + "show(own.cudnnCreateConvolutionDescriptor(handle) == 0)"
    assert "libcublas.so.12 is not found" in machine.run(cublas).stderr
    assert "Could not load library libcudnn_" in (done := machine.run(cudnn)).stdout + done.stderr
    assert machine.value(FIRST + cublas) and machine.value(FIRST + cudnn)


def test_onnxruntime_1_19(machine):
    add_libraries(add_wheels(machine, "onnxruntime-gpu==1.19.0", NUMPY_1), 12).driver("12.9", 80, idle_driver())
    job = """
import onnxruntime
from onnxruntime.datasets import get_example
onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=["CUDAExecutionProvider"])
show(any("libonnxruntime_providers_cuda" in line for line in open("/proc/self/maps")))
"""
    assert "libcublasLt.so.12: cannot open shared object file" in machine.run(job).stderr
    assert machine.value(FIRST + job)


def test_bitsandbytes_0_43_gets_cusparse_too(for_torch):
    machine = add_wheels(add_torch(for_torch, 12), "bitsandbytes==0.43.0", "setuptools").driver("12.9", 80)
    elsewhere = machine.folder / "elsewhere"  # they have the same folders as CUDA 12's
    for wheel in ("cuda-runtime-cu11==11.8.89", "cublas-cu11==11.11.3.6", "cusparse-cu11==11.7.5.86"):
        add(machine, downloads.unpacked(f"nvidia-{wheel}"), into=elsewhere)
    (machine.site / "elsewhere.pth").write_text(str(elsewhere))
    # Without a GPU it would pick its CPU build, so the job opens the file that it picks with one.
    job = "import bitsandbytes, ctypes; show(bool(ctypes.CDLL(bitsandbytes.__path__[0] + '/libbitsandbytes_cuda118.so').get_cusparse))"
    assert "libcudart.so.11.0: cannot open shared object file" in machine.run(job, BNB_CUDA_VERSION=118).stderr
    assert machine.value(FIRST + job, BNB_CUDA_VERSION=118)
