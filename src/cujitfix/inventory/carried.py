"""Finds the packages that carry an NVRTC or an nvJitLink of their own, with or without a row.

That takes a look at every package's list of files, so for a large folder the answer is kept until the folder changes.
"""

import os

from cujitfix.catalog import routes
from cujitfix.catalog.parts import NVJITLINK, NVRTC, PARTS
from cujitfix.catalog.rows import Consumer, PairUse
from cujitfix.inventory.consumers import with_own_route
from cujitfix.system import distributions, host
from cujitfix.system.common import BinaryError, read_text, stamp_of
from cujitfix.system.folders import make_private, own_folder, prune, write_atomically

FORMAT = 1
_FEW_PACKAGES = 32
_MOST_KEPT = 256
_MAX_BINARIES = 64
_PRIME = (1 << 64) - 59
_RUNPATH = "RUNPATH"
# "libnvrtc", as it begins both libnvrtc.so.12 and a renamed libnvrtc-b51b459d.so.12
_STEMS = {kind: PARTS[kind].files[0].partition("{}")[0].partition(".")[0] for kind in (NVRTC, NVJITLINK)}


def _yields_to_library_path(site: str, library: str, paths: list[str]) -> bool:
    """Whether its package finds it by RUNPATH, which LD_LIBRARY_PATH comes before."""
    for path in [path for path in paths if path.endswith(".so")][:_MAX_BINARIES]:
        try:
            binary = host.read_binary(os.path.join(site, path))
        except BinaryError:
            continue
        if os.path.basename(library) in binary.needed:
            return not binary.folders_first
    return False


def _read_records(site: str, names: list[str]) -> list[str]:
    """A line for each such file, with tabs between its package's metadata folder, its path, and how it is found."""
    lines = []
    for found in distributions.scan({site: names}):
        if not found.name.startswith(("nvidia-cuda-nvrtc", "nvidia-nvjitlink")):
            record = found.record()
            paths = found.files() if any(stem in record for stem in _STEMS.values()) else []
            for path in filter(_kind_of, paths):
                found_by = _RUNPATH if _yields_to_library_path(site, path, paths) else ""
                lines.append(f"{os.path.basename(found.metadata)}\t{path}\t{found_by}")
    return lines


def _kind_of(path: str) -> str | None:
    name = path.rpartition("/")[2]
    is_library = ".so." in name or name.endswith(".dll")
    if not is_library or "builtins" in name or ".alt" in name or "stubs" in path or ".." in path or os.path.isabs(path):
        return None
    return next((kind for kind, stem in _STEMS.items() if name.startswith(stem)), None)


def _digest(text: str) -> str:
    """A remainder by a large prime, since importing hashlib would cost more than the index saves."""
    return str(int.from_bytes(text.encode("utf-8", "replace"), "big") % _PRIME)


def _carried_in(site: str, names: list[str]) -> list[str]:
    if len(names) <= _FEW_PACKAGES or not (base := own_folder("cache")) or not (stamp := stamp_of(site)):
        return _read_records(site, names)
    path = os.path.join(base, "carried", f"v{FORMAT}", _digest(site))
    # In an image, folders' times can be all alike, so the packages' names and versions count too.
    state = ascii((site, stamp, _digest("/".join(names))))

    def sealed(body: str) -> str:
        return f"{state} {_digest(body)}\n{body}"

    kept = read_text(path)
    if kept == sealed(body := kept.partition("\n")[2]):
        return body.splitlines()
    lines = _read_records(site, names)
    try:
        make_private(os.path.dirname(path))
        write_atomically(path, sealed("\n".join(lines)).encode("utf-8", "replace"))
        prune(os.path.dirname(path), keep=_MOST_KEPT)
    except OSError:
        pass  # the next start looks again
    return lines


def with_carriers(consumers: list[Consumer], sites: dict[str, list[str]]) -> list[Consumer]:
    """A carrier without a row asks for nothing, but must keep what it has."""
    found = list(consumers)
    for site, names in sites.items():
        for line in _carried_in(site, [name for name in names if name.endswith(".dist-info")]):
            metadata, _, rest = line.partition("\t")
            path, _, found_by = rest.rpartition("\t")
            if not (kind := _kind_of(path)) or not (packages := distributions.scan({site: [metadata]})):
                continue
            name = packages[0].name
            if name not in [consumer.name for consumer in found]:
                search = with_own_route(routes.RUNPATH if found_by == _RUNPATH else (routes.OWN, *routes.LOADER), name)
                found.append(Consumer(name, packages[0], pair=PairUse(search=search)))
            index = [consumer.name for consumer in found].index(name)
            carrier, (folder, file) = found[index], os.path.split(os.path.join(site, os.path.normpath(path)))
            if PARTS[kind].version_in(file):
                carrier = carrier._replace(folders=tuple(dict.fromkeys((*carrier.folders, folder))))
                found[index] = carrier.with_pair(carries=(*carrier.pair.carries, kind))
            else:
                found[index] = carrier.with_pair(carries_renamed=(*carrier.pair.carries_renamed, kind))
    return found
