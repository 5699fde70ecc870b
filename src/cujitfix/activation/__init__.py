"""What `import cujitfix` does, once in a process: plan, preload, bridge, and warn if a consumer will fail."""

import sys

from cujitfix.activation import exceptions, loader
from cujitfix.activation.planning import survey
from cujitfix.findings import Finding
from cujitfix.resolver import faults, reasons
from cujitfix.resolver.plan import Bridge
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


def _bridge(bridge: Bridge) -> list[Finding]:
    try:
        loader.build_bridge(bridge)
    except OSError as error:
        summary = f"its linker is older than its compiler, and the bridge to {bridge.linker.title} failed ({error})."
        return [
            faults.on_behalf_of(
                bridge.consumer, Finding("linker-older-than-code", summary, "Reinstall it.", {"bridge_failed": True})
            )
        ]
    return []


def _apply(settings: Settings) -> Survey:
    """Load the plan. A copy that fails to load is passed over for the next best."""
    for _ in range(_MAX_ATTEMPTS):
        surveyed = survey(settings, defects)
        try:
            loader.preload(surveyed.plan)
            unbridged = [fault for bridge in surveyed.plan.bridges for fault in _bridge(bridge)]
        except loader.LoadFailure as failure:
            if failure.defect:
                defects[failure.copy.path] = failure.defect
        else:
            return surveyed._replace(plan=surveyed.plan._replace(faults=(*surveyed.plan.faults, *unbridged)))
    return surveyed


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
    for count, copy in enumerate(plan.preloads, 1):
        _say(f"preloaded {copy}" + (", then steered cuda-pathfinder" if count == plan.steer_after else ""))
    for bridge in plan.bridges:
        _say(str(faults.bridged(bridge)))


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
