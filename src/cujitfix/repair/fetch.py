"""Has the user's own pip or uv unpack one wheel, so that their index, proxy and certificates apply."""

import collections
import os
import re
import shutil
import subprocess
import sys
from typing import Any

from cujitfix.errors import CujitError
from cujitfix.repair import installer
from cujitfix.store.writing import failure, unpacked_version

_DISK_FULL = ("no space left", "not enough space", "disk quota", "file too large")
_UNREACHABLE = ("connection", "failed to fetch", "timed out", "name resolution", "dns error", "certificate", "proxy")
# These say where the user's own installs go and what they hold, and this install is not theirs.
_NOT_FOR_US = """
    PIP_DRY_RUN PIP_EDITABLE PIP_PREFIX PIP_PYTHON PIP_REQUIREMENT PIP_ROOT PIP_TARGET PIP_USER
    UV_CONSTRAINT UV_EXCLUDE UV_OVERRIDE
""".split()
# A policy is kept to. Each has its setting's name, and what the installer says when it forbids a fetch.
_POLICIES = {
    "require-hashes": r"require-hashes",
    "offline": r"network (connectivity|was) (is )?disabled",
    "exclude-newer": r"exclude.newer|filtered by `?exclude",
    "no-index": r"index lookups were disabled|ignoring indexes",
}


def _uv() -> str | None:
    uv = (
        shutil.which("uv")
        or shutil.which("uv", path=os.path.dirname(sys.executable))
        or shutil.which(os.environ.get("UV", "uv"))
    )
    return uv if installer.installer() == installer.UV else None


def _command(requirement: str, target: str, wheels: str | None) -> list[str]:
    common = ["--target", target, "--no-deps", "--only-binary", ":all:"]
    common += ["--no-index", "--find-links", os.path.abspath(wheels)] if wheels else []
    if uv := _uv():
        # Copies, because the store changes its files' permissions, and links would change them in uv's cache too.
        return [uv, "pip", "install", "--python", sys.executable, "--link-mode", "copy", *common, requirement]
    common += ["--no-user", "--no-compile", "--no-input", "--disable-pip-version-check", "--no-warn-conflicts"]
    common += ["--prefix=", *([] if os.name == "nt" else ["--root=/"])]  # against those in pip.conf
    if installer.has_pip():
        return [sys.executable, "-m", "pip", "install", *common, requirement]
    if pip := shutil.which("pip3") or shutil.which("pip"):
        return [pip, "install", *common, requirement]  # these wheels suit any Python
    raise failure(
        "fetch-failed", "Neither pip nor uv was found.", "Install pip (python -m ensurepip), or put uv on PATH."
    )


def start(command: list[str], **options: Any) -> "subprocess.Popen[str]":
    """Starts an installer. One that is left over from a deleted Python is found on PATH, and cannot start."""
    try:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
    except OSError as error:
        summary = f"Nothing could be fetched: {command[0]} does not start ({error.strerror or error})."
        raise failure("fetch-failed", summary, "Reinstall that program, or take it off PATH.") from None


def _install(command: list[str], scratch: str, folder: str | None = None) -> tuple[int, str]:
    """Its status, and the last of what it said, in lower case."""
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_FOR_US} | {
        "CUJITFIX_DISABLE": "1",
        "TMPDIR": scratch,  # swept with the staging folder, even after a kill
        "PIP_CONSTRAINT": os.devnull,
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_ROOT_USER_ACTION": "ignore",
    }
    said: collections.deque[str] = collections.deque(maxlen=200)
    with start(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        for line in process.stderr or ():
            said.append(line.lower())
            print(line, end="", file=sys.stderr, flush=True)
    return process.returncode, " ".join("".join(said).split())


def _policy(said: str, wheels: str | None) -> str | None:
    stated = (
        name for name, words in _POLICIES.items() if re.search(words, said) and not (wheels and name == "no-index")
    )
    has_no_index = not wheels and os.environ.get("PIP_NO_INDEX", "0").lower() not in ("0", "false", "no", "off", "")
    return next(stated, "no-index" if has_no_index else None)


def _failure(requirement: str, status: int, said: str, wheels: str | None) -> CujitError:
    if any(sign in said for sign in _DISK_FULL):
        why, fix = ": the disk is full", "Free some space, or set CUJITFIX_HOME to another disk."
    elif policy := _policy(said, wheels):
        why = f": your installer's {policy} setting forbids it"
        fix = "Lift that setting for this one command, or install the wheel into the environment in your usual way."
    elif wheels:
        why, fix = f" from {wheels}", "Put that wheel there. `cujitfix fix --dry-run` shows how."
    elif any(sign in said for sign in _UNREACHABLE):
        why = ": the package index cannot be reached"
        fix = "Check the network and your pip or uv settings, or bring the wheels in a folder and pass --wheels DIR."
    else:
        why, fix = f": the installer ended with status {status}", "See its messages above."
    return failure("fetch-failed", f"{requirement} could not be fetched{why}.", fix)


def fetch(requirement: str, staging: str, wheels: str | None) -> str:
    """Unpack into a new folder under `staging`, showing the installer's progress, and give that folder."""
    target, scratch = os.path.join(staging, "unpacked"), os.path.join(staging, "tmp")
    os.mkdir(scratch)
    command = _command(requirement, target, wheels)
    status, said = _install(command, scratch)
    was_redirected = "unsatisfiable" in said if status else not unpacked_version(target, requirement)
    if was_redirected and _uv() and not _policy(said, wheels):
        # uv takes a project's overrides and constraints along with its index, and has no flag to part them.
        shutil.rmtree(target, ignore_errors=True)
        status, said = _install(command, scratch, folder=os.path.abspath(os.sep))
    if status:
        raise _failure(requirement, status, said, wheels)
    return target
