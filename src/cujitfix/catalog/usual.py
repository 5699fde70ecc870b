"""Needs and ways of searching that several packages have."""

import sys

from cujitfix.catalog import routes
from cujitfix.catalog.parts import CUDART, NVCC, WITH_NVCC
from cujitfix.catalog.rows import KNOWS_GPU, PATHFINDER, TOOLKIT, Need, PairUse, Setting
from cujitfix.releases import Version
from cujitfix.system.common import read_text

THROUGH_PATHFINDER = PairUse(finds=PATHFINDER, search=routes.PATHFINDER, compiles=True, links=True)
WHILE_IMPORTING = Setting(names=routes.VARIABLES)
# Only for a complete toolkit: children inherit these, and take them to name one.
FROM_NOW_ON = Setting(names=routes.VARIABLES, lasting=True)
# The first toolkit that is named or in its usual place.
ROOTS = (routes.CUDA_HOME, routes.CUDA_PATH, routes.NVCC, routes.DEFAULT_TOOLKIT)
# Of XLA, the compiler in JAX and TensorFlow.
XLA_LIBRARIES = (CUDART, "cublas", "cufft", "cusolver", "cusparse", "cudnn")
XLA_SEARCH = (routes.OWN, routes.WHEEL, routes.PROGRAM_PATH, routes.DEFAULT_TOOLKIT, routes.PREFIX)
# XLA warns that ptxas miscompiles in every CUDA 12 before 12.6's last update.
XLA_FAULTY = tuple(Version((12, minor)) for minor in range(7))


def pathfinders_header_search() -> tuple[str, ...]:
    """Early releases of cuda-pathfinder do not try the toolkit of the CUDA runtime that the loader finds."""
    sources = (read_text(str(site), "cuda/pathfinder/_headers/find_nvidia_headers.py") for site in sys.path)
    has_last_step = "canary" in next(filter(None, sources), "canary")
    return routes.SITE, routes.CONDA, routes.FIRST_ROOT, *([routes.CUDART] if has_last_step else [])


def nvcc(before: str, also: tuple[str, ...] = (), **differences: object) -> Need:
    """For a package that takes the first of ROOTS, and runs its nvcc."""
    need = Need(
        parts=(*WITH_NVCC, *also),
        before=before,
        means=TOOLKIT,
        search=(routes.FIRST_ROOT,),
        roots=ROOTS,
        setting=WHILE_IMPORTING,
        rules=(KNOWS_GPU,),
        decisive=(NVCC, *also),
    )
    return need._replace(**differences)  # type: ignore[arg-type]
