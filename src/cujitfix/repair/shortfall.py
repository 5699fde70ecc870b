"""Works out the fewest wheels that give the resolver a sound plan, by asking it about wheels that are not here yet."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cujitfix.catalog import routes
from cujitfix.catalog.downloads import Download
from cujitfix.catalog.parts import BUILTINS, HEADERS, NVJITLINK, NVRTC, PARTS
from cujitfix.catalog.rows import PATHFINDER, Consumer
from cujitfix.findings import ERROR, NOTE, WARNING, Finding, distinct
from cujitfix.inventory import with_gpus, with_parts, without_parts
from cujitfix.inventory.model import Copy, Inventory
from cujitfix.releases import FIRST_WITH_LINKER, RELEASES, Version
from cujitfix.resolver import as_if_nothing_loaded, faults, resolve
from cujitfix.resolver.plan import Plan, Request
from cujitfix.resolver.supply.headers import headers_for
from cujitfix.resolver.survey import Survey

REPAIRABLE = frozenset(
    {
        "library-not-found",
        "builtins-not-found",
        "linker-older-than-code",
        "linker-too-old",
        "arch-unsupported",
        "ptx-too-new",
        "driver-too-old",
    }
)


def _identity(finding: Finding) -> tuple[object, ...]:
    """The same shortcoming, however it is worded for the copies in play."""
    facts = finding.facts
    about = facts.get("library") if finding.code == "library-not-found" else facts.get("arch")
    return finding.code, finding.consumer, about


class RepairStep(NamedTuple):
    download: Download
    causes: tuple[Finding, ...]  # what it clears

    def clears(self, finding: Finding) -> bool:
        foreign_input = "input" in finding.facts and not any(
            cause.facts.get("code") == finding.facts.get("code") for cause in self.causes
        )
        return not foreign_input and any(_identity(cause) == _identity(finding) for cause in self.causes)


class Repair(NamedTuple):
    steps: list[RepairStep]
    plan: Plan  # afterwards
    inventory: Inventory  # with the NVRTC and nvJitLink that it will hold


class _Trial(NamedTuple):
    burden: tuple[int, ...]
    downloads: list[Download]
    left: list[Finding]
    plan: Plan
    inventory: Inventory


def shortcomings(inventory: Inventory, plan: Plan, for_compile: bool = True) -> list[Finding]:
    """What fails for the consumers and for compile() and link(), and what would merely serve better.

    Without `for_compile`, an NVRTC that no package needs is not missed.
    """
    default = plan.toolchain
    found = list(plan.faults)
    users = [consumer for consumer in inventory.consumers if consumer.pair.needs_nvrtc]
    # Fetching a compiler for the old driver would leave the consumer, which is what the user runs, as broken as before.
    if default.fault and not any(fault.code == "driver-too-old" for fault in plan.faults if fault.consumer):
        if default.fault.code == "library-not-found" and not users and default.fault not in found:
            summary = f"{default.fault.summary} No installed package needs it, only cujitfix.compile()."
            found += [default.fault._replace(summary=summary, severity=NOTE)] if for_compile else []
        else:
            found.append(default.fault)
    if default.arch_fault:
        tolerated = users and all(consumer.pair.falls_back_to_ptx for consumer in users)
        found.append(default.arch_fault._replace(severity=WARNING) if tolerated else default.arch_fault)
    if default.link_fault:
        found.append(default.link_fault)
    if default.nvrtc and not default.nvjitlink and default.major >= FIRST_WITH_LINKER:
        missing = faults.linker_not_found(default.nvrtc.version.release, default.reasons)
        found.append(missing._replace(summary=missing.summary + " Only link() needs one.", severity=NOTE))
    if default.nvrtc and inventory.driver and default.nvrtc.version.release > inventory.driver.version:
        found.append(faults.ptx_too_new(default.nvrtc, inventory.driver))
    return distinct(found)


def _imagined(download: Download) -> Iterator[Copy]:
    for kind in (NVRTC, BUILTINS) if download.part == NVRTC else (NVJITLINK,):
        yield Copy(
            kind,
            Version((*download.version, 999)),
            f"{download.requirement}/{kind}",
            "store",
            ((routes.STORE, 0),),
            cuda=download.version.major,
        )


def _candidates(inventory: Inventory, request: Request) -> list[list[Download]]:
    """Single wheels, then pairs. In each, the release that suits this machine best comes first."""
    present = [copy.version.release for copy in inventory.of(NVRTC) if len(copy.version) > 1]
    built_for = [consumer.built_for for consumer in inventory.consumers if consumer.built_for]
    driver = inventory.driver.version if inventory.driver else max(RELEASES)
    # CUDA 11 lacks a linker to be missed, but it is no use to packages for later majors.
    in_use = [consumer.major for consumer in inventory.consumers if consumer.major and inventory.runs(consumer.major)]
    oldest = min(*in_use, FIRST_WITH_LINKER) if in_use and not (request.is_forced or request.arch) else 0
    releases = sorted(
        (release for release in {*RELEASES, *present} if inventory.runs(release.major) and release.major >= oldest),
        key=lambda release: (
            release not in built_for,
            release > driver,
            release not in present,
            [-part for part in release],
        ),
    )
    with_linker = [release for release in releases if release.major >= FIRST_WITH_LINKER]
    linkers = sorted(with_linker, key=lambda release: (release not in present, release > driver))
    return [
        *([Download(NVJITLINK, release)] for release in linkers),
        *([Download(NVRTC, release)] for release in releases),
        *([Download(NVRTC, release), Download(NVJITLINK, release)] for release in with_linker),
    ]


def _burden(findings: Sequence[Finding], plan: Plan) -> tuple[int, ...]:
    """Lower is better. The last part keeps CUDA 11, which has no linker to miss, from seeming the cheapest cure."""
    missing_compiler = sum(finding.facts.get("library") == NVRTC for finding in findings)
    by_severity = [sum(finding.severity == severity for finding in findings) for severity in (ERROR, WARNING, NOTE)]
    return by_severity[0], missing_compiler, *by_severity[1:], plan.toolchain.nvjitlink is None


def fetches_for_compile(inventory: Inventory) -> bool:
    """Whether plain `fix` gets an NVRTC that no package needs: only if compile() is all that it could be for."""
    may_compile = (consumer.pair.finds == PATHFINDER or consumer.pair.compiles for consumer in inventory.consumers)
    return all(may_compile) and not inventory.without_cuda


def _repair_pair(inventory: Inventory, request: Request, for_compile: bool) -> Repair:
    def trial(downloads: Sequence[Download]) -> _Trial:
        grown = inventory._replace(copies=(*inventory.copies, *(c for item in downloads for c in _imagined(item))))
        plan = resolve(grown._replace(needs=()), request)
        left = shortcomings(grown, plan, for_compile)
        return _Trial(_burden(left, plan), list(downloads), left, plan, grown)

    steps: list[RepairStep] = []
    now = trial([])
    while now.left:
        best = now
        for downloads in _candidates(inventory, request):
            best = min(best, trial([*now.downloads, *downloads]), key=lambda tried: tried.burden)
            if not any(best.burden):
                break
        cleared = tuple(finding for finding in now.left if _identity(finding) not in map(_identity, best.left))
        if not cleared:
            break
        steps += [RepairStep(download, cleared) for download in best.downloads[len(now.downloads) :]]
        now = best
    return Repair(steps, resolve(now.inventory, request), now.inventory)


def can_repair(surveyed: Survey) -> bool:
    return not surveyed.obstacle and all(problem.code != "store-unusable" for problem in surveyed.inventory.problems)


def plan_repair(surveyed: Survey, for_compile: bool = True) -> Repair:
    """For a fresh process on a machine with a GPU: what is loaded in this one does not count."""
    inventory = as_if_nothing_loaded(with_gpus(surveyed.inventory, exact=False))._replace(gpu_expected=True)
    if not can_repair(surveyed):
        return Repair([], surveyed.plan, inventory)
    repair = _repair_pair(inventory, surveyed.request, for_compile)
    needed = [supply for supply in repair.plan.supplies if not supply.need.feature]
    # The newest build of a library that is linked to nvJitLink needs the newest nvJitLink.
    linked = [
        Consumer(download.wheel).with_pair(linker_symbols=max(r for r in RELEASES if r.major == download.version.major))
        for supply in needed
        for download in supply.lacking
        if NVJITLINK in PARTS[download.part].links_to
        and download.version.major >= FIRST_WITH_LINKER
        and "*" in download.own
    ]
    if linked:
        repair = _repair_pair(
            inventory._replace(consumers=(*inventory.consumers, *linked)), surveyed.request, for_compile
        )
        needed = [supply for supply in repair.plan.supplies if not supply.need.feature]
    more = [RepairStep(download, supply.findings[-1:]) for supply in needed for download in supply.lacking]
    return repair._replace(steps=repair.steps + more)


def header_downloads(surveyed: Survey, release: Version) -> list[Download]:
    """The sets of CUDA's headers that are missing for this release."""
    here = headers_for(with_parts(without_parts(surveyed.inventory), surveyed.settings, HEADERS), release)
    return [Download(part, release) for part in HEADERS if part not in here]
