"""Each consumer's smallest real job, which `doctor` runs as a script. The script can use these names:

ARCH       the GPU's architecture, as 89
FOLDER     an empty folder, which is deleted afterwards
KERNEL     CUDA source of a kernel `f` that writes 1, 3, 5, 7 to its argument
HAS        the set of "driver" and "nvrtc", for those that are here
expect     expect(numbers) raises unless they are 1, 3, 5, 7
tell       tell(kernels=[...]) names the architectures that the package was built for
"""

from typing import NamedTuple

KERNEL = 'extern "C" __global__ void f(int *out) { out[threadIdx.x] = threadIdx.x * 2 + 1; }'
NUMBERS = [1, 3, 5, 7]


class Job(NamedTuple):
    module: str  # cujitfix must come in before this
    imports: str
    run: str = ""  # needs a GPU
    rehearsal: str = ""  # what can be done in its place without one. It may use the package's private names
    rehearses: str = "compiles"  # completes "it imports and ..."
    why_not_run: str = ""  # for a job with no `run`
    folders: tuple[str, ...] = ()  # variables that move its caches into FOLDER: a cached kernel would prove nothing
    variables: tuple[tuple[str, str], ...] = ()
    optional: str = ""  # the feature that fails with this job, if the package is mostly installed for other reasons
    builds_c: bool = False  # it builds an extension module when it runs


_TORCH = Job(
    module="torch",
    imports="""
import torch
try:
    tell(kernels=torch.cuda.get_arch_list() or torch._C._cuda_getArchFlags().split())
except AttributeError:
    pass
""",
    rehearsal="torch.backends.cudnn.version()",
    rehearses="loads cuDNN",
    run="""
x = torch.arange(4.0, device="cuda")
x = x.view(4, 1) @ torch.ones(1, 1, device="cuda")
x = torch.nn.functional.conv1d(x.view(1, 1, 4), torch.ones(1, 1, 1, device="cuda"))
f = torch.cuda.jiterator._create_jit_fn("template <typename T> T f(T x) { return x * 2 + 1; }")
expect(f(x.view(4)).tolist())
""",
    folders=("PYTORCH_KERNEL_CACHE_PATH",),
)

_CUPY = Job(
    module="cupy",
    imports="import cupy",
    rehearsal="""
from cupy._core import core
from cupy.cuda import compiler
def compile_only(source, options, *_, **__):
    options += getattr(compiler, "_get_extra_include_dir_opts", tuple)()
    compiler._preprocess(source, options, "75", "nvrtc")  # to PTX, for an architecture that any CUDA knows
compiler._compile_module_with_cache = compile_only
core.compile_with_cache("#include <cuda_fp16.h>\\n" + KERNEL)
""",
    # Half precision, which takes CUDA's headers.
    run="""
import numpy
expect(cupy.ElementwiseKernel("T x", "T y", "y = x * 2 + 1", "f")(cupy.asarray(numpy.arange(4, dtype="e"))).tolist())
""",
    folders=("CUPY_CACHE_DIR",),
)

# The cosine comes from libdevice.
_NUMBA = Job(
    module="numba.cuda",
    imports="""
import math, numba, numpy
from numba import cuda
def f(x):
    i = cuda.threadIdx.x
    x[i] = i * 2 + math.cos(x[i])
""",
    rehearsal="cuda.compile_ptx(f, (numba.float32[:],), cc=divmod(ARCH, 10))",
    run="""
x = cuda.to_device(numpy.zeros(4, "f"))
cuda.jit(f)[1, 4](x)
expect(x.copy_to_host().tolist())
""",
    variables=(("NUMBA_ENABLE_CUDASIM", "0"), ("NUMBA_DISABLE_JIT", "0")),
)

