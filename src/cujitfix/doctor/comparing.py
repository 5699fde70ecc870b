"""Tells whether a change has harmed a package."""

from cujitfix.doctor import FAILS
from cujitfix.doctor.report import PackageResult, Report
from cujitfix.doctor.trials import IMPORT, REHEARSAL, RUN

_STAGES = ("", IMPORT, REHEARSAL, RUN)


def _by_family(report: Report) -> dict[str, PackageResult]:
    """Another build may have another name."""
    look = report.look
    consumers = [*(each.consumer for each in look.installed), *look.without_cuda] if look else []
    families = {consumer.name: consumer.row.name for consumer in consumers}
    return {families.get(package.name) or package.name: package for package in report.packages}


def _stage(package: PackageResult) -> int:
    is_for_cpu = package.cause and package.cause.code == "cpu-build"  # it has no job, and works as far as it can
    return _STAGES.index(IMPORT if is_for_cpu else package.reached)


def made_worse(before: Report, after: Report) -> list[str]:
    """A sentence for each package that now gets less far, or that worked and now has a fault."""
    if after.look is None:
        return ["The test crashed."]
    old, new = _by_family(before), _by_family(after)
    extensions = [
        each for each in (before.look.installed if before.look else ()) if each.examined and each.examined.base
    ]
    # An extension of a package that failed was of no use, though it loaded.
    failing = {package.name for package in before.packages if package.outcome == FAILS}
    idle = {
        each.consumer.name
        for each in extensions
        if each.examined and each.examined.base and each.examined.base.name in failing
    }
    return [
        f"{now.name} fails. {now.detail}"
        for family, was in old.items()
        if (now := new.get(family)) and now.cause and was.name not in idle
        if _stage(now) < _stage(was) or (was.outcome != FAILS and now.outcome == FAILS)
    ]
