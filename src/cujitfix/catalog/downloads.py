"""One of NVIDIA's packages, as pip and conda are asked for it."""

from cujitfix.catalog.parts import CCCL, COMPAT, CRT, NVCC, PARTS, RUNTIME
from cujitfix.records import Record
from cujitfix.releases import Version
from cujitfix.remedies import ChangePackages


class Download(Record):
    part: str
    version: Version  # a release, or only a major
    or_later: bool = False  # within its major
    own: str = ""  # for a library with versions of its own: the wheel's, whole or as "9.*"
    below: str = ""  # the first version that no longer suits this machine

    @property
    def wheel(self) -> str:
        """Empty if only conda has it."""
        return PARTS[self.part].wheel(self.version.major) or ""

    @property
    def _limit(self) -> str:
        return f",<{self.below}" if self.below else ""

    @property
    def _range(self) -> str | None:
        major = self.version.major
        if self.own:
            return f"=={self.own}" + self._limit
        if self.part == "cuobjdump":  # its wheels begin at 13.2, and it reads the code of every release
            return f"=={major}.*"
        if PARTS[self.part].any_minor and len(self.version) > 1:  # CCCL's numbering left CUDA's at 13.3
            return f">={major},<{major}.{self.version.minor + 1}"
        return f">={self.version},<{major + 1}" if self.or_later else None

    @property
    def requirement(self) -> str:
        return self.wheel + (self._range or f"=={self.version}.*") if self.wheel else " ".join(self.conda_set)

    @property
    def conda_set(self) -> list[str]:
        """What conda-forge is asked for where there is no wheel. A compiler comes with all that it needs."""
        if self.part == COMPAT:
            return [f"{PARTS[COMPAT].conda}>={self.version}{self._limit}"]
        parts = (NVCC, "cuobjdump", "cudadevrt", RUNTIME, CCCL)
        return [*(PARTS[name].conda for name in parts), "cuda-driver-dev", f"cuda-version={self.version}"]

    @property
    def megabytes(self) -> int:
        if self.part == CRT and self.version.major >= 13:
            return 1  # it has a wheel of its own
        return PARTS[self.part].megabytes if self.wheel or self.part == COMPAT else 150

    @property
    def conda(self) -> str:
        return PARTS[self.part].conda + (self._range or f"={self.version}")


def as_change(downloads: list[Download], purpose: str = "Run", by_force: bool = False) -> ChangePackages:
    """The change that puts these in the environment itself."""
    change = ChangePackages(conda=tuple(each.conda for each in downloads), owner=downloads[0].wheel, purpose=purpose)
    wanted = tuple(each.requirement for each in downloads)
    return change._replace(reinstall=wanted) if by_force else change._replace(install=wanted)
