"""What a report shows, and in which words. The terminal and the notebook both draw this."""

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from cujitfix.catalog.parts import BUILTINS, NVJITLINK, NVRTC, PARTS
from cujitfix.doctor import FAILS, NEEDS_CUJITFIX, NOT_TESTED, OWN_STEPS, WORKS
from cujitfix.findings import ERROR, NOTE, WARNING
from cujitfix.resolver.plan import CHOSEN

GOOD = "good"
_PLACE = re.compile(r" \([\w-]+: [^()]*[/\\][^()]*\)")  # as in "NVRTC 12.4 (wheel: PATH)". The finding has it
# In the order in which they are shown.
_OUTCOMES = {
    FAILS: ("fails", ERROR),
    NEEDS_CUJITFIX: ("needs cujitfix", WARNING),
    WORKS: ("works", GOOD),
    NOT_TESTED: ("not tested", NOTE),
}


class Row(NamedTuple):
    label: str
    state: str
    text: str
    tone: str = ""  # of the state: GOOD or a severity


def tone_of(report: dict[str, Any]) -> str:
    if not report["sound"]:
        return ERROR
    return WARNING if report["next"] or any(package["outcome"] == FAILS for package in report["packages"]) else GOOD


def examined(report: dict[str, Any]) -> str:
    """Names the environment, if cujitfix was sent to it."""
    prefix = report["python"]["prefix"] if "python" in report else "the environment"  # a look that crashed tells none
    return f"Examined {prefix} ({report['chosen_by']})." if report.get("chosen_by") else ""


def package_rows(report: dict[str, Any]) -> Iterator[Row]:
    for package in sorted(report["packages"], key=lambda package: list(_OUTCOMES).index(package["outcome"])):
        state, tone = _OUTCOMES[package["outcome"]]
        text = package["detail"]
        if package["outcome"] == FAILS:  # the row has named it already
            names = f"{package['name']} {package['version']} will fail: ", f"{package['name']} fails: "
            text = _PLACE.sub("", text.removeprefix(names[0]).removeprefix(names[1]))
            text = re.sub(rf"^{re.escape(package['name'])}( {re.escape(package['version'])})? ", "It ", text)
        if package["said"] and package["said"] not in text:
            text += f"\n{'It' if package['outcome'] == FAILS else 'Without cujitfix it'} says: {package['said']}"
        yield Row(f"{package['name']} {package['version']}".strip(), state, text, tone)


def own_test(report: dict[str, Any]) -> Row:
    return Row("Own kernel", "", ", ".join(f"{step} {report['checks'][step]}" for step in OWN_STEPS))


def _library_rows(report: dict[str, Any]) -> Iterator[Row]:
    prefix = report["python"]["prefix"]

    def short(path: str) -> str:
        if not path.startswith(prefix + os.sep):
            return path
        _, site, inside = path.partition(f"{os.sep}site-packages{os.sep}")
        return os.path.join("$ENV", "...", inside) if site else "$ENV" + path.removeprefix(prefix)

    beside = {os.path.dirname(copy["path"]) for copy in report["libraries"] if copy["kind"] == NVRTC}
    for kind, part in PARTS.items():
        title = part.title
        copies = [copy for copy in report["libraries"] if copy["kind"] == kind]
        if kind == BUILTINS:  # only those that are out of the ordinary
            title, copies = "Builtins", [c for c in copies if c["reason"] or os.path.dirname(c["path"]) not in beside]
        if not copies and kind in (NVRTC, NVJITLINK):
            yield Row(title, "", "none")
        for number, copy in enumerate(copies):
            chosen, reason = copy["reason"].startswith(CHOSEN), copy["reason"].removeprefix(CHOSEN)
            text = f"{short(os.path.dirname(copy['path']))} ({copy['origin']})" + f": {reason}" * bool(reason)
            yield Row("" if number else title, copy["version"] + "*" * chosen, text, GOOD * chosen)
    if headers := report["headers"]:
        yield Row("Headers", headers["version"], short(headers["path"]))


def machine_rows(report: dict[str, Any]) -> Iterator[Row]:
    if "python" in report:  # else the probe died while it looked
        python, driver = report["python"], report["driver"]
        yield Row("cujitfix", "", f"{report['cujitfix']}, on Python {python['version']}, {python['platform']}")
        yield Row("$ENV", "", python["prefix"])
        yield Row("Driver", "", f"CUDA {driver['cuda']} ({driver['path'] or driver['origin']})" if driver else "none")
        names = [f"{gpu['name']} ({gpu['arch']})" if gpu["name"] else gpu["arch"] for gpu in report["gpus"]]
        yield Row("GPUs", "", ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names)) or "none")
        yield from _library_rows(report)
    yield own_test(report)
