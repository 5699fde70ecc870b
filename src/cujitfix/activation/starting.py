"""Plans the start, and carries it out."""

from collections.abc import Iterable

from cujitfix.activation import loader
from cujitfix.activation.planning import survey
from cujitfix.activation.speaking import say
from cujitfix.findings import NOTE, Finding
from cujitfix.remedies import ByHand
from cujitfix.resolver import faults, reasons
from cujitfix.resolver.plan import Action, Bridge
from cujitfix.resolver.survey import Survey
from cujitfix.settings import Settings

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
            fault = Finding("linker-older-than-code", summary, remedies=(ByHand("Reinstall it."),))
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
            return surveyed._replace(
                plan=surveyed.plan._replace(faults=(*surveyed.plan.faults, *unbridged)), failures=tuple(unbridged)
            )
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
    consumer_waits = any(consumer.pair.needs_nvrtc for consumer in surveyed.inventory.consumers)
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


def watched_modules(surveyed: Survey) -> list[str]:
    """Those for whose import there may be more to do."""
    needed = [need.before for consumer in surveyed.inventory.consumers for need in consumer.needs]
    return list(filter(None, dict.fromkeys([*needed, *(action.before for action in surveyed.plan.actions)])))
