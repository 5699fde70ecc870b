"""PyCUDA, which looks for nvcc on PATH alone."""

import os

from cujitfix.catalog import routes, usual
from cujitfix.catalog.rows import (
    Job,
    Row,
    Setting,
)

_ON_PATH = Setting(names=("PATH",), form="{}/bin", joiner=os.pathsep, lasting=True)


_JOB = Job(
    module="pycuda",
    imports="import numpy, pycuda.compiler, pycuda.driver",
    rehearsal='pycuda.compiler.compile(KERNEL, arch=f"sm_{ARCH}", no_extern_c=True, cache_dir=False)',
    run="""
import pycuda.autoinit
out = numpy.zeros(4, "i")
module = pycuda.compiler.SourceModule(KERNEL, no_extern_c=True, cache_dir=False)
module.get_function("f")(pycuda.driver.Out(out), block=(4, 1, 1))
expect(out.tolist())
""",
)

ROWS = (
    Row(
        name="pycuda",
        distributions=("pycuda",),
        modules=("pycuda",),
        needs=(usual.nvcc("pycuda.compiler", search=(routes.PROGRAM_PATH,), roots=(), setting=_ON_PATH),),
        job=_JOB,
    ),
)
