"""Has the user's conda, mamba or micromamba fetch what has no wheel, from conda-forge."""

import os
import shutil
from collections.abc import Sequence

from cujitfix.repair.fetch import start
from cujitfix.store.writing import failure
from cujitfix.system import host

_PROGRAMS = ("micromamba", "mamba", "conda")


def program() -> str | None:
    # In a shell that has been set up for them they are functions, and these variables name the programs.
    named = (os.environ.get(name, "") for name in ("MAMBA_EXE", "CONDA_EXE"))
    return next(filter(None, map(shutil.which, (*_PROGRAMS, *filter(None, named)))), None)


def by_hand(specs: Sequence[str]) -> str:
    """What to do where none of them is installed."""
    command = host.quote_command(["conda", "install", "-c", "conda-forge", *specs])
    return (
        "It has no wheel. Install micromamba, mamba or conda, and run that again. Or install NVIDIA's toolkit of that "
        f"release. In a conda environment, this gets it:\n{command}"
    )


def fetch(specs: Sequence[str], staging: str) -> str:
    """Create a prefix under `staging`, showing the program's progress, and give its folder."""
    if not (conda := program()):
        raise failure("fetch-failed", f"{specs[0]} could not be fetched: there is no conda here.", by_hand(specs))
    target = os.path.join(staging, "prefix")
    command = [conda, "create", "--yes", "--prefix", target, "--override-channels", "--channel", "conda-forge", *specs]
    # Copies, because the store changes its files' permissions, and links would change them in conda's cache too.
    settings = {"CONDA_ALWAYS_COPY": "true", "MAMBA_ALWAYS_COPY": "true", "CONDA_REGISTER_ENVS": "false"}
    with start(command, env=os.environ | settings) as process:
        status = process.wait()
    if status:
        summary = f"{specs[0]} could not be fetched: {os.path.basename(conda)} ended with status {status}."
        raise failure("fetch-failed", summary, "See its messages above.")
    return target
