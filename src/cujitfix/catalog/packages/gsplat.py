"""gsplat, which builds its kernels through PyTorch at first use."""

import os
from collections.abc import Iterator

from cujitfix.catalog import usual
from cujitfix.catalog.rows import (
    Consumer,
    Job,
    Row,
)
from cujitfix.system.common import names_in


def _unless_built(gsplat: Consumer) -> Iterator[Consumer]:
    package = os.path.join(gsplat.distribution.editable_folder() or gsplat.distribution.site, "gsplat")
    if not any(name.startswith("csrc.") for name in names_in(package)):  # that is its CUDA code, already built
        yield gsplat


ROWS = (
    Row(
        name="gsplat",
        distributions=("gsplat",),
        modules=("gsplat",),
        read=_unless_built,
        built_like="torch",
        needs=(usual.nvcc("gsplat.cuda._backend"),),  # it looks for the toolkit again, after PyTorch has
        job=Job(module="gsplat", imports="import gsplat", why_not_run="its kernels take minutes to build"),
    ),
)
