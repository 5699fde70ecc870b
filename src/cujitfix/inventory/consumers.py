"""The table of consumers, and how each one's needs are learnt without importing it."""

import os
from collections.abc import Callable, Iterable, Iterator

from cujitfix.inventory import model
from cujitfix.inventory.distributions import editable_folder
from cujitfix.inventory.layouts import expand
from cujitfix.inventory.model import Consumer, Distribution
from cujitfix.releases import Version
from cujitfix.system import host
from cujitfix.system.common import BinaryError, Imports, leading_version, names_in, read_text

_PATHFINDER_SEARCH = tuple(route for step in model.PATHFINDER_STEPS for route in step)
_ENVIRONMENT = (model.WHEEL, model.INTERPRETER, model.CONDA)
_MAX_BINARIES = 64


def _imports(path: str) -> Imports:
    try:
        return host.read_imports(path)
    except BinaryError:
        return Imports()


def _major_in_name(name: str, marker: str) -> int | None:
    digits = name.partition(marker)[2][:2]
    return int(digits) if digits.isdecimal() else None


def _runpath_search(name: str) -> tuple[str, ...]:
    # LD_LIBRARY_PATH wins over a binary's RUNPATH.
    return (model.LIBRARY_PATH, f"bundled:{name}", model.INTERPRETER, model.SYSTEM)


def _torch(found: Distribution) -> Iterator[Consumer]:
    package = os.path.join(editable_folder(found) or found.site, "torch")
    line = next((line for line in read_text(package, "version.py").splitlines() if line.startswith("cuda")), "")
    built_for = leading_version(line.rpartition("=")[2].strip(" '\"").encode())
    if built_for is None:
        return  # a CPU or ROCm build
    folder = os.path.join(package, "lib")
    # Some builds carry an NVRTC under a hashed soname, which no preload reaches.
    self_contained = any(name.startswith("libnvrtc-") and "builtins" not in name for name in names_in(folder))
    yield Consumer(
        "torch",
        found.version,
        major=built_for.major,
        search=("bundled:torch", model.WHEEL, *model.LOADER_ROUTES),
        installed_for=_ENVIRONMENT,
        built_for=built_for.release,
        compiles=not self_contained,
        folders=(folder, *_imports(os.path.join(folder, "libcaffe2_nvrtc.so")).folders),
    )


def _cupy(found: Distribution) -> Iterator[Consumer]:
    major = _major_in_name(found.name, "cuda")
    if found.name == "cupy":  # conda's build, or one from source
        config = read_text(found.site, "cupy", ".data", "_wheel.json").replace(" ", "")
        major = _major_in_name(config, '"cuda":"') or _major_opened_by_cupy(found.site)
    if major is None:
        return
    cupy = Consumer(found.name, found.version, major=major, falls_back_to_ptx=True)
    if (leading_version(found.version.encode()) or Version((0,))).major >= 14:
        yield cupy._replace(finds=model.PATHFINDER, search=_PATHFINDER_SEARCH, installed_for=_ENVIRONMENT)
    else:
        # It takes its headers from CUDA_PATH, or else from the default toolkit.
        yield cupy._replace(installed_for=(model.CUDA_HOME, model.DEFAULT_TOOLKIT, *_ENVIRONMENT))


def _major_opened_by_cupy(site: str) -> int | None:
    for path in expand(site, "cupy_backends/cuda/api/runtime.*"):
        if path.endswith(".so") and (major := _major_in_name(read_text(path), "libcudart.so.")):
            return major
    return None


def _madrona_binaries(name: str, version: str, paths: Iterable[str]) -> Iterator[Consumer]:
    for path in [path for path in paths if path.endswith(".so")][:_MAX_BINARIES]:
        needs = _imports(path)
        if needs.linker_symbols:
            linked = needs.nvrtc_major is not None
            yield Consumer(
                name,
                version,
                finds=model.FIXED if linked else model.PROBING,
                major=needs.nvrtc_major,
                # The probing builds open the CUDA 12 wheel themselves.
                search=_runpath_search(name) if linked else (model.WHEEL, *_runpath_search(name)),
                installed_for=_ENVIRONMENT,
                links=True,
                linker_symbols=needs.linker_symbols,
                binary=path,
                folders=needs.folders,
            )


