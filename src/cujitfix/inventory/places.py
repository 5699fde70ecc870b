"""The places to look in on this machine."""

import os
import sys
from collections.abc import Iterator, Sequence

from cujitfix import store
from cujitfix.catalog import layouts, routes
from cujitfix.catalog.parts import CUDART, PAIR, PARTS
from cujitfix.catalog.rows import FILE, Part
from cujitfix.inventory.model import Inventory
from cujitfix.records import Record
from cujitfix.settings import folder_variable, unquote
from cujitfix.system import host
from cujitfix.system.common import absolute_entries, expand
from cujitfix.system.distributions import search_path

SITE_SHAPE, ROOT_SHAPE, FLAT_SHAPE = "site", "root", "flat"


class Place(Record):
    """Somewhere to look: a folder of wheels, a toolkit's root, or one folder of libraries."""

    path: str
    shape: str
    route: str
    origin: str
    only: str = ""  # the one file of the folder that this route reaches
    part: str = ""  # what that file is, if its name does not tell

    def folders(self, parts: Sequence[Part]) -> list[str]:
        """Where these parts, which have the same place in a toolkit, may be."""
        part = parts[0]
        if self.shape == FLAT_SHAPE:
            holds_it = part.place == "bin" if self.route == routes.PROGRAM_PATH else part.is_library
            return [self.path] if (self.part in [each.name for each in parts] if self.part else holds_it) else []
        base, (in_wheel, patterns) = self.path, layouts.FOLDERS[part.place]
        if self.origin == "conda" and part.place in layouts.AMONG_CONDAS_LIBRARIES:
            patterns += layouts.FOLDERS["lib"][1]
        own = []
        if self.shape == SITE_SHAPE:
            own = [os.path.join(base, os.path.normpath(folder)) for part in parts for folder in part.own_folders]
            base = os.path.join(base, "nvidia")
            patterns = tuple(dict.fromkeys(pattern.format(part.wheel_folder) for pattern in in_wheel for part in parts))
        usual = [folder for pattern in patterns for folder in expand(base, pattern)] if os.path.isdir(base) else []
        return [*usual, *dict.fromkeys(own)]


def _site_packages() -> set[str]:
    import site

    return {os.path.normcase(folder) for folder in (*site.getsitepackages(), site.USER_SITE or "")}


def _forced(root: str) -> Iterator[Place]:
    # Users name a toolkit, site-packages, its nvidia folder, or the libraries' own folder.
    for shape in (ROOT_SHAPE, SITE_SHAPE, FLAT_SHAPE):
        yield Place(root, shape, routes.ROOT, "CUJITFIX_ROOT")
    if os.path.basename(root) == "nvidia":
        yield Place(os.path.dirname(root), SITE_SHAPE, routes.ROOT, "CUJITFIX_ROOT")


def _environment(sites: Sequence[str]) -> Iterator[Place]:
    site_packages = _site_packages()
    for folder in sites:
        yield Place(folder, SITE_SHAPE, routes.WHEEL, "wheel")
        if os.path.normcase(folder) in site_packages:
            yield Place(folder, SITE_SHAPE, routes.SITE, "wheel")
    for prefix in dict.fromkeys((sys.prefix, sys.base_prefix)):
        if os.path.isdir(os.path.join(prefix, "conda-meta")):
            yield Place(prefix, ROOT_SHAPE, routes.PREFIX, "conda")
            for folder in layouts.INTERPRETERS_LIBRARIES:
                yield Place(os.path.join(prefix, os.path.normpath(folder)), FLAT_SHAPE, routes.INTERPRETER, "conda")
    if active := folder_variable("CONDA_PREFIX"):
        yield Place(active, ROOT_SHAPE, routes.CONDA, "conda")


def _program_folders() -> list[str]:
    # WSL appends Windows' folders, which are slow to ask and hold no Linux toolkit.
    return [folder for folder in absolute_entries(os.environ.get("PATH", "")) if not folder.startswith("/mnt/c/")]


