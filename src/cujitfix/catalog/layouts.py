"""The table of install layouts. A `*` matches the rest of one path component."""

import os

from cujitfix.system import host

_ARM = host.PROCESSOR in ("aarch64", "arm64")
_TARGETS = ("targets/sbsa-linux", "targets/aarch64-linux") if _ARM else (f"targets/{host.PROCESSOR}-linux",)
SHARED_WHEEL_FOLDER = "cu1"  # from CUDA 13 on, most wheels unpack into nvidia/cu13

# For each place of a part: its folders under site-packages/nvidia, where {} is the wheel's own,
# and its folders under a toolkit or a conda prefix.
FOLDERS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "include": (
        ("cu1*/include", "{}/include"),
        (*(f"{each}/include" for each in _TARGETS), "include", "Library/include"),
    ),
    "nvvm/libdevice": (("cu1*/nvvm/libdevice", "{}/nvvm/libdevice"), ("nvvm/libdevice", "Library/nvvm/libdevice")),
}
DEFAULT_TOOLKITS: tuple[str, ...]
OTHER_TOOLKITS: tuple[tuple[str, str], ...]  # pattern and origin

if host.NAME == "windows":
    _BIN = "bin/arm64" if _ARM else "bin/x64"
    _WHEEL_BIN, _ROOT_BINS = f"cu1*/bin/{host.PROCESSOR}", (_BIN, "bin", f"Library/{_BIN}", "Library/bin")
    FOLDERS["lib"] = ((_WHEEL_BIN, "{}/bin"), _ROOT_BINS)
    FOLDERS["nvvm/lib64"] = ((_WHEEL_BIN, "{}/nvvm/bin"), (*_ROOT_BINS, f"nvvm/{_BIN}", "nvvm/bin", "Library/nvvm/bin"))
    NVCC, DEFAULT_TOOLKITS = "nvcc.exe", ()
    _PROGRAM_FILES = os.environ.get("PROGRAMFILES") or "C:/Program Files"
    OTHER_TOOLKITS = ((f"{_PROGRAM_FILES}/NVIDIA GPU Computing Toolkit/CUDA/v*", "toolkit"),)
else:
    FOLDERS["lib"] = (("cu1*/lib", "{}/lib"), ("lib64", "lib", *(f"{each}/lib" for each in _TARGETS)))
    FOLDERS["nvvm/lib64"] = (("cu1*/lib", "{}/nvvm/lib64"), (*FOLDERS["lib"][1], "nvvm/lib64"))
    NVCC, DEFAULT_TOOLKITS = "nvcc", ("/usr/local/cuda",)
    OTHER_TOOLKITS = (
        ("/usr/local/cuda-*", "toolkit"),
        ("/opt/cuda*", "toolkit"),
        ("/usr/lib/cuda", "system"),
        (f"/opt/nvidia/hpc_sdk/Linux_{host.PROCESSOR}/*/cuda/1*", "hpc-sdk"),
    )
DRIVER_FOLDERS = ("/usr/lib/wsl/lib",)  # which the loader may not know
