"""The table of parts."""

from __future__ import annotations

from cujitfix.catalog.rows import BY_MAJOR, BY_RELEASE, Part
from cujitfix.system import host

TYPE_CHECKING = False  # `typing` is too slow to import at start-up
if TYPE_CHECKING:
    from typing import Any


NVRTC, BUILTINS, NVJITLINK = PAIR = ("nvrtc", "builtins", "nvjitlink")
NVVM, LIBDEVICE, PTXAS, NVCC, CUDART, COMPAT = "nvvm", "libdevice", "ptxas", "nvcc", "cudart", "cuda-compat"
# The runtime's headers (cuda_fp16.h), the compiler's (crt/) and CCCL's. Wheels ship them apart.
RUNTIME, CRT, CCCL = HEADERS = ("runtime", "crt", "cccl")
PROFILER = "profiler"
GXX = "g++"  # no part of CUDA, but `fix --add` takes it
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


def _file(*, file: str, place: str, **fields: Any) -> Part:
    return Part(linux=(file,), windows=(f"{file}.exe" if place.endswith("bin") else file,), place=place, **fields)


def _library(*, name: str, numbers: dict[int, tuple[str, ...]], stem: str = "", wheel: str = "", **more: Any) -> Part:
    """Its file is libSTEM.so.NUMBER, and its wheel nvidia-WHEEL. Both are as its name, unless they are given."""
    stem, wheel = stem or name, wheel or name
    usual: dict[str, Any] = {
        "windows": (f"{stem}64_{{}}.dll",),
        "wheels": _wheels(f"nvidia-{wheel}", since=min(numbers)),
        "wheel_folder": wheel.replace("-", "_"),
        "conda": wheel if wheel.startswith("cuda-") else f"lib{wheel}",
        "companions": (stem,),
    }
    return Part(name=name, linux=(f"lib{stem}.so.{{}}",), numbers=numbers, **usual | more)


def _apart(*, name: str, wheel: str = "", **more: Any) -> Part:
    """A library that is released apart from the toolkit. Its wheels' names always end in the major."""
    wheel = wheel or name
    return _library(
        name=name, wheel=wheel, wheels=_wheels(f"nvidia-{wheel}", f"nvidia-{wheel}-cu13"), conda=wheel, **more
    )


def _same(number: str, majors: tuple[int, ...] = (11, 12, 13)) -> dict[int, tuple[str, ...]]:
    return dict.fromkeys(majors, (number,))


def _of_cudnn(name: str, *, version: int, links_to: tuple[str, ...], opens: tuple[str, ...] = ()) -> Part:
    numbers = _same("9") if version == 9 else _same("8", majors=(11, 12))
    return _apart(
        name=f"cudnn_{name}",
        title="cuDNN",
        wheel="cudnn",
        numbers=numbers,
        links_to=links_to,
        opens=opens,
        same_release_as="cudnn",
        megabytes=700,
    )


def _of_tensorrt(name: str, *, stem: str, links_to: tuple[str, ...] = ()) -> Part:
    return _library(
        name=name,
        title="TensorRT",
        stem=stem,
        numbers=_same("10"),
        windows=(f"{stem}_{{}}.dll",),
        wheels={major: f"tensorrt-cu{major}-libs" for major in (11, 12, 13)},
        own_folders=("tensorrt_libs",),
        index_url="https://pypi.nvidia.com",
        conda="",
        companions=(),
        links_to=links_to,
        megabytes=3000,
    )


