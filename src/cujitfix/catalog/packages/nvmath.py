"""nvmath-python."""

from cujitfix.catalog import usual
from cujitfix.catalog.rows import Job, Row

_JOB = Job(
    module="nvmath",
    imports="import numpy, nvmath",
    run="""
x, w = numpy.array([[0, 1], [1, 1], [2, 1], [3, 1]], "f"), numpy.array([[2], [1]], "f")
expect(nvmath.linalg.advanced.matmul(x, w).ravel().tolist())
""",
    optional="nvmath's matrix products",
)

ROWS = (
    Row(
        name="nvmath",
        distributions=("nvmath-python",),
        modules=("nvmath",),
        precedence=7,
        pair=usual.THROUGH_PATHFINDER._replace(optional=True),
        job=_JOB,
    ),
)
