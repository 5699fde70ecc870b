"""What an inventory holds."""

import os
from collections.abc import Sequence

from cujitfix.catalog.parts import PARTS
from cujitfix.catalog.rows import Consumer, Need
from cujitfix.findings import Finding
from cujitfix.records import Record
from cujitfix.releases import Version
from cujitfix.store import Holdings
from cujitfix.system.distributions import Distribution


class Copy(Record):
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

    @property
    def header_folder(self) -> str:
        """Where a library's headers would be: beside its own folder, or on Windows beside the one above."""
        folder = os.path.dirname(os.path.realpath(self.path))
        above = os.path.dirname(folder)
        return os.path.join(os.path.dirname(above) if os.path.basename(above) == "bin" else above, "include")

    def __str__(self) -> str:
        return f"{self.title} ({self.origin}: {self.path})"


class Driver(Record):
    version: Version  # the newest CUDA that it supports
    path: str | None
    origin: str  # "system", "compat", "wsl" or "CUJITFIX_DRIVER"


class Gpu(Record):
    arch: int
    name: str = ""
    uuid: str = ""


class Misfit(Record):
    """How an extension does not fit the package that it was built against."""

    symbols: tuple[str, ...] = ()  # that it wants, and that package lacks
    is_other_abi: bool = False
    needs_cuda: bool = False  # and that package is a build without
    tag: str = ""  # its own, such as "cu128", if it must be that package's


class Examined(Record):
    """What the binaries of a GPU package tell."""

    distribution: Distribution
    binaries: tuple[str, ...] = ()  # those that use CUDA or are linked to `base`
    modules: tuple[str, ...] = ()  # the top-level ones that hold them
    base: Consumer | None = None
    misfit: Misfit | None = None
    absent: tuple[str, ...] = ()  # the system's libraries without which none of them loads
    glibc: Version | None = None  # that they all need, if the machine's is older
    glibcxx: Version | None = None  # the same, of libstdc++
    overwritten_by: tuple[str, ...] = ()
    has_lost_files: bool = False


class CxxLibrary(Record):
    path: str
    version: Version  # its newest GLIBCXX


class Inventory(Record):
    copies: tuple[Copy, ...] = ()  # the environment's own come first
    consumers: tuple[Consumer, ...] = ()
    without_cuda: tuple[Consumer, ...] = ()  # builds for the CPU, or for another maker's GPU
    driver: Driver | None = None
    gpus: tuple[Gpu, ...] | None = None  # None: not asked
    distributions: tuple[Distribution, ...] = ()
    problems: tuple[Finding, ...] = ()  # met while looking
    roots: tuple[tuple[str, str], ...] = ()  # the route and folder of each toolkit that is named or in its usual place
    holdings: Holdings = Holdings()  # of the stores
    driver_links: tuple[str, ...] = ()  # the files of the driver's unversioned name, in the loader's order
    gpu_expected: bool = False  # though there is no driver here, as in an image build
    searched: frozenset[str] = frozenset()  # the parts that were looked for
    needs: tuple[tuple[Consumer, Need], ...] = ()  # those whose parts were looked for
    clashing: tuple[str, ...] = ()  # the folders of headers with which nvcc compiles nothing on this system
    examined: tuple[Examined, ...] = ()  # only a thorough look has these
    dependencies: frozenset[str] = frozenset()  # and these: the distributions that only came with another
    glibc: Version | None = None
    libstdcxx: CxxLibrary | None = None  # the one that this Python gets

    def of(self, kind: str, major: int | None = None) -> list[Copy]:
        return [copy for copy in self.copies if copy.kind == kind and major in (None, copy.version.major)]

    def with_defects(self, defects: dict[str, str]) -> "Inventory":
        """`defects` are those that loading has revealed, by path."""
        copies = (copy._replace(defect=defects[copy.path]) if copy.path in defects else copy for copy in self.copies)
        return self._replace(copies=tuple(copies))

    def first_root(self, routes: Sequence[str]) -> tuple[str, str] | None:
        return next((root for route in routes for root in self.roots if root[0] == route), None)

    @property
    def will_run_cuda(self) -> bool:
        """If not, missing libraries are to be expected."""
        return self.driver is not None or self.gpu_expected

    def runs(self, major: int) -> bool:
        return self.driver is None or major <= self.driver.version.major
