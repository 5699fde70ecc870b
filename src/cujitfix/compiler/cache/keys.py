"""Decides whether, and under what key, a compile or a link is cached."""

import os
from collections.abc import Sequence
from functools import lru_cache

from cujitfix.compiler.cache.entries import key_of
from cujitfix.compiler.cache.manifest import Unkeyable
from cujitfix.compiler.cache.options import effects_of
from cujitfix.inventory.model import Copy

_VERSION_CHECK = "NVVM_IR_VER_CHK"
# The other variables that the libraries read and that can change a result, found by tracing their calls of getenv.
_STEERING_VARIABLES = (
    "LIBNVVM_NVVM_VERSION",
    "LLVM_OVERRIDE_PRODUCER",
    "NV_NVVM_VERSION",
    "NVJITLINK_TRACE_MESSAGES",
    "NVRTC_APPEND_FLAGS",
)


def check_variables() -> None:
    """Raises Unkeyable."""
    for name in _STEERING_VARIABLES:
        if name in os.environ:
            raise Unkeyable(f"{name} is set")


@lru_cache(maxsize=64)
def _builds(libraries: tuple[Copy, ...]) -> list[object] | None:
    if not all(library.stamp for library in libraries):
        return None  # its file was replaced after it was loaded
    # Not the device number, which differs between the nodes that share a file system.
    return [(str(library.version), library.path, library.stamp[1:]) for library in libraries]


def key_for(
    libraries: tuple[Copy, ...],
    job: object,
    flags: tuple[str, ...],
    texts: Sequence[tuple[str, bytes]],
    cuda_folders: Sequence[str] | None,
) -> str | None:
    """None if the result must not be cached. `texts` are the named inputs. `cuda_folders` is None for a link."""
    if (builds := _builds(libraries)) is None:
        return None
    try:
        check_variables()
        context = (os.getcwd() if effects_of(flags).records_paths else None, os.environ.get(_VERSION_CHECK))
    except (Unkeyable, OSError):
        return None
    return key_of((builds, job, flags, cuda_folders, context, [name for name, _ in texts]), [text for _, text in texts])
