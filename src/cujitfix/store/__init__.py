"""Reads what `fix` has fetched. docs/development/formats.md describes the layout, and `writing` writes it."""

from __future__ import annotations

import os
import sys

from cujitfix.findings import WARNING, Finding
from cujitfix.records import Record
from cujitfix.system import host
from cujitfix.system.folders import exposed_part, own_folder

TYPE_CHECKING = False  # `typing` is too slow to import at start-up
if TYPE_CHECKING:
    from typing import Any


FORMAT = 1
CONDA_PREFIX = "conda-"  # how the folder of a conda prefix is named. Any other holds a wheel
_MAX_RECORD_BYTES = 1 << 20


class Holdings(Record):
    """What the stores hold for this environment."""

    packages: tuple[str, ...] = ()  # folders
    added: tuple[str, ...] = ()  # the libraries that `fix --add` has named
    drivers: tuple[dict[str, Any], ...] = ()  # how each forward-compatibility driver fared
    problems: tuple[Finding, ...] = ()  # what stands in the way of using a store


def _base(shared: bool) -> str | None:
    return os.path.join(sys.prefix, "share", "cujitfix") if shared else own_folder("data")


def store_root(shared: bool = False) -> str | None:
    """The user's store, or the one inside the environment."""
    base = _base(shared)
    return os.path.join(base, "store", f"v{FORMAT}") if base else None


def is_shared(path: str) -> bool:
    return (path + os.sep).startswith(f"{store_root(shared=True)}{os.sep}")


def environment_in(root: str) -> str:
    """This environment's name in a store. The processor is part of it: nodes of two kinds can share a disk."""
    place = "shared" if is_shared(root) else os.path.normcase(os.path.realpath(sys.prefix))
    return f"{place} ({host.PROCESSOR})"


def record_path(root: str) -> str:
    import binascii

    return os.path.join(root, "environments", f"{binascii.crc32(os.fsencode(environment_in(root))):08x}.json")


def read_record(path: str) -> dict[str, Any]:
    """Raises OSError or ValueError."""
    import json

    with open(path, "rb") as file:
        record = json.loads(file.read(_MAX_RECORD_BYTES))
    try:
        names = [package["folder"] for package in record["packages"]] + record.get("added", [])
        is_whole = record["environment"] and all(driver["path"] for driver in record.get("drivers", ()))
        if record["format"] == FORMAT and is_whole and all(name and os.path.basename(name) == name for name in names):
            return dict(record)
    except (KeyError, TypeError):
        pass
    raise ValueError("it is not a store record")


def untrusted(path: str) -> Finding | None:
    """Why this part of a store must not be used, if so. Raises OSError."""
    shared = is_shared(path)
    base = _base(shared)
    # Whoever can change the environment can run code in it anyway.
    exposed = exposed_part(base, path, trusted_like=sys.prefix if shared else None) if base else None
    if exposed is None:
        return None
    return Finding(
        "store-unusable",
        f"Other users can write to {exposed}, so nothing is loaded from cujitfix's store.",
        "Remove it, and fetch again." if shared else "Remove it, or set CUJITFIX_HOME to a folder that is yours alone.",
        {"path": exposed},
        severity=WARNING,
    )


def _holdings_in(shared: bool) -> Holdings:
    root, base = store_root(shared), _base(shared)
    if not root or not base or not os.path.lexists(base):
        return Holdings()
    path = root
    try:
        os.stat(root)
        path = record_path(root)
        os.stat(path)
        if problem := untrusted(path):
            return Holdings(problems=(problem,))
        record = read_record(path)
    except (FileNotFoundError, NotADirectoryError):
        return Holdings()
    except (OSError, ValueError, RecursionError) as error:
        summary = f"This environment's record in cujitfix's store cannot be read ({path}): {error}."
        closed = "Have its owner make it readable, or fetch for all users with `fix --shared`."
        fix = closed if isinstance(error, PermissionError) else "Remove that file."
        return Holdings(problems=(Finding("store-unusable", summary, fix, {"path": path}, severity=WARNING),))
    if record["environment"] != environment_in(root):
        return Holdings()
    folders = tuple(os.path.join(root, "packages", package["folder"]) for package in record["packages"])
    return Holdings(folders, tuple(record.get("added", ())), tuple(record.get("drivers", ())))


def holdings(shared_only: bool = False) -> Holdings:
    own, shared = Holdings() if shared_only else _holdings_in(shared=False), _holdings_in(shared=True)
    return Holdings(*(mine + theirs for mine, theirs in zip(own, shared, strict=True)))  # type: ignore[arg-type]
