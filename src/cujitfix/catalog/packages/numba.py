"""numba-cuda, and the older CUDA target that is built into numba."""

import os
from collections.abc import Iterator
from importlib import import_module

from cujitfix.catalog import routes, usual
from cujitfix.catalog.parts import (
    CRT,
    CUDART,
    LIBDEVICE,
    NVVM,
    RUNTIME,
)
from cujitfix.catalog.rows import (
    DRIVER_ALIAS,
    PLAIN_BIN,
    REACHES_GPU,
    SAME_AS_NVRTC,
    THEN_BY_SONAME,
    TOOLKIT,
    WITHIN_DRIVER,
    Consumer,
    Job,
    Need,
    Row,
    Setting,
)


def _with_cuda_target(numba: Consumer) -> Iterator[Consumer]:
    if os.path.exists(numba.path("numba", "cuda", "cuda_paths.py")):
        yield numba


def _built_in_toolkit(need: Need, numba: Consumer) -> Iterator[Need]:
    yield need._replace(newest_major=12) if numba.version < (0, 62) else need


def _paths_in_use() -> object:
    return import_module("numba.cuda.cuda_paths").get_cuda_paths()


def _with_header_search(need: Need, numba: Consumer) -> Iterator[Need]:
    yield need._replace(search=usual.pathfinders_header_search())


_FROM_A_TOOLKIT = Need(
    before="numba.cuda",
    means=TOOLKIT,
    roots=routes.PATHFINDER_ROOTS,
    setting=usual.WHILE_IMPORTING._replace(settle=_paths_in_use),
    rules=(SAME_AS_NVRTC,),
)
_OF_NUMBA_CUDA = (
    Need(parts=(CUDART,), before="numba.cuda", search=routes.PATHFINDER, roots=routes.PATHFINDER_ROOTS),
    _FROM_A_TOOLKIT._replace(parts=(NVVM, LIBDEVICE), decisive=(NVVM,), search=routes.PATHFINDER),
    _FROM_A_TOOLKIT._replace(
        parts=(LIBDEVICE,), search=(routes.PREFIX, routes.WHEEL, routes.FIRST_ROOT, routes.DEFAULT_TOOLKIT)
    ),
    _FROM_A_TOOLKIT._replace(
        parts=(RUNTIME,), extras=(CRT,), feature="half precision and CUDA C++ in numba", read=_with_header_search
    ),
)
_OF_BUILT_IN = (
    Need(before="numba.cuda", means=DRIVER_ALIAS, rules=(THEN_BY_SONAME,)),
    Need(
        parts=(NVVM, LIBDEVICE, CUDART),
        decisive=(NVVM, LIBDEVICE),
        before="numba.cuda",
        means=TOOLKIT,
        search=(routes.PREFIX, routes.FIRST_ROOT, routes.SYSTEM_TOOLKIT, routes.LIBRARY_PATH, routes.SYSTEM),
        roots=(routes.CUDA_HOME, routes.CUDA_PATH, routes.DEFAULT_TOOLKIT),
        setting=Setting(names=("CUDA_HOME",), settle=_paths_in_use),
        rules=(REACHES_GPU, WITHIN_DRIVER, PLAIN_BIN),
        read=_built_in_toolkit,
    ),
)


# The cosine comes from libdevice.
_JOB = Job(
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

ROWS = (
    Row(
        name="numba-cuda",
        distributions=("numba-cuda",),
        modules=("numba.cuda", "numba_cuda"),
        precedence=4,
        pair=usual.THROUGH_PATHFINDER._replace(uses_nvvm=True, falls_back_to_ptx=True),
        needs=_OF_NUMBA_CUDA,
        job=_JOB,
    ),
    Row(
        name="numba",
        distributions=("numba",),
        modules=("numba.cuda",),
        read=_with_cuda_target,
        replaced_by="numba-cuda",
        needs=_OF_BUILT_IN,
        job=_JOB._replace(optional="numba's CUDA kernels"),
    ),
)
