"""Tries a forward-compatibility driver, which lets a newer CUDA run on an older kernel module."""

import re
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from cujitfix.catalog.architectures import FORWARD_COMPATIBLE, FORWARD_DRIVERS
from cujitfix.catalog.downloads import Download
from cujitfix.catalog.parts import COMPAT
from cujitfix.inventory.driver import circumstances, companions_of, kernel_module
from cujitfix.inventory.model import Gpu, Inventory
from cujitfix.releases import Version
from cujitfix.system import host
from cujitfix.system.common import stamp_of

_SECONDS = 120
_CRASHED = -1
_TRIAL = """
import ctypes, sys
for path in sys.argv[2:]:
    try: ctypes.CDLL(path)
    except OSError: pass
driver, version = ctypes.CDLL(sys.argv[1]), ctypes.c_int()
status = driver.cuDriverGetVersion(ctypes.byref(version)) or driver.cuInit(0)
print(status, version.value)
"""


def may_support(gpus: Sequence[Gpu]) -> bool:
    """By their names. Only a trial tells for sure."""
    return bool(gpus) and all(re.search(FORWARD_COMPATIBLE, gpu.name) for gpu in gpus)


def _series() -> int | None:
    """Of the kernel module."""
    module = kernel_module()
    return module.major if module else None


def download_for(release: Version) -> Download | None:
    """A copy for this CUDA or later, short of those that are known not to work on this driver."""
    series = _series()
    unfit = [
        each
        for each, works_on in FORWARD_DRIVERS.items()
        if series and series not in works_on and each[0] >= release.major
    ]
    if unfit and min(unfit) <= release:
        return None
    return Download(COMPAT, release, below=str(Version(min(unfit))) if unfit else "")


def _lists_this_driver(path: str) -> bool:
    """True also if it has no list."""
    note = host.read_section(path, ".note.cuda.fwd_compatibility")
    listed = re.search(rb'"driver": *\[([\d, ]+)\]', note)
    return not listed or _series() in (None, *map(int, re.findall(rb"\d+", listed[1])))


def untried(inventory: Inventory) -> list[str]:
    """The copies on the disk that may work with this driver and these GPUs, and have not been tried with them."""
    driver = inventory.driver
    in_use = [driver.path] if driver and driver.path and driver.origin == "compat" else []
    others = [copy.path for copy in inventory.of(COMPAT) if copy.stamp not in map(stamp_of, in_use)]
    paths = in_use + list(filter(_lists_this_driver, others))
    trials = inventory.holdings.drivers
    return [path for path in paths if not any(circumstances(path).items() <= trial.items() for trial in trials)]


def try_driver(path: str) -> dict[str, Any]:
    """In a child, since cuInit cannot be undone. Gives the entry for the store's record."""
    command = [sys.executable, "-I", "-S", "-c", _TRIAL, path, *companions_of(path)]
    try:
        status, version = map(int, subprocess.run(command, capture_output=True, timeout=_SECONDS).stdout.split()[-2:])
    except (ValueError, subprocess.TimeoutExpired):
        status, version = _CRASHED, 0
    return {**circumstances(path), "status": status, "cuda": version}
