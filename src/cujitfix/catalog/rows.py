"""What a row of each table holds."""

import os
from collections.abc import Callable, Iterable

from cujitfix.catalog import routes
from cujitfix.records import Record
from cujitfix.releases import MAJORS, UNKNOWN, Version
from cujitfix.system import host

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


class Distribution(Record):
    name: str  # lower case, with hyphens
    version: str
    site: str
    metadata: str


# The means by which a need is met.
PRELOAD = "preload"  # libraries that it opens by name
PINNED = "pinned"  # the same, but it was installed for certain copies
HOME = "home"  # a toolkit's folder, named in a variable
FILE = "file"  # one part's path, in a variable
DRIVER_ALIAS = "driver-alias"  # it opens the driver by its unversioned name
DRIVER_LINK = "driver-link"  # it links with -lcuda, from a folder that is named in a variable

# What the parts of a toolkit must be, besides there.
SAME_AS_NVRTC = "same-as-nvrtc"
KNOWS_GPU = "knows-gpu"
REACHES_GPU = "reaches-gpu"  # it knows the GPU, or an earlier one whose PTX will do
WITHIN_DRIVER = "within-driver"  # the driver gets its PTX
PLAIN_BIN = "plain-bin"  # on Windows it does not look in bin/x64, where CUDA 13's installer puts DLLs
OLDEST = "oldest"  # the consumer may not understand a release much newer than itself


class Setting(Record):
    """The variables that steer a consumer."""

    names: tuple[str, ...] = ()
    form: str = "{}"  # of the value
    joiner: str = ""  # if the value goes after what the variable holds
    lasting: bool = False  # it is read at first use. If not, it is set only during the import
    settle: str = ""  # "module:function", which reads the variable and keeps its answer


class Need(Record):
    """What a consumer needs besides its NVRTC and nvJitLink, and how it looks for that."""

    parts: tuple[str, ...]
    before: str | None  # the module whose import needs them
    means: str = PRELOAD
    search: tuple[str, ...] = routes.EXTENSION  # where it looks without cujitfix, in order
    roots: tuple[str, ...] = ()  # for FIRST_ROOT in that search
    setting: Setting = Setting()
    rules: tuple[str, ...] = ()
    feature: str = ""  # what fails without it, if the rest of the package works
    read: Callable[["Need", "Consumer"], Iterable["Need"]] | None = None  # fills in what differs by build or by machine
    decisive: tuple[str, ...] = ()  # a toolkit that has these is left alone. By default, all of `parts`
    extras: tuple[str, ...] = ()  # fetched along with the parts
    own: tuple[str, ...] = ()  # the files or toolkits that OWN stands for, in order
    chosen_by: str = ""  # the user's variable that gave the first of `own`
    nvrtc: str = ""  # the file or folder that a variable makes it take NVRTC from
    sonames: tuple[str, ...] = ()  # where they are not the usual ones of its major
    pins: tuple[tuple[str, str], ...] = ()  # wheels and their versions
    major: int | None = None  # where it is not the consumer's
    newest_major: int = 99
    archs: range = range(1000)  # the GPUs that it is about
    imported_by: str = ""  # it counts only when this module does the import
    aborts: bool = False  # without it the process dies, and nothing can be explained afterwards
    one_of: bool = False  # the package has such a need for each major, and one will do


# How a consumer settles on a major.
FIXED = "fixed"  # it was built for one
PATHFINDER = "pathfinder"  # it takes what cuda-pathfinder gives
PROBING = "probing"  # it tries each soname, newest first
STATIC = "static"  # its compilers are linked in


class Consumer(Record):
    """A package that uses CUDA. Its row is the pattern, and an installed one has its own name, version and major."""

    name: str
    distributions: tuple[str, ...] = ()  # the names that it is installed under. A final * stands for anything
    modules: tuple[str, ...] = ()  # importing one of these starts cujitfix, under the hook
    read: Callable[["Consumer", Distribution], Iterable["Consumer"]] | None = None  # fills in what differs by build
    version: str = ""
    row: str = ""
    site: str = ""
    metadata: str = ""  # its distribution's folder
    built_like: str = ""  # the row whose CUDA release it shares
    replaced_by: str = ""  # a row that takes over its modules
    lends: tuple[str, ...] = ()  # how its libraries' names begin. What is linked to them gets its CUDA libraries too
    finds: str = FIXED
    major: int | None = None
    built_for: Version | None = None
    search: tuple[str, ...] = routes.LOADER  # where it looks for NVRTC and nvJitLink without cujitfix, in order
    installed_for: tuple[str, ...] = ()  # where its own NVRTC is when that search finds none
    folders: tuple[str, ...] = ()  # its own
    compiles: bool = True  # it calls NVRTC
    links: bool = False  # it feeds nvJitLink
    uses_nvvm: bool = False
    optional: bool = False  # much of it works without NVRTC
    falls_back_to_ptx: bool = False
    linker_symbols: Version | None = None  # the __nvJitLink*_M_N that it imports
    binary: str | None = None  # the file whose linker calls can be bridged
    carries: tuple[str, ...] = ()  # which of NVRTC and nvJitLink it has a copy of
    carries_renamed: tuple[str, ...] = ()  # the same, under a soname of its own
    needs: tuple[Need, ...] = ()
    one_build: bool = False  # its distributions all install the same files
    loose: str = ""  # builds without metadata have this in their names
    uses_mathdx: bool = False
    lasting_fix: str = ""  # what ends its need of a bridge

    @property
    def needs_nvrtc(self) -> bool:
        return self.compiles and not self.optional

    def goes_by(self, name: str) -> bool:
        return any(name == each or (each[-1] == "*" and name.startswith(each[:-1])) for each in self.distributions)

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()
