"""The table of consumers. Earlier rows get their own NVRTC first."""

from cujitfix.catalog import builds, needs, routes
from cujitfix.catalog.rows import PATHFINDER, STATIC, Consumer, Need
from cujitfix.system import host

_THROUGH_PATHFINDER = Consumer("", finds=PATHFINDER, search=routes.PATHFINDER, links=True)
# On Windows it adds its toolkit's folder to the search.
_CUPY_SEARCH = (*needs.CUPY_ROOTS, *routes.EXTENSION) if host.NAME == "windows" else routes.LOADER


def _without_nvrtc(name: str, distributions: str, module: str, wants: tuple[Need, ...], **more: object) -> Consumer:
    row = Consumer(name, tuple(distributions.split()), (module,), compiles=False, needs=wants)
    return row._replace(**more)  # type: ignore[arg-type]


CONSUMERS = [
    Consumer(
        "torch", ("torch",), ("torch",), builds.torch, needs=needs.TORCH, lends=("libtorch", "libc10", "torch_", "c10"),
        search=(routes.OWN, routes.WHEEL, *routes.LOADER), installed_for=routes.ENVIRONMENT,
    ),
    Consumer(
        "cupy", ("cupy", "cupy-cuda*", "cupy-rocm*"), ("cupy", "cupy_backends"), builds.cupy, needs=needs.CUPY,
        search=_CUPY_SEARCH, installed_for=(*needs.CUPY_ROOTS, *routes.ENVIRONMENT),  # where its headers are
        falls_back_to_ptx=True, one_build=True,
    ),
    Consumer(
        "madrona", ("gs-madrona", "madrona*", "gpudrive"), (), builds.madrona,
        search=routes.RUNPATH, installed_for=routes.ENVIRONMENT, links=True, loose="madrona",
    ),
    _THROUGH_PATHFINDER._replace(
        name="numba-cuda", distributions=("numba-cuda",), modules=("numba.cuda", "numba_cuda"),
        needs=needs.NUMBA_CUDA, uses_nvvm=True, falls_back_to_ptx=True,
    ),
    Consumer(
        "jax", ("jax-cuda*",), ("jax", "jaxlib"), builds.jax, needs=needs.JAX,
        search=(routes.WHEEL, *routes.LOADER), optional=True,
    ),
    _THROUGH_PATHFINDER._replace(name="cuda-core", distributions=("cuda-core",), modules=("cuda.core",), optional=True),
    _THROUGH_PATHFINDER._replace(name="nvmath", distributions=("nvmath-python",), modules=("nvmath",), optional=True),
    _THROUGH_PATHFINDER._replace(
        name="cuda-bindings", distributions=("cuda-bindings",), modules=("cuda.bindings", "cuda.pathfinder"),
        compiles=False, links=False,
    ),
    _without_nvrtc("warp", "warp-lang", "warp", (needs.unversioned_driver("warp"),), finds=STATIC, uses_mathdx=True),
    _without_nvrtc("taichi", "taichi", "taichi", (needs.unversioned_driver("taichi"),), finds=STATIC),
    _without_nvrtc("numba", "numba", "numba.cuda", needs.NUMBA, read=builds.numba, replaced_by="numba-cuda"),
    _without_nvrtc("triton", "triton pytorch-triton", "triton", needs.TRITON),
    _without_nvrtc("tensorflow", "tensorflow tf-nightly", "tensorflow", needs.TENSORFLOW, read=builds.tensorflow),
    _without_nvrtc("gsplat", "gsplat", "gsplat", needs.GSPLAT, read=builds.gsplat, built_like="torch"),
    _without_nvrtc("flashinfer", "flashinfer-python", "flashinfer", needs.FLASHINFER, built_like="torch"),
    _without_nvrtc("deepgemm", "deep-gemm", "deep_gemm", needs.DEEPGEMM, built_like="torch"),
    _without_nvrtc("tilelang", "tilelang", "tilelang", needs.TILELANG, built_like="torch"),
    _without_nvrtc("pycuda", "pycuda", "pycuda", needs.PYCUDA),
    _without_nvrtc("tinygrad", "tinygrad", "tinygrad", needs.TINYGRAD),
    _without_nvrtc("ctranslate2", "ctranslate2", "ctranslate2", needs.CTRANSLATE2, read=builds.ctranslate2),
    _without_nvrtc("onnxruntime", "onnxruntime-gpu", "onnxruntime", needs.ONNXRUNTIME),
    _without_nvrtc("bitsandbytes", "bitsandbytes", "bitsandbytes", needs.BITSANDBYTES, built_like="torch"),
    Consumer(
        "cuda-library", ("nvidia-cusparse*", "nvidia-cufft*", "nvidia-cusolver*"), (), builds.cuda_library,
        search=routes.RUNPATH, compiles=False,
    ),
]  # fmt: skip
