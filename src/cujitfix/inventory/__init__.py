"""Looks at the machine and the process. Of CUDA it loads only the driver, and it never calls cuInit."""

from collections.abc import Callable, Iterable

from cujitfix import store
from cujitfix.catalog.parts import NVVM, PAIR, PARTS
from cujitfix.catalog.rows import CUDA, Part
from cujitfix.findings import distinct
from cujitfix.inventory import carried, consumers
from cujitfix.inventory.driver import find_driver
from cujitfix.inventory.finder import Finder
from cujitfix.inventory.in_process import with_loaded
from cujitfix.inventory.model import Driver, Gpu, Inventory
from cujitfix.inventory.places import ROOT_SHAPE, places
from cujitfix.settings import Settings
from cujitfix.system import HAS_CUDA, distributions
from cujitfix.system.common import names_in


def take_inventory(settings: Settings, root: str = "") -> Inventory:
    """What the choice of NVRTC and nvJitLink depends on. The functions below add what costs more to learn."""
    if not HAS_CUDA:
        return Inventory(gpus=())
    holdings = store.holdings(settings.shared_only)
    sites = {site: names_in(site) for site in distributions.search_path()}
    # A library in the store can need a newer linker, as one that is installed can.
    stored = {package: names_in(package) for package in holdings.packages}
    rows = consumers.rows_in(sites | stored)
    installed = consumers.scan(sites, rows)
    packages = consumers.find_consumers([*installed, *consumers.scan(stored, rows)], rows)
    found = carried.with_carriers([each for each in packages if each.platform == CUDA], sites)
    driver, problems = (
        (Driver(settings.driver, None, "CUJITFIX_DRIVER"), []) if settings.driver else find_driver(holdings)
    )
    inventory = Inventory(
        consumers=tuple(found),
        without_cuda=tuple(each for each in packages if each.platform != CUDA),
        driver=driver,
        gpus=(Gpu(settings.arch.number, "CUJITFIX_ARCH"),) if settings.arch else None,
        distributions=tuple(installed),
        problems=(*problems, *holdings.problems),
        holdings=holdings,
    )
    return with_parts(inventory, settings, [*PAIR, NVVM] if any(each.pair.uses_nvvm for each in found) else PAIR, root)


def _closure(names: Iterable[str], related: Callable[[Part], Iterable[str]]) -> list[str]:
    found = list(dict.fromkeys(names))
    for name in found:  # which grows
        found += [other for other in related(PARTS[name]) if other and other not in found]
    return found


def with_parts(inventory: Inventory, settings: Settings, names: Iterable[str], root: str = "") -> Inventory:
    """With the copies of these parts too, and of the libraries that they load."""
    wanted = [
        name for name in _closure(names, lambda part: (*part.links_to, *part.opens)) if name not in inventory.searched
    ]
    if not wanted or not HAS_CUDA:
        return inventory
    parts = [PARTS[name] for name in _closure(wanted, lambda part: [part.same_release_as]) if PARTS[name].files]
    finder, where = Finder(inventory.distributions), places(parts, inventory, settings.root, root)
    copies = [copy for copy in finder.find(parts, where) if copy.kind in wanted]
    return inventory._replace(
        copies=(*inventory.copies, *with_loaded(copies, wanted)),
        problems=tuple(distinct([*inventory.problems, *finder.problems])),
        roots=tuple((place.route, place.path) for place in where if place.shape == ROOT_SHAPE),
        searched=inventory.searched.union(wanted),
    )


def without_parts(inventory: Inventory, kept: Iterable[str] = PAIR) -> Inventory:
    """So that the others are looked for afresh: variables and sys.path may have changed."""
    searched = inventory.searched.intersection(kept)
    return inventory._replace(
        copies=tuple(copy for copy in inventory.copies if copy.kind in searched), searched=searched
    )


def with_gpus(inventory: Inventory, exact: bool) -> Inventory:
    """Asking costs 20 ms and leaves a thread."""
    if inventory.gpus is not None:
        return inventory
    from cujitfix.inventory.gpus import visible_gpus

    return inventory._replace(gpus=visible_gpus(exact) if inventory.driver else ())
