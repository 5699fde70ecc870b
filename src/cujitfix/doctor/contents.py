"""What a report shows, and in which words. The terminal and the notebook both draw this."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from cujitfix import __version__
from cujitfix.catalog.parts import BUILTINS, NVJITLINK, NVRTC, PARTS
from cujitfix.doctor import FAILS, NEEDS_CUJITFIX, NOT_TESTED, OWN_STEPS, WORKS
from cujitfix.doctor.report import Look, Report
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


class Line(NamedTuple):
    label: str
    state: str
    text: str
    tone: str = ""  # of the state: GOOD or a severity


def without_places(text: str) -> str:
    return _PLACE.sub("", text)


def tone_of(report: Report) -> str:
    if not report.sound:
        return ERROR
    return WARNING if report.steps or any(package.outcome == FAILS for package in report.packages) else GOOD


def examined(report: Report) -> str:
    """Names the environment, if cujitfix was sent to it."""
    prefix = report.look.prefix if report.look else "the environment"
    return f"Examined {prefix} ({report.chosen_by})." if report.chosen_by else ""


def package_rows(report: Report) -> Iterator[Line]:
    for package in sorted(report.packages, key=lambda package: list(_OUTCOMES).index(package.outcome)):
        state, tone = _OUTCOMES[package.outcome]
        text = package.detail
        if package.outcome == FAILS:  # the row has named it already
            names = f"{package.name} {package.version} will fail: ", f"{package.name} fails: "
            text = without_places(text.removeprefix(names[0]).removeprefix(names[1]))
            text = re.sub(rf"^{re.escape(package.name)}( {re.escape(package.version)})? ", "It ", text)
        if package.said and package.said not in text:
            text += f"\n{'It' if package.outcome == FAILS else 'Without cujitfix it'} says: {package.said}"
        yield Line(f"{package.name} {package.version}".strip(), state, text, tone)


def own_test(report: Report) -> Line:
    return Line("Own kernel", "", ", ".join(f"{step} {report.checks[step]}" for step in OWN_STEPS))


def _library_rows(look: Look) -> Iterator[Line]:
    def short(path: str) -> str:
        if not path.startswith(look.prefix + os.sep):
            return path
        _, site, inside = path.partition(f"{os.sep}site-packages{os.sep}")
        return os.path.join("$ENV", "...", inside) if site else "$ENV" + path.removeprefix(look.prefix)

    beside = {os.path.dirname(copy.path) for copy, _ in look.libraries if copy.kind == NVRTC}
    for kind, part in PARTS.items():
        title = part.title
        copies = [(copy, reason) for copy, reason in look.libraries if copy.kind == kind]
        if kind == BUILTINS:  # only those that are out of the ordinary
            title = "Builtins"
            copies = [(copy, reason) for copy, reason in copies if reason or os.path.dirname(copy.path) not in beside]
        if not copies and kind in (NVRTC, NVJITLINK):
            yield Line(title, "", "none")
        for number, (copy, reason) in enumerate(copies):
            text = f"{short(os.path.dirname(copy.path))} ({copy.origin})"
            text += f": {reason.removeprefix(CHOSEN)}" if reason else ""
            state, tone = (f"{copy.version}*", GOOD) if reason.startswith(CHOSEN) else (str(copy.version), "")
            yield Line("" if number else title, state, text, tone)
    if look.headers:
        yield Line("Headers", str(look.headers.version), short(look.headers.folder))


def machine_rows(report: Report) -> Iterator[Line]:
    if look := report.look:
        driver = look.driver
        yield Line("cujitfix", "", f"{__version__}, on Python {look.python_version}, {look.platform}")
        yield Line("$ENV", "", look.prefix)
        yield Line("Driver", "", f"CUDA {driver.version} ({driver.path or driver.origin})" if driver else "none")
        names = [f"{gpu.name} (sm_{gpu.arch})" if gpu.name else f"sm_{gpu.arch}" for gpu in look.gpus]
        yield Line("GPUs", "", ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names)) or "none")
        yield from _library_rows(look)
    yield own_test(report)
