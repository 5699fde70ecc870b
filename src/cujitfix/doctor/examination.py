"""The parent's side of an examination: runs the probe and the packages' jobs, and gathers what they tell."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from importlib.machinery import PathFinder

from cujitfix.doctor import DEFAULT_SECONDS, FAILS, OWN_STEPS, verdict
from cujitfix.doctor.child_python import python_command
from cujitfix.doctor.children import Child
from cujitfix.doctor.failures import may_be_cured
from cujitfix.doctor.judging import after_trials, as_seen, judge, of_cpu_build
from cujitfix.doctor.prescriptions import prescribe
from cujitfix.doctor.report import Look, Report
from cujitfix.doctor.trials import Trial, Trials, trials_of
from cujitfix.findings import ERROR, NOTE, WARNING, Finding, distinct
from cujitfix.logs.explanation import explain_text
from cujitfix.remedies import CURES, Activate, ByHand, UnsetVariable
from cujitfix.repair.wants import Wishes
from cujitfix.repair.wording import worded
from cujitfix.resolver.hidden_gpu import HIDDEN
from cujitfix.settings import read_settings

_TICK_SECONDS = 0.02
_NO_WISHES = Wishes()
_ONLY_LOOKED = "the packages' tests were skipped"


def _crash(probe: Child, step: str) -> list[Finding]:
    summary = f"The test process {probe.fate} at the step '{step}'.{probe.last_words}"
    fix = "Reinstall the driver." if step in ("look", "launch") else "Reinstall the library that this step uses."
    if probe.status is None:
        fix = f"If this machine is only slow, pass a longer --timeout to `cujitfix doctor`. If not: {fix}"
    return [*explain_text(probe.output), Finding("probe-crashed", summary, fix, {"step": step, "status": probe.status})]


def _run_children(
    prove: bool, wishes: Wishes, seconds: float, progress: Callable[[list[str]], None]
) -> tuple[Child, list[Trial]]:
    """The jobs start as soon as the probe has looked, and run beside its own kernel."""
    news, environment = threading.Event(), dict(os.environ)
    command = python_command(
        f"import _cujitfix_command; from cujitfix.doctor.probe import Wishes, main; main({prove}, {wishes!a})"
    )
    probe, trials, retried = Child(command, environment, seconds, news), None, False
    try:
        while True:
            news.clear()
            ended, look = probe.has_ended(), probe.last("look")
            if trials is None and prove and look:
                trials = Trials(look, functools.partial(may_be_cured, no_gpu=look.no_gpu), seconds, news)
            unfinished = trials.advance(gpu_is_free=ended) if trials else []
            if ended and not unfinished:
                if retried or not probe.last("busy"):
                    return probe, trials.all if trials else trials_of(look) if look else []
                probe, retried = Child(command, environment, seconds, news), True  # the jobs had the GPU
            progress(unfinished)
            news.wait(_TICK_SECONDS)
    finally:
        probe.stop()
        if trials:
            trials.close()


def _own_results(probe: Child) -> tuple[dict[str, str], list[Finding]]:
    steps = [message for message in probe.messages if "done" in message]
    findings = [finding for step in steps for finding in step["findings"]]
    checks = dict.fromkeys(OWN_STEPS, "skipped") | {step["done"]: step["result"] for step in steps}
    if not probe.last("finished"):
        step = probe.last("begin", "start")
        findings += _crash(probe, step)
        checks[step] = "crashed"
    if read_settings().disable:
        summary = "CUJITFIX_DISABLE is set, so importing cujitfix cures nothing. This report shows what it would do."
        finding = Finding("disabled", summary, facts={"variable": "CUJITFIX_DISABLE"}, severity=NOTE)
        findings.append(finding.with_remedies(UnsetVariable("CUJITFIX_DISABLE")))
    return checks, findings


def _as_cured_here(finding: Finding) -> Finding:
    is_done = finding.remedies == (Activate(CURES),)
    return worded(finding.with_remedies(ByHand("None is needed: cujitfix is on here."))) if is_done else finding


def conclude(report: Report, findings: list[Finding], active: bool = False) -> Report:
    """The report with these findings, and their verdict. `active` is whether cujitfix is on without the hook."""
    findings = sorted(distinct(findings), key=lambda finding: (ERROR, WARNING, NOTE).index(finding.severity))
    is_on = (active or "cujitfix_hook" in sys.modules) and not read_settings().disable
    is_installed = PathFinder.find_spec("cujitfix_hook") is not None
    if is_on:
        findings = [_as_cured_here(finding) for finding in findings]
    report = replace(report, findings=tuple(findings))
    steps = tuple(verdict.next_steps(report, is_on, is_installed))
    return replace(
        report, verdict=verdict.sentence(report, is_on), steps=steps, for_features=verdict.for_features(report)
    )


def examine(
    prove: bool = True,
    wishes: Wishes = _NO_WISHES,
    seconds: float = DEFAULT_SECONDS,
    progress: Callable[[list[str]], None] = lambda unfinished: None,
) -> Report:
    """Without `prove` it only looks. `seconds` is each child's limit.

    `progress` is called often, with the names of the packages that are being tested.
    """
    probe, trials = _run_children(prove, wishes, seconds, progress)
    look: Look | None = probe.last("look")
    checks, findings = _own_results(probe)
    findings = [*(look.findings if look else ()), *findings]
    if any(finding.code == HIDDEN for finding in findings):
        findings = [finding for finding in findings if finding.code != "no-driver"]
    not_run = probe.last("no_gpu", look.no_gpu if look else "") if prove else _ONLY_LOOKED
    findings = [after_trials(finding, trials) for finding in findings]
    known = list(findings)
    of_cpu = {finding.consumer: finding for finding in known if finding.code == "cpu-build"}
    packages = (
        [of_cpu_build(each, of_cpu[each.name], look) for each in look.without_cuda if each.name in of_cpu]
        if look
        else []
    )
    for trial in trials:
        assert look
        package, news = judge(trial, look, known, not_run, packages)
        packages.append(package)
        findings += news
        if trial.attempts and (package.reached or package.outcome == FAILS):
            checks[f"import {trial.name}"] = "ok" if package.reached else "failed"
    seen = filter(None, (as_seen(finding, packages) for finding in distinct(findings)))
    return conclude(Report(look, checks, tuple(packages), not_run), [prescribe(each, look) for each in seen])
