"""Gives a consumer the runtime libraries that it would not find."""

from cujitfix.catalog.packages import Package
from cujitfix.catalog.parts import PARTS
from cujitfix.catalog.rows import Consumer, Need
from cujitfix.inventory.model import Inventory
from cujitfix.releases import Version
from cujitfix.resolver import bare, faults
from cujitfix.resolver.plan import Preload, Supply


def supply(inventory: Inventory, consumer: Consumer, need: Need) -> Supply:
    actions, findings, lacking = [], [], []
    major = Version((consumer.major or 0,))
    for name in dict.fromkeys(each for part in need.parts for each in (*PARTS[part].links_to, part)):
        copies = [copy for copy in inventory.of(name) if copy.cuda in (None, consumer.major) and not copy.defect]
        if not copies:
            lacking.append(Package(name, major))
            findings.append(faults.lacks(consumer, PARTS[name].soname(major)))
        elif not bare.loaded_or_first(copies, need.search):
            actions.append(Preload(copies[0], f"{consumer.name} would not find it", need.before, shared=False))
            findings.append(faults.cured(consumer, "library-not-found", f"does not find {copies[0].title}"))
    return Supply(consumer, tuple(actions), tuple(findings), tuple(lacking))
