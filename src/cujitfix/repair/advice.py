"""Gives the resolver's findings the remedies that this machine allows, and words them."""

from collections.abc import Sequence

from cujitfix.catalog.downloads import as_change
from cujitfix.catalog.parts import COMPAT, NVRTC, library_of_header
from cujitfix.findings import Finding
from cujitfix.inventory import with_gpus, with_parts
from cujitfix.inventory.model import Copy
from cujitfix.releases import Version
from cujitfix.remedies import ByHand, ChangePackages, Fetch, Remedy, TryForwardDriver
from cujitfix.repair import forward
from cujitfix.repair.requirements import within_requirements
from cujitfix.repair.shortfall import REPAIRABLE, Repair, can_repair, fetches_for_compile, header_downloads, plan_repair
from cujitfix.repair.wording import worded
from cujitfix.resolver.supply.toolkits import toolkit_of
from cujitfix.resolver.survey import Survey, request_of
from cujitfix.system import HAS_CUDA


def finished(finding: Finding) -> Finding:
    """As a user may see it: no remedy goes against an installed package, and all are worded."""
    remedies = [within_requirements(each) if isinstance(each, ChangePackages) else each for each in finding.remedies]
    return worded(finding.with_remedies(*remedies)) if remedies else finding


def _forward_driver(finding: Finding, surveyed: Survey) -> list[Remedy]:
    if not (surveyed.inventory.driver and surveyed.inventory.driver.path):
        return []
    inventory = with_gpus(with_parts(surveyed.inventory, surveyed.settings, [COMPAT]), exact=False)
    if paths := forward.untried(inventory):
        return [TryForwardDriver(finding.facts["major"], paths[0])]
    may_fetch = not inventory.of(COMPAT) and forward.may_support(inventory.gpus or ())
    may_fetch = may_fetch and forward.download_for(Version((finding.facts["major"], 0))) is not None
    return [TryForwardDriver(finding.facts["major"])] if may_fetch else []


def _is_callers_own(surveyed: Survey) -> bool:
    """Such a request is news to the command, which must then be told the release."""
    return surveyed.request != request_of(surveyed.settings)


def _for_pair(finding: Finding, repair: Repair, surveyed: Survey) -> Finding:
    lasting = [
        ByHand(consumer.pair.lasting_fix)
        for consumer in surveyed.inventory.consumers
        if consumer.name == finding.consumer and consumer.pair.lasting_fix and finding.code == "linker-older-than-code"
    ]
    if downloads := [step.download for step in repair.steps if step.clears(finding)]:
        fetch = Fetch(what=" and ".join(download.requirement for download in downloads))
        if _is_callers_own(surveyed):
            fetch = fetch._replace(cuda=str(downloads[0].version))
        elif finding.facts.get("library") == NVRTC and not (
            finding.consumer or fetches_for_compile(surveyed.inventory)
        ):
            fetch = fetch._replace(add=(NVRTC,))
        by_force = finding.code == "builtins-not-found"
        return finding.with_remedies(fetch, *lasting, as_change(downloads, purpose="Or", by_force=by_force))
    if finding.code == "driver-too-old" and finding.consumer and can_repair(surveyed):
        return finding.with_remedies(*_forward_driver(finding, surveyed), *finding.all_remedies)
    return finding.with_remedies(*finding.all_remedies, *lasting)


def _is_about_pair(finding: Finding) -> bool:
    """The resolver gives remedies for all else. For the pair, they take a search."""
    return HAS_CUDA and finding.code in REPAIRABLE and not finding.remedies


def advise(findings: Sequence[Finding], surveyed: Survey) -> list[Finding]:
    """Offer `cujitfix fix` for exactly those findings that it would clear."""
    if any(map(_is_about_pair, findings)):
        consumers = () if _is_callers_own(surveyed) else surveyed.inventory.consumers
        repair = plan_repair(surveyed._replace(inventory=surveyed.inventory._replace(consumers=consumers, needs=())))
        findings = [_for_pair(each, repair, surveyed) if _is_about_pair(each) else each for each in findings]
    if not can_repair(surveyed):
        later = ByHand("cujitfix could fetch what is lacking, once its store can be used.")
        findings = [
            finding._replace(remedies=tuple(later if isinstance(each, Fetch) else each for each in finding.remedies))
            for finding in findings
        ]
    return list(map(finished, findings))


def missing_headers(finding: Finding, nvrtc: Copy, surveyed: Survey) -> Finding:
    """For a compile that lacked a CUDA header. Leaves word for `cujitfix fix` that this environment wants them."""
    from cujitfix.store.writing import want_headers

    release, header = nvrtc.version.release, finding.facts.get("header", "")
    finding = finding._replace(
        summary=f"The CUDA header {header} was not found among those of {nvrtc.title}'s release."
    )
    if library := library_of_header(header):
        if library not in toolkit_of(with_parts(surveyed.inventory, surveyed.settings, [library]), release):
            return finding.with_remedies(Fetch(add=(library,)), ByHand("Or pass its folder in include_dirs."))
    elif downloads := header_downloads(surveyed, release):
        fetch = Fetch(headers=not want_headers(release), what=f"the headers of CUDA {release}")
        return finding.with_remedies(fetch, as_change(downloads, purpose="Or"))
    return finding.with_remedies(ByHand("Check its name, and pass its folder in include_dirs."))
