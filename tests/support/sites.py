"""Lays large packages into a test machine without copying them."""

import csv
from pathlib import PurePosixPath

from support import downloads
from support.machine import REAL_FOLDERS, link_or_copy

TORCH = {12: "torch==2.5.1", 13: "torch==2.14.1"}


def add(machine, folder, only=lambda name: True, into=None):
    """Installs each distribution of a cached folder whose name `only` accepts, unless the machine has it already."""
    site = into or machine.site
    for metadata in folder.glob("*.dist-info"):
        name = metadata.name.partition("-")[0]
        if only(name.replace("_", "-").lower()) and not any(site.glob(f"{name}-*.dist-info")):
            rows = csv.reader((metadata / "RECORD").read_text().splitlines())
            _lay_out(folder, site, [PurePosixPath(row[0]) for row in rows if (folder / row[0]).is_file()])
    return machine


def _lay_out(folder, site, files):
    """Binaries search $ORIGIN/.., so the folders above them are real. The rest are links, and share their bytecode."""
    real = {
        above for file in files if ".so" in file.suffixes or file.parts[0] in REAL_FOLDERS for above in file.parents
    }
    real.add(PurePosixPath())
    for path in real:
        (site / path).mkdir(parents=True, exist_ok=True)
    for path in {step for file in files if ".." not in file.parts for step in (file, *file.parents)} - real:
        if path.parent not in real:
            continue
        if not (folder / path).is_dir():
            link_or_copy(folder / path, site / path)
        elif not (site / path).exists():
            (site / path).symlink_to(folder / path)


def add_wheels(machine, *requirements):
    for requirement in requirements:
        add(machine, downloads.unpacked(requirement))
    return machine


def add_torch(machine, major):
    return add(machine, downloads.installed(TORCH[major]))


def add_libraries(machine, major, *names, into=None):
    """The NVIDIA wheels that PyTorch for this CUDA comes with: those named, or else all."""
    starts = tuple(f"nvidia-{name}" for name in names or [""])
    return add(machine, downloads.installed(TORCH[major]), lambda name: name.startswith(starts), into)
