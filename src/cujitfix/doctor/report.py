"""What the doctor found. docs/development/formats.md lists the keys of its JSON, which `as_json` writes."""

from dataclasses import dataclass
from typing import NamedTuple

from cujitfix.catalog.rows import Consumer
from cujitfix.findings import ERROR, Finding
from cujitfix.inventory.model import Copy, Driver, Examined, Gpu
from cujitfix.repair.wants import Want
from cujitfix.repair.wording import Step


class Gets(NamedTuple):
    nvrtc: Copy | None
    nvjitlink: Copy | None


@dataclass(frozen=True)
class Installed:
    """A package that uses CUDA, and the pair that it gets."""

    consumer: Consumer
    unaided: Gets
    under_cujitfix: Gets
    modules: tuple[str, ...]  # of a package without a row: those that need CUDA's libraries
    examined: Examined | None
    is_dependency: bool  # it only came with another package, which may never load it


class PlannedAction(NamedTuple):
    action: str
    consumer: str | None
    before: str | None
    what: str
    reason: str


@dataclass(frozen=True)
class Look:
    """All that can be told without running a package."""

    python_version: str
    prefix: str
    platform: str
    driver: Driver | None
    gpus: tuple[Gpu, ...]
    no_gpu: str  # why no kernel can run here. Empty if one can
    libraries: tuple[tuple[Copy, str], ...]  # each with why it won or lost
    toolchain: Gets
    headers: Copy | None
    installed: tuple[Installed, ...]
    without_cuda: tuple[Consumer, ...]
    actions: tuple[PlannedAction, ...]
    added: tuple[str, ...]  # the libraries that `fix --add` has named
    wants: tuple[Want, ...]
    forward_drivers: tuple[str, ...]  # that `fix` would try
    findings: tuple[Finding, ...]


@dataclass(frozen=True)
class PackageResult:
    name: str
    version: str
    module: str
    outcome: str
    progress: str  # how far its job got, and why no further
    cause: Finding | None  # of its failure
    reached: str  # the last stage that it passed
    said: str
    seconds: float
    was_cured: bool = False  # its job failed without cujitfix, and passed with it
    loads_unaided: bool = False  # of a package without a row

    @property
    def detail(self) -> str:
        return self.cause.summary.partition("\n")[0] if self.cause else self.progress


@dataclass(frozen=True)
class Report:
    look: Look | None  # None if the process that looked has crashed
    checks: dict[str, str]
    packages: tuple[PackageResult, ...]
    not_run: str  # why nothing ran on a GPU
    findings: tuple[Finding, ...] = ()
    verdict: str = ""
    steps: tuple[Step, ...] = ()  # the first goes with the verdict
    for_features: tuple[Step, ...] = ()
    chosen_by: str | None = None  # what named the environment, if it is not cujitfix's own

    @property
    def sound(self) -> bool:
        return all(finding.severity != ERROR for finding in self.findings)
