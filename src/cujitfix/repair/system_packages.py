"""The commands that install what comes from the system, for this system and this Python."""

import os
import platform
import shutil
import sys

from cujitfix.remedies import COMPILER, PYTHON_HEADERS, ChangePackages, InstallSystemPackage
from cujitfix.repair.installers import CONDA, Command, is_conda_environment

# A system's package manager, its words for installing, and its names for what may be missing.
_MANAGERS = {
    "apt-get": (["install", "-y"], {PYTHON_HEADERS: "python{}.{}-dev", COMPILER: "build-essential"}),
    "dnf": (["install", "-y"], {PYTHON_HEADERS: "python{}.{}-devel", COMPILER: "gcc gcc-c++"}),
    "zypper": (["install", "-y"], {PYTHON_HEADERS: "python{}{}-devel", COMPILER: "gcc gcc-c++"}),
    "pacman": (["-S", "--noconfirm"], {PYTHON_HEADERS: "python", COMPILER: "gcc"}),
}


def _this_python_again(base: str) -> list[Command]:
    if is_conda_environment():
        return CONDA.install(ChangePackages(reinstall=("python",), conda=("python={}.{}".format(*sys.version_info),)))
    if os.path.basename(base).startswith("cpython-"):
        return [["uv", "python", "install", "--reinstall", platform.python_version()]]
    return [["pyenv", "install", "--force", os.path.basename(base)]] if "pyenv" in os.path.dirname(base) else []


def commands_to_install(package: InstallSystemPackage) -> list[Command]:
    """None if they are not known for this Python or system."""
    what = package.what
    if what == PYTHON_HEADERS and (base := os.path.realpath(sys.base_prefix)) != "/usr":
        return _this_python_again(base)  # the system's package would serve another Python
    if sys.platform == "win32":
        return []
    if what == COMPILER and is_conda_environment():
        return CONDA.install(ChangePackages(conda=tuple(f"{name}<{package.newest_gcc + 1}" for name in ("gcc", "gxx"))))
    manager = next((name for name in _MANAGERS if shutil.which(name, path="/usr/bin:/bin")), None)
    if manager is None or what not in _MANAGERS[manager][1]:
        return []
    verb, names = _MANAGERS[manager]
    program = ["sudo", manager] if os.geteuid() else [manager]
    refresh = [[*program, "update"]] if manager == "apt-get" else []  # images are saved without package lists
    return [*refresh, [*program, *verb, *names[what].format(*sys.version_info).split()]]