_AS_THE_MAJOR: dict[int, tuple[str, ...]] = {11: ("11",), 12: ("12",), 13: ("13",)}
_NVRTC_WHEELS = _wheels("nvidia-cuda-nvrtc")
_NVVM_WHEELS = _wheels("nvidia-cuda-nvcc", "nvidia-nvvm")
_RUNTIME_WHEELS = _wheels("nvidia-cuda-runtime")
_ENGINES = ("heuristic", "engines_precompiled", "engines_runtime_compiled", "engines_tensor_ir", "ext")
_OF_CUDNN = (
    _of_cudnn("graph", version=9, links_to=("cublaslt",), opens=tuple(f"cudnn_{name}" for name in _ENGINES)),
    _of_cudnn("ops", version=9, links_to=("cudnn_graph",)),
    *(_of_cudnn(name, version=9, links_to=("cudnn_ops",)) for name in ("cnn", "adv")),
    *(_of_cudnn(name, version=9, links_to=("cudnn_graph",)) for name in _ENGINES),
    _of_cudnn("ops_infer", version=8, links_to=("cublas",)),
    *(_of_cudnn(name, version=8, links_to=("cudnn_ops_infer",)) for name in ("ops_train", "cnn_infer", "adv_infer")),
    _of_cudnn("cnn_train", version=8, links_to=("cudnn_ops_train", "cudnn_cnn_infer")),
    _of_cudnn("adv_train", version=8, links_to=("cudnn_ops_train", "cudnn_adv_infer")),
)

