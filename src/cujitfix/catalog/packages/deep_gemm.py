"""DeepGEMM."""

from cujitfix.catalog import usual
from cujitfix.catalog.rows import Job, Row

ROWS = (
    Row(
        name="deepgemm",
        distributions=("deep-gemm",),
        modules=("deep_gemm",),
        built_like="torch",
        needs=(usual.nvcc("deep_gemm", also=("cuobjdump",)),),
        job=Job(
            module="deep_gemm",
            imports="import deep_gemm",
            why_not_run="its kernels are slow to build, and suit few GPUs",
        ),
    ),
)
