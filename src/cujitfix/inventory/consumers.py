"""Finds the installed packages that have a row in the table of consumers."""

from collections.abc import Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.consumers import CONSUMERS
from cujitfix.catalog.rows import Consumer, Distribution
from cujitfix.inventory import distributions


def scan(sites: dict[str, list[str]]) -> list[Distribution]:
    """The consumers' distributions, and NVIDIA's."""
    # Up to the first hyphen, which the names of metadata folders spell in more than one way.
    prefixes = {name.partition("-")[0].rstrip("*") for row in CONSUMERS for name in row.distributions}
    return distributions.scan(sites, ("nvidia", *prefixes), [row.loose for row in CONSUMERS if row.loose])


def builds_of(row: Consumer, installed: Sequence[Distribution]) -> list[Distribution]:
    with_metadata = [found for found in installed if found.version and row.goes_by(found.name)]
    return with_metadata + [found for found in installed if not found.version and row.loose and row.loose in found.name]


def with_own_route(search: Sequence[str], *owners: str) -> tuple[str, ...]:
    return tuple(each for route in search for each in (map(routes.own, owners) if route == routes.OWN else [route]))


def _beside(consumer: Consumer, by_row: dict[str, Consumer]) -> Consumer:
    consumer = consumer._replace(search=with_own_route(consumer.search, consumer.name))
    model = by_row.get(consumer.built_like)
    return consumer._replace(major=model.major, built_for=model.built_for) if model else consumer


def find_consumers(installed: Sequence[Distribution]) -> list[Consumer]:
    consumers: dict[object, Consumer] = {}
    for row in CONSUMERS:
        builds = builds_of(row, installed)
        first: dict[str, Distribution] = {}
        for found in builds:
            if not row.one_build or found.site == builds[0].site:
                first.setdefault(found.name, found)  # it shadows the later ones on sys.path
        for found in first.values():
            named = row._replace(
                name=found.name, version=found.version, row=row.name, site=found.site, metadata=found.metadata
            )
            for consumer in row.read(named, found) if row.read else [named]:
                consumers.setdefault(consumer.binary or (consumer.name, consumer.major), consumer)
    by_row = {consumer.row: consumer for consumer in consumers.values()}
    return [_beside(consumer, by_row) for consumer in consumers.values() if consumer.replaced_by not in by_row]
