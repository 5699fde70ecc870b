"""Chooses the headers for an NVRTC."""

import os

from cujitfix.catalog.parts import HEADERS, RUNTIME
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import Version
from cujitfix.resolver.rules import belongs_to


def headers_for(inventory: Inventory, release: Version, nvrtc: Copy | None = None) -> dict[str, Copy]:
    """The best copy of each set of headers. Those that were installed with this NVRTC come first."""

    def distance(near: Copy | None, copy: Copy) -> int:
        folders = near.path.split(os.sep) if near else []
        return -sum(copy.path.startswith(os.sep.join(folders[:depth]) + os.sep) for depth in range(len(folders)))

    runtimes = [copy for copy in inventory.of(RUNTIME) if belongs_to(copy, release)]
    runtime = min(runtimes, key=lambda copy: distance(nvrtc, copy), default=None)
    # Without a fitting runtime to shadow it, a folder would let in the runtime headers of another release.
    tainted = set() if runtime else {copy.folder for copy in inventory.of(RUNTIME)}
    chosen = {}
    for part in HEADERS:
        fitting = [copy for copy in inventory.of(part) if belongs_to(copy, release) and copy.folder not in tainted]
        if fitting:
            chosen[part] = min(fitting, key=lambda copy: distance(runtime, copy))
    return chosen
