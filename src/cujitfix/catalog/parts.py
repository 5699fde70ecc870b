"""The table of parts."""

from typing import Any

from cujitfix.catalog.rows import BY_MAJOR, BY_RELEASE, Part
from cujitfix.system import host

NVRTC, BUILTINS, NVJITLINK = PAIR = ("nvrtc", "builtins", "nvjitlink")
NVVM, LIBDEVICE, PTXAS, NVCC, CUDART, COMPAT = "nvvm", "libdevice", "ptxas", "nvcc", "cudart", "cuda-compat"
# The runtime's headers (cuda_fp16.h), the compiler's (crt/) and CCCL's. Wheels ship them apart.
RUNTIME, CRT, CCCL = HEADERS = ("runtime", "crt", "cccl")
# All that nvcc needs to build a library.
WITH_NVCC = (NVCC, "fatbinary", PTXAS, "cicc", NVVM, LIBDEVICE, *HEADERS, CUDART, "cudadevrt")
WITH_DEVICE_HEADERS = ("curand",)  # the libraries whose headers kernels include
# What `fix --add` takes besides the name of one part.
GROUPS = {NVCC: WITH_NVCC, NVVM: (NVVM, LIBDEVICE), "headers": HEADERS}

# nvJitLink's functions are also exported as PREFIX + name + _MAJOR_MINOR, for each release up to its own.
LINKER_PREFIX = "__nvJitLink"
# These come with the driver, and in no wheel.
DRIVER, NVML = ("nvcuda.dll", "nvml.dll") if host.NAME == "windows" else ("libcuda.so.1", "libnvidia-ml.so.1")
UNVERSIONED_DRIVER = "libcuda.so"
# A driver library opens these by name, and crashes on those of another driver.
DRIVER_COMPANIONS = (
    "libnvidia-gpucomp.so.",
    "libnvidia-ptxjitcompiler.so.1",
    "libnvidia-nvvm.so.4",
    "libnvidia-nvvm70.so.4",
)

_RELEASE = "Cuda compilation tools, release "
_CCCL_FILES = ("cccl/cuda/std/version", "cuda/std/version")
_RUNTIME_HEADERS = tuple(
    """
    builtin_ channel_ common_ coop cu device_ driver_ fatbin host_ library_ math_ mma nv sm_ surface_ texture_ vector_
    """.split()
)


def _wheels(old: str, new: str = "", since: int = 11) -> dict[int, str]:
    """Up to CUDA 12 a wheel's name ends in its major."""
    return {major: f"{old}-cu{major}" for major in range(since, 13)} | {13: new or old}


def _file(
    name: str, title: str, file: str, place: str, wheels: dict[int, str], folder: str, conda: str, **more: Any
) -> Part:
    windows = f"{file}.exe" if place.endswith("bin") else file
    return Part(name, title, (file,), (windows,), wheels, folder, conda, place, **more)


def _library(name: str, title: str, stem: str, numbers: str, wheel: str = "", **more: Any) -> Part:
    """`numbers` are those of its soname in CUDA 11, 12 and 13. A major may have several, or none."""
    by_major = {major: tuple(row.split()) for major, row in enumerate(numbers.split(","), 11) if row.strip()}
    wheel = wheel or name
    usual: dict[str, Any] = {
        "windows": (f"{stem}64_{{}}.dll",),
        "wheels": _wheels(f"nvidia-{wheel}", since=min(by_major)),
        "wheel_folder": wheel.replace("-", "_"),
        "conda": wheel if wheel.startswith("cuda-") else f"lib{wheel}",
        "companions": (stem,),
    }
    return Part(name, title, (f"lib{stem}.so.{{}}",), numbers=by_major, **usual | more)


def _apart(name: str, title: str, stem: str, numbers: str, wheel: str = "", **more: Any) -> Part:
    """A library that is released apart from the toolkit. Its wheels' names always end in the major."""
    wheel = wheel or name
    return _library(
        name,
        title,
        stem,
        numbers,
        wheel,
        wheels=_wheels(f"nvidia-{wheel}", f"nvidia-{wheel}-cu13"),
        conda=wheel,
        **more,
    )


def _of_cudnn(name: str, numbers: str, *links_to: str, opens: tuple[str, ...] = ()) -> Part:
    stem = f"cudnn_{name}"
    return _apart(
        stem, "cuDNN", stem, numbers, "cudnn", links_to=links_to, opens=opens, same_release_as="cudnn", megabytes=700
    )


