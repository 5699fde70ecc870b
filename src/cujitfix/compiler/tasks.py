"""One run of a compiler: its call, its place in the cache, and the headers that it is given."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cujitfix.compiler.cache import keys
from cujitfix.compiler.cache.entries import current_cache, key_of
from cujitfix.compiler.cache.manifest import Manifest, Unkeyable
from cujitfix.compiler.cache.options import effects_of
from cujitfix.compiler.calls import CompileCall, NvvmCall
from cujitfix.compiler.native import Result
from cujitfix.compiler.open_pair import OpenPair
from cujitfix.releases import Arch

if TYPE_CHECKING:
    from cujitfix.compiler.workers.precompiled import Sharing

_SMALL_SOURCE_BYTES = 2000
_SMALL_TASKS_PER_WORKER = 4  # starting a worker takes as long as these


class Task:
    """The steps are `look_up`, `scan`, making `call`, and `store_results`."""

    weight = 1.0  # how much of a worker it is worth

    def __init__(self, call: CompileCall | NvvmCall, target: Arch, key: str | None) -> None:
        self.call, self.target = call, target
        self.key = key  # None if it is not to be cached
        self.manifest: Manifest | None = None
        self.result: Result | None = None

    def look_up(self, states: dict[str, object]) -> bool:
        """`states` spares the tasks of one batch from looking at the same headers again."""
        self.result = current_cache().get(self.key, states) if self.key else None
        return self.result is not None

    def list_files(self, just_checked: set[object] | None = None) -> Manifest | None:
        """All that it could read, or None if that cannot be told."""
        return Manifest()

    def scan(self, just_checked: set[object] | None = None) -> None:
        self.manifest = self.list_files(just_checked)

    def preamble_key(self) -> str | None:
        """The same for tasks whose leading #include lines mean the same, while the files do not change."""
        return None

    def sharing(self) -> "Sharing | None":
        """After `scan`: what other tasks must have in common with this one to use the same precompiled header."""
        return None

    def supply_what_was_missing(self) -> bool:
        """After a failure: whether the task now has what its headers lacked, so that it is worth another try."""
        return False


class CudaTask(Task):
    """CUDA C++, for NVRTC."""

    def __init__(self, opened: OpenPair, asked: CompileCall, target: Arch, cache: bool, includes: bool) -> None:
        super().__init__(asked, target, None)
        self.asked = asked  # without the folders that cujitfix adds
        self._opened, self._cache, self._includes = opened, cache, includes
        self._texts = ((asked.name, asked.source), *asked.headers)
        self._cuda_folders: list[str] = opened.headers() if includes else []
        self._standard_folders: list[str] = []
        self._added_flags: tuple[str, ...] = ()
        if not includes and len(asked.source) < _SMALL_SOURCE_BYTES:
            self.weight = 1 / _SMALL_TASKS_PER_WORKER
        self._follow_folders()

    def _follow_folders(self) -> None:
        asked, folders = self.asked, self._cuda_folders
        added = (*self._added_flags, *[f"-I{folder}" for folder in folders + self._standard_folders])
        self.call = asked._replace(flags=asked.flags + added) if added else asked
        if self._cache:
            # The standard headers and added flags are not in the key: a compile that gets them fails without them.
            task = (asked.output, asked.expressions)
            self.key = keys.key_for(self._opened.builds, task, asked.flags, self._texts, folders)

    def list_files(self, just_checked: set[object] | None = None) -> Manifest | None:
        from cujitfix.compiler.cache.includes import scan

        try:
            keys.check_variables()
            effects = effects_of(self.asked.flags)
            texts = [*self._texts, ("", effects.prelude)]
            return scan(texts, effects.folders, self._cuda_folders + self._standard_folders, just_checked)
        except (Unkeyable, OSError):
            return None

    def scan(self, just_checked: set[object] | None = None) -> None:
        self.add_standard_headers_if_named()
        super().scan(just_checked)

    def add_standard_headers_if_named(self) -> None:
        """Saves the try that would fail."""
        if self._includes and not self._standard_folders:
            from cujitfix.compiler import extra_headers

            if extra_headers.surely_needs_standard(self.call):
                self._standard_folders = [extra_headers.STANDARD_FOLDER]
                self._follow_folders()

    def preamble_key(self) -> str | None:
        if not self._includes or os.environ.get("NVRTC_DISABLE_PCH"):
            return None
        from cujitfix.compiler.workers.precompiled import FIRST_RELEASE, preamble_of

        if self._opened.nvrtc.version < FIRST_RELEASE or not (preamble := preamble_of(self.asked.source)):
            return None
        try:
            place = (os.getcwd(), os.path.dirname(self.asked.name))
        except OSError:
            return None
        names, texts = [name for name, _ in self.asked.headers], [text for _, text in self.asked.headers]
        return key_of((preamble.directives, self.call.flags, place, names), texts)

    def sharing(self) -> "Sharing | None":
        if not self.manifest or not (key := self.preamble_key()):
            return None
        from cujitfix.compiler.workers.precompiled import Sharing, preamble_of

        preamble = preamble_of(self.asked.source)
        return preamble and Sharing(f"{key} {self.manifest.serial}", preamble, more_to_come=True)

    def supply_what_was_missing(self) -> bool:
        if not self.result or not self.result.status:
            return False
        from cujitfix.compiler import extra_headers

        if not self._added_flags and extra_headers.refused_thrust(self.result.log):
            self._added_flags = ("-default-device",)
        elif "open source file" not in self.result.log:
            return False
        elif not self._standard_folders and extra_headers.lacked_standard(self.result.log):
            self._standard_folders = [extra_headers.STANDARD_FOLDER]
        elif not self._search_for_headers_again():
            return False
        self._follow_folders()
        return True

    def _search_for_headers_again(self) -> bool:
        """Whether that helped. It also brings back those that were deleted from the cache."""
        had = [folder for folder in self._cuda_folders if os.path.isdir(folder)]
        self._cuda_folders = self._opened.headers(last_resort=True)
        return [folder for folder in self._cuda_folders if os.path.isdir(folder)] != had


def store_results(finished: Sequence[tuple[Task, Result]]) -> None:
    untouched: dict[Manifest, bool] = {}
    for task, result in finished:
        task.result = result
        if task.key and task.manifest and not result.status and result.data:
            if task.manifest not in untouched:
                untouched[task.manifest] = task.manifest.untouched_since_scan()
            if untouched[task.manifest]:
                current_cache().put(task.key, result, task.manifest)
