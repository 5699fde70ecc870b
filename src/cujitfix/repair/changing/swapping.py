"""Puts unpacked distributions, and a uv project's new requirements, in the place of the old."""

import csv
import os
import re
import shutil
import sys
from collections.abc import Iterator

from cujitfix.repair import projects
from cujitfix.repair.changing.journal import Journal
from cujitfix.repair.changing.resolving import Resolved
from cujitfix.repair.fetch import run_installer
from cujitfix.store.integrity import digest_of
from cujitfix.store.writing import failure
from cujitfix.system import distributions
from cujitfix.system.common import names_in
from cujitfix.system.distributions import Distribution

_PROJECT_FILES = ("pyproject.toml", "uv.lock")


def _rows(found: Distribution) -> Iterator[list[str]]:
    return (row for row in csv.reader(found.record().splitlines()) if len(row) == 3)


def _paths(found: Distribution) -> set[str]:
    own = (os.path.join(parent, name) for parent, _, names in os.walk(found.metadata) for name in names)
    return {*own, *(os.path.normpath(os.path.join(found.site, row[0])) for row in _rows(found))}


def _checked_files(staged: str, site: str) -> dict[str, str]:
    """The unpacked file for each path of the environment."""
    digests: dict[str, set[str]] = {}  # two wheels may share a file
    for found in distributions.scan({staged: names_in(staged)}):
        for name, digest, _ in _rows(found):
            digests.setdefault(name, set()).add(digest.partition("sha256=")[2].rstrip("="))
    files = {}
    for name, expected in digests.items():
        source = os.path.normpath(os.path.join(staged, name))
        is_whole = os.path.isfile(source) and ("" in expected or name.startswith("..") or digest_of(source) in expected)
        if is_whole:
            files[os.path.normpath(os.path.join(site, name))] = source
        elif not name.endswith(".pyc"):
            raise failure("fetch-failed", f"{name} arrived damaged.", "Clear pip's or uv's cache, and try again.")
    return files


def swap_packages(journal: Journal, resolved: Resolved, staged: str, what: list[str]) -> None:
    new = _checked_files(staged, journal.site)
    going = {*resolved.leaving, *(wheel.name for wheel in resolved.wheels)}
    here = distributions.scan({journal.site: names_in(journal.site)})
    removed = {path for found in here if found.name in going for path in _paths(found)}
    for found in (found for found in here if found.name not in going):
        removed -= _paths(found)  # a shared file stays for the package that stays
    journal.replace(new, sorted(removed), what)


def edited_project(resolved: Resolved, project: str, uv: str, scratch: str) -> str:
    """The path of a copy of pyproject.toml, as uv's own commands have changed it."""
    path = shutil.copy(os.path.join(project, _PROJECT_FILES[0]), scratch)
    # `uv add` would write these into the file too, with any secret in them.
    variables = {name: value for name, value in os.environ.items() if not re.match(r"UV_\w*INDEX", name)}
    for command in projects.uv_edits(resolved.change, project, resolved.leaving):
        here = ["--project", scratch, "--python", sys.executable]  # or it might download a Python
        if run_installer([uv, "--quiet", *command[1:], *here], variables, scratch)[0]:
            raise failure("change-failed", "uv could not edit pyproject.toml.", "See its messages above.")
    with open(path, encoding="utf-8", newline="") as file:
        text = file.read()
    # uv has no flag for this. Without it, every package would be taken from that index first.
    entry = rf'(name = "{re.escape(projects.index_name(resolved.change))}"(\r?\n)url = .*\n)(?!explicit)'
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(re.sub(entry, r"\1explicit = true\2", text))
    return str(path)


def swap_project(journal: Journal, project: str, edited: str, uv: str) -> None:
    manifest, lock = (os.path.join(project, name) for name in _PROJECT_FILES)
    journal.replace(
        {manifest: edited, lock: shutil.copy(lock, os.path.dirname(edited))}, [], ["pyproject.toml and uv.lock"]
    )
    if run_installer([uv, "lock", "--project", project], dict(os.environ), project)[0]:
        raise failure("change-failed", "uv cannot lock the project with that change.", "See its messages above.")
    journal.replace({}, [], [], watched=[lock])
