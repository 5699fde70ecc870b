"""`cujitfix fix`."""

import argparse
import os
import shutil
import sys

from cujitfix import store
from cujitfix.catalog.parts import COMPAT, GROUPS, PARTS
from cujitfix.cli.doctor import examine_with_progress, show_verdict
from cujitfix.cli.output import BOLD, can_ask, say
from cujitfix.doctor.examination import examine
from cujitfix.errors import CujitError
from cujitfix.releases import Version
from cujitfix.repair import forward
from cujitfix.repair.additions import addition
from cujitfix.repair.fetch import fetch_from_conda, fetch_wheel
from cujitfix.repair.wants import Want, Wishes
from cujitfix.store import integrity, writing
from cujitfix.system import host
from cujitfix.system.common import names_in
from cujitfix.system.folders import empty_cache

# What has been fetched can bring needs of its own, as a library does that wants a newer linker.
_MAX_ROUNDS = 4
_ROOM_PER_MEGABYTE = 3  # the wheel, and its files unpacked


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


def _agreed() -> bool:
    if not can_ask():
        say("Nothing was fetched: there is no terminal to ask on. Pass --yes to go ahead.")
        return False
    try:
        answer = input("Fetch these? [y/N] ")
    except EOFError:
        answer = ""
    if answer.strip().lower() not in ("y", "yes"):
        say("Nothing was fetched.")
        return False
    return True


def _free_megabytes(folder: str) -> int:
    while not os.path.exists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return shutil.disk_usage(folder).free // 1_000_000


def _conda_folder(item: Want) -> str:
    return f"{store.CONDA_PREFIX}{item.part}-{item.version}-{host.PROCESSOR}"


def _in_store(root: str, item: Want) -> str | None:
    """The name of its folder, if it was fetched for another environment."""
    if not item.conda:
        return writing.find_package(root, item.requirement)
    return _conda_folder(item) if integrity.is_whole(os.path.join(root, "packages", _conda_folder(item))) else None


def _show_plan(wanted: list[Want], root: str) -> list[Want]:
    """Gives those that must be downloaded."""
    absent = [item for item in wanted if not _in_store(root, item)]
    say(f"Plan: {'fetch these into' if absent else 'use these from'} {root}. Your packages stay as they are.", BOLD)
    for item in wanted:
        source = " from conda-forge" if item.conda else ""
        size = f" (about {item.megabytes} MB)" if item.megabytes else ""
        say(
            f"  {item.requirement}{source + size if item in absent else ' (already there)'}\n    because: {item.reason}"
        )
    if absent:
        total, free = sum(item.megabytes for item in absent), _free_megabytes(root)
        room = total * _ROOM_PER_MEGABYTE
        sizes = f"About {total:,} MB to download, and up to {room:,} MB of disk. {free:,} MB are free."
        say(sizes, BOLD if free < room else "")
    return absent


def _show_download(wanted: list[Want]) -> None:
    if wheels := [item.requirement for item in wanted if not item.conda]:
        command = host.quote_command(["pip", "download", "--no-deps", "-d", "wheels", *wheels])
        say(f"With no network here, run this elsewhere, then pass --wheels wheels:\n  {command}")
    if len(wheels) < len(wanted):
        say("What comes from conda-forge cannot be brought that way: it needs a network, or a channel's mirror, here.")


def _show_dry_run(wanted: list[Want], drivers: list[str], libraries: list[str], shared: bool) -> None:
    for path in drivers:
        say(f"Plan: try the forward-compatibility driver {path}. If it works, other things may need fetching.")
    if wanted:
        _show_download(_show_plan(wanted, writing.require_root(shared)))
    for name in libraries:
        say(f"Plan: load {name} for every program of this environment.")


def _stored(root: str, item: Want, wheels: str | None, count: str) -> str:
    """The name of its folder in the store."""
    if found := _in_store(root, item):
        say(f"{item.requirement} is in the store already.")
        return found
    say(f"Fetching {item.requirement} ({count})...")
    staging = writing.staging_folder(root)
    if item.conda:
        return writing.adopt(root, fetch_from_conda(item.conda, staging), _conda_folder(item))
    return writing.adopt_wheel(root, fetch_wheel(item.requirement, staging, wheels), item.requirement)


def _install(wanted: list[Want], arguments: argparse.Namespace) -> None:
    with writing.locked(say, arguments.shared) as root:
        for number, item in enumerate(wanted, 1):
            folder = _stored(root, item, arguments.wheels, f"{number} of {len(wanted)}")
            writing.update_record(root, [{"folder": folder, "requirement": item.requirement, "reason": item.reason}])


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
    if arguments.list:
        return _list(arguments.shared)
    if arguments.clear:
        return _clear(arguments.clear == "all", arguments.shared)
    added = [addition(what) for listed in arguments.add for what in listed.split(",")]
    wishes = Wishes(add=tuple(added), headers=arguments.headers, cuda=arguments.cuda, shared=arguments.shared)
    libraries = [name for name in added if name not in (*PARTS, *GROUPS)]
    done: list[str] = []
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
        _show_plan(wanted, writing.require_root(arguments.shared))
        if not arguments.yes and not _agreed():
            return 1
        try:
            _install(wanted, arguments)
        except CujitError as error:
            if not sys.stdout.isatty():  # the finding goes to standard error, which a saved report may lack
                say(f"Stopped: {error.findings[0].summary}")
            raise
        done += [item.requirement for item in wanted]
    if libraries:
        with writing.locked(say, arguments.shared) as root:
            writing.update_record(root, added=libraries)
        done += libraries
    report = examine_with_progress(
        prove=not arguments.dry_run, wishes=Wishes(cuda=arguments.cuda, may_be_image_build=True)
    )
    if not done:
        say(
            "Nothing needs fetching."
            if report.sound
            else "Nothing in cujitfix's store would help here. The remedy is below."
        )
    status = show_verdict(report, fetched=bool(done))
    if done:
        say("Programs get this through `import cujitfix`, the hook or `cujitfix run`.")
    return status
