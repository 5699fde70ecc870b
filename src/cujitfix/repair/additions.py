"""What `fix --add` takes, and what must be fetched for it."""

import os

from cujitfix.catalog import routes
from cujitfix.catalog.downloads import Download
from cujitfix.catalog.parts import COMPAT, GROUPS, GXX, PAIR, PARTS, library_named
from cujitfix.catalog.reading import need_for
from cujitfix.catalog.rows import KNOWS_GPU, TOOLKIT, Need
from cujitfix.errors import ArgumentError
from cujitfix.findings import Finding
from cujitfix.inventory.model import Inventory
from cujitfix.inventory.needs import ANY_PROGRAM
from cujitfix.resolver.plan import Plan
from cujitfix.resolver.supply.deciding import supply
from cujitfix.resolver.supply.libraries import usual_major
from cujitfix.resolver.supply.toolkits import Fit


def addition(what: str) -> str:
    """A part's name or a library's soname, in its usual spelling. Raises ArgumentError."""
    word = os.path.basename(what.strip())
    if word.lower() in (*GROUPS, *PARTS, GXX):
        return word.lower()
    if library := library_named(word):
        return library[1]
    meant = [
        name
        for part in PARTS.values()
        if part.numbers
        for name in part.sonames()
        if name.startswith(word.partition(".")[0] + ".")
    ]
    example = PARTS["cublas"].sonames(12)[0]
    fix = f"Name a part (nvcc, g++, ptxas, nvvm, headers, cublas, cudnn...) or a library's file, such as {example}."
    fix = f"Name one of these: {', '.join(dict.fromkeys(meant))}." if meant else fix
    raise ArgumentError([Finding("invalid-option", f"cujitfix cannot add {what[:80]!r}.", fix, {})])


def toolkit_fit(inventory: Inventory, plan: Plan, parts: tuple[str, ...]) -> Fit:
    """For parts that no consumer has asked for: they follow the default NVRTC, if they can."""
    consumer = ANY_PROGRAM._replace(major=plan.toolchain.major if plan.toolchain.nvrtc else None)
    return Fit(inventory, plan, consumer, Need(parts, None, TOOLKIT, rules=(KNOWS_GPU,)))


def downloads_for(inventory: Inventory, plan: Plan, name: str) -> list[Download]:
    """`plan` must have every consumer's supplies."""
    if name == COMPAT or name in PAIR:
        return []  # the driver's trial and the pair's repair see to these
    if name not in GROUPS and name not in PARTS:
        return list(supply(inventory, plan, ANY_PROGRAM, need_for([name], None, routes.LOADER)).lacking)
    parts = GROUPS.get(name, (name,))
    if askers := [each for each in plan.supplies if each.need.parts[:1] == parts[:1] and each.lacking]:
        return [package for each in askers for package in each.lacking]
    if numbers := PARTS[parts[0]].numbers:
        need = Need(parts, None, major=usual_major(inventory, plan, list(numbers)))
        return list(supply(inventory, plan, ANY_PROGRAM, need).lacking)
    return toolkit_fit(inventory, plan, parts).choose()[1]
