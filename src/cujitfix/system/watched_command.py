"""Runs a command whose output is shown as it comes and kept, and which leaves no process behind if it is stopped."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO

from cujitfix.system.common import names_in, read_text

_HEAD_BYTES, _TAIL_BYTES = 256 << 10, 4 << 20
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 3


class Transcript:
    """Copies bytes through, and keeps their start and their end."""

    def __init__(self) -> None:
        self._head, self._tail = bytearray(), bytearray()

    def add(self, data: bytes, descriptor: int = 2) -> None:
        (self._head if len(self._head) < _HEAD_BYTES else self._tail).extend(data)
        if len(self._tail) > 2 * _TAIL_BYTES:
            del self._tail[:-_TAIL_BYTES]
        with contextlib.suppress(OSError):  # if nobody reads any more, the command must still go on
            while data:
                data = data[os.write(descriptor, data) :]

    def __bytes__(self) -> bytes:
        return bytes(self._head + self._tail)


def _descendants() -> list[int]:
    """The living ones. ninja starts its commands in process groups of their own, so no one signal reaches all."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, names_in("/proc")):
        fields = read_text("/proc", name, "stat").rpartition(")")[2].split()
        if fields and fields[0] != "Z":
            children.setdefault(int(fields[1]), []).append(int(name))
    found = list(children.get(os.getpid(), ()))
    for process in found:  # which grows
        found += children.get(process, ())
    return found


def _stop_all(child: "subprocess.Popen[bytes]", number: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
    else:
        deadline, asked = time.monotonic() + _GRACE_SECONDS, set[int]()
        while left := _descendants():
            is_late = time.monotonic() > deadline
            for process in left if is_late else set(left) - asked:
                with contextlib.suppress(OSError):
                    os.kill(process, signal.SIGKILL if is_late else number)
            asked.update(left)
            if time.monotonic() > deadline + _GRACE_SECONDS:
                break  # they are another user's
            time.sleep(0.05)


def run_watched(command: Sequence[str], environment: Mapping[str, str]) -> tuple[int, bytes | None]:
    """Its status as a shell gives it, and its output, or None if it was interrupted. Raises OSError."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans then stay our descendants
    program = shutil.which(command[0], path=environment.get("PATH")) or command[0]
    transcript, received = Transcript(), list[int]()

    def copy(stream: IO[bytes], descriptor: int) -> None:
        while data := stream.read(1 << 16):
            transcript.add(data, descriptor)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    handlers = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        pipe = subprocess.PIPE
        child = subprocess.Popen([program, *command[1:]], env=environment, stdout=pipe, stderr=pipe, bufsize=0)
        copiers = [
            threading.Thread(target=copy, args=each, daemon=True) for each in ((child.stdout, 1), (child.stderr, 2))
        ]
        for copier in copiers:
            copier.start()
        while child.poll() is None and not received:
            time.sleep(0.05)
        if received:
            _stop_all(child, received[0])
            return 128 + received[0], None
        for copier in copiers:
            copier.join(2)  # a process that it left running may hold the pipe
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    status = child.returncode
    return status - (1 << 32) if status >= 1 << 31 else 128 - status if status < 0 else status, bytes(transcript)
