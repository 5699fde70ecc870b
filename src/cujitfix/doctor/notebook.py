"""`cujitfix.diagnose()`: the doctor's report inside a running program, most often a notebook."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from typing import Any

import cujitfix
from cujitfix import activation, store
from cujitfix.doctor import NEEDS_CUJITFIX, web
from cujitfix.doctor.examination import conclude, examine
from cujitfix.doctor.redaction import each_text
from cujitfix.doctor.spelling import Spelling, quote_path
from cujitfix.doctor.text import Page
from cujitfix.findings import ERROR, WARNING, Finding

_RESTART = "Restart the kernel (or the program), and import cujitfix before any CUDA package."


class Report:
    """What `cujitfix doctor` reports. Print it, or leave it as the last value of a notebook's cell."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields
        self.sound: bool = fields["sound"]
        self.verdict: str = fields["verdict"]
        self.findings: list[Finding] = fields["findings"]
        self.packages: list[dict[str, Any]] = fields["packages"]

    def __repr__(self) -> str:
        return "\n".join(Page(80).report(self._fields))

    def _repr_html_(self) -> str:
        return web.page(self._fields)


def _fetched_since_import() -> bool:
    records = (store.record_path(root) for shared in (False, True) if (root := store.store_root(shared)))
    return any(os.path.isfile(path) and os.path.getmtime(path) > cujitfix._IMPORTED_AT for path in records)


def _of_this_process(report: dict[str, Any]) -> Iterator[Finding]:
    """The doctor's children start afresh, so they cannot see what is wrong only here."""
    if (active := activation.active_survey()) is None:
        return
    late = [fault._replace(fix=_RESTART) for fault in active.plan.faults if fault.code == "already-loaded"]
    yield from late
    if _fetched_since_import():
        summary = "`cujitfix fix` has fetched parts since this process imported cujitfix."
        yield Finding("restart-needed", summary, _RESTART, {}, severity=ERROR if active.plan.faults else WARNING)
    modules = list(sys.modules)
    earlier = modules[: modules.index("cujitfix")]
    for package in report["packages"] if not late else ():
        if package["outcome"] == NEEDS_CUJITFIX and package["module"] in earlier:
            summary = f"{package['name']} needs cujitfix, but was imported before it, so it may still fail here."
            yield Finding("already-loaded", summary, _RESTART, {"consumer": package["name"]}, severity=WARNING)


def _spelling() -> Spelling:
    """A notebook's shell often belongs to the server's environment, and not to the kernel's."""
    found = shutil.which("cujitfix")
    if found and os.path.dirname(found) == sysconfig.get_path("scripts"):
        return Spelling()
    return Spelling(f"{quote_path(sys.executable, is_program=True)} -m cujitfix")


def _for_a_cell(command: str) -> str:
    return f"!{command}" + " --yes" * ("cujitfix fix" in command)


def diagnose(quick: bool = False) -> Report:
    """Examine this environment as `cujitfix doctor` does, in child processes. With `quick`, run no package."""
    report = examine(prove=not quick)
    findings = [*_of_this_process(report), *report["findings"]]
    report = each_text(conclude(report, findings, active=activation.active_survey() is not None), _spelling().apply)
    if "ipykernel" in sys.modules:
        report["next"] = [
            step | {"command": step["command"] and _for_a_cell(step["command"])} for step in report["next"]
        ]
    return Report(report)
