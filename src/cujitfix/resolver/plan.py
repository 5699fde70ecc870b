"""What the resolver is asked, and what it answers."""

from cujitfix.catalog.downloads import Download
from cujitfix.catalog.parts import UNVERSIONED_DRIVER
from cujitfix.catalog.rows import Consumer, Need, Setting
from cujitfix.findings import Finding
from cujitfix.inventory.model import Copy
from cujitfix.records import Record
from cujitfix.releases import Version

# How the reason of a copy that won begins.
CHOSEN = "chosen: "


class Request(Record):
    cuda: Version | None = None  # NVRTC's version must begin with this
    root: str | None = None  # only copies under CUJITFIX_ROOT count
    min_version: Version | None = None
    arch: int | None = None  # stands in for the visible GPUs
    source: str = ""  # who asked, for messages

    @property
    def is_forced(self) -> bool:
        return self.cuda is not None or self.root is not None


class Pair(Record):
    """The NVRTC and nvJitLink that are chosen for one major. It is the best there is, so it may have faults."""

    major: int
    reasons: dict[Copy, str]  # why each copy won or lost
    nvrtc: Copy | None = None
    builtins: Copy | None = None
    nvjitlink: Copy | None = None
    fault: Finding | None = None  # why there is no NVRTC
    arch_fault: Finding | None = None
    link_fault: Finding | None = None  # why the linker does not fit; having none is no fault
    depends_on_gpu: bool = False

    @property
    def first_fault(self) -> Finding | None:
        return self.fault or self.arch_fault or self.link_fault


class Preload(Record):
    """Actions have a reason, and a time: just `before` a module is imported, or at the start if that is None."""

    copy: Copy
    reason: str = ""
    before: str | None = None
    shared: bool = True  # its symbols join the global scope

    def __str__(self) -> str:
        return f"load {self.copy}"


class Steer(Record):
    """cuda-pathfinder is asked for these, and keeps its first answers."""

    copies: tuple[Copy, ...]
    reason: str = "it would otherwise take a newer major"
    before: str | None = None

    def __str__(self) -> str:
        return "steer cuda-pathfinder to " + " and ".join(copy.title for copy in self.copies)


class Bridge(Record):
    """A consumer's calls to its own linker go to another one instead."""

    consumer: Consumer
    linker: Copy
    reason: str = "its own linker is older than its compiler"
    before: str | None = None

    def __str__(self) -> str:
        return f"bridge {self.consumer.name} to {self.linker}"


class Alias(Record):
    """Opening the driver by its unversioned name gives the driver that is loaded."""

    reason: str
    before: str | None

    def __str__(self) -> str:
        return f"make {UNVERSIONED_DRIVER} give the driver"


class LinkedToolkit(Record):
    """A folder of links, in the shape of a toolkit."""

    release: Version | None
    copies: tuple[Copy, ...]
    driver: str | None

    def __str__(self) -> str:
        return f"a toolkit of links to CUDA {self.release}" if self.release else "a folder with a link to the driver"


class Variable(Record):
    setting: Setting
    value: LinkedToolkit | str | None  # None hides a linked toolkit that was made for another consumer
    reason: str
    before: str | None

    def __str__(self) -> str:
        names, when = " and ".join(self.setting.names), "" if self.setting.lasting else ", during its import"
        if self.value is None:
            return f"hide {names}{when}"
        return f"add {self.value} to {names}" if self.setting.joiner else f"set {names} to {self.value}{when}"


Action = Preload | Steer | Bridge | Alias | Variable


class Supply(Record):
    """What is done about one need of a consumer, and what `fix` would have to fetch for it."""

    consumer: Consumer
    need: Need
    actions: tuple[Action, ...] = ()
    findings: tuple[Finding, ...] = ()
    lacking: tuple[Download, ...] = ()


class Outcome(Record):
    """What one consumer gets."""

    consumer: Consumer
    nvrtc: Copy | None
    nvjitlink: Copy | None
    faults: tuple[Finding, ...]


class Plan(Record):
    toolchain: Pair  # the default for compile() and link()
    actions: tuple[Action, ...] = ()  # in order
    outcomes: tuple[Outcome, ...] = ()
    faults: tuple[Finding, ...] = ()  # a consumer will fail, or a setting cannot be met
    pairs: tuple[Pair, ...] = ()
    depends_on_gpu: bool = False
    carried: tuple[Copy, ...] = ()  # packages' own copies, which must keep their sonames
    supplies: tuple[Supply, ...] = ()  # for the needs in the inventory

    @property
    def preloads(self) -> list[Copy]:
        return [action.copy for action in self.actions if isinstance(action, Preload)]

    @property
    def bridges(self) -> list[Bridge]:
        return [action for action in self.actions if isinstance(action, Bridge)]
