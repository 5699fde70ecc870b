"""TileLang."""

import os
from collections.abc import Iterator

from cujitfix.catalog import routes, usual
from cujitfix.catalog.rows import Consumer, Job, Need, Row, Setting
from cujitfix.system.common import read_text

_ON_PATH = Setting(names=("PATH",), form="{}/bin", joiner=os.pathsep, lasting=True)


def _nvcc(need: Need, tilelang: Consumer) -> Iterator[Need]:
    if 'cmd = ["nvcc"]' in read_text(tilelang.path("tilelang", "contrib", "nvcc.py")):
        # Older releases run it by name, whichever toolkit they have found.
        yield need._replace(search=(routes.PROGRAM_PATH,), roots=(), setting=_ON_PATH)
    elif "nvidia-cuda-nvcc" in read_text(tilelang.path("tilelang", "env.py")):
        yield need._replace(search=(*need.search, routes.WHEEL))
    else:
        yield need


_JOB = Job(
    module="tilelang",
    imports="import tilelang",
    rehearsal="""
from tilelang.contrib import nvcc
nvcc.compile_cuda(KERNEL, target_format="cubin", arch=[f"-arch=sm_{ARCH}"])
""",
    why_not_run="cujitfix has no kernel in its language",
    folders=("TILELANG_CACHE_DIR",),
)

ROWS = (
    Row(
        name="tilelang",
        distributions=("tilelang",),
        modules=("tilelang",),
        built_like="torch",
        needs=(usual.nvcc("tilelang", read=_nvcc),),
        job=_JOB,
    ),
)
