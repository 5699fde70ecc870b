"""Makes CUDA's run-time compilers work. Importing this package loads an NVRTC and an nvJitLink that fit."""

import os
import sys
import time

TYPE_CHECKING = False  # `typing` is too slow to import at start-up
if TYPE_CHECKING:
    from cujitfix.compiler.api import compile, compile_many, ensure_toolchain, link
    from cujitfix.compiler.code import Code
    from cujitfix.compiler.loading import LoadError, Module
    from cujitfix.compiler.toolchain import Toolchain
    from cujitfix.doctor.diagnose import diagnose
    from cujitfix.errors import (
        ArgumentError,
        CompileError,
        CujitError,
        CujitWarning,
        Diagnostic,
        LinkError,
        ToolchainError,
    )
    from cujitfix.findings import Finding
    from cujitfix.logs.explanation import explain

__version__ = "0.3.0"
__all__ = [
    "ArgumentError",
    "Code",
    "CompileError",
    "CujitError",
    "CujitWarning",
    "Diagnostic",
    "Finding",
    "LinkError",
    "LoadError",
    "Module",
    "Toolchain",
    "ToolchainError",
    "compile",
    "compile_many",
    "diagnose",
    "ensure_toolchain",
    "explain",
    "link",
]

_IMPORTED_AT = time.time()  # diagnose() tells by this whether `fix` has fetched since

# Imported on first use, so that a process that only wants the preload does not pay for them.
_MODULES = {
    "Code": "compiler.code",
    "Finding": "findings",
    "LoadError": "compiler.loading",
    "Module": "compiler.loading",
    "Toolchain": "compiler.toolchain",
    "compile": "compiler.api",
    "diagnose": "doctor.diagnose",
    "compile_many": "compiler.api",
    "ensure_toolchain": "compiler.api",
    "explain": "logs.explanation",
    "link": "compiler.api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'cujitfix' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"cujitfix.{_MODULES.get(name, 'errors')}", fromlist=[name]), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _is_run_as_module() -> bool:
    argv = getattr(sys, "argv", [])
    if argv[:1] != ["-m"] or len(sys.orig_argv) <= len(argv):  # it is -m only while Python looks for the module
        return False
    word = sys.orig_argv[-len(argv)]
    return (word.partition("m")[2] if word.startswith("-") else word) == "cujitfix"  # also in -umcujitfix


def _is_command_line() -> bool:
    """Whether this process is the `cujitfix` command or one of its probes. They must see the machine untouched."""
    argv = getattr(sys, "argv", [])
    if argv and os.path.basename(argv[0]) in ("cujitfix", "cujitfix.exe"):
        return True  # a sitecustomize or a .pth file can import us before the command's first line
    return _is_run_as_module() or "_cujitfix_command" in sys.modules


if not _is_command_line():
    try:
        from cujitfix.system.locking import process_lock

        with process_lock:  # a fork waits for these imports too
            from cujitfix.activation import activate

            activate()
    except ImportError as _error:  # as in a Python that was built without ctypes
        print(f"cujitfix: standing aside, because {_error}", file=sys.stderr)
