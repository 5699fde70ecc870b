"""Adds commands for this machine to findings' fixes."""

import re
from collections.abc import Sequence

from cujitfix.catalog.packages import Package
from cujitfix.catalog.parts import COMPAT, NVCC, NVRTC, NVVM, PAIR, PARTS, library_named
from cujitfix.findings import Finding
from cujitfix.inventory import with_gpus, with_parts
from cujitfix.inventory.model import Copy
from cujitfix.releases import Version
from cujitfix.repair.needs import REPAIRABLE, can_repair, fetches_for_compile, header_packages, plan_repair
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


def _for_need(finding: Finding, surveyed: Survey) -> Finding:
    """The resolver has said whether `fix` would meet a need. What else helps depends on the tools that are here."""
    from cujitfix.repair import conda, installer

    facts, fix = finding.facts, finding.fix
    if "`cujitfix fix" in fix and not can_repair(surveyed):
        fix = "cujitfix could fetch what is lacking, once its store can be used."
    if "conda" in facts and not conda.program():
        specs = Package(NVCC, Version.parse(facts["conda"]) or Version()).conda_set
        fix = f"{fix.partition('. ')[0]}, for nvcc {facts['conda']}. {conda.by_hand(specs)}"
    if "install" in facts:
        fix += install_line([Package(facts["install"][0], Version.parse(facts["install"][1]) or Version())], "Run")
    if "reinstall" in facts:
        command = installer.install_command([facts["reinstall"]], reinstall=True)
        fix = f"{fix} To end it for good:\n{command}".lstrip()
    return finding._replace(fix=fix)


def _with_forward_driver(finding: Finding, surveyed: Survey) -> Finding:
    from cujitfix.repair import conda, forward

    if not (surveyed.inventory.driver and surveyed.inventory.driver.path):
        return finding
    inventory = with_gpus(with_parts(surveyed.inventory, surveyed.settings, [COMPAT]), exact=False)
    if paths := forward.untried(inventory):
        way = f"Run {FIX_COMMAND} first: it tries the forward-compatibility driver {paths[0]}."
    elif inventory.of(COMPAT) or not forward.may_support(inventory.gpus or ()):
        return finding
    elif conda.program():
        way = f"Run {FIX_COMMAND} first: it fetches conda-forge's forward-compatibility driver, which suits this GPU."
    else:
        way = (
            f"This GPU can use a forward-compatibility driver: install NVIDIA's cuda-compat-{finding.facts['major']}-0 "
            "package, or micromamba, and then run cujitfix's `fix`."
        )
    return finding._replace(fix=f"{way} Otherwise: {finding.fix}")


def _is_of_need(finding: Finding) -> bool:
    return "consumer" in finding.facts and not {"part", "file"}.isdisjoint(finding.facts)


def _for_pair(findings: Sequence[Finding], surveyed: Survey) -> list[Finding]:
    # A caller's own request is news to the command, which must then be told the release.
    explicit = surveyed.request != request_of(surveyed.settings)
    consumers = () if explicit else surveyed.inventory.consumers
    repair = plan_repair(surveyed._replace(inventory=surveyed.inventory._replace(consumers=consumers, needs=())))
    advised = []
    for finding in findings:
        if not _is_of_need(finding) and (
            packages := [fetch.package for fetch in repair.fetches if fetch.clears(finding)]
        ):
            names = " and ".join(package.requirement for package in packages)
            lasting = f" {finding.facts['lasting_fix']}" if "lasting_fix" in finding.facts else ""
            is_plain = (
                fetches_for_compile(surveyed.inventory)
                or finding.facts.get("library") != NVRTC
                or "consumer" in finding.facts
            )
            command = (
                f"`cujitfix fix --cuda {packages[0].version}`"
                if explicit
                else FIX_COMMAND
                if is_plain
                else "`cujitfix fix --add nvrtc`"
            )
            fix = f"Run {command}. It puts {names} in cujitfix's own store, and changes none of your packages."
            finding = finding._replace(
                fix=fix + lasting + install_line(packages, "Or", finding.code == "builtins-not-found")
            )
        elif finding.code == "driver-too-old" and "consumer" in finding.facts and can_repair(surveyed):
            finding = _with_forward_driver(finding, surveyed)
        advised.append(finding)
    return advised


