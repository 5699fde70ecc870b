"""What `import cujitfix` does, once in a process, and what it does later for single modules."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable

from cujitfix.activation import exceptions, starting
from cujitfix.activation.speaking import complain, say, stood_aside
from cujitfix.catalog.rows import PATHFINDER
from cujitfix.findings import Finding, distinct
from cujitfix.settings import Settings, read_settings
from cujitfix.system.locking import process_lock

TYPE_CHECKING = False  # `typing` is too slow to import at start-up
if TYPE_CHECKING:
    from cujitfix.activation.supplying import Delivery
    from cujitfix.catalog.rows import Consumer, Need
    from cujitfix.resolver.survey import Survey

    Needs = Callable[[Survey], Iterable[tuple[Consumer, Need]]]

# Found by loading, by path. Later surveys pass these copies over.
defects: dict[str, str] = {}
_active: Survey | None = None


def active_survey() -> Survey | None:
    """What importing found and did. None if it was disabled."""
    return _active


def _serve(find_needs: Needs) -> Delivery | None:
    """Never raises, except under CUJITFIX_STRICT."""
    global _active
    from cujitfix.activation.supplying import Delivery

    with process_lock:
        if (surveyed := active_survey()) is None:
            return None
        delivery = Delivery(surveyed, defects, say if surveyed.settings.debug else lambda _: None)
        try:
            delivery.begin(list(find_needs(surveyed)))
            complaints = delivery.complaints if surveyed.inventory.driver else []
        except Exception as error:
            complaints = [stood_aside(error)]
        _active = surveyed._replace(
            plan=surveyed.plan._replace(faults=tuple(distinct((*surveyed.plan.faults, *delivery.faults))))
        )
    if complaints:
        try:
            complain(complaints, surveyed.settings.strict)
        except Exception:
            delivery.end()
            raise
    return delivery


def _serve_module(module: str | None) -> Delivery | None:
    from cujitfix.activation.supplying import load_held_back
    from cujitfix.inventory.needs import needs_of

    if module and _active:
        load_held_back(_active, module)
    return _serve(lambda surveyed: needs_of(surveyed.inventory, [module]))


def before_import(module: str) -> Callable[[], None] | None:
    """Do what the plan has for this module. Gives what is to be done once it has been imported."""
    delivery = _serve_module(module)
    if delivery and not delivery.has_end:
        delivery.end()
        return None
    return delivery.end if delivery else None


def serve_extension(name: str, path: str) -> bool:
    """For a binary that has failed to load. Tells whether it is worth another try."""
    from cujitfix.catalog.reading import need_for
    from cujitfix.catalog.rows import Consumer
    from cujitfix.inventory.extensions import links_of, names_in_package

    package = Consumer(name.partition(".")[0])
    own = names_in_package(path)  # the package may load these itself, once it sees this failure
    delivery = _serve(lambda _: [(package, need_for([each for each in links_of(path).unmet if each not in own], name))])
    return bool(delivery and any(supply.actions and not supply.lacking for supply in delivery.supplies))


def _watch(surveyed: Survey) -> list[Finding]:
    """Sets the hooks. Gives the faults of consumers that came first, and that it is too late to help."""
    import cujitfix_hook

    consumers, modules = surveyed.inventory.consumers, starting.watched_modules(surveyed)
    # Any consumer but the ever-present cuda-bindings would import threading anyway.
    has_threads = any(each.pair.compiles or each.pair.finds != PATHFINDER for each in consumers)
    exceptions.install(active_survey, has_threads, any(each.row.uses_mathdx for each in consumers))
    cujitfix_hook.serve_extension = serve_extension
    cujitfix_hook.listeners.update(dict.fromkeys(modules, before_import))
    too_late = []
    for module in modules:
        if module in sys.modules and (delivery := _serve_module(module)):
            delivery.end()
            too_late += delivery.too_late
    return too_late


def preload(settings: Settings) -> Survey:
    """Preload and bridge, silently, unless that has been done."""
    global _active
    with process_lock:
        _active = surveyed = active_survey() or starting.apply(settings, defects)
        return surveyed


def _start(settings: Settings) -> list[Finding]:
    global _active
    again = _active is not None  # an import that raised is being retried
    surveyed = preload(settings)
    if settings.debug:
        starting.trace(surveyed)
    if again:
        return starting.complaints(surveyed)
    if surveyed.inventory.holdings.added:
        _serve_module(None)
    too_late = _watch(surveyed)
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