_ROWS = (
    Part(
        name=NVRTC, title="NVRTC", linux=("libnvrtc.so.{}",), windows=("nvrtc64_{}_0.dll",), numbered=BY_MAJOR,
        wheels=_NVRTC_WHEELS, wheel_folder="cuda_nvrtc", conda="cuda-nvrtc", megabytes=90,
        marker="libnvrtc-builtins.so.", companions=("nvrtc",), knows_gpus=True,
    ),
    Part(
        name=BUILTINS, title="NVRTC builtins", numbered=BY_RELEASE,
        linux=("libnvrtc-builtins.so.{}",), windows=("nvrtc-builtins64_{}.dll",),
        wheels=_NVRTC_WHEELS, wheel_folder="cuda_nvrtc", conda="cuda-nvrtc", megabytes=90,
    ),
    Part(
        name=NVJITLINK, title="nvJitLink", linux=("libnvJitLink.so.{}",), windows=("nvJitLink_{}_0.dll",),
        wheels=_wheels("nvidia-nvjitlink", since=12), wheel_folder="nvjitlink", conda="libnvjitlink", megabytes=40,
        numbered=BY_MAJOR, symbol=LINKER_PREFIX + "Create_", companions=("nvJitLink",),
    ),
    Part(
        name=NVVM, title="libNVVM", linux=("libnvvm.so{}",), windows=("nvvm64{}.dll", "nvvm70{}.dll"),
        wheels=_NVVM_WHEELS, wheel_folder="cuda_nvcc", conda="cuda-nvvm", megabytes=70,
        place="nvvm/lib64", marker=_RELEASE, same_release_as=RUNTIME, knows_gpus=True,
    ),
    _file(
        name=LIBDEVICE, title="libdevice", file="libdevice.10.bc", place="nvvm/libdevice", same_release_as=NVVM,
        wheels=_NVVM_WHEELS, wheel_folder="cuda_nvcc", conda="cuda-nvvm", megabytes=70,
    ),
    _file(
        name=RUNTIME, title="CUDA's headers", file="cuda_runtime_api.h", place="include",
        wheels=_RUNTIME_WHEELS, wheel_folder="cuda_runtime", conda="cuda-cudart-dev", megabytes=3,
        marker="#define CUDART_VERSION", companions=_RUNTIME_HEADERS,
    ),
    _file(
        name=CRT, title="the compiler's headers", file="crt/host_defines.h", place="include",
        wheels=_wheels("nvidia-cuda-nvcc", "nvidia-cuda-crt"), wheel_folder="cuda_nvcc", conda="cuda-crt", megabytes=40,
        same_release_as=RUNTIME, companions=("crt",),
    ),
    Part(
        name=CCCL, title="CCCL's headers", linux=_CCCL_FILES, windows=_CCCL_FILES, place="include",
        wheels=_wheels("nvidia-cuda-cccl"), wheel_folder="cuda_cccl", conda="cuda-cccl", megabytes=4,
        same_release_as=RUNTIME, any_minor=True, companions=("cccl", "cub/", "cuda/", "nv/", "thrust"),
    ),
    _file(
        name=PTXAS, title="ptxas", file="ptxas", place="bin",
        wheels=_wheels("nvidia-cuda-nvcc"), wheel_folder="cuda_nvcc", conda="cuda-nvcc-tools", megabytes=45,
        marker=_RELEASE, same_release_as=RUNTIME, companions=("nvlink",), knows_gpus=True,
    ),
    _file(
        name=NVCC, title="nvcc", file="nvcc", place="bin",
        wheels={13: "nvidia-cuda-nvcc"}, wheel_folder="cuda_nvcc", conda="cuda-nvcc-impl", megabytes=45,
        marker=_RELEASE, same_release_as=RUNTIME, knows_gpus=True,
        companions=("__nvcc_device_query", "bin2c", "crt", "cudafe++", "fatbinary", "nvlink"),
    ),
    _file(
        name="fatbinary", title="nvcc's own header", file="fatbinary_section.h", place="include",
        wheels={13: "nvidia-cuda-nvcc"}, wheel_folder="cuda_nvcc", conda="cuda-nvcc-dev", megabytes=45,
        same_release_as=RUNTIME,
    ),
    _file(
        name="cicc", title="nvcc's cicc", file="cicc", place="nvvm/bin", same_release_as=NVVM,
        wheels={13: "nvidia-nvvm"}, wheel_folder="cuda_nvcc", conda="cuda-nvvm-tools", megabytes=70,
    ),
    _file(
        name="cuobjdump", title="cuobjdump", file="cuobjdump", place="bin",
        wheels={13: "nvidia-cuda-cuobjdump"}, wheel_folder="cuda_cuobjdump", conda="cuda-cuobjdump", megabytes=1,
        marker=_RELEASE, same_release_as=RUNTIME, any_minor=True, companions=("nvdisasm",),
    ),
    _file(
        name=PROFILER, title="the profiler's headers", file="cuda_profiler_api.h", place="include", any_minor=True,
        wheels=_wheels("nvidia-cuda-profiler-api"), wheel_folder="cuda_profiler_api", conda="cuda-profiler-api",
        megabytes=1, same_release_as=RUNTIME, companions=("cudaProfiler",),
    ),
    Part(
        name="cudadevrt", title="libcudadevrt", linux=("libcudadevrt.a",), windows=("cudadevrt.lib",), place="static",
        wheels=_RUNTIME_WHEELS, wheel_folder="cuda_runtime", conda="cuda-cudart-static", megabytes=3,
        same_release_as=RUNTIME, companions=("libcudart_static", "libculibos", "cudart", "cuda."),
    ),
    _library(
        name=CUDART, title="the CUDA runtime", numbers={11: ("11.0",), 12: ("12",), 13: ("13",)},
        wheel="cuda-runtime", conda="cuda-cudart", megabytes=3, same_release_as=RUNTIME, any_minor=True, companions=(),
    ),
    _library(
        name="cublaslt", title="cuBLASLt", stem="cublasLt", numbers=_AS_THE_MAJOR, wheel="cublas", megabytes=600,
        version_call="cublasLtGetVersion",
    ),
    _library(
        name="cublas", title="cuBLAS", numbers=_AS_THE_MAJOR, megabytes=600,
        links_to=("cublaslt",), same_release_as="cublaslt",
    ),
    _library(
        name="cufft", title="cuFFT", numbers={11: ("10",), 12: ("11",), 13: ("12",)}, megabytes=210,
        companions=("cufft", "cudalibxt"),
    ),
    _library(name="curand", title="cuRAND", numbers=_same("10"), megabytes=70),
    _library(
        name="cusparse", title="cuSPARSE", numbers={11: ("11",), 12: ("12",), 13: ("12",)}, megabytes=370,
        links_to=(NVJITLINK,),
    ),
    _library(
        name="cusolver", title="cuSOLVER", numbers={11: ("11",), 12: ("11",), 13: ("12",)}, megabytes=340,
        links_to=("cublas", "cusparse"),
    ),
    _library(
        name="cupti", title="CUPTI", numbers={11: ("11.8", "11.7"), 12: ("12",), 13: ("13",)}, wheel="cuda-cupti",
        windows=(), megabytes=12,
    ),
    _library(
        name="nvtx", title="NVTX", stem="nvToolsExt", numbers=_same("1", majors=(11, 12)), conda="cuda-nvtx",
        companions=("nvToolsExt", "nvtx3"), megabytes=1,
    ),
    _library(name="cufile", title="cuFile", numbers=_same("0", majors=(12, 13)), windows=(), megabytes=2),
    _apart(
        name="cusparselt", title="cuSPARSELt", stem="cusparseLt", numbers=_same("0", majors=(12, 13)), windows=(),
        megabytes=290,
    ),
    _apart(name="nccl", title="NCCL", numbers=_same("2"), windows=(), version_call="ncclGetVersion", megabytes=320),
    _apart(
        name="nvshmem", title="NVSHMEM", stem="nvshmem_host", numbers=_same("3", majors=(12, 13)), windows=(),
        companions=(), megabytes=140,
    ),
    _apart(
        name="cudnn", title="cuDNN", numbers={11: ("9", "8"), 12: ("9", "8"), 13: ("9",)}, megabytes=700,
        opens=tuple(part.name for part in _OF_CUDNN), version_call="cudnnGetVersion",
    ),
    *_OF_CUDNN,
    _library(name="npp", title="NPP", stem="nppc", numbers=_AS_THE_MAJOR, companions=("npp",), megabytes=150),
    *(
        _library(name=name, title="NPP", wheel="npp", numbers=_AS_THE_MAJOR, links_to=("npp",), megabytes=150)
        for name in "nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc npps".split()
    ),
    _library(name="nvjpeg", title="nvJPEG", numbers=_AS_THE_MAJOR, megabytes=4),
    _library(
        name="nvfatbin", title="nvFatbin", numbers={12: ("12",), 13: ("13",)}, windows=(), companions=("nvFatbin",),
        megabytes=1,
    ),
    _apart(name="cudss", title="cuDSS", numbers=_same("0", majors=(12, 13)), links_to=("cublas",), megabytes=70),
    _library(
        name="cutensor", title="cuTENSOR", numbers=_same("2"), wheels=_wheels("cutensor", "cutensor-cu13"), windows=(),
        conda="cutensor", own_folders=("cutensor/lib",), links_to=("cublaslt",), megabytes=300,
    ),
    _of_tensorrt("tensorrt", stem="nvinfer"),
    _of_tensorrt("tensorrt_plugin", stem="nvinfer_plugin", links_to=("tensorrt",)),
    _of_tensorrt("tensorrt_onnx", stem="nvonnxparser", links_to=("tensorrt",)),
    Part(
        name=COMPAT, title="a forward-compatibility driver", linux=(DRIVER,), windows=(), place="compat",
        wheels={}, wheel_folder="", conda="cuda-compat", megabytes=100,
    ),
)  # fmt: skip
PARTS = {part.name: part for part in _ROWS}
# How the names begin of NVIDIA's libraries that are linked to nvJitLink.
LINKER_USERS = ("libcusparse.so.", "libcufft.so.", "libcusolver.so.")


_by_soname: dict[str, tuple[Part, str]] = {}


def library_named(file: str) -> tuple[Part, str] | None:
    """The part and the soname that a file's name stands for, such as libcudnn_ops.so.9.1.0."""
    if not _by_soname:
        libraries = [part for part in PARTS.values() if part.numbers or part.numbered == BY_MAJOR]
        _by_soname.update({soname.lower(): (part, soname) for part in libraries for soname in part.sonames()})
    name = file.lower()
    while name and name not in _by_soname:
        name = name.rpartition(".")[0]
    return _by_soname.get(name)


def library_of_header(header: str) -> str | None:
    libraries = (part for part in PARTS.values() if part.numbers)
    return next((part.name for part in libraries if part.companions and header.startswith(part.companions)), None)
