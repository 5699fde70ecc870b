"""The places to look in on this machine."""

import os
import sys
from collections.abc import Iterator, Sequence

from cujitfix.catalog import layouts, routes
from cujitfix.catalog.rows import Consumer, Part
from cujitfix.records import Record
from cujitfix.settings import folder_variable, unquote
from cujitfix.system import host
from cujitfix.system.common import absolute_entries, expand

SITE_SHAPE, ROOT_SHAPE, FLAT_SHAPE = "site", "root", "flat"


class Place(Record):
    """Somewhere to look: a folder of wheels, a toolkit's root, or one folder of libraries."""

    path: str
    shape: str
    route: str
    origin: str
    only: str = ""  # the one file of the folder that this route reaches

    def folders(self, parts: Sequence[Part]) -> list[str]:
        """Where these parts, which have the same place in a toolkit, may be."""
        if self.shape == FLAT_SHAPE:
            return [self.path] if parts[0].is_library else []
        base, (in_wheel, patterns) = self.path, layouts.FOLDERS[parts[0].place]
        if self.shape == SITE_SHAPE:
            base = os.path.join(base, "nvidia")
            patterns = tuple(dict.fromkeys(pattern.format(part.wheel_folder) for pattern in in_wheel for part in parts))
        return [folder for pattern in patterns for folder in expand(base, pattern)] if os.path.isdir(base) else []


def _site_packages() -> set[str]:
    import site

    return {os.path.normcase(folder) for folder in (*site.getsitepackages(), site.USER_SITE or "")}


def _pinned(root: str) -> Iterator[Place]:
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
            yield Place(prefix, ROOT_SHAPE, routes.INTERPRETER, "conda")
    if active := folder_variable("CONDA_PREFIX"):
        yield Place(active, ROOT_SHAPE, routes.CONDA, "conda")


def _machine(parts: Sequence[Part], root: str) -> Iterator[Place]:
    for name in ("CUDA_PATH", "CUDA_HOME"):
        if folder := folder_variable(name):
            yield Place(folder, ROOT_SHAPE, routes.CUDA_HOME, name)
    for folder in host.search_folders():
        yield Place(folder, FLAT_SHAPE, routes.LIBRARY_PATH, host.LIBRARY_PATH)
    libraries = [part for part in parts if part.is_library]
    prefixes = [name.partition("{}")[0] for part in libraries for name in part.files]
    for path in host.system_libraries(prefixes, [name for part in libraries for name in part.sonames()], root):
        yield Place(os.path.dirname(path), FLAT_SHAPE, routes.SYSTEM, "system", only=os.path.basename(path))
    for folder in absolute_entries(os.environ.get("PATH", "")):
        # WSL appends Windows' folders, which are slow to ask and hold no Linux toolkit.
        if not folder.startswith("/mnt/c/") and os.path.exists(nvcc := os.path.join(folder, layouts.NVCC)):
            yield Place(
                os.path.dirname(os.path.dirname(os.path.realpath(nvcc))), ROOT_SHAPE, routes.DEFAULT_TOOLKIT, "toolkit"
            )
            break
    for folder in layouts.DEFAULT_TOOLKITS:
        yield Place(root + folder, ROOT_SHAPE, routes.DEFAULT_TOOLKIT, "toolkit")
    stored = host.stored_variables()
    for name, value in [(name, os.environ[name]) for name in os.environ if name.startswith("CUDA_PATH_V")] + stored:
        if name.startswith("CUDA_PATH") and os.path.isabs(unquote(value)):
            yield Place(unquote(value), ROOT_SHAPE, routes.TOOLKIT, name)
    for folder in absolute_entries(dict(stored).get("PATH", "")):
        yield Place(folder, FLAT_SHAPE, routes.TOOLKIT, "registry PATH")
    for pattern, origin in layouts.OTHER_TOOLKITS:
        fixed = pattern.partition("*")[0].rpartition("/")[0]
        for folder in expand(os.path.normpath(root + fixed), pattern[len(fixed) + 1 :]):
            yield Place(folder, ROOT_SHAPE, routes.TOOLKIT, origin)


def places(
    parts: Sequence[Part],
    pinned: str | None,
    sites: Sequence[str],
    consumers: Sequence[Consumer],
    stored: Sequence[str],
    root: str = "",
) -> list[Place]:
    """Everywhere to look, the environment's own first. `root` stands before the machine's fixed folders."""
    return [
        *(_pinned(pinned) if pinned else ()),
        *_environment(sites),
        *(Place(folder, FLAT_SHAPE, routes.own(each.name), "bundled") for each in consumers for folder in each.folders),
        *_machine(parts, root),
        *(Place(package, SITE_SHAPE, routes.STORE, "store") for package in stored),
    ]
