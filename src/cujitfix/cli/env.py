"""`cujitfix env`."""

import argparse
import sys

from cujitfix.catalog.parts import GXX, NVCC
from cujitfix.cli.output import say_findings
from cujitfix.cli.preparing import Preparation
from cujitfix.compiler.locating import refusal
from cujitfix.findings import Finding
from cujitfix.remedies import Fetch
from cujitfix.repair.wording import variable_line


def run(arguments: argparse.Namespace) -> int:
    prepared = Preparation(arguments.arch)
    say_findings(prepared.remarks, sys.stderr)
    if needed := prepared.needed:
        added = tuple(dict.fromkeys(GXX if want.part == GXX else NVCC for want in needed))
        fetch = Fetch(add=added, cuda=str(prepared.release) if prepared.only_for else "")
        summary = f"A toolchain for CUDA {prepared.release} is not all on this machine."
        raise refusal(Finding("offline-compiler", summary, remedies=(fetch,)))
    for name, value in prepared.variables(is_elsewhere=bool(arguments.chosen_by)).items():
        print(variable_line(name, value))  # for a shell to read, so nothing in it is hidden
    return 0
