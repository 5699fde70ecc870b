"""The programs and modules that builds take for granted, and the parts that a failed build has missed."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from typing import NamedTuple

from cujitfix.catalog.parts import PARTS, PROFILER, WITH_NVCC, library_of_header
from cujitfix.repair import installers
from cujitfix.repair.fetch import run_installer
from cujitfix.repair.wants import Want
from cujitfix.store import Holdings
from cujitfix.system import distributions


class Tool(NamedTuple):
    name: str  # of its wheel
    megabytes: int
    programs: str = ""  # their folder in the wheel. Without one it is a module


NINJA, CMAKE = Tool("ninja", 1, "bin"), Tool("cmake", 30, "cmake/data/bin")
# Isolation would have brought these, and setup.py files import them without asking.
WITHOUT_ISOLATION = (Tool("setuptools", 2), Tool("wheel", 1), Tool("packaging", 1))
_NO_CMAKE = r"(?i)cmake'?:? (command )?not found|No such file or directory: 'cmake'"
_NO_CMAKE += "|CMakeNotFoundError|Could not find CMake|CMake must be installed"
_HEADER = r"""(?:error[^\n]*? |open (?:source|include) file:? ['"])([\w./]+\.(?:h|hpp|cuh))(?:: No such file|['"])"""
_LIBRARY = r"cannot find -l(\w+)|CUDA::(\w+)\s+but the target was not found"


def folder_of(tool: Tool, holdings: Holdings) -> str | None:
    """Where its program is, or what must be on the path of modules. Empty if a build finds it anyway."""
    if shutil.which(tool.name) if tool.programs else PathFinder.find_spec(tool.name):
        return ""
    if tool.programs and shutil.which(tool.name, path=sysconfig.get_path("scripts")):
        return sysconfig.get_path("scripts")
    stored = (folder for folder in holdings.packages if os.path.basename(folder).startswith(f"{tool.name}-"))
    return next((os.path.normpath(os.path.join(folder, tool.programs)) for folder in stored), None)


def want_of_tool(tool: Tool) -> Want:
    return Want("", "", tool.name, "Builds use it, and it is not installed.", tool.megabytes)


def install_borrowed(built: Iterable[str]) -> int:
    """pip takes a module that the build only borrowed for installed, and so leaves it out. Gives pip's status."""
    installed = distributions.installed()
    borrowed = {tool.name for tool in WITHOUT_ISOLATION} - installed.keys()
    wanted = {
        f"{each.name}{each.specifier}{f'; {each.marker}' if each.marker else ''}"
        for name in built
        for each in installed[name].requirements()
        if each.name in borrowed and not each.is_for_an_extra and installed[name].installer() == "pip"
    }
    if not wanted or not (pip := installers.PIP.program()):
        return 0
    return run_installer([*pip, "install", *sorted(wanted)], os.environ | {"PIP_PYTHON": sys.executable})[0]


def missed_in(output: str) -> Iterator[str]:
    """The names of parts, and of tools."""
    by_stem = {
        part.linux[0].removeprefix("lib").partition(".so")[0].lower(): part.name
        for part in PARTS.values()
        if part.is_library
    }
    for header in re.findall(_HEADER, output):
        own = {
            "cuda_profiler_api.h": PROFILER,
            "cudaProfiler.h": PROFILER,
            "nvrtc.h": "nvrtc",
            "nvJitLink.h": "nvjitlink",
        }
        if (name := own.get(header) or library_of_header(header)) and name not in WITH_NVCC:
            yield name
    for names in re.findall(_LIBRARY, output):
        if (name := by_stem.get("".join(names).lower())) and name not in WITH_NVCC:
            yield name
    if re.search(_NO_CMAKE, output):
        yield CMAKE.name
