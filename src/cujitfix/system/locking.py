"""The one lock around everything that changes the process, kept usable across fork."""

import _thread
import os
import sys

_FORK_PATIENCE_SECONDS = 10

process_lock = _thread.RLock()
_held_for_fork: set[int] = set()


def _before_fork() -> None:
    # Wait for another thread's activation, so that the child inherits it whole.
    if process_lock.acquire(timeout=_FORK_PATIENCE_SECONDS):
        _held_for_fork.add(_thread.get_ident())


def _after_fork() -> None:
    if _thread.get_ident() in _held_for_fork:
        _held_for_fork.remove(_thread.get_ident())
        process_lock.release()


def _after_fork_in_child() -> None:
    if _thread.get_ident() in _held_for_fork:
        _after_fork()
    else:
        process_lock._at_fork_reinit()  # type: ignore[attr-defined]
    # The thread that was importing cujitfix is gone: an import here must not wait for it.
    if package := sys.modules.get("cujitfix"):
        package.__spec__._initializing = False  # type: ignore[union-attr]


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
