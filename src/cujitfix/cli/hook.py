"""`cujitfix hook`: files that import `cujitfix_hook` whenever this environment's Python starts."""

import argparse
import os
import site
import sys
import sysconfig
from importlib.machinery import PathFinder
from pathlib import Path

from cujitfix.cli.output import say
from cujitfix.system.folders import write_atomically

# Python reads .pth files in order of name, and an editable install's own must come first.
_PTH, _START = "zz-cujitfix-hook.pth", "zz-cujitfix-hook.start"
# Python complains at every start of a .start file that names a missing module. This one outlives an uninstall.
_MODULE = "_cujitfix_start"
_HEADER = "# cujitfix hook, format 2. `cujitfix hook remove` turns it off, and so does deleting {}.\n"
_IMPORT = "try:\n    import cujitfix_hook\nexcept Exception:\n    pass\n"
_LEND = """\
import sys
class Lender:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in ("cujitfix", "cujitfix_hook", "_cujitfix_command"):
            return sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, [{place!a}])
sys.meta_path.append(Lender)
"""
# PEP 829 phases out code in .pth files, from this Python on.
_HAS_START_FILES = sys.version_info >= (3, 15)


def _folders() -> list[Path]:
    """The environment's own folder, then the user's if this Python reads it."""
    return [Path(sysconfig.get_path("purelib")), *([Path(site.getusersitepackages())] if site.ENABLE_USER_SITE else [])]


def _borrowed_from() -> Path | None:
    """The folder that holds cujitfix, if this environment lacks a cujitfix of its own."""
    for_now = {os.path.abspath(entry) for entry in ("", *os.environ.get("PYTHONPATH", "").split(os.pathsep))}
    lasting = [entry for entry in sys.path if os.path.abspath(entry) not in for_now or Path(entry) in _folders()]
    return None if PathFinder.find_spec("cujitfix_hook", lasting) else Path(os.path.abspath(__file__)).parents[2]


def _is_in_a_cache(place: Path) -> bool:
    # uv and pipx tag their caches. uv also tags each environment, to keep it out of backups.
    return any((folder / "CACHEDIR.TAG").exists() and not (folder / "pyvenv.cfg").exists() for folder in place.parents)


def _contents(borrowed_from: Path | None) -> dict[str, str]:
    """By name, in the order of writing: the one that Python looks for comes last."""
    code = (_LEND.format(place=str(borrowed_from)) if borrowed_from else "") + _IMPORT
    if not _HAS_START_FILES:
        return {_PTH: _HEADER.format("this file") + f"import sys; exec({code!a}, {{}})\n"}
    return {
        f"{_MODULE}.py": _HEADER.format(_START) + code + "def start():\n    pass\n",
        _START: _HEADER.format("this file") + f"{_MODULE}:start\n",
    }


def _remove(folder: Path, keep: tuple[str, ...] = ()) -> None:
    for path in (folder / _PTH, folder / _START, folder / f"{_MODULE}.py", *folder.glob(f"__pycache__/{_MODULE}.*")):
        if path.name not in keep and path.exists():
            path.unlink()


def _install() -> int:
    borrowed_from, reasons = _borrowed_from(), []
    contents = _contents(borrowed_from)
    for folder in _folders():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in contents.items():
                write_atomically(str(folder / name), text.encode())
                (folder / name).chmod(0o644)  # other users of this environment must be able to start Python
            _remove(folder, keep=tuple(contents))
        except OSError as error:
            reasons.append(f"{folder}: {error.strerror}")
            continue
        say(f"The hook is installed: {folder / name}")
        if borrowed_from:
            say(f"This environment lacks cujitfix, so the hook borrows it from {borrowed_from}.")
        if borrowed_from and _is_in_a_cache(borrowed_from):
            say(
                "Warning: that is in a cache, such as uvx uses. Once the cache is cleaned, the hook does nothing."
                " To make it last, install cujitfix with `uv tool` or pipx, and then install the hook again.",
                file=sys.stderr,
            )
        if sys.flags.no_site:
            say("This Python does not read the hook. In an embedded one, add `import site` to its ._pth file.")
        return 0
    say(f"The hook cannot be written ({'; '.join(reasons)}). Use `cujitfix run` instead.", file=sys.stderr)
    return 1


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "install":
        return _install()
    present = [folder / name for folder in _folders() for name in (_PTH, _START) if os.path.exists(folder / name)]
    for path in present:
        if arguments.action == "remove":
            try:
                _remove(path.parent)
            except OSError as error:
                say(f"The hook cannot be removed ({path}: {error.strerror}).", file=sys.stderr)
                return 1
            say(f"The hook is removed: {path}")
            continue
        say(f"The hook is installed: {path}")
        if _HAS_START_FILES and path.name == _PTH:
            say("Python is phasing out hooks of this form. Run `cujitfix hook install` to replace it.")
    if not present:
        say("The hook is not installed.")
    return 0
