"""Reports and findings as plain data, in the form that `--json` promises."""

from collections.abc import Callable
from typing import Any

from cujitfix import __version__
from cujitfix.doctor.report import Gets, Look, PackageResult, Report
from cujitfix.findings import Finding
from cujitfix.inventory.model import Copy
from cujitfix.repair.wording import command_of


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of plain data, with every string changed."""
    if isinstance(value, dict):
        return {key: each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def of_finding(finding: Finding) -> dict[str, Any]:
    return {name: value for name, value in finding._asdict().items() if name != "remedies"}


def _of_copy(copy: Copy | None) -> dict[str, str] | None:
    return {"version": str(copy.version), "path": copy.path, "origin": copy.origin} if copy else None


def _of_pair(gets: Gets) -> dict[str, Any]:
    return {"nvrtc": _of_copy(gets.nvrtc), "nvjitlink": _of_copy(gets.nvjitlink)}


def of_package(package: PackageResult) -> dict[str, Any]:
    return {
        "name": package.name,
        "version": package.version,
        "module": package.module or None,
        "outcome": package.outcome,
        "detail": package.detail,
        "code": package.cause and package.cause.code,
        "reached": package.reached or None,
        "said": package.said or None,
        "seconds": round(package.seconds, 2),
        "command": (package.cause and command_of(package.cause)) or None,
    }


def _of_look(look: Look) -> dict[str, Any]:
    driver = look.driver
    consumers = [
        {
            "name": each.consumer.name,
            "version": each.consumer.distribution.version,
            "row": each.consumer.row.name,
            "modules": each.modules,
            "finds": each.consumer.pair.finds,
            "bare": _of_pair(each.unaided),
            "cujitfix": _of_pair(each.under_cujitfix),
        }
        for each in look.installed
    ]
    return {
        "cujitfix": __version__,
        "python": {"version": look.python_version, "prefix": look.prefix, "platform": look.platform},
        "driver": driver and {"cuda": str(driver.version), "path": driver.path, "origin": driver.origin},
        "gpus": [{"arch": f"sm_{gpu.arch}", "name": gpu.name} for gpu in look.gpus],
        "libraries": [{"kind": copy.kind, **(_of_copy(copy) or {}), "reason": why} for copy, why in look.libraries],
        "toolchain": _of_pair(look.toolchain),
        "headers": look.headers and {"version": str(look.headers.version), "path": look.headers.folder},
        "consumers": consumers,
        "actions": [action._asdict() for action in look.actions],
        "repair": [want._asdict() for want in look.wants],
        "forward_drivers": look.forward_drivers,
    }


def of_report(report: Report) -> dict[str, Any]:
    return {
        **(_of_look(report.look) if report.look else {}),
        "findings": list(map(of_finding, report.findings)),
        "checks": report.checks,
        "packages": list(map(of_package, report.packages)),
        "not_run": report.not_run or None,
        "sound": report.sound,
        "verdict": report.verdict,
        "next": [
            {"words": step.words, "command": step.command or None} for step in (*report.steps, *report.for_features)
        ],
        "chosen_by": report.chosen_by,
    }
