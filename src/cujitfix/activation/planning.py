"""Looks and decides, for the settings in force. Changes nothing."""

from cujitfix.catalog.parts import PARTS
from cujitfix.inventory import take_inventory, with_gpus, with_parts
from cujitfix.resolver import resolve
from cujitfix.resolver.plan import Plan
from cujitfix.resolver.survey import Survey, request_of
from cujitfix.settings import Settings, variable


def survey(settings: Settings, defects: dict[str, str] | None = None, thorough: bool = False) -> Survey:
    """`defects` are those that loading revealed, by path. `thorough` also looks at what no choice depends on."""
    inventory, request = take_inventory(settings), request_of(settings)
    if thorough:
        from cujitfix.inventory.examining import with_examined_packages
        from cujitfix.inventory.needs import needs_of, with_needs

        inventory = with_examined_packages(with_gpus(inventory, exact=True))
        inventory = with_parts(with_needs(inventory, settings, needs_of(inventory)), settings, PARTS)
    inventory = inventory.with_defects(defects or {})
    plan = resolve(inventory, request)
    if settings.cuda is None and variable("CUJITFIX_CUDA"):
        return Survey(
            settings, inventory, request, Plan(plan.toolchain)
        )  # a forced choice never falls back, even a garbled one
    if inventory.gpus is None and inventory.driver and plan.depends_on_gpu:
        inventory = with_gpus(inventory, exact=False)
        plan = resolve(inventory, request)
    return Survey(settings, inventory, request, plan)
