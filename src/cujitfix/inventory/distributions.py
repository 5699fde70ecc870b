"""Installed packages, read from folder names alone: importlib.metadata is too slow for start-up."""

import os
import sys
from collections.abc import Sequence

from cujitfix.catalog.rows import Distribution

_METADATA = (".dist-info", ".egg-info")


def search_path() -> list[str]:
    """The folders of sys.path, absolute and each once."""
    folders = []
    for entry in list(sys.path):
        try:
            if isinstance(entry, str) and os.path.isdir(folder := os.path.abspath(entry)):
                folders.append(folder)
        except (OSError, ValueError):  # the current folder is gone, or the entry is no path
            continue
    return list(dict.fromkeys(folders))


def scan(
    sites: dict[str, list[str]], prefixes: tuple[str, ...] = ("nvidia",), loose: Sequence[str] = ()
) -> list[Distribution]:
    """In these folders with their listings, the distributions whose names so begin.

    Anything else with a `loose` word in its name counts too, with no version.
    """
    found = []
    for site, names in sites.items():
        wanted = [name for name in names if name.startswith(prefixes) and name.endswith(_METADATA)]
        for name in sorted({*wanted, *(name for word in loose for name in names if word in name)}):
            project, _, version = name.rpartition(".")[0].partition("-")
            if name.endswith(_METADATA):
                project, version = project.lower().replace("_", "-"), version.partition("-")[0] or "0"
            else:
                project, version = name.partition(".")[0], ""
            found.append(Distribution(project, version, site, os.path.join(site, name)))
    return found
