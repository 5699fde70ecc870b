"""How importing speaks: by a warning, or under CUJITFIX_STRICT by an error."""

import sys

from cujitfix.findings import Finding, printable


def say(text: str) -> None:
    try:
        sys.stderr.write(f"cujitfix: {printable(text)}\n")
    except (AttributeError, OSError, ValueError):
        pass  # no usable standard error, as under pythonw


def stood_aside(error: Exception) -> Finding:
    summary = f"cujitfix could not finish its work, and has stood aside: {error!r}."
    return Finding("internal-error", summary, "Report this with the output of `cujitfix doctor`.", {})


def complain(findings: list[Finding], strict: bool) -> None:
    import warnings

    from cujitfix.errors import CujitWarning, ToolchainError
    from cujitfix.repair.advice import finished

    findings = list(map(finished, findings))
    if strict:
        raise ToolchainError(findings)
    text = "\n".join(map(str, findings))
    try:
        warnings.warn(text, CujitWarning, stacklevel=4)
    except CujitWarning:  # warnings are errors here, but importing never raises
        say(text)
