"""`cujitfix fix --change-packages` and `--undo`."""

import argparse
import contextlib
import difflib
import os
import signal
import sys
from collections.abc import Iterator
from typing import NamedTuple

from cujitfix.cli.doctor import examine_with_progress
from cujitfix.cli.fetching import agreed, free_megabytes
from cujitfix.cli.output import BOLD, say, say_findings, say_prose
from cujitfix.doctor.comparing import made_worse
from cujitfix.doctor.report import Report
from cujitfix.errors import CujitError
from cujitfix.findings import Finding, listed
from cujitfix.remedies import ChangePackages
from cujitfix.repair import projects
from cujitfix.repair.advice import finished
from cujitfix.repair.changing import swapping
from cujitfix.repair.changing.choosing import changes_for, refusal_of, site_of
from cujitfix.repair.changing.journal import Journal
from cujitfix.repair.changing.resolving import Resolved, Resolver, Wheel
from cujitfix.repair.wants import Wishes
from cujitfix.resolver.misfits import rebuild_of
from cujitfix.store.writing import failure
from cujitfix.system import distributions
from cujitfix.system.common import read_text

# A new PyTorch can leave an extension behind, which the next round replaces.
_MAX_ROUNDS = 3
_UNCHANGED = "No package was changed"


class _Planned(NamedTuple):
    cause: Finding
    resolver: Resolver
    resolved: Resolved
    scratch: str


def _line_for(wheel: Wheel) -> str:
    from packaging.version import Version

    if (old := distributions.installed().get(wheel.name)) is None:
        return f"install {wheel.name} {wheel.version}"
    if old.version == wheel.version:
        return f"reinstall {wheel.name} {wheel.version}"
    verb = "replace"
    with contextlib.suppress(ValueError):
        before, after = (Version(Version(text).public) for text in (old.version, wheel.version))
        verb = "downgrade" if after < before else "upgrade" if after > before else verb
    return f"{verb} {wheel.name} {old.version} {'by' if verb == 'replace' else 'to'} {wheel.version}"


def _megabytes(size: int) -> str:
    return f"{max(1, round(size / 1e6)):,} MB"


def _removals(resolved: Resolved) -> list[str]:
    return [f"remove {name} {distributions.installed()[name].version}" for name in resolved.leaving]


def _edit(planned: _Planned) -> tuple[str, str, str] | None:
    """The uv project's folder, its edited pyproject.toml, and uv."""
    project, uv = projects.uv_project(), planned.resolver.uv
    if project is None or not projects.uv_edits(planned.resolved.change, project, planned.resolved.leaving):
        return None
    if uv is None:
        raise failure("change-refused", f"{project} is a uv project, and uv was not found.", "Put uv on PATH.")
    return project, swapping.edited_project(planned.resolved, project, uv, planned.scratch), uv


def _show(plan: list[_Planned], site: str) -> None:
    say(f"Plan: change these packages in {sys.prefix}.", BOLD)
    for planned in plan:
        for wheel in planned.resolved.wheels:
            size = f" ({_megabytes(wheel.size)})" if wheel.size else ""
            say(f"  {_line_for(wheel)}{size}")
        for line in _removals(planned.resolved):
            say(f"  {line}")
        say_prose(f"because: {planned.cause.summary.splitlines()[0]}", indent=4)
        if edit := _edit(planned):
            old, new = read_text(edit[0], "pyproject.toml").splitlines(), read_text(edit[1]).splitlines()
            say("  edit pyproject.toml, and lock the project again:")
            for line in list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]:
                say(f"    {line}")
    sizes = [wheel.size for planned in plan for wheel in planned.resolved.wheels]
    total = f"{'About' if all(sizes) else 'More than'} {_megabytes(sum(filter(None, sizes)))} to download"
    say_prose(f"{total}, and {free_megabytes(site):,} MB are free. What is replaced is kept, for --undo.")


def _plan(cause: Finding, change: ChangePackages, journal: Journal, wheels: str | None) -> _Planned:
    resolver = Resolver(change, scratch := journal.scratch(), wheels)
    try:
        return _Planned(cause, resolver, resolver.resolve(), scratch)
    except CujitError as error:
        if cause.code != "wrong-build":
            raise
        failed, rebuild = error.findings[0], rebuild_of(distributions.installed()[change.owner])
        raise CujitError([finished(failed.with_remedies(*failed.all_remedies, rebuild))]) from None


def _carry_out(plan: list[_Planned], journal: Journal) -> None:
    staged = [planned.resolver.unpack(planned.resolved) for planned in plan]  # all of it, before anything moves
    for planned, folder in zip(plan, staged, strict=True):
        what = [*map(_line_for, planned.resolved.wheels), *_removals(planned.resolved)]
        if edit := _edit(planned):
            swapping.swap_project(journal, *edit)
        swapping.swap_packages(journal, planned.resolved, folder, what)


