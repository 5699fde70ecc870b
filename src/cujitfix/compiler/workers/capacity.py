"""How many workers fit in the processors, the memory and the temporary folder that this process may use."""

import ctypes
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator

from cujitfix.system.common import read_text

# A worker that compiles a CUB block sort peaks at 280 MB, and its precompiled header takes 185 MB.
_WORKER_BYTES = 512 << 20
_PRECOMPILED_BYTES = 384 << 20


def _numbers(*path: str) -> list[int]:
    """Nothing for a file that is absent, or that says there is no limit."""
    words = read_text(*path).split()
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []


def _field(text: str, name: str) -> int | None:
    return next((int(words[1]) for words in map(str.split, text.splitlines()) if words[:1] == [name]), None)


def _control_groups(root: str) -> Iterator[str]:
    """The folders of this process's control groups and of those above them, in either version of the hierarchy."""
    for line in read_text(root, "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        names = [name for name in path.split("/") if name]
        for depth in range(len(names) + 1):
            yield os.path.join(root, "sys/fs/cgroup", controllers, *names[:depth])


def _linux_limits(root: str, bytes_each: int) -> Iterator[int]:
    if (kilobytes := _field(read_text(root, "proc/meminfo"), "MemAvailable:")) is not None:
        yield kilobytes * 1024 // bytes_each
    for group in _control_groups(root):
        quota = _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us") + _numbers(group, "cpu.cfs_period_us")
        if len(quota) == 2:
            yield math.ceil(quota[0] / quota[1])
        for limit in _numbers(group, "memory.max") or _numbers(group, "memory.limit_in_bytes"):
            # Not all that the group uses: cached files give way.
            usage = read_text(group, "memory.stat")
            yield (limit - (_field(usage, "anon") or _field(usage, "total_rss") or 0)) // bytes_each


def _windows_limits(bytes_each: int) -> list[int]:
    limits: list[int] = []
    if sys.platform == "win32":
        kernel32 = ctypes.WinDLL("kernel32")
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
        if kernel32.GlobalMemoryStatusEx(status):
            limits.append(status[2] // bytes_each)
        own, system = ctypes.c_size_t(), ctypes.c_size_t()
        this_process = ctypes.c_void_p(-1)
        if kernel32.GetProcessAffinityMask(this_process, ctypes.byref(own), ctypes.byref(system)) and own.value:
            limits.append(own.value.bit_count())
    return limits


def workers_that_fit(root: str = "/", bytes_each: int = _WORKER_BYTES) -> int:
    if sys.platform == "linux":
        return max(1, min([len(os.sched_getaffinity(0)), *_linux_limits(root, bytes_each)]))
    return max(1, min([os.cpu_count() or 1, *_windows_limits(bytes_each)]))


def room_for_precompiled(count: int) -> bool:
    try:
        return shutil.disk_usage(tempfile.gettempdir()).free > count * _PRECOMPILED_BYTES
    except OSError:
        return False
