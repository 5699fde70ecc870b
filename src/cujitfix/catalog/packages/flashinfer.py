"""FlashInfer."""

from cujitfix.catalog import usual
from cujitfix.catalog.rows import Job, Row

_JOB = Job(
    module="flashinfer",
    imports="import flashinfer",
    rehearsal="""
import os, subprocess
from flashinfer.jit.cpp_ext import get_cuda_path
source = os.path.join(FOLDER, "f.cu")
with open(source, "w") as file:
    file.write(KERNEL)
nvcc = os.environ.get("FLASHINFER_NVCC") or os.path.join(get_cuda_path(), "bin", "nvcc")
subprocess.run([nvcc, "-cubin", f"-arch=sm_{ARCH}", source, "-o", source + "bin"], check=True)
""",
    rehearses="finds an nvcc that compiles",
    why_not_run="its kernels take minutes to build, or are downloaded",
    folders=("FLASHINFER_WORKSPACE_BASE",),
)

ROWS = (
    Row(
        name="flashinfer",
        distributions=("flashinfer-python",),
        modules=("flashinfer",),
        built_like="torch",
        needs=(usual.nvcc("flashinfer", setting=usual.FROM_NOW_ON),),
        job=_JOB,
    ),
)
