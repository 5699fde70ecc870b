"""Chooses a g++ that nvcc accepts, and whose code loads with this Python's libstdc++."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import NamedTuple

from cujitfix import store
from cujitfix.catalog.parts import CRT, GXX
from cujitfix.catalog.reading import binary_at
from cujitfix.inventory.examining import libstdcxx
from cujitfix.inventory.model import Inventory
from cujitfix.releases import Version
from cujitfix.resolver.misfits import FIRST_GCC
from cujitfix.resolver.supply.toolkits import toolkit_of
from cujitfix.system.common import read_text

_SECONDS = 30
_OLDEST_GCC = 9
# The newest gcc that nvcc accepts from each release on, for when its headers are not here to tell.
_LIMITS = {(0,): 11, (12, 0): 12, (12, 4): 13, (12, 8): 14, (13, 0): 15}


class HostCompiler(NamedTuple):
    program: str  # empty if one must be fetched
    newest: int  # the gcc that would be fetched
    passed_over: str = ""  # why the usual one is not used

    @property
    def for_c(self) -> str:
        folder, name = os.path.split(self.program)
        return os.path.join(folder, name.replace("clang++", "clang").replace("g++", "gcc"))


def _answer(program: str, option: str) -> str:
    try:
        done = subprocess.run([program, option], capture_output=True, text=True, errors="replace", timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.strip()


def gcc_major(program: str) -> int | None:
    return int(found[0]) if (found := re.match(r"\d{1,3}", _answer(program, "-dumpversion"))) else None


def libstdcxx_of(program: str) -> Version | None:
    """The newest GLIBCXX that its code may need."""
    return binary_at(_answer(program, "-print-file-name=libstdc++.so"), "GLIBCXX_").version


def nvccs_limit(inventory: Inventory, release: Version) -> int:
    crt = toolkit_of(inventory, release).get(CRT)
    stated = crt and re.search(r"#if __GNUC__ > (\d+)", read_text(crt.folder, "crt", "host_config.h"))
    return int(stated[1]) if stated else max(limit for since, limit in _LIMITS.items() if release >= since)


def _candidates(inventory: Inventory, limit: int) -> Iterator[str]:
    names = [os.environ.get("CXX", ""), GXX, *(f"{GXX}-{major}" for major in range(limit, _OLDEST_GCC - 1, -1))]
    yield from filter(None, map(shutil.which, filter(None, names)))
    for folder in inventory.holdings.packages:
        if os.path.basename(folder).startswith(store.CONDA_PREFIX + GXX):
            yield os.path.join(folder, "bin", GXX)


def choose_compiler(inventory: Inventory, release: Version) -> HostCompiler:
    limit, here = nvccs_limit(inventory, release), libstdcxx()
    too_new = [gcc for number, gcc in FIRST_GCC.items() if here and number > here.version[-1]]
    newest = max(_OLDEST_GCC, min([limit, *(gcc - 1 for gcc in too_new)]))
    reasons = []
    for program in _candidates(inventory, limit):
        major, theirs = gcc_major(program), libstdcxx_of(program)
        if major is None:
            reasons.append(f"{program} does not run")
        elif major > limit and "clang" not in os.path.basename(program):
            reasons.append(f"{program} is gcc {major}, and nvcc {release} accepts up to {limit}")
        elif here and theirs and theirs > here.version and major > newest:
            reasons.append(f"{program} builds for a newer libstdc++ than this Python's")
        else:
            return HostCompiler(program, newest, "".join(reasons[:1]))
    return HostCompiler("", newest, "".join(reasons[:1]) or "there is no g++")
