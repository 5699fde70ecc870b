"""What the files in packages/ share for reading an installed build, without importing it."""

from collections.abc import Iterable

from cujitfix.catalog import routes
from cujitfix.catalog.parts import NVJITLINK, PARTS, library_named
from cujitfix.catalog.rows import Consumer, Need
from cujitfix.releases import Version
from cujitfix.system import host
from cujitfix.system.common import Binary, BinaryError, leading_version, read_text


def binary_at(path: str, symbol: str = "") -> Binary:
    """An empty one if the file is missing or damaged."""
    try:
        return host.read_binary(path, symbol=symbol)
    except BinaryError:
        return Binary()


def linker_user_at(path: str) -> Binary:
    """Its `version` is that of the nvJitLink symbols that it imports."""
    binary = binary_at(path, PARTS[NVJITLINK].symbol)
    return binary if any(map(PARTS[NVJITLINK].version_in, binary.needed)) else binary._replace(version=None)


def major_after(marker: str, text: str) -> int | None:
    digits = text.partition(marker)[2][:2]
    return int(digits) if digits.isdecimal() else None


def version_after(name: str, path: str) -> Version | None:
    """The version that follows this name in a Python file."""
    return leading_version(read_text(path).partition(name)[2].lstrip(" =:,'\"")[:32].encode())


def need_for(files: Iterable[str], before: str | None, search: tuple[str, ...] = routes.EXTENSION) -> Need:
    """For those of these files that are CUDA's libraries. Together, their names may tell the CUDA major."""
    found = {library[1]: library[0] for file in files if (library := library_named(file))}
    majors = [part.majors_of(soname) for soname, part in found.items()]
    common = set.intersection(*map(set, majors)) if majors else set()
    parts = tuple(part.name for part in found.values())
    return Need(parts, before, search=search, sonames=tuple(found), major=common.pop() if len(common) == 1 else None)


def required_parts(consumer: Consumer) -> dict[str, str]:
    """The parts that its metadata asks for, each with its version if that is pinned."""
    by_wheel = {part.wheel(consumer.major or 0): part.name for part in reversed(PARTS.values()) if part.numbers}
    required: dict[str, str] = {}
    for requirement in consumer.distribution.requirements():
        if requirement.is_for_an_extra:
            continue
        if requirement.name == "cuda-toolkit":  # its extras are named as the parts are
            required |= {extra: "" for extra in requirement.extras if extra in by_wheel.values()}
            required |= {"cublaslt": ""} if "cublas" in requirement.extras else {}
        elif part := by_wheel.get(requirement.name):
            required[part] = requirement.exact_version
    return required


def with_pins(need: Need, consumer: Consumer, parts: dict[str, str]) -> Need:
    """For these parts at these versions, and the other libraries of the same wheels."""
    major = consumer.major or 0
    wheels = {PARTS[name].wheel(major) or "": version for name, version in parts.items()}
    names = [
        part.name for part in PARTS.values() if part.numbers and part.sonames(major) and part.wheel(major) in wheels
    ]
    return need._replace(parts=tuple(names), pins=tuple(wheels.items()))
