"""Finds CUDA's own headers, and picks those of one release."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cujitfix import store
from cujitfix.inventory import distributions, model
from cujitfix.inventory.layouts import FLAT_SHAPE, ROOT_INCLUDES, ROOT_SHAPE, WHEEL_INCLUDES, Place
from cujitfix.inventory.model import Copy
from cujitfix.releases import Version, wheel_holds
from cujitfix.system.common import read_text

# The runtime's headers (cuda_fp16.h), the compiler's (crt/) and CCCL's. Wheels ship them apart.
RUNTIME, CRT, CCCL = "runtime", "crt", "cccl"
_MARKERS = {RUNTIME: ("cuda_runtime_api.h",), CRT: ("crt/host_defines.h",), CCCL: ("cccl/cuda/std", "cuda/std")}


class HeaderPart(NamedTuple):
    part: str
    version: Version
    folder: str
    place: Place

    def fits(self, release: Version) -> bool:
        # CCCL has versions of its own, and supports a whole major.
        return self.version.major == release.major if self.part == CCCL else self.version.release == release


def _runtime_version(folder: str) -> Version | None:
    found = re.search(r"#\s*define\s+CUDART_VERSION\s+(\d{4,6})", read_text(folder, _MARKERS[RUNTIME][0]))
    return Version.unpack(int(found[1])) if found else None


def _wheel_version(part: str, folder: str, place: Place) -> Version | None:
    unified = os.path.basename(os.path.dirname(folder)).startswith("cu1")
    wheels = (
        wheel
        for wheel in distributions.scan([place.path])[0]
        if wheel_holds(wheel.name, part) and ("-cu1" in wheel.name) != unified
    )
    return next(filter(None, (Version.parse(wheel.version.partition(".post")[0]) for wheel in wheels)), None)


def parts_in(folder: str, place: Place) -> list[HeaderPart]:
    parts = []
    runtime = _runtime_version(folder)
    for part, markers in _MARKERS.items():
        if any(os.path.exists(os.path.join(folder, marker)) for marker in markers):
            from_wheel = _wheel_version(part, folder, place) if part != RUNTIME and place.shape != ROOT_SHAPE else None
            if version := from_wheel or runtime:
                parts.append(HeaderPart(part, version, folder, place))
    return parts


def find_headers(places: Sequence[Place], nvrtc: Copy | None) -> list[HeaderPart]:
    """Every set of headers. Those that were installed with this NVRTC come first."""
    places = [place for place in places if place.shape != FLAT_SHAPE]
    if nvrtc and not nvrtc.reached_by(model.WHEEL, model.STORE):
        root = os.path.dirname(os.path.dirname(os.path.realpath(nvrtc.path)))
        places[:0] = [Place(path, ROOT_SHAPE, model.TOOLKIT, nvrtc.origin) for path in (root, os.path.dirname(root))]
    found: dict[str, list[HeaderPart]] = {}
    for place in places:
        for folder in place.folders(WHEEL_INCLUDES, ROOT_INCLUDES):
            try:
                if not os.path.isdir(folder) or (place.route == model.STORE and store.untrusted(folder)):
                    continue
            except OSError:
                continue
            real = os.path.realpath(folder)
            found[real] = found.get(real) or parts_in(folder, place)
    return [part for parts in found.values() for part in parts]


def matching(parts: Sequence[HeaderPart], release: Version) -> dict[str, HeaderPart]:
    """The best of each part for this release."""
    runtime = next((part for part in parts if part.part == RUNTIME and part.fits(release)), None)
    # Without a fitting runtime to shadow it, a folder would let in the runtime headers of another release.
    tainted = set() if runtime else {part.folder for part in parts if part.part == RUNTIME}
    chosen: dict[str, HeaderPart] = {}
    for part in sorted(parts, key=lambda part: (part is not runtime, not runtime or part.place != runtime.place)):
        if part.fits(release) and part.folder not in tainted:
            chosen.setdefault(part.part, part)
    return chosen


def include_folders(parts: Iterable[HeaderPart]) -> list[str]:
    folders = []
    for part in parts:
        nested = os.path.join(part.folder, "cccl")
        folders += [part.folder, nested] if part.part == CCCL and os.path.isdir(nested) else [part.folder]
    return list(dict.fromkeys(folders))


def ask_pathfinder() -> list[HeaderPart]:
    """The last resort, for layouts that the table lacks. It may start a child process."""
    try:
        from cuda.pathfinder import find_nvidia_header_directory

        folder = find_nvidia_header_directory("cudart")
    except (ImportError, RuntimeError, OSError):
        return []
    return parts_in(folder, Place(folder, ROOT_SHAPE, model.TOOLKIT, "cuda-pathfinder")) if folder else []
