"""A file for each family of packages, with its `ROWS`.

A file is imported only if its name is part of the name of something that is installed, which keeps start-up quick.
"""

from collections.abc import Iterable

from cujitfix.catalog.rows import Row
from cujitfix.system.common import names_in

# For the distributions whose names do not hold their family's.
_OTHER_NAMES = {"tensorflow": "tf_nightly", "madrona": "gpudrive"}


def _families() -> list[str]:
    if names := [name.partition(".")[0] for name in names_in(__path__[0]) if not name.startswith(("_", "."))]:
        return sorted(set(names))
    import pkgutil  # in a zip file, or frozen

    return [module.name for module in pkgutil.iter_modules(__path__)]


def rows_for(names: Iterable[str] | None = None) -> list[Row]:
    """Those that may be about the files of these names in site-packages, or else all. In order of precedence."""
    text = None if names is None else " ".join(names).lower()
    wanted = [each for each in _families() if text is None or each in text or _OTHER_NAMES.get(each, each) in text]
    rows = [row for family in wanted for row in __import__(f"{__name__}.{family}", fromlist=["ROWS"]).ROWS]
    return sorted(rows, key=lambda row: row.precedence)
