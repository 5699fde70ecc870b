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

    @property
    def files(self) -> tuple[str, ...]:
        return self.windows if _WINDOWS else self.linux

    @property
    def is_library(self) -> bool:
        return self.place.endswith(("lib", "lib64"))

    def wheel(self, major: int) -> str | None:
        last = max(self.wheels, default=major)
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

    def sonames(self, major: int | None = None) -> list[str]:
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


class Need(Record):
    """Libraries that a consumer needs besides NVRTC and nvJitLink."""

    parts: tuple[str, ...]
    before: str  # the module whose import needs them
    search: tuple[str, ...] = routes.LOADER  # where it looks without cujitfix, in order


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
    headers_from: tuple[str, ...] = ()  # where it looks for CUDA's headers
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
