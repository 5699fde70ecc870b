"""Spreads jobs over workers, keeping each on sources that share its precompiled header."""

import contextlib
import math
import queue
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from cujitfix.compiler.calls import CompileCall
from cujitfix.compiler.capacity import room_for_precompiled, workers_that_fit
from cujitfix.compiler.jobs import Job, store_results
from cujitfix.compiler.native import Result
from cujitfix.compiler.precompiled import Group, Sharing
from cujitfix.compiler.processes import Libraries, NoWorker, Worker

_FEWEST_FOR_A_GROUP = 4  # fewer workers are as quick when each precompiles for itself
_WAKE_SECONDS = 0.2  # on Windows, Ctrl-C does not end a wait


class _Backlog:
    """The jobs that no worker has taken yet, grouped by preamble. The key None is for those that share none."""

    def __init__(self, jobs: Sequence[Job], sharings: Sequence[Sharing | None]) -> None:
        sizes = Counter(sharing.key for sharing in sharings if sharing)
        self._groups: dict[str | None, deque[tuple[Job, Sharing | None]]] = {}
        for job, sharing in zip(jobs, sharings, strict=True):
            key = sharing.key if sharing and sizes[sharing.key] > 1 else None
            self._groups.setdefault(key, deque()).append((job, sharing if key else None))
        self._working_on: dict[Worker, str | None] = {}
        self._lock = threading.Lock()

    def take(self, worker: Worker) -> tuple[Job, Sharing | None] | None:
        with self._lock:
            if not self._groups:
                return None
            key = self._working_on.get(worker, "")
            if key not in self._groups:
                crowds = Counter(self._working_on.values())
                key = self._working_on[worker] = max(self._groups, key=lambda key: self._share(key, crowds[key] + 1))
            job, sharing = self._groups[key].popleft()
            if not self._groups[key]:
                del self._groups[key]
            return job, sharing and sharing._replace(more_to_come=key in self._groups)

    def _share(self, key: str | None, workers: int) -> float:
        return len(self._groups[key]) / workers


def _serve(worker: Worker, backlog: _Backlog) -> Iterator[tuple[Job, Result]]:
    with contextlib.suppress(NoWorker):  # the job keeps no result, so the caller runs it
        while taken := backlog.take(worker):
            job, sharing = taken
            yield job, worker.run(job.call, sharing)


def _serve_as_group(worker: Worker, jobs: Sequence[Job], at_once: int) -> Iterator[tuple[Job, Result]]:
    sharings = [job.sharing() for job in jobs]
    calls = [
        (job.call, each) for job, each in zip(jobs, sharings, strict=True) if each and isinstance(job.call, CompileCall)
    ]
    if len(calls) == len(jobs) and len({sharing.key for _, sharing in calls}) == 1:
        for index, result in worker.run_group(Group(calls, at_once)):
            yield jobs[index], result


def _collect(serving: dict[Worker, Iterator[tuple[Job, Result]]]) -> None:
    """A thread waits for each worker, and this one stores the results."""
    done: queue.SimpleQueue[tuple[Job, Result] | None] = queue.SimpleQueue()

    def pass_on(worker: Worker) -> None:
        try:
            for finished in serving[worker]:
                done.put(finished)
        finally:
            done.put(None)
            worker.close()  # its memory is free for the others

    threads, busy = [], len(serving)
    try:
        for worker in serving:
            thread = threading.Thread(target=pass_on, args=(worker,), daemon=True)
            thread.start()
            threads.append(thread)
        while busy:
            with contextlib.suppress(queue.Empty):
                news = [done.get(timeout=_WAKE_SECONDS), *[done.get() for _ in range(done.qsize())]]
                busy -= news.count(None)
                store_results(list(filter(None, news)))
    finally:
        for worker in serving:
            worker.kill()
        for thread in threads:
            thread.join()


@contextlib.contextmanager
def _started(libraries: Libraries, count: int, jobs: Sequence[Job]) -> Iterator[list[Worker]]:
    """The workers start up while the jobs' headers are read."""
    workers = [Worker(libraries) for _ in range(count)]
    try:
        with contextlib.suppress(NoWorker):
            for worker in workers:
                worker.start()
        just_checked: set[object] = set()
        for job in jobs:
            job.scan(just_checked)
        yield workers
    finally:
        for worker in workers:
            worker.close()


def run_in_workers(jobs: Sequence[Job], libraries: Libraries, most: int | None) -> None:
    """Gives each job its result, except where no worker could be started."""
    count = min(most or workers_that_fit(), math.ceil(sum(job.weight for job in jobs)))
    if sys.platform == "linux" and len(jobs) > count >= _FEWEST_FOR_A_GROUP and room_for_precompiled(1):
        preambles = {job.preamble_key() for job in jobs}
        if len(preambles) == 1 and None not in preambles:
            with _started(libraries, 1, jobs) as (worker,):
                _collect({worker: _serve_as_group(worker, jobs, count)})
            jobs = [job for job in jobs if job.result is None]
    if count := min(count, len(jobs)):
        with _started(libraries, count, jobs) as workers:
            precompiling = len(jobs) > count and room_for_precompiled(count)
            backlog = _Backlog(jobs, [job.sharing() if precompiling else None for job in jobs])
            _collect({worker: _serve(worker, backlog) for worker in workers})
