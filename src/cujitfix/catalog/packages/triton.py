"""Triton."""

import os
from collections.abc import Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.parts import (
    PTXAS,
    UNVERSIONED_DRIVER,
)
from cujitfix.catalog.rows import (
    DRIVER_LINK,
    FILE,
    KNOWS_GPU,
    OLDEST,
    Consumer,
    Job,
    Need,
    Row,
    Setting,
)
from cujitfix.system import host
from cujitfix.system.common import read_text

_FIRST_BLACKWELL = 100


def _ptxas(need: Need, triton: Consumer) -> Iterator[Need]:
    folder = triton.path("triton", "backends", "nvidia", "bin")
    programs = {"ptxas": range(1000)}
    if os.path.exists(os.path.join(folder, "ptxas-blackwell")):
        programs = {"ptxas": range(_FIRST_BLACKWELL), "ptxas-blackwell": range(_FIRST_BLACKWELL, 1000)}
    knows_13 = triton.version >= (3, 5)
    if not knows_13:  # a build of an earlier release may be patched for it
        compiler = read_text(os.path.dirname(folder), "compiler.py")
        knows_13 = "major >= 13" in compiler or "major == 13" in compiler
    for program, archs in programs.items() if os.path.isdir(folder) else ():
        name = f"TRITON_{program.upper().replace('-', '_')}_PATH"
        chosen = [path for path in [os.environ.get(name, "")] if os.path.isfile(path)]  # it passes over any other
        yield need._replace(
            setting=Setting(names=(name,), lasting=True),
            own=(*chosen, os.path.join(folder, program)),
            chosen_by=name if chosen else "",
            archs=archs,
            newest_major=99 if knows_13 else 12,
        )


def _driver(need: Need, triton: Consumer) -> Iterator[Need]:
    links_it = "libraries = ['cuda']" in read_text(
        triton.distribution.site, "triton", "backends", "nvidia", "driver.py"
    )
    searched = [*os.environ.get("LIBRARY_PATH", "").split(":"), *host.LINKER_FOLDERS]
    finds_it = any(os.path.exists(os.path.join(folder, UNVERSIONED_DRIVER)) for folder in searched if folder)
    if links_it and not finds_it and not os.environ.get(need.setting.names[0]):
        yield need


_NEEDS = (
    Need(parts=(PTXAS,), before="triton", means=FILE, search=(routes.OWN,), rules=(KNOWS_GPU, OLDEST), read=_ptxas),
    Need(
        before="triton",
        means=DRIVER_LINK,
        setting=Setting(names=("TRITON_LIBCUDA_PATH",), form="{}/lib/stubs", lasting=True),
        read=_driver,
    ),
)


_JOB = Job(
    module="triton",
    imports="""
import triton, triton.language as tl
@triton.jit
def f(out):
    i = tl.arange(0, 4)
    tl.store(out + i, i * 2 + 1)
""",
    rehearsal="""
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaUtils
triton.compile(triton.compiler.ASTSource(f, {"out": "*i32"}), target=GPUTarget("cuda", ARCH, 32))
if "driver" in HAS:
    CudaUtils()
""",
    run="""
from triton.backends.nvidia.driver import CudaUtils
CudaUtils()  # this much can be tested without PyTorch
import torch
out = torch.empty(4, dtype=torch.int32, device="cuda")
f[(1,)](out)
expect(out.tolist())
""",
    folders=("TRITON_CACHE_DIR", "TRITON_HOME"),
    variables=(("TRITON_INTERPRET", "0"),),
    builds_c=True,
)

ROWS = (
    Row(
        name="triton",
        distributions=("triton", "pytorch-triton"),
        modules=("triton",),
        needs=_NEEDS,
        job=_JOB,
    ),
)
