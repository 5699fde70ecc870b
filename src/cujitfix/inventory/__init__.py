"""Looks at the machine and the process. Of CUDA it loads only the driver, and it never calls cuInit."""

from collections.abc import Iterable, Sequence

from cujitfix import store
from cujitfix.catalog.parts import NVVM, PAIR, PARTS
from cujitfix.findings import distinct
from cujitfix.inventory import consumers, distributions
from cujitfix.inventory.driver import find_driver
from cujitfix.inventory.finder import Finder
from cujitfix.inventory.loaded import with_loaded
from cujitfix.inventory.model import Driver, Gpu, Inventory
from cujitfix.inventory.places import places
from cujitfix.settings import Settings
from cujitfix.system import HAS_CUDA


def take_inventory(settings: Settings, root: str = "") -> Inventory:
    """What the choice of NVRTC and nvJitLink depends on. The functions below add what costs more to learn."""
    if not HAS_CUDA:
        return Inventory(gpus=())
    installed = consumers.scan(distributions.search_path())
    found = consumers.find_consumers(installed)
    driver, problems = (Driver(settings.driver, None, "CUJITFIX_DRIVER"), []) if settings.driver else find_driver()
    inventory = Inventory(
        consumers=tuple(found),
        driver=driver,
        gpus=(Gpu(settings.arch.number, "CUJITFIX_ARCH"),) if settings.arch else None,
        distributions=tuple(installed),
        problems=tuple(problems),
    )
    return with_parts(inventory, settings, [*PAIR, NVVM] if any(each.uses_nvvm for each in found) else PAIR, root)


def with_parts(inventory: Inventory, settings: Settings, names: Iterable[str], root: str = "") -> Inventory:
    """With the copies of these parts too, and of the libraries that they are linked to."""
    wanted = [name for name in dict.fromkeys(names) if name not in inventory.searched]
    for name in wanted:  # which grows
        wanted += [other for other in PARTS[name].links_to if other not in (*wanted, *inventory.searched)]
    if not wanted or not HAS_CUDA:
        return inventory
    siblings = [PARTS[name].same_release_as for name in wanted]
    parts = [PARTS[name] for name in dict.fromkeys((*wanted, *siblings)) if name]
    stored, problems = store.own_packages()
    finder = Finder(inventory.distributions)
    copies = finder.find(
        parts, places(parts, settings.root, distributions.search_path(), inventory.consumers, stored, root)
    )
    return inventory._replace(
        copies=(*inventory.copies, *with_loaded([copy for copy in copies if copy.kind in wanted], wanted)),
        problems=tuple(distinct([*inventory.problems, *problems, *finder.problems])),
        searched=inventory.searched.union(wanted),
    )


def with_needs(inventory: Inventory, settings: Settings, modules: Sequence[str] | None = None) -> Inventory:
    """With what the consumers need when these modules are imported, or at any time."""
    needs = [(consumer, need) for consumer in inventory.consumers for need in consumer.needs]
    needs = [(consumer, need) for consumer, need in needs if modules is None or need.before in modules]
    return with_parts(
        inventory._replace(needs=tuple(needs)), settings, [name for _, need in needs for name in need.parts]
    )


def with_gpus(inventory: Inventory, exact: bool) -> Inventory:
    """Asking costs 20 ms and leaves a thread."""
    if inventory.gpus is not None:
        return inventory
    from cujitfix.inventory.gpus import visible_gpus

    return inventory._replace(gpus=visible_gpus(exact) if inventory.driver else ())
