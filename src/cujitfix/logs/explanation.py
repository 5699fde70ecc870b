"""Finds the cause of a log or an exception."""

import io
import re
from collections.abc import Iterable, Iterator

from cujitfix.activation import mathdx_log
from cujitfix.catalog.parts import BUILTINS, GROUPS, PARTS, library_named
from cujitfix.errors import ArgumentError, CujitError
from cujitfix.findings import ERROR, Finding
from cujitfix.inventory import take_inventory, with_parts
from cujitfix.logs import cleaning
from cujitfix.logs.causes import finding_for
from cujitfix.logs.ending import is_symptom, last_failures
from cujitfix.logs.guessing import guess
from cujitfix.logs.matching import Match, Matches, match
from cujitfix.logs.suggestions import with_suggestions
from cujitfix.logs.this_machine import with_this_machine
from cujitfix.logs.two_builds import with_fulfilled_warning
from cujitfix.remedies import MAY_CURE, Activate, ByHand, Examine, Fetch, Remedy, UseBuild
from cujitfix.repair.additions import downloads_for
from cujitfix.repair.advice import advise, finished
from cujitfix.resolver.survey import Survey

# What else these go with is merely their effect.
_EFFECTS = {
    "driver-stub": {"driver-too-old"},
    "ptx-too-new": {"offline-compiler"},
    "undefined-symbol": {"no-kernel-image"},
}
_MATHDX_ENTRY = re.compile(r"^\[[^\]\n]*\]\[libmathdx\]\[\d+\]\[Error\]\[\w+\] (.*)", re.MULTILINE)
_MAX_CHAIN = 50
_OF_A_WRONG_COPY = {
    "linker-too-old",
    "linker-older-than-code",
    "arch-unsupported",
    "header-mismatch",
    "ptx-too-new",
    "invalid-option",
}


def _ranked(matches: list[Match], ends_otherwise: bool) -> list[Finding]:
    found = [(item.signature, finding) for item in matches if (finding := finding_for(item))]
    errors = [finding for signature, finding in found if finding.severity == ERROR and not signature.generic]
    codes = {finding.code for _, finding in found if finding.severity == ERROR}
    # A mere symptom, which only suggests its cause, does not outweigh a warning that states one.
    stated = any(finding.severity == ERROR and (finding.certain or not row.generic) for row, finding in found)
    effects = {effect for finding in errors if finding.certain for effect in _EFFECTS.get(finding.code, ())}
    kept: dict[str, Finding] = {}
    for signature, finding in sorted(found, key=lambda pair: (pair[1].severity != ERROR, not pair[1].certain)):
        if finding.severity != ERROR and (stated or (codes and not finding.certain) or ends_otherwise):
            continue  # a warning that is only nearby
        if signature.generic and (
            any(error.certain for error in errors) or (finding.code == "source-error" and "mathdx-failed" in codes)
        ):
            continue
        if finding.code not in effects:
            kept.setdefault(
                finding.code, finding._replace(certain=finding.certain and not (signature.generic and errors))
            )
    order = list(dict.fromkeys(signature.code for signature, _ in sorted(found, key=lambda pair: pair[0].generic)))
    return sorted(kept.values(), key=lambda finding: (not finding.certain, order.index(finding.code)))


def _of_routine_warnings(matches: Matches) -> list[Finding]:
    """Working installs print these too, so beside a failure they are at best a guess."""
    findings = _ranked(matches.found, matches.ends_otherwise)
    if not findings or not (failures := last_failures(matches.end)):
        return findings
    return [finding._replace(certain=False) for finding in findings] if any(map(is_symptom, failures)) else []


def recognise(pieces: Iterable[str], guessing: bool = True) -> list[Finding]:
    """The findings in a stream of text, most likely first. Without `guessing`, only what signatures know well."""
    matches = with_fulfilled_warning(match(pieces))
    notable = [item for item in matches.found if not item.routine]
    plain = [item for item in notable if not item.signature.faint]
    findings = _ranked(plain, matches.ends_otherwise)
    # A signature knows better than a clue, unless all that it saw is a warning or a failed compile.
    if not guessing or any(
        item.certain or (item.severity == ERROR and item.code != "source-error") for item in findings
    ):
        return findings
    clues = guess(matches)
    with_clues = plain + [item for item in clues if not item.routine]
    with_clues.sort(key=lambda item: item.signature.code == "source-error")
    if findings := _ranked(with_clues, matches.ends_otherwise) or _ranked(notable, matches.ends_otherwise):
        return findings
    return _of_routine_warnings(matches._replace(found=matches.found + clues))


