"""Tools that keep a lock file, and would undo a change that was made behind their backs."""

import os
import re
import sys
from collections.abc import Sequence

from cujitfix.remedies import ChangePackages
from cujitfix.repair import installers
from cujitfix.repair.installers import Command
from cujitfix.system import distributions
from cujitfix.system.common import read_text
from cujitfix.system.distributions import Requirement

UV, POETRY, PDM, PIXI, CONDA = "uv", "Poetry", "PDM", "pixi", "conda"
# A comment, a table's header, a key, or a string.
_TOML_WORDS = re.compile(r"""(?m)#.*|^[ \t]*\[+([^\]\n]+)\]|^[ \t]*([\w.-]+|"[\w.-]+")[ \t]*=|("[^"\n]*"|'[^'\n]*')""")


def uv_project() -> str | None:
    """The folder of the project that this environment belongs to."""
    folders = [os.path.dirname(sys.prefix)] if os.path.basename(sys.prefix) == ".venv" else []
    if named := os.environ.get("UV_PROJECT_ENVIRONMENT"):
        folders += [os.getcwd()] if os.path.realpath(named) == os.path.realpath(sys.prefix) else []
    files = ("uv.lock", "pyproject.toml")
    return next((each for each in folders if all(os.path.isfile(os.path.join(each, name)) for name in files)), None)


def manager_of(change: ChangePackages) -> str | None:
    """None for plain pip or `uv pip`."""
    owner = distributions.installed().get(change.owner)
    installed_by = owner.installer().lower() if owner else ""
    if os.path.exists(os.path.join(sys.prefix, "conda-meta", "pixi")) or "pixi" in installed_by:
        return PIXI
    if installers.installer_for(change) is installers.CONDA or installed_by == "conda":
        return CONDA
    managers = {"poetry": POETRY, "pdm": PDM}
    return next(
        (title for name, title in managers.items() if installed_by.startswith(name)), UV if uv_project() else None
    )


def index_name(change: ChangePackages) -> str:
    return f"{change.owner}-{change.index_url.rstrip('/').rpartition('/')[2]}"


def new_requirements(change: ChangePackages) -> list[str]:
    """Those that a lock file must learn of. To install the same again is no news to it."""
    present = {f"{each.name}=={each.version}" for each in distributions.installed().values()}
    return [*change.install, *(each for each in change.reinstall if each not in present or change.index_url)]


def _lists_in(manifest: str) -> dict[str, list[tuple[str, ...]]]:
    """For each requirement, the options by which uv names the lists that have it. Python 3.10 has no TOML reader."""
    found: dict[str, list[tuple[str, ...]]] = {}
    table = key = ""
    for header, name, text in _TOML_WORDS.findall(manifest):
        table, key = (header.strip(), "") if header else (table, name.strip("\"'") or key)
        options = {
            ("project", "dependencies"): (),
            ("project.optional-dependencies", key): ("--optional", key),
            ("dependency-groups", key): ("--group", key),
            ("tool.uv", "dev-dependencies"): ("--dev",),
        }.get((table, key))
        if text and options is not None:
            found.setdefault(Requirement.parse(text[1:-1]).name, []).append(options)
    return found


def uv_edits(change: ChangePackages, project: str, leaving: Sequence[str]) -> list[Command]:
    """A requirement stays in its list, and a new one goes where the package that it replaces was."""
    lists = _lists_in(read_text(project, "pyproject.toml"))
    usual = next(filter(None, map(lists.get, (change.owner, *leaving))), [()])
    edits: dict[tuple[str, ...], list[str]] = {}
    for name in leaving:
        for options in lists.get(name, ()):
            edits.setdefault(("remove", "--frozen", *options), []).append(name)
    for text in new_requirements(change):
        for options in lists.get(Requirement.parse(text).name, usual):
            edits.setdefault(("add", "--frozen", *options), []).append(text)
    index = ["--index", f"{index_name(change)}={change.index_url}"] if change.index_url else []
    return [["uv", *words, *names, *(index if words[0] == "add" else ())] for words, names in edits.items()]


def lasting_commands(change: ChangePackages) -> list[Command]:
    """Each of these tools fetches before it removes."""
    manager, wanted, name = manager_of(change), new_requirements(change), index_name(change)
    gone = [each for each in change.remove if each not in [Requirement.parse(text).name for text in wanted]]
    if manager in (None, CONDA) or not wanted:
        return installers.commands_for(change)
    if manager == UV and (project := uv_project()):
        where = [] if os.path.samefile(project, ".") else ["--project", project]
        again = [f"--reinstall-package={Requirement.parse(each).name}" for each in change.reinstall]
        return [[*command, *where] for command in (*uv_edits(change, project, gone), ["uv", "sync", *again])]
    if manager == PIXI:
        if installers.installer_for(change) is installers.CONDA:
            majors = [spec.partition("=")[2] for spec in change.conda if spec.startswith("cuda-version=")]
            declared = [["pixi", "workspace", "system-requirements", "add", "cuda", major] for major in majors]
            return [*declared, ["pixi", "add", *change.conda]]
        index = ["--index", change.index_url] if change.index_url else []
        removals = [["pixi", "remove", "--no-install", "--pypi", *gone]] if gone else []
        return [*removals, ["pixi", "add", "--pypi", *wanted, *index]]
    if manager == POETRY:
        sources = (
            [["poetry", "source", "add", "--priority=explicit", name, change.index_url]] if change.index_url else []
        )
        removals = [["poetry", "remove", "--lock", *gone]] if gone else []
        adding = ["poetry", "add", *(["--source", name] if sources else []), *wanted]
        return [*sources, *removals, adding, *([["poetry", "sync"]] if gone else [])]
    sources = [["pdm", "config", "--local", f"pypi.{name}.url", change.index_url]] if change.index_url else []
    removals = [["pdm", "remove", "--no-sync", *gone]] if gone else []
    return [*sources, *removals, ["pdm", "add", *wanted], *([["pdm", "sync", "--clean"]] if gone else [])]


def can_carry_out(change: ChangePackages) -> bool:
    return manager_of(change) in (None, UV)
