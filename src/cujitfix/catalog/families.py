"""Which build of a package suits which GPU and driver, and how installers name it."""

from typing import NamedTuple

_FROM_TURING = (75, 80, 86, 90, 100, 120)
_TO_HOPPER = (50, 60, 70, 75, 80, 86, 90)


class Build(NamedTuple):
    major: int
    install: tuple[str, ...]  # what pip and uv are asked for
    index_url: str = ""
    # The architectures of its kernels, by processor. None: it compiles them when it runs.
    kernels: dict[str, tuple[int, ...]] | None = None
    minor: int | None = None  # of the CUDA that it brings, if it brings one
    versions: tuple[tuple[int, int], tuple[int, int]] | None = None  # the first and the last that the index has


class Family(NamedTuple):
    """A package that comes in several builds, of which an environment can hold one."""

    title: str
    members: tuple[str, ...]  # patterns for the distributions of any of its builds
    builds: tuple[Build, ...]  # the preferred one first
    conda: str
    companions: tuple[str, ...] = ()  # built against it, so they change with it


def _torch(cuda: str, x86: tuple[int, ...], arm: tuple[int, ...], first: int, last: int) -> Build:
    index = f"https://download.pytorch.org/whl/cu{cuda}"
    kernels = {"x86_64": x86, "aarch64": arm}
    return Build(int(cuda[:2]), ("torch",), index, kernels, minor=int(cuda[2:]), versions=((2, first), (2, last)))


# By the name of the consumer's row. PyTorch's figures are from its release notes and torch/cuda/__init__.py.
FAMILIES = {
    "torch": Family(
        "PyTorch",
        ("torch",),
        (
            _torch("130", _FROM_TURING, (80, 90, 100, 110, 120), 9, 14),
            _torch("126", _TO_HOPPER, (80, 90), 6, 14),
            _torch("128", _FROM_TURING, (90, 100, 120), 7, 11),
            _torch("118", _TO_HOPPER, (), 0, 7),
        ),
        "pytorch-gpu",
        ("torchvision", "torchaudio"),
    ),
    "cupy": Family(
        "CuPy",
        ("cupy", "cupy-cuda*", "cupy-rocm*"),
        tuple(Build(major, (f"cupy-cuda{major}x",)) for major in (13, 12, 11)),
        "cupy",
    ),
    "jax": Family(
        "JAX",
        ("jax-cuda*",),
        tuple(Build(major, (f"jax[cuda{major}]",)) for major in (13, 12)),
        "jaxlib=*=cuda*",
    ),
}
