"""The rules that every choice and every judgement goes by."""

from cujitfix.catalog.parts import PARTS
from cujitfix.inventory.model import Copy
from cujitfix.releases import UNKNOWN, Version


def linker_fits(linker: Copy, needed: Version) -> bool:
    """Whether it can link code from this release, and has this release's symbols."""
    return linker.version.release >= needed.release


def belongs_to(copy: Copy, release: Version) -> bool:
    """A compiler's parts and its headers must share a minor."""
    if PARTS[copy.kind].any_minor:
        return copy.version.major == release.major
    return copy.version.release == release.release


def headers_work(headers: Copy, nvrtc: Copy) -> bool:
    """Those of another minor mostly do, except across the release that began to expect types such as __nv_fp8_e8m0."""
    if headers.version == UNKNOWN:
        return True
    return headers.version.major == nvrtc.version.major and not headers.version < (12, 8) <= nvrtc.version
