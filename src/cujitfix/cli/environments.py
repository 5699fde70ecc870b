"""Chooses the environment that a command works on, and runs the command there with this cujitfix."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from importlib import util
from typing import NamedTuple

from cujitfix.doctor.child_python import python_command
from cujitfix.doctor.spelling import quote_path
from cujitfix.system import host

_OLDEST = (3, 10)
_INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")
_ANSWER_SECONDS = 30


class Target(NamedTuple):
    python: str
    chosen_by: str


class UnusablePython(Exception):
    """Its argument says why."""


def _tool() -> str | None:
    """The program that made this environment for cujitfix alone, if one did."""
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        return "pipx"
    in_cache = os.path.basename(os.path.dirname(os.path.realpath(sys.prefix))).startswith("archive-v")
    return "uvx" if in_cache or os.path.exists(os.path.join(sys.prefix, "uv-receipt.toml")) else None


def _is_own(folder: str) -> bool:
    return os.path.realpath(folder) == os.path.realpath(sysconfig.get_path("scripts"))


def readers_path() -> str:
    """PATH as the reader's shell has it: uvx puts its own environment in front."""
    folders = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return os.pathsep.join(folder for folder in folders if not (_tool() and _is_own(folder)))


def _interpreter_in(folder: str) -> str | None:
    paths = (os.path.abspath(os.path.join(folder, name)) for name in _INTERPRETERS)
    return next(filter(os.path.isfile, paths), None)


def _named(given: str) -> str:
    path = os.path.expanduser(given)
    if os.path.isdir(path):
        if python := _interpreter_in(path):
            return python
        raise UnusablePython(f"the folder {given!r} holds no Python (such as bin/python)")
    # Links are not followed: a virtual environment's Python is a link to another.
    if python := shutil.which(path, path=readers_path()):
        return os.path.abspath(python)
    raise UnusablePython(f"{given!r} {'cannot be run' if os.path.exists(path) else 'does not exist'}")


def _active() -> Target | None:
    folders = [(os.environ.get(name), name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    if os.environ.get("CONDA_DEFAULT_ENV") == "base":  # conda activates that in every shell
        folders.insert(1, (".venv", "the .venv here"))
    for folder, chosen_by in [*folders, (".venv", "the .venv here")]:
        if folder and (python := _interpreter_in(folder)) and not _is_own(os.path.dirname(python)):
            return Target(python, chosen_by)
    found = shutil.which("python", path=readers_path()) or shutil.which("python3", path=readers_path())
    return Target(os.path.abspath(found), "the python on PATH") if found else None


def choose(arguments: argparse.Namespace) -> Target | None:
    """None for this environment. Raises UnusablePython."""
    if arguments.python is not None:
        return Target(_named(arguments.python), "--python")
    if not _tool():
        return None
    if target := _active():
        return target
    raise UnusablePython("no environment is active, and there is no python on PATH. Name one with --python")


def _check_version(python: str) -> None:
    command = [python, "-E", "-S", "-B", "-c", "import sys; print('python %d %d' % sys.version_info[:2])"]
    try:
        answer = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_SECONDS)
        word, major, minor = answer.stdout.split()
        version = int(major), int(minor)
    except OSError as error:
        raise UnusablePython(f"{python!r} cannot be run ({error.strerror})") from None
    except (ValueError, subprocess.TimeoutExpired):
        word = b""
    if word != b"python":
        raise UnusablePython(f"{python!r} does not answer as a Python")
    if version < _OLDEST:
        raise UnusablePython(
            "{!r} is Python {}.{}, and cujitfix needs {}.{} or later".format(python, *version, *_OLDEST)
        )


def _source() -> str | None:
    """Where this cujitfix was installed from, unless that was an index."""
    from importlib import metadata

    try:
        origin = json.loads(metadata.distribution("cujitfix").read_text("direct_url.json") or "null")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    if origin and (repository := origin.get("vcs_info")):
        return f"{repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    return str(origin["url"]) if origin else None


def _launcher() -> str:
    """The words that start this cujitfix in the reader's shell."""
    found = shutil.which("cujitfix", path=readers_path())
    if found and _is_own(os.path.dirname(os.path.realpath(found))):
        return "cujitfix"
    if tool := _tool():
        words, option = (["uvx"], "--from") if tool == "uvx" else (["pipx", "run"], "--spec")
        return host.quote_command([*words, *([option, source] if (source := _source()) else []), "cujitfix"])
    return f"{quote_path(sys.executable, is_program=True)} -m cujitfix"


def _offer_installers(environment: dict[str, str], folder: str) -> None:
    """`fix` looks for uv in UV and for pip on PATH, if the other environment has neither."""
    scripts = sysconfig.get_path("scripts")
    if uv := shutil.which("uv", path=scripts):
        environment.setdefault("UV", uv)
    if util.find_spec("pip") is None:
        return
    # A folder of its own, since this environment's other programs, such as an nvcc, must stay out of sight.
    if sys.platform != "win32":
        with open(os.open(os.path.join(folder, "pip"), os.O_WRONLY | os.O_CREAT, 0o700), "w") as file:
            file.write(f'#!/bin/sh\nexec {host.quote_command([sys.executable])} -m pip "$@"\n')
    elif pip := shutil.which("pip", path=scripts):
        shutil.copy(pip, folder)
    environment["PATH"] += os.pathsep + folder


def run_in(target: Target, argv: Sequence[str], fetches: bool) -> int:
    """Raises UnusablePython."""
    _check_version(target.python)
    caller = {"launcher": _launcher(), "chosen_by": target.chosen_by}
    code = f"import _cujitfix_command, cujitfix.cli as cli; sys.exit(cli.main({list(argv)!a}, {caller!a}))"
    environment = os.environ | {"PATH": readers_path(), "PYTHONDONTWRITEBYTECODE": "1"}

    def wait() -> int:
        with subprocess.Popen(python_command(code, target.python), env=environment) as child:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the child gets it from the terminal too, and tidies up
            signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        return child.returncode if child.returncode >= 0 else 128 - child.returncode

    if not fetches:
        return wait()
    with tempfile.TemporaryDirectory(prefix="cujitfix-") as folder:
        _offer_installers(environment, folder)
        return wait()
