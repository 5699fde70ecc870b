"""Importing this module activates cujitfix just before the first CUDA package is imported.

It runs at the start of every Python process that has the hook, so it imports nothing new and stays small.
"""

import _imp
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import FrameType, ModuleType
    from typing import Any

    Afterwards = Callable[[], None] | None

# Those of catalog/packages, which is too slow to read here. Any module with "madrona" in its name counts too.
CONSUMER_MODULES = set(
    """
    bitsandbytes ctranslate2 cuda.bindings cuda.core cuda.pathfinder cupy cupy_backends deep_gemm flashinfer gsplat jax
    jaxlib numba.cuda numba_cuda nvmath onnxruntime pycuda taichi tensorflow tilelang tinygrad torch triton warp
    """.split()
)
# What the loader says when it misses one of CUDA's libraries. Windows names none.
_ABOUT_CUDA = ("libcu", "libnv", "libnccl", "libnpp", "DLL load failed", "one of its dependencies")
# What cujitfix, once active, does just before a module is imported. Each may give something to do afterwards.
listeners: "dict[str, Callable[[str], Afterwards]]" = {}
# What it does for a binary that fails to load.
serve_extension: "Callable[[str, str], bool] | None" = None


def _has_additions() -> bool:
    """Whether `fix --add` has named a library for this environment. store/writing.py leaves the marker."""
    _Finder.unchecked = False
    variable, default = ("LOCALAPPDATA", "~/AppData/Local") if os.name == "nt" else ("XDG_DATA_HOME", "~/.local/share")
    own, data = (os.environ.get(name, "").strip("\"' ") for name in ("CUJITFIX_HOME", variable))
    own = own or os.path.join(data if os.path.isabs(data) else default, "cujitfix")
    if os.path.exists(os.path.join(sys.prefix, "share/cujitfix/store/v1/added/shared")):
        return True
    folder = os.path.join(os.path.expanduser(own), "store/v1/added")
    name = os.path.isdir(folder) and os.path.realpath(sys.prefix).replace(os.sep, "%").replace(":", "")[-200:]
    return bool(name and os.path.exists(os.path.join(folder, name)))


def _guarded(function: "Callable[..., Any]", *arguments: str) -> "Any":
    """None if cujitfix fails, as it does when it has been uninstalled under a live process."""
    try:
        return function(*arguments)
    except Exception as error:
        if type(error).__name__ == "ToolchainError":  # CUJITFIX_STRICT asked for it
            raise
        return None


def _activate() -> None:
    # This waits for another thread that is activating, but not for this one.
    package = _guarded(__import__, "cujitfix")
    _Finder.waiting = bool(package) and getattr(package.__spec__, "_initializing", False)


def _leave_traceback(error: BaseException) -> None:
    """Takes out the frame that caught it, as if we were not here."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


class _StandIn:
    """A loader that lets cujitfix go first, and then gives way to the real one."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader
        self._afterwards: Afterwards = None
        self._imported_spec: Any = None

    def __getattr__(self, name: str) -> "Any":
        return getattr(vars(self).get("_loader"), name)

    def create_module(self, spec: "Any") -> "Any":
        was_imported = spec.name in sys.modules
        _activate()
        if listener := listeners.get(spec.name):
            self._afterwards = _guarded(listener, spec.name)
        if not was_imported and spec.name in sys.modules:  # cujitfix has imported it
            self._imported_spec = sys.modules[spec.name].__spec__
            return sys.modules[spec.name]
        if spec.loader is self and not self._afterwards:
            spec.loader = self._loader
        try:
            return self._loader.create_module(spec)
        except BaseException as error:
            _leave_traceback(error)
            if self._afterwards:
                self._afterwards()
            raise

    def exec_module(self, module: "Any") -> None:
        if self._imported_spec:
            module.__spec__ = self._imported_spec
            return
        if module.__spec__.loader is self:
            module.__loader__ = module.__spec__.loader = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            _leave_traceback(error)
            raise
        finally:
            if self._afterwards:
                self._afterwards()


