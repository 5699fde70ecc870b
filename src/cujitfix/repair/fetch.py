"""Has the user's own installer fetch into a folder, so that their index, proxy and certificates apply."""

import collections
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from cujitfix.catalog.parts import PARTS
from cujitfix.errors import CujitError
from cujitfix.repair import installers
from cujitfix.store.writing import failure, unpacked_version
from cujitfix.system.distributions import Requirement
from cujitfix.system.redaction import safe_to_paste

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
# pip says these of a scratch folder, and they read as if the environment had changed.
_MISLEADING = ("Installing collected packages", "Successfully installed")
_RATTLER = "py-rattler==0.30.*"
_WITH_RATTLER = """
import asyncio, os, sys
_, folder, prefix, *specs = sys.argv
sys.path.insert(0, folder)
import rattler
async def main():
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = mirror.rstrip("/") + "/conda-forge" if mirror else "conda-forge"
    gateway = rattler.Gateway(cache_dir=prefix + "-index")
    found = await rattler.solve([channel], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(found, prefix, cache_dir=prefix + "-packages", show_progress=False)
try:
    asyncio.run(main())
    status = 0
except Exception as error:
    print(f"{type(error).__name__}: {error}", flush=True)
    status = 1
os._exit(status)  # its threads can crash a Python that shuts down
"""


def run_installer(command: list[str], environment: dict[str, str], folder: str | None = None) -> tuple[int, str]:
    """Shows an installer's output, without secrets. Gives its status, and the last of what it said, in lower case."""
    said: collections.deque[str] = collections.deque(maxlen=200)
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:  # as one does that is left over from a deleted Python
        summary = f"Nothing could be fetched: {command[0]} does not start ({error.strerror or error})."
        raise failure("fetch-failed", summary, "Reinstall that program, or take it off PATH.") from None
    with process:
        for line in process.stdout or ():
            said.append(line.lower())
            if not line.startswith(_MISLEADING):
                print(safe_to_paste(line), end="", file=sys.stderr, flush=True)
    return process.returncode, " ".join("".join(said).split())


def for_wheel_installer(scratch: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _NOT_FOR_US} | {
        "CUJITFIX_DISABLE": "1",
        "TMPDIR": scratch,  # swept with the staging folder, even after a kill
        "PIP_CONSTRAINT": os.devnull,
        "PIP_REQUIRE_VIRTUALENV": "0",
        "PIP_ROOT_USER_ACTION": "ignore",
        "PYTHONUNBUFFERED": "1",
    }


def _policy(said: str, wheels: str | None) -> str | None:
    stated = (
        name for name, words in _POLICIES.items() if re.search(words, said) and not (wheels and name == "no-index")
    )
    has_no_index = not wheels and os.environ.get("PIP_NO_INDEX", "0").lower() not in ("0", "false", "no", "off", "")
    return next(stated, "no-index" if has_no_index else None)


def fetch_failure(requirement: str, status: int, said: str, wheels: str | None) -> CujitError:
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


def _makers_index(requirement: str) -> list[str]:
    name = Requirement.parse(requirement).name
    urls = [part.index_url for part in PARTS.values() if part.index_url and name in part.wheels.values()]
    return ["--extra-index-url", urls[0]] if urls else []


def fetch_wheel(requirement: str, staging: str, wheels: str | None) -> str:
    """Unpack into a new folder under `staging`, and give that folder."""
    target, scratch = os.path.join(staging, "unpacked"), os.path.join(staging, "tmp")
    os.mkdir(scratch)
    by_uv = installers.UV.unpack(target) if installers.for_wheels() is installers.UV else None
    if not (command := by_uv or installers.PIP.unpack(target)):
        fix = "Install pip (python -m ensurepip), or put uv on PATH."
        raise failure("fetch-failed", "Neither pip nor uv was found.", fix)
    source = ["--no-index", "--find-links", os.path.abspath(wheels)] if wheels else _makers_index(requirement)
    command += [*source, requirement]
    status, said = run_installer(command, for_wheel_installer(scratch))
    was_redirected = "unsatisfiable" in said if status else not unpacked_version(target, requirement)
    if was_redirected and by_uv and not _policy(said, wheels):
        # uv takes a project's overrides and constraints along with its index, and has no flag to part them.
        shutil.rmtree(target, ignore_errors=True)
        status, said = run_installer(command, for_wheel_installer(scratch), folder=os.path.abspath(os.sep))
    if status:
        raise fetch_failure(requirement, status, said, wheels)
    return target


def fetch_from_conda(specs: Sequence[str], staging: str) -> str:
    """Create a prefix under `staging`, and give its folder."""
    target = os.path.join(staging, "prefix")
    if not (command := installers.CONDA.create(target, specs)):
        print("Fetching py-rattler, which stands in for conda...", file=sys.stderr, flush=True)
        rattler = fetch_wheel(_RATTLER, staging, wheels=None)
        command = [sys.executable, "-I", "-c", _WITH_RATTLER, rattler, target, *specs]
    # Copies, because the store changes its files' permissions, and links would change them in conda's cache too.
    settings = {"CONDA_ALWAYS_COPY": "true", "MAMBA_ALWAYS_COPY": "true", "CONDA_REGISTER_ENVS": "false"}
    if status := run_installer(command, os.environ | settings | {"CUJITFIX_DISABLE": "1"})[0]:
        summary = f"{specs[0]} could not be fetched from conda-forge: the installer ended with status {status}."
        raise failure("fetch-failed", summary, "See its messages above. CONDA_CHANNEL_ALIAS names a mirror.")
    return target