_JAX = Job(
    module="jax",
    imports="import jax, numpy",
    rehearsal="""
import importlib, pkgutil, jax_plugins
name = max(found.name for found in pkgutil.iter_modules(jax_plugins.__path__) if found.name.startswith("xla_cuda"))
getattr(importlib.import_module("jax_plugins." + name), "_load_nvidia_libraries", lambda: None)()
versions = importlib.import_module(name.replace("xla", "jax") + "_plugin._versions")
for library in ("cudnn", "cufft", "cusolver", "cusparse"):
    getattr(versions, library + "_get_version")()
""",
    rehearses="loads its CUDA libraries",
    run="""
x = jax.device_put(numpy.arange(4, dtype="f"), jax.devices("cuda")[0])
expect(jax.jit(lambda x: x * 2 + jax.numpy.cos(x - jax.numpy.abs(x)))(x).tolist())
""",
    variables=(
        ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
        ("JAX_PLATFORMS", "cuda"),
        ("JAX_ENABLE_COMPILATION_CACHE", "false"),
    ),
)

_TENSORFLOW = Job(
    module="tensorflow",
    imports="import tensorflow as tf",
    run="""
if not tf.config.list_physical_devices("GPU"):
    raise RuntimeError("TensorFlow finds no GPU")
tf.config.set_soft_device_placement(False)
with tf.device("/GPU:0"):
    f = tf.function(lambda x: x * 2 + tf.cos(x - tf.abs(x)), jit_compile=True, autograph=False)
    expect(f(tf.constant([0.0, 1.0, 2.0, 3.0])).numpy().tolist())
""",
    folders=("KERAS_HOME",),
    variables=(("TF_FORCE_GPU_ALLOW_GROWTH", "true"),),
)

_TRITON = Job(
    module="triton",
    imports="""
import triton, triton.language as tl
@triton.jit
def f(out):
    i = tl.arange(0, 4)
    tl.store(out + i, i * 2 + 1)
""",
    rehearsal="""
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaUtils
triton.compile(triton.compiler.ASTSource(f, {"out": "*i32"}), target=GPUTarget("cuda", ARCH, 32))
if "driver" in HAS:
    CudaUtils()
""",
    run="""
from triton.backends.nvidia.driver import CudaUtils
CudaUtils()  # this much can be tested without PyTorch
import torch
out = torch.empty(4, dtype=torch.int32, device="cuda")
f[(1,)](out)
expect(out.tolist())
""",
    folders=("TRITON_CACHE_DIR", "TRITON_HOME"),
    variables=(("TRITON_INTERPRET", "0"),),
    builds_c=True,
)

# The run is of a language model with one layer, whose weights are made up here.
_CTRANSLATE2 = Job(
    module="ctranslate2",
    imports="import ctranslate2, numpy",
    rehearsal="""
import ctypes, os
own = ctypes.CDLL("ctranslate2.dll" if os.name == "nt" else ctranslate2._ext.__file__)
own.cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))
if hasattr(own, "cudnnCreateConvolutionDescriptor"):
    own.cudnnCreateConvolutionDescriptor(ctypes.byref(ctypes.c_void_p()))
""",
    rehearses="loads its CUDA libraries",
    run="""
model = ctranslate2.specs.TransformerDecoderModelSpec.from_config(1, 1)
decoder, layer = model.decoder, model.decoder.layer[0]
for norm in (decoder.layer_norm, layer.self_attention.layer_norm, layer.ffn.layer_norm):
    norm.gamma, norm.beta = numpy.zeros(4, "f"), numpy.arange(4, dtype="f")
layer.self_attention.linear[0].weight = numpy.ones((12, 4), "f")
for part in (decoder.embeddings, layer.self_attention.linear[1], layer.ffn.linear_0, layer.ffn.linear_1):
    part.weight = numpy.ones((4, 4), "f")
decoder.projection.weight, decoder.projection.bias = 2 * numpy.eye(4, dtype="f"), numpy.ones(4, "f")
model.register_vocabulary(["<unk>", "<s>", "</s>", "a"])
model.validate()
model.optimize()
model.save(FOLDER)
logits = ctranslate2.Generator(FOLDER, device="cuda", compute_type="float32").forward_batch([[3]])
expect(numpy.array(logits.to_device(ctranslate2.Device.cpu)).ravel().tolist())
""",
)

