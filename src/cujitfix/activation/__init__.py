"""What `import cujitfix` does, once in a process, and what it does later for single modules.

Only what every start needs is imported here: a start that has been kept needs no planning.
"""

import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from cujitfix.activation import exceptions, memo
from cujitfix.activation.speaking import complain, say, stood_aside
from cujitfix.findings import Finding, distinct
from cujitfix.settings import Settings, read_settings
from cujitfix.system.locking import process_lock

if TYPE_CHECKING:
    from cujitfix.activation.moments import Moment
    from cujitfix.catalog.rows import Consumer, Need
    from cujitfix.resolver.survey import Survey

    Needs = Callable[[Survey], Iterable[tuple[Consumer, Need]]]

# Found by loading, by path. Later surveys pass these copies over.
defects: dict[str, str] = {}
# Pickled, if it comes from a start that was kept and nothing has asked for it yet.
_active: "Survey | bytes | None" = None


def active_survey() -> "Survey | None":
    """What importing found and did. None if it was disabled."""
    global _active
    with process_lock:
        if isinstance(_active, bytes):
            import pickle

            try:
                surveyed: Survey = pickle.loads(_active)
            except Exception:  # damaged on the disk
                from cujitfix.activation.planning import survey

                surveyed = survey(read_settings(), defects)
            _active = surveyed
        return _active


def survey_with_faults() -> "Survey | None":
    """The same, without the cost of unpacking a start that was kept, which has no faults."""
    return None if isinstance(_active, bytes) else _active


def is_active() -> bool:
    return _active is not None


def _serve(find_needs: "Needs") -> "Moment | None":
    """Never raises, except under CUJITFIX_STRICT."""
    global _active
    from cujitfix.activation.moments import Moment

    with process_lock:
        if (surveyed := active_survey()) is None:
            return None
        moment = Moment(surveyed, defects, say if surveyed.settings.debug else lambda _: None)
        try:
            moment.begin(list(find_needs(surveyed)))
            complaints = moment.complaints if surveyed.inventory.driver else []
        except Exception as error:
            complaints = [stood_aside(error)]
        _active = surveyed._replace(
            plan=surveyed.plan._replace(faults=tuple(distinct((*surveyed.plan.faults, *moment.faults))))
        )
    if complaints:
        try:
            complain(complaints, surveyed.settings.strict)
        except Exception:
            moment.end()
            raise
    return moment


def _serve_module(module: str | None) -> "Moment | None":
    from cujitfix.activation.moments import load_held_back
    from cujitfix.inventory.needs import needs_of

    has_held_back = bool(module and (surveyed := active_survey()) and load_held_back(surveyed, module))
    moment = _serve(lambda surveyed: needs_of(surveyed.inventory, [module]))
    if module and moment and not has_held_back and (looked_at := moment.idle_while()):
        memo.keep_idle(module, looked_at)
    return moment


def before_import(module: str) -> Callable[[], None] | None:
    """Do what the plan has for this module. Gives what is to be done once it has been imported."""
    moment = None if isinstance(_active, bytes) and memo.is_idle(module) else _serve_module(module)
    return moment.end if moment and moment.has_end else None


def serve_extension(name: str, path: str) -> bool:
    """For an extension module that has failed to load. Tells whether it is worth another try."""
    from cujitfix.catalog.rows import Consumer
    from cujitfix.inventory.extensions import unmet_links
    from cujitfix.inventory.needs import need_for

    package = Consumer(name.partition(".")[0], compiles=False)
    moment = _serve(lambda _: [(package, need_for(unmet_links(path), name))])
    return bool(moment and any(supply.actions and not supply.lacking for supply in moment.supplies))


def _watch(start: memo.Start) -> list[Finding]:
    """Sets the hooks. Gives the faults of consumers that came first, and that it is too late to help."""
    import cujitfix_hook

    exceptions.install(active_survey, start.has_threads, start.uses_mathdx)
    cujitfix_hook.serve_extension = serve_extension
    cujitfix_hook.listeners.update(dict.fromkeys(start.modules, before_import))
    too_late = []
    for module in start.modules:
        if module in sys.modules and (moment := _serve_module(module)):
            moment.end()
            too_late += moment.too_late
    return too_late


def pin(settings: Settings) -> "Survey":
    """Preload and bridge, silently, unless that has been done."""
    global _active
    from cujitfix.activation import starting

    with process_lock:
        _active = surveyed = active_survey() or starting.apply(settings, defects)
        return surveyed


def _start(settings: Settings) -> list[Finding]:
    global _active
    again = is_active()  # an import that raised is being retried
    if not again and not settings.debug and (kept := memo.repeat_start()):
        start, _active = kept
        return _watch(start)
    from cujitfix.activation import starting

    had_driver = starting.has_driver()  # then it is this program's choice, and no later one's
    surveyed = pin(settings)
    if settings.debug:
        starting.trace(surveyed)
    if again:
        return starting.complaints(surveyed)
    if not defects and not had_driver:
        starting.keep(surveyed)
    if surveyed.inventory.holdings.added:
        _serve_module(None)
    too_late = _watch(starting.start_of(surveyed))
    return starting.complaints(surveyed) + too_late


def activate() -> None:
    """Raises only under CUJITFIX_STRICT."""
    with process_lock:
        settings = read_settings()
        if settings.disable:
            return
        try:
            complaints = _start(settings)
        except Exception as error:
            if type(error).__name__ == "ToolchainError":  # CUJITFIX_STRICT asked for it
                raise
            complaints = [stood_aside(error)]
    if complaints:
        complain(complaints, settings.strict)
