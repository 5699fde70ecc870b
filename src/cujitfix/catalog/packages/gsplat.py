"""gsplat, which builds its kernels through PyTorch at first use."""

import os
from collections.abc import Iterator

from cujitfix.catalog import routes, usual
from cujitfix.catalog.rows import (
    Consumer,
    Job,
    Need,
    Row,
    Setting,
)
from cujitfix.system.common import names_in, read_text

_ON_PATH = Setting(names=("PATH",), form="{}/bin", joiner=os.pathsep)


def _folder(gsplat: Consumer) -> str:
    return os.path.join(gsplat.distribution.editable_folder() or gsplat.distribution.site, "gsplat")


def _unless_built(gsplat: Consumer) -> Iterator[Consumer]:
    if not any(name.startswith("csrc.") for name in names_in(_folder(gsplat))):  # that is its CUDA code, already built
        yield gsplat


def _nvcc(need: Need, gsplat: Consumer) -> Iterator[Need]:
    """It looks for the toolkit again, after PyTorch has. Older releases look on PATH alone."""
    source = read_text(_folder(gsplat), "cuda", "_backend.py")
    on_path = 'call(["nvcc"]' in source and "_find_cuda_home" not in source
    yield need._replace(search=(routes.PROGRAM_PATH,), roots=(), setting=_ON_PATH) if on_path else need


ROWS = (
    Row(
        name="gsplat",
        distributions=("gsplat",),
        modules=("gsplat",),
        read=_unless_built,
        built_like="torch",
        needs=(usual.nvcc("gsplat.cuda._backend", read=_nvcc),),
        job=Job(module="gsplat", imports="import gsplat", why_not_run="its kernels take minutes to build"),
    ),
)
