"""`cujitfix run` puts this folder on PYTHONPATH. It sets the hook, then runs the sitecustomize that it hides.

Any Python may read this file, so it holds no syntax that an old one would refuse.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


class _Lender:
    """Lends cujitfix, and nothing else of its environment, to a Python that lacks it."""

    @staticmethod
    def find_spec(name, path=None, target=None):  # type: (str, object, object) -> object
        if name not in ("cujitfix", "cujitfix_hook", "_cujitfix_command"):
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [os.path.dirname(os.path.dirname(os.path.dirname(_HERE)))])


def _leave_the_path():  # type: () -> None
    """Make sys.path what it would have been without this folder."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    # `PYTHONPATH=$PYTHONPATH:more` makes an empty entry of an empty value, and that means the current folder.
    if len(entries) > 1 and _HERE + os.sep in entries and _HERE in sys.path:
        # A script that takes care to avoid it gives the same text, so there the folder must hide nothing.
        try:
            current = os.getcwd()
        except OSError:
            current = _HERE
        if current not in sys.path:
            sys.path.append(current)
    sys.path[:] = [entry for entry in sys.path if os.path.normpath(entry) != _HERE]


def _at_exit():  # type: () -> None
    """Python keeps an uncaught exception until now, so sys.excepthook can stay as it is."""
    error, traceback = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
    # Consoles and test runners keep exceptions there too, but they catch them below the outermost frame.
    uncaught = traceback and not traceback.tb_frame.f_back and not hasattr(sys, "ps1")
    try:
        if uncaught and isinstance(error, Exception):
            __import__("_cujitfix_command")  # so that cujitfix loads no library now
            from cujitfix.cli.endings import explain_exception

            explain_exception(error)
    except Exception:
        pass  # the program's own ending matters more


def _chain():  # type: () -> None
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", None) not in ("sitecustomize", None):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


# Another installation's `run` may have come first.
_FIRST = "_cujitfix_sitecustomize" not in sys.modules
# Also, Python 2 empties a module that nothing holds.
sys.modules["_cujitfix_sitecustomize"] = sys.modules[__name__]
_leave_the_path()
if sys.version_info >= (3, 10) and _FIRST:
    __import__("atexit").register(_at_exit)
    sys.meta_path.append(_Lender)  # type: ignore[arg-type]
    try:
        __import__("cujitfix_hook")
    except ImportError:
        pass
_chain()
