"""Lists the copies of any part."""

import os
from collections.abc import Iterator, Sequence

from cujitfix import store
from cujitfix.catalog import routes
from cujitfix.catalog.parts import CUDART, LINKER_USERS, NVJITLINK, PARTS
from cujitfix.catalog.rows import Part
from cujitfix.findings import Finding
from cujitfix.inventory import versions
from cujitfix.inventory.model import Copy
from cujitfix.inventory.places import Place
from cujitfix.releases import UNKNOWN, Version
from cujitfix.system import distributions
from cujitfix.system.common import names_in, stamp_of
from cujitfix.system.distributions import Distribution


class Finder:
    def __init__(self, installed: Sequence[Distribution]) -> None:
        self.problems: list[Finding] = []
        self._copies: dict[object, Copy] = {}
        self._by_start: dict[str, dict[str, Part]] = {}
        self._listings: dict[str, list[str]] = {}
        self._wheels: dict[str, list[Distribution]] = {}
        for found in installed:
            self._wheels.setdefault(found.site, []).append(found)

    def _listing(self, folder: str) -> list[str]:
        if folder not in self._listings:
            self._listings[folder] = names_in(folder)
        return self._listings[folder]

    def _wheels_of(self, part: Part, path: str) -> dict[int, Version]:
        site, in_wheel, _ = path.rpartition(versions.NVIDIA_FOLDER)
        if in_wheel and site not in self._wheels:
            self._wheels[site] = distributions.scan({site: self._listing(site)}, ("nvidia",))
        return versions.wheels_of(part, path, self._wheels[site]) if in_wheel else {}

    def _files(self, place: Place, folder: str, parts: Sequence[Part]) -> Iterator[tuple[Part, str, Version]]:
        """Each part in the folder, with its file's name and the version in that name."""
        if place.part:
            if os.path.isfile(os.path.join(folder, place.only)):
                yield PARTS[place.part], place.only, UNKNOWN
        elif not parts[0].is_library:
            for part in parts:
                present = [name for name in part.files if os.path.exists(os.path.join(folder, name))]
                yield from ((part, os.path.normpath(name), UNKNOWN) for name in present[:1])
        else:
            by_start = self._starts(parts)
            names = [place.only] if place.only else self._listing(folder)
            # Sorted, so that a soname comes before the full name that it links to.
            for name in sorted(name for name in names if os.path.normcase(name).startswith(tuple(by_start))):
                fitting = (part for start, part in by_start.items() if os.path.normcase(name).startswith(start))
                yield from ((part, name, named) for part in fitting if (named := part.version_in(name)))

    def _starts(self, parts: Sequence[Part]) -> dict[str, Part]:
        """How their files' names begin."""
        if (place := parts[0].place) not in self._by_start:
            self._by_start[place] = {
                os.path.normcase(name.partition("{}")[0]): part for part in parts for name in part.files
            }
        return self._by_start[place]

    def _is_trusted(self, path: str) -> bool:
        try:
            problem = store.untrusted(path)
        except OSError:
            return True  # the file is gone, which inspection reports
        self.problems += filter(None, [problem])
        return problem is None

    def _new_copy(self, part: Part, path: str, named: Version, stamp: tuple[int, ...], place: Place) -> Copy:
        wheels = self._wheels_of(part, path)
        beside = self._listing(os.path.dirname(path)) if part.is_library else []
        version, defect = versions.inspect(part, path, named, stamp[2] if stamp else 0, beside, wheels)
        majors = [version.major]
        if part.numbers:
            majors = part.majors_of(os.path.basename(path))
            runtimes = [major for major in majors if set(PARTS[CUDART].sonames(major)).intersection(beside)]
            majors = [major for major in majors if major in wheels] or runtimes or majors
        cuda = majors[0] if len(majors) == 1 else None
        return Copy(part.name, version, path, place.origin, defect=defect, stamp=stamp, cuda=cuda or None)

    def _add(self, part: Part, folder: str, name: str, named: Version, place: Place, order: int) -> None:
        path = os.path.join(os.path.realpath(folder) if ".." in folder else folder, name)
        if place.route == routes.STORE and not self._is_trusted(path):
            return
        stamp = stamp_of(path)
        # The name's major too: a link that is named for another major is a defect of its own.
        identity = (stamp[:2], part.name, named.major) if stamp and stamp[1] else path
        copy = self._copies.get(identity) or self._new_copy(part, path, named, stamp, place)
        reached = [(place.route, order)]
        if place.route in routes.LOADER:
            if part.numbered and name.lower() != part.soname(copy.version).lower():
                reached = []  # the loader finds a library only under its soname
            elif part.name == NVJITLINK and any(other.startswith(LINKER_USERS) for other in self._listing(folder)):
                reached.append((routes.NEIGHBOURS, order))
        self._copies[identity] = copy._replace(routes=(*copy.routes, *reached))

    def _with_release(self, copy: Copy) -> Copy:
        """If its file does not tell, that of a part which was found in the same place."""
        for other in self._copies.values() if copy.version == UNKNOWN else ():
            if other.kind == PARTS[copy.kind].same_release_as and set(other.routes) & set(copy.routes):
                other = self._with_release(other)
                if copy.cuda in (None, other.cuda):
                    return copy._replace(version=other.version, cuda=other.cuda)
        return copy

    def find(self, parts: Sequence[Part], places: Sequence[Place]) -> list[Copy]:
        groups: dict[str, list[Part]] = {}
        for part in parts:
            groups.setdefault(part.place, []).append(part)
        for order, place in enumerate(places):
            for group in groups.values():
                for folder in place.folders(group):
                    for part, name, named in self._files(place, folder, group):
                        self._add(part, folder, name, named, place, order)
        return [self._with_release(copy) for copy in self._copies.values()]
