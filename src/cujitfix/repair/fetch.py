"""Has the user's own pip or uv unpack one wheel, so that their index, proxy and certificates apply."""

import collections
import os
import shutil
import subprocess
import sys

from cujitfix.catalog.packages import Package
from cujitfix.repair import installer
from cujitfix.store.writing import failure

_DISK_FULL = ("no space left", "not enough space", "disk quota", "file too large")
_UNREACHABLE = ("connection", "failed to fetch", "timed out", "name resolution", "dns error", "certificate", "proxy")


def _command(package: Package, target: str, wheels: str | None) -> list[str]:
    common = ["--target", target, "--no-deps", "--only-binary", ":all:"]
    common += ["--no-index", "--find-links", os.path.abspath(wheels)] if wheels else []
    uv = shutil.which("uv") or shutil.which("uv", path=os.path.dirname(sys.executable)) or os.environ.get("UV")
    if uv and installer.installer() == installer.UV:
        # Copies, because the store changes its files' permissions, and links would change them in uv's cache too.
        return [uv, "pip", "install", "--python", sys.executable, "--link-mode", "copy", *common, package.requirement]
    common += ["--no-user", "--no-compile", "--no-input", "--disable-pip-version-check", "--no-warn-conflicts"]
    if installer.has_pip():
        return [sys.executable, "-m", "pip", "install", *common, package.requirement]
    if pip := shutil.which("pip3") or shutil.which("pip"):
        return [pip, "install", *common, package.requirement]  # these wheels suit any Python
    raise failure(
        "fetch-failed", "Neither pip nor uv was found.", "Install pip (python -m ensurepip), or put uv on PATH."
    )


def fetch(package: Package, staging: str, wheels: str | None) -> str:
    """Unpack into a new folder under `staging`, showing the installer's progress, and give that folder."""
    target, scratch = os.path.join(staging, "unpacked"), os.path.join(staging, "tmp")
    os.mkdir(scratch)
    environment = os.environ | {
        "CUJITFIX_DISABLE": "1",
        "TMPDIR": scratch,  # swept with the staging folder, even after a kill
        # Constraints guard the environment, which this leaves alone.
        "PIP_CONSTRAINT": os.devnull,
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_ROOT_USER_ACTION": "ignore",
    }
    environment.pop("UV_CONSTRAINT", None)
    said: collections.deque[str] = collections.deque(maxlen=200)
    command = _command(package, target, wheels)
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        for line in process.stderr or ():
            said.append(line.lower())
            print(line, end="", file=sys.stderr, flush=True)
    if process.returncode == 0:
        return target
    text, what = "".join(said), f"{package.requirement} could not be fetched"
    if any(sign in text for sign in _DISK_FULL):
        raise failure(
            "fetch-failed", f"{what}: the disk is full.", "Free some space, or set CUJITFIX_HOME to another disk."
        )
    if wheels:
        raise failure(
            "fetch-failed", f"{what} from {wheels}.", "Put that wheel there. `cujitfix fix --dry-run` shows how."
        )
    if any(sign in text for sign in _UNREACHABLE):
        fix = "Check the network and your pip or uv settings, or bring the wheels in a folder and pass --wheels DIR."
        raise failure("fetch-failed", f"{what}: the package index cannot be reached.", fix)
    raise failure(
        "fetch-failed", f"{what}: the installer ended with status {process.returncode}.", "See its messages above."
    )
