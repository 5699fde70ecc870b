"""Follows what a binary is linked to, as the loader would."""

import os
from collections.abc import Callable

from cujitfix.catalog.reading import binary_at
from cujitfix.records import Record
from cujitfix.system.common import Binary
from cujitfix.system.distributions import search_path

_MAX_LINKS = 500


class Links(Record):
    own: tuple[str, ...]  # the paths of what it finds in its own folders
    unmet: tuple[str, ...]  # the names that it leaves to the loader's search


def links_of(path: str, read: Callable[[str], Binary] = binary_at, stop_at: tuple[str, ...] = ()) -> Links:
    """Also through the libraries that come with it, but not through those whose names begin as in `stop_at`."""
    pending: list[tuple[str, tuple[str, ...]]] = [(path, ())]
    seen, own, unmet = {os.path.basename(path)}, [], []
    while pending and len(seen) < _MAX_LINKS:
        file, inherited = pending.pop()
        binary = read(file)
        folders = (*binary.folders, *inherited)
        for name in [name for name in binary.needed if name not in seen]:
            seen.add(name)
            places = () if name.startswith(stop_at) else (os.path.join(folder, name) for folder in folders)
            if found := next(filter(os.path.isfile, places), None):
                own.append(os.path.normpath(found))
                pending.append((own[-1], folders if binary.folders_first else inherited))
            else:
                unmet.append(name)
    return Links(tuple(own), tuple(unmet))


def names_in_package(path: str) -> set[str]:
    """Those of all the files in the top-level package that holds this one. Many packages share NVIDIA's folder."""
    parents = (os.path.join(site, shared, "") for site in search_path() for shared in ("", "nvidia"))
    if not (parent := max(filter(path.startswith, parents), key=len, default="")):
        return set()
    top = parent + path.removeprefix(parent).partition(os.sep)[0]
    return {name for _, _, names in os.walk(top) for name in names}
