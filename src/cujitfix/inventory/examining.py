"""Finds every installed package that uses CUDA or PyTorch from its binaries. The import does none of this.

Healthy packages hold binaries that never load, so a lack counts only if it stops all of a package's GPU code.
"""

import ctypes
import functools
import os
import re
import sys
from collections.abc import Iterable, Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.layouts import INTERPRETERS_LIBRARIES
from cujitfix.catalog.parts import DRIVER, PARTS, library_named
from cujitfix.catalog.reading import binary_at, need_for
from cujitfix.catalog.rows import Consumer, Need
from cujitfix.inventory.extensions import Links, links_of
from cujitfix.inventory.fit_of_extensions import InstalledBase
from cujitfix.inventory.model import CxxLibrary, Examined, Inventory
from cujitfix.inventory.records_of_files import File, binaries_of, overwritten
from cujitfix.releases import Version
from cujitfix.system import distributions, host
from cujitfix.system.common import BinaryError
from cujitfix.system.distributions import Distribution

LIBSTDCXX = "libstdc++.so.6"
# These come with the driver, the loader or Python, or are only names that Windows maps to others.
_NOT_INSTALLABLE = (
    "libcuda.",
    "libnvidia-",
    "libnvcuvid",
    "libnvoptix",
    "ld-linux",
    "libpython",
    "nvcuda",
    "nvml",
    "nvcuvid",
    "nvencodeapi",
    "api-ms-",
    "ext-ms-",
    "python3",
)


def _glibc() -> Version | None:
    if sys.platform != "linux":
        return None
    try:
        return Version.parse((os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2])
    except (OSError, ValueError):  # another C library
        return None


def libstdcxx() -> CxxLibrary | None:
    """The one that this Python gets. Only the loader knows it: conda's Python prefers its own."""
    try:
        path = host.path_of(ctypes.CDLL(LIBSTDCXX))
    except OSError:
        return None
    version = binary_at(path, "GLIBCXX_").version
    return CxxLibrary(os.path.normpath(path), version) if version else None


def _oldest_needed(binaries: Iterable[str], prefix: str, here: Version | None) -> Version | None:
    """The version that would let one of them load, if none does with the one that is here."""
    needed = []
    for path in binaries if here else ():
        version = binary_at(path, prefix).version
        if version is None or (here and version <= here):
            return None
        needed.append(version)
    return min(needed, default=None)


def _has_kernels(path: str) -> bool:
    try:
        return host.has_section(path, ".nv_fatbin")
    except BinaryError:
        return False


def _needs_of(binaries: dict[File, Links], carried: set[str], search: tuple[str, ...]) -> list[Need]:
    """One for each CUDA major that it has a build for."""
    wanted = {
        file: names
        for file, links in binaries.items()
        if (names := [name for name in links.unmet if name.lower() not in carried and library_named(name)])
    }
    modules = {file: names for file, names in wanted.items() if file.module}
    by_major: dict[int | None, list[File]] = {}
    for file, names in (modules or wanted).items():
        by_major.setdefault(need_for(names, None).major, []).append(file)
    if not modules and len(by_major) > 1:
        by_major.pop(None, None)
    needs = []
    for major, files in by_major.items():
        names = [name for file in files for name in wanted[file]]
        if not modules:  # a plain library may be a plug-in that is never opened
            names = [name for name in names if all(name in wanted[file] for file in files)]
        if names:
            need = need_for(names, files[0].module or files[0].top_module or None, search)
            needs.append(need._replace(major=major, one_of=major is not None))
    return needs


