"""What a row of each table holds."""

import os
from collections.abc import Callable, Iterable, Mapping

from cujitfix.catalog import routes
from cujitfix.records import Record
from cujitfix.releases import MAJORS, UNKNOWN, Version
from cujitfix.system import host
from cujitfix.system.common import leading_version
from cujitfix.system.distributions import Distribution

# How a library's file name is numbered, if its part has no table of numbers.
BY_MAJOR, BY_RELEASE = "major", "release"
_WINDOWS = host.NAME == "windows"


class Part(Record):
    """One piece of CUDA: a library, a program or a set of headers."""

    name: str
    title: str
    linux: tuple[str, ...]  # the names of its file. In a library's, {} stands for a number
    windows: tuple[str, ...]
    wheels: dict[int, str]  # by CUDA major. The last also serves later majors
    wheel_folder: str  # under site-packages/nvidia, unless the major's wheels share one
    conda: str  # conda-forge's package
    place: str = "lib"  # its folder in a toolkit
    numbered: str = ""
    numbers: dict[int, tuple[str, ...]] | None = None  # what {} can be for each CUDA major, the usual one first
    marker: str = ""  # the text in the file that its CUDA release follows
    symbol: str = ""  # how the symbols begin that end in its CUDA release
    same_release_as: str = ""  # the part that tells its release, if neither the file nor a wheel does
    any_minor: bool = False  # it suits every release of its major
    links_to: tuple[str, ...] = ()  # the parts that must be loaded before it
    opens: tuple[str, ...] = ()  # the parts beside it that it opens by name
    companions: tuple[str, ...] = ()  # how the names begin of the files that go with it: for a library, its headers
    knows_gpus: bool = False  # it compiles, and only for the GPUs of its release
    version_call: str = ""  # a function that tells a library's version, where no name does
    own_folders: tuple[str, ...] = ()  # under site-packages, if its wheel does not unpack into nvidia/
    index_url: str = ""  # where its wheels are, if PyPI has only a stub that fetches them
    megabytes: int = 0  # about as large as its wheel gets

    @property
    def files(self) -> tuple[str, ...]:
        return self.windows if _WINDOWS else self.linux

    @property
    def is_library(self) -> bool:
        return "{}" in self.linux[0]

    @property
    def missing_code(self) -> str:
        """Of the finding for its absence."""
        codes = {"include": "header-not-found", "nvvm/lib64": "nvvm-not-found", "nvvm/libdevice": "nvvm-not-found"}
        return "offline-compiler" if self.place.endswith("bin") else codes.get(self.place, "library-not-found")

    def wheel(self, major: int) -> str | None:
        last = max(self.wheels, default=99)
        return self.wheels[last].replace(f"-cu{last}", f"-cu{major}") if major > last else self.wheels.get(major)

    def soname(self, version: Version) -> str:
        """The name by which the loader knows it, in this CUDA."""
        if self.numbers:
            number = self.numbers.get(version.major, (str(version.major),))[0]
        elif self.numbered == BY_RELEASE or (11, 0) <= version < (11, 2):
            number = str(version.release)
        else:  # every 11.x from 11.2 on has the number 11.2
            number = "11.2" if version.major == 11 else f"{version.major}{'.0' if _WINDOWS else ''}"
        return self.files[0].format(number.replace(".", "") if _WINDOWS else number)

    def majors_of(self, soname: str) -> list[int]:
        return [major for major in MAJORS if soname in self.sonames(major)]

    def sonames(self, major: int | None = None) -> list[str]:
        if not self.files:
            return []
        if not self.numbers and not self.numbered:
            return [name.format("") for name in self.files]
        if not self.numbers:
            return [self.soname(Version((each,))) for each in MAJORS if major in (None, each)]
        numbers = [number for each, row in self.numbers.items() if major in (None, each) for number in row]
        return [self.files[0].format(number.replace(".", "") if _WINDOWS else number) for number in numbers]

    def version_in(self, name: str) -> Version | None:
        """As much of its version as a file's name tells. None if the file is not this library."""
        name = os.path.normcase(name)
        for pattern in self.files:
            start, _, end = os.path.normcase(pattern).partition("{}")
            if not (name.startswith(start) and name.endswith(end)):
                continue
            if self.numbers:
                return UNKNOWN if name in map(os.path.normcase, self.sonames()) else None
            if not self.numbered:
                return UNKNOWN
            number = name[len(start) :].removesuffix(end)
            version = Version.parse(f"{number[:2]}.{number[2:]}" if _WINDOWS else number)
            if version and self.numbered == BY_MAJOR and (_WINDOWS or version == (11, 2)):
                return Version(version[:1])
            return version
        return None


