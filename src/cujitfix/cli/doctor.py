"""`cujitfix doctor`."""

import argparse
import os
from typing import Any

from cujitfix.catalog.parts import BUILTINS, NVJITLINK, NVRTC, NVVM, PARTS
from cujitfix.cli.output import BOLD, COLOURS, GREEN, print_json, say, say_findings
from cujitfix.doctor.examination import examine
from cujitfix.findings import ERROR
from cujitfix.resolver.plan import CHOSEN


def _row(label: str, text: str, colour: str = "") -> None:
    say(f"{label:<11}{text}", colour)


def _pair(pair: dict[str, Any]) -> str:
    return (
        " + ".join(f"{PARTS[kind].title} {pair[kind]['version']}" for kind in (NVRTC, NVJITLINK) if pair[kind])
        or "nothing"
    )


def _show_machine(report: dict[str, Any]) -> None:
    python, driver = report["python"], report["driver"]

    def short(path: str) -> str:
        return "$ENV" + path.removeprefix(python["prefix"]) if path.startswith(python["prefix"] + os.sep) else path

    say(
        f"cujitfix {report['cujitfix']}, Python {python['version']}, {python['platform']}, $ENV = {python['prefix']}",
        BOLD,
    )
    _row("Driver", f"CUDA {driver['cuda']} ({driver['path'] or driver['origin']})" if driver else "none")
    names = [f"{gpu['name']} ({gpu['arch']})".strip() for gpu in report["gpus"]]
    _row("GPUs", ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names)) or "none")
    beside = {os.path.dirname(copy["path"]) for copy in report["libraries"] if copy["kind"] == NVRTC}
    for kind in (NVRTC, BUILTINS, NVJITLINK, NVVM):
        title = PARTS[kind].title
        copies = [copy for copy in report["libraries"] if copy["kind"] == kind]
        if kind == BUILTINS:  # only those that are out of the ordinary
            title, copies = "Builtins", [c for c in copies if c["reason"] or os.path.dirname(c["path"]) not in beside]
        if not copies and kind in (NVRTC, NVJITLINK):
            _row(title, "none")
        for number, copy in enumerate(copies):
            chosen = copy["reason"].startswith(CHOSEN)
            place = f"{short(os.path.dirname(copy['path']))} ({copy['origin']})"
            line = f"{'*' if chosen else ' '} {copy['version']:<9}{place}"
            _row(
                "" if number else title,
                line + (f": {copy['reason'].removeprefix(CHOSEN)}" if copy["reason"] else ""),
                GREEN * chosen,
            )
    headers = report["headers"]
    _row("Headers", f"  {headers['version']:<9}{short(headers['path'])}" if headers else "none of NVRTC's release")
    for number, consumer in enumerate(report["consumers"]):
        without, under = _pair(consumer["bare"]), _pair(consumer["cujitfix"])
        if consumer["finds"] == "static":
            gets = "has its compilers built in"
        else:
            gets = (
                f"{under}, with or without cujitfix"
                if consumer["bare"] == consumer["cujitfix"]
                else f"{under} (bare: {without})"
            )
        _row("" if number else "Consumers", f"{consumer['name']} {consumer['version']}".strip() + f": {gets}")


def show_verdict(report: dict[str, Any]) -> int:
    _row("Tested", ", ".join(f"{step} {result}" for step, result in report["checks"].items()))
    say_findings(report["findings"])
    faults = sum(finding.severity == ERROR for finding in report["findings"])
    say(
        f"{faults} fault{'s remain' if faults > 1 else ' remains'}." if faults else "Sound.",
        COLOURS[ERROR] if faults else GREEN,
    )
    return int(bool(faults))


def run(arguments: argparse.Namespace) -> int:
    report = examine()
    if arguments.json:
        print_json(report)
        return int(not report["sound"])
    if "libraries" in report:
        _show_machine(report)
    return show_verdict(report)
