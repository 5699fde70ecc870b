"""The table of parts."""

from cujitfix.catalog.rows import BY_MAJOR, BY_RELEASE, Part
from cujitfix.system import host

NVRTC, BUILTINS, NVJITLINK, NVVM, LIBDEVICE = "nvrtc", "builtins", "nvjitlink", "nvvm", "libdevice"
PAIR = (NVRTC, BUILTINS, NVJITLINK)
# The runtime's headers (cuda_fp16.h), the compiler's (crt/) and CCCL's. Wheels ship them apart.
RUNTIME, CRT, CCCL = HEADERS = ("runtime", "crt", "cccl")
# nvJitLink's functions are also exported as PREFIX + name + _MAJOR_MINOR, for each release up to its own.
LINKER_PREFIX = "__nvJitLink"
# These come with the driver, and in no wheel.
DRIVER, NVML = ("nvcuda.dll", "nvml.dll") if host.NAME == "windows" else ("libcuda.so.1", "libnvidia-ml.so.1")
_RELEASE = "Cuda compilation tools, release "


def _wheels(old: str, new: str = "", since: int = 11) -> dict[int, str]:
    """Up to CUDA 12 a wheel's name ends in its major."""
    return {major: f"{old}-cu{major}" for major in range(since, 13)} | {13: new or old}


_NVRTC = Part(
    NVRTC, "NVRTC", ("libnvrtc.so.{}",), ("nvrtc64_{}_0.dll",), _wheels("nvidia-cuda-nvrtc"), "cuda_nvrtc",
    "cuda-nvrtc", numbered=BY_MAJOR, marker="libnvrtc-builtins.so.",
)  # fmt: skip
_ROWS = (
    _NVRTC,
    Part(
        BUILTINS, "NVRTC builtins", ("libnvrtc-builtins.so.{}",), ("nvrtc-builtins64_{}.dll",),
        _NVRTC.wheels, "cuda_nvrtc", "cuda-nvrtc", numbered=BY_RELEASE,
    ),
    Part(
        NVJITLINK, "nvJitLink", ("libnvJitLink.so.{}",), ("nvJitLink_{}_0.dll",),
        _wheels("nvidia-nvjitlink", since=12), "nvjitlink", "libnvjitlink",
        numbered=BY_MAJOR, symbol=LINKER_PREFIX + "Create_",
    ),
    Part(
        NVVM, "libNVVM", ("libnvvm.so{}",), ("nvvm64_{}.dll",),
        _wheels("nvidia-cuda-nvcc", "nvidia-nvvm"), "cuda_nvcc", "cuda-nvvm", place="nvvm/lib64", marker=_RELEASE,
    ),
    Part(
        LIBDEVICE, "libdevice", ("libdevice.10.bc",), ("libdevice.10.bc",),
        _wheels("nvidia-cuda-nvcc", "nvidia-nvvm"), "cuda_nvcc", "cuda-nvvm",
        place="nvvm/libdevice", same_release_as=NVVM,
    ),
    Part(
        RUNTIME, "CUDA's headers", ("cuda_runtime_api.h",), ("cuda_runtime_api.h",),
        _wheels("nvidia-cuda-runtime"), "cuda_runtime", "cuda-cudart-dev",
        place="include", marker="#define CUDART_VERSION",
    ),
    Part(
        CRT, "the compiler's headers", ("crt/host_defines.h",), ("crt/host_defines.h",),
        _wheels("nvidia-cuda-nvcc", "nvidia-cuda-crt"), "cuda_nvcc", "cuda-crt",
        place="include", same_release_as=RUNTIME,
    ),
    Part(
        CCCL, "CCCL's headers", ("cccl/cuda/std", "cuda/std"), ("cccl/cuda/std", "cuda/std"),
        _wheels("nvidia-cuda-cccl"), "cuda_cccl", "cuda-cccl", place="include", same_release_as=RUNTIME, any_minor=True,
    ),
)  # fmt: skip
PARTS = {part.name: part for part in _ROWS}
# How the names begin of NVIDIA's libraries that are linked to nvJitLink.
LINKER_USERS = ("libcusparse.so.", "libcufft.so.", "libcusolver.so.")