def advise(findings: Sequence[Finding], surveyed: Survey) -> list[Finding]:
    """Offer `cujitfix fix` for exactly those findings that it would clear."""
    advised = [_for_need(finding, surveyed) if _is_of_need(finding) else finding for finding in findings]
    if HAS_CUDA and any(finding.code in REPAIRABLE and not _is_of_need(finding) for finding in advised):
        return _for_pair(advised, surveyed)
    return advised


def _library_of_header(header: str) -> str | None:
    libraries = (part for part in PARTS.values() if part.numbers)
    return next((part.name for part in libraries if part.companions and header.startswith(part.companions)), None)


def missing_headers(finding: Finding, nvrtc: Copy, surveyed: Survey) -> Finding:
    """For a compile that lacked a CUDA header. Leaves word for `cujitfix fix` that this environment wants them."""
    from cujitfix.resolver.toolkits import toolkit_of
    from cujitfix.store.writing import want_headers

    release = nvrtc.version.release
    header = finding.facts.get("header", "")
    summary = f"The CUDA header {header} was not found among those of {nvrtc.title}'s release."
    packages = header_packages(surveyed, release)
    if library := _library_of_header(header):
        fix = f"Run `cujitfix fix --add {library}`, or pass its folder in include_dirs."
        is_here = library in toolkit_of(with_parts(surveyed.inventory, surveyed.settings, [library]), release)
        return finding._replace(
            summary=summary, fix="Check its name, and pass its folder in include_dirs." if is_here else fix
        )
    if not packages:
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


def _addition_for(finding: Finding) -> str | None:
    """What `fix --add` must be told, for the part that a log says is missing."""
    facts = finding.facts
    if finding.code == "library-not-found":
        file = facts.get("file", "").replace("\\", "/").rpartition("/")[2]
        if library := library_named(file):
            return None if library[0].name in PAIR else library[1]
        stem = re.sub(r"^(lib|-l)|(\.so.*|64_.*|\.dll)$", "", file.lower())
        rows = PARTS[stem].numbers if stem in PARTS else None
        known = {number.replace(".", "") for row in (rows or {}).values() for number in row}
        # The log may be from the other system. Any other number is of a CUDA that has no wheels.
        number = re.search(r"(?:\.so\.|64_)([\d.]*\d)", file)
        return stem if known and (not number or number[1].replace(".", "") in known) else None
    if finding.code == "header-not-found":
        return _library_of_header(facts.get("header", "")) or "headers"
    return {"nvvm-not-found": NVVM, "offline-compiler": facts.get("program")}.get(finding.code)


def with_commands(findings: Sequence[Finding]) -> list[Finding]:
    """For findings from a log, which may come from another machine: only what the text itself names."""
    advised = []
    for finding in findings:
        if package := _package_in_log(finding):
            finding = finding._replace(fix=finding.fix + install_line([package], "If none is installed"))
        elif "consumer" not in finding.facts and (added := _addition_for(finding)):
            fix = f"{finding.fix} If it still fails, run `cujitfix fix --add {added}`."
            if added == NVCC:
                fix += " A package that cujitfix does not know then needs CUDA_HOME set to what `cujitfix home` prints."
            finding = finding._replace(fix=fix)
        elif finding.code == "duplicate-packages" and "packages" in finding.facts:
            finding = finding._replace(fix=reinstall_one(finding.facts["packages"].split(", "), None))
        advised.append(finding)
    return advised


def reinstall_one(names: Sequence[str], keep: str | None) -> str:
    from cujitfix.repair import installer

    again = installer.command("install", [keep]) if keep else "install the one for your CUDA major."
    return f"{installer.command('uninstall', names)}\nThen: {again}"
