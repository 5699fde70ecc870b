"""CUDA versions and GPU architectures, and what each release can do."""

from cujitfix.records import Record


class Version(tuple[int, ...]):
    """A major, with its minor and patch when they are known. Compares as a tuple."""

    __slots__ = ()

    @classmethod
    def parse(cls, text: str) -> "Version | None":
        parts = text.split(".")
        if len(parts) > 5 or not all(part.isascii() and part.isdigit() and len(part) < 9 for part in parts):
            return None
        return cls(map(int, parts))

    @classmethod
    def unpack(cls, number: int) -> "Version":
        """Read the form that the driver and the headers use: 12080 is 12.8."""
        return cls((number // 1000, number % 1000 // 10))

    @property
    def major(self) -> int:
        return self[0]

    @property
    def minor(self) -> int:
        return self[1] if len(self) > 1 else 0

    @property
    def release(self) -> "Version":
        """Major and minor: all that compatibility depends on."""
        return Version((self.major, self.minor))

    def within(self, prefix: "Version") -> bool:
        return self[: len(prefix)] == prefix

    def __str__(self) -> str:
        return ".".join(map(str, self))

    def __repr__(self) -> str:
        return f"Version({self})"


class Arch(Record):
    number: int
    suffix: str = ""  # "a" for this very chip, "f" for its family

    def __str__(self) -> str:
        return f"sm_{self.number}{self.suffix}"


def parse_arch(spelling: object) -> Arch | None:
    """Read 89, 8.9, (8, 9), "89", "8.9", "sm89", "sm_89", "compute_89" or "sm_90a"."""
    if isinstance(spelling, Arch):
        return spelling
    if isinstance(spelling, tuple | list) and len(spelling) == 2:
        spelling = f"{spelling[0]}.{spelling[1]}"
    if not isinstance(spelling, str | int | float):
        return None
    text = str(spelling).strip().lower()
    for prefix in ("sm", "compute", "lto"):
        if text.startswith(prefix):
            text = text[len(prefix) :].lstrip("_-")
    suffix = text[-1] if text.endswith(("a", "f")) else ""
    text = text.removesuffix(suffix)
    if text[-2:-1] == ".":
        text = text[:-2] + text[-1]
    if text.isascii() and text.isdigit() and len(text) in (2, 3) and int(text) >= 20:
        return Arch(int(text), suffix)
    return None


UNKNOWN = Version((0,))


class Release:
    def __init__(self, ptx: tuple[int, int], ir: int, archs: frozenset[int]) -> None:
        self.ptx = ptx  # the PTX version that it writes
        self.ir = ir  # the minor of the NVVM IR version in its LTO-IR header
        self.archs = archs


_MAXWELL_TO_AMPERE = frozenset({50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87})
_TO_HOPPER = _MAXWELL_TO_AMPERE | {89, 90}
_FROM_TURING = frozenset({75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121})

# Read off NVIDIA's wheel of each release.
RELEASES = {
    Version((11, 7)): Release((7, 7), 47, _MAXWELL_TO_AMPERE | {35, 37}),
    Version((11, 8)): Release((7, 8), 48, _TO_HOPPER | {35, 37}),
    Version((12, 0)): Release((8, 0), 51, _TO_HOPPER),
    Version((12, 1)): Release((8, 1), 53, _TO_HOPPER),
    Version((12, 2)): Release((8, 2), 58, _TO_HOPPER),
    Version((12, 3)): Release((8, 3), 63, _TO_HOPPER),
    Version((12, 4)): Release((8, 4), 71, _TO_HOPPER),
    Version((12, 5)): Release((8, 5), 83, _TO_HOPPER),
    Version((12, 6)): Release((8, 5), 84, _TO_HOPPER),
    Version((12, 8)): Release((8, 7), 89, _TO_HOPPER | {100, 101, 120}),
    Version((12, 9)): Release((8, 8), 93, _TO_HOPPER | {100, 101, 103, 120, 121}),
    Version((13, 0)): Release((9, 0), 98, _FROM_TURING),
    Version((13, 1)): Release((9, 1), 107, _FROM_TURING),
    Version((13, 2)): Release((9, 2), 114, _FROM_TURING),
    Version((13, 3)): Release((9, 3), 115, _FROM_TURING),
    Version((13, 4)): Release((9, 4), 120, _FROM_TURING | {107}),
    Version((13, 5)): Release((9, 5), 131, _FROM_TURING | {107}),
}
NEWEST = max(RELEASES)
MAJORS = sorted({release.major for release in RELEASES})
FIRST_WITH_LINKER = 12
# The oldest driver series that runs each major.
DRIVER_SERIES = {11: 450, 12: 525, 13: 580}


def archs_of(version: Version) -> frozenset[int]:
    """What this release compiles for. One that is newer than the table is trusted with every newer GPU."""
    if row := RELEASES.get(version.release):
        return row.archs
    known = RELEASES[max((release for release in RELEASES if release <= version.release), default=min(RELEASES))].archs
    return known | frozenset(range(100, 1000)) if version.release > NEWEST else known


def first_with_ptx(ptx: tuple[int, ...]) -> Version | None:
    return next((version for version, release in RELEASES.items() if release.ptx >= ptx), None)


def release_of_ir(ir: int) -> Version | None:
    return next((version for version, release in RELEASES.items() if release.ir == ir), None)


def releases_for(arch: int) -> list[Version]:
    return [version for version, release in RELEASES.items() if arch in release.archs]
