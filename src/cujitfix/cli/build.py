"""`cujitfix build`."""

import argparse
import contextlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Sequence

from cujitfix.activation.exceptions import HEADING
from cujitfix.cli.fetching import agreed, install, show_plan
from cujitfix.cli.output import BOLD, can_ask, say, say_findings, say_prose
from cujitfix.cli.preparing import Preparation
from cujitfix.doctor.examination import examine
from cujitfix.errors import CujitError
from cujitfix.findings import ERROR, listed
from cujitfix.logs.cleaning import decode
from cujitfix.logs.explanation import explain_build
from cujitfix.repair.build_tools import install_borrowed, missed_in
from cujitfix.store import writing
from cujitfix.system import distributions
from cujitfix.system.common import stamp_of
from cujitfix.system.watched_command import run_watched
from cujitfix.toolkit.build_variables import NO_ISOLATION

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
_MAX_TRIES = 6
_LACKS_A_MODULE = re.compile(r"No module named|BackendUnavailable|Cannot import '")
_BACKEND_FAILED = re.compile(r"metadata-generation-failed|build backend returned an error|Call to `[\w.:]+` failed")
_HAS_COMPILED = re.compile(r"running build_ext|running build_py|ninja: build stopped|CMake Error")


def _wants_isolation(output: str) -> bool:
    """Whether it failed for want of what isolation would have installed, such as a newer setuptools."""
    return bool(_LACKS_A_MODULE.search(output) or (_BACKEND_FAILED.search(output) and not _HAS_COMPILED.search(output)))


def _safe_for(command: Sequence[str], variables: dict[str, str]) -> dict[str, str]:
    unsafe = []
    if os.path.basename(command[0]) in ("make", "gmake") and "LDFLAGS" not in os.environ:
        unsafe.append("LDFLAGS")  # it would take the place of a Makefile's `LDFLAGS ?=`
    if re.search(r"make\b.*clean\b +[\w-]", " ".join(command)):
        unsafe.append("MAKEFLAGS")  # in parallel, `make clean all` cleans while it builds
    return {name: value for name, value in variables.items() if name not in unsafe}


def _fetch(prepared: Preparation, yes: bool) -> bool:
    """Whether all that is needed is now there."""
    needed, helpful = prepared.needed, prepared.helpful
    if not needed and not (helpful and (yes or can_ask())):
        return True
    show_plan([*needed, *helpful], writing.require_root())
    if not yes and not agreed():
        return not needed
    install(needed)
    for want in helpful:
        try:
            install([want])
        except CujitError:
            say(f"Going on without {want.requirement}.")
    return True


def _prepare(arguments: argparse.Namespace, missed: Sequence[str]) -> Preparation | None:
    """None if the user will not have it fetched."""
    prepared = Preparation(arguments.arch, missed)
    if not prepared.needed and not prepared.helpful:
        return prepared
    with contextlib.redirect_stdout(sys.stderr):  # standard output is the command's
        return Preparation(arguments.arch, missed) if _fetch(prepared, arguments.yes) else None


def _introduce(prepared: Preparation, variables: dict[str, str]) -> None:
    say_findings(prepared.remarks, sys.stderr)
    toolkit = f" from {prepared.choice.users}" if prepared.choice.users else ""
    base = f", against {prepared.base}" if prepared.base else ""
    gpus = f", only for {listed(f'sm_{gpu}' for gpu in prepared.only_for)}" if prepared.only_for else ""
    jobs = (os.environ | variables)["MAX_JOBS"]
    say_prose(f"Building with CUDA {prepared.release}{toolkit}{base}{gpus}; jobs at once: {jobs}.", BOLD, sys.stderr)
    if prepared.gpus and not prepared.only_for:
        native = listed(f"sm_{gpu}" for gpu in prepared.gpus)
        say(f"`--arch native` compiles only for {native}, often in a quarter of the time.", file=sys.stderr)


def _installed() -> dict[str, tuple[int, ...]]:
    return {name: stamp_of(os.path.join(found.metadata, "RECORD")) for name, found in distributions.installed().items()}


def _check_result(changed: set[str]) -> None:
    """A package can build, and yet not load."""
    if changed:
        report = examine(prove=False)
        if faults := [each for each in report.findings if each.severity == ERROR and each.consumer in changed]:
            say("\nIt was built, but will not work yet:", BOLD, sys.stderr)
            say_findings(faults, sys.stderr)


def _isolated(variables: dict[str, str], prepared: Preparation, folder: str) -> dict[str, str]:
    """If the build's own environment gets a PyTorch, that is of the installed one's release."""
    assert prepared.base
    path = os.path.join(folder, "constraints.txt")
    with open(path, "w") as file:
        file.write(f"{prepared.base.name}=={prepared.base.distribution.version.partition('+')[0]}\n")
    names = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT")
    constraints = {name: f"{os.environ.get(name, '')} {path}".strip() for name in names if " " not in path}
    return {name: value for name, value in variables.items() if name not in NO_ISOLATION} | constraints


def _build(arguments: argparse.Namespace, prepared: Preparation, scratch: str) -> int:
    missed: list[str] = []
    is_isolated, before = False, _installed()
    for attempt in range(_MAX_TRIES):
        variables = prepared.variables(is_elsewhere=bool(arguments.chosen_by))
        if not attempt:
            _introduce(prepared, variables)
        may_isolate = not is_isolated and NO_ISOLATION.keys() <= variables.keys()
        variables = _isolated(variables, prepared, scratch) if is_isolated else variables
        status, output = run_watched(arguments.command, os.environ | _safe_for(arguments.command, variables))
        if status == 0:
            changed = {name for name, stamp in _installed().items() if before.get(name) != stamp}
            status = 0 if "--no-deps" in arguments.command else install_borrowed(changed)
            _check_result(changed)
            return status
        if output is None:
            return status
        text = "".join(decode(io.BytesIO(output)))
        if more := [name for name in dict.fromkeys(missed_in(text)) if name not in missed]:
            missed += more
            say(f"\nThe build lacked {listed(more)}.", BOLD, sys.stderr)
            again = _prepare(arguments, missed)
            if again is None:
                return status
            if again.variables(is_elsewhere=bool(arguments.chosen_by)) != variables:
                prepared = again
                say("Trying again.", BOLD, sys.stderr)
                continue
        elif may_isolate and _wants_isolation(text) and "--no-build-isolation" not in arguments.command:
            say("\nThe build needs packages that are not installed. Trying again, with isolation.", BOLD, sys.stderr)
            is_isolated = True
            continue
        break
    if findings := explain_build(text):
        say(f"\n{HEADING}", BOLD, sys.stderr)
        say_findings(findings, sys.stderr)
    return status


def run(arguments: argparse.Namespace) -> int:
    if (prepared := _prepare(arguments, ())) is None:
        return 1
    with tempfile.TemporaryDirectory(prefix="cujitfix-") as scratch:
        try:
            return _build(arguments, prepared, scratch)
        except OSError as error:
            say(f"cujitfix build: {arguments.command[0]}: {error.strerror}", file=sys.stderr)
            return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
