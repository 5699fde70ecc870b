"""Finds the installed packages that have a row in the table of consumers."""

from collections.abc import Sequence

from cujitfix.catalog import routes
from cujitfix.catalog.consumers import CONSUMERS
from cujitfix.catalog.rows import Consumer, Distribution
from cujitfix.inventory import distributions


def scan(sites: Sequence[str]) -> list[Distribution]:
    """The consumers' distributions, and NVIDIA's."""
    # Up to the first hyphen, which the names of metadata folders spell in more than one way.
    prefixes = {name.partition("-")[0].rstrip("*") for row in CONSUMERS for name in row.distributions}
    return distributions.scan(sites, ("nvidia", *prefixes), [row.loose for row in CONSUMERS if row.loose])


def builds_of(row: Consumer, installed: Sequence[Distribution]) -> list[Distribution]:
    with_metadata = [found for found in installed if found.version and row.goes_by(found.name)]
    return with_metadata + [found for found in installed if not found.version and row.loose and row.loose in found.name]


def _with_own_route(consumer: Consumer) -> Consumer:
    def filled(search: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(routes.own(consumer.name) if route == routes.OWN else route for route in search)

    needs = tuple(need._replace(search=filled(need.search)) for need in consumer.needs)
    return consumer._replace(search=filled(consumer.search), needs=needs)


def find_consumers(installed: Sequence[Distribution]) -> list[Consumer]:
    consumers: dict[object, Consumer] = {}
    for row in CONSUMERS:
        builds = builds_of(row, installed)
        first: dict[str, Distribution] = {}
        for found in builds:
            if not row.one_build or found.site == builds[0].site:
                first.setdefault(found.name, found)  # it shadows the later ones on sys.path
        for found in first.values():
            named = row._replace(name=found.name, version=found.version, row=row.name)
            for consumer in row.read(named, found) if row.read else [named]:
                consumers.setdefault(consumer.binary or consumer, _with_own_route(consumer))
    return list(consumers.values())
