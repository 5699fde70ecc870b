"""A log says only that no GPU could be used. This machine may show why."""

from cujitfix.findings import NOTE, Finding
from cujitfix.inventory.hardware import look_at_hardware
from cujitfix.remedies import DRIVER, InstallSystemPackage
from cujitfix.repair.advice import finished
from cujitfix.resolver.hidden_gpu import HIDDEN, first_broken_link, lacks_card
from cujitfix.system import HAS_CUDA


def _is_about_no_gpu(finding: Finding) -> bool:
    lacks_driver = any(isinstance(each, InstallSystemPackage) and each.what == DRIVER for each in finding.remedies)
    return finding.code == HIDDEN or lacks_driver


def with_this_machine(findings: list[Finding], is_from_here: bool = False) -> list[Finding]:
    """A log may be from another machine, so that this one has no card tells nothing, unless it `is_from_here`."""
    if not HAS_CUDA or not any(map(_is_about_no_gpu, findings[:1])):
        return findings
    hardware = look_at_hardware()
    if cause := first_broken_link(hardware):
        cause = cause if is_from_here else cause._replace(summary=f"On this machine: {cause.summary}")
    elif is_from_here and lacks_card(hardware):
        cause = Finding(HIDDEN, "This machine has no NVIDIA GPU.", facts={"link": "card"}, severity=NOTE)
    return [finished(cause), *findings[1:]] if cause else findings
