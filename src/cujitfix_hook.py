"""Importing this module activates cujitfix just before the first CUDA package is imported.

It runs at the start of every Python process that has the hook, so it imports nothing and stays small.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from types import ModuleType
    from typing import Any

# Any top-level module with "madrona" in its name counts too.
CONSUMER_MODULES = {
    "cuda.bindings",
    "cuda.core",
    "cuda.pathfinder",
    "cupy",
    "cupy_backends",
    "jax",
    "jaxlib",
    "numba.cuda",
    "numba_cuda",
    "nvmath",
    "torch",
    "warp",
}
# What cujitfix, once active, has to do just before a module is imported.
listeners: "dict[str, Callable[[str], object]]" = {}


def _activate() -> None:
    try:
        # This waits for another thread that is activating, but not for this one.
        _Finder.waiting = getattr(__import__("cujitfix").__spec__, "_initializing", False)
    except Exception as error:
        if type(error).__name__ == "ToolchainError":  # CUJITFIX_STRICT asked for it
            raise
        _Finder.waiting = False


def _stand_in(loader: "Any") -> "Any":
    """A loader that activates first. Merely looking a package up, as many libraries do, must activate nothing."""

    class Loader:
        def __getattr__(self, name: str) -> "Any":
            return getattr(loader, name)

        def create_module(self, spec: "Any") -> "Any":
            was_imported = spec.name in sys.modules
            _activate()
            if spec.name in listeners:
                listeners.pop(spec.name)(spec.name)
            if not was_imported and spec.name in sys.modules:  # cujitfix imported it, to steer it
                self._imported_spec = sys.modules[spec.name].__spec__
                return sys.modules[spec.name]
            if spec.loader is self:
                spec.loader = loader
            return loader.create_module(spec)

        def exec_module(self, module: "ModuleType") -> None:
            if "_imported_spec" in vars(self):
                module.__spec__ = self._imported_spec
            else:
                loader.exec_module(module)

    return Loader()


class _Finder:
    # It never leaves sys.meta_path: another thread may be walking that list.
    waiting = True
    asking = ""  # the name that it is asking the other finders about, some of which ask back

    @classmethod
    def find_spec(cls, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None) -> "Any":
        starts = cls.waiting and (name in CONSUMER_MODULES or (not path and "madrona" in name))
        if name == cls.asking or not (starts or name in listeners):
            return None
        finders: list[Any] = list(sys.meta_path)
        outer, cls.asking = cls.asking, name
        try:
            for finder in finders[finders.index(cls) + 1 :] if cls in finders else ():
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "create_module"):
                        spec.loader = _stand_in(spec.loader)
                    return spec
            return None
        finally:
            cls.asking = outer


sys.meta_path.insert(0, _Finder)
if not CONSUMER_MODULES.isdisjoint(sys.modules):
    _activate()
