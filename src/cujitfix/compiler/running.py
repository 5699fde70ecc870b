"""Gets tasks their results: from the cache, in this process, or in workers."""

import os
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cujitfix.compiler.calls import CompileCall, perform
from cujitfix.compiler.forks import library_calls
from cujitfix.compiler.native import CRASHED, Nvrtc, Result
from cujitfix.compiler.open_pair import OpenPair
from cujitfix.compiler.tasks import CudaTask, Task, store_results

if TYPE_CHECKING:
    from cujitfix.compiler.workers.precompiled import Precompiler

# A quicker compile has too little to gain from a precompiled header.
_SLOW_SECONDS = 0.15
_MAX_SLOW_PREAMBLES = 1024
_MOST_PRECOMPILED_FILES = 3
FORKED_DURING_A_CALL = Result(CRASHED, "This process was forked during a compile, and no worker could be started.")

_slow_preambles: set[str] = set()
_precompilers: dict[Nvrtc, "Precompiler"] = {}
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_precompilers.clear)


def _precompiler(compiler: Nvrtc) -> "Precompiler | None":
    from cujitfix.compiler.workers.capacity import room_for_precompiled
    from cujitfix.compiler.workers.precompiled import Precompiler, scratch_folder

    if compiler not in _precompilers and room_for_precompiled(_MOST_PRECOMPILED_FILES):
        _precompilers.setdefault(compiler, Precompiler(compiler, scratch_folder(), _MOST_PRECOMPILED_FILES))
    return _precompilers.get(compiler)


def _compile_here(task: CudaTask, compiler: Nvrtc) -> Result:
    """The second slow compile with the same preamble saves it, and later ones use it."""
    task.add_standard_headers_if_named()
    repeated = bool(_slow_preambles) and task.preamble_key() in _slow_preambles
    if task.key or repeated:
        task.scan()
    assert isinstance(task.call, CompileCall)
    if repeated and (sharing := task.sharing()) and (precompiler := _precompiler(compiler)):
        return precompiler.compile(task.call, sharing)
    start = time.thread_time()
    result = perform(task.call, compiler)
    # On Windows the file would outlive a process that is killed.
    if time.thread_time() - start > _SLOW_SECONDS and sys.platform != "win32" and (key := task.preamble_key()):
        if len(_slow_preambles) >= _MAX_SLOW_PREAMBLES:
            _slow_preambles.clear()
        _slow_preambles.add(key)
    return result


def _run_here(task: Task, compiler: Nvrtc) -> Result:
    if library_calls.would_hang:
        return FORKED_DURING_A_CALL
    return _compile_here(task, compiler) if isinstance(task, CudaTask) else perform(task.call, None)


def _run(opened: OpenPair, tasks: Sequence[Task], workers: int | None) -> None:
    # libNVVM is kept out of this process: it aborts on some input, and other packages would take it for their own.
    needs_worker = library_calls.would_hang or not all(isinstance(task, CudaTask) for task in tasks)
    if needs_worker or sum(task.weight for task in tasks) > 1:
        from cujitfix.compiler.workers.pool import run_in_workers
        from cujitfix.compiler.workers.processes import Libraries

        with_nvrtc = any(isinstance(task, CudaTask) for task in tasks)
        libraries = Libraries(builtins=opened.pair.builtins, nvrtc=opened.nvrtc) if with_nvrtc else Libraries()
        run_in_workers(tasks, libraries, workers)
    for task in tasks:
        if task.result is None:
            store_results([(task, _run_here(task, opened.compiler))])


def run_tasks(opened: OpenPair, tasks: Sequence[Task], workers: int | None = None) -> None:
    while tasks:
        states: dict[str, object] = {}
        if missed := [task for task in tasks if not task.look_up(states)]:
            _run(opened, missed, workers)
        tasks = [task for task in missed if task.supply_what_was_missing()]
