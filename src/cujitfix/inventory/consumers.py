"""Finds the installed packages that have a row."""

from collections.abc import Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.packages import rows_for
from cujitfix.catalog.rows import CUDA, Consumer, Row
from cujitfix.system import distributions
from cujitfix.system.distributions import Distribution


def rows_in(sites: dict[str, list[str]]) -> list[Row]:
    return rows_for(name for names in sites.values() for name in names)


def scan(sites: dict[str, list[str]], rows: Sequence[Row]) -> list[Distribution]:
    """The distributions of these rows, and NVIDIA's."""
    # Up to the first hyphen, which the names of metadata folders spell in more than one way.
    prefixes = {name.partition("-")[0].rstrip("*") for row in rows for name in (*row.distributions, *row.without_cuda)}
    return distributions.scan(sites, ("nvidia", *prefixes), [row.loose for row in rows if row.loose])


def builds_of(row: Row, installed: Sequence[Distribution]) -> list[Distribution]:
    with_metadata = [found for found in installed if found.version and row.goes_by(found.name)]
    with_metadata = with_metadata or [found for found in installed if found.name in row.without_cuda]
    return with_metadata + [found for found in installed if not found.version and row.loose and row.loose in found.name]


def with_own_route(search: Sequence[str], *owners: str) -> tuple[str, ...]:
    return tuple(each for route in search for each in (map(routes.own, owners) if route == routes.OWN else [route]))


def _beside(consumer: Consumer, by_row: dict[str, Consumer]) -> Consumer:
    consumer = consumer.with_pair(search=with_own_route(consumer.pair.search, consumer.name))
    model = by_row.get(consumer.row.built_like)
    return consumer._replace(major=model.major, built_for=model.built_for) if model else consumer


def find_consumers(installed: Sequence[Distribution], rows: Sequence[Row]) -> list[Consumer]:
    """With the builds that are not for CUDA."""
    consumers: dict[object, Consumer] = {}
    for row in rows:
        builds = builds_of(row, installed)
        first: dict[str, Distribution] = {}
        for found in builds:
            if not row.one_build or found.site == builds[0].site:
                first.setdefault(found.name, found)  # it shadows the later ones on sys.path
        for found in first.values():
            plain = Consumer(found.name, found, row, pair=row.pair, needs=row.needs)
            for consumer in row.read(plain) if row.read else [plain]:
                consumers.setdefault(consumer.pair.binary or (consumer.name, consumer.major), consumer)
    by_row = {consumer.row.name: consumer for consumer in consumers.values() if consumer.platform == CUDA}
    return [_beside(consumer, by_row) for consumer in consumers.values() if consumer.row.replaced_by not in by_row]
