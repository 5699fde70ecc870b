"""Lines to paste, for what only the user can do: change a package's build, or install a system package."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from importlib import metadata

from cujitfix.catalog.families import Build, Family
from cujitfix.releases import RELEASES, Version
from cujitfix.repair import installer
from cujitfix.system import host

PYTHON_HEADERS, COMPILER = "python-headers", "compiler"
# A system's package manager, its words for installing, and its names for what may be missing.
_MANAGERS = {
    "apt-get": (["install", "-y"], {PYTHON_HEADERS: "python{}.{}-dev", COMPILER: "build-essential"}),
    "dnf": (["install", "-y"], {PYTHON_HEADERS: "python{}.{}-devel", COMPILER: "gcc gcc-c++"}),
    "zypper": (["install", "-y"], {PYTHON_HEADERS: "python{}{}-devel", COMPILER: "gcc gcc-c++"}),
    "pacman": (["-S", "--noconfirm"], {PYTHON_HEADERS: "python", COMPILER: "gcc"}),
}
_WHEEL_OF_A_MAJOR = re.compile(r"(nvidia-.+)-cu(\d\d)")


def _one_line(*commands: Sequence[str]) -> str:
    # Windows PowerShell has no &&.
    return ("; " if sys.platform == "win32" else " && ").join(host.quote_command(list(words)) for words in commands)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _installed() -> dict[str, metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions():
        try:
            found.setdefault(_normal(distribution.metadata["Name"]), distribution)
        except (OSError, ValueError, KeyError, TypeError):
            continue  # damaged metadata
    return found


def _tool(distribution: metadata.Distribution) -> str:
    """The installer that owns a package. In a conda environment that is often pip."""
    owner = (distribution.read_text("INSTALLER") or "").strip()
    if owner in (installer.CONDA, installer.UV):
        return owner
    return installer.PIP if installer.has_pip() else installer.UV


def _pip(tool: str, verb: str, *words: str) -> list[str]:
    if tool == installer.UV:
        return ["uv", "pip", verb, *words]
    return ["python", "-m", "pip", verb, *(["-y"] if verb == "uninstall" else []), *words]


def _conda(*words: str) -> list[str]:
    program = next((name for name in ("conda", "mamba", "micromamba") if shutil.which(name)), "conda")
    return [program, "install", "-c", "conda-forge", *words]


def _runs_on(build: Build, arch: int, tool: str) -> bool:
    if build.kernels is None or tool == installer.CONDA:  # conda-forge builds for every GPU that a major knows
        return any(release.major == build.major and arch in row.archs for release, row in RELEASES.items())
    processor = "aarch64" if platform.machine().lower() in ("aarch64", "arm64") else "x86_64"
    return any(kernel <= arch and kernel // 10 == arch // 10 for kernel in build.kernels[processor])


def _compiles_for(build: Build, archs: Sequence[int]) -> bool:
    """Kernels for sm_120 run on sm_121, but the NVRTC that comes with them may not know it."""
    return build.minor is None or RELEASES[Version((build.major, build.minor))].archs.issuperset(archs)


def other_build(
    family: Family, driver: int | None, archs: Sequence[int], major: int | None
) -> tuple[Build, str] | None:
    """A build that suits this driver's major and these GPUs, and the line that changes to it.

    `major` is kept if it can be, since the environment's other packages use it.
    """
    installed = _installed()
    members = sorted(name for name in installed if any(fnmatchcase(name, pattern) for pattern in family.members))
    if not members:
        return None
    tool = _tool(installed[members[0]])
    fitting = [
        build
        for build in family.builds
        if build.major <= (driver or build.major) and all(_runs_on(build, arch, tool) for arch in archs)
    ]
    if not fitting:
        return None
    build = min(fitting, key=lambda build: (not _compiles_for(build, archs), build.major != major))
    if tool == installer.CONDA:
        release = max(release for release in RELEASES if release.major == build.major)
        # Within the newest major, the solver picks a release that the package was built for.
        cuda = build.major if release == max(RELEASES) else release
        return build, _one_line(_conda(family.conda, f"cuda-version={cuda}"))
    wanted = list(build.install)
    version = installed[members[0]].version.partition("+")[0]
    if build.versions and build.versions[0] <= (Version.parse(version) or ())[:2] <= build.versions[1]:
        wanted[0] += f"=={version}"
    companions = [name for name in family.companions if name in installed]
    leaving = [*members, *companions]
    # The old build's NVIDIA wheels share files with the new one's, so they go first, unless others need them.
    needed = _required(installed, (name for name in installed if name not in leaving and not _is_nvidias(name)))
    leaving += sorted(
        name
        for name in _required(installed, members) - needed
        if (wheel := _WHEEL_OF_A_MAJOR.fullmatch(name)) and int(wheel[2]) != build.major and build.kernels
    )
    index = ["--index-url", build.index_url] if build.index_url else []
    return build, _one_line(_pip(tool, "uninstall", *leaving), _pip(tool, "install", *wanted, *companions, *index))


def _is_nvidias(name: str) -> bool:
    return name.startswith(("nvidia-", "cuda-toolkit"))


def _required(installed: dict[str, metadata.Distribution], roots: Iterable[str]) -> set[str]:
    """NVIDIA's installed wheels that these packages ask for. Extras count: nothing records which were chosen."""
    found: set[str] = set()
    pending = list(roots)
    while pending:
        for line in installed[pending.pop()].requires or ():
            name = _normal(re.split(r"[^\w.-]", line, maxsplit=1)[0])
            if _is_nvidias(name) and name in installed and name not in found:
                found.add(name)
                pending.append(name)
    return found


