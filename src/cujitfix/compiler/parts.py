"""The other parts of CUDA that go with a toolchain."""

import os

from cujitfix.catalog.parts import HEADERS
from cujitfix.inventory import with_parts
from cujitfix.inventory.model import Copy
from cujitfix.resolver.headers import headers_for
from cujitfix.resolver.survey import Survey


def _root_from_pathfinder() -> str | None:
    """For layouts that the table lacks. It may start a child process."""
    try:
        from cuda.pathfinder import find_nvidia_header_directory

        return os.path.dirname(find_nvidia_header_directory("cudart") or "") or None
    except (ImportError, RuntimeError, OSError):
        return None


def include_folders(surveyed: Survey, nvrtc: Copy, last_resort: bool) -> list[str]:
    settings = surveyed.settings
    if last_resort:
        settings = settings._replace(root=_root_from_pathfinder() or settings.root)
    folders = []
    for copy in headers_for(with_parts(surveyed.inventory, settings, HEADERS), nvrtc.version, nvrtc).values():
        folders += (
            [copy.folder, copy.path.removesuffix(os.path.normpath("/cuda/std"))]
            if os.path.isdir(copy.path)
            else [copy.folder]
        )
    return list(dict.fromkeys(folders))
