"""Lists the binaries of installed distributions, and tells whose files others have overwritten."""

import os
import re
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from typing import NamedTuple

from cujitfix.store.integrity import digest_of
from cujitfix.system import host
from cujitfix.system.common import names_in, read_text, stamp_of
from cujitfix.system.distributions import Distribution

_ENDING = r"\.(?:pyd|dll)" if host.NAME == "windows" else r"\.so(?:\.\d+)*"
_END_OF_ROW = re.compile(rf'{_ENDING}"?,([^,\n]*),(\d*)\r?$', re.MULTILINE | re.IGNORECASE)
_IS_BINARY = re.compile(f"{_ENDING}$", re.IGNORECASE)


class File(NamedTuple):
    folder: str  # from which it is imported
    name: str  # relative to that, with forward slashes
    digest: str = ""
    size: str = ""

    @property
    def path(self) -> str:
        return os.path.normpath(os.path.join(self.folder, self.name))

    @property
    def top_module(self) -> str:
        """Empty if it lies in no package."""
        top, is_folder, _ = self.name.partition("/")
        top = top if is_folder else self.module
        return top if top.isidentifier() else ""

    @property
    def module(self) -> str:
        """Empty unless it is named as an extension module is."""
        name = self.name.rpartition("/")[2]
        suffix = name[name.find(".") :]
        module = self.name.removesuffix(suffix).replace("/", ".")
        is_plain_library = suffix == ".so" and name.startswith("lib")
        is_module = suffix in EXTENSION_SUFFIXES and all(map(str.isidentifier, module.split(".")))
        return module if is_module and not is_plain_library else ""


def _is_for_another_python(name: str) -> bool:
    """A source tree keeps what was built in it for earlier environments."""
    return bool(re.search(r"\.cp(ython-)?3\d", name)) and not name.endswith(EXTENSION_SUFFIXES[0])


def _built_in_place(root: str, folder: str = "") -> Iterator[File]:
    for name in names_in(os.path.join(root, folder)):
        path = os.path.join(root, folder, name)
        if _IS_BINARY.search(name) and not _is_for_another_python(name):
            yield File(root, folder + name)
        elif os.path.exists(os.path.join(path, "__init__.py")) and not os.path.islink(path):
            yield from _built_in_place(root, f"{folder}{name}/")


def binaries_of(found: Distribution) -> list[File]:
    text, files = found.record(), []
    for row in _END_OF_ROW.finditer(text):
        name = text[text.rfind("\n", 0, row.start()) + 1 : row.start(1) - 1].strip('"')
        files.append(File(found.site, name.replace("\\", "/"), row[1], row[2]))
    if source := found.editable_folder():
        files += [file for root in (source, os.path.join(source, "src")) for file in _built_in_place(root)]
    elif not text:  # an egg-info, as some of conda's packages have
        packages = read_text(found.metadata, "top_level.txt").split()
        files += [file for package in packages for file in _built_in_place(found.site, f"{package}/")]
    return files


def _is_on_disk(file: File, rivals: Iterable[File]) -> bool:
    """Its size mostly tells, and else its checksum does."""
    size = "".join(map(str, stamp_of(file.path)[2:3]))
    if not size or file.size != size:
        return False
    return all(rival.size != size for rival in rivals) or digest_of(file.path) in file.digest


def overwritten(files: dict[str, list[File]]) -> dict[str, list[str]]:
    """For each distribution that has lost a binary to others, their names."""
    claims: dict[str, dict[str, File]] = {}
    for name, own in files.items():
        for file in own:
            claims.setdefault(file.path, {})[name] = file
    winners: dict[str, list[str]] = {}
    for claimed in (claimed for claimed in claims.values() if len(claimed) > 1):
        for name, file in claimed.items():
            rivals = {other: rival for other, rival in claimed.items() if rival.digest not in ("", file.digest)}
            if file.digest and rivals and _is_on_disk(file, rivals.values()):
                for loser in rivals:
                    winners[loser] = sorted({*winners.get(loser, ()), name})
    return winners
