"""Keeps a change of packages within what the installed packages require."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cujitfix.remedies import ByHand, ChangePackages
from cujitfix.repair import installers
from cujitfix.system import distributions
from cujitfix.system.distributions import Distribution, Requirement

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


class _Pinned(Exception):
    """Its argument is the installed package that allows no version which would help."""


def _is_nvidias(name: str) -> bool:
    return name.startswith(("nvidia-", "cuda-toolkit"))


def nvidia_wheels_of(installed: dict[str, Distribution], roots: Iterable[str]) -> set[str]:
    """NVIDIA's installed wheels that these packages ask for, also through each other."""
    found: set[str] = set()
    pending = list(roots)
    while pending:
        for name in {requirement.name for requirement in installed[pending.pop()].requirements()} - found:
            if _is_nvidias(name) and name in installed:
                found.add(name)
                pending.append(name)
    return found


def _samples(allowed: "SpecifierSet") -> list[str]:
    """Versions at the edges of what it lets in."""
    stems = [clause.version.removesuffix(".*") for clause in allowed if clause.operator != "==="]
    near = [f"{stem}{end}" for stem in stems if stem.replace(".", "").isdecimal() for end in ("", ".1", ".999")]
    near += [f"{stem.partition('.')[0]}.999" for stem in stems]
    return [version for version in (*stems, *near) if allowed.contains(version)]


def _within_pins(text: str, installed: dict[str, Distribution]) -> str:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    asked = Requirement.parse(text)
    allowed = SpecifierSet(asked.specifier)
    for owner in installed.values() if _is_nvidias(asked.name) else ():
        for requirement in (each for each in owner.requirements() if each.name == asked.name):
            try:
                pin = SpecifierSet(requirement.specifier)
            except InvalidSpecifier:
                continue
            if not all(map(pin.contains, _samples(allowed))):
                allowed &= pin
                if not _samples(allowed):
                    raise _Pinned(owner.name)
                text = f"{asked.name}{allowed}"
    return text


def _keeping_what_is_needed(change: ChangePackages, installed: dict[str, Distribution]) -> ChangePackages:
    if not (change.remove or change.leftovers):
        return change
    leaving = (*change.remove, *change.leftovers, change.owner)
    staying = [name for name in installed if name not in leaving and not _is_nvidias(name)]
    asked = {each.name for name in staying for each in installed[name].requirements() if not each.is_for_an_extra}
    wheels = nvidia_wheels_of(installed, staying)
    return change._replace(
        remove=tuple(name for name in change.remove if name not in wheels),
        leftovers=tuple(name for name in change.leftovers if name not in asked | wheels),
    )


def within_requirements(change: ChangePackages) -> ChangePackages | ByHand:
    """It counts nothing as left over that a package asks for, and installs no wheel of NVIDIA's that one forbids."""
    if installers.installer_for(change) is installers.CONDA:
        return change  # its solver keeps every pin, or refuses
    installed = distributions.installed()
    change = _keeping_what_is_needed(change, installed)
    try:
        # To put back the very version that is installed breaks nothing that is not broken now.
        present = {f"{each.name}=={each.version}" for each in installed.values()}
        install, reinstall = (
            tuple(text if text in present else _within_pins(text, installed) for text in texts)
            for texts in (change.install, change.reinstall)
        )
    except ImportError:  # run from another environment, where the pins cannot be checked
        return ByHand("")
    except _Pinned as owner:
        return ByHand(f"Do not install it by hand: {owner} pins another version.")
    options = tuple(_keeping_what_is_needed(each, installed) for each in change.options)
    return change._replace(install=install, reinstall=reinstall, options=options)
