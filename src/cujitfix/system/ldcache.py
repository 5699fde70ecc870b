"""Finds libraries in glibc's loader cache."""

import os
from collections.abc import Sequence

MAX_CACHE_BYTES = 32 << 20
_MAX_PATH = 4096
_MAX_MATCHES = 1000
_MAGIC, _HEADER_BYTES, _ENTRY_BYTES, _PATH_FIELD = b"glibc-ld.so.cache1.1", 48, 24, 8


def read_cache(path: str) -> bytes:
    """The cache, or nothing if it is missing or past the size limit."""
    try:
        with open(path, "rb") as file:
            return file.read() if os.fstat(file.fileno()).st_size <= MAX_CACHE_BYTES else b""
    except OSError:
        return b""


def _rank(cache: bytes, path_at: int) -> int:
    """Where the entry for this path stands. The loader takes the first entry of a name, wherever its text lies."""
    header = cache.find(_MAGIC)  # an older format may come first
    count = int.from_bytes(cache[header + 20 : header + 24], "little")
    start, value = header + _HEADER_BYTES, max(0, path_at - header).to_bytes(4, "little")
    found = start - 1
    while header >= 0 and (found := cache.find(value, found + 1, start + count * _ENTRY_BYTES)) >= 0:
        if (found - start) % _ENTRY_BYTES == _PATH_FIELD:
            return found
    return len(cache)


def libraries(cache: bytes, prefixes: Sequence[str]) -> list[str]:
    """The paths whose file names so begin, in the loader's order. A search of the text is faster than a parse."""
    ranked = []
    for prefix in prefixes:
        marker, found = b"/" + prefix.encode(), -1
        for _ in range(_MAX_MATCHES):
            if (found := cache.find(marker, found + 1)) < 0:
                break
            start = cache.rfind(b"\0", max(0, found - _MAX_PATH), found) + 1
            if start and cache.startswith(b"/", start):
                ranked.append((_rank(cache, start), cache[start : found + _MAX_PATH].partition(b"\0")[0]))
    return [os.fsdecode(path) for _, path in sorted(set(ranked))]