def _is_being_imported(name: str) -> bool:
    """Many libraries merely look a package up. They get its real spec, and nothing happens."""
    frame: FrameType | None = sys._getframe()
    while frame and not (frame.f_code.co_name == "_find_and_load_unlocked" and frame.f_locals.get("name") == name):
        frame = frame.f_back
    return frame is not None and name not in sys.modules


_asking: set[str] = set()  # the names that the other finders are being asked about, since some of them ask back


class _Finder:
    # It never leaves sys.meta_path: another thread may be walking that list.
    waiting = True
    unchecked = True  # for additions, which matter only once native code can open a library

    @classmethod
    def find_spec(cls, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None) -> "Any":
        # A package that was loaded by hand, as a lazy import is, shows itself by its submodules.
        top = name.partition(".")[0]
        starts = cls.waiting and (name in CONSUMER_MODULES or top in CONSUMER_MODULES or "madrona" in top)
        starts = starts or (name == "ctypes" and cls.waiting and cls.unchecked and _has_additions())
        if name == "ctypes" and _is_being_imported(name):
            _guarded(_watch_ctypes)
        if name in _asking or not (starts or name in listeners) or not _is_being_imported(name):
            return None
        finders: list[Any] = list(sys.meta_path)
        _asking.add(name)
        try:
            for finder in finders[finders.index(cls) + 1 :] if cls in finders else ():
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "create_module"):
                        spec.loader = _StandIn(spec.loader)
                    return spec
            return None
        finally:
            _asking.discard(name)


def _is_served(error: BaseException, name: str, path: str) -> bool:
    """Whether a binary failed to load for want of CUDA, and is now worth another try."""
    if not isinstance(error, ImportError | OSError) or not any(word in str(error) for word in _ABOUT_CUDA):
        return False
    _activate()
    return bool(serve_extension and _guarded(serve_extension, name, path))


def _create_dynamic(spec: "Any", *more: "Any") -> "Any":
    """Loads an extension module as Python does."""
    if _Finder.waiting and _Finder.unchecked and spec.name not in sys.stdlib_module_names and _has_additions():
        _activate()
    try:
        return _pythons_create_dynamic(spec, *more)
    except BaseException as error:
        if not _is_served(error, spec.name, spec.origin):
            _leave_traceback(error)
            raise
    return _pythons_create_dynamic(spec, *more)


def _open_library(name: "Any", *more: "Any") -> "Any":
    """Opens a library as ctypes does. One without a path is not served: packages try such names, and then others."""
    try:
        return _pythons_open_library(name, *more)
    except BaseException as error:
        path = os.fsdecode(name) if isinstance(name, str | bytes | os.PathLike) else ""
        is_a_file = os.path.dirname(path) and os.path.isfile(path)
        if not (is_a_file and _is_served(error, os.path.basename(path), os.path.abspath(path))):
            _leave_traceback(error)
            raise
    return _pythons_open_library(name, *more)


def _watch_ctypes() -> None:
    global _pythons_open_library
    if _pythons_open_library is None:
        native, name = __import__("_ctypes"), "LoadLibrary" if os.name == "nt" else "dlopen"
        _pythons_open_library = getattr(native, name)
        for names in (vars(module) for module in (native, sys.modules.get("ctypes")) if module):
            names.update({key: _open_library for key, value in list(names.items()) if value is _pythons_open_library})


if "_pythons_create_dynamic" not in globals():  # a reload finds all in place
    sys.meta_path.insert(0, _Finder)
    _pythons_create_dynamic, _imp.create_dynamic = _imp.create_dynamic, _create_dynamic
    _pythons_open_library: "Any" = None
    if "ctypes" in sys.modules:
        _guarded(_watch_ctypes)
if not CONSUMER_MODULES.isdisjoint(sys.modules) or ("ctypes" in sys.modules and _has_additions()):
    _activate()
