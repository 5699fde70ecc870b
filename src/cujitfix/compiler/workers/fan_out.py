"""Inside a worker on Linux: precompiles one preamble, and then forks for each source that shares it.

A precompiled header is good only in the process that made it, and in its forks. So this spares every other worker the
time, the memory and the disk of making its own. A worker never starts CUDA, which makes forking it safe.
"""

import ctypes
import os
import pickle
import select
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from cujitfix.compiler.calls import crashed
from cujitfix.compiler.native import Result
from cujitfix.compiler.workers.precompiled import Group, Precompiler

assert sys.platform != "win32"

_PR_SET_PDEATHSIG = 1


def _fork(work: Callable[[], Result]) -> tuple[int, int]:
    """Gives the child's pid, and the pipe that its result comes through."""
    reading, writing = os.pipe()
    parent = os.getpid()
    if pid := os.fork():
        os.close(writing)
        return pid, reading
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        if os.getppid() == parent:
            with open(writing, "wb") as pipe:
                pickle.dump(work(), pipe)
    finally:
        os._exit(0)


def fan_out(precompiler: Precompiler, group: Group) -> Iterator[tuple[int, Result]]:
    precompiler.save_preamble(*group.calls[0])
    waiting, pipes = deque(enumerate(group.calls)), select.poll()
    running: dict[int, tuple[int, int]] = {}  # by pipe: the call's index, and the pid
    finished: list[int] = []  # not waited for at once, since freeing their memory takes a while
    while waiting or running:
        while waiting and len(running) < group.at_once:
            index, (call, sharing) = waiting.popleft()
            pid, pipe = _fork(partial(precompiler.compile, call, sharing._replace(more_to_come=False)))
            running[pipe] = index, pid
            pipes.register(pipe, select.POLLIN)
        for pipe, _ in pipes.poll():
            pipes.unregister(pipe)
            index, pid = running.pop(pipe)
            with open(pipe, "rb") as answer:
                try:
                    result = pickle.load(answer)
                except (EOFError, pickle.UnpicklingError):
                    result = crashed(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                else:
                    finished.append(pid)
            yield index, result
        finished = [pid for pid in finished if not os.waitpid(pid, os.WNOHANG)[0]]
    for pid in finished:
        os.waitpid(pid, 0)
