"""The commands that install what comes from the system, for this system and this Python."""

import getpass
import os
import platform
import re
import shutil
import sys

from cujitfix.remedies import (
    COMPILER,
    DRIVER,
    LIBRARIES,
    LIBSTDCXX,
    PYTHON_HEADERS,
    THIS_USER,
    AsRoot,
    ChangePackages,
    InstallSystemPackage,
)
from cujitfix.repair.installers import CONDA, Command, is_conda_environment
from cujitfix.system.common import read_text

# A system's package manager, its words for installing, and its names for what may be missing.
_MANAGERS = {
    "apt-get": (["install", "-y"], {PYTHON_HEADERS: "python{}.{}-dev", COMPILER: "build-essential"}),
    "dnf": (["install", "-y"], {PYTHON_HEADERS: "python{}.{}-devel", COMPILER: "gcc gcc-c++"}),
    "zypper": (["install", "-y"], {PYTHON_HEADERS: "python{}{}-devel", COMPILER: "gcc gcc-c++"}),
    "pacman": (["-S", "--noconfirm"], {PYTHON_HEADERS: "python", COMPILER: "gcc"}),
}

# Debian names a library's package after its soname, but for these.
_DEBIANS = {
    "libav": "ffmpeg",
    "libsw": "ffmpeg",
    "libglib-2.0": "libglib2.0-0",
    "libgthread-2.0": "libglib2.0-0",
    "libmpi": "libopenmpi-dev",
    "libz.": "zlib1g",
}
_VISUAL_CXX = ("msvcp", "vcruntime", "vcomp", "concrt")


def _providing(manager: str, soname: str) -> str | None:
    if manager != "apt-get":
        return None if manager == "pacman" else f"{soname}()(64bit)"
    stem, _, number = soname.lower().replace("_", "-").partition(".so")
    usual = stem + "-" * bool(number and stem[-1].isdigit()) + re.sub(r"^\.", "", number)
    return next((name for start, name in _DEBIANS.items() if soname.startswith(start)), usual)


def _this_python_again(base: str) -> list[Command]:
    if is_conda_environment():
        return CONDA.install(ChangePackages(reinstall=("python",), conda=("python={}.{}".format(*sys.version_info),)))
    if os.path.basename(base).startswith("cpython-"):
        return [["uv", "python", "install", "--reinstall", platform.python_version()]]
    return [["pyenv", "install", "--force", os.path.basename(base)]] if "pyenv" in os.path.dirname(base) else []


def commands_as_root(remedy: AsRoot) -> list[Command]:
    sudo = ["sudo"] if sys.platform != "win32" and (remedy.on_host or os.geteuid()) else []
    return [[*sudo, *(getpass.getuser() if word == THIS_USER else word for word in words)] for words in remedy.commands]


def _driver(series: str) -> tuple[tuple[str, ...], ...]:
    """Only where the system's own repositories have it."""
    system = dict(line.partition("=")[::2] for line in read_text("/etc/os-release").splitlines())
    kinds = f"{system.get('ID', '')} {system.get('ID_LIKE', '')}"
    if "ubuntu" in kinds:
        return (("apt-get", "install", f"libnvidia-compute-{series}") if series else ("ubuntu-drivers", "install"),)
    if "debian" in kinds:
        return (("apt-get", "install", *(("libcuda1",) if series else ("linux-headers-generic", "nvidia-driver"))),)
    return (("pacman", "-S", "nvidia-utils" if series else "nvidia-open"),) if "arch" in kinds else ()


def commands_to_install(package: InstallSystemPackage) -> list[Command]:
    """None if they are not known for this Python or system."""
    what = package.what
    if what == PYTHON_HEADERS and (base := os.path.realpath(sys.base_prefix)) != "/usr":
        return _this_python_again(base)  # the system's package would serve another Python
    if sys.platform == "win32":
        is_runtime = any(name.lower().startswith(_VISUAL_CXX) for name in package.sonames)
        return [["winget", "install", "Microsoft.VCRedist.2015+.x64"]] if is_runtime else []
    if what == DRIVER:
        return commands_as_root(AsRoot("", _driver(package.series))) if package.is_for_this_machine else []
    if what == LIBSTDCXX:  # a system has only the one of its own release
        newer = ChangePackages(conda=(f"libstdcxx-ng>={package.oldest_gcc}",))
        return CONDA.install(newer) if is_conda_environment() else []
    if what == COMPILER and is_conda_environment():
        return CONDA.install(ChangePackages(conda=tuple(f"{name}<{package.newest_gcc + 1}" for name in ("gcc", "gxx"))))
    manager = next((name for name in _MANAGERS if shutil.which(name, path="/usr/bin:/bin")), None)
    if manager is None:
        return []
    verb, known = _MANAGERS[manager]
    names = known.get(what, "").format(*sys.version_info).split()
    if what == LIBRARIES:
        names = list(dict.fromkeys(filter(None, (_providing(manager, soname) for soname in package.sonames))))
    if not names:
        return []
    program = ["sudo", manager] if os.geteuid() else [manager]
    refresh = [[*program, "update"]] if manager == "apt-get" else []  # images are saved without package lists
    return [*refresh, [*program, *verb, *names]]
