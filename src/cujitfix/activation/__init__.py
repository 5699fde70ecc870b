"""What `import cujitfix` does, once in a process: plan, preload, bridge, and warn if a consumer will fail."""

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from cujitfix.activation import exceptions, loader
from cujitfix.activation.planning import survey
from cujitfix.catalog.rows import Consumer, Need
from cujitfix.findings import NOTE, Finding, distinct, printable
from cujitfix.resolver import faults, reasons
from cujitfix.resolver.plan import Action, Bridge, Preload
from cujitfix.resolver.survey import Survey
from cujitfix.settings import Settings, read_settings
from cujitfix.system.locking import process_lock

if TYPE_CHECKING:
    from cujitfix.activation.moments import Moment

_MAX_ATTEMPTS = 16

# Found by loading, by path. Later surveys pass these copies over.
defects: dict[str, str] = {}
_active: Survey | None = None


def _say(text: str) -> None:
    try:
        sys.stderr.write(f"cujitfix: {printable(text)}\n")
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


def _serve(find_needs: Callable[[Survey], Iterable[tuple[Consumer, Need]]]) -> "Moment | None":
    """Never raises, except under CUJITFIX_STRICT."""
    global _active
    from cujitfix.activation.moments import Moment

    with process_lock:
        if _active is None:
            return None
        settings = _active.settings
        moment = Moment(_active, defects, _say if settings.debug else lambda _: None)
        try:
            moment.begin(list(find_needs(_active)))
            complaints = moment.complaints if _active.inventory.driver else []
        except Exception as error:
            complaints = [_stood_aside(error)]
        _active = _active._replace(
            plan=_active.plan._replace(faults=tuple(distinct((*_active.plan.faults, *moment.faults))))
        )
    if complaints:
        try:
            _complain(complaints, settings.strict)
        except Exception:
            moment.end()
            raise
    return moment


def _needs_at(module: str | None) -> Callable[[Survey], Iterable[tuple[Consumer, Need]]]:
    from cujitfix.inventory.needs import needs_of

    return lambda surveyed: needs_of(surveyed.inventory, [module])


def before_import(module: str) -> Callable[[], None] | None:
    """Do what the plan has for this module. Gives what is to be done once it has been imported."""
    for action in _active.plan.actions if _active else ():
        if isinstance(action, Preload) and action.before == module:
            try:
                loader.open_copy(action.copy, action.shared)
            except loader.LoadFailure:
                break  # another package's copy has come in since
    if not any(
        need.before == module for each in (_active.inventory.consumers if _active else ()) for need in each.needs
    ):
        return None
    moment = _serve(_needs_at(module))
    return moment.end if moment and moment.has_end else None


def serve_extension(name: str, path: str) -> bool:
    """For an extension module that has failed to load. Tells whether it is worth another try."""
    from cujitfix.inventory.extensions import unmet_links
    from cujitfix.inventory.needs import need_for

    package = Consumer(name.partition(".")[0], compiles=False)
    moment = _serve(lambda _: [(package, need_for(unmet_links(path), name))])
    return bool(moment and any(supply.actions and not supply.lacking for supply in moment.supplies))


def _watch_imports(surveyed: Survey) -> list[Finding]:
    """Gives the faults of consumers that came first, and that it is too late to help."""
    import cujitfix_hook

    cujitfix_hook.serve_extension = serve_extension
    if surveyed.inventory.holdings.added:
        _serve(_needs_at(None))
    modules = [need.before for consumer in surveyed.inventory.consumers for need in consumer.needs]
    too_late = []
    for module in filter(None, dict.fromkeys([*modules, *(action.before for action in surveyed.plan.actions)])):
        cujitfix_hook.listeners[module] = before_import
        if module in sys.modules and module in modules and (moment := _serve(_needs_at(module))):
            moment.end()
            too_late += moment.too_late
        elif module in sys.modules:
            before_import(module)
    return too_late


def _stood_aside(error: Exception) -> Finding:
    summary = f"cujitfix could not finish its work, and has stood aside: {error!r}."
    return Finding("internal-error", summary, "Report this with the output of `cujitfix doctor`.", {})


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
        if problem.severity != NOTE and (surveyed.plan.faults or (consumer_waits and problem.code == "driver-stub"))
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
            if settings.debug:
                _trace(surveyed)
            if not again:
                exceptions.install(surveyed, active_survey)
            too_late = [] if again else _watch_imports(surveyed)
            complaints = _complaints(surveyed) + too_late
        except Exception as error:
            if type(error).__name__ == "ToolchainError":  # CUJITFIX_STRICT asked for it
                raise
            complaints = [_stood_aside(error)]
    if complaints:
        _complain(complaints, settings.strict)


def active_survey() -> Survey | None:
    """What importing found and pinned. None if it was disabled."""
    with process_lock:
        return _active
