"""`cujitfix doctor`."""

import argparse
import signal
import sys
from dataclasses import replace
from typing import Any

from cujitfix.cli.output import BOLD, in_notebook, print_json, progress_line, say, say_report
from cujitfix.doctor.as_json import of_report
from cujitfix.doctor.examination import examine
from cujitfix.doctor.report import Report


def examine_with_progress(**options: Any) -> Report:
    """Takes the options of `examine`."""
    # The children are in sessions of their own, so only an orderly exit ends them.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with progress_line() as progress:
            return examine(progress=progress, **options)
    finally:
        signal.signal(signal.SIGTERM, previous)


def show_verdict(report: Report, fetched: bool = False) -> int:
    """The report without the list of libraries, as `fix` ends with it. Gives the exit status."""
    say_report(report, with_machine=False)
    if fetched and in_notebook():
        say("\nRestart the kernel, so that it gets what was fetched.", BOLD)
    return int(not report.sound)


def run(arguments: argparse.Namespace) -> int:
    report = examine_with_progress(prove=not arguments.quick, seconds=arguments.timeout)
    report = replace(report, chosen_by=arguments.chosen_by)
    if arguments.json:
        print_json(of_report(report))
    else:
        say_report(report, with_machine=True)
    return int(not report.sound)
