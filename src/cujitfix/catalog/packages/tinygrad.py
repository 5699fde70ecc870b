"""tinygrad, which loads NVRTC and nvJitLink by their paths."""

import os
from collections.abc import Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.parts import (
    CRT,
    NVJITLINK,
    NVRTC,
    RUNTIME,
)
from cujitfix.catalog.rows import (
    FILE,
    SAME_AS_NVRTC,
    TOOLKIT,
    Consumer,
    Job,
    Need,
    Row,
    Setting,
)

_BACK_END = "tinygrad.runtime.support.compiler_cuda"
_SEARCH = (routes.LIBRARY_PATH, routes.SYSTEM, routes.DEFAULT_TOOLKIT)


def _unless_set(need: Need, tinygrad: Consumer) -> Iterator[Need]:
    if not os.environ.get(need.setting.names[0]):
        yield need


def _with_chosen_nvrtc(need: Need, tinygrad: Consumer) -> Iterator[Need]:
    yield need._replace(nvrtc=os.environ.get("NVRTC_PATH", ""))


_NEEDS = (
    Need(
        parts=(NVRTC,),
        before=_BACK_END,
        means=FILE,
        search=_SEARCH,
        setting=Setting(names=("NVRTC_PATH",), lasting=True),
        read=_unless_set,
    ),
    Need(
        parts=(NVJITLINK,),
        before=_BACK_END,
        means=FILE,
        search=_SEARCH,
        setting=Setting(names=("NVJITLINK_PATH",), lasting=True),
        feature="tinygrad's PTX back end",
        read=_unless_set,
    ),
    Need(
        parts=(RUNTIME,),
        extras=(CRT,),
        before=_BACK_END,
        means=TOOLKIT,
        search=(routes.FIRST_ROOT, routes.NVCC),
        roots=(routes.CUDA_PATH, routes.DEFAULT_TOOLKIT),
        setting=Setting(names=("CUDA_PATH",)),
        rules=(SAME_AS_NVRTC,),
        read=_with_chosen_nvrtc,
    ),
)


_JOB = Job(
    module="tinygrad",
    imports="import tinygrad",
    rehearsal="""
import tinygrad.runtime.ops_cuda
from tinygrad.runtime.support.compiler_cuda import NVRTCCompiler
NVRTCCompiler(f"sm_{ARCH}").compile("#include <cuda_fp16.h>\\n" + KERNEL)
""",
    run='expect((tinygrad.Tensor([0, 1, 2, 3], device="CUDA").half() * 2 + 1).tolist())',
    variables=(("CACHELEVEL", "0"), ("DEV", "CUDA")),
)

ROWS = (
    Row(
        name="tinygrad",
        distributions=("tinygrad",),
        modules=("tinygrad",),
        needs=_NEEDS,
        job=_JOB,
    ),
)
