"""Reading the per-user store of fetched libraries. docs/fix.md describes the layout; `repair` writes it."""

import os
import sys
from typing import Any

from cujitfix.findings import WARNING, Finding
from cujitfix.system import host
from cujitfix.system.folders import exposed_part, home

FORMAT = 1
_MAX_RECORD_BYTES = 1 << 20


def store_root() -> str | None:
    base = home("data")
    return os.path.join(base, "store", f"v{FORMAT}") if base else None


def this_environment() -> str:
    # The processor too: on clusters, nodes of two kinds share one home folder.
    return f"{os.path.normcase(os.path.realpath(sys.prefix))} ({host.PROCESSOR})"


def record_path(root: str) -> str:
    import binascii

    return os.path.join(root, "environments", f"{binascii.crc32(os.fsencode(this_environment())):08x}.json")


def read_record(path: str) -> dict[str, Any]:
    """Raises OSError or ValueError."""
    import json

    with open(path, "rb") as file:
        record = json.loads(file.read(_MAX_RECORD_BYTES))
    try:
        names = [package["folder"] for package in record["packages"]]
        if record["format"] == FORMAT and record["environment"] and all(n and os.path.basename(n) == n for n in names):
            return dict(record)
    except (KeyError, TypeError):
        pass
    raise ValueError("it is not a store record")


def untrusted(path: str) -> Finding | None:
    """Why this part of the store must not be used, if so. Raises OSError."""
    base = home("data")
    exposed = exposed_part(base, path) if base else None
    if exposed is None:
        return None
    return Finding(
        "store-unusable",
        f"Other users can write to {exposed}, so nothing is loaded from cujitfix's store.",
        "Remove it, or set CUJITFIX_HOME to a folder that is yours alone.",
        {"path": exposed},
        severity=WARNING,
    )


def own_packages() -> tuple[list[str], list[Finding]]:
    """The unpacked wheels that were fetched for this environment, and what stands in the way of using them."""
    root = store_root()
    if root is None or not os.path.isdir(root) or not os.path.exists(path := record_path(root)):
        return [], []
    try:
        if problem := untrusted(path):
            return [], [problem]
        record = read_record(path)
    except (OSError, ValueError, RecursionError) as error:
        summary = f"This environment's record in cujitfix's store cannot be read ({path}): {error}."
        return [], [Finding("store-unusable", summary, "Remove that file.", {"path": path}, severity=WARNING)]
    if record["environment"] != this_environment():
        return [], []
    return [os.path.join(root, "packages", package["folder"]) for package in record["packages"]], []
