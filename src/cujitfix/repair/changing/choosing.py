"""Picks the changes of packages that a set of findings calls for, and says when none may be made."""

import os
import sys
import sysconfig
from collections.abc import Sequence

from cujitfix.findings import ERROR, Finding
from cujitfix.remedies import ByHand, ChangePackages, Fetch
from cujitfix.repair import projects
from cujitfix.system import distributions
from cujitfix.system.distributions import Requirement


def change_for(finding: Finding) -> ChangePackages | None:
    """None if the store can cure it, which changes less."""
    if finding.severity != ERROR or any(isinstance(each, Fetch) for each in finding.remedies):
        return None
    return next((each for each in finding.remedies if isinstance(each, ChangePackages)), None)


def _names(change: ChangePackages) -> set[str]:
    return {change.owner, *(Requirement.parse(text).name for text in (*change.install, *change.reinstall))}


def changes_for(findings: Sequence[Finding]) -> list[tuple[Finding, ChangePackages]]:
    """An extension waits while the package that it is built against changes: it may fit the new one."""
    pairs = [(finding, change) for finding in findings if (change := change_for(finding))]
    chosen: list[tuple[Finding, ChangePackages]] = []
    for finding, change in sorted(pairs, key=lambda pair: "other" in pair[0].facts):
        taken = {
            name
            for earlier, other in chosen
            for name in (other.owner, *(_names(other) if "other" not in earlier.facts else ()))
        }
        if taken.isdisjoint({change.owner, finding.facts.get("other")}):
            chosen.append((finding, change))
    return chosen


def site_of(change: ChangePackages) -> str:
    owner = distributions.installed().get(change.owner)
    return owner.site if owner else sysconfig.get_path("purelib")


def refusal_of(finding: Finding, change: ChangePackages) -> Finding | None:
    site, owner = site_of(change), distributions.installed().get(change.owner)
    own_environment = ByHand("Make an environment of your own with `python -m venv`, and install the packages there.")
    is_managed = os.path.exists(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED"))
    if not projects.can_carry_out(change):
        manager = projects.manager_of(change)
        summary = f"{manager} manages {change.owner}, and cujitfix does not go behind its back."
        return Finding(
            "change-refused", summary, remedies=(change._replace(purpose=f"Make the change with {manager}"),)
        )
    if is_managed and sys.prefix == sys.base_prefix:
        summary = "This Python is externally managed: its packages are the system's to change."
    elif sys.prefix != sys.base_prefix and not os.path.normcase(site).startswith(os.path.normcase(sys.prefix + os.sep)):
        summary = f"{change.owner} is in {site}, outside this environment, where others may use it."
    elif not os.access(site, os.W_OK):
        summary = f"This user cannot write to {site}."
    elif owner and (owner.editable_folder() or not owner.record()):
        summary = f"{owner.name} is installed from a source tree, or has no list of its files."
        return Finding("change-refused", summary, remedies=finding.remedies)
    else:
        return None
    return Finding("change-refused", summary, remedies=(own_environment,))
