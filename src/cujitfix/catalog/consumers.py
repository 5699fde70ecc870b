"""The table of consumers. Earlier rows get their own NVRTC first."""

from cujitfix.catalog import builds, routes
from cujitfix.catalog.rows import PATHFINDER, STATIC, Consumer

_THROUGH_PATHFINDER = Consumer("", finds=PATHFINDER, search=routes.PATHFINDER, links=True)

CONSUMERS = [
    Consumer(
        "torch", ("torch",), ("torch",), builds.torch,
        search=(routes.OWN, routes.WHEEL, *routes.LOADER), installed_for=routes.ENVIRONMENT,
    ),
    Consumer(
        "cupy", ("cupy", "cupy-cuda*", "cupy-rocm*"), ("cupy", "cupy_backends"), builds.cupy,
        installed_for=(routes.CUDA_HOME, routes.DEFAULT_TOOLKIT, *routes.ENVIRONMENT),  # where its headers are
        headers_from=(routes.WHEEL, routes.INTERPRETER, routes.CUDA_HOME, routes.DEFAULT_TOOLKIT),
        falls_back_to_ptx=True, one_build=True,
    ),
    Consumer(
        "madrona", ("gs-madrona", "madrona*", "gpudrive"), (), builds.madrona,
        search=routes.RUNPATH, installed_for=routes.ENVIRONMENT, links=True, loose="madrona",
    ),
    _THROUGH_PATHFINDER._replace(
        name="numba-cuda", distributions=("numba-cuda",), modules=("numba.cuda", "numba_cuda"),
        uses_nvvm=True, falls_back_to_ptx=True,
    ),
    Consumer(
        "jax", ("jax-cuda*",), ("jax", "jaxlib"), builds.jax,
        search=(routes.WHEEL, *routes.LOADER), optional=True,
    ),
    _THROUGH_PATHFINDER._replace(name="cuda-core", distributions=("cuda-core",), modules=("cuda.core",), optional=True),
    _THROUGH_PATHFINDER._replace(name="nvmath", distributions=("nvmath-python",), modules=("nvmath",), optional=True),
    _THROUGH_PATHFINDER._replace(
        name="cuda-bindings", distributions=("cuda-bindings",), modules=("cuda.bindings", "cuda.pathfinder"),
        compiles=False, links=False,
    ),
    Consumer("warp", ("warp-lang",), ("warp",), finds=STATIC, compiles=False, uses_mathdx=True),
    Consumer(
        "cuda-library", ("nvidia-cusparse*", "nvidia-cufft*", "nvidia-cusolver*"), (), builds.cuda_library,
        search=routes.RUNPATH, compiles=False,
    ),
]  # fmt: skip
