"""Tells whether an extension fits the package that it was built against, by the symbols that it wants of it."""

import functools
import os
import re
import sys
from collections.abc import Iterable

from cujitfix.catalog.layouts import INTERPRETERS_LIBRARIES
from cujitfix.catalog.rows import CUDA, Base, Consumer
from cujitfix.inventory.extensions import Links
from cujitfix.inventory.model import Misfit
from cujitfix.system import host
from cujitfix.system.common import BinaryError, Symbols, names_in
from cujitfix.system.distributions import Distribution

_NEW_ABI, _OLD_STRING = "cxx11", "Ss"  # as the mangled names of libstdc++'s two strings have them


def _symbols_of(path: str) -> Symbols:
    try:
        return host.read_symbols(path)
    except BinaryError:
        return Symbols()


class InstalledBase:
    def __init__(self, consumer: Consumer, base: Base) -> None:
        self.consumer, self.base = consumer, base
        self._is_own = re.compile(base.symbols).search
        self._symbols_of = functools.cache(_symbols_of)
        self.names = [name for name in names_in(consumer.folders[0]) if name.startswith(base.libraries)]
        # The libraries for the GPU come last, since most extensions want nothing of them.
        self._libraries = [
            os.path.join(consumer.folders[0], name) for name in sorted(self.names, key=lambda name: "cuda" in name)
        ]

    def _path_of(self, library: str) -> str | None:
        condas = (os.path.join(sys.prefix, folder) for folder in INTERPRETERS_LIBRARIES)
        paths = (os.path.join(folder, library) for folder in (*self.consumer.folders[:1], *condas))
        return next(filter(os.path.exists, paths), None)

    def libraries_in(self, links: Links) -> list[str]:
        """Those that this build lacks too, if they are for a GPU."""
        named = [name for name in links.unmet if name.startswith(self.base.libraries)]
        return [name for name in named if self._path_of(name) or re.search(r"_cuda\.", name)]

    def _lacked(self, path: str, others: Iterable[str]) -> frozenset[str]:
        lacked = frozenset(filter(self._is_own, self._symbols_of(path).wanted))
        for library in others:
            if lacked:
                lacked -= self._symbols_of(library).defined
        return lacked

    def _has_new_abi(self) -> bool:
        return any(_NEW_ABI in name for path in self._libraries for name in self._symbols_of(path).defined)

    def _other_tag(self, found: Distribution) -> str:
        """A companion checks at import that it is for the same CUDA major."""
        ours, theirs = map(self.base.tag_of, (self.consumer.distribution, found))
        are_for_cuda = all(re.fullmatch(r"cu\d{3}", tag) for tag in (ours, theirs))
        differ = ours[:4] != theirs[:4] if are_for_cuda else theirs == "cpu" and self.consumer.platform == CUDA
        return theirs if found.name in self.base.companions and differ else ""

    def misfit(self, found: Distribution, binaries: dict[str, Links], everything: list[str]) -> Misfit | None:
        """`binaries` are the extension's that are linked to this base, and `everything` all that it has."""
        needed = {path: list(map(self._path_of, self.libraries_in(links))) for path, links in binaries.items()}
        loadable = {path: list(filter(None, paths)) for path, paths in needed.items() if all(paths)}
        if not loadable:
            return Misfit(needs_cuda=True) if self.consumer.platform != CUDA else None
        # Builds that differ only in a number are alternatives, of which one or none is loaded.
        alternatives: dict[str, set[frozenset[str]]] = {}
        for path, libraries in loadable.items():
            if all(self._symbols_of(library).defined for library in libraries):
                lacked = self._lacked(path, [*self._libraries, *libraries, *binaries[path].own, *everything])
                alternatives.setdefault(re.sub(r"\d+", "", path), set()).add(lacked)
        symbols = sorted({name for group in alternatives.values() if len(group) == 1 for name in next(iter(group))})
        if not symbols:
            return Misfit(tag=tag) if (tag := self._other_tag(found)) else None
        strings = _OLD_STRING if self._has_new_abi() else _NEW_ABI
        is_other_abi = host.NAME == "linux" and any(strings in name and "c10" in name for name in symbols)
        return Misfit(tuple(symbols), is_other_abi)