# The means by which a need is met.
PRELOAD = "preload"  # libraries that it opens by name
PINNED = "pinned"  # the same, but it was installed for certain copies
TOOLKIT = "toolkit"  # a toolkit's folder, named in a variable
FILE = "file"  # one part's path, in a variable
DRIVER_ALIAS = "driver-alias"  # it opens the driver by its unversioned name
DRIVER_LINK = "driver-link"  # it links with -lcuda, from a folder that is named in a variable

# What the parts of a toolkit must be, besides there.
SAME_AS_NVRTC = "same-as-nvrtc"
KNOWS_GPU = "knows-gpu"
REACHES_GPU = "reaches-gpu"  # it knows the GPU, or an earlier one whose PTX will do
WITHIN_DRIVER = "within-driver"  # the driver gets its PTX
PLAIN_BIN = "plain-bin"  # on Windows it does not look in bin/x64, where CUDA 13's installer puts DLLs
PLAIN_INCLUDE = "plain-include"  # it takes the headers from include/ alone, and conda keeps them in targets/
OLDEST = "oldest"  # the consumer may not understand a release much newer than itself
# How it opens the driver.
THEN_BY_SONAME = "then-by-soname"  # it tries libcuda.so.1 next, so only a wrong libcuda.so harms it


class Setting(Record):
    """The variables that steer a consumer."""

    names: tuple[str, ...] = ()
    form: str = "{}"  # of the value
    joiner: str = ""  # if the value goes after what the variable holds
    lasting: bool = False  # it is read at first use, so children inherit it too. If not, it is only for the import
    settle: Callable[[], object] | None = None  # has the package read it and keep its answer, and gives that answer


class Need(Record):
    """What a consumer needs besides its NVRTC and nvJitLink, and how it looks for that."""

    parts: tuple[str, ...] = ()
    before: str | None = None  # the module whose import needs them
    means: str = PRELOAD
    search: tuple[str, ...] = routes.EXTENSION  # where it looks without cujitfix, in order
    roots: tuple[str, ...] = ()  # for FIRST_ROOT in that search
    setting: Setting = Setting()
    rules: tuple[str, ...] = ()
    feature: str = ""  # what fails without it, if the rest of the package works
    read: Callable[["Need", "Consumer"], Iterable["Need"]] | None = None  # fills in what differs, when it is due
    decisive: tuple[str, ...] = ()  # a toolkit that has these is left alone. By default, all of `parts`
    extras: tuple[str, ...] = ()  # fetched along with the parts
    own: tuple[str, ...] = ()  # the files or toolkits that OWN stands for, in order
    chosen_by: str = ""  # the user's variable that gave the first of `own`
    nvrtc: str = ""  # the file or folder that a variable makes it take NVRTC from
    sonames: tuple[str, ...] = ()  # where they are not the usual ones of its major
    pins: tuple[tuple[str, str], ...] = ()  # wheels and their versions
    major: int | None = None  # where it is not the consumer's
    newest_major: int = 99
    faulty: tuple[Version, ...] = ()  # releases that it must not be given
    archs: range = range(1000)  # the GPUs that it is about
    imported_by: str = ""  # it counts only when this module does the import
    aborts: bool = False  # without it the process dies, and nothing can be explained afterwards
    one_of: bool = False  # the package has such a need for each major, and one will do


# How a consumer settles on a major.
FIXED = "fixed"  # it was built for one
PATHFINDER = "pathfinder"  # it takes what cuda-pathfinder gives
PROBING = "probing"  # it tries each soname, newest first
STATIC = "static"  # its compilers are linked in


class PairUse(Record):
    """How a package uses NVRTC and nvJitLink."""

    finds: str = FIXED
    search: tuple[str, ...] = routes.LOADER  # where it looks for them without cujitfix, in order
    installed_for: tuple[str, ...] = ()  # where its own NVRTC is when that search finds none
    compiles: bool = False  # it calls NVRTC
    links: bool = False  # it feeds nvJitLink
    uses_nvvm: bool = False
    optional: bool = False  # much of it works without NVRTC
    falls_back_to_ptx: bool = False
    linker_symbols: Version | None = None  # the __nvJitLink*_M_N that it imports
    binary: str | None = None  # the file whose linker calls can be bridged
    lasting_fix: str = ""  # what ends its need of a bridge
    carries: tuple[str, ...] = ()  # which of the two it has a copy of
    carries_renamed: tuple[str, ...] = ()  # the same, under a soname of its own

    @property
    def needs_nvrtc(self) -> bool:
        return self.compiles and not self.optional


