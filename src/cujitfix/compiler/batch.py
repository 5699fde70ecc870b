"""`compile_many`: checks the jobs, runs each distinct one once, and gives the results in order."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cujitfix.compiler import arguments
from cujitfix.compiler.code import Code
from cujitfix.compiler.open_pair import OpenPair
from cujitfix.compiler.orders import Order
from cujitfix.compiler.running import run_tasks
from cujitfix.compiler.tasks import Task
from cujitfix.errors import CujitError

_PARAMETERS = ("source", *(Order.__init__.__kwdefaults__ or ()))


def _check_names(given: Mapping[str, Any]) -> None:
    if unknown := [name for name in given if name not in _PARAMETERS]:
        raise arguments.refuse(f"compile has no argument {unknown[0]!r:.80}.", f"It takes {', '.join(_PARAMETERS)}.")


def _order(opened: OpenPair, job: object, shared: dict[str, Any]) -> Order:
    given = {**shared, **job} if isinstance(job, Mapping) else {**shared, "source": job}
    _check_names(given)
    if "source" not in given:
        raise arguments.refuse("The job has no source.", 'Give it as {"source": text}.')
    return Order(opened, **given)


def _placed(error: CujitError, index: int) -> CujitError:
    error.args = (f"{error}\nThis is job {index} of compile_many, counting from 0.",)
    return error


def compile_many(
    opened: OpenPair, jobs: object, workers: object, return_exceptions: bool, shared: dict[str, Any]
) -> list[Code | CujitError]:
    if isinstance(jobs, str | bytes | os.PathLike | Mapping) or not isinstance(jobs, Iterable):
        raise arguments.refuse(f"jobs must be a list, not {type(jobs).__name__}.", "Pass [job] for a single one.")
    if workers is not None and (type(workers) is not int or workers < 1):
        raise arguments.refuse(f"workers is {workers!r:.80}, and must be None or a whole number from 1 up.")
    _check_names(shared)
    # The first job would use up an iterator.
    shared = {name: tuple(value) if isinstance(value, Iterator) else value for name, value in shared.items()}
    orders: list[Order | CujitError] = []
    distinct: dict[object, Task] = {}
    for index, job in enumerate(jobs):
        try:
            order = _order(opened, job, shared)
            order.tasks = [distinct.setdefault((each.call, each.key), each) for each in order.tasks]
            orders.append(order)
        except CujitError as error:
            orders.append(_placed(error, index))
            if not return_exceptions:
                raise
    run_tasks(opened, list(distinct.values()), workers)
    results: list[Code | CujitError] = []
    for index, outcome in enumerate(orders):
        try:
            results.append(outcome.code() if isinstance(outcome, Order) else outcome)
        except CujitError as error:
            results.append(_placed(error, index))
            if not return_exceptions:
                raise
    return results
