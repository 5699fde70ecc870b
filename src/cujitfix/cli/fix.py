"""`cujitfix fix`."""

import argparse
import os
import sys

from cujitfix import store
from cujitfix.catalog.parts import COMPAT, GROUPS, GXX, PARTS
from cujitfix.cli import changes
from cujitfix.cli.doctor import examine_with_progress, show_verdict
from cujitfix.cli.fetching import agreed, install, show_download, show_plan
from cujitfix.cli.output import BOLD, say
from cujitfix.doctor.examination import examine
from cujitfix.errors import CujitError
from cujitfix.releases import Version
from cujitfix.repair import forward
from cujitfix.repair.additions import addition
from cujitfix.repair.changing.choosing import changes_for
from cujitfix.repair.wants import Want, Wishes
from cujitfix.store import writing
from cujitfix.system.common import names_in
from cujitfix.system.folders import empty_cache

# What has been fetched can bring needs of its own, as a library does that wants a newer linker.
_MAX_ROUNDS = 4


def _list(shared: bool) -> int:
    root = writing.require_root(shared)
    say(f"Store: {root}", BOLD)
    for record in writing.records(root):
        say(record["environment"] + (" (this one)" if record["environment"] == store.environment_in(root) else ""))
        for entry in record["packages"]:
            say(f"  {entry['folder']}: {entry.get('reason', '')}")
        for name in record.get("added", ()):
            say(f"  {name} is loaded for every program")
    folder = os.path.join(root, "packages")
    size = sum(os.lstat(os.path.join(parent, name)).st_size for parent, _, names in os.walk(folder) for name in names)
    say(f"{len(names_in(folder))} packages, {size >> 20} MB.")
    if not shared and os.path.isdir(store.store_root(shared=True) or ""):
        return _list(shared=True)
    return 0


def _clear(everything: bool, shared: bool) -> int:
    with writing.locked(say, shared) as root:
        say(f"Removed {writing.clear(root, everything)} packages.")
    if everything:
        empty_cache()
    return 0


def _show_dry_run(wanted: list[Want], drivers: list[str], libraries: list[str], shared: bool) -> None:
    for path in drivers:
        say(f"Plan: try the forward-compatibility driver {path}. If it works, other things may need fetching.")
    if wanted:
        show_download(show_plan(wanted, writing.require_root(shared)))
    for name in libraries:
        say(f"Plan: load {name} for every program of this environment.")


def _try_drivers(paths: list[str], shared: bool) -> None:
    trials = [forward.try_driver(path) for path in paths]
    for trial in trials:
        result = (
            f"answers error {trial['status']}, so it is not used"
            if trial["status"]
            else f"works, for CUDA {Version.unpack(trial['cuda'])}"
        )
        say(f"The forward-compatibility driver {trial['path']} {result}.")
    with writing.locked(say, shared) as root:
        writing.update_record(root, drivers=sorted(trials, key=lambda trial: -trial["cuda"]))


def run(arguments: argparse.Namespace) -> int:
    if not arguments.dry_run:
        changes.recover()
    if arguments.undo:
        return changes.undo(arguments.yes)
    if arguments.list:
        changes.show_kept()
        return _list(arguments.shared)
    if arguments.clear:
        changes.forget()
        return _clear(arguments.clear == "all", arguments.shared)
    added = [addition(what) for listed in arguments.add for what in listed.split(",")]
    wishes = Wishes(add=tuple(added), headers=arguments.headers, cuda=arguments.cuda, shared=arguments.shared)
    libraries = [name for name in added if name not in (*PARTS, *GROUPS, GXX)]
    done: list[str] = []
    report = None
    if arguments.change_packages:
        if (report := changes.change_packages(arguments)) is None:
            return 1
        if arguments.dry_run and changes_for(report.findings):
            return 0  # what must be fetched depends on the new packages
    for _ in range(_MAX_ROUNDS):
        look = examine(prove=False, wishes=wishes._replace(verify=not done)).look
        if look is None:
            break
        drivers = [path for path in look.forward_drivers if path not in done]
        wanted = [item for item in look.wants if item.requirement not in done]
        if arguments.dry_run and (wanted or drivers or libraries):
            _show_dry_run(wanted, drivers, libraries, arguments.shared)
            return 0
        if COMPAT in added and not done and not (look.driver and look.driver.path):
            say(f"{COMPAT} can be tried only on the machine that has the driver. Ask for it there.", BOLD)
        if drivers:  # first, since what is to be fetched depends on the driver
            _try_drivers(drivers, arguments.shared)
            done += drivers
            continue
        if not wanted:
            break
        show_plan(wanted, writing.require_root(arguments.shared))
        if not arguments.yes and not agreed():
            return 1
        try:
            install(wanted, arguments.wheels, arguments.shared)
        except CujitError as error:
            if not sys.stdout.isatty():  # the finding goes to standard error, which a saved report may lack
                say(f"Stopped: {error.findings[0].summary}")
            raise
        done += [item.requirement for item in wanted]
    if libraries:
        with writing.locked(say, arguments.shared) as root:
            writing.update_record(root, added=libraries)
        done += libraries
    if done or report is None:
        wishes = Wishes(cuda=arguments.cuda, may_be_image_build=True)
        report = examine_with_progress(prove=not arguments.dry_run, wishes=wishes)
    if not done and not arguments.change_packages:
        say(
            "Nothing needs fetching."
            if report.sound
            else "Nothing in cujitfix's store would help here. The remedy is below."
        )
    status = show_verdict(report, fetched=bool(done))
    if done:
        say("Programs get this through `import cujitfix`, the hook or `cujitfix run`.")
    return status
