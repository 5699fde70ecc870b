"""The table of install layouts, and the folders that it yields on this machine."""

import os
import sys
from collections.abc import Iterator, Sequence

from cujitfix.inventory import model
from cujitfix.records import Record
from cujitfix.settings import folder_variable, unquote
from cujitfix.system import host
from cujitfix.system.common import absolute_entries, names_in


class Layout(Record):
    """A `*` matches within one path component."""

    wheel: tuple[str, ...]  # library folders under site-packages/nvidia
    root: tuple[str, ...]  # library folders under a toolkit or a conda prefix
    wheel_nvvm: tuple[str, ...]
    root_nvvm: tuple[str, ...]
    default_toolkit: tuple[str, ...]
    toolkits: tuple[tuple[str, str], ...]  # pattern and origin
    nvcc: str


_ARM = host.PROCESSOR in ("aarch64", "arm64")
_TARGETS = ("targets/sbsa-linux", "targets/aarch64-linux") if _ARM else (f"targets/{host.PROCESSOR}-linux",)
_WINDOWS_BIN = "bin/arm64" if _ARM else "bin/x64"
_PROGRAM_FILES = os.environ.get("PROGRAMFILES") or "C:/Program Files"
_HPC_SDK = f"/opt/nvidia/hpc_sdk/Linux_{host.PROCESSOR}"

LAYOUTS = {
    "linux": Layout(
        wheel=("cu1*/lib", "cuda_nvrtc/lib", "nvjitlink/lib"),
        root=("lib64", "lib", *(f"{target}/lib" for target in _TARGETS)),
        wheel_nvvm=("cuda_nvcc/nvvm/lib64",),
        root_nvvm=("nvvm/lib64",),
        default_toolkit=("/usr/local/cuda",),
        toolkits=(
            ("/usr/local/cuda-*", "toolkit"),
            ("/opt/cuda*", "toolkit"),
            ("/usr/lib/cuda", "system"),
            (f"{_HPC_SDK}/*/cuda/1*", "hpc-sdk"),
        ),
        nvcc="nvcc",
    ),
    "windows": Layout(
        wheel=(f"cu1*/bin/{host.PROCESSOR}", "cuda_nvrtc/bin", "nvjitlink/bin"),
        root=(_WINDOWS_BIN, "bin", f"Library/{_WINDOWS_BIN}", "Library/bin"),
        wheel_nvvm=("cuda_nvcc/nvvm/bin",),
        root_nvvm=(f"nvvm/{_WINDOWS_BIN}", "nvvm/bin", "Library/nvvm/bin"),
        default_toolkit=(),
        toolkits=((f"{_PROGRAM_FILES}/NVIDIA GPU Computing Toolkit/CUDA/v*", "toolkit"),),
        nvcc="nvcc.exe",
    ),
}
LAYOUT = LAYOUTS[host.NAME]
# Header folders are the same on every system.
WHEEL_INCLUDES = ("cu1*/include", "cuda_runtime/include", "cuda_nvcc/include", "cuda_cccl/include")
ROOT_INCLUDES = (*(f"{target}/include" for target in _TARGETS), "include", "Library/include")

SITE_SHAPE, ROOT_SHAPE, FLAT_SHAPE = "site", "root", "flat"


class Place(Record):
    """Somewhere to look: a folder of wheels, a toolkit's root, or one folder of libraries."""

    path: str
    shape: str
    route: str
    origin: str

    def folders(self, in_wheel: Sequence[str], in_root: Sequence[str]) -> list[str]:
        if self.shape == FLAT_SHAPE:
            return [self.path]
        base, patterns = (
            (os.path.join(self.path, "nvidia"), in_wheel) if self.shape == SITE_SHAPE else (self.path, in_root)
        )
        return [folder for pattern in patterns for folder in expand(base, pattern)] if os.path.isdir(base) else []


def expand(base: str, pattern: str) -> list[str]:
    """The paths that a pattern stands for, highest name first. Parts without a `*` are not checked."""
    paths = [base]
    for part in pattern.split("/"):
        if part.endswith("*"):
            paths = [
                os.path.join(path, name)
                for path in paths
                for name in sorted(names_in(path), reverse=True)
                if name.startswith(part[:-1])
            ]
        else:
            paths = [os.path.join(path, part) for path in paths]
    return paths


