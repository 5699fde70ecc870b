"""One of NVIDIA's packages, as pip and conda are asked for it."""

from cujitfix.catalog.parts import PARTS
from cujitfix.records import Record
from cujitfix.releases import Version


class Package(Record):
    part: str
    version: Version  # a release, or only a major
    or_later: bool = False  # within its major

    @property
    def wheel(self) -> str:
        return PARTS[self.part].wheel(self.version.major) or ""

    @property
    def _range(self) -> str | None:
        major = self.version.major
        if PARTS[self.part].any_minor and len(self.version) > 1:  # CCCL's numbering left CUDA's at 13.3
            return f">={major},<{major}.{self.version.minor + 1}"
        return f">={self.version},<{major + 1}" if self.or_later else None

    @property
    def requirement(self) -> str:
        return self.wheel + (self._range or f"=={self.version}.*")

    @property
    def conda(self) -> str:
        return PARTS[self.part].conda + (self._range or f"={self.version}")

    @property
    def span(self) -> tuple[str, str]:
        """A low and a high version that the requirement lets in."""
        open_ended = self.or_later or len(self.version) == 1
        return f"{self.version.release}.1", f"{self.version.major}.{99 if open_ended else self.version.minor}.999"
