"""Looks and decides, for the settings in force. Changes nothing."""

from cujitfix.catalog.parts import PARTS
from cujitfix.inventory import take_inventory, with_gpus, with_needs, with_parts
from cujitfix.resolver import resolve
from cujitfix.resolver.plan import Plan
from cujitfix.resolver.survey import Survey, request_of
from cujitfix.settings import Settings


def survey(settings: Settings, defects: dict[str, str] | None = None, thorough: bool = False) -> Survey:
    """`defects` are those that loading revealed, by path. `thorough` also looks at what no choice depends on."""
    inventory, request = take_inventory(settings), request_of(settings)
    if thorough:
        inventory = with_needs(with_parts(inventory, settings, PARTS), settings)
    if defects:
        copies = (copy._replace(defect=defects.get(copy.path, copy.defect)) for copy in inventory.copies)
        inventory = inventory._replace(copies=tuple(copies))
    plan = resolve(inventory, request)
    if any(problem.facts["variable"] == "CUJITFIX_CUDA" for problem in settings.problems):
        return Survey(settings, inventory, request, Plan(plan.toolchain))  # a pin never falls back, even a garbled one
    if inventory.gpus is None and inventory.driver and (thorough or plan.depends_on_gpu):
        inventory = with_gpus(inventory, exact=thorough)
        plan = resolve(inventory, request)
    return Survey(settings, inventory, request, plan)