class _Examiner:
    def __init__(self, inventory: Inventory, installed: dict[str, Distribution]) -> None:
        self.inventory = inventory
        self.files = {name: binaries_of(found) for name, found in installed.items()}
        self.overwritten = overwritten(self.files)
        self._read = functools.cache(binary_at)
        self._is_absent = functools.cache(self._is_nowhere)
        packages = (*inventory.consumers, *inventory.without_cuda)
        bases = (InstalledBase(each, each.row.base) for each in packages if each.row.base and each.folders)
        self.base = next(bases, None)
        self._of_base = self.base.names if self.base else []
        listed = (os.path.basename(file.name) for files in self.files.values() for file in files)
        self._shipped = {name.lower() for name in (*listed, *self._of_base)}  # a base may have no list of its files

    def _is_nowhere(self, name: str) -> bool:
        """Another package may load a library of its own first, wherever it keeps it."""
        if name.lower() in self._shipped or name.lower().startswith(_NOT_INSTALLABLE) or library_named(name):
            return False
        prefixes = {sys.prefix, sys.base_prefix}
        folders = [os.path.join(prefix, folder) for prefix in prefixes for folder in ("", *INTERPRETERS_LIBRARIES)]
        return not (host.paths_of(name) or any(os.path.exists(os.path.join(folder, name)) for folder in folders))

    def _is_linked_to_base(self, links: Links) -> bool:
        return bool(self.base and self.base.libraries_in(links))

    def gpu_binaries(self, found: Distribution) -> dict[File, Links]:
        def uses_cuda(file: File, links: Links) -> bool:
            names = [*links.unmet, *map(os.path.basename, links.own)]
            return DRIVER in names or any(map(library_named, names)) or _has_kernels(file.path)

        own = tuple(os.path.basename(file.name) for file in self.files[found.name])
        # The base loads its own libraries, also for an extension that could find them by itself.
        stop_at = tuple(name for name in self._of_base if name not in own)
        # What another has written over its files says nothing of it.
        others = {file.path for name in self.overwritten.get(found.name, ()) for file in self.files[name]}
        files = [file for file in self.files[found.name] if file.path not in others]
        linked = {file: links_of(file.path, self._read, stop_at) for file in files}
        return {
            file: links for file, links in linked.items() if self._is_linked_to_base(links) or uses_cuda(file, links)
        }

    def examine(self, found: Distribution, binaries: dict[File, Links]) -> Examined:
        # What they bring along, such as a helper that is linked to less, proves nothing by loading.
        brought = {path for links in binaries.values() for path in links.own}
        entries = {file: links for file, links in binaries.items() if file.path not in brought} or binaries
        paths = [file.path for file in entries]
        modules = tuple(dict.fromkeys(filter(None, (file.top_module for file in entries))))
        absences = (tuple(filter(self._is_absent, links.unmet)) for links in entries.values())
        with_cxx = all(LIBSTDCXX in links.unmet for links in entries.values())
        here = self.inventory.libstdcxx
        examined = Examined(
            found,
            binaries=tuple(paths),
            modules=modules,
            absent=min(absences, key=len, default=()),
            glibc=_oldest_needed(paths, "GLIBC_", self.inventory.glibc),
            glibcxx=_oldest_needed(paths, "GLIBCXX_", here.version if here and with_cxx else None),
            overwritten_by=tuple(self.overwritten.get(found.name, ())),
            has_lost_files=any(_has_lost(found, module) for module in modules),
        )
        linked = {file.path: links for file, links in binaries.items() if self._is_linked_to_base(links)}
        if self.base is None or not linked or found == self.base.consumer.distribution:
            return examined
        misfit = self.base.misfit(found, linked, [file.path for file in self.files[found.name]])
        return examined._replace(base=self.base.consumer, misfit=misfit)


def _has_lost(found: Distribution, module: str) -> bool:
    """Removing one of two distributions that share a folder takes the other's files along."""
    start = f"{module}/__init__.py"
    return not os.path.exists(os.path.join(found.site, start)) and f"\n{start}," in f"\n{found.record()}"


def _says_gpu(found: Distribution) -> bool:
    """For one whose binaries have all been replaced by another's."""
    names = [found.name, *(each.name for each in found.requirements() if not each.is_for_an_extra)]
    return any(re.search(r"gpu|cuda|-cu1\d|^nvidia-|^torch$", name) for name in names)


def _dependencies(installed: Sequence[Distribution]) -> frozenset[str]:
    required = {each.name for found in installed for each in found.requirements() if not each.is_for_an_extra}
    return frozenset(found.name for found in installed if found.name in required and not found.was_requested())


def with_examined_packages(inventory: Inventory) -> Inventory:
    """Packages without a row become consumers, with the needs that their binaries show."""
    wheels = {wheel for part in PARTS.values() for wheel in part.wheels.values()}
    installed = distributions.installed()
    if host.NAME == "linux":
        inventory = inventory._replace(glibc=_glibc(), libstdcxx=libstdcxx())
    examiner = _Examiner(inventory, installed)
    with_row = [consumer for consumer in inventory.consumers if consumer.row.name]
    others = {consumer.name: consumer for consumer in inventory.consumers if not consumer.row.name}
    of_cpu = {each.distribution.name for each in inventory.without_cuda}
    examined = []
    for found in installed.values():
        if found.name in of_cpu and inventory.gpus and (rivals := examiner.overwritten.get(found.name)):
            examined.append(Examined(found, overwritten_by=tuple(rivals)))  # it only looks like a CPU build
        if found.name in (*wheels, *of_cpu) or found.name.startswith("nvidia-"):
            continue
        binaries = examiner.gpu_binaries(found)
        if not binaries and not (found.name in examiner.overwritten and _says_gpu(found)):
            continue
        package = examiner.examine(found, binaries)
        examined.append(package)
        if not any(
            found.name in (each.name, each.distribution.name) or each.row.goes_by(found.name) for each in with_row
        ):
            carried = {os.path.basename(file.name).lower() for file in examiner.files[found.name]}
            search = (routes.WHEEL, *routes.EXTENSION) if package.base else routes.EXTENSION
            # No library would help a build that must be replaced.
            needs = [] if package.misfit else _needs_of(binaries, carried, search)
            others[found.name] = others.get(found.name, Consumer(found.name, found))._replace(needs=tuple(needs))
    return inventory._replace(
        consumers=(*with_row, *others.values()),
        examined=tuple(examined),
        dependencies=_dependencies(list(installed.values())),
    )
