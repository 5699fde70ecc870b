"""The parent's side of an examination: runs the probe and the packages' jobs, and gathers what they tell."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

from cujitfix.diagnosis.explanation import explain
from cujitfix.doctor import DEFAULT_SECONDS, FAILS, OWN_STEPS, verdict
from cujitfix.doctor.children import Child
from cujitfix.doctor.failures import may_be_cured
from cujitfix.doctor.lending import python_command
from cujitfix.doctor.outcomes import judge
from cujitfix.doctor.prescriptions import prescribe
from cujitfix.doctor.trials import Trial, Trials, is_busy, trials_of
from cujitfix.findings import ERROR, NOTE, WARNING, Finding, distinct
from cujitfix.settings import read_settings

_TICK_SECONDS = 0.02
_ONLY_LOOKED = "this was only a look"


def _crash(probe: Child, step: str) -> list[Finding]:
    summary = f"The test process {probe.fate} at the step '{step}'.{probe.last_words}"
    fix = "Reinstall the driver." if step in ("look", "launch") else "Reinstall the library that this step uses."
    if probe.status is None:
        fix = f"If this machine is only slow, pass a longer --timeout to `cujitfix doctor`. If not: {fix}"
    return [*explain(probe.output), Finding("probe-crashed", summary, fix, {"step": step, "status": probe.status})]


def _run_children(
    options: dict[str, Any], seconds: float, progress: Callable[[list[str]], None]
) -> tuple[Child, list[Trial]]:
    """The jobs start as soon as the probe has looked, and run beside its own kernel."""
    news, environment = threading.Event(), dict(os.environ)
    command = python_command(f"import _cujitfix_command, cujitfix.doctor.probe as probe; probe.main({options!a})")
    probe, trials, retried = Child(command, environment, seconds, news), None, False
    try:
        while True:
            news.clear()
            ended = probe.has_ended()
            if trials is None and options["prove"] and (report := probe.last("report")):
                no_gpu = probe.last("no_gpu")
                trials = Trials(report, not no_gpu, functools.partial(may_be_cured, no_gpu=no_gpu), seconds, news)
            unfinished = trials.advance(gpu_is_free=ended) if trials else []
            if ended and not unfinished:
                if retried or not is_busy(str(probe.last("findings"))):
                    return probe, trials.all if trials else trials_of(probe.last("report", {}))
                probe, retried = Child(command, environment, seconds, news), True  # the jobs had the GPU
            progress(unfinished)
            news.wait(_TICK_SECONDS)
    finally:
        probe.stop()
        if trials:
            trials.close()


def _own_results(probe: Child, report: dict[str, Any]) -> tuple[dict[str, str], list[Finding]]:
    steps = [message for message in probe.messages if "done" in message]
    findings = [Finding(**fields) for source in (report, *steps) for fields in source.get("findings", ())]
    checks = dict.fromkeys(OWN_STEPS, "skipped") | {step["done"]: step["result"] for step in steps}
    if not probe.last("finished"):
        step = probe.last("begin", "start")
        findings += _crash(probe, step)
        checks[step] = "crashed"
    if read_settings().disable:
        summary = "CUJITFIX_DISABLE is set, so importing cujitfix cures nothing. This report shows what it would do."
        facts = {"variable": "CUJITFIX_DISABLE"}
        findings.append(Finding("disabled", summary, "Unset CUJITFIX_DISABLE.", facts, severity=NOTE))
    return checks, findings


def conclude(report: dict[str, Any], findings: list[Finding], active: bool = False) -> dict[str, Any]:
    """The report with these findings, and their verdict. `active` is whether cujitfix is on without the hook."""
    findings = sorted(distinct(findings), key=lambda finding: (ERROR, WARNING, NOTE).index(finding.severity))
    is_on = (active or "cujitfix_hook" in sys.modules) and not read_settings().disable
    is_installed = PathFinder.find_spec("cujitfix_hook") is not None
    switch_on = "" if is_on else "cujitfix hook install" if is_installed else "cujitfix run -- python program.py"
    return {
        **report,
        "sound": all(finding.severity != ERROR for finding in findings),
        "verdict": verdict.sentence(report["packages"], findings, report["not_run"] or "", is_on),
        "next": verdict.next_steps(report["packages"], findings, switch_on),
        "findings": findings,
    }


def examine(
    prove: bool = True,
    wishes: dict[str, Any] | None = None,
    cuda: str | None = None,
    seconds: float = DEFAULT_SECONDS,
    progress: Callable[[list[str]], None] = lambda unfinished: None,
) -> dict[str, Any]:
    """The report, whose "findings" are Finding objects. Without `prove` it only looks.

    `wishes` are what `fix` was asked to add, `cuda` stands for CUJITFIX_CUDA, and `seconds` is each child's limit.
    `progress` is called often, with the names of the packages that are being tested.
    """
    probe, trials = _run_children({"prove": prove, "wishes": wishes or {}, "cuda": cuda}, seconds, progress)
    report: dict[str, Any] = probe.last("report", {})
    checks, findings = _own_results(probe, report)
    not_run = probe.last("no_gpu", "") if prove else _ONLY_LOOKED
    packages, known = [], list(findings)
    for trial in trials:
        package, news = judge(trial, report["gpus"], known, not_run)
        packages.append(package)
        findings += news
        if trial.attempts and (package["reached"] or package["outcome"] == FAILS):
            checks[f"import {trial.name}"] = "ok" if package["reached"] else "failed"
    findings = [prescribe(finding, report) for finding in distinct(findings)] if report else findings
    for package in packages:
        causes = (item for item in findings if item.summary.partition("\n")[0] == package["detail"])
        package["command"] = next((cause.facts.get("command") for cause in causes), None)
    return conclude({**report, "checks": checks, "packages": packages, "not_run": not_run or None}, findings)
