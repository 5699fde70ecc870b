"""bitsandbytes."""

import os
from collections.abc import Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.parts import (
    CUDART,
)
from cujitfix.catalog.reading import binary_at
from cujitfix.catalog.rows import (
    Consumer,
    Job,
    Need,
    Row,
)
from cujitfix.releases import Version
from cujitfix.system.common import expand


def _with_cusparse(need: Need, package: Consumer, major: int) -> Need:
    """Older releases are linked to it as well."""
    builds = expand(package.path("bitsandbytes"), f"libbitsandbytes_cuda{major}*")
    linked = binary_at(builds[0]).needed if builds else ()
    return need._replace(parts=(*need.parts, "cusparse")) if any("cusparse" in name for name in linked) else need


def _libraries(need: Need, package: Consumer) -> Iterator[Need]:
    chosen = Version.parse(os.environ.get("BNB_CUDA_VERSION", "")[:2])
    if chosen and chosen.major != package.major:
        yield _with_cusparse(need, package, chosen.major)._replace(major=chosen.major)
    elif package.major:  # PyTorch has loaded them by then
        yield need._replace(search=(routes.WHEEL, routes.own("torch"), *need.search))


_JOB = Job(
    module="bitsandbytes",
    imports="import torch, bitsandbytes.functional as functional",
    run="""
packed, state = functional.quantize_blockwise(torch.tensor([1.0, 3.0, 5.0, 7.0], device="cuda"))
expect(functional.dequantize_blockwise(packed, state).round().tolist())
""",
)

ROWS = (
    Row(
        name="bitsandbytes",
        distributions=("bitsandbytes",),
        modules=("bitsandbytes",),
        built_like="torch",
        needs=(Need(parts=(CUDART, "cublas"), before="bitsandbytes.cextension", read=_libraries),),
        job=_JOB,
    ),
)
