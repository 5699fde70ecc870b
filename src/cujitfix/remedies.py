"""What can be done about a finding, as data. `repair.wording` puts it in words, and `fix` carries it out."""

from cujitfix.records import Record

# What a system's own package manager provides.
PYTHON_HEADERS, COMPILER, DRIVER = "python-headers", "compiler", "driver"
LIBRARIES, LIBSTDCXX = "libraries", "libstdc++"
# What is known of cujitfix's part in a failure.
CURES, CAME_LATE, NEEDS_RESTART, MAY_CURE = "cures", "came-late", "needs-restart", "may-cure"


class Fetch(Record):
    """Run `cujitfix fix`, which fetches into cujitfix's own store."""

    add: tuple[str, ...] = ()  # for --add
    cuda: str = ""  # for --cuda
    headers: bool = False
    what: str = ""  # it would fetch, if that is known
    is_second_try: bool = False  # for when the remedy before it has not helped


class TryForwardDriver(Record):
    """Run `cujitfix fix`, which tries a forward-compatibility driver."""

    major: int  # of the CUDA that it must run
    path: str = ""  # empty if it must be fetched first


class ChangePackages(Record):
    """Have the user's installer change the environment. Names and requirements are PyPI's, except in `conda`."""

    install: tuple[str, ...] = ()
    reinstall: tuple[str, ...] = ()  # even if they are there, and without what they depend on
    remove: tuple[str, ...] = ()
    leftovers: tuple[str, ...] = ()  # harmless once the new ones have overwritten them, and better removed first
    index_url: str = ""
    conda: tuple[str, ...] = ()  # the same wish in conda-forge's names, if it has such packages
    owner: str = ""  # the installed distribution whose installer must make the change
    purpose: str = "Run"  # what the line is introduced by
    options: tuple["ChangePackages", ...] = ()  # all that would do, the best first, for when an index can be asked


class Rebuild(Record):
    """Build an installed package again from its source, against what is installed beside it."""

    requirement: str
    source: tuple[str, ...] = ()  # pip's arguments for its folder or repository: an index may have another of its name


class InstallSystemPackage(Record):
    what: str
    newest_gcc: int = 12  # that nvcc accepts. Every release of CUDA 12 and 13 accepts this one
    oldest_gcc: int = 0  # whose libstdc++ will do
    sonames: tuple[str, ...] = ()
    series: str = ""  # of the driver whose kernel module runs
    is_for_this_machine: bool = False  # of a driver. A log may be from another
    on_host: bool = False


THIS_USER = "<user>"


class AsRoot(Record):
    """Commands that change the machine."""

    words: str  # what they do, in the imperative
    commands: tuple[tuple[str, ...], ...]
    on_host: bool = False  # and not in this container


class SetVariable(Record):
    name: str
    value: str


class UnsetVariable(Record):
    name: str
    why: str = ""


class Activate(Record):
    """Have cujitfix imported before the package."""

    prospect: str = CURES


class UseBuild(Record):
    """Put `cujitfix build --` before the command that builds."""

    effect: str  # completes "that ..."


class Examine(Record):
    """Run `cujitfix doctor`."""

    result: str  # completes "`cujitfix doctor` ..."


class ByHand(Record):
    """What only the user can judge or do."""

    words: str
    command: str = ""


Remedy = (
    Fetch
    | TryForwardDriver
    | ChangePackages
    | Rebuild
    | InstallSystemPackage
    | AsRoot
    | SetVariable
    | UnsetVariable
    | Activate
    | UseBuild
    | Examine
    | ByHand
)
