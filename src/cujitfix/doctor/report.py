"""Describes the machine, the plan and the findings as plain data. docs/commands.md lists the keys."""

import platform
import re
import sys
from collections.abc import Iterator
from typing import Any

from cujitfix import __version__
from cujitfix.catalog.parts import BUILTINS, NVVM, RUNTIME
from cujitfix.doctor import checks
from cujitfix.findings import ERROR, Finding, distinct
from cujitfix.inventory.model import Copy
from cujitfix.repair.advice import advise
from cujitfix.repair.needs import shortcomings
from cujitfix.repair.wants import Wants
from cujitfix.resolver import bare, reasons
from cujitfix.resolver.faults import listed
from cujitfix.resolver.headers import headers_for
from cujitfix.resolver.survey import Survey


def _brief(copy: Copy | None) -> dict[str, str] | None:
    return {"version": str(copy.version), "path": copy.path, "origin": copy.origin} if copy else None


def _merged(findings: list[Finding]) -> Iterator[Finding]:
    """A package may have a library for each of several features. One note tells of all those that fare alike."""

    def kind(finding: Finding) -> object:
        is_for_feature = "file" in finding.facts and not {"feature", "only_for"}.isdisjoint(finding.facts)
        return (finding.facts["consumer"], finding.code, "cured" in finding.facts) if is_for_feature else id(finding)

    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(kind(finding), []).append(finding)
    for first, *others in groups.values():
        if not others:
            yield first
            continue
        alike, key = [first, *others], "only_for" if "cured" in first.facts else "feature"
        features, files = (listed(finding.facts[name] for finding in alike) for name in (key, "file"))
        if "cured" in first.facts:
            summary, fix = (
                f"Without cujitfix, {first.facts['consumer']} does not find {files}. cujitfix cures this.",
                first.fix,
            )
        else:
            added = ",".join(name for finding in alike for name in re.findall(r"--add ([\w.-]+)", finding.fix))
            summary = f"For {features}, {first.facts['consumer']} needs {files}, which are not on this machine."
            fix = f"Run `cujitfix fix --add {added}`, or add only those that you need."
        yield first._replace(summary=summary, fix=fix, facts={**first.facts, key: features})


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
    found += _merged([finding for supply in surveyed.plan.supplies for finding in supply.findings])
    return [*surveyed.settings.problems, *surveyed.inventory.problems, *advise(found, surveyed)]


def _actions(surveyed: Survey) -> list[dict[str, Any]]:
    plan = surveyed.plan
    owners = {id(action): supply.consumer for supply in plan.supplies for action in supply.actions}
    owners |= {id(bridge): bridge.consumer for bridge in plan.bridges}
    return [
        {
            "action": type(action).__name__.lower(),
            "consumer": owners[id(action)].name if id(action) in owners else None,
            "before": action.before,
            "what": str(action),
            "reason": action.reason,
        }
        for action in plan.actions
    ]


def build_report(surveyed: Survey, wishes: dict[str, Any]) -> dict[str, Any]:
    """`wishes` are what `fix` was asked for."""
    inventory, plan = surveyed.inventory, surveyed.plan
    default, driver = plan.toolchain, inventory.driver
    runtime = default.nvrtc and headers_for(inventory, default.nvrtc.version, default.nvrtc).get(RUNTIME)
    faults = _faults(surveyed)
    wants = Wants(surveyed, faults, wishes)
    findings = [
        *faults,
        *wants.findings,
        *checks.duplicate_packages(surveyed),
        *checks.unused_parts(surveyed),
        *checks.host_compiler(surveyed),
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
                "row": outcome.consumer.row,
                "modules": [
                    supply.need.before
                    for supply in plan.supplies
                    if not outcome.consumer.row and supply.consumer.name == outcome.consumer.name
                ],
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
        "actions": _actions(surveyed),
        "repair": wants.items,
        "forward_drivers": wants.drivers,
        "findings": [finding._asdict() for finding in sorted(distinct(findings), key=lambda f: f.severity != ERROR)],
    }
