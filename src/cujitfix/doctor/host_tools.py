"""Looks for the C compiler and Python's headers, for packages that build an extension module when they run."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator

from cujitfix.findings import Finding
from cujitfix.remedies import COMPILER, PYTHON_HEADERS, InstallSystemPackage, UnsetVariable


def missing_tools(name: str) -> Iterator[Finding]:
    if sys.platform == "win32":
        return  # builds for Windows bring a compiler
    chosen = os.environ.get("CC")
    if not any(map(shutil.which, [chosen] if chosen else ["gcc", "clang"])):
        lack = f"CC is {chosen[:80]!r}, which is no program" if chosen else "neither gcc nor clang is on PATH"
        summary = f"{name} needs a C compiler when it runs, and {lack}."
        facts = {"consumer": name, **({"variable": "CC"} if chosen else {"missing": COMPILER})}
        yield Finding(
            "host-compiler",
            summary,
            facts=facts,
            remedies=(UnsetVariable("CC") if chosen else InstallSystemPackage(COMPILER),),
        )
    # Debian's default scheme names /usr/local, where its headers are not.
    include = sysconfig.get_path("include", "posix_prefix")
    searched = [folder for path in ("CPATH", "C_INCLUDE_PATH") for folder in os.environ.get(path, "").split(":")]
    if not any(os.path.exists(os.path.join(folder, "Python.h")) for folder in (include, *searched) if folder):
        summary = f"{name} needs Python's headers when it runs, and Python.h is not in {include}."
        facts = {"consumer": name, "missing": PYTHON_HEADERS}
        yield Finding("host-compiler", summary, facts=facts, remedies=(InstallSystemPackage(PYTHON_HEADERS),))
