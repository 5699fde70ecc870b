"""Packages that open CUDA's large libraries by name."""

from support.cures import FIRST, fix, in_each_way
from support.downloads import CUPY_14, HEADERS_12_9, pair
from support.idle_driver import idle_driver
from support.sites import add_libraries, add_torch, add_wheels

CUBLAS_12 = "nvidia-cublas-cu12==12.4.5.8"
ONNXRUNTIME = """
import onnxruntime
from onnxruntime.datasets import get_example
session = lambda: onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=["CUDAExecutionProvider"], enable_fallback=False)
show("cudaSetDevice" in str(failure(session)))  # as far as it gets without a GPU
"""
# Without a GPU it would pick its CPU build, so the job opens the file that it picks with one.
BITSANDBYTES = """
import ctypes
from bitsandbytes.cextension import get_cuda_bnb_library_path
from bitsandbytes.cuda_specs import CUDASpecs
path = get_cuda_bnb_library_path(CUDASpecs((8, 0), "130", (13, 0)))
show(path.name if ctypes.CDLL(str(path)).get_context else None)
"""


def test_onnxruntime_gets_the_wheels_that_it_cannot_see(for_xla):
    machine = add_libraries(add_wheels(for_xla, "onnxruntime-gpu==1.32.0"), 13).driver("13.0", 80, idle_driver())
    assert "libcublasLt.so.13: cannot open shared object file" in machine.run(ONNXRUNTIME).stderr
    assert in_each_way(machine, ONNXRUNTIME)
    # It opens these two only when a model needs them.
    later = "import ctypes; show([ctypes.CDLL(name)._name for name in ('libcudnn.so.9', 'libcufft.so.12')])"
    assert machine.value(FIRST + ONNXRUNTIME + later)


def test_bitsandbytes_for_another_major_than_pytorch(for_torch, wheelhouse):
    machine = add_wheels(add_torch(for_torch, 13), "bitsandbytes==0.51.0").driver("13.0", 80)
    assert machine.value(FIRST + BITSANDBYTES) == machine.value(BITSANDBYTES) == "libbitsandbytes_cuda130.so"
    machine.variables["BNB_CUDA_VERSION"] = "124"
    assert "libcudart.so.12: cannot open shared object file" in machine.run(BITSANDBYTES).stderr
    fix(machine, wheelhouse(CUBLAS_12, HEADERS_12_9[0]))
    assert machine.value(FIRST + BITSANDBYTES) == "libbitsandbytes_cuda124.so"


def test_cupy_14_gets_cublas_from_the_store(machine, wheelhouse):
    job = "from cupy_backends.cuda.libs import cublas; show(type(failure(cublas.create)).__name__)"
    machine.install(*CUPY_14, *pair("12.9"), *HEADERS_12_9).driver("12.9", 80)
    assert "libcublasLt.so.12" in machine.run(job).stderr
    fix(machine, wheelhouse(CUBLAS_12), "--add", "libcublas.so.12")
    assert machine.value(FIRST + job) == "CUBLASError"  # cuBLAS's own answer, since there is no GPU
