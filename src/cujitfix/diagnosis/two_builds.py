"""Tells when CuPy's warning of two builds has come true. Many installs print it and then work."""

import re

from cujitfix.diagnosis.matching import Match, Matches

# These read squashed text, as signatures do.
_WARNING = "multiplecupypackages"
_IMPORT_FAILS = re.compile(r"(?:import|attribute)error:.{0,60}?cupy")
_MISSING_LIBRARY = re.compile(r"lib[a-z]{5,9}\.so\.(1\d)[.\d]{0,6}:cannotopen")
_CUPY = re.compile(r"cupy(?:_backends|[/\\]|failed)")
_FRAME = "file'"
_FRAME_LENGTH = 300
_REACH = 4000


def _cupy_misses_a_library(ending: str, packages: str) -> bool:
    """The build that was installed last looks for its own major, whichever CUDA the machine has."""
    for missing in _MISSING_LIBRARY.finditer(ending):
        _, in_traceback, last_frame = ending[: missing.start()].rpartition(_FRAME)
        in_cupy = _CUPY.search(last_frame[-_FRAME_LENGTH:]) or (
            not in_traceback and last_frame.endswith("importerror:")
        )
        if in_cupy and f"-cuda{missing[1]}" in packages:
            return True
    return False


def _has_come_true(warning: Match, matches: Matches) -> bool:
    afterwards = matches.end.lower.rpartition(_WARNING)[2][-_REACH:]
    if _cupy_misses_a_library(afterwards, warning.facts.get("packages", "")):
        return True
    other_cause = any(
        item.signature.certain and not item.signature.generic and not item.warned for item in matches.found
    )
    return not other_cause and bool(_IMPORT_FAILS.search(afterwards))


def with_fulfilled_warning(matches: Matches) -> Matches:
    """If CuPy went on to fail as it had warned, the warning counts as the failure, and comes first."""
    for item in matches.found:
        if item.signature.code == "duplicate-packages" and _has_come_true(item, matches):
            others = [other for other in matches.found if other is not item]
            return matches._replace(found=[item._replace(warned=False, routine=False), *others])
    return matches
