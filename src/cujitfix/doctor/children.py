"""Child processes that tell what they are doing, so that a crash or a hang can be placed."""

import collections
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from typing import Any

MARK = "@cujitfix "
_KEPT_LINES, _LONGEST_LINE = 2000, 1 << 26
_LAST_WORDS_SECONDS = 1  # a grandchild may hold the pipe open for ever


def tell(**message: object) -> None:
    """The child's side. Pickles are safe here: both ends are this program."""
    print(f"\n{MARK}{pickle.dumps(message).hex()}", flush=True)


class Child:
    """`news` is set whenever it tells something, and when its output ends."""

    def __init__(self, command: list[str], environment: dict[str, str], seconds: float, news: threading.Event) -> None:
        self.messages: list[dict[str, Any]] = []
        self.limit, self.seconds = seconds, 0.0
        self.status: int | None = None  # stays None if it hung
        self._lines: collections.deque[bytes] = collections.deque(maxlen=_KEPT_LINES)
        self._news, self._started, self._ended = news, time.monotonic(), False
        self._process = subprocess.Popen(
            command,
            env=environment | {"PYTHONWARNINGS": "ignore", "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while line := output.readline(_LONGEST_LINE):
                if line.startswith(MARK.encode()):
                    with contextlib.suppress(ValueError, EOFError, pickle.UnpicklingError):  # cut short by a crash
                        self.messages.append(pickle.loads(bytes.fromhex(line[len(MARK) :].decode())))
                    self._news.set()
                elif line.strip():
                    self._lines.append(line[:4000].rstrip())
        self._news.set()

    def has_ended(self) -> bool:
        """Also ends it, once its time is up."""
        if not self._ended:
            self.seconds = time.monotonic() - self._started
            self.status = self._process.poll()
            if self.status is not None or self.seconds > self.limit:
                self.stop()
        return self._ended

    def stop(self) -> None:
        if not self._ended:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)  # with any compiler that it started
            with contextlib.suppress(subprocess.TimeoutExpired):  # a process inside a hung driver cannot be killed
                self._process.wait(_LAST_WORDS_SECONDS)
            self._reader.join(_LAST_WORDS_SECONDS)
            self._ended = True

    def last(self, key: str, default: Any = None) -> Any:
        """What it last told under this key."""
        return next((message[key] for message in reversed(self.messages) if key in message), default)

    @property
    def output(self) -> str:
        return b"\n".join(self._lines.copy()).decode("utf-8", "replace")

    @property
    def fate(self) -> str:
        """For a child that did not finish."""
        if self.status is None:
            return f"hung for {self.limit:g} seconds"
        return f"died of {signal.strsignal(-self.status)}" if self.status < 0 else f"ended with status {self.status}"

    @property
    def last_words(self) -> str:
        last = self.output.strip().rpartition("\n")[2].strip()[:300]
        return f" Its last words: {last}" if last else ""
