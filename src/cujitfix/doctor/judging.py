"""Puts what the look found and what the jobs did together, as one outcome for each package."""

from collections.abc import Iterator, Sequence

from cujitfix.catalog.architectures import kernel_runs_on
from cujitfix.catalog.rows import Consumer
from cujitfix.doctor import FAILS, NEEDS_CUJITFIX, NOT_TESTED, WORKS
from cujitfix.doctor.failures import BUSY, NOT_STARTED, Result, is_outside_cuda, read_attempt
from cujitfix.doctor.host_tools import missing_tools
from cujitfix.doctor.prescriptions import for_unseen_library, prescribe
from cujitfix.doctor.report import Look, PackageResult
from cujitfix.doctor.trials import IMPORT, REHEARSAL, RUN, Trial
from cujitfix.findings import ERROR, NOTE, Finding, distinct
from cujitfix.inventory.model import Gpu
from cujitfix.releases import parse_arch
from cujitfix.remedies import ByHand, SetVariable
from cujitfix.resolver.faults import HAS_IT
from cujitfix.resolver.misfits import OF_THE_BUILD


def _missing_kernels(trial: Trial, gpus: Sequence[Gpu]) -> Iterator[Finding]:
    """Only the package itself knows which GPUs it has kernels for. It names them as sm_80 and compute_90."""
    told = (attempt.child.last("kernels") for attempt in trial.attempts.values() if attempt.child)
    built: list[str] = next(filter(None, told), [])
    targets = [(name.startswith("compute"), target.number) for name in built if (target := parse_arch(name))]
    for arch in sorted({gpu.arch for gpu in gpus}) if targets else ():
        if not any(number <= arch if is_ptx else kernel_runs_on(number, arch) for is_ptx, number in targets):
            summary = f"This build of {trial.name} has no kernels for sm_{arch}. It has {' '.join(built)}."
            facts = {"arch": f"sm_{arch}", "consumer": trial.name}
            yield Finding("no-kernel-image", summary, "Use a build that has them.", facts)


def _cause(trial: Trial, result: Result, known: list[Finding]) -> Finding | None:
    """Why the package fails. What the look found comes first, since it knows the cure."""
    own = [finding for finding in known if finding.consumer == trial.name]
    if errors := [finding for finding in own if finding.severity == ERROR]:
        return min(errors, key=lambda error: error.code not in OF_THE_BUILD)
    if (failure := result.finding) is None or failure.severity != ERROR:
        return failure
    for finding in known:
        if finding.code == failure.code and finding.severity == ERROR and finding.code.startswith("driver-"):
            return finding
    if minor := next((each for each in own if each.code.startswith("system-") and each.feature == trial.name), None):
        return minor
    if trial.job.optional:
        as_feature = failure._replace(severity=NOTE).with_facts(feature=trial.job.optional)
        return next((finding for finding in own if finding.feature), as_feature)
    return failure


def _progress(trial: Trial, result: Result, not_run: str) -> str:
    """How far a job got, and why no further."""
    if result.reached == RUN:
        return "It ran on the GPU."
    why = result.untested or (trial.job.why_not_run if result.reached or not trial.job.imports else "") or not_run
    loads = any(attempt.child and attempt.child.last("loads") for attempt in trial.attempts.values())
    imports = "It imports and its binaries load" if loads else "It imports"
    got = {IMPORT: imports, REHEARSAL: f"It imports and {trial.job.rehearses}"}.get(result.reached)
    return f"{got}, but {why}." if got else f"{why[0].upper()}{why[1:]}."


def after_trials(finding: Finding, trials: Sequence[Trial]) -> Finding:
    """A library that a package was seen to start without is only for a part of it."""
    unaided = next((each.attempts.get(False) for each in trials if each.name == finding.consumer), None)
    is_for_a_part = unaided and unaided.passed and unaided.child and unaided.child.last("has_what_it_asks_for")
    if is_for_a_part and finding.code == "library-not-found" and finding.severity != NOTE:
        return finding._replace(severity=NOTE).with_facts(feature=f"a part of {finding.consumer}")
    return finding