def _allowed(report: Report, site: str | None, tried: set[tuple[str, str]]) -> list[tuple[Finding, ChangePackages]]:
    """Raises the refusal, if there is nothing else to do."""
    wanted = [pair for pair in changes_for(report.findings) if (pair[0].code, pair[1].owner) not in tried]
    refusals = [refusal_of(*pair) for pair in wanted]
    allowed = [pair for pair, refusal in zip(wanted, refusals, strict=True) if not refusal]
    if wanted and not allowed and not tried:
        raise CujitError([finished(refusal) for refusal in refusals if refusal])
    return [pair for pair in allowed if site_of(pair[1]) == (site or site_of(allowed[0][1]))]


@contextlib.contextmanager
def _changing(journal: Journal) -> Iterator[None]:
    endings = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    previous = {number: signal.getsignal(number) for number in endings if signal.getsignal(number) != signal.SIG_IGN}
    for number in previous:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with journal.locked():
            yield
    except OSError as error:
        summary = f"The packages could not be changed: {error.strerror or error} ({error.filename or journal.site})."
        fix = "Free some space, or close the programs that use them. `cujitfix fix` restores what is missing."
        raise failure("change-failed", summary, fix) from None
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def change_packages(arguments: argparse.Namespace) -> Report | None:
    """Gives the last report, or None if the user has said no. Raises CujitError, with all as it was."""

    def test() -> Report:
        return examine_with_progress(
            prove=not arguments.dry_run, wishes=Wishes(cuda=arguments.cuda, may_be_image_build=True)
        )

    before = report = test()
    tried: set[tuple[str, str]] = set()
    if not (changes := _allowed(report, None, tried)):
        return report
    journal = Journal(site_of(changes[0][1]))
    with _changing(journal):
        for _ in range(_MAX_ROUNDS):
            say("Asking the package index...")
            try:
                plan = [_plan(cause, change, journal, arguments.wheels) for cause, change in changes]
            except CujitError as error:
                if not tried:
                    raise
                say_findings(error.findings, sys.stderr)  # what was cured so far can stay
                break
            _show(plan, journal.site)
            if arguments.dry_run:
                return report
            if not arguments.yes and not agreed("Change these?", _UNCHANGED):
                return None
            _carry_out(plan, journal)
            tried |= {(cause.code, change.owner) for cause, change in changes}
            say("Testing the result...")
            report = test()
            if not (changes := _allowed(report, journal.site, tried)):
                break
        remaining = [cause for cause, change in changes_for(report.findings) if (cause.code, change.owner) in tried]
        if harm := made_worse(before, report) or [each.summary for each in remaining if each in before.findings]:
            raise failure(
                "change-failed", f"The change was taken back, since after it: {' '.join(harm)}", "All is as it was."
            )
        journal.commit()
    say_prose(
        f"The packages were changed. `cujitfix fix --undo` takes that back. Until `cujitfix fix --clear`, "
        f"the old files hold {journal.kept_megabytes():,} MB in {journal.folder}."
    )
    return report


def recover() -> None:
    for journal in Journal.existing():
        if journal.is_unfinished:
            changed = journal.changed_since(unfinished=True)
            outcome = f"{listed(changed)} changed after it, so it stays." if changed else "Putting the old ones back."
            with _changing(journal):
                say_prose(f"An earlier change of packages did not finish. {outcome}", BOLD)


def undo(yes: bool) -> int:
    journals = [journal for journal in Journal.existing() if journal.has_last]
    if not journals:
        say("There is no change of packages to take back.")
        return 1
    journal = max(journals, key=lambda each: os.path.getmtime(each.folder))
    with _changing(journal):
        if changed := journal.changed_since():
            summary = f"Since that change, something else has changed {listed(changed)}. Undoing it would lose that."
            raise failure("change-refused", summary, "Install the versions that you want in your usual way.")
        say("Plan: put the old packages back. The last change was to:", BOLD)
        for line in journal.what_was_done():
            say(f"  {line}")
        if not yes and not agreed("Take it back?", _UNCHANGED):
            return 1
        journal.undo()
    say("The old packages are back.")
    return 0


def show_kept() -> None:
    for journal in (journal for journal in Journal.existing() if journal.has_last):
        say(f"For --undo, {journal.folder} holds {journal.kept_megabytes():,} MB.")


def forget() -> None:
    for journal in (journal for journal in Journal.existing() if journal.has_last):
        with _changing(journal):
            say(f"Removed the {journal.kept_megabytes():,} MB that were kept for --undo.")
            journal.forget()
