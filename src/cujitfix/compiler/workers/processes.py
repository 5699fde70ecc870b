"""Starts, asks and stops one worker process, as seen from its parent."""

import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from cujitfix.compiler.calls import Call, crashed
from cujitfix.compiler.native import Result
from cujitfix.compiler.workers.precompiled import Group, Sharing, scratch_folder
from cujitfix.compiler.workers.program import Setup
from cujitfix.inventory.model import Copy
from cujitfix.system.common import interpreter, stamp_of

# A bare stand-in for the package lets its modules be imported from wherever they are, without running __init__.py.
_BOOTSTRAP = (
    "import sys; package = sys.modules['cujitfix'] = type(sys)('cujitfix'); package.__path__ = sys.argv[1:]; "
    "from cujitfix.compiler.workers.program import main; main()"
)
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_KEPT_OUTPUT_BYTES = 64 << 10
_BROKEN_OFF = (OSError, EOFError, ValueError, pickle.UnpicklingError)
_NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)


class Libraries(NamedTuple):
    """What a worker is to open."""

    builtins: Copy | None = None
    nvrtc: Copy | None = None
    nvjitlink: Copy | None = None


class NoWorker(Exception):
    """None can be started here, so the call has to be made in this process."""


class Worker:
    """One thread at a time may `run`. Any may `kill`. After a crash, the next call gets a new process."""

    def __init__(self, libraries: Libraries) -> None:
        self._libraries = libraries
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()
        self._ready = self._dismissed = False

    def start(self) -> None:
        """Returns without waiting for the process to be ready. Raises NoWorker."""
        builtins, nvrtc, linker = self._libraries
        if any(copy and stamp_of(copy.path) != copy.stamp for copy in self._libraries):
            raise NoWorker  # the file is no longer the library that this process has loaded
        arguments = ["-I", "-S", *(["-B"] if sys.dont_write_bytecode else []), "-c", _BOOTSTRAP, _PACKAGE]
        with self._lock:
            if self._dismissed:
                raise NoWorker
            try:
                command = [interpreter(), *arguments]
                scratch, self._printed = self._make_files()
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, stderr=self._printed, creationflags=_NO_WINDOW
                )
                self._ready = False
                self._send(
                    Setup(
                        parent=os.getpid(),
                        scratch=scratch,
                        builtins=builtins.path if builtins else None,
                        nvrtc=(nvrtc.path, nvrtc.version) if nvrtc else None,
                        nvjitlink=(linker.path, linker.version) if linker else None,
                    )
                )
            except OSError:
                raise NoWorker from None

    def _make_files(self) -> tuple[str | None, IO[bytes]]:
        """The name of a folder for precompiled headers, and a file for what the worker prints."""
        try:
            scratch = scratch_folder()
            self._resources.callback(shutil.rmtree, scratch, ignore_errors=True)
            return scratch, self._resources.enter_context(tempfile.TemporaryFile(buffering=0))
        except OSError:  # no folder is writable
            return None, self._resources.enter_context(open(os.devnull, "r+b", buffering=0))

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()

    def _receive(self) -> Any:
        assert self._process and self._process.stdout
        return pickle.load(self._process.stdout)

    def _take_printed(self) -> str:
        if not self._printed.tell():
            return ""
        self._printed.seek(0)
        text = self._printed.read(_KEPT_OUTPUT_BYTES).decode("utf-8", "replace")
        self._printed.seek(0)
        self._printed.truncate()
        return text

    def run(self, call: Call, sharing: Sharing | None = None) -> Result:
        """Raises NoWorker. What the library printed is added to the log of a failure."""
        if self._process is None:
            self.start()
        assert self._process
        try:
            self._ready = self._ready or self._receive() == "ready"
            self._send((call, sharing))
            result: Result = self._receive()
        except _BROKEN_OFF:
            self._process.kill()
            status = self._process.wait()
            printed = self._take_printed()
            self.close()
            if not self._ready:
                raise NoWorker from None
            return crashed(status, printed)
        printed = self._take_printed()
        return result._replace(log=result.log + printed) if result.status else result

    def run_group(self, group: Group) -> Iterator[tuple[int, Result]]:
        """The index and result of each call as it ends. If the worker itself dies, the rest get none."""
        if self._process:
            try:
                self._ready = self._ready or self._receive() == "ready"
                self._send((group, None))
                yield from iter(self._receive, None)
            except _BROKEN_OFF:
                self.close()

    def kill(self) -> None:
        """Ends the call in hand, and any later one."""
        with self._lock:
            self._dismissed = True
            if process := self._process:
                process.kill()

    def close(self) -> None:
        with self._lock:
            if process := self._process:
                process.kill()
                process.wait()
                for pipe in filter(None, (process.stdin, process.stdout)):
                    with contextlib.suppress(OSError):
                        pipe.close()
            self._process = None
            self._resources.close()


def run_once(libraries: Libraries, call: Call) -> Result:
    """Raises NoWorker."""
    with contextlib.closing(Worker(libraries)) as worker:
        return worker.run(call)
