"""Installed packages, read from their metadata folders: importlib.metadata is too slow for start-up."""

import os
import sys
from collections.abc import Sequence

from cujitfix.records import Record
from cujitfix.system import host
from cujitfix.system.common import names_in, read_text

_METADATA = (".dist-info", ".egg-info")
_MAX_RECORD_BYTES = 64 << 20
_NAME_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
_WINDOWS = host.NAME == "windows"
_THIS_SYSTEM = {
    "sys_platform": sys.platform,
    "platform_system": {"win32": "Windows", "darwin": "Darwin"}.get(sys.platform, "Linux"),
    "os_name": os.name,
    "platform_machine": {"x86_64": "AMD64", "arm64": "ARM64"}[host.PROCESSOR] if _WINDOWS else host.PROCESSOR,
}


def normal_name(name: str) -> str:
    return name.lower().replace("_", "-").replace(".", "-")


def _may_hold(clause: str) -> bool:
    """False only for a comparison that rules this system out."""
    for operator in ("==", "!="):
        variable, found, value = (word.strip(" ()'\"") for word in clause.partition(operator))
        if found and variable in _THIS_SYSTEM:
            return (value == _THIS_SYSTEM[variable]) == (operator == "==")
    return True


class Requirement(Record):
    name: str
    extras: tuple[str, ...]
    specifier: str  # such as ">=12,<13"
    marker: str

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        text, _, marker = text.strip().partition(";")
        rest = text.lstrip(_NAME_LETTERS)
        extras, _, specifier = rest.replace(" ", "").rpartition("]")
        name = normal_name(text[: len(text) - len(rest)])
        return cls(name, tuple(filter(None, extras[1:].split(","))), specifier.strip("()"), marker.strip())

    @property
    def is_for_an_extra(self) -> bool:
        return "extra" in self.marker

    @property
    def is_for_this_system(self) -> bool:
        return any(all(map(_may_hold, option.split(" and "))) for option in self.marker.split(" or "))

    @property
    def exact_version(self) -> str:
        """Empty unless it pins one."""
        return self.specifier[2:] if self.specifier.startswith("==") and "," not in self.specifier else ""


class Distribution(Record):
    name: str  # in its normal form
    version: str = ""  # empty for a build without metadata
    site: str = ""
    metadata: str = ""  # its folder

    def requirements(self) -> list[Requirement]:
        """Those of this system, with those of every extra: nothing records which extras were asked for."""
        found = []
        for line in (read_text(self.metadata, "METADATA") or read_text(self.metadata, "PKG-INFO")).splitlines():
            if not line:
                break  # its description follows
            if line.startswith("Requires-Dist:"):
                found.append(Requirement.parse(line.partition(":")[2]))
        return [requirement for requirement in found if requirement.is_for_this_system]

    def record(self) -> str:
        """Its list of files as text, in which a search is quick."""
        return read_text(self.metadata, "RECORD", limit=_MAX_RECORD_BYTES)

    def files(self) -> list[str]:
        """Relative to `site`, with forward slashes."""
        return [line.rsplit(",", 2)[0].strip('"') for line in self.record().splitlines()]

    def was_requested(self) -> bool:
        """Whether the user named it, and it did not merely come with another."""
        return os.path.exists(os.path.join(self.metadata, "REQUESTED"))

    def installer(self) -> str:
        """The program that installed it, such as "pip"."""
        return read_text(self.metadata, "INSTALLER").strip()

    def editable_folder(self) -> str | None:
        """The source tree of an editable install."""
        tree = self.site.removesuffix(f"{os.sep}src")
        if self.metadata.endswith(".egg-info") and os.path.exists(os.path.join(tree, "setup.py")):
            return tree  # as `setup.py develop` leaves it
        text = read_text(self.metadata, "direct_url.json")
        source = _source_in(text) if '"editable"' in text else ()  # json is too slow for every start
        return source[1] if source[:1] == ("-e",) else None

    def source(self) -> tuple[str, ...]:
        """What it was built from, as pip's arguments. Empty if it came from an index, or as a wheel."""
        folder = self.editable_folder()
        return ("-e", folder) if folder else _source_in(read_text(self.metadata, "direct_url.json"))


def _source_in(direct_url: str) -> tuple[str, ...]:
    import json
    from urllib.parse import unquote, urlsplit

    try:
        origin = json.loads(direct_url)
        url, part = origin["url"], origin.get("subdirectory", "")
        if "dir_info" in origin:
            path = unquote(urlsplit(url).path)
            path = os.path.join(path.lstrip("/") if path[2:3] == ":" else path, *filter(None, [part]))
            return ("-e", path) if origin["dir_info"].get("editable") else (path,)
        if "vcs_info" in origin:
            url = "{vcs}+{0}@{commit_id}".format(url, **origin["vcs_info"])
        return () if url.endswith(".whl") else (f"{url}#subdirectory={part}" if part else url,)
    except (ValueError, KeyError, TypeError, AttributeError):
        return ()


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
    sites: dict[str, list[str]], prefixes: tuple[str, ...] = ("",), loose: Sequence[str] = ()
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
                project, version = normal_name(project), version.partition("-")[0] or "0"
            else:
                project, version = name.partition(".")[0], ""
            found.append(Distribution(project, version, site, os.path.join(site, name)))
    return found


def installed() -> dict[str, Distribution]:
    """All that this Python sees, by name. One that comes earlier on sys.path hides the later ones."""
    found: dict[str, Distribution] = {}
    for distribution in scan({site: names_in(site) for site in search_path()}):
        found.setdefault(distribution.name, distribution)
    return found
