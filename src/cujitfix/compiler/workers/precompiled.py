"""Precompiled headers: the state of NVRTC after a source's leading #include lines, saved for later sources.

NVRTC does not notice that a header has changed, and accepts only files that this very process made. So the caller
gives a key that covers all that those lines depend on. At any sign of trouble the source is compiled the plain way.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import IO, NamedTuple

from cujitfix.compiler.calls import CompileCall, perform
from cujitfix.compiler.native import Nvrtc, Result
from cujitfix.system import host

FIRST_RELEASE = (12, 8)
# Templates are instantiated in the same order as without the file, and the log stays the same too.
_FLAGS = ("--pch-messages=false", "--instantiate-templates-in-pch=false")
_MAX_REFUSED = 4096
_BLANKS = re.compile(rb"(?:\s|//[^\n\\]*\n|/\*[^\\]*?\*/)*")
_DIRECTIVE = re.compile(
    rb'(#[ \t]*(?:(include)[ \t]*(?:<[^>\n]+>|"[^"\n]+")|(?:define|undef)[ \t](?:[^\n\\/]|/(?![/*]))+|pragma once))'
    rb"[ \t\r]*(?://[^\n\\]*)?\n"
)
_PLACE_IN_LOG = re.compile(r"^(\S.*?)\((\d+)\): ", re.MULTILINE)


class Preamble(NamedTuple):
    """The plain directives at the top of a source, down to the last #include among them."""

    directives: tuple[bytes, ...]
    size: int  # in the source, comments included
    before_code: bool  # no further directive follows, so NVRTC stops saving exactly here


class Sharing(NamedTuple):
    """Tells a compile that others with this key have the same preamble."""

    key: str
    preamble: Preamble
    more_to_come: bool


class Group(NamedTuple):
    """Calls with one preamble, for one worker to spread over `at_once` forks of itself."""

    calls: list[tuple[CompileCall, Sharing]]
    at_once: int


def preamble_of(source: bytes) -> Preamble | None:
    def after_blanks(position: int) -> int:
        blanks = _BLANKS.match(source, position)
        return blanks.end() if blanks else position

    directives, count, size, position = [], 0, 0, 0
    while match := _DIRECTIVE.match(source, after_blanks(position)):
        directives.append(match[1])
        position = match.end()
        if match[2]:
            count, size = len(directives), position
    if not count:
        return None
    following = source[after_blanks(size) :][:7]
    return Preamble(tuple(directives[:count]), size, following[:1].isalpha() or following.startswith(b"__"))


def scratch_folder() -> str:
    """A name for a folder that does not exist yet. Raises OSError."""
    return os.path.join(tempfile.gettempdir(), f"cujitfix-{os.urandom(8).hex()}")


@contextlib.contextmanager
def _made(folder: str) -> Iterator[None]:
    """An empty folder. On Linux it goes afterwards, and a shell removes it if this process is killed first."""
    shutil.rmtree(folder, ignore_errors=True)
    if sys.platform == "win32":  # only workers precompile there, and they or their parent remove it
        os.mkdir(folder, 0o700)
        yield
        return
    command = ["/bin/sh", "-c", 'trap "" HUP INT TERM; read _; command -p rm -rf -- "$0"', folder]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, start_new_session=True
    ) as guard:
        try:
            os.mkdir(folder, 0o700)
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            guard.kill()


class _Saved:
    """A precompiled file. On Linux it loses its name at once, so it goes with the process, however that ends."""

    def __init__(self, path: str) -> None:
        self.path, self.was_used = path, False
        self._file: IO[bytes] | None = None
        if sys.platform == "win32":
            os.stat(path)
        else:
            self._file = open(path, "rb")  # noqa: SIM115
            self.path = f"/proc/self/fd/{self._file.fileno()}"

    def __del__(self) -> None:
        if self._file:
            self._file.close()


def _with_file(call: CompileCall, option: str, path: str) -> CompileCall:
    folder = host.for_compiler(f"-I{os.path.dirname(path)}")[2:].decode("utf-8", "surrogateescape")
    return call._replace(flags=(*call.flags, *_FLAGS, f"{option}={os.path.join(folder, os.path.basename(path))}"))


def _went_wrong(result: Result) -> bool:
    return bool(result.status) or "precompiled header" in result.log or "PCH" in result.log


class Precompiler:
    def __init__(self, compiler: Nvrtc, scratch: str, most_files: int) -> None:
        self._compiler, self._scratch, self._most_files = compiler, scratch, most_files
        self._saved: dict[str, _Saved] = {}
        self._refused: set[str] = set()  # keys for which it did not work, or did not pay
        self._saving = threading.Lock()

    def compile(self, call: CompileCall, sharing: Sharing) -> Result:
        key, result = sharing.key, None
        wanted = sharing.more_to_come and key not in self._saved and key not in self._refused
        if wanted and self._saving.acquire(blocking=False):
            try:
                result = self._save(call, sharing)
            finally:
                self._saving.release()
        if result is None and (saved := self._saved.get(key)):
            saved.was_used = True
            result = perform(_with_file(call, "--use-pch", saved.path), self._compiler)
        if result is not None and not _went_wrong(result):
            return result
        plain = perform(call, self._compiler)
        if result is not None and not plain.status:
            self._refuse(key)
        return plain

    def save_preamble(self, call: CompileCall, sharing: Sharing) -> None:
        """Without compiling the rest of the source."""
        self._save(call, sharing._replace(preamble=sharing.preamble._replace(before_code=False)))

    def _refuse(self, key: str) -> None:
        if len(self._refused) >= _MAX_REFUSED:
            self._refused.clear()
        self._refused.add(key)
        self._saved.pop(key, None)

    def _make_room(self) -> None:
        for key, saved in list(self._saved.items())[: 1 - self._most_files or None]:
            self._saved.pop(key, None)
            if not saved.was_used:
                self._refuse(key)

    def _save(self, call: CompileCall, sharing: Sharing) -> Result | None:
        """Gives the call's own result, if the same compile could make that too."""
        preamble, result = sharing.preamble, None
        top = call.source[: preamble.size]
        saving = call if preamble.before_code else call._replace(source=top, expressions=())
        path = os.path.join(self._scratch, "preamble.pch")
        self._make_room()
        try:
            with _made(self._scratch):
                result = perform(_with_file(saving, "--create-pch", path), self._compiler)
                # A warning about the preamble would be missing from the later logs.
                places = _PLACE_IN_LOG.findall(result.log)
                quiet = all(file == call.name and int(line) > top.count(b"\n") for file, line in places)
                if quiet and not _went_wrong(result):
                    self._saved[sharing.key] = _Saved(path)
                elif not (result.status and preamble.before_code):  # else the mistake may be this source's alone
                    self._refuse(sharing.key)
        except OSError:
            self._refuse(sharing.key)
        return result if preamble.before_code else None
