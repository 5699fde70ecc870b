"""numba-cuda, and the older CUDA target that is built into numba."""

import os
from collections.abc import Iterator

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


_OF_NUMBA_CUDA = (
    Need(parts=(CUDART,), before="numba.cuda", search=routes.PATHFINDER, roots=routes.PATHFINDER_ROOTS),
    Need(
        parts=(NVVM, LIBDEVICE),
        before="numba.cuda",
        means=TOOLKIT,
        search=(*routes.PATHFINDER, routes.WHEEL, routes.INTERPRETER),
        roots=routes.PATHFINDER_ROOTS,
        setting=usual.FROM_NOW_ON,
        rules=(SAME_AS_NVRTC,),
    ),
    Need(
        parts=(RUNTIME,),
        extras=(CRT,),
        before="numba.cuda",
        means=TOOLKIT,
        search=routes.PATHFINDER,
        roots=routes.PATHFINDER_ROOTS,
        setting=usual.FROM_NOW_ON,
        rules=(SAME_AS_NVRTC,),
        feature="half precision and CUDA C++ in numba",
    ),
)
_OF_BUILT_IN = (
    Need(before="numba.cuda", means=DRIVER_ALIAS),
    Need(
        parts=(NVVM, LIBDEVICE, CUDART),
        decisive=(NVVM, LIBDEVICE),
        before="numba.cuda",
        means=TOOLKIT,
        search=(routes.INTERPRETER, routes.FIRST_ROOT, routes.SYSTEM_TOOLKIT, routes.LIBRARY_PATH, routes.SYSTEM),
        roots=(routes.CUDA_HOME, routes.CUDA_PATH, routes.DEFAULT_TOOLKIT),
        setting=Setting(names=("CUDA_HOME",), settle="numba.cuda.cuda_paths:get_cuda_paths"),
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
