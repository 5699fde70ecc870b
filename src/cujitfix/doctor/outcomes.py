"""Puts what the look found and what the jobs did together, as one outcome for each package."""

from collections.abc import Iterator, Sequence
from typing import Any

from cujitfix.doctor import FAILS, NEEDS_CUJITFIX, NOT_TESTED, WORKS
from cujitfix.doctor.failures import BUSY, NOT_STARTED, Result, read_attempt
from cujitfix.doctor.host_tools import missing_tools
from cujitfix.doctor.trials import IMPORT, REHEARSAL, RUN, Trial
from cujitfix.findings import ERROR, NOTE, Finding
from cujitfix.releases import parse_arch


def _missing_kernels(trial: Trial, gpus: Sequence[dict[str, str]]) -> Iterator[Finding]:
    """Only the package itself knows which GPUs it has kernels for. It names them as sm_80 and compute_90."""
    told = (attempt.child.last("kernels") for attempt in trial.attempts.values() if attempt.child)
    built: list[str] = next(filter(None, told), [])
    targets = [(name.startswith("compute"), target.number) for name in built if (target := parse_arch(name))]
    for arch in sorted({int(gpu["arch"].removeprefix("sm_")) for gpu in gpus}) if targets else ():
        if not any(number <= arch and (is_ptx or number // 10 == arch // 10) for is_ptx, number in targets):
            summary = f"This build of {trial.name} has no kernels for sm_{arch}. It has {' '.join(built)}."
            facts = {"arch": f"sm_{arch}", "consumer": trial.name}
            yield Finding("no-kernel-image", summary, "Use a build that has them.", facts)


def _cause(trial: Trial, result: Result, known: list[Finding]) -> Finding | None:
    """Why the package fails. What the look found comes first, since it knows the cure."""
    own = [finding for finding in known if finding.facts.get("consumer") == trial.name]
    if errors := [finding for finding in own if finding.severity == ERROR]:
        return min(errors, key=lambda error: error.code != "no-kernel-image")  # nothing runs without them
    if (failure := result.finding) is None or failure.severity != ERROR:
        return failure
    for finding in known:
        if finding.code == failure.code and finding.severity == ERROR and finding.code.startswith("driver-"):
            return finding
    if trial.job.optional:
        as_feature = failure._replace(severity=NOTE, facts={**failure.facts, "feature": trial.job.optional})
        return next((finding for finding in own if "feature" in finding.facts), as_feature)
    return failure


def _progress(trial: Trial, result: Result, not_run: str) -> str:
    """How far a job got, and why no further."""
    if result.reached == RUN:
        return "It ran on the GPU."
    why = result.untested or (trial.job.why_not_run if result.reached or not trial.job.imports else "") or not_run
    got = {IMPORT: "It imports", REHEARSAL: f"It imports and {trial.job.rehearses}"}.get(result.reached)
    return f"{got}, but {why}." if got else f"{why[0].upper()}{why[1:]}."


def judge(
    trial: Trial, gpus: Sequence[dict[str, str]], known: list[Finding], not_run: str
) -> tuple[dict[str, Any], list[Finding]]:
    """The package's entry in the report, and the findings that are news. `not_run` is why no job reached a GPU."""
    results = {cured: read_attempt(attempt, not_run) for cured, attempt in trial.attempts.items()}
    bare = results.get(False, Result(untested=trial.job.why_not_run if not trial.job.imports else not_run))
    result = results.get(True, bare)
    news = list(_missing_kernels(trial, gpus))
    if trial.job.builds_c and result.reached != RUN:
        news += missing_tools(trial.name)
    if bare.passed and result.finding:
        summary = f"{trial.name} gets further without cujitfix than with it. {result.finding.summary}"
        fix = "Set CUJITFIX_DISABLE=1 for now, and report this with the output of `cujitfix doctor`."
        news.append(Finding("internal-error", summary, fix, {"consumer": trial.name}))
    cause = _cause(trial, result, [*known, *news])
    news += [failure for failure in (cause, result.finding) if failure and _is_news(failure, cause, known + news)]
    cures = [item for item in known if item.facts.get("cured") and item.facts.get("consumer") == trial.name]
    # For a package without a row the import is the whole job, and it may have ways of its own to find a library.
    is_cured = bool(trial.row) and any("only_for" not in item.facts for item in cures)
    progress = _progress(trial, result, not_run) if not cause else ""
    proved_nothing = result.untested in (BUSY, NOT_STARTED) and result.reached == bare.reached
    if cause:
        outcome, detail = FAILS, cause.summary.partition("\n")[0]
    elif (bare.finding and not proved_nothing) or (is_cured and bare.reached != RUN):
        outcome, detail = NEEDS_CUJITFIX, progress
    else:
        outcome, detail = WORKS if RUN in (bare.reached, result.reached) else NOT_TESTED, progress
    entry = {
        "name": trial.name,
        "version": trial.consumer["version"],
        "module": trial.job.module or None,
        "outcome": outcome,
        "detail": detail,
        "code": cause and cause.code,
        "reached": result.reached or None,
        "said": (result.said if result.finding else bare.said if bare.finding else "") or None,
        "seconds": round(max((a.child.seconds for a in trial.attempts.values() if a.child), default=0), 2),
    }
    return entry, list({finding.summary: finding for finding in news}.values())


def _is_news(failure: Finding, cause: Finding | None, known: list[Finding]) -> bool:
    """A failure that has a known cause is not told twice, but one outside CUDA will outlast the cure."""
    return failure not in known and (failure is cause or "outside_cuda" in failure.facts)
