"""Decides what is done about each need of each consumer."""

import os

from cujitfix.catalog.parts import UNVERSIONED_DRIVER
from cujitfix.catalog.rows import DRIVER_ALIAS, DRIVER_LINK, FILE, PINNED, THEN_BY_SONAME, TOOLKIT, Consumer, Need
from cujitfix.inventory.model import Inventory
from cujitfix.resolver import faults
from cujitfix.resolver.plan import Alias, LinkedToolkit, Plan, Supply, Variable


def _unversioned_driver(inventory: Inventory, consumer: Consumer, need: Need) -> Supply:
    driver = inventory.driver and inventory.driver.path
    if not driver or not driver.rpartition(os.sep)[2].startswith(UNVERSIONED_DRIVER):
        return Supply(consumer, need)
    beside = [path for path in inventory.driver_links if os.path.dirname(path) == os.path.dirname(driver)]
    if need.means == DRIVER_LINK:
        if beside:
            return Supply(consumer, need)
        what = f"links with -lcuda, and the driver has no {UNVERSIONED_DRIVER}"
        action = Variable(need.setting, LinkedToolkit(None, (), driver), f"{consumer.name} {what}", need.before)
        return Supply(consumer, need, (action,), (faults.cured(consumer, "library-not-found", what),))
    first = next(iter(inventory.driver_links), None)
    if first in beside or (first is None and THEN_BY_SONAME in need.rules):
        return Supply(consumer, need)
    if first is None:
        code, what = "library-not-found", f"opens {UNVERSIONED_DRIVER}, and the driver has no file of that name"
    elif "stubs" in first.split(os.sep):
        code, what = (
            "driver-stub",
            f"opens {UNVERSIONED_DRIVER}, and gets a stub that is made only for linking: {first}",
        )
    else:
        code, what = "driver-mismatch", f"opens {UNVERSIONED_DRIVER}, and gets a stub or another driver's: {first}"
    return Supply(
        consumer, need, (Alias(f"{consumer.name} {what}", need.before),), (faults.cured(consumer, code, what),)
    )


def supply(inventory: Inventory, plan: Plan, consumer: Consumer, need: Need) -> Supply:
    if need.means in (DRIVER_ALIAS, DRIVER_LINK):
        return _unversioned_driver(inventory, consumer, need)
    if need.means in (TOOLKIT, FILE):
        from cujitfix.resolver.supply.toolkits import supply_toolkit

        return supply_toolkit(inventory, plan, consumer, need)
    from cujitfix.resolver.supply.libraries import Supplier
    from cujitfix.resolver.supply.pinned import PinnedSupplier

    return (PinnedSupplier if need.means == PINNED else Supplier)(inventory, plan, consumer, need).result()


def supplies_for(inventory: Inventory, plan: Plan) -> tuple[Supply, ...]:
    # A consumer that follows cuda-pathfinder gets its major from the plan.
    majors = {outcome.consumer.name: outcome.consumer.major for outcome in plan.outcomes}
    found = [
        supply(inventory, plan, consumer._replace(major=consumer.major or majors.get(consumer.name)), need)
        for consumer, need in inventory.needs
    ]

    def trouble(each: Supply) -> tuple[int, ...]:
        major = each.need.major or 0
        return not inventory.runs(major), len(each.lacking), len(each.actions), -major

    def is_best(each: Supply) -> bool:
        return each is min(
            (other for other in found if other.need.one_of and other.consumer == each.consumer), key=trouble
        )

    return tuple(each for each in found if not each.need.one_of or is_best(each))
