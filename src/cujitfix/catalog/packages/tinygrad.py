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
from cujitfix.system.common import read_text

_BACK_END = "tinygrad.runtime.support.compiler_cuda"
_SEARCH = (routes.LIBRARY_PATH, routes.SYSTEM, routes.DEFAULT_TOOLKIT)


def _read(tinygrad: Consumer) -> Iterator[Consumer]:
    loader = read_text(tinygrad.path("tinygrad", "runtime", "support", "c.py"))
    needs = tinygrad.needs
    if "def findlib" not in loader:  # older releases have no variables for them, and take those that are loaded
        needs = tuple(need for need in needs if need.means != FILE)
    elif "LD_LIBRARY_PATH" not in loader:
        needs = tuple(need._replace(search=_SEARCH[1:]) if need.means == FILE else need for need in needs)
    yield tinygrad._replace(needs=needs)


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
from tinygrad.runtime.support import compiler_cuda
compiler = getattr(compiler_cuda, "NVRTCCompiler", None) or compiler_cuda.CUDACompiler
compiler(f"sm_{ARCH}").compile("#include <cuda_fp16.h>\\n" + KERNEL)
""",
    run='expect((tinygrad.Tensor([0, 1, 2, 3], device="CUDA").half() * 2 + 1).tolist())',
    variables=(("CACHELEVEL", "0"), ("DEV", "CUDA")),
)

ROWS = (
    Row(
        name="tinygrad",
        distributions=("tinygrad",),
        modules=("tinygrad",),
        read=_read,
        needs=_NEEDS,
        job=_JOB,
    ),
)
