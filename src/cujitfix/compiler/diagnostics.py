"""Parses the logs of NVRTC and of the ptxas inside it."""

import re

from cujitfix.errors import Diagnostic

_SEVERITY = r"(?P<severity>(?:catastrophic |internal |command-line )?error|warning|remark|note|fatal)"
_MESSAGE = r"(?: #[\w-]{1,12})? {0,9}: ?(?P<message>.*)"
_FORMS = (
    re.compile(rf"(?P<file>\S.{{0,4096}}?)\((?P<line>\d{{1,9}})\): {_SEVERITY}{_MESSAGE}"),
    re.compile(
        rf"(?:nvrtc: |ptxas (?:.{{0,200}}?; )?|At end of source: |@E@|.*?: link error: )?(?i:{_SEVERITY}){_MESSAGE}"
    ),
)


def parse_diagnostics(log: str) -> list[Diagnostic]:
    """Indented lines, such as the source line and its caret, belong to the message before them."""
    found: list[tuple[dict[str, str], list[str]]] = []
    open_context: list[str] = []
    for line in log.splitlines():
        if line.startswith((" ", "\t")):
            open_context.append(line)
            continue
        open_context = []
        if match := next(filter(None, (form.match(line) for form in _FORMS)), None):
            found.append((match.groupdict(), open_context))
    return [
        Diagnostic(
            parts.get("file"),
            int(parts["line"]) if "line" in parts else None,
            parts["severity"].lower().split()[-1].replace("fatal", "error"),
            parts["message"],
            "\n".join(context),
        )
        for parts, context in found
        if not parts["message"].startswith("The warnings can be suppressed")
    ]
