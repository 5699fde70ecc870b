"""Keeps a fork from happening while a thread is inside NVIDIA's libraries. The child would inherit their locks held."""

import _thread
import os
import sys
import time

_PATIENCE_SECONDS = 10


class _LibraryCalls:
    """Each call into a library is made in a `with` block on this."""

    def __init__(self) -> None:
        self._gate = _thread.RLock()
        self._inside: set[int] = set()
        self.would_hang = False  # this process was forked during a call, so only workers can compile for it

    def __enter__(self) -> None:
        with self._gate:
            self._inside.add(_thread.get_ident())

    def __exit__(self, *_: object) -> None:
        self._inside.discard(_thread.get_ident())

    def before_fork(self) -> None:
        self._gate.acquire()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._inside and time.monotonic() < deadline:
            time.sleep(0.002)

    def after_fork_in_parent(self) -> None:
        self._gate.release()

    def after_fork_in_child(self) -> None:
        self.would_hang |= bool(self._inside)
        self._gate, self._inside = _thread.RLock(), set()


library_calls = _LibraryCalls()
if sys.platform != "win32":
    os.register_at_fork(
        before=library_calls.before_fork,
        after_in_parent=library_calls.after_fork_in_parent,
        after_in_child=library_calls.after_fork_in_child,
    )