def _gs_madrona(found: Distribution) -> Iterator[Consumer]:
    return _madrona_binaries(found.name, found.version, [os.path.join(found.site, "gs_madrona", "libmadgs_mgr.so")])


def _madrona_build(found: Distribution) -> Iterator[Consumer]:
    tree = editable_folder(found)
    return _madrona_binaries(found.name, found.version, expand(tree, "build/*") if tree else [])


def _jax(found: Distribution) -> Iterator[Consumer]:
    if found.name.endswith("-plugin") and (major := _major_in_name(found.name, "cuda")):
        yield Consumer("jax", found.version, major=major, search=(model.WHEEL, *model.LOADER_ROUTES), optional=True)


def _through_pathfinder(**needs: bool) -> Callable[[Distribution], Iterator[Consumer]]:
    row = Consumer("", finds=model.PATHFINDER, search=_PATHFINDER_SEARCH)._replace(**needs)  # type: ignore[arg-type]
    return lambda found: iter([row._replace(name=found.name, version=found.version)])


def _warp(found: Distribution) -> Iterator[Consumer]:
    yield Consumer(found.name, found.version, finds=model.STATIC, compiles=False)


def _nvidia_library(found: Distribution) -> Iterator[Consumer]:
    library = found.name.split("-")[1]
    if found.name.removeprefix(f"nvidia-{library}") not in ("", "-cu12") or library.endswith("lt"):
        return
    folder = library if found.name.endswith("-cu12") else "cu1*"
    for path in expand(os.path.join(found.site, "nvidia"), f"{folder}/lib/lib{library}.so.*")[:1]:
        needs = _imports(path)
        if symbols := needs.linker_symbols:
            yield Consumer(
                found.name,
                found.version,
                major=symbols.major,
                search=_runpath_search(found.name),
                compiles=False,
                linker_symbols=symbols,
                folders=needs.folders,
            )


# A distribution's name, where a final * stands for anything, and its reader. Earlier rows get their own NVRTC first.
CONSUMERS: dict[str, Callable[[Distribution], Iterator[Consumer]]] = {
    "torch": _torch,
    "cupy": _cupy,
    "cupy-cuda*": _cupy,
    "gs-madrona": _gs_madrona,
    "madrona*": _madrona_build,
    "gpudrive": _madrona_build,
    "numba-cuda": _through_pathfinder(links=True, uses_nvvm=True, falls_back_to_ptx=True),
    "jax-cuda*": _jax,
    "cuda-core": _through_pathfinder(links=True, optional=True),
    "nvmath-python": _through_pathfinder(links=True, optional=True),
    "cuda-bindings": _through_pathfinder(compiles=False),
    "warp-lang": _warp,
    "nvidia-cusparse*": _nvidia_library,
    "nvidia-cufft*": _nvidia_library,
    "nvidia-cusolver*": _nvidia_library,
}
# Up to the first hyphen, which the names of metadata folders spell in more than one way.
NAME_PREFIXES = tuple({pattern.partition("-")[0].rstrip("*") for pattern in CONSUMERS})


def is_cupy(found: Distribution) -> bool:
    return found.name == "cupy" or found.name.startswith(("cupy-cuda", "cupy-rocm"))


def find_consumers(distributions: list[Distribution], madrona_paths: list[str]) -> list[Consumer]:
    first: dict[str, Distribution] = {}
    cupy_site = next((found.site for found in distributions if is_cupy(found)), None)
    for found in distributions:
        if not is_cupy(found) or found.site == cupy_site:  # every build is imported as cupy
            first.setdefault(found.name, found)  # it shadows the later ones on sys.path
    consumers = [
        consumer
        for pattern, read in CONSUMERS.items()
        for name, found in first.items()
        if name == pattern or (pattern.endswith("*") and name.startswith(pattern[:-1]))
        for consumer in read(found)
    ]
    for path in madrona_paths:
        name = os.path.basename(path).partition(".")[0]
        known = {consumer.binary for consumer in consumers}
        if not (name == "gs_madrona" and "gs-madrona" in first):
            consumers += _madrona_binaries(name, "", [file for file in (path, *expand(path, "*")) if file not in known])
    return consumers
