"""Needs and ways of searching that several packages have."""

from cujitfix.catalog import routes
from cujitfix.catalog.parts import CUDART, NVCC, WITH_NVCC
from cujitfix.catalog.rows import KNOWS_GPU, PATHFINDER, TOOLKIT, Need, PairUse, Setting

THROUGH_PATHFINDER = PairUse(finds=PATHFINDER, search=routes.PATHFINDER, compiles=True, links=True)
WHILE_IMPORTING = Setting(names=routes.VARIABLES)
FROM_NOW_ON = Setting(names=routes.VARIABLES, lasting=True)
# The first toolkit that is named or in its usual place.
ROOTS = (routes.CUDA_HOME, routes.CUDA_PATH, routes.NVCC, routes.DEFAULT_TOOLKIT)
# Of XLA, the compiler in JAX and TensorFlow.
XLA_LIBRARIES = (CUDART, "cublas", "cufft", "cusolver", "cusparse", "cudnn")
XLA_SEARCH = (routes.OWN, routes.WHEEL, routes.PROGRAM_PATH, routes.DEFAULT_TOOLKIT, routes.INTERPRETER)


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
