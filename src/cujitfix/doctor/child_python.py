"""Starts a Python that can import this cujitfix, whether or not it has one, and adds nothing to its sys.path."""

import os
import sys
from importlib.util import find_spec

_SOURCE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_OWN = dict.fromkeys(("cujitfix", "cujitfix_hook", "_cujitfix_command"), _SOURCE)
# The commands need these. They are pure Python, so any version of Python can borrow them.
_DEPENDENCIES = ("filelock", "packaging")
_FINDER = """
from importlib.machinery import PathFinder
class Finder:
    def __init__(self, folders):
        self.folders = folders
    def find_spec(self, name, path=None, target=None):
        return PathFinder.find_spec(name, [self.folders[name]]) if name in self.folders else None
"""


def _dependencies() -> dict[str, str]:
    specs = {name: find_spec(name) for name in _DEPENDENCIES}
    return {name: os.path.dirname(os.path.dirname(spec.origin)) for name, spec in specs.items() if spec and spec.origin}


def python_command(code: str, python: str | None = None, dependencies: bool = True) -> list[str]:
    """Runs `code` under another `python`, or else under this one with this process's sys.path."""
    path = "sys.path[:] = [entry for entry in sys.path if entry]"  # -c adds the current folder
    lines = [
        "import sys",
        path if python else f"sys.path[:] = {[entry for entry in sys.path if isinstance(entry, str)]!a}",
        _FINDER,
        f"sys.meta_path.insert(0, Finder({_OWN!a}))",
        f"sys.meta_path.append(Finder({_dependencies() if dependencies else {}!a}))",
        code,
    ]
    return [python or sys.executable, *(["-B"] if sys.dont_write_bytecode else []), "-c", "\n".join(lines)]
