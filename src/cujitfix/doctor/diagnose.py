"""`cujitfix.diagnose()`: the doctor's report inside a running program, most often a notebook."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace

import cujitfix
from cujitfix import activation, store
from cujitfix.doctor import NEEDS_CUJITFIX, notebook
from cujitfix.doctor.examination import conclude, examine
from cujitfix.doctor.report import Report
from cujitfix.doctor.spelling import for_this_python
from cujitfix.findings import ERROR, WARNING, Finding
from cujitfix.remedies import NEEDS_RESTART, Activate
from cujitfix.repair.wording import Step, with_command, worded


def _fetched_since_import() -> bool:
    records = (store.record_path(root) for shared in (False, True) if (root := store.store_root(shared)))
    return any(os.path.isfile(path) and os.path.getmtime(path) > cujitfix._IMPORTED_AT for path in records)


def _of_this_process(report: Report) -> Iterator[Finding]:
    """The doctor's children start afresh, so they cannot see what is wrong only here."""
    if (active := activation.active_survey()) is None:
        return
    late = [fault for fault in active.plan.faults if fault.code == "already-loaded"]
    yield from late
    if _fetched_since_import():
        summary = "`cujitfix fix` has fetched parts since this process imported cujitfix."
        yield Finding("restart-needed", summary, severity=ERROR if active.plan.faults else WARNING)
    modules = list(sys.modules)
    earlier = modules[: modules.index("cujitfix")]
    for package in report.packages if not late else ():
        if package.outcome == NEEDS_CUJITFIX and package.module in earlier:
            summary = f"{package.name} needs cujitfix, but was imported before it, so it may still fail here."
            yield Finding("already-loaded", summary, facts={"consumer": package.name}, severity=WARNING)


def _for_a_cell(step: Step) -> Step:
    """Nobody can answer a question there."""
    if not step.command:
        return step
    return step._replace(command=f"!{step.command}{' --yes' if step.command.startswith('cujitfix fix') else ''}")


def diagnose(quick: bool = False) -> notebook.Report:
    """Examine this environment as `cujitfix doctor` does, in child processes. With `quick`, run no package."""
    report = examine(prove=not quick)
    restart = Activate(NEEDS_RESTART)
    own = [with_command(worded(finding.with_remedies(restart))) for finding in _of_this_process(report)]
    report = conclude(report, [*own, *report.findings], active=activation.active_survey() is not None)
    if "ipykernel" in sys.modules:
        steps, for_features = (tuple(map(_for_a_cell, each)) for each in (report.steps, report.for_features))
        report = replace(report, steps=steps, for_features=for_features)
    return notebook.Report(report, for_this_python())
