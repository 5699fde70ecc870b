"""Finds the packages that carry an NVRTC or an nvJitLink of their own, with or without a row.

That takes a look at every package's list of files, so for a large folder the answer is kept until the folder changes.
"""

import os

from cujitfix.catalog import routes
from cujitfix.catalog.parts import NVJITLINK, NVRTC, PARTS
from cujitfix.catalog.rows import Consumer
from cujitfix.inventory import distributions
from cujitfix.system.common import read_text
from cujitfix.system.folders import home, make_private, write_atomically

FORMAT = 1
_FEW_PACKAGES = 32
_MAX_RECORD_BYTES = 64 << 20
# "libnvrtc", as it begins both libnvrtc.so.12 and a renamed libnvrtc-b51b459d.so.12
_STEMS = {kind: PARTS[kind].files[0].partition("{}")[0].partition(".")[0] for kind in (NVRTC, NVJITLINK)}


def _read_records(site: str, names: list[str]) -> list[str]:
    """A line for each such file: its package's metadata folder, a tab, and its path in the site."""
    lines = []
    for name in names:
        if not name.startswith(("nvidia_cuda_nvrtc", "nvidia_nvjitlink")):
            record = read_text(site, name, "RECORD", limit=_MAX_RECORD_BYTES)
            if any(stem in record for stem in _STEMS.values()):
                paths = (line.rsplit(",", 2)[0].strip('"') for line in record.splitlines())
                lines += [f"{name}\t{path}" for path in paths if _kind_of(path)]
    return lines


def _kind_of(path: str) -> str | None:
    name = path.rpartition("/")[2]
    is_library = ".so." in name or name.endswith(".dll")
    if not is_library or "builtins" in name or ".alt" in name or "stubs" in path or ".." in path or os.path.isabs(path):
        return None
    return next((kind for kind, stem in _STEMS.items() if name.startswith(stem)), None)


def _carried_in(site: str, names: list[str]) -> list[str]:
    if len(names) <= _FEW_PACKAGES or not (base := home("cache")):
        return _read_records(site, names)
    status = os.stat(site)
    path = os.path.join(base, "carried", f"v{FORMAT}", f"{status.st_ino}-{len(site)}")
    state = ascii((site, status.st_mtime_ns, status.st_ctime_ns, len(names)))
    known = read_text(path).splitlines()
    if known[:1] == [state]:
        return known[1:]
    lines = _read_records(site, names)
    try:
        make_private(os.path.dirname(path))
        write_atomically(path, "\n".join([state, *lines]).encode("utf-8", "replace"))
    except OSError:
        pass  # the next start looks again
    return lines


def with_carriers(consumers: list[Consumer], sites: dict[str, list[str]]) -> list[Consumer]:
    """A carrier without a row asks for nothing, but must keep what it has."""
    found = list(consumers)
    for site, names in sites.items():
        for line in _carried_in(site, [name for name in names if name.endswith(".dist-info")]):
            metadata, _, path = line.partition("\t")
            if not (kind := _kind_of(path)) or not (packages := distributions.scan({site: [metadata]}, ("",))):
                continue
            name, version = packages[0][:2]
            if name not in [consumer.name for consumer in found]:
                found.append(Consumer(name, version=version, compiles=False, search=(routes.own(name), *routes.LOADER)))
            index = [consumer.name for consumer in found].index(name)
            folder, file = os.path.split(os.path.join(site, os.path.normpath(path)))
            if PARTS[kind].version_in(file):
                folders = tuple(dict.fromkeys((*found[index].folders, folder)))
                found[index] = found[index]._replace(folders=folders, carries=(*found[index].carries, kind))
            else:
                found[index] = found[index]._replace(carries_renamed=(*found[index].carries_renamed, kind))
    return found
