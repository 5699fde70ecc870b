"""`cujitfix run`: becomes the command, with cli/startup on its PYTHONPATH."""

import argparse
import os
import sys
from collections.abc import Mapping

from cujitfix.cli.environments import readers_path
from cujitfix.cli.output import say

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def _with_startup(environment: Mapping[str, str]) -> dict[str, str]:
    path = environment.get("PYTHONPATH")
    if not path:
        path = _STARTUP + os.sep  # the separator at its end tells sitecustomize.py that it stands for an empty value
    elif path.partition(os.pathsep)[0].rstrip(os.sep) != _STARTUP:
        path = _STARTUP + os.pathsep + path
    without_uvx = {"PATH": readers_path()} if "PATH" in environment else {}
    return {**environment, **without_uvx, "PYTHONPATH": path}


def run(arguments: argparse.Namespace) -> int:
    try:
        if sys.platform == "win32":
            from cujitfix.cli.transcript import run_and_explain

            return run_and_explain(arguments.command, _with_startup(os.environ))
        else:
            from cujitfix.system.linux_exec import become, starting_environment

            become(arguments.command, _with_startup(starting_environment()))
    except OSError as error:
        if sys.stderr:
            say(f"cujitfix run: {arguments.command[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
