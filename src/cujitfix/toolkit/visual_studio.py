"""Finds Visual C++, and compares it with what nvcc accepts."""

import contextlib
import os
import re
import subprocess

from cujitfix.catalog.parts import CRT
from cujitfix.findings import WARNING, Finding
from cujitfix.inventory.model import Inventory
from cujitfix.releases import Version
from cujitfix.remedies import ByHand
from cujitfix.resolver.supply.toolkits import toolkit_of
from cujitfix.system.common import expand, read_text

_INSTALL = (
    "winget install Microsoft.VisualStudio.2022.BuildTools --override "
    "'--passive --add Microsoft.VisualStudio.Workload.VCTools --includeRecommended'"
)
_SECONDS = 30


def _installations() -> list[str]:
    bases = [
        os.path.join(os.environ.get(name, "C:\\"), "Microsoft Visual Studio")
        for name in ("PROGRAMFILES(X86)", "PROGRAMFILES")
    ]
    found = [folder for base in bases for folder in expand(base, "*/*")]
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # it also knows those in other places
        command = [
            os.path.join(bases[0], "Installer", "vswhere.exe"),
            "-utf8",
            "-products",
            "*",
            "-property",
            "installationPath",
        ]
        found += subprocess.run(command, capture_output=True, encoding="utf-8", timeout=_SECONDS).stdout.splitlines()
    return found


def _toolsets() -> list[Version]:
    """The one of a developer's prompt, or else all, the one that builds take first."""
    if active := Version.parse(os.environ.get("VCTOOLSVERSION", "")):
        return [active]
    folders = (folder for installation in _installations() for folder in expand(installation, "VC/Tools/MSVC/*"))
    return sorted(filter(None, (Version.parse(os.path.basename(folder)) for folder in folders)), reverse=True)


def visual_cxx_fault(inventory: Inventory, release: Version) -> Finding | None:
    """Only a warning, since nvcc has the last word."""
    crt = toolkit_of(inventory, release).get(CRT)
    stated = crt and re.search(
        r"#if _MSC_VER < (\d+) \|\| _MSC_VER >= (\d+)", read_text(crt.folder, "crt", "host_config.h")
    )
    accepted = range(int(stated[1]), int(stated[2])) if stated else range(1920, 1950)
    toolsets = _toolsets()
    fitting = [toolset for toolset in toolsets if 1900 + toolset.minor in accepted]
    if fitting and fitting[0] == toolsets[0]:
        return None
    summary = "nvcc needs Visual C++, and none was found."
    if toolsets:
        first, last = accepted[0] - 1900, accepted[-1] - 1900
        summary = (
            f"nvcc {release} accepts Visual C++ 14.{first} to 14.{last}, and builds here take {toolsets[0].release}."
        )
    remedy = ByHand("Install Visual Studio 2022's build tools, as the administrator:", _INSTALL)
    if fitting:
        remedy = ByHand(f"Build in a prompt that `vcvarsall.bat x64 -vcvars_ver={fitting[0].release}` has set up.")
    return Finding("host-compiler", summary, facts={"missing": "compiler"}, severity=WARNING, remedies=(remedy,))
