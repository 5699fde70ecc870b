"""`cujitfix hook`: a .pth file that imports `cujitfix_hook` whenever this environment's Python starts."""

import argparse
import os
import site
import sys
import sysconfig

from cujitfix.cli.output import say
from cujitfix.system.folders import write_atomically

# Python reads .pth files in order of name, and an editable install's own must come first.
FILE_NAME = "zz-cujitfix-hook.pth"
CONTENTS = (
    "# cujitfix hook, format 1. `cujitfix hook remove` or deleting this file turns it off.\n"
    'import sys; exec("try: import cujitfix_hook\\nexcept Exception: pass")\n'
)


def _paths() -> list[str]:
    """The environment's own folder, then the user's if this Python reads it."""
    folders = [sysconfig.get_path("purelib"), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return [os.path.join(folder, FILE_NAME) for folder in folders]


def _install() -> int:
    reasons = []
    for path in _paths():
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write_atomically(path, CONTENTS.encode())
            os.chmod(path, 0o644)  # other users of this environment must be able to start Python
        except OSError as error:
            reasons.append(f"{path}: {error.strerror}")
            continue
        say(f"The hook is installed: {path}")
        if sys.flags.no_site:
            say("This Python does not read .pth files. In an embedded one, add `import site` to its ._pth file.")
        return 0
    say(f"The hook cannot be written ({'; '.join(reasons)}). Use `cujitfix run` instead.", file=sys.stderr)
    return 1


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "install":
        return _install()
    present = [path for path in _paths() if os.path.exists(path)]
    for path in present:
        if arguments.action == "remove":
            try:
                os.unlink(path)
            except OSError as error:
                say(f"The hook cannot be removed ({path}: {error.strerror}).", file=sys.stderr)
                return 1
        say(f"The hook is {'removed' if arguments.action == 'remove' else 'installed'}: {path}")
    if not present:
        say("The hook is not installed.")
    return 0
