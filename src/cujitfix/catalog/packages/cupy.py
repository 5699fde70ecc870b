"""CuPy."""

import os
import sys
from collections.abc import Iterator
from importlib import import_module

from cujitfix.catalog import routes, usual
from cujitfix.catalog.parts import (
    CRT,
    CUDART,
    RUNTIME,
)
from cujitfix.catalog.reading import (
    major_after,
)
from cujitfix.catalog.rows import (
    PATHFINDER,
    SAME_AS_NVRTC,
    TOOLKIT,
    Build,
    Consumer,
    Job,
    Need,
    PairUse,
    Row,
    Setting,
)
from cujitfix.system import host
from cujitfix.system.common import expand, read_text

_ROOTS = (routes.CUDA_PATH, routes.NVCC, routes.DEFAULT_TOOLKIT)
# On Windows it adds its toolkit's folder to the search.
_SEARCH = (*_ROOTS, *routes.EXTENSION) if host.NAME == "windows" else routes.LOADER


def _read(cupy: Consumer) -> Iterator[Consumer]:
    major = major_after("cuda", cupy.name)
    if cupy.name == "cupy":  # conda's build, or one from source
        major = major_after('"cuda":"', read_text(cupy.path("cupy", ".data", "_wheel.json")).replace(" ", ""))
        for path in expand(cupy.distribution.site, "cupy_backends/cuda/api/runtime.*"):
            major = major or (major_after("libcudart.so.", read_text(path)) if path.endswith(".so") else None)
    if major is None:
        return
    if cupy.version >= (14,):
        cupy = cupy.with_pair(finds=PATHFINDER, search=routes.PATHFINDER, installed_for=routes.ENVIRONMENT)
    yield cupy._replace(major=major)


def _root_in_use() -> object:
    return sys.modules["cupy.cuda"].get_cuda_path()


def _headers_in_use() -> object:
    return _root_in_use(), import_module("cuda.pathfinder").find_nvidia_header_directory("cudart")


def _headers(need: Need, cupy: Consumer) -> Iterator[Need]:
    if cupy.version >= (14,):
        setting = usual.WHILE_IMPORTING._replace(settle=_headers_in_use)
        yield need._replace(search=usual.pathfinders_header_search(), roots=routes.PATHFINDER_ROOTS, setting=setting)
    elif (cupy.major or 0) >= 12 or cupy.version >= (13,):  # it passes over a CUDA_PATH that does not exist
        yield need if os.path.exists(os.environ.get("CUDA_PATH", "")) else need._replace(roots=need.roots[1:])


def _before_13(need: Need, cupy: Consumer) -> Iterator[Need]:
    if cupy.version < (13,):  # it is linked to them all
        yield need._replace(search=cupy.pair.search)


def _from_13(need: Need, cupy: Consumer) -> Iterator[Need]:
    if cupy.version >= (13,):
        yield need._replace(search=cupy.pair.search, roots=routes.PATHFINDER_ROOTS)


_FEATURES = (
    Need(parts=("cublas",), before="cupy_backends.cuda.libs.cublas", feature="cupy.matmul", read=_from_13),
    Need(parts=("cufft",), before="cupy.cuda.cufft", feature="cupy.fft", read=_from_13),
    Need(parts=("curand",), before="cupy_backends.cuda.libs.curand", feature="cupy.random", read=_from_13),
    Need(parts=("cusparse",), before="cupy_backends.cuda.libs.cusparse", feature="cupyx.scipy.sparse", read=_from_13),
    Need(parts=("cusolver",), before="cupy_backends.cuda.libs.cusolver", feature="cupy.linalg", read=_from_13),
)
_NEEDS = (
    Need(
        parts=(RUNTIME,),
        extras=(CRT,),
        before="cupy",
        means=TOOLKIT,
        search=(routes.FIRST_ROOT, routes.PREFIX, routes.MATCHING_WHEEL),
        roots=_ROOTS,
        setting=Setting(names=("CUDA_PATH",), settle=_root_in_use),
        rules=(SAME_AS_NVRTC,),
        read=_headers,
    ),
    Need(parts=(CUDART, *(each.parts[0] for each in _FEATURES)), before="cupy_backends", read=_before_13),
    *_FEATURES,
)


_JOB = Job(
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

ROWS = (
    Row(
        name="cupy",
        title="CuPy",
        distributions=("cupy", "cupy-cuda*", "cupy-rocm*"),
        modules=("cupy", "cupy_backends"),
        precedence=2,
        read=_read,
        pair=PairUse(
            compiles=True,
            search=_SEARCH,
            installed_for=(*_ROOTS, *routes.ENVIRONMENT),  # where its headers are
            falls_back_to_ptx=True,
        ),
        needs=_NEEDS,
        job=_JOB,
        builds=tuple(Build(major=major, install=f"cupy-cuda{major}x") for major in (13, 12, 11)),
        conda="cupy",
        one_build=True,
    ),
)
