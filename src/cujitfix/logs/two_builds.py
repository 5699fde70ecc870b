"""Tells when CuPy's warning of two builds has come true. Many installs print it and then work."""

import re

from cujitfix.logs.matching import Match, Matches

# These read text without spaces, as signatures do.
_IMPORT_FAILS = re.compile(r"(?:import|attribute)error:.{0,60}?cupy")
_CUPY_OR_NO_FRAME = r"(?:cupy(?:_backends|[/\\]|failed)(?:(?!file').){0,300}|^(?:(?!file').)*importerror:)"
_MISSES_A_LIBRARY = re.compile(rf"{_CUPY_OR_NO_FRAME}lib[a-z]{{5,9}}\.so\.(1\d)[.\d]{{0,6}}:cannotopen")
_REACH = 4000


def _as_guess(item: Match) -> Match:
    return item._replace(signature=item.signature._replace(certain=False))


def with_fulfilled_warning(matches: Matches) -> Matches:
    """If CuPy went on to fail as it had warned, the warning counts as the failure, and comes first."""
    warning = next((item for item in matches.found if item.signature.code == "duplicate-packages"), None)
    if warning is None:
        return matches
    failure = warning._replace(warned=False, routine=False)
    others = [item for item in matches.found if item is not warning]
    afterwards = matches.end.lower.rpartition("multiplecupypackages")[2][-_REACH:]
    # The build that was installed last looks for its own major, whichever CUDA the machine has.
    if any(f"-cuda{major}" in warning.facts.get("packages", "") for major in _MISSES_A_LIBRARY.findall(afterwards)):
        # The library may be missing for the right build too, so neither cause is certain.
        others = [_as_guess(item) if item.signature.code == "library-not-found" else item for item in others]
        return matches._replace(found=[_as_guess(failure), *others])
    stated = any(item.signature.certain and not item.signature.generic and not item.warned for item in others)
    return matches._replace(found=[failure, *others]) if _IMPORT_FAILS.search(afterwards) and not stated else matches