# The model is y = x @ w, written field by field in protobuf's format, with the field numbers of onnx.proto.
_ONNXRUNTIME = Job(
    module="onnxruntime",
    imports="""
import numpy, onnxruntime
def field(number, *parts):
    data = b"".join(parts)
    return bytes([number << 3 | 2, len(data)]) + data
def tensor(name):
    return field(1, name), field(2, field(1, b"\\x08\\x01"))
node = field(1, field(1, b"x"), field(1, b"w"), field(2, b"y"), field(4, b"MatMul"))
graph = node, field(2, b"g"), field(11, *tensor(b"x")), field(11, *tensor(b"w")), field(12, *tensor(b"y"))
MODEL = b"\\x08\\x07" + field(7, *graph) + field(8, b"\\x10\\x0d")
def open_session():
    session = onnxruntime.InferenceSession(MODEL, providers=["CUDAExecutionProvider"])
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("ONNX Runtime could not use CUDA, and fell back to the CPU")
    session.disable_fallback()
    return session
""",
    rehearsal="open_session()",
    rehearses="loads its CUDA libraries",
    run="""
x, w = numpy.array([[0, 1], [1, 1], [2, 1], [3, 1]], "f"), numpy.array([[2], [1]], "f")
expect(open_session().run(None, {"x": x, "w": w})[0].ravel().tolist())
""",
    variables=(("ORT_DISABLE_TELEMETRY", "1"),),
)

_BITSANDBYTES = Job(
    module="bitsandbytes",
    imports="import torch, bitsandbytes.functional as functional",
    run="""
packed, state = functional.quantize_blockwise(torch.tensor([1.0, 3.0, 5.0, 7.0], device="cuda"))
expect(functional.dequantize_blockwise(packed, state).round().tolist())
""",
)

_WARP = Job(
    module="warp",
    imports="""
import warp
warp.init()
""",
    run="""
if not warp.is_cuda_available():
    raise RuntimeError("Warp finds no CUDA device")
@warp.kernel
def f(out: warp.array(dtype=int)):
    out[warp.tid()] = warp.tid() * 2 + 1
out = warp.zeros(4, dtype=int, device="cuda")
warp.launch(f, dim=4, inputs=[out], device="cuda")
expect(out.numpy().tolist())
""",
    folders=("WARP_CACHE_PATH",),
)

_TAICHI = Job(
    module="taichi",
    imports="import taichi",
    run="""
taichi.init(arch=taichi.cuda, enable_fallback=False, offline_cache=False)
out = taichi.field(int, 4)
@taichi.kernel
def f():
    for i in out:
        out[i] = i * 2 + 1
f()
expect(out.to_numpy().tolist())
""",
    variables=(("TI_SKIP_VERSION_CHECK", "ON"), ("TI_ARCH", "cuda")),
)

_PYCUDA = Job(
    module="pycuda",
    imports="import numpy, pycuda.compiler, pycuda.driver",
    rehearsal='pycuda.compiler.compile(KERNEL, arch=f"sm_{ARCH}", no_extern_c=True, cache_dir=False)',
    run="""
import pycuda.autoinit
out = numpy.zeros(4, "i")
module = pycuda.compiler.SourceModule(KERNEL, no_extern_c=True, cache_dir=False)
module.get_function("f")(pycuda.driver.Out(out), block=(4, 1, 1))
expect(out.tolist())
""",
)

_TINYGRAD = Job(
    module="tinygrad",
    imports="import tinygrad",
    rehearsal="""
import tinygrad.runtime.ops_cuda
from tinygrad.runtime.support.compiler_cuda import NVRTCCompiler
NVRTCCompiler(f"sm_{ARCH}").compile("#include <cuda_fp16.h>\\n" + KERNEL)
""",
    run='expect((tinygrad.Tensor([0, 1, 2, 3], device="CUDA").half() * 2 + 1).tolist())',
    variables=(("CACHELEVEL", "0"), ("DEV", "CUDA")),
)

_FLASHINFER = Job(
    module="flashinfer",
    imports="import flashinfer",
    rehearsal="""
import os, subprocess
from flashinfer.jit.cpp_ext import get_cuda_path
source = os.path.join(FOLDER, "f.cu")
with open(source, "w") as file:
    file.write(KERNEL)
nvcc = os.environ.get("FLASHINFER_NVCC") or os.path.join(get_cuda_path(), "bin", "nvcc")
subprocess.run([nvcc, "-cubin", f"-arch=sm_{ARCH}", source, "-o", source + "bin"], check=True)
""",
    rehearses="finds an nvcc that compiles",
    why_not_run="its kernels take minutes to build, or are downloaded",
    folders=("FLASHINFER_WORKSPACE_BASE",),
)

