"""TileLang."""

from cujitfix.catalog import routes, usual
from cujitfix.catalog.rows import Job, Row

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
        needs=(usual.nvcc("tilelang", search=(routes.FIRST_ROOT, routes.WHEEL)),),
        job=_JOB,
    ),
)
