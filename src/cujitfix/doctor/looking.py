"""Gathers what the plan and the thorough checks say of this machine."""

import platform
import sys
from collections.abc import Iterator

from cujitfix.catalog.parts import BUILTINS, NVVM, RUNTIME
from cujitfix.doctor import checks
from cujitfix.doctor.report import Gets, Installed, Look, PlannedAction
from cujitfix.findings import ERROR, Finding, distinct, listed
from cujitfix.inventory.driver import open_driver
from cujitfix.remedies import ByHand, Fetch
from cujitfix.repair.advice import advise
from cujitfix.repair.shortfall import shortcomings
from cujitfix.repair.wants import Wants, Wishes
from cujitfix.resolver import reasons, unaided
from cujitfix.resolver.faults import HAS_IT
from cujitfix.resolver.misfits import faults_of_builds
from cujitfix.resolver.plan import Plan
from cujitfix.resolver.supply.headers import headers_for
from cujitfix.resolver.survey import Survey

NO_GPU = "no GPU is visible"


def _as_one(alike: list[Finding]) -> Finding:
    first, files = alike[0], listed(finding.file for finding in alike)
    if first.is_cured:
        summary = f"Without cujitfix, {first.consumer} does not find {files}.{HAS_IT}"
        return first._replace(summary=summary).with_facts(only_for=listed(each.facts["only_for"] for each in alike))
    features = listed(finding.feature for finding in alike)
    added = [name for finding in alike for each in finding.remedies if isinstance(each, Fetch) for name in each.add]
    first = first._replace(summary=f"For {features}, {first.consumer} needs {files}, which are not on this machine.")
    return first.with_facts(feature=features).with_remedies(
        Fetch(add=tuple(added)), ByHand("Or add only those that you need.")
    )


def _merged(findings: list[Finding]) -> Iterator[Finding]:
    """A package may have a library for each of several features. One note tells of all those that fare alike."""
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        is_for_feature = finding.file and (finding.feature or "only_for" in finding.facts)
        kind = (finding.consumer, finding.code, finding.is_cured) if is_for_feature else id(finding)
        groups.setdefault(kind, []).append(finding)
    return (_as_one(alike) if len(alike) > 1 else alike[0] for alike in groups.values())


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


def _actions(plan: Plan) -> Iterator[PlannedAction]:
    owners = {id(action): supply.consumer.name for supply in plan.supplies for action in supply.actions}
    owners |= {id(bridge): bridge.consumer.name for bridge in plan.bridges}
    for action in plan.actions:
        yield PlannedAction(
            type(action).__name__.lower(), owners.get(id(action)), action.before, str(action), action.reason
        )


def _installed(surveyed: Survey) -> Iterator[Installed]:
    examined = {each.distribution.name: each for each in surveyed.inventory.examined}
    for outcome in surveyed.plan.outcomes:
        consumer = outcome.consumer
        supplies = [] if consumer.row.name else surveyed.plan.supplies
        yield Installed(
            consumer,
            unaided=Gets(*unaided.pair_of(surveyed.inventory, outcome)),
            under_cujitfix=Gets(outcome.nvrtc, outcome.nvjitlink),
            modules=tuple(
                each.need.before for each in supplies if each.consumer.name == consumer.name and each.need.before
            ),
            examined=examined.get(consumer.distribution.name),
            is_dependency=consumer.distribution.name in surveyed.inventory.dependencies,
        )


def _why_no_gpu(surveyed: Survey) -> str:
    if surveyed.settings.driver or surveyed.settings.arch:
        return f"CUJITFIX_{'DRIVER' if surveyed.settings.driver else 'ARCH'} describes another machine"
    if not surveyed.inventory.driver:
        return "there is no driver"
    if not surveyed.inventory.gpus:
        return NO_GPU
    return "" if hasattr(open_driver(), "cuLaunchKernel") else "the driver cannot run kernels"


def look_at(surveyed: Survey, wishes: Wishes) -> Look:
    inventory, plan = surveyed.inventory, surveyed.plan
    nvrtc = plan.toolchain.nvrtc
    faults = _faults(surveyed)
    wants = Wants(surveyed, faults, wishes)
    findings = [
        *faults_of_builds(inventory),
        *faults,
        *wants.findings,
        *checks.duplicate_packages(surveyed),
        *checks.unused_parts(surveyed),
        *checks.host_compiler(surveyed),
        *checks.cxx_library(surveyed),
        *checks.cures(surveyed),
        *checks.driver_notes(inventory),
    ]
    others = [
        (copy, f"the file {copy.defect}" if copy.defect else "")
        for kind in (BUILTINS, NVVM)
        for copy in inventory.of(kind)
    ]
    return Look(
        python_version=platform.python_version(),
        prefix=sys.prefix,
        platform=f"{sys.platform} {platform.machine()}",
        driver=inventory.driver,
        gpus=inventory.gpus or (),
        no_gpu=_why_no_gpu(surveyed),
        libraries=(*reasons(inventory, plan), *others),
        toolchain=Gets(nvrtc, plan.toolchain.nvjitlink),
        headers=nvrtc and headers_for(inventory, nvrtc.version, nvrtc).get(RUNTIME),
        installed=tuple(_installed(surveyed)),
        without_cuda=inventory.without_cuda,
        actions=tuple(_actions(plan)),
        added=inventory.holdings.added,
        wants=tuple(wants.items),
        forward_drivers=tuple(wants.drivers),
        findings=tuple(sorted(distinct(findings), key=lambda finding: finding.severity != ERROR)),
    )