def _site_packages() -> set[str]:
    import site

    return {os.path.normcase(folder) for folder in (*site.getsitepackages(), site.USER_SITE or "")}


def _pinned(root: str) -> Iterator[Place]:
    # Users name a toolkit, site-packages, its nvidia folder, or the libraries' own folder.
    for shape in (ROOT_SHAPE, SITE_SHAPE, FLAT_SHAPE):
        yield Place(root, shape, model.ROOT, "CUJITFIX_ROOT")
    if os.path.basename(root) == "nvidia":
        yield Place(os.path.dirname(root), SITE_SHAPE, model.ROOT, "CUJITFIX_ROOT")


def _environment(sites: Sequence[str]) -> Iterator[Place]:
    site_packages = _site_packages()
    for folder in sites:
        yield Place(folder, SITE_SHAPE, model.WHEEL, "wheel")
        if os.path.normcase(folder) in site_packages:
            yield Place(folder, SITE_SHAPE, model.SITE, "wheel")
    for prefix in dict.fromkeys((sys.prefix, sys.base_prefix)):
        if os.path.isdir(os.path.join(prefix, "conda-meta")):
            yield Place(prefix, ROOT_SHAPE, model.INTERPRETER, "conda")
    if active := folder_variable("CONDA_PREFIX"):
        yield Place(active, ROOT_SHAPE, model.CONDA, "conda")


def _machine() -> Iterator[Place]:
    for name in ("CUDA_PATH", "CUDA_HOME"):
        if root := folder_variable(name):
            yield Place(root, ROOT_SHAPE, model.CUDA_HOME, name)
    for folder in host.search_folders():
        yield Place(folder, FLAT_SHAPE, model.LIBRARY_PATH, host.LIBRARY_PATH)
    for folder in host.loader_folders():
        yield Place(folder, FLAT_SHAPE, model.SYSTEM, "system")
    for folder in absolute_entries(os.environ.get("PATH", "")):
        # WSL appends Windows' folders, which are slow to ask and hold no Linux toolkit.
        if not folder.startswith("/mnt/c/") and os.path.exists(nvcc := os.path.join(folder, LAYOUT.nvcc)):
            yield Place(
                os.path.dirname(os.path.dirname(os.path.realpath(nvcc))), ROOT_SHAPE, model.DEFAULT_TOOLKIT, "toolkit"
            )
            break
    for root in LAYOUT.default_toolkit:
        yield Place(root, ROOT_SHAPE, model.DEFAULT_TOOLKIT, "toolkit")
    stored = host.stored_variables()
    for name, value in [(name, os.environ[name]) for name in os.environ if name.startswith("CUDA_PATH_V")] + stored:
        if name.startswith("CUDA_PATH") and os.path.isabs(unquote(value)):
            yield Place(unquote(value), ROOT_SHAPE, model.TOOLKIT, name)
    for folder in absolute_entries(dict(stored).get("PATH", "")):
        yield Place(folder, FLAT_SHAPE, model.TOOLKIT, "registry PATH")
    for pattern, origin in LAYOUT.toolkits:
        fixed = pattern.partition("*")[0].rpartition("/")[0]
        for root in expand(os.path.normpath(fixed), pattern[len(fixed) + 1 :]):
            yield Place(root, ROOT_SHAPE, model.TOOLKIT, origin)


def places(
    root: str | None, sites: Sequence[str], consumers: Sequence[model.Consumer], stored: Sequence[str]
) -> list[Place]:
    """Everywhere to look, the environment's own first."""
    return [
        *(_pinned(root) if root else ()),
        *_environment(sites),
        *(
            Place(folder, FLAT_SHAPE, f"bundled:{consumer.name}", "bundled")
            for consumer in consumers
            for folder in consumer.folders
        ),
        *_machine(),
        *(Place(package, SITE_SHAPE, model.STORE, "store") for package in stored),
    ]
