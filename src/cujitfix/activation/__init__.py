"""What `import cujitfix` does, once in a process: plan, preload, bridge, and warn if a consumer will fail."""

import sys
from collections.abc import Iterable

from cujitfix.activation import exceptions, loader
from cujitfix.activation.planning import survey
from cujitfix.findings import Finding
from cujitfix.inventory import with_needs
from cujitfix.resolver import faults, reasons, supply_needs
from cujitfix.resolver.plan import Action, Bridge
from cujitfix.resolver.survey import Survey
from cujitfix.settings import Settings, read_settings
from cujitfix.system.locking import process_lock

_MAX_ATTEMPTS = 16

# Found by loading, by path. Later surveys pass these copies over.
defects: dict[str, str] = {}
_active: Survey | None = None


def _say(text: str) -> None:
    try:
        sys.stderr.write(f"cujitfix: {text}\n")
    except (AttributeError, OSError, ValueError):
        pass  # no usable standard error, as under pythonw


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


def _apply(settings: Settings) -> Survey:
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


def before_import(module: str) -> None:
    """Do what the plan has for this module."""
    with process_lock:
        if _active and any(need.before == module for each in _active.inventory.consumers for need in each.needs):
            inventory = with_needs(_active.inventory, _active.settings, [module])
            _act(action for supply in supply_needs(inventory) for action in supply.actions)


def _watch_imports(surveyed: Survey) -> None:
    if modules := {need.before for consumer in surveyed.inventory.consumers for need in consumer.needs}:
        import cujitfix_hook

        cujitfix_hook.listeners.update(dict.fromkeys(modules, before_import))


def _trace(surveyed: Survey) -> None:
    inventory, plan = surveyed.inventory, surveyed.plan
    _say(f"driver: CUDA {inventory.driver.version} ({inventory.driver.origin})" if inventory.driver else "driver: none")
    _say(
        "GPUs: "
        + ("not asked" if inventory.gpus is None else ", ".join(f"sm_{g.arch}" for g in inventory.gpus) or "none")
    )
    for copy, reason in reasons(inventory, plan):
        _say(f"{copy}: {reason}")
    for outcome in plan.outcomes:
        gets = " and ".join(copy.title for copy in (outcome.nvrtc, outcome.nvjitlink) if copy)
        _say(f"{outcome.consumer} gets {gets or 'nothing from cujitfix'}")
    for action in plan.actions:
        _say(f"{action}: {action.reason}")


def _complaints(surveyed: Survey) -> list[Finding]:
    # A stub driver or an unusable store matters at import only to a consumer.
    consumer_waits = any(consumer.needs_nvrtc for consumer in surveyed.inventory.consumers)
    problems = [
        problem
        for problem in surveyed.inventory.problems
        if surveyed.plan.faults or (consumer_waits and problem.code == "driver-stub")
    ]
    found = [*surveyed.settings.problems, *surveyed.plan.faults, *problems]
    if not found:
        return []
    from cujitfix.repair.advice import advise

    return advise(found, surveyed)


def _complain(findings: list[Finding], strict: bool) -> None:
    import warnings

    from cujitfix.errors import CujitWarning, ToolchainError

    if strict:
        raise ToolchainError(findings)
    text = "\n".join(map(str, findings))
    try:
        warnings.warn(text, CujitWarning, stacklevel=4)
    except CujitWarning:  # warnings are errors here, but importing never raises
        _say(text)


def pin(settings: Settings) -> Survey:
    """Preload and bridge, silently, unless that has been done."""
    global _active
    with process_lock:
        _active = _active or _apply(settings)
        return _active


def activate() -> None:
    """Raises only under CUJITFIX_STRICT."""
    with process_lock:
        settings = read_settings()
        if settings.disable:
            return
        try:
            again = _active is not None  # an import that raised is being retried
            surveyed = pin(settings)
            if not again:
                exceptions.install(surveyed)
                _watch_imports(surveyed)
            if settings.debug:
                _trace(surveyed)
            complaints = _complaints(surveyed)
        except Exception as error:
            summary = f"cujitfix could not finish starting up, and has stood aside: {error!r}."
            complaints = [Finding("internal-error", summary, "Report this with the output of `cujitfix doctor`.", {})]
    if complaints:
        _complain(complaints, settings.strict)


def active_survey() -> Survey | None:
    """What importing found and pinned. None if it was disabled."""
    with process_lock:
        return _active