def _machine(parts: Sequence[Part], root: str) -> Iterator[Place]:
    for name in routes.PATHFINDER_ROOTS:
        if folder := folder_variable(name):
            yield Place(folder, ROOT_SHAPE, name, name)
    for folder in host.search_folders():
        yield Place(folder, FLAT_SHAPE, routes.LIBRARY_PATH, host.LIBRARY_PATH)
    libraries = [part for part in parts if part.is_library]
    prefixes = [name.partition("{}")[0] for part in libraries for name in part.files]
    for path in host.system_libraries(prefixes, [name for part in libraries for name in part.sonames()], root):
        yield Place(os.path.dirname(path), FLAT_SHAPE, routes.SYSTEM, "system", only=os.path.basename(path))
    on_path = _program_folders()
    if nvcc := next(filter(os.path.exists, (os.path.join(folder, layouts.NVCC) for folder in on_path)), None):
        # Packages do not follow a link to nvcc, though the toolkit may be at its other end.
        for path, route in ((nvcc, routes.NVCC), (os.path.realpath(nvcc), routes.TOOLKIT)):
            yield Place(os.path.dirname(os.path.dirname(path)), ROOT_SHAPE, route, "toolkit")
    for folder in filter(os.path.isdir, (root + folder for folder in layouts.DEFAULT_TOOLKITS)):
        yield Place(folder, ROOT_SHAPE, routes.DEFAULT_TOOLKIT, "toolkit")
    if any(part.name not in PAIR for part in parts):
        yield from (Place(folder, FLAT_SHAPE, routes.PROGRAM_PATH, "PATH") for folder in on_path)
        for path in [
            path for name in reversed(PARTS[CUDART].sonames()) for path in host.paths_of(name) if os.path.isabs(path)
        ][:1]:
            folder = os.path.dirname(os.path.dirname(os.path.realpath(path)))
            yield Place(folder.rpartition("/targets/")[0] or folder, ROOT_SHAPE, routes.CUDART, "toolkit")
    stored = host.stored_variables()
    for name, value in [(name, os.environ[name]) for name in os.environ if name.startswith("CUDA_PATH_V")] + stored:
        if name.startswith("CUDA_PATH") and os.path.isabs(unquote(value)):
            yield Place(unquote(value), ROOT_SHAPE, routes.TOOLKIT, name)
    for folder in absolute_entries(dict(stored).get("PATH", "")):
        yield Place(folder, FLAT_SHAPE, routes.TOOLKIT, "registry PATH")
    for pattern, origin in layouts.OTHER_TOOLKITS:
        fixed = pattern.partition("*")[0].rpartition("/")[0]
        for folder in expand(os.path.normpath(root + fixed), pattern[len(fixed) + 1 :]):
            route = routes.SYSTEM_TOOLKIT if pattern == layouts.SYSTEM_TOOLKIT else routes.TOOLKIT
            yield Place(folder, ROOT_SHAPE, route, origin)


def _own(inventory: Inventory) -> Iterator[Place]:
    for consumer in inventory.consumers:
        yield from (Place(folder, FLAT_SHAPE, routes.own(consumer.name), "bundled") for folder in consumer.folders)
    for _, need in inventory.needs:
        for index, path in enumerate(need.own):
            origin = need.chosen_by if need.chosen_by and not index else "bundled"
            if need.means == FILE:
                yield Place(
                    os.path.dirname(path), FLAT_SHAPE, routes.own(path), origin, os.path.basename(path), need.parts[0]
                )
            else:
                yield Place(path, ROOT_SHAPE, routes.own(path), origin)


def places(parts: Sequence[Part], inventory: Inventory, forced: str | None, root: str = "") -> list[Place]:
    """Everywhere to look, the environment's own first. `root` stands before the machine's fixed folders."""
    found = [
        *(_forced(forced) if forced else ()),
        *_environment(search_path()),
        *_own(inventory),
        *_machine(parts, root),
    ]
    for package in inventory.holdings.packages:
        shape = ROOT_SHAPE if os.path.basename(package).startswith(store.CONDA_PREFIX) else SITE_SHAPE
        found.append(Place(package, shape, routes.STORE, "store"))
    # A linked toolkit holds only links, and a copy is known by the path under which it was first found.
    return sorted(found, key=lambda place: layouts.is_linked_toolkit(place.path))
