"""The user's installers: which one makes a change, and the commands that each takes."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from cujitfix.remedies import ChangePackages, Rebuild
from cujitfix.system import distributions
from cujitfix.system.common import names_in, read_text
from cujitfix.system.distributions import Distribution, Requirement

Command = list[str]
_CONDA_RECORDS = os.path.join(sys.prefix, "conda-meta")
_FETCHED = "cujitfix-wheels"  # where a printed line keeps what it is about to install
_ONE_WHEEL = ["--no-deps", "--only-binary", ":all:"]


class WheelInstaller:
    """What pip and uv share."""

    prefix: Command  # as the user types it
    without_asking: Command
    by_force: str
    index_option: str
    fetching: tuple[str, str]  # is followed by a folder

    def index_of(self, change: ChangePackages) -> Command:
        return [self.index_option, change.index_url] if change.index_url else []

    def _from_fetched(self, change: ChangePackages) -> Command:
        return ["--no-index", "--find-links", _FETCHED]

    def remove(self, names: Sequence[str]) -> Command:
        return [*self.prefix, "uninstall", *self.without_asking, *names]

    def fetch(self, change: ChangePackages) -> Command:
        no_deps = [] if change.install else ["--no-deps"]
        return [
            *self.prefix,
            *self.fetching,
            _FETCHED,
            *no_deps,
            *change.install,
            *change.reinstall,
            *self.index_of(change),
        ]

    def install(self, change: ChangePackages, is_fetched: bool = False) -> list[Command]:
        index = self._from_fetched(change) if is_fetched else self.index_of(change)
        commands = [[*self.prefix, "install", *change.install, *index]] if change.install else []
        if change.reinstall:
            commands.append([*self.prefix, "install", self.by_force, "--no-deps", *change.reinstall, *index])
        return commands

    def unpack(self, target: str) -> Command | None:
        """The start of a command that puts one wheel's files in a folder. None if this installer is not here."""
        raise NotImplementedError


class Pip(WheelInstaller):
    prefix, without_asking, by_force = ["python", "-m", "pip"], ["-y"], "--force-reinstall"
    index_option = "--index-url"
    fetching = ("download", "-d")

    def program(self) -> Command:
        """This Python's, or else another's. Empty if there is none."""
        other = shutil.which("pip3") or shutil.which("pip")
        return [sys.executable, "-m", "pip"] if find_spec("pip") else [other] if other else []

    def unpack(self, target: str) -> Command | None:
        program = self.program()  # NVIDIA's wheels suit any Python
        options = ["--no-user", "--no-compile", "--no-input", "--disable-pip-version-check", "--no-warn-conflicts"]
        options += ["--prefix=", *([] if os.name == "nt" else ["--root=/"])]  # against those in pip.conf
        return [*program, "install", "--target", target, *_ONE_WHEEL, *options] if program else None


class Uv(WheelInstaller):
    prefix, without_asking, by_force = ["uv", "pip"], [], "--reinstall"
    index_option = "--index"  # its --index-url gives way to every index in its settings
    fetching = ("install", "--target")  # it has no download, but this fills its cache

    def _from_fetched(self, change: ChangePackages) -> Command:
        return ["--offline", *self.index_of(change)]

    def program(self) -> str | None:
        beside = shutil.which("uv", path=os.path.dirname(sys.executable))
        return shutil.which("uv") or beside or shutil.which(os.environ.get("UV", "uv"))

    def unpack(self, target: str) -> Command | None:
        # Copies, because the store changes its files' permissions, and links would change them in uv's cache too.
        options = ["--python", sys.executable, "--link-mode", "copy", "--target", target, *_ONE_WHEEL]
        return [uv, "pip", "install", *options] if (uv := self.program()) else None


