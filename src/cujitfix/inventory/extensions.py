"""Learns what packages without a row need, from what their extension modules are linked to."""

import os
from collections.abc import Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES

from cujitfix.catalog import routes
from cujitfix.catalog.parts import library_named
from cujitfix.catalog.reading import need_for
from cujitfix.catalog.rows import Consumer, Need
from cujitfix.inventory.model import Inventory
from cujitfix.system import distributions, host
from cujitfix.system.common import BinaryError
from cujitfix.system.distributions import Distribution

_MAX_BINARIES = 200  # of one extension module, and of one package


def unmet_links(path: str) -> list[str]:
    """What a binary and the libraries that come with it are linked to, and do not find in their own folders."""
    pending: list[tuple[str, tuple[str, ...]]] = [(path, ())]
    seen, unmet = {os.path.basename(path)}, []
    while pending and len(seen) < _MAX_BINARIES:
        file, inherited = pending.pop()
        try:
            binary = host.read_binary(file)
        except BinaryError:
            continue
        folders = (*binary.folders, *inherited)
        for name in [name for name in binary.needed if name not in seen]:
            seen.add(name)
            if own := next(filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)), None):
                pending.append((own, folders if binary.folders_first else inherited))
            else:
                unmet.append(name)
    return unmet


def _extension_modules(record: Sequence[str]) -> Iterator[tuple[str, str]]:
    for path in record:
        name = path.rpartition("/")[2]
        suffix = name[name.find(".") :]
        module = path.removesuffix(suffix).replace("/", ".")
        is_plain_library = suffix == ".so" and name.startswith("lib")
        if suffix in EXTENSION_SUFFIXES and not is_plain_library and all(map(str.isidentifier, module.split("."))):
            yield module, path


def _needs_of(found: Distribution, of_others: tuple[str, ...]) -> list[Need]:
    """One for each CUDA major that it has a build for."""
    text = found.record()
    if not any(f"{suffix}," in text for suffix in EXTENSION_SUFFIXES):
        return []
    record = found.files()
    carried = {path.rpartition("/")[2] for path in record}  # which it may load by itself
    by_major: dict[int | None, Need] = {}
    for module, path in list(_extension_modules(record))[:_MAX_BINARIES]:
        unmet = unmet_links(os.path.join(found.site, path))
        if files := [name for name in unmet if name not in carried and library_named(name)]:
            search = (
                (routes.WHEEL, *routes.EXTENSION)
                if any(name.startswith(of_others) for name in unmet)
                else routes.EXTENSION
            )
            need = need_for(files, module, search)
            if earlier := by_major.get(need.major):
                need = need_for([*earlier.sonames, *files], earlier.before, search)._replace(major=need.major)
            by_major[need.major] = need._replace(one_of=need.major is not None)
    return list(by_major.values())


def with_linked_packages(inventory: Inventory) -> Inventory:
    """This reads every extension module, so only `doctor` does it. An import waits for one to fail."""
    of_others = tuple(start for consumer in inventory.consumers for start in consumer.row.own_libraries)
    consumers = {consumer.name: consumer for consumer in inventory.consumers if not consumer.row.name}
    with_row = [consumer for consumer in inventory.consumers if consumer.row.name]
    seen = {consumer.name for consumer in with_row}
    rows = [consumer.distribution.metadata for consumer in with_row]
    for found in distributions.installed().values():
        is_known = found.name in seen or found.metadata in rows or found.name.startswith("nvidia-")
        if not is_known and (needs := _needs_of(found, of_others)):
            plain = Consumer(found.name, found)
            consumers[found.name] = consumers.get(found.name, plain)._replace(needs=tuple(needs))
    return inventory._replace(consumers=(*with_row, *consumers.values()))
