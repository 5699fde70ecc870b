"""The program of a worker process. It opens the libraries that it is given, and makes calls until its parent goes.

Messages are pickles on its standard input and output. It never runs cujitfix/__init__.py, and so plans nothing.
"""

import os
import pickle
import queue
import shutil
import signal
import sys
import threading
import time
from typing import IO, Any, NamedTuple, NoReturn

from cujitfix.compiler.calls import perform
from cujitfix.compiler.native import NvJitLink, Nvrtc
from cujitfix.compiler.workers.precompiled import Group, Precompiler
from cujitfix.releases import Version
from cujitfix.system import host

_PRECOMPILED_HEAP_BYTES = 1 << 30  # only address space until it is used. The default is too small for all of CUB
_CLEAN_UP_SECONDS = 10


class Setup(NamedTuple):
    """The first message."""

    parent: int
    scratch: str | None
    builtins: str | None
    nvrtc: tuple[str, Version] | None
    nvjitlink: tuple[str, Version] | None


def _leave(scratch: str | None) -> NoReturn:
    deadline = time.monotonic() + _CLEAN_UP_SECONDS
    while scratch and os.path.exists(scratch) and time.monotonic() < deadline:
        shutil.rmtree(scratch, ignore_errors=True)  # Windows refuses while NVRTC has the file open
        time.sleep(0.01)
    os._exit(0)


def _receive(incoming: IO[bytes], messages: "queue.SimpleQueue[Any]", scratch: str | None) -> None:
    """A thread of its own sees the parent's end at once, even during a long compile."""
    try:
        while True:
            messages.put(pickle.load(incoming))
    finally:
        _leave(scratch)


def _watch_for_the_end(setup: Setup) -> None:
    """For a signal to the whole group, and a parent whose forked child keeps our input open."""
    if sys.platform != "win32":
        # What the parent ignores, as under nohup, is no end.
        endings = {number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN}
        signal.pthread_sigmask(signal.SIG_BLOCK, endings)

        def watch(parent: int) -> None:
            while os.getppid() == parent and not signal.sigtimedwait(endings, 0.2):
                pass
            _leave(setup.scratch)

        threading.Thread(target=watch, args=(setup.parent,), daemon=True).start()


def _leave_no_core_file() -> None:
    if sys.platform == "win32":
        import ctypes

        ctypes.WinDLL("kernel32").SetErrorMode(0x3)  # nor a dialog box
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # what Ctrl-C means is for the parent to decide
    _leave_no_core_file()
    # The libraries print, and must not do so among the messages.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(message: object) -> None:
        pickle.dump(message, outgoing)
        outgoing.flush()

    setup: Setup = pickle.load(incoming)
    compiler = linker = precompiler = None
    if setup.builtins and setup.nvrtc:
        host.open_library(setup.builtins, False)
        compiler = Nvrtc(host.open_library(setup.nvrtc[0], False), setup.nvrtc[1])
    if setup.nvjitlink:
        linker = NvJitLink(host.open_library(setup.nvjitlink[0], False), setup.nvjitlink[1])
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    _watch_for_the_end(setup)
    threading.Thread(target=_receive, args=(incoming, messages, setup.scratch), daemon=True).start()
    try:
        send("ready")
        while True:
            call, sharing = messages.get()
            if (sharing or isinstance(call, Group)) and compiler and setup.scratch and not precompiler:
                compiler.set_precompiled_heap(_PRECOMPILED_HEAP_BYTES)
                precompiler = Precompiler(compiler, setup.scratch, most_files=1)
            if sys.platform != "win32" and isinstance(call, Group):
                from cujitfix.compiler.workers.fan_out import fan_out

                for answer in fan_out(precompiler, call) if precompiler else ():
                    send(answer)
                send(None)
            else:
                send(precompiler.compile(call, sharing) if sharing and precompiler else perform(call, compiler, linker))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        _leave(setup.scratch)
