"""Finds libraries in glibc's loader cache."""

import os
from collections.abc import Sequence

MAX_CACHE_BYTES = 32 << 20
_MAX_PATH = 4096
_MAX_MATCHES = 1000


def read_cache(path: str) -> bytes:
    """The cache, or nothing if it is missing or past the size limit."""
    try:
        with open(path, "rb") as file:
            return file.read() if os.fstat(file.fileno()).st_size <= MAX_CACHE_BYTES else b""
    except OSError:
        return b""


def libraries(cache: bytes, prefixes: Sequence[str]) -> list[str]:
    """The paths whose file names so begin.

    Every format of the cache keeps full paths as C strings, so no header needs to be understood.
    """
    paths = []
    for prefix in prefixes:
        marker, found = b"/" + prefix.encode(), -1
        for _ in range(_MAX_MATCHES):
            if (found := cache.find(marker, found + 1)) < 0:
                break
            start = cache.rfind(b"\0", max(0, found - _MAX_PATH), found) + 1
            if start and cache.startswith(b"/", start):
                paths.append(os.fsdecode(cache[start : found + _MAX_PATH].partition(b"\0")[0]))
    return paths