class Conda:
    """Or mamba or micromamba, which take the same commands."""

    _NAMES = ("conda", "mamba", "micromamba")

    def program(self) -> str | None:
        """The quickest that is here."""
        # In a shell that has been set up for them they are functions, and these variables name the programs.
        named = filter(None, (os.environ.get(name) for name in ("MAMBA_EXE", "CONDA_EXE")))
        return next(filter(None, map(shutil.which, (*reversed(self._NAMES), *named))), None)

    def _typed(self) -> str:
        return next((name for name in self._NAMES if shutil.which(name)), "conda")

    def _package_of(self, distribution: Distribution) -> str:
        """conda's name for it, as "cupy-core" is for "cupy"."""
        folder = f"/{os.path.basename(distribution.metadata)}/"
        for name in names_in(_CONDA_RECORDS):
            if f"-{distribution.version}-" in name and folder in (
                record := read_text(_CONDA_RECORDS, name, limit=1 << 26)
            ):
                return str(json.loads(record)["name"])
        return distribution.name

    def remove(self, names: Sequence[str]) -> Command:
        installed = distributions.installed()
        return [self._typed(), "remove", *(self._package_of(installed[name]) for name in names)]

    def fetch(self, change: ChangePackages) -> Command:
        return [*self.install(change)[0], "--download-only"]

    def install(self, change: ChangePackages, is_fetched: bool = False) -> list[Command]:
        by_force = ["--force-reinstall"] if change.reinstall else []
        return [[self._typed(), "install", "-c", "conda-forge", *by_force, *change.conda]]

    def create(self, prefix: str, specs: Sequence[str]) -> Command | None:
        options = ["--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"]
        return [conda, "create", *options, *specs] if (conda := self.program()) else None


PIP, UV, CONDA = Pip(), Uv(), Conda()
Installer = Pip | Uv | Conda


def is_conda_environment() -> bool:
    return os.path.isdir(_CONDA_RECORDS)


def for_wheels(owner: Distribution | None = None) -> Pip | Uv:
    """The one that installed `owner`, or else the one that made this environment."""
    installed_by = owner.installer() if owner else ""
    made_by_uv = "\nuv =" in "\n" + read_text(sys.prefix, "pyvenv.cfg")
    return UV if installed_by == "uv" or (made_by_uv and installed_by != "pip") or not find_spec("pip") else PIP


def _owner_of(distribution: Distribution) -> Installer:
    return CONDA if distribution.installer() == "conda" else for_wheels(distribution)


def installer_for(change: ChangePackages) -> Installer:
    """The owner's. Without one, conda only if it manages this environment's CUDA: many install just Python with it."""
    owner = distributions.installed().get(change.owner)
    if owner and owner.installer():
        is_condas = _owner_of(owner) is CONDA
    else:
        is_condas = any(name.startswith(("cuda-", "libnvjitlink")) for name in names_in(_CONDA_RECORDS))
    return CONDA if is_condas and change.conda else for_wheels(owner)


def commands_for(change: ChangePackages) -> list[Command]:
    """Each package is removed by the installer that owns it. conda replaces its own as it installs.

    Nothing is removed before what replaces it has been fetched.
    """
    installer, installed = installer_for(change), distributions.installed()
    leaving: dict[Installer, list[str]] = {}
    for name in change.remove:
        is_condas = name in installed and _owner_of(installed[name]) is CONDA
        remover = CONDA if is_condas else for_wheels(installed.get(name)) if installer is CONDA else installer
        if not (remover is installer is CONDA):
            leaving.setdefault(remover, []).append(name)
    if installer is CONDA and leaving:  # what was removed had overwritten conda's files
        change = change._replace(reinstall=change.install)
    removals = [remover.remove(names) for remover, names in leaving.items()]
    if removals and (change.install or change.reinstall):
        return [installer.fetch(change), *removals, *installer.install(change, is_fetched=True)]
    return [*removals, *installer.install(change)]


def command_to_rebuild(rebuild: Rebuild) -> Command:
    """Against the installed packages, and with no wheel that was built before."""
    name = Requirement.parse(rebuild.requirement).name
    installer = for_wheels(distributions.installed().get(name))
    fresh = ["--no-build-isolation", "--no-cache-dir", "--no-binary", name]
    return [*installer.install(ChangePackages(reinstall=rebuild.source or (rebuild.requirement,)))[0], *fresh]