def as_seen(finding: Finding, packages: Sequence[PackageResult]) -> Finding | None:
    """What the look expects cujitfix to cure is called cured only if the job failed without it, and passed with it."""
    package = next((each for each in packages if each.name == finding.consumer), None)
    if package is None or not finding.is_cured or "only_for" in finding.facts:
        return finding
    if package.outcome == NEEDS_CUJITFIX and package.was_cured:
        return finding._replace(summary=f"{finding.summary.removesuffix(HAS_IT)} cujitfix cures this.")
    return None if package.loads_unaided else finding


def of_cpu_build(consumer: Consumer, cause: Finding, look: Look) -> PackageResult:
    outcome = FAILS if cause.severity == ERROR else NOT_TESTED
    version, cause = consumer.distribution.version, prescribe(cause, look)
    return PackageResult(consumer.name, version, "", outcome, "", cause, reached="", said="", seconds=0)


def _blocked_by(trial: Trial, earlier: Sequence[PackageResult]) -> str:
    """An extension fails with the package that it is built against, and that is one cause."""
    base = trial.package.examined.base if trial.package.examined else None
    if base and any(each.name == base.name and each.cause and not each.reached for each in earlier):
        return f"it cannot be tested until {base.name} works"
    return ""


def judge(
    trial: Trial, look: Look, known: list[Finding], not_run: str, earlier: Sequence[PackageResult]
) -> tuple[PackageResult, list[Finding]]:
    """The package's entry in the report, and the findings that are news. `not_run` is why no job reached a GPU."""
    results = {under_cujitfix: read_attempt(attempt, not_run) for under_cujitfix, attempt in trial.attempts.items()}
    unaided = results.get(False, Result(untested=trial.job.why_not_run if not trial.job.imports else not_run))
    result = results.get(True, unaided)
    if result.finding and (why := _blocked_by(trial, earlier)):
        result = unaided = Result(untested=why)
    if result.finding:
        result = result._replace(finding=for_unseen_library(result.finding, look))
    news = list(_missing_kernels(trial, look.gpus))
    if trial.job.builds_c and result.reached != RUN:
        news += missing_tools(trial.name)
    if unaided.passed and result.finding:
        summary = f"{trial.name} gets further without cujitfix than with it. {result.finding.summary}"
        remedies = (ByHand("Report this with the output of `cujitfix doctor`."), SetVariable("CUJITFIX_DISABLE", "1"))
        news.append(Finding("internal-error", summary, facts={"consumer": trial.name}, remedies=remedies))
    cause = _cause(trial, result, [*known, *news])
    news += [failure for failure in (cause, result.finding) if failure and _is_news(failure, cause, known + news)]
    cures = [item for item in known if item.is_cured and item.consumer == trial.name]
    # For a package without a row the import is the whole job, and it may have ways of its own to find a library.
    is_cured = bool(trial.package.consumer.row.name) and any("only_for" not in item.facts for item in cures)
    proved_nothing = result.untested in (BUSY, NOT_STARTED) and result.reached == unaided.reached
    if cause:
        outcome = FAILS
    elif (unaided.finding and not proved_nothing) or (is_cured and unaided.reached != RUN):
        outcome = NEEDS_CUJITFIX
    else:
        outcome = WORKS if RUN in (unaided.reached, result.reached) else NOT_TESTED
    package = PackageResult(
        name=trial.name,
        version=trial.package.consumer.distribution.version,
        module=trial.job.module,
        outcome=outcome,
        progress="" if cause else _progress(trial, result, not_run),
        cause=cause and prescribe(cause, look),
        reached=result.reached,
        said=result.said if result.finding else unaided.said if unaided.finding else "",
        seconds=max((attempt.child.seconds for attempt in trial.attempts.values() if attempt.child), default=0),
        was_cured=bool(unaided.finding) and result.passed,
        loads_unaided=bool(unaided.passed and (child := trial.attempts[False].child) and child.last("loads")),
    )
    return package, distinct(news)


def _is_news(failure: Finding, cause: Finding | None, known: list[Finding]) -> bool:
    """A failure that has a known cause is not told twice, but one outside CUDA will outlast the cure."""
    outlasts = is_outside_cuda(failure) and not (cause and cause.code in (*OF_THE_BUILD, "system-library"))
    return failure not in known and (failure is cause or outlasts)
