"""Makes a stand-in for the driver, so that -lcuda links on a machine without one. It is never loaded."""

import os
import re

from cujitfix.catalog.parts import DRIVER, UNVERSIONED_DRIVER
from cujitfix.system import elf, host
from cujitfix.system.common import read_text

_HEADERS = ("cuda.h", "cudaProfiler.h", "cudaGL.h", "cudaEGL.h")


def write_driver_stub(toolkit: str) -> None:
    """It has each function that the toolkit's headers name, since a program's link checks them."""
    text = "".join(read_text(toolkit, "include", name, limit=8 << 20) for name in _HEADERS)
    names = set(re.findall(r"\bcu[A-Z]\w+", text))
    for stream, name in re.findall(r"__CUDA_API_(PTDS|PTSZ)\((cu\w+)\)", text):
        names.add(f"{name}_{stream.lower()}")
    folder = os.path.join(toolkit, "lib", "stubs")
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, UNVERSIONED_DRIVER), "wb") as file:
        file.write(elf.library_to_link_with(DRIVER, sorted(names), elf.MACHINES[host.PROCESSOR]))
    os.symlink(UNVERSIONED_DRIVER, os.path.join(folder, DRIVER))