class Job(Record):
    """A package's smallest real piece of work, which `doctor` runs as a script. The script can use these names:

    ARCH       the GPU's architecture, as 89
    FOLDER     an empty folder, which is deleted afterwards
    KERNEL     CUDA source of a kernel `f` that writes 1, 3, 5, 7 to its argument
    HAS        the set of "driver" and "nvrtc", for those that are here
    expect     expect(numbers) raises unless they are 1, 3, 5, 7
    tell       tell(kernels=[...]) names the architectures that the package was built for
    """

    module: str = ""  # cujitfix must come in before this
    imports: str = ""
    run: str = ""  # needs a GPU
    rehearsal: str = ""  # what can be done in its place without one. It may use the package's private names
    rehearses: str = "compiles"  # completes "it imports and ..."
    why_not_run: str = ""  # for a job with no `run`
    folders: tuple[str, ...] = ()  # variables that move its caches into FOLDER: a cached kernel would prove nothing
    variables: tuple[tuple[str, str], ...] = ()
    optional: str = ""  # the feature that fails with this job, if the package is mostly installed for other reasons
    builds_c: bool = False  # it builds an extension module when it runs


class Build(Record):
    """One of the builds of a package that its makers publish, of which an environment can hold one."""

    major: int
    install: str  # what pip and uv are asked for
    index_url: str = ""
    # The architectures of its kernels, by processor. None: it compiles them when it runs.
    kernels: dict[str, tuple[int, ...]] | None = None
    minor: int | None = None  # of the CUDA that it brings, if it brings one
    versions: tuple[tuple[int, int], tuple[int, int]] | None = None  # the first and the last that the index has


class Base(Record):
    """How to judge the extensions that are built against a package."""

    libraries: tuple[str, ...]  # how their names begin. What is linked to them gets its CUDA libraries too
    symbols: str  # a pattern for those that are its own
    companions: tuple[str, ...]  # the extensions that are released with it, and so change with it
    jobs: Mapping[str, str]  # for a companion: what runs one of its own kernels
    version_for: Callable[[str, Version], Version | None]  # of a companion, for a version of the package
    tag_of: Callable[[Distribution], str]  # "cu128" or "cpu": which build the package or a companion is
    index_for: Callable[[str], str]  # where the builds of a tag are


class Row(Record):
    """What cujitfix knows of a package, whatever its version, and cannot learn from its files."""

    name: str
    title: str = ""  # as its makers write it
    distributions: tuple[str, ...] = ()  # the names that it is installed under. A final * stands for anything
    modules: tuple[str, ...] = ()  # importing one of these starts cujitfix, under the hook
    precedence: int = 100  # where packages want different NVRTCs of one major, the lowest gets its own
    read: Callable[["Consumer"], Iterable["Consumer"]] | None = None  # fills in what differs by build
    pair: PairUse = PairUse()
    needs: tuple[Need, ...] = ()
    job: Job | None = None
    builds: tuple[Build, ...] = ()  # the preferred one first
    conda: str = ""  # conda-forge's CUDA build
    base: Base | None = None
    without_cuda: tuple[str, ...] = ()  # the distributions of its CPU build, where that has a name of its own
    is_framework: bool = False  # programs are written in it, and use another only on the side, as for loading data
    is_linux_only: bool = False  # its CUDA builds are
    built_like: str = ""  # the row whose CUDA release it shares
    replaced_by: str = ""  # a row that takes over its modules
    one_build: bool = False  # its distributions all install the same files
    loose: str = ""  # builds without metadata have this in their names
    uses_mathdx: bool = False

    def goes_by(self, name: str) -> bool:
        return any(name == each or (each[-1] == "*" and name.startswith(each[:-1])) for each in self.distributions)


NO_ROW = Row(name="")
# What a build computes on.
CUDA, CPU, OTHER_GPU = "cuda", "cpu", "other-gpu"


class Consumer(Record):
    """An installed package that uses CUDA, or has builds that do, as its row and its files describe it."""

    name: str
    distribution: Distribution = Distribution("")
    row: Row = NO_ROW
    platform: str = CUDA
    major: int | None = None
    built_for: Version | None = None
    folders: tuple[str, ...] = ()  # of its own libraries
    pair: PairUse = PairUse()
    needs: tuple[Need, ...] = ()

    @property
    def version(self) -> Version:
        return leading_version(self.distribution.version.encode()) or UNKNOWN

    def path(self, *names: str) -> str:
        """Of a file in the folder that it is installed in."""
        return os.path.join(self.distribution.site, *names)

    def with_pair(self, **changes: object) -> "Consumer":
        return self._replace(pair=self.pair._replace(**changes))  # type: ignore[arg-type]

    def __str__(self) -> str:
        return f"{self.name} {self.distribution.version}".strip()
