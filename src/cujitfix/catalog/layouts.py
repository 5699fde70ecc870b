"""The table of install layouts. A `*` matches the rest of one path component."""

import os

from cujitfix.system import host

_ARM = host.PROCESSOR in ("aarch64", "arm64")
_TARGETS = ("targets/sbsa-linux", "targets/aarch64-linux") if _ARM else (f"targets/{host.PROCESSOR}-linux",)
SYSTEM_TOOLKIT = "/usr/lib/cuda"  # Debian's
LINKED_TOOLKITS = os.path.join("homes", "v1")  # where cujitfix builds toolkits of links
SHARED_WHEEL_FOLDER = "cu1"  # from CUDA 13 on, most wheels unpack into nvidia/cu13

# For each place of a part: its folders under site-packages/nvidia, where {} is the wheel's own,
# and its folders under a toolkit or a conda prefix.
FOLDERS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "include": (
        ("cu1*/include", "{}/include"),
        (*(f"{each}/include" for each in _TARGETS), "include", "Library/include"),
    ),
    "nvvm/libdevice": (("cu1*/nvvm/libdevice", "{}/nvvm/libdevice"), ("nvvm/libdevice", "Library/nvvm/libdevice")),
    "bin": (("cu1*/bin", "{}/bin"), ("bin", "Library/bin")),
    "nvvm/bin": (("cu1*/nvvm/bin",), ("nvvm/bin", "Library/nvvm/bin")),
    "compat": ((), ("compat", "cuda-compat")),
}
DEFAULT_TOOLKITS: tuple[str, ...]
INTERPRETERS_LIBRARIES: tuple[str, ...]  # the folders of a conda environment in which its Python's loader looks
OTHER_TOOLKITS: tuple[tuple[str, str], ...]  # pattern and origin

if host.NAME == "windows":
    _BIN = "bin/arm64" if _ARM else "bin/x64"
    _WHEEL_BIN, _ROOT_BINS = f"cu1*/bin/{host.PROCESSOR}", (_BIN, "bin", f"Library/{_BIN}", "Library/bin")
    FOLDERS["lib"] = ((_WHEEL_BIN, "{}/bin"), _ROOT_BINS)
    FOLDERS["static"] = (("cu1*/lib/x64", "{}/lib/x64"), ("lib/x64", "Library/lib/x64", "Library/lib"))
    FOLDERS["nvvm/lib64"] = (
        (_WHEEL_BIN, "{}/nvvm/bin"),
        (f"nvvm/{_BIN}", "nvvm/bin", f"Library/nvvm/{_BIN}", "Library/nvvm/bin"),
    )
    INTERPRETERS_LIBRARIES = _ROOT_BINS
    NVCC, DEFAULT_TOOLKITS = "nvcc.exe", ()
    _PROGRAM_FILES = os.environ.get("PROGRAMFILES") or "C:/Program Files"
    OTHER_TOOLKITS = ((f"{_PROGRAM_FILES}/NVIDIA GPU Computing Toolkit/CUDA/v*", "toolkit"),)
else:
    FOLDERS["lib"] = (("cu1*/lib", "{}/lib"), ("lib64", "lib", *(f"{each}/lib" for each in _TARGETS)))
    FOLDERS["nvvm/lib64"] = (("cu1*/lib", "{}/nvvm/lib64"), ("nvvm/lib64",))
    FOLDERS["static"] = FOLDERS["lib"]
    INTERPRETERS_LIBRARIES = ("lib",)
    NVCC, DEFAULT_TOOLKITS = "nvcc", ("/usr/local/cuda",)
    OTHER_TOOLKITS = (
        ("/usr/local/cuda-*", "toolkit"),
        ("/opt/cuda*", "toolkit"),
        (SYSTEM_TOOLKIT, "system"),
        (f"/opt/nvidia/hpc_sdk/Linux_{host.PROCESSOR}/*/cuda/1*", "hpc-sdk"),
    )
DRIVER_FOLDERS = ("/usr/lib/wsl/lib",)  # which the loader may not know
# conda's older packages keep these among their libraries.
AMONG_CONDAS_LIBRARIES = ("nvvm/lib64", "nvvm/libdevice")


def is_linked_toolkit(folder: str) -> bool:
    return f"{os.sep}{LINKED_TOOLKITS}{os.sep}" in folder
