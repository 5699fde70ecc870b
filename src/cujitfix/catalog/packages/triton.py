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

_HOPPER, _BLACKWELL = 90, 100


def _back_end(triton: Consumer, *names: str) -> str:
    return triton.path("triton", "backends", "nvidia", *names)


def _programs(triton: Consumer) -> dict[str, range]:
    """The copies of ptxas that it bundles, with the GPUs that each is for."""
    if not os.path.exists(_back_end(triton, "bin", "ptxas-blackwell")):
        return {"ptxas": range(1000)}
    choice = read_text(_back_end(triton, "compiler.py")).partition("def get_ptxas(")[2].partition("\ndef ")[0]
    first = _HOPPER if f"arch < {_HOPPER}" in choice else _BLACKWELL  # later releases give it Hopper too
    return {"ptxas": range(first), "ptxas-blackwell": range(first, 1000)}


def _ptxas(need: Need, triton: Consumer) -> Iterator[Need]:
    folder = _back_end(triton, "bin")
    knows_13 = triton.version >= (3, 5)
    if not knows_13:  # a build of an earlier release may be patched for it
        compiler = read_text(_back_end(triton, "compiler.py"))
        knows_13 = "major >= 13" in compiler or "major == 13" in compiler
    # Releases without this file leave the program's hyphen in the name of its variable.
    hyphen = "_" if os.path.exists(triton.path("triton", "knobs.py")) else "-"
    for program, archs in _programs(triton).items() if os.path.isdir(folder) else ():
        name = f"TRITON_{program.upper().replace('-', hyphen)}_PATH"
        chosen = [path for path in [os.environ.get(name, "")] if os.path.isfile(path)]  # it passes over any other
        yield need._replace(
            setting=Setting(names=(name,), lasting=True),
            own=(*chosen, os.path.join(folder, program)),
            chosen_by=name if chosen else "",
            archs=archs,
            # The oldest ptxas that knows Hopper lacks instructions that Triton uses there.
            rules=(KNOWS_GPU,) if archs.start == _HOPPER else need.rules,
            newest_major=99 if knows_13 else 12,
        )


def _driver(need: Need, triton: Consumer) -> Iterator[Need]:
    links_it = "libraries = ['cuda']" in read_text(_back_end(triton, "driver.py"))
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
