"""Gets jobs their results: from the cache, in this process, or in workers."""

import os
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cujitfix.compiler.calls import CompileCall, perform
from cujitfix.compiler.forks import library_calls
from cujitfix.compiler.jobs import CudaJob, Job, store_results
from cujitfix.compiler.native import CRASHED, Nvrtc, Result

if TYPE_CHECKING:
    from cujitfix.compiler.precompiled import Precompiler
    from cujitfix.compiler.toolchain import Toolchain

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
    from cujitfix.compiler.capacity import room_for_precompiled
    from cujitfix.compiler.precompiled import Precompiler, scratch_folder

    if compiler not in _precompilers and room_for_precompiled(_MOST_PRECOMPILED_FILES):
        _precompilers.setdefault(compiler, Precompiler(compiler, scratch_folder(), _MOST_PRECOMPILED_FILES))
    return _precompilers.get(compiler)


def _compile_here(job: CudaJob, compiler: Nvrtc) -> Result:
    """The second slow compile with the same preamble saves it, and later ones use it."""
    job.add_standard_headers_if_named()
    repeated = bool(_slow_preambles) and job.preamble_key() in _slow_preambles
    if job.key or repeated:
        job.scan()
    assert isinstance(job.call, CompileCall)
    if repeated and (sharing := job.sharing()) and (precompiler := _precompiler(compiler)):
        return precompiler.compile(job.call, sharing)
    start = time.thread_time()
    result = perform(job.call, compiler)
    # On Windows the file would outlive a process that is killed.
    if time.thread_time() - start > _SLOW_SECONDS and sys.platform != "win32" and (key := job.preamble_key()):
        if len(_slow_preambles) >= _MAX_SLOW_PREAMBLES:
            _slow_preambles.clear()
        _slow_preambles.add(key)
    return result


def _run_here(job: Job, compiler: Nvrtc) -> Result:
    if library_calls.would_hang:
        return FORKED_DURING_A_CALL
    return _compile_here(job, compiler) if isinstance(job, CudaJob) else perform(job.call, None)


def _run(toolchain: "Toolchain", jobs: Sequence[Job], workers: int | None) -> None:
    # libNVVM is kept out of this process: it aborts on some input, and other packages would take it for their own.
    needs_worker = library_calls.would_hang or not all(isinstance(job, CudaJob) for job in jobs)
    if needs_worker or sum(job.weight for job in jobs) > 1:
        from cujitfix.compiler.pool import run_in_workers
        from cujitfix.compiler.processes import Libraries

        with_nvrtc = any(isinstance(job, CudaJob) for job in jobs)
        libraries = Libraries(builtins=toolchain.pin.builtins, nvrtc=toolchain.nvrtc) if with_nvrtc else Libraries()
        run_in_workers(jobs, libraries, workers)
    for job in jobs:
        if job.result is None:
            store_results([(job, _run_here(job, toolchain._compiler))])


def run_jobs(toolchain: "Toolchain", jobs: Sequence[Job], workers: int | None = None) -> None:
    while jobs:
        states: dict[str, object] = {}
        if missed := [job for job in jobs if not job.look_up(states)]:
            _run(toolchain, missed, workers)
        jobs = [job for job in missed if job.supply_what_was_missing()]
