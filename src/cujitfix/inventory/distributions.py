"""Installed packages, read from folder names alone: importlib.metadata is too slow for start-up."""

import os
import sys

from cujitfix.inventory.model import Distribution
from cujitfix.system.common import names_in, read_text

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


def scan(sites: list[str], prefixes: tuple[str, ...] = ("nvidia",)) -> tuple[list[Distribution], list[str]]:
    """The distributions whose names so begin, and the paths named after madrona, whose builds have no metadata."""
    distributions, madrona = [], []
    for site in sites:
        for name in sorted(name for name in names_in(site) if name.startswith(prefixes) or "madrona" in name):
            path = os.path.join(site, name)
            if name.endswith(_METADATA):
                project, _, version = name.rpartition(".")[0].partition("-")
                distributions.append(
                    Distribution(project.lower().replace("_", "-"), version.partition("-")[0], site, path)
                )
            elif "madrona" in name:
                madrona.append(path)
    return distributions, madrona


def editable_folder(distribution: Distribution) -> str | None:
    """The source tree of an editable install."""
    text = read_text(distribution.metadata, "direct_url.json")
    if '"editable"' not in text:
        return None
    import json
    from urllib.parse import unquote, urlsplit

    try:
        path = unquote(urlsplit(json.loads(text)["url"]).path)
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return path.lstrip("/") if path[2:3] == ":" else path