_NVRTC, _NVVM, _RUNTIME = (
    _wheels("nvidia-cuda-nvrtc"),
    _wheels("nvidia-cuda-nvcc", "nvidia-nvvm"),
    _wheels("nvidia-cuda-runtime"),
)
_ENGINES = ("heuristic", "engines_precompiled", "engines_runtime_compiled", "engines_tensor_ir", "ext")
_CUDNN_9 = (
    _of_cudnn("graph", "9, 9, 9", "cublaslt", opens=tuple(f"cudnn_{name}" for name in _ENGINES)),
    _of_cudnn("ops", "9, 9, 9", "cudnn_graph"),
    *(_of_cudnn(name, "9, 9, 9", "cudnn_ops") for name in ("cnn", "adv")),
    *(_of_cudnn(name, "9, 9, 9", "cudnn_graph") for name in _ENGINES),
)
_CUDNN_8 = (
    _of_cudnn("ops_infer", "8, 8", "cublas"),
    *(_of_cudnn(name, "8, 8", "cudnn_ops_infer") for name in ("ops_train", "cnn_infer", "adv_infer")),
    *(_of_cudnn(f"{name}_train", "8, 8", "cudnn_ops_train", f"cudnn_{name}_infer") for name in ("cnn", "adv")),
)

_ROWS = (
    Part(
        NVRTC, "NVRTC", ("libnvrtc.so.{}",), ("nvrtc64_{}_0.dll",), _NVRTC, "cuda_nvrtc", "cuda-nvrtc",
        numbered=BY_MAJOR, marker="libnvrtc-builtins.so.", companions=("nvrtc",), knows_gpus=True, megabytes=90,
    ),
    Part(
        BUILTINS, "NVRTC builtins", ("libnvrtc-builtins.so.{}",), ("nvrtc-builtins64_{}.dll",),
        _NVRTC, "cuda_nvrtc", "cuda-nvrtc", numbered=BY_RELEASE, megabytes=90,
    ),
    Part(
        NVJITLINK, "nvJitLink", ("libnvJitLink.so.{}",), ("nvJitLink_{}_0.dll",),
        _wheels("nvidia-nvjitlink", since=12), "nvjitlink", "libnvjitlink",
        numbered=BY_MAJOR, symbol=LINKER_PREFIX + "Create_", companions=("nvJitLink",), megabytes=40,
    ),
    Part(
        NVVM, "libNVVM", ("libnvvm.so{}",), ("nvvm64{}.dll", "nvvm70{}.dll"), _NVVM, "cuda_nvcc", "cuda-nvvm",
        place="nvvm/lib64", marker=_RELEASE, same_release_as=RUNTIME, knows_gpus=True, megabytes=70,
    ),
    _file(
        LIBDEVICE, "libdevice", "libdevice.10.bc", "nvvm/libdevice", _NVVM, "cuda_nvcc", "cuda-nvvm",
        same_release_as=NVVM, megabytes=70,
    ),
    _file(
        RUNTIME, "CUDA's headers", "cuda_runtime_api.h", "include", _RUNTIME, "cuda_runtime", "cuda-cudart-dev",
        marker="#define CUDART_VERSION", companions=_RUNTIME_HEADERS, megabytes=3,
    ),
    _file(
        CRT, "the compiler's headers", "crt/host_defines.h", "include", _wheels("nvidia-cuda-nvcc", "nvidia-cuda-crt"),
        "cuda_nvcc", "cuda-crt", same_release_as=RUNTIME, companions=("crt",), megabytes=40,
    ),
    Part(
        CCCL, "CCCL's headers", _CCCL_FILES, _CCCL_FILES, _wheels("nvidia-cuda-cccl"),
        "cuda_cccl", "cuda-cccl", "include", same_release_as=RUNTIME, any_minor=True,
        companions=("cccl", "cub/", "cuda/", "nv/", "thrust"), megabytes=4,
    ),
    _file(
        PTXAS, "ptxas", "ptxas", "bin", _wheels("nvidia-cuda-nvcc"), "cuda_nvcc", "cuda-nvcc-tools",
        marker=_RELEASE, same_release_as=RUNTIME, companions=("nvlink",), knows_gpus=True, megabytes=45,
    ),
    _file(
        NVCC, "nvcc", "nvcc", "bin", {13: "nvidia-cuda-nvcc"}, "cuda_nvcc", "cuda-nvcc-impl",
        marker=_RELEASE, same_release_as=RUNTIME, knows_gpus=True, megabytes=45,
        companions=("__nvcc_device_query", "bin2c", "crt", "cudafe++", "fatbinary", "nvlink"),
    ),
    _file(
        "fatbinary", "nvcc's own header", "fatbinary_section.h", "include", {13: "nvidia-cuda-nvcc"}, "cuda_nvcc",
        "cuda-nvcc-dev", same_release_as=RUNTIME, megabytes=45,
    ),
    _file(
        "cicc", "cicc", "cicc", "nvvm/bin", {13: "nvidia-nvvm"}, "cuda_nvcc", "cuda-nvvm-tools",
        same_release_as=NVVM, megabytes=70,
    ),
    _file(
        "cuobjdump", "cuobjdump", "cuobjdump", "bin", {13: "nvidia-cuda-cuobjdump"}, "cuda_cuobjdump", "cuda-cuobjdump",
        marker=_RELEASE, same_release_as=RUNTIME, any_minor=True, companions=("nvdisasm",), megabytes=1,
    ),
    Part(
        "cudadevrt", "libcudadevrt", ("libcudadevrt.a",), ("cudadevrt.lib",), _RUNTIME, "cuda_runtime",
        "cuda-cudart-static", "static", same_release_as=RUNTIME,
        companions=("libcudart_static", "libculibos", "cudart", "cuda."), megabytes=3,
    ),
    _library(
        CUDART, "the CUDA runtime", "cudart", "11.0, 12, 13", "cuda-runtime",
        conda="cuda-cudart", same_release_as=RUNTIME, any_minor=True, companions=(), megabytes=3,
    ),
    _library(
        "cublaslt", "cuBLASLt", "cublasLt", "11, 12, 13", "cublas", version_call="cublasLtGetVersion", megabytes=600,
    ),
    _library(
        "cublas", "cuBLAS", "cublas", "11, 12, 13", links_to=("cublaslt",), same_release_as="cublaslt", megabytes=600,
    ),
    _library("cufft", "cuFFT", "cufft", "10, 11, 12", companions=("cufft", "cudalibxt"), megabytes=210),
    _library("curand", "cuRAND", "curand", "10, 10, 10", megabytes=70),
    _library("cusparse", "cuSPARSE", "cusparse", "11, 12, 12", links_to=(NVJITLINK,), megabytes=370),
    _library("cusolver", "cuSOLVER", "cusolver", "11, 11, 12", links_to=("cublas", "cusparse"), megabytes=340),
    _library("cupti", "CUPTI", "cupti", "11.8 11.7, 12, 13", "cuda-cupti", windows=(), megabytes=12),
    _library("nvtx", "NVTX", "nvToolsExt", "1, 1", conda="cuda-nvtx", companions=("nvToolsExt", "nvtx3"), megabytes=1),
    _library("cufile", "cuFile", "cufile", ", 0, 0", windows=(), megabytes=2),
    _apart("cusparselt", "cuSPARSELt", "cusparseLt", ", 0, 0", windows=(), megabytes=290),
    _apart("nccl", "NCCL", "nccl", "2, 2, 2", windows=(), version_call="ncclGetVersion", megabytes=320),
    _apart("nvshmem", "NVSHMEM", "nvshmem_host", ", 3, 3", windows=(), companions=(), megabytes=140),
    _apart(
        "cudnn", "cuDNN", "cudnn", "9 8, 9 8, 9", opens=tuple(part.name for part in (*_CUDNN_9, *_CUDNN_8)),
        version_call="cudnnGetVersion", megabytes=700,
    ),
    *_CUDNN_9,
    *_CUDNN_8,
    Part(COMPAT, "a forward-compatibility driver", (DRIVER,), (), {}, "", "cuda-compat", "compat", megabytes=100),
)  # fmt: skip
PARTS = {part.name: part for part in _ROWS}
# How the names begin of NVIDIA's libraries that are linked to nvJitLink.
LINKER_USERS = ("libcusparse.so.", "libcufft.so.", "libcusolver.so.")


def library_named(file: str) -> tuple[Part, str] | None:
    """The part and the soname that a file's name stands for, such as libcudnn_ops.so.9.1.0."""
    name = file.lower()
    for part in PARTS.values():
        for soname in part.sonames() if part.numbers or part.numbered == BY_MAJOR else ():
            if name == soname.lower() or name.startswith(f"{soname.lower()}."):
                return part, soname
    return None
