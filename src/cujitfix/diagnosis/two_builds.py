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


def _as_guess(item: Match) -> Match:
    return item._replace(signature=item.signature._replace(certain=False))


def _states_a_cause(item: Match) -> bool:
    return item.signature.certain and not item.signature.generic and not item.warned


def with_fulfilled_warning(matches: Matches) -> Matches:
    """If CuPy went on to fail as it had warned, the warning counts as the failure, and comes first."""
    warning = next((item for item in matches.found if item.signature.code == "duplicate-packages"), None)
    if warning is None:
        return matches
    failure = warning._replace(warned=False, routine=False)
    others = [item for item in matches.found if item is not warning]
    afterwards = matches.end.lower.rpartition(_WARNING)[2][-_REACH:]
    if _cupy_misses_a_library(afterwards, warning.facts.get("packages", "")):
        # The library may be missing for the right build too, so neither cause is certain.
        others = [_as_guess(item) if item.signature.code == "library-not-found" else item for item in others]
        return matches._replace(found=[_as_guess(failure), *others])
    if _IMPORT_FAILS.search(afterwards) and not any(map(_states_a_cause, others)):
        return matches._replace(found=[failure, *others])
    return matches
