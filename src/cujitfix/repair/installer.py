"""Writes install commands for the installer in use, and checks them against other packages' pins."""

import os
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata, util

from cujitfix.catalog.packages import Package
from cujitfix.system import host
from cujitfix.system.common import read_text

PIP, UV, CONDA = "pip", "uv", "conda"


def has_pip() -> bool:
    return util.find_spec("pip") is not None


def installer() -> str:
    """conda only if it manages this environment's CUDA: many install just Python with it."""
    try:
        if any(
            name.startswith(("cuda-", "libnvjitlink")) for name in os.listdir(os.path.join(sys.prefix, "conda-meta"))
        ):
            return CONDA
    except OSError:
        pass
    return UV if "\nuv =" in "\n" + read_text(sys.prefix, "pyvenv.cfg") or not has_pip() else PIP


def command(verb: str, names: Sequence[str]) -> str:
    """`verb` is "install" or "uninstall"."""
    tool = installer()
    if tool == CONDA:
        return host.quote_command(
            ["conda", *(["install", "-c", "conda-forge"] if verb == "install" else ["remove"]), *names]
        )
    return host.quote_command(["uv", "pip", verb, *names] if tool == UV else ["python", "-m", "pip", verb, *names])


def install_command(requirements: Sequence[str], reinstall: bool) -> str:
    forced = {PIP: ["--force-reinstall", "--no-deps"], UV: ["--reinstall", "--no-deps"], CONDA: ["--force-reinstall"]}
    return command("install", [*(forced[installer()] if reinstall else ()), *requirements])


def _requirements() -> Iterator[tuple[str, str]]:
    for distribution in metadata.distributions():
        try:
            # Not a full parse: with thousands of packages that would take seconds.
            text = distribution.read_text("METADATA") or ""
            if "Requires-Dist: nvidia" in text:
                name = distribution.metadata["Name"]
                yield from ((name, line) for line in distribution.requires or () if line.startswith("nvidia"))
        except (OSError, ValueError, KeyError):
            continue  # damaged metadata pins nothing


class Pinned(Exception):
    """Its argument is the installed package that allows no version which would help."""


def within_pins(package: Package) -> str:
    """What to ask the installer for, narrowed so that every installed package's requirement still holds."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    if installer() == CONDA:
        return package.conda  # conda's solver keeps every pin, or refuses
    wanted, text = Requirement(package.requirement).specifier, package.requirement
    for owner, line in _requirements():
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        # Extras count too: nothing records which were asked for, and PyTorch pins through those of cuda-toolkit.
        pin = requirement.specifier
        if canonicalize_name(requirement.name) == package.wheel and not all(map(pin.contains, package.span)):
            wanted &= pin
            named = [clause.version.removesuffix(".*") for clause in wanted if clause.operator != "==="]
            if not any(map(wanted.contains, (*package.span, *named))):
                raise Pinned(owner)
            text = f"{package.wheel}{wanted}"
    return text