_TILELANG = Job(
    module="tilelang",
    imports="import tilelang",
    rehearsal="""
from tilelang.contrib import nvcc
nvcc.compile_cuda(KERNEL, target_format="cubin", arch=[f"-arch=sm_{ARCH}"])
""",
    why_not_run="cujitfix has no kernel in its language",
    folders=("TILELANG_CACHE_DIR",),
)

_CUDA_CORE = Job(
    module="cuda.core",
    imports="""
import ctypes
from cuda import core
if not hasattr(core, "Program"):
    from cuda.core import experimental as core
def build(arch):
    return core.Program(KERNEL, "c++", core.ProgramOptions(arch=f"sm_{arch}")).compile("cubin")
""",
    rehearsal="""
if "nvrtc" in HAS:
    build(ARCH)
""",
    run="""
device = core.Device()
device.set_current()
stream, memory = device.create_stream(), core.LegacyPinnedMemoryResource().allocate(16)
if "nvrtc" in HAS:
    core.launch(stream, core.LaunchConfig(grid=1, block=4), build(ARCH).get_kernel("f"), memory)
    stream.sync()
    expect(list((ctypes.c_int * 4).from_address(int(memory.handle))))
""",
)

_NVMATH = Job(
    module="nvmath",
    imports="import numpy, nvmath",
    run="""
x, w = numpy.array([[0, 1], [1, 1], [2, 1], [3, 1]], "f"), numpy.array([[2], [1]], "f")
expect(nvmath.linalg.advanced.matmul(x, w).ravel().tolist())
""",
    optional="nvmath's matrix products",
)

_CUDA_BINDINGS = Job(
    module="cuda.bindings",
    imports="from cuda.bindings import driver",
    run="""
for status, *_ in (driver.cuInit(0), driver.cuDeviceGet(0)):
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(status.name)
""",
    optional="calling the driver through cuda-bindings",  # installing cujitfix brings it
)

# By the name of the consumer's row.
JOBS = {
    "torch": _TORCH,
    "cupy": _CUPY,
    "numba-cuda": _NUMBA,
    "numba": _NUMBA._replace(optional="numba's CUDA kernels"),
    "jax": _JAX,
    "tensorflow": _TENSORFLOW,
    "triton": _TRITON,
    "ctranslate2": _CTRANSLATE2,
    "onnxruntime": _ONNXRUNTIME,
    "bitsandbytes": _BITSANDBYTES,
    "warp": _WARP,
    "taichi": _TAICHI,
    "pycuda": _PYCUDA,
    "tinygrad": _TINYGRAD,
    "flashinfer": _FLASHINFER,
    "deepgemm": Job("deep_gemm", "import deep_gemm", why_not_run="its kernels are slow to build, and suit few GPUs"),
    "gsplat": Job("gsplat", "import gsplat", why_not_run="its kernels take minutes to build"),
    "tilelang": _TILELANG,
    "madrona": Job("", "", why_not_run="its first picture takes minutes to compile"),
    "cuda-core": _CUDA_CORE,
    "nvmath": _NVMATH,
    "cuda-bindings": _CUDA_BINDINGS,
}
# NVIDIA's own libraries are tested through the packages that load them.
ROWS_WITHOUT_JOB = ("cuda-library",)


# A plain library may be named as a module is, as torchvision's _C.so is. Python has loaded it by the time it says so.
_IMPORT_EACH = """
import importlib
for name in {modules!r}:
    try:
        importlib.import_module(name)
    except ImportError as error:
        if "module export function" not in str(error):
            raise
"""


def import_job(modules: list[str]) -> Job:
    """For a package with no row."""
    source = _IMPORT_EACH.format(modules=modules) if modules else ""
    return Job(modules[0] if modules else "", source, why_not_run="cujitfix knows no job for it")
