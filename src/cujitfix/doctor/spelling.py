"""Rewrites the commands in advice for a reader whose shell is not in the environment that was examined."""

import os
import re
import sys
from typing import NamedTuple

from cujitfix.system import host

# A command stands at the start of a line, in backquotes or brackets, or after a colon or another command.
_COMMAND = re.compile(
    r"(?m)(^ *!?|`|\$\(|: |&& |; )"
    r"(cujitfix (?:doctor|fix|home|hook|run -- python|run|explain)|python -m pip|uv pip (?:un)?install"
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
