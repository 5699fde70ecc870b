"""Changes the process: loads what a plan names, and confirms what really came in."""

import ctypes
import os

from cujitfix.catalog.parts import DRIVER, LINKER_PREFIX, NVJITLINK, NVRTC, PAIR, PARTS, UNVERSIONED_DRIVER
from cujitfix.inventory.in_process import running_version
from cujitfix.inventory.model import Copy
from cujitfix.resolver.plan import Action, Alias, Bridge, Preload, Steer
from cujitfix.system import host
from cujitfix.system.common import BinaryError

_PATHFINDER_NAMES = {NVRTC: "nvrtc", NVJITLINK: "nvJitLink"}
_open: dict[tuple[str, tuple[int, ...]], ctypes.CDLL] = {}


class LoadFailure(Exception):
    """A copy is not what the inventory took it for. `defect` is None if another copy merely got in first."""

    def __init__(self, copy: Copy, defect: str | None) -> None:
        super().__init__(f"{copy} {defect or 'was overtaken'}")
        self.copy, self.defect = copy, defect


def open_copy(copy: Copy, shared: bool = False) -> ctypes.CDLL:
    """A shared copy serves every later user of its soname. Raises LoadFailure."""
    key = (copy.path, copy.stamp)
    if key in _open and not shared:
        return _open[key]
    name = PARTS[copy.kind].soname(copy.version) if copy.kind in PAIR else os.path.basename(copy.path)
    try:
        library = host.open_library(name if copy.loaded else copy.path, shared)  # a loaded one's file may be gone
    except OSError as error:
        raise LoadFailure(copy, f"failed to load ({error})") from None
    if copy.kind in (NVRTC, NVJITLINK):
        version = running_version(library, copy.kind, copy.version.major)
        if version != copy.version.release:
            raise LoadFailure(copy, f"says it is version {version}")
        if shared and (owner := host.loaded_library(name)) and owner._handle != library._handle:
            raise LoadFailure(copy, None)
    _open[key] = library
    return library


def _steer_pathfinder(copies: tuple[Copy, ...]) -> None:
    """It keeps its first answer for each library, and takes what is loaded."""
    from importlib.util import find_spec

    try:
        if not getattr(find_spec("cuda"), "submodule_search_locations", None):
            return  # absent, or hidden by the user's own cuda.py, which must not be run
        from cuda.pathfinder import load_nvidia_dynamic_lib

        for copy in copies:
            load_nvidia_dynamic_lib(_PATHFINDER_NAMES[copy.kind])
    except (ImportError, RuntimeError, ValueError):
        pass  # broken, so nobody goes through it


def build_bridge(bridge: Bridge) -> None:
    """Raises LoadFailure for the linker, and OSError for the consumer's own library."""
    linker = open_copy(bridge.linker)

    def address_of(symbol: str) -> int:
        # Each release exports the same functions under a suffix of its own.
        function = getattr(linker, f"{symbol.rsplit('_', 2)[0]}_{bridge.linker.version.major}_0")
        return ctypes.cast(function, ctypes.c_void_p).value or 0

    try:
        host.rebind(bridge.consumer.pair.binary or "", LINKER_PREFIX, address_of)
    except (AttributeError, BinaryError) as error:
        raise OSError(str(error)) from None


def carry_out(action: Action) -> None:
    """Raises LoadFailure, after which it is safe to plan and act again. A bridge can raise OSError too."""
    if isinstance(action, Preload):
        open_copy(action.copy, action.shared)
    elif isinstance(action, Steer):
        _steer_pathfinder(action.copies)
    elif isinstance(action, Bridge):
        build_bridge(action)
    elif isinstance(action, Alias) and not host.loaded_library(UNVERSIONED_DRIVER):
        host.alias(UNVERSIONED_DRIVER, DRIVER)