def remove_leftovers() -> tuple[list[str], str] | None:
    """Wheels that nothing requires, and that share their files with a required one of another major; and the line."""
    installed = _installed()
    needed = _required(installed, (name for name in installed if not _is_nvidias(name)))
    stems = {name: wheel[1] for name in installed if (wheel := _WHEEL_OF_A_MAJOR.fullmatch(name))}
    pairs = [
        (old, kept) for old in stems.keys() - needed for kept in stems.keys() & needed if stems[old] == stems[kept]
    ]
    if not pairs:
        return None
    leftovers, tool = sorted({old for old, _ in pairs}), _tool(installed[pairs[0][0]])
    # Removing one deletes the shared files, so the other is installed again.
    again = sorted({f"{kept}=={installed[kept].version}" for _, kept in pairs})
    force = "--reinstall" if tool == installer.UV else "--force-reinstall"
    return leftovers, _one_line(_pip(tool, "uninstall", *leftovers), _pip(tool, "install", force, "--no-deps", *again))


def host_tool(missing: str) -> str:
    """The line that installs Python's headers or a C compiler. Empty if there is none for this Python or system."""
    version, base = sys.version_info[:2], os.path.realpath(sys.base_prefix)
    if missing == PYTHON_HEADERS and base != "/usr":  # the system's package would serve another Python
        if os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
            return _one_line(_conda("--force-reinstall", "python={}.{}".format(*version)))
        if os.path.basename(base).startswith("cpython-"):
            return _one_line(["uv", "python", "install", "--reinstall", platform.python_version()])
        if "pyenv" in os.path.dirname(base):
            return _one_line(["pyenv", "install", "--force", os.path.basename(base)])
        return ""
    if missing == COMPILER and os.path.isdir(os.path.join(sys.prefix, "conda-meta")) and sys.platform != "win32":
        return _one_line(_conda("gcc", "gxx"))
    manager = next((name for name in _MANAGERS if shutil.which(name, path="/usr/bin:/bin")), None)
    if manager is None or sys.platform == "win32":
        return ""
    verb, names = _MANAGERS[manager]
    program = ["sudo", manager] if os.geteuid() else [manager]
    refresh = [[*program, "update"]] if manager == "apt-get" else []  # images are saved without package lists
    return _one_line(*refresh, [*program, *verb, *names[missing].format(*version).split()])


def unset(variable: str) -> str:
    if sys.platform == "win32":
        return f"Remove-Item Env:{variable}"
    shell = os.path.basename(os.environ.get("SHELL", ""))
    return f"{ {'fish': 'set -e', 'csh': 'unsetenv', 'tcsh': 'unsetenv'}.get(shell, 'unset') } {variable}"
