"""NVIDIA's own packages: cuda.core and cuda-bindings."""

from cujitfix.catalog import usual
from cujitfix.catalog.rows import Job, Row

_CORE_JOB = Job(
    module="cuda.core",
    imports="""
import ctypes
from cuda import core
if not hasattr(core, "Program"):
    from cuda.core import experimental as core
def build(arch):
    return core.Program(KERNEL, "c++", core.ProgramOptions(arch=f"sm_{arch}")).compile("cubin")
""",
    rehearsal="""
if "nvrtc" in HAS:
    build(ARCH)
""",
    run="""
device = core.Device()
device.set_current()
stream, memory = device.create_stream(), core.LegacyPinnedMemoryResource().allocate(16)
if "nvrtc" in HAS:
    core.launch(stream, core.LaunchConfig(grid=1, block=4), build(ARCH).get_kernel("f"), memory)
    stream.sync()
    expect(list((ctypes.c_int * 4).from_address(int(memory.handle))))
""",
)

_BINDINGS_JOB = Job(
    module="cuda.bindings",
    imports="from cuda.bindings import driver",
    run="""
for status, *_ in (driver.cuInit(0), driver.cuDeviceGet(0)):
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(status.name)
""",
    optional="calling the driver through cuda-bindings",  # installing cujitfix brings it
)


ROWS = (
    Row(
        name="cuda-core",
        distributions=("cuda-core",),
        modules=("cuda.core",),
        precedence=6,
        pair=usual.THROUGH_PATHFINDER._replace(optional=True),
        job=_CORE_JOB,
    ),
    Row(
        name="cuda-bindings",
        distributions=("cuda-bindings",),
        modules=("cuda.bindings", "cuda.pathfinder"),
        precedence=8,
        pair=usual.THROUGH_PATHFINDER._replace(compiles=False, links=False),
        job=_BINDINGS_JOB,
    ),
)
