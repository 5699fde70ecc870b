"""Reads what differs between the builds of a consumer, from its files and without importing it."""

import os
from collections.abc import Iterable, Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.parts import NVJITLINK, NVRTC, PARTS
from cujitfix.catalog.rows import PATHFINDER, PROBING, Consumer, Distribution
from cujitfix.releases import UNKNOWN, Version
from cujitfix.system import host
from cujitfix.system.common import Binary, BinaryError, expand, leading_version, names_in, read_text

_MAX_BINARIES = 64


def editable_folder(distribution: Distribution) -> str | None:
    """The source tree of an editable install."""
    text = read_text(distribution.metadata, "direct_url.json")
    if '"editable"' not in text:
        return None
    import json
    from urllib.parse import unquote, urlsplit

    try:
        path = unquote(urlsplit(json.loads(text)["url"]).path)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return path.lstrip("/") if path[2:3] == ":" else path


def _binary(path: str) -> Binary:
    """Its `version` is that of the nvJitLink symbols that it imports."""
    try:
        binary = host.read_binary(path, symbol=PARTS[NVJITLINK].symbol)
    except BinaryError:
        return Binary()
    return binary if any(map(PARTS[NVJITLINK].version_in, binary.needed)) else binary._replace(version=None)


def _major_after(marker: str, text: str) -> int | None:
    digits = text.partition(marker)[2][:2]
    return int(digits) if digits.isdecimal() else None


def number_of(consumer: Consumer) -> Version:
    return leading_version(consumer.version.encode()) or UNKNOWN


def _assigned(name: str, *path: str) -> Version | None:
    """The version on the first line of a Python file that has this name."""
    line = next((line for line in read_text(*path).splitlines() if name in line), "").partition(name)[2]
    return leading_version(line.lstrip(" =:,'\"").encode())


def torch(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    package = os.path.join(editable_folder(found) or found.site, "torch")
    line = next((line for line in read_text(package, "version.py").splitlines() if line.startswith("cuda")), "")
    built_for = leading_version(line.rpartition("=")[2].strip(" '\"").encode())
    if built_for is None:
        return  # a CPU or ROCm build
    folder = os.path.join(package, "lib")
    # Some builds carry an NVRTC under a hashed soname, which no preload reaches.
    self_contained = any(name.startswith("libnvrtc-") and "builtins" not in name for name in names_in(folder))
    binary = _binary(os.path.join(folder, "libcaffe2_nvrtc.so"))
    yield row._replace(
        search=row.search if binary.folders_first else (routes.LIBRARY_PATH, *row.search),
        major=built_for.major,
        built_for=built_for.release,
        compiles=not self_contained,
        folders=(folder, *binary.folders),
        carries_renamed=(NVRTC,) if self_contained else (),
    )


def cupy(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    major = _major_after("cuda", found.name)
    if found.name == "cupy":  # conda's build, or one from source
        major = _major_after('"cuda":"', read_text(found.site, "cupy", ".data", "_wheel.json").replace(" ", ""))
        for path in expand(found.site, "cupy_backends/cuda/api/runtime.*"):
            major = major or (_major_after("libcudart.so.", read_text(path)) if path.endswith(".so") else None)
    if major is None:
        return
    if number_of(row) >= (14,):
        row = row._replace(finds=PATHFINDER, search=routes.PATHFINDER, installed_for=routes.ENVIRONMENT)
    yield row._replace(major=major)


def _madrona_binaries(row: Consumer, paths: Iterable[str]) -> Iterator[Consumer]:
    for path in [path for path in paths if path.endswith(".so")][:_MAX_BINARIES]:
        binary = _binary(path)
        if binary.version:
            built = row._replace(linker_symbols=binary.version, binary=path, folders=binary.folders)
            if nvrtc := next(filter(None, map(PARTS[NVRTC].version_in, binary.needed)), None):
                yield built._replace(major=nvrtc.major)
            else:  # these builds open the CUDA 12 wheel themselves
                yield built._replace(finds=PROBING, search=(routes.WHEEL, *row.search))


def madrona(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    if not found.version:  # a build without metadata: a library, or a package's folder
        return _madrona_binaries(row, [found.metadata, *expand(found.metadata, "*")])
    if found.name == "gs-madrona":
        row = row._replace(lasting_fix="The lasting fix is gs-madrona 0.0.9 or later.")
        return _madrona_binaries(row, [os.path.join(found.site, "gs_madrona", "libmadgs_mgr.so")])
    tree = editable_folder(found)
    return _madrona_binaries(row, expand(tree, "build/*") if tree else [])


def jax(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    if found.name.endswith("-plugin") and (major := _major_after("cuda", found.name)):
        yield row._replace(name="jax", major=major)


def numba(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    if os.path.exists(os.path.join(found.site, "numba", "cuda", "cuda_paths.py")):  # it has its own CUDA target
        yield row


def tensorflow(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    build = os.path.join(found.site, "tensorflow", "python", "platform", "build_info.py")
    if "'is_cuda_build', True" not in read_text(build):
        return
    # Newer builds do not record their CUDA, but an extra of theirs asks for its wheels.
    built_for = _assigned("cuda_version", build)
    major = built_for.major if built_for else _major_after("nvidia-cudnn-cu", read_text(found.metadata, "METADATA"))
    wheels = expand(os.path.join(found.site, "nvidia"), "*/lib")  # which its RUNPATH reaches
    if major:
        yield row._replace(major=major, folders=tuple(wheels))


def gsplat(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    package = os.path.join(editable_folder(found) or found.site, "gsplat")
    if not any(name.startswith("csrc.") for name in names_in(package)):  # that is its CUDA code, already built
        yield row


def ctranslate2(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    if host.PROCESSOR == "x86_64":  # its other wheels have no CUDA
        yield row._replace(major=12 if number_of(row) >= (4,) else 11)


def cuda_library(row: Consumer, found: Distribution) -> Iterator[Consumer]:
    library = found.name.split("-")[1]
    if found.name.removeprefix(f"nvidia-{library}") not in ("", "-cu12") or library.endswith("lt"):
        return
    folder = library if found.name.endswith("-cu12") else "cu1*"
    for path in expand(os.path.join(found.site, "nvidia"), f"{folder}/lib/lib{library}.so.*")[:1]:
        binary = _binary(path)
        if binary.version:
            yield row._replace(major=binary.version.major, linker_symbols=binary.version, folders=binary.folders)