def _chain(error: BaseException) -> list[BaseException]:
    """The exception with its causes and members, the earliest first."""
    pending = [error]
    seen: list[BaseException] = []
    while pending and len(seen) < _MAX_CHAIN:
        current = pending.pop()
        if not any(current is other for other in seen):
            seen.append(current)
            members = getattr(current, "exceptions", ())
            linked = (current.__cause__, current.__context__, *(members if isinstance(members, tuple) else ()))
            pending += [other for other in linked if isinstance(other, BaseException)]
    return seen[::-1]


def _texts(errors: Iterable[BaseException]) -> Iterator[str]:
    for error in errors:
        try:
            text = str(error)
        except Exception:
            text = ""
        yield f"{type(error).__name__}: {text}\n"
        yield from (f"{note}\n" for note in getattr(error, "__notes__", ()))
        if isinstance(output := getattr(error, "stderr", None), str | bytes):  # of a failed child process
            yield output if isinstance(output, str) else output.decode("utf-8", "replace")


def _last_mathdx_failure(log: str) -> str:
    """Each failure ends with a run of "ERROR at" entries, and earlier ones may have been caught."""
    start, in_trace = 0, False
    for entry in _MATHDX_ENTRY.finditer(log):
        is_trace = entry[1].startswith("ERROR at")
        start = entry.start() if in_trace and not is_trace else start
        in_trace = is_trace
    return log[start:]


def with_mathdx_reason(findings: list[Finding], log: str) -> list[Finding]:
    """Replace `mathdx-failed` with what libmathdx's own log says."""
    failure = _last_mathdx_failure(log)
    if not findings or findings[0].code != "mathdx-failed" or not (entry := _MATHDX_ENTRY.search(failure)):
        return findings
    if shortage := [finding for finding in recognise([failure]) if finding.code == "shared-memory"]:
        return shortage
    detail = re.search(r"error: (.{1,400})", failure)
    reason = (detail[1] if detail else entry[0].rpartition("][")[2].replace("] ", ": ", 1)).strip()
    summary = f"libmathdx failed to build a tile operation. Its log says: {reason}"
    fix = "Check that this Warp supports the operation, its types and the GPU. LIBMATHDX_LOG_LEVEL=1 prints the log."
    return [Finding("mathdx-failed", summary, fix, {"reason": reason})]


def _of_exception(error: BaseException) -> list[Finding]:
    findings = recognise(_texts(_chain(error)))
    return with_mathdx_reason(findings, mathdx_log.read()) if findings else []


def explain_text(text: str) -> list[Finding]:
    """From the text alone."""
    return with_suggestions(recognise([text]))


def explain(text_or_exception: str | bytes | BaseException) -> list[Finding]:
    """The causes of an error message, a log or an exception, most likely first. Empty if none is recognised."""
    subject = text_or_exception
    if isinstance(subject, BaseException):
        ours = next((error for error in reversed(_chain(subject)) if isinstance(error, CujitError)), None)
        return list(ours.findings) if ours else with_this_machine(with_suggestions(_of_exception(subject)))
    if isinstance(subject, bytes | bytearray):
        return with_this_machine(with_suggestions(recognise(cleaning.decode(io.BytesIO(subject)))))
    if isinstance(subject, str):
        return with_this_machine(explain_text(subject))
    raise ArgumentError(
        [Finding("invalid-option", f"explain takes text or an exception, not {type(subject).__name__}.", "", {})]
    )


