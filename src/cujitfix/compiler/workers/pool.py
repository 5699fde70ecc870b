"""Spreads tasks over workers, keeping each on sources that share its precompiled header."""

import contextlib
import math
import queue
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from cujitfix.compiler.calls import CompileCall
from cujitfix.compiler.native import Result
from cujitfix.compiler.tasks import Task, store_results
from cujitfix.compiler.workers.capacity import room_for_precompiled, workers_that_fit
from cujitfix.compiler.workers.precompiled import Group, Sharing
from cujitfix.compiler.workers.processes import Libraries, NoWorker, Worker

_FEWEST_FOR_A_GROUP = 4  # fewer workers are as quick when each precompiles for itself
_WAKE_SECONDS = 0.2  # on Windows, Ctrl-C does not end a wait


class _Backlog:
    """The tasks that no worker has taken yet, grouped by preamble. The key None is for those that share none."""

    def __init__(self, tasks: Sequence[Task], sharings: Sequence[Sharing | None]) -> None:
        sizes = Counter(sharing.key for sharing in sharings if sharing)
        self._groups: dict[str | None, deque[tuple[Task, Sharing | None]]] = {}
        for task, sharing in zip(tasks, sharings, strict=True):
            key = sharing.key if sharing and sizes[sharing.key] > 1 else None
            self._groups.setdefault(key, deque()).append((task, sharing if key else None))
        self._working_on: dict[Worker, str | None] = {}
        self._lock = threading.Lock()

    def take(self, worker: Worker) -> tuple[Task, Sharing | None] | None:
        with self._lock:
            if not self._groups:
                return None
            key = self._working_on.get(worker, "")
            if key not in self._groups:
                crowds = Counter(self._working_on.values())
                key = self._working_on[worker] = max(self._groups, key=lambda key: self._share(key, crowds[key] + 1))
            task, sharing = self._groups[key].popleft()
            if not self._groups[key]:
                del self._groups[key]
            return task, sharing and sharing._replace(more_to_come=key in self._groups)

    def _share(self, key: str | None, workers: int) -> float:
        return len(self._groups[key]) / workers


def _serve(worker: Worker, backlog: _Backlog) -> Iterator[tuple[Task, Result]]:
    with contextlib.suppress(NoWorker):  # the task keeps no result, so the caller runs it
        while taken := backlog.take(worker):
            task, sharing = taken
            yield task, worker.run(task.call, sharing)


def _serve_as_group(worker: Worker, tasks: Sequence[Task], at_once: int) -> Iterator[tuple[Task, Result]]:
    sharings = [task.sharing() for task in tasks]
    calls = [
        (task.call, each)
        for task, each in zip(tasks, sharings, strict=True)
        if each and isinstance(task.call, CompileCall)
    ]
    if len(calls) == len(tasks) and len({sharing.key for _, sharing in calls}) == 1:
        for index, result in worker.run_group(Group(calls, at_once)):
            yield tasks[index], result


def _collect(serving: dict[Worker, Iterator[tuple[Task, Result]]]) -> None:
    """A thread waits for each worker, and this one stores the results."""
    done: queue.SimpleQueue[tuple[Task, Result] | None] = queue.SimpleQueue()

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
def _started(libraries: Libraries, count: int, tasks: Sequence[Task]) -> Iterator[list[Worker]]:
    """The workers start up while the tasks' headers are read."""
    workers = [Worker(libraries) for _ in range(count)]
    try:
        with contextlib.suppress(NoWorker):
            for worker in workers:
                worker.start()
        just_checked: set[object] = set()
        for task in tasks:
            task.scan(just_checked)
        yield workers
    finally:
        for worker in workers:
            worker.close()


def run_in_workers(tasks: Sequence[Task], libraries: Libraries, most: int | None) -> None:
    """Gives each task its result, except where no worker could be started."""
    count = min(most or workers_that_fit(), math.ceil(sum(task.weight for task in tasks)))
    if sys.platform == "linux" and len(tasks) > count >= _FEWEST_FOR_A_GROUP and room_for_precompiled(1):
        preambles = {task.preamble_key() for task in tasks}
        if len(preambles) == 1 and None not in preambles:
            with _started(libraries, 1, tasks) as (worker,):
                _collect({worker: _serve_as_group(worker, tasks, count)})
            tasks = [task for task in tasks if task.result is None]
    if count := min(count, len(tasks)):
        with _started(libraries, count, tasks) as workers:
            precompiling = len(tasks) > count and room_for_precompiled(count)
            backlog = _Backlog(tasks, [task.sharing() if precompiling else None for task in tasks])
            _collect({worker: _serve(worker, backlog) for worker in workers})
