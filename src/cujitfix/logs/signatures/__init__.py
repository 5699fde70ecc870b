"""The messages that `explain` knows. Causes come before the failures that they lead to, and rank in that order."""

from cujitfix.logs.signatures import building, installed_builds, loading_libraries, machine

SIGNATURES = [
    signature._replace(code=code)
    for table in (machine.TABLE, loading_libraries.TABLE, building.TABLE, installed_builds.TABLE)
    for code, rows in table.items()
    for row in rows
    for signature in row
]
