"""Adds commands for this machine to findings' fixes."""

import re
from collections.abc import Sequence

from cujitfix.catalog.packages import Package
from cujitfix.findings import Finding
from cujitfix.inventory.model import Copy
from cujitfix.releases import Version
from cujitfix.repair.needs import REPAIRABLE, header_packages, plan_repair
from cujitfix.resolver.survey import Survey, request_of
from cujitfix.system import HAS_CUDA

FIX_COMMAND = "`cujitfix fix`"


def install_line(packages: Sequence[Package], lead: str, reinstall: bool = False) -> str:
    """A line with the install command, or the reason why there is none."""
    from cujitfix.repair import installer

    try:
        requirements = [installer.within_pins(package) for package in packages]
    except ImportError:  # run from another environment, where the pins cannot be checked
        return ""
    except installer.Pinned as owner:
        return f"\nDo not install it by hand: {owner} pins another version."
    return f"\n{lead}: {installer.install_command(requirements, reinstall)}"


def advise(findings: Sequence[Finding], surveyed: Survey) -> list[Finding]:
    """Offer `cujitfix fix` for exactly those findings that it would clear."""
    if not HAS_CUDA or not any(finding.code in REPAIRABLE for finding in findings):
        return list(findings)
    # A caller's own request is news to the command, which must then be told the release.
    explicit = surveyed.request != request_of(surveyed.settings)
    repair = plan_repair(
        surveyed._replace(inventory=surveyed.inventory._replace(consumers=())) if explicit else surveyed
    )
    advised = []
    for finding in findings:
        if packages := [fetch.package for fetch in repair.fetches if fetch.clears(finding)]:
            names = " and ".join(package.requirement for package in packages)
            lasting = f" {finding.facts['lasting_fix']}" if "lasting_fix" in finding.facts else ""
            command = f"`cujitfix fix --cuda {packages[0].version}`" if explicit else FIX_COMMAND
            fix = f"Run {command}. It puts {names} in cujitfix's own store, and changes none of your packages."
            finding = finding._replace(
                fix=fix + lasting + install_line(packages, "Or", finding.code == "builtins-not-found")
            )
        advised.append(finding)
    return advised


def missing_headers(finding: Finding, nvrtc: Copy, surveyed: Survey) -> Finding:
    """For a compile that lacked a CUDA header. Leaves word for `cujitfix fix` that this environment wants them."""
    from cujitfix.store.writing import want_headers

    release = nvrtc.version.release
    header = finding.facts.get("header", "")
    summary = f"The CUDA header {header} was not found among those of {nvrtc.title}'s release."
    packages = header_packages(surveyed, release)
    if not packages or header.lower().startswith(("curand", "cublas", "cusparse", "cufft", "cudnn")):
        return finding._replace(summary=summary, fix="Check its name, and pass its folder in include_dirs.")
    command = FIX_COMMAND if want_headers(release) else "`cujitfix fix --headers`"
    fix = f"Run {command}. It puts the headers of CUDA {release} in cujitfix's own store."
    return finding._replace(summary=summary, fix=fix + install_line(packages, "Or"))


def _package_in_log(finding: Finding) -> Package | None:
    if finding.code == "linker-too-old" and (needed := Version.parse(finding.facts.get("needed", ""))):
        return Package("nvjitlink", needed, or_later=True)
    name = re.match(
        r"(?:lib)?(nvrtc|nvjitlink)(-builtins)?(?:\.so\.|64_|_)(\d\d)\.?(\d)?", finding.facts.get("file", "").lower()
    )
    if name is None:
        return None
    return Package(name[1], Version((int(name[3]), int(name[4])) if name[2] and name[4] else (int(name[3]),)))


def with_commands(findings: Sequence[Finding]) -> list[Finding]:
    """For findings from a log, which may come from another machine: only what the text itself names."""
    advised = []
    for finding in findings:
        if package := _package_in_log(finding):
            finding = finding._replace(fix=finding.fix + install_line([package], "If none is installed"))
        elif finding.code == "duplicate-packages" and "packages" in finding.facts:
            finding = finding._replace(fix=reinstall_one(finding.facts["packages"].split(", "), None))
        advised.append(finding)
    return advised


def reinstall_one(names: Sequence[str], keep: str | None) -> str:
    from cujitfix.repair import installer

    again = installer.command("install", [keep]) if keep else "install the one for your CUDA major."
    return f"{installer.command('uninstall', names)}\nThen: {again}"
