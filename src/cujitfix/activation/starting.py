"""Plans the start, carries it out, and keeps it for the next process if it is a plain one."""

from collections.abc import Iterable

from cujitfix.activation import loader, memo
from cujitfix.activation.planning import survey
from cujitfix.activation.speaking import say
from cujitfix.catalog.consumers import CONSUMERS
from cujitfix.catalog.parts import DRIVER, NVJITLINK, NVRTC, PARTS
from cujitfix.catalog.rows import PATHFINDER
from cujitfix.findings import NOTE, Finding
from cujitfix.inventory.model import Inventory
from cujitfix.resolver import faults, reasons
from cujitfix.resolver.plan import Action, Bridge, Preload
from cujitfix.resolver.survey import Survey
from cujitfix.settings import Settings
from cujitfix.store import Holdings
from cujitfix.system import host

_MAX_ATTEMPTS = 16


def _act(actions: Iterable[Action]) -> list[Finding]:
    """Gives the faults of the bridges that failed. Raises LoadFailure."""
    failed = []
    for action in actions:
        try:
            loader.carry_out(action)
        except OSError as error:
            if not isinstance(action, Bridge):
                raise
            summary = (
                f"its linker is older than its compiler, and the bridge to {action.linker.title} failed ({error})."
            )
            fault = Finding("linker-older-than-code", summary, "Reinstall it.", {"bridge_failed": True})
            failed.append(faults.on_behalf_of(action.consumer, fault))
    return failed


def apply(settings: Settings, defects: dict[str, str]) -> Survey:
    """Do what the plan has for the start. A copy that fails to load is passed over for the next best."""
    for _ in range(_MAX_ATTEMPTS):
        surveyed = survey(settings, defects)
        try:
            unbridged = _act(action for action in surveyed.plan.actions if action.before is None)
        except loader.LoadFailure as failure:
            if failure.defect:
                defects[failure.copy.path] = failure.defect
        else:
            return surveyed._replace(plan=surveyed.plan._replace(faults=(*surveyed.plan.faults, *unbridged)))
    return surveyed


def trace(surveyed: Survey) -> None:
    inventory, plan = surveyed.inventory, surveyed.plan
    say(f"driver: CUDA {inventory.driver.version} ({inventory.driver.origin})" if inventory.driver else "driver: none")
    say(
        "GPUs: "
        + ("not asked" if inventory.gpus is None else ", ".join(f"sm_{g.arch}" for g in inventory.gpus) or "none")
    )
    for copy, reason in reasons(inventory, plan):
        say(f"{copy}: {reason}")
    for outcome in plan.outcomes:
        gets = " and ".join(copy.title for copy in (outcome.nvrtc, outcome.nvjitlink) if copy)
        say(f"{outcome.consumer} gets {gets or 'nothing from cujitfix'}")
    for action in plan.actions:
        say(f"{action}: {action.reason}")


def complaints(surveyed: Survey) -> list[Finding]:
    # A stub driver or an unusable store matters at import only to a consumer.
    consumer_waits = any(consumer.needs_nvrtc for consumer in surveyed.inventory.consumers)
    problems = [
        problem
        for problem in surveyed.inventory.problems
        if problem.severity != NOTE and (surveyed.plan.faults or (consumer_waits and problem.code == "driver-stub"))
    ]
    found = [*surveyed.settings.problems, *surveyed.plan.faults, *problems]
    if not found:
        return []
    from cujitfix.repair.advice import advise

    return advise(found, surveyed)


def start_of(surveyed: Survey) -> memo.Start:
    inventory, actions = surveyed.inventory, surveyed.plan.actions
    moments = [need.before for consumer in inventory.consumers for need in consumer.needs]
    driver = inventory.driver
    return memo.Start(
        driver=(driver.path, driver.version.major * 1000 + driver.version.minor * 10)
        if driver and driver.path
        else None,
        loads=tuple((each.copy.path, each.shared) for each in actions if isinstance(each, Preload) and not each.before),
        unloaded=(DRIVER, *PARTS[NVRTC].sonames(), *PARTS[NVJITLINK].sonames()),
        modules=tuple(filter(None, dict.fromkeys([*moments, *(action.before for action in actions)]))),
        # Any consumer but the ever-present cuda-bindings would import threading anyway.
        has_threads=any(each.compiles or each.finds != PATHFINDER for each in inventory.consumers),
        uses_mathdx=any(each.uses_mathdx for each in inventory.consumers),
    )


def is_plain(inventory: Inventory) -> bool:
    """Whether all that it tells follows from the files that it looked at, and from the variables."""
    words = [row.loose for row in CONSUMERS if row.loose]  # their builds can appear anywhere
    return not (
        inventory.problems
        or inventory.holdings != Holdings()
        or any(word in found.name for found in inventory.distributions for word in words)
        or any(consumer.binary for consumer in inventory.consumers)
    )


def has_driver() -> bool:
    return host.loaded_library(DRIVER) is not None


def keep(surveyed: Survey) -> None:
    inventory, plan, start = surveyed.inventory, surveyed.plan, start_of(surveyed)
    only_loads = all(isinstance(action, Preload) for action in plan.actions)
    has_asked_gpus = inventory.gpus is not None and not surveyed.settings.arch
    is_troubled = (
        plan.faults or surveyed.settings.problems or any(copy.loaded or copy.defect for copy in inventory.copies)
    )
    if start.loads and only_loads and is_plain(inventory) and not has_asked_gpus and not is_troubled:
        memo.keep_start(start, surveyed, inventory.looked_at)