def _own_doing(findings: list[Finding], surveyed: Survey) -> Iterator[Finding]:
    """If a better copy has come into reach since the preload, the preload stands in its way."""
    if not surveyed.plan.preloads or _OF_A_WRONG_COPY.isdisjoint(finding.code for finding in findings):
        return
    known = {copy.path for copy in surveyed.inventory.copies}
    for copy in take_inventory(surveyed.settings).copies:
        for ours in surveyed.plan.preloads if copy.path not in known and not copy.defect else ():
            if (
                (ours.kind, ours.cuda) == (copy.kind, copy.cuda)
                and copy.kind != BUILTINS
                and ours.version != copy.version
            ):
                yield Finding(
                    "already-loaded",
                    f"cujitfix's own preload may have caused this. It loaded {ours} before {copy} came into reach.",
                    "Import cujitfix after changing sys.path, or name that folder in PYTHONPATH. "
                    "CUJITFIX_DISABLE=1 runs the program without cujitfix.",
                    {"loaded": [ours.path], "effect": findings[0].code},
                )
                return


def _may_be_about(fault: Finding, file: str) -> bool:
    """Whether a known fault can be the one behind a message that names this file, or none."""
    if not file or fault.code != "library-not-found":
        return True
    library = library_named(file)
    return bool(
        library and (library[0].name == fault.facts.get("library") or library[1] in fault.facts.get("files", ()))
    )


def after_activation(finding: Finding, *instead: Remedy) -> Finding:
    """For a failure under cujitfix, which the advice to use cujitfix cannot help."""
    if not any(isinstance(each, Activate) and each.prospect == MAY_CURE for each in finding.remedies):
        return finding
    return finding.with_remedies(
        *instead, *(each for each in finding.remedies if not isinstance(each, Activate | Examine))
    )


def _without_futile_fetch(finding: Finding, surveyed: Survey) -> Finding:
    """`fix --add` helps only if it would fetch something, or have a library loaded that is not loaded now."""

    def would_help(name: str) -> bool:
        if name not in (*PARTS, *GROUPS):
            return name not in surveyed.inventory.holdings.added
        inventory = with_parts(surveyed.inventory, surveyed.settings, PARTS)
        return bool(downloads_for(inventory, surveyed.plan, name))

    kept = [each for each in finding.remedies if not isinstance(each, Fetch) or any(map(would_help, each.add))]
    return finding.with_remedies(*kept)


def for_cured_process(findings: list[Finding], surveyed: Survey | None) -> list[Finding]:
    """For a failure under cujitfix: the plan may know the very cause, and advice to import cujitfix is no use."""
    # A fault of an optional feature gives way to one that stops the whole package.
    faults = sorted(surveyed.plan.faults, key=lambda fault: fault.severity == ERROR) if surveyed else []
    files = {finding.code: finding.file for finding in findings}
    known = {
        fault.facts.get("effect", fault.code): fault._replace(severity=ERROR)
        for fault in faults
        if _may_be_about(fault, files.get(fault.code, ""))
    }
    exact = advise([known[finding.code] for finding in findings if finding.code in known], surveyed) if surveyed else []
    instead: list[Remedy] = [ByHand("cujitfix was active and could not cure this."), Examine("says what is missing")]
    if surveyed is None:  # under `cujitfix run`, it activates only for a package that it knows
        instead = [instead[1], ByHand("If nothing is, put `import cujitfix` first in the program.")]
    rest = with_suggestions([finding for finding in findings if finding.code not in known])
    rest = [_without_futile_fetch(finding, surveyed) for finding in rest] if surveyed else rest
    return [
        *(_own_doing(findings, surveyed) if surveyed else ()),
        *exact,
        *(finished(after_activation(finding, *instead)) for finding in rest),
    ]


def explain_build(output: str) -> list[Finding]:
    """For a failure under `cujitfix build`, which the advice to use cujitfix cannot help."""
    findings = []
    for finding in recognise([output]):
        remedies = [each for each in finding.remedies if not isinstance(each, Activate | UseBuild)]
        if len(remedies) < len(finding.remedies):
            remedies.append(
                ByHand("The build may ignore the variables that `cujitfix env` prints. See its own settings.")
            )
        findings += [finished(finding.with_remedies(*remedies))] if finding.code != "source-error" else []
    return findings


def explain_uncaught(error: BaseException, surveyed: Survey | None) -> list[Finding]:
    """Nothing for our own errors, which explain themselves, nor for a compiler's message that needs no help."""
    if any(isinstance(link, CujitError) for link in _chain(error)):
        return []
    helpful = [item for item in _of_exception(error) if item.code != "source-error" or "feature" in item.facts]
    return with_this_machine(for_cured_process(helpful, surveyed), is_from_here=True)
