"""Adds to an inventory what consumers need besides NVRTC and nvJitLink, and the copies that could meet those needs."""

import os
from collections.abc import Iterable, Iterator, Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.parts import CRT, NVCC, PARTS, UNVERSIONED_DRIVER
from cujitfix.catalog.reading import need_for
from cujitfix.catalog.rows import DRIVER_ALIAS, DRIVER_LINK, KNOWS_GPU, PINNED, REACHES_GPU, Consumer, Need
from cujitfix.inventory import with_gpus, with_parts, without_parts
from cujitfix.inventory.consumers import with_own_route
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import UNKNOWN, Version
from cujitfix.settings import Settings
from cujitfix.system import host
from cujitfix.system.common import interpreter

# Stands for every program of the environment, in what `fix --add` has asked for.
ANY_PROGRAM = Consumer("this environment")
_ASK_SECONDS = 30
# Some of these functions return the number, and some write it through a pointer and return 0.
_ASK = "import ctypes as c, sys; n = c.c_int(); print(c.CDLL(sys.argv[1])[sys.argv[2]](c.byref(n)) or n.value)"


def needs_of(inventory: Inventory, modules: Sequence[str | None] | None = None) -> Iterator[tuple[Consumer, Need]]:
    """Those that fall due when these modules are imported, or at any time. None stands for the start."""
    for consumer in inventory.consumers:
        for row in consumer.needs:
            if modules is None or row.before in modules:
                for need in row.read(row, consumer) if row.read else [row]:
                    yield consumer, need._replace(search=with_own_route(need.search, *(need.own or [consumer.name])))
    if modules is None or None in modules:
        yield from ((ANY_PROGRAM, need_for([file], None, routes.LOADER)) for file in inventory.holdings.added)


def _asked_version(copy: Copy) -> Version:
    """In a child, since a library that has been loaded cannot be relied on to leave."""
    import subprocess

    try:
        command = [interpreter(), "-I", "-S", "-c", _ASK, copy.path, PARTS[copy.kind].version_call]
        number = int(
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ASK_SECONDS).stdout
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return UNKNOWN
    major, rest = divmod(number, 10_000 if number >= 10_000 else 1000)
    return Version((major, *divmod(rest, 100)))


def _with_versions_in_front(inventory: Inventory) -> Inventory:
    """A copy on LD_LIBRARY_PATH is kept unless it is older than the pinned one, and its name may not tell."""
    nameless = [
        copy
        for copy in inventory.copies
        if copy.version == UNKNOWN and not copy.defect and copy.reached_by(routes.LIBRARY_PATH)
    ]
    asked = {(copy.kind, copy.folder): _asked_version(copy) for copy in nameless if PARTS[copy.kind].version_call}

    def with_version(copy: Copy) -> Copy:
        kinds = (copy.kind, PARTS[copy.kind].same_release_as) if copy in nameless else ()
        version = next((asked[kind, copy.folder] for kind in kinds if (kind, copy.folder) in asked), None)
        return copy._replace(version=version) if version else copy

    return inventory._replace(copies=tuple(map(with_version, inventory.copies))) if asked else inventory


def with_clashes(inventory: Inventory) -> Inventory:
    from cujitfix.catalog import math_header

    folders = [copy.folder for copy in inventory.of(CRT) if host.NAME == "linux" and copy.origin != "conda"]
    clashing = (each for each in folders if math_header.clashes(os.path.join(each, math_header.NAME)))
    return inventory._replace(clashing=tuple(clashing))


def with_needs(inventory: Inventory, settings: Settings, needs: Iterable[tuple[Consumer, Need]]) -> Inventory:
    inventory = without_parts(inventory)._replace(needs=tuple(needs))
    inventory = with_parts(
        inventory, settings, [name for _, need in inventory.needs for name in (*need.parts, *need.extras)]
    )
    means = {need.means for _, need in inventory.needs}
    if means & {DRIVER_ALIAS, DRIVER_LINK} and host.NAME == "linux":
        inventory = inventory._replace(driver_links=tuple(host.paths_of(UNVERSIONED_DRIVER)))
    if any(NVCC in need.parts for _, need in inventory.needs):
        inventory = with_clashes(inventory)
    if PINNED in means:
        inventory = _with_versions_in_front(inventory)
    for _, need in inventory.needs:
        releases = {
            copy.version.release for name in need.parts if PARTS[name].knows_gpus for copy in inventory.of(name)
        }
        if len(releases) > 1 and {KNOWS_GPU, REACHES_GPU}.intersection(need.rules):  # only then can the GPU decide
            inventory = with_gpus(inventory, exact=False)
    return inventory
