"""Rewrites the commands in advice for a reader whose shell is not in the environment that was examined."""

import os
import re
import shutil
import sys
import sysconfig
from typing import NamedTuple

from cujitfix.system import host

# A command stands at the start of a line, in backquotes or brackets, or after a colon or another command.
_COMMAND = re.compile(
    r"(?m)(^ *!?|`|\$\(|: |&& |; |\{ |build -- )"
    r"(cujitfix (?:doctor|fix|build|env|home|hook|run -- python|run|explain)|python -m pip|uv pip (?:un)?install"
    r"|(?:conda|mamba|micromamba) (?:install|remove))(?![\w-])"
)


def quote_path(path: str, is_program: bool = False) -> str:
    """The home folder is printed as ~, which a POSIX shell does not expand inside quotes."""
    home = os.path.expanduser("~").rstrip("/") + "/"
    if sys.platform != "win32" and home != "/" and path.startswith(home):
        return "~/" + host.quote_command([path.removeprefix(home)])
    return host.quote_command([path]) if is_program else host.quote_command(["x", path]).removeprefix("x ")


class Spelling(NamedTuple):
    launcher: str = "cujitfix"  # what starts cujitfix in the reader's shell
    elsewhere: bool = False  # whether that starts it in another environment, so that it needs --python

    def _respell(self, command: str) -> str:
        program, _, rest = command.partition(" ")
        python = quote_path(sys.executable)
        if rest == "run -- python":
            return f"{self.launcher} run -- {python}"
        if program == "cujitfix":
            names_python = self.elsewhere and rest not in ("run", "explain")
            return f"{self.launcher} {rest}" + f" --python {python}" * names_python
        if program == "python":
            return f"{quote_path(sys.executable, is_program=True)} {rest}"
        return f"{command} --python {python}" if program == "uv" else f"{command} -p {quote_path(sys.prefix)}"

    def apply(self, text: str) -> str:
        """Apply it once only to a text."""
        if self == Spelling():
            return text
        return _COMMAND.sub(lambda found: found[1] + self._respell(found[2]), text)


def for_this_python() -> Spelling:
    """A notebook's shell often belongs to the server's environment, and a portable Python is on no PATH."""
    found = shutil.which("cujitfix")
    if found and os.path.dirname(found) == sysconfig.get_path("scripts"):
        return Spelling()
    return Spelling(f"{quote_path(sys.executable, is_program=True)} -m cujitfix")


def for_this_shell() -> Spelling:
    """The usual spelling, if `python` is this one there."""
    found = shutil.which("python")
    is_active = found and os.path.normcase(os.path.dirname(found)) == os.path.normcase(os.path.dirname(sys.executable))
    return Spelling() if is_active else Spelling(f"{quote_path(sys.executable, is_program=True)} -m cujitfix")
