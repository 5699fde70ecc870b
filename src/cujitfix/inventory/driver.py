"""The driver's CUDA version, learnt without cuInit, which would break every later fork."""

import ctypes
import os

from cujitfix.catalog.layouts import DRIVER_FOLDERS
from cujitfix.catalog.parts import DRIVER
from cujitfix.findings import Finding
from cujitfix.inventory.model import Driver
from cujitfix.releases import Version
from cujitfix.system import host

STUB_FIX = (
    f"Take the stubs folder out of {host.LIBRARY_PATH}, and delete any libcuda.so.1 link to a stub. "
    "In a container, start it with GPU access (docker run --gpus all)."
)
_STUB_LIBRARY = 34


def open_driver(name: str = DRIVER) -> ctypes.CDLL | None:
    return host.open_by_name(name, DRIVER_FOLDERS)


def find_driver() -> tuple[Driver | None, list[Finding]]:
    library = open_driver()
    if library is None or not hasattr(library, "cuDriverGetVersion"):
        return None, []
    path, number = host.path_of(library), ctypes.c_int()
    status = library.cuDriverGetVersion(ctypes.byref(number))
    folders = os.path.realpath(path).split(os.sep)[:-1]
    if status == _STUB_LIBRARY:
        summary = f"The CUDA driver that this process gets is a stub, made only for linking: {path}."
        return None, [Finding("driver-stub", summary, STUB_FIX, {"path": path})]
    if status or number.value < 1000:
        return None, []
    origin = "compat" if "compat" in folders else "wsl" if "wsl" in folders else "system"
    return Driver(Version.unpack(number.value), path, origin), []
