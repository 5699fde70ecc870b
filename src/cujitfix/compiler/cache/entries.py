"""The cache of compile and link results. docs/compiling.md states its guarantees.

Any trouble with it is a miss: it only ever costs time.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from typing import Any

from cujitfix.compiler.cache.manifest import Manifest
from cujitfix.compiler.native import Result
from cujitfix.settings import read_settings
from cujitfix.system.folders import exposed_part, make_private, own_folder, write_atomically

FORMAT = 1
_MAGIC = b"cujitfix cache %d\n" % FORMAT
# Part of every key. Raise it when earlier entries may be wrong: they then miss, and are evicted in time.
_REVISION = 2
_DIGEST_BYTES = 32
_LEDGER = "ledger"
_BLOCK = 4096
_PREPAID_BLOCKS = 32
_MEMORY_BYTES = 32 << 20
_MEMORY_ENTRIES = 512

Entry = tuple[Result, Manifest]


def key_of(description: object, blobs: Iterable[bytes]) -> str:
    digest = hashlib.sha256(ascii((_REVISION, description)).encode())
    for blob in blobs:
        digest.update(b"\n%d\n" % len(blob))
        digest.update(blob)
    return digest.hexdigest()


def _encode(key: str, result: Result, manifest: Manifest) -> bytes:
    header = {"key": key, "log": result.log, "lowered_names": result.lowered_names, "files": manifest.files}
    body = json.dumps(header).encode() + b"\n" + result.data
    return _MAGIC + hashlib.sha256(body).digest() + body


def _decode(key: str, stored: bytes) -> Entry | None:
    body = stored[len(_MAGIC) + _DIGEST_BYTES :]
    if not stored.startswith(_MAGIC + hashlib.sha256(body).digest()):
        return None
    line, _, data = body.partition(b"\n")
    header: dict[str, Any] = json.loads(line)
    if header["key"] != key:
        return None
    result = Result(0, header["log"], data, tuple(header["lowered_names"]))
    return result, Manifest(header["files"])


class Cache:
    def __init__(self, base: str | None, limit: int) -> None:
        self._base = base if limit else None
        self._folder = os.path.join(base or "", "cache", f"v{FORMAT}")
        self._limit = limit
        self._private = False
        self._prepaid = 0  # blocks that the ledger has counted ahead, which spares most writes a second file
        self._recent: dict[str, Entry] = {}
        self._recent_bytes = 0

    def _usable(self) -> bool:
        """Entries are code that will run, so only a folder of this user's counts. Raises OSError."""
        self._private = self._private or (self._base is not None and exposed_part(self._base, self._folder) is None)
        return self._private

    def _remember(self, key: str, entry: Entry) -> None:
        self._recent_bytes += len(entry[0].data) + 200 * len(entry[1].files)
        if self._recent_bytes > _MEMORY_BYTES or len(self._recent) >= _MEMORY_ENTRIES:
            self._recent, self._recent_bytes = {}, 0
        else:
            self._recent[key] = entry

    def get(self, key: str, states: dict[str, object] | None = None) -> Result | None:
        if (entry := self._recent.get(key)) and entry[1].holds(states):
            return entry[0]
        path = os.path.join(self._folder, key)
        try:
            if not self._usable():
                return None
            with open(path, "rb") as file:
                entry = _decode(key, file.read())
        except (OSError, ValueError, KeyError):
            return None
        if entry is None or not entry[1].holds(states):
            return None
        try:
            os.utime(path)  # eviction goes by last use
        except OSError:
            pass
        self._remember(key, entry)
        return entry[0]

    def put(self, key: str, result: Result, manifest: Manifest) -> None:
        if not self._limit:
            return
        self._remember(key, (result, manifest))
        stored = _encode(key, result, manifest)
        try:
            if self._base is None or len(stored) > self._limit // 2:
                return
            if not self._private:
                make_private(self._folder)
            if self._usable():
                write_atomically(os.path.join(self._folder, key), stored)
                self._count(len(stored))
        except OSError:
            self._private = False  # the folder may have been deleted, and is then made again

    def _count(self, size: int) -> None:
        """The ledger grows a byte for each block that any process writes, so a write need not list the folder."""
        self._prepaid -= size // _BLOCK + 1
        if self._prepaid >= 0:
            return
        owed, self._prepaid = -self._prepaid, min(_PREPAID_BLOCKS, self._limit // _BLOCK // 1000)
        with open(os.path.join(self._folder, _LEDGER), "ab", buffering=0) as ledger:
            ledger.write(b"." * (owed + self._prepaid))
            if ledger.tell() * _BLOCK > self._limit // 5:
                ledger.truncate(0)
                self._trim()

    def _trim(self) -> None:
        entries = []
        for entry in os.scandir(self._folder):
            try:
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size // _BLOCK * _BLOCK + _BLOCK, entry.path))
            except OSError:
                continue  # another process evicted it
        room = self._limit * 4 // 5
        for _, size, path in sorted(entries, reverse=True):
            room -= size
            if room < 0 and os.path.basename(path) != _LEDGER:
                try:
                    os.unlink(path)
                except OSError:
                    continue


_caches: dict[tuple[str | None, str | None], Cache] = {}


def current_cache() -> Cache:
    chosen = (os.environ.get("CUJITFIX_HOME"), os.environ.get("CUJITFIX_CACHE_MB"))
    if chosen not in _caches:
        _caches[chosen] = Cache(own_folder("cache"), read_settings().cache_bytes)
    return _caches[chosen]
