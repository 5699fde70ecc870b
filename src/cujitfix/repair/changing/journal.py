"""Replaces files of the environment so that a kill at any moment can be recovered from, and the whole be undone.

It lies in site-packages, so that files move by renaming:

    .cujitfix-changes/current/N/record.json    written before step N moves anything
    .cujitfix-changes/current/N/old/INDEX      the files that were replaced or removed
    .cujitfix-changes/last/                    the same, of the last change that was completed
"""

import contextlib
import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cujitfix.store.integrity import digest_of
from cujitfix.store.writing import failure
from cujitfix.system import distributions
from cujitfix.system.common import names_in
from cujitfix.system.folders import write_atomically

FORMAT = 1
_FOLDER = ".cujitfix-changes"


def _move(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        os.replace(shutil.copy2(source, f"{target}.part", follow_symlinks=False), target)
        os.unlink(source)


def _digest(path: str) -> str:
    return digest_of(path) if os.path.isfile(path) else ""


class Journal:
    def __init__(self, site: str) -> None:
        self.site, self.folder = site, os.path.join(site, _FOLDER)
        self._current, self._last, self._trash = (
            os.path.join(self.folder, name) for name in ("current", "last", "trash")
        )

    @classmethod
    def existing(cls) -> list["Journal"]:
        return [cls(site) for site in distributions.search_path() if os.path.isdir(os.path.join(site, _FOLDER))]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Whatever stops the work inside, an unfinished change is taken back."""
        import filelock

        os.makedirs(self.folder, exist_ok=True)
        try:
            lock = filelock.FileLock(os.path.join(self.folder, "lock")).acquire(timeout=0)
        except filelock.Timeout:
            raise failure(
                "change-failed", "Another `cujitfix fix` is changing this environment.", "Wait for it."
            ) from None
        with lock:
            if self.is_unfinished and self.changed_since(unfinished=True):
                self.commit()  # the user has gone on from there, and putting files back would undo their work
            try:
                yield
            finally:
                self.restore()

    @property
    def is_unfinished(self) -> bool:
        return any(self._steps(self._current))

    @property
    def has_last(self) -> bool:
        return os.path.isdir(self._last)

    def kept_megabytes(self) -> int:
        sizes = (
            os.lstat(os.path.join(parent, name)).st_size for parent, _, names in os.walk(self._last) for name in names
        )
        return sum(sizes) // 1_000_000

    def scratch(self) -> str:
        """A new folder, which goes when the change ends."""
        os.makedirs(folder := os.path.join(self._trash, os.urandom(4).hex()))
        return folder

    def _steps(self, change: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """The last first. Paths are relative, since an environment may be moved."""
        for name in sorted(filter(str.isdecimal, names_in(change)), key=int, reverse=True):
            path = os.path.join(change, name, "record.json")
            try:
                with open(path, "rb") as file:
                    record = json.load(file)
                if record["format"] != FORMAT:
                    raise ValueError("it is of a later release of cujitfix")
            except FileNotFoundError:
                continue  # that step moved nothing
            except (ValueError, KeyError, TypeError) as error:
                summary = f"The record of a change of packages cannot be read ({path}): {error}."
                raise failure(
                    "change-failed", summary, "Use the cujitfix that made it. The old files are beside it."
                ) from None
            yield os.path.dirname(path), record

    def _path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.site, name))

    def replace(
        self, new: Mapping[str, str], removed: Iterable[str], what: list[str], watched: Iterable[str] = ()
    ) -> None:
        """One step. `new` gives the file that is to be moved to each path, and `what` describes it."""
        step = os.path.join(self._current, str(len(names_in(self._current))))
        kept = [path for path in dict.fromkeys((*removed, *new)) if os.path.isfile(path) or os.path.islink(path)]
        added = sorted(new.keys() - set(kept))
        record: dict[str, Any] = {"format": FORMAT, "what": what}
        record |= {"kept": self._relative(kept), "added": self._relative(added)}
        # These show whether anything else has since touched what the step did.
        witnesses = [*(path for path in (*kept, *added) if path.endswith(("RECORD", "pyproject.toml"))), *watched]
        digests = ([_digest(path), _digest(new.get(path, ""))] for path in witnesses)
        record["digests"] = dict(zip(self._relative(witnesses), digests, strict=True))
        os.makedirs(step)
        write_atomically(os.path.join(step, "record.json"), json.dumps(record).encode(), durable=True)
        for index, path in enumerate(kept):
            _move(path, os.path.join(step, "old", str(index)))
        self._remove_empty_folders(kept)
        for path, source in new.items():
            _move(source, path)

    def _relative(self, paths: Iterable[str]) -> list[str]:
        return [os.path.relpath(path, self.site) for path in paths]

    def _remove_empty_folders(self, gone: Iterable[str]) -> None:
        """Python would import one as a package, and installers take one for a distribution."""
        folders = set()
        for path in gone:
            while (path := os.path.dirname(path)).startswith(self.site + os.sep) and path not in folders:
                folders.add(path)
        for folder in sorted(folders, reverse=True):
            if names_in(folder) == ["__pycache__"]:
                shutil.rmtree(os.path.join(folder, "__pycache__"), ignore_errors=True)
            with contextlib.suppress(OSError):
                os.rmdir(folder)

    def _discard(self, folder: str) -> None:
        if os.path.isdir(folder):
            os.replace(folder, os.path.join(self.scratch(), "gone"))

    def restore(self) -> None:
        """Takes back the current change. It can be stopped and repeated."""
        shutil.rmtree(self._trash, ignore_errors=True)  # first, since the disk may be full
        for step, record in self._steps(self._current):
            added = list(map(self._path, record["added"]))
            for path in added:
                if os.path.isfile(path) or os.path.islink(path):
                    os.unlink(path)
            self._remove_empty_folders(added)
            for index, name in enumerate(record["kept"]):
                if os.path.lexists(old := os.path.join(step, "old", str(index))):
                    _move(old, self._path(name))
            os.unlink(os.path.join(step, "record.json"))
        shutil.rmtree(self._current, ignore_errors=True)

    def commit(self) -> None:
        self._discard(self._last)
        os.replace(self._current, self._last)

    def what_was_done(self) -> list[str]:
        return [line for _, record in reversed(list(self._steps(self._last))) for line in record["what"]]

    def changed_since(self, unfinished: bool = False) -> list[str]:
        """What taking back the last change, or the unfinished one, would overwrite or leave twice."""
        known: dict[str, set[str]] = {}
        tops = set()
        for _, record in self._steps(self._current if unfinished else self._last):
            tops |= {name.partition(os.sep)[0] for name in (*record["kept"], *record["added"])}
            for name, digests in record["digests"].items():
                known.setdefault(name, {""}).update(digests)
        edited = [name for name, digests in known.items() if _digest(self._path(name)) not in digests]
        projects = {name.partition("-")[0] for name in tops if name.endswith(".dist-info")}
        others = set(names_in(self.site)) - tops
        again = [name for name in others if name.endswith(".dist-info") and name.partition("-")[0] in projects]
        return sorted({*(os.path.basename(name.removesuffix(f"{os.sep}RECORD")) for name in edited), *again})

    def undo(self) -> None:
        os.replace(self._last, self._current)
        self.restore()

    def forget(self) -> None:
        self._discard(self._last)
