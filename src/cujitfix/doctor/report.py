"""Describes the machine, the plan and the findings as plain data. docs/commands.md lists the keys."""

import platform
import sys
from typing import Any

from cujitfix import __version__
from cujitfix.catalog.parts import BUILTINS, NVVM, RUNTIME
from cujitfix.doctor import checks
from cujitfix.findings import ERROR, Finding, distinct
from cujitfix.inventory.model import Copy
from cujitfix.repair.advice import FIX_COMMAND, advise
from cujitfix.repair.needs import header_packages, plan_repair, shortcomings
from cujitfix.resolver import bare, reasons
from cujitfix.resolver.headers import headers_for
from cujitfix.resolver.survey import Survey
from cujitfix.store.writing import wanted_headers


def _brief(copy: Copy | None) -> dict[str, str] | None:
    return {"version": str(copy.version), "path": copy.path, "origin": copy.origin} if copy else None


def _repair(surveyed: Survey, with_headers: bool) -> tuple[list[dict[str, str]], list[Finding]]:
    """What `fix` would fetch, and the finding for headers that a compile has missed."""
    repair = plan_repair(surveyed)
    wanted = [
        (fetch.package, " ".join(cause.summary.partition("\n")[0] for cause in fetch.causes[:1]))
        for fetch in repair.fetches
    ]
    findings = []
    # The toolchain that will be the default, or the one that a failed compile used.
    missed = wanted_headers()
    release = repair.nvrtc.version.release if with_headers and repair.nvrtc else missed
    if release and (packages := header_packages(surveyed, release)):
        summary = f"A compile needs the headers of CUDA {release}, and they are not all here."
        wanted += [(package, summary) for package in packages]
        findings.append(Finding("header-not-found", summary, f"Run {FIX_COMMAND}.", {"release": str(release)}))
    return [
        {"part": package.part, "version": str(package.version), "requirement": package.requirement, "reason": reason}
        for package, reason in wanted
    ], findings


def _faults(surveyed: Survey) -> list[Finding]:
    if surveyed.obstacle:
        return distinct([surveyed.obstacle, *surveyed.settings.problems])
    told = {fault.code for fault in surveyed.plan.faults}
    # A consumer's fault need not be told again for compile() and link().
    found = [
        fault
        for fault in shortcomings(surveyed.inventory, surveyed.plan)
        if fault in surveyed.plan.faults or fault.code not in told
    ]
    found += [finding for supply in surveyed.plan.supplies for finding in supply.findings]
    return [*surveyed.settings.problems, *surveyed.inventory.problems, *advise(found, surveyed)]


def build_report(surveyed: Survey, with_headers: bool) -> dict[str, Any]:
    inventory, plan = surveyed.inventory, surveyed.plan
    default, driver = plan.toolchain, inventory.driver
    runtime = default.nvrtc and headers_for(inventory, default.nvrtc.version, default.nvrtc).get(RUNTIME)
    repair, missed_headers = _repair(surveyed, with_headers)
    findings = [
        *_faults(surveyed),
        *missed_headers,
        *checks.duplicate_packages(surveyed),
        *checks.header_findings(surveyed),
        *checks.nvvm_findings(surveyed),
        *checks.cures(surveyed),
        *checks.driver_notes(inventory),
    ]
    others = [
        (copy, f"the file {copy.defect}" if copy.defect else "")
        for kind in (BUILTINS, NVVM)
        for copy in inventory.of(kind)
    ]
    consumers = []
    for outcome in plan.outcomes:
        bare_nvrtc, bare_linker = bare.pair_of(inventory, outcome)
        consumers.append(
            {
                "name": outcome.consumer.name,
                "version": outcome.consumer.version,
                "finds": outcome.consumer.finds,
                "bare": {"nvrtc": _brief(bare_nvrtc), "nvjitlink": _brief(bare_linker)},
                "cujitfix": {"nvrtc": _brief(outcome.nvrtc), "nvjitlink": _brief(outcome.nvjitlink)},
            }
        )
    return {
        "cujitfix": __version__,
        "python": {
            "version": platform.python_version(),
            "prefix": sys.prefix,
            "platform": f"{sys.platform} {platform.machine()}",
        },
        "driver": driver and {"cuda": str(driver.version), "path": driver.path, "origin": driver.origin},
        "gpus": [{"arch": f"sm_{gpu.arch}", "name": gpu.name} for gpu in inventory.gpus or ()],
        "libraries": [
            {"kind": copy.kind, **(_brief(copy) or {}), "reason": why}
            for copy, why in reasons(inventory, plan) + others
        ],
        "toolchain": {"nvrtc": _brief(default.nvrtc), "nvjitlink": _brief(default.nvjitlink)},
        "headers": runtime and {"version": str(runtime.version), "path": runtime.folder},
        "consumers": consumers,
        "repair": repair,
        "findings": [finding._asdict() for finding in sorted(distinct(findings), key=lambda f: f.severity != ERROR)],
    }
