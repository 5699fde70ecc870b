"""What an inventory holds."""

import os
from typing import NamedTuple

from cujitfix.catalog.parts import PARTS
from cujitfix.catalog.rows import Consumer, Distribution, Need
from cujitfix.findings import Finding
from cujitfix.records import Record
from cujitfix.releases import Version


class Copy(NamedTuple):
    """One installed copy of a part."""

    kind: str  # the part's name
    version: Version  # its own, which for cuDNN or cuFFT is not CUDA's
    path: str
    origin: str
    routes: tuple[tuple[str, int], ...] = ()  # each with its place in the order of search
    defect: str | None = None  # completes "the file ..."
    loaded: bool = False
    stamp: tuple[int, ...] = ()  # tells this build of the file from any other
    cuda: int | None = None  # the CUDA major that it is for, if that is known

    def place(self, route: str) -> int | None:
        return next((place for name, place in self.routes if name == route), None)

    def reached_by(self, *routes: str) -> bool:
        return any(name in routes for name, _ in self.routes)

    @property
    def title(self) -> str:
        return f"{PARTS[self.kind].title} {self.version if self.version.major else ''}".strip()

    @property
    def folder(self) -> str:
        """For headers, the one to search."""
        name = next((name for name in PARTS[self.kind].files if self.path.endswith(os.path.normpath(name))), "")
        return self.path[: -len(name) - 1] if name else os.path.dirname(self.path)

    def __str__(self) -> str:
        return f"{self.title} ({self.origin}: {self.path})"


class Driver(NamedTuple):
    version: Version  # the newest CUDA that it supports
    path: str | None
    origin: str  # "system", "compat", "wsl" or "CUJITFIX_DRIVER"


class Gpu(Record):
    arch: int
    name: str = ""
    uuid: str = ""


class Inventory(Record):
    copies: tuple[Copy, ...] = ()  # the environment's own come first
    consumers: tuple[Consumer, ...] = ()
    driver: Driver | None = None
    gpus: tuple[Gpu, ...] | None = None  # None: not asked
    distributions: tuple[Distribution, ...] = ()
    problems: tuple[Finding, ...] = ()  # met while looking
    searched: frozenset[str] = frozenset()  # the parts that were looked for
    needs: tuple[tuple[Consumer, Need], ...] = ()  # those whose parts were looked for

    def of(self, kind: str, major: int | None = None) -> list[Copy]:
        return [copy for copy in self.copies if copy.kind == kind and major in (None, copy.version.major)]

    def runs(self, major: int) -> bool:
        return self.driver is None or major <= self.driver.version.major
