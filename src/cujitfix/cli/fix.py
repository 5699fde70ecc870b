"""`cujitfix fix`."""

import argparse
import os

from cujitfix import store
from cujitfix.catalog.packages import Package
from cujitfix.cli.doctor import examine_with_progress, show_verdict
from cujitfix.cli.output import BOLD, can_ask, say
from cujitfix.doctor.examination import examine
from cujitfix.releases import Version
from cujitfix.repair.fetch import fetch
from cujitfix.store import writing
from cujitfix.system import host
from cujitfix.system.common import names_in


def _list() -> int:
    root = writing.require_root()
    say(f"Store: {root}", BOLD)
    for record in writing.records(root):
        say(record["environment"] + (" (this one)" if record["environment"] == store.this_environment() else ""))
        for entry in record["packages"]:
            say(f"  {entry['folder']}: {entry.get('reason', '')}")
    folder = os.path.join(root, "packages")
    size = sum(os.path.getsize(os.path.join(parent, name)) for parent, _, names in os.walk(folder) for name in names)
    say(f"{len(names_in(folder))} packages, {size >> 20} MB.")
    return 0


def _clear(everything: bool) -> int:
    with writing.locked(say) as root:
        say(f"Removed {writing.clear(root, everything)} packages.")
    return 0


def _agreed() -> bool:
    if not can_ask():
        say("Nothing was changed: there is no terminal to ask on. Pass --yes to go ahead.")
        return False
    try:
        answer = input("Fetch these? [y/N] ")
    except EOFError:
        answer = ""
    if answer.strip().lower() not in ("y", "yes"):
        say("Nothing was changed.")
        return False
    return True


def _install(wanted: list[dict[str, str]], wheels: str | None) -> None:
    with writing.locked(say) as root:
        added = []
        for item in wanted:
            package = Package(item["part"], Version.parse(item["version"]) or Version())
            folder = writing.find_package(root, package)
            say(f"{package.requirement} is in the store already." if folder else f"Fetching {package.requirement}...")
            folder = folder or writing.adopt(root, fetch(package, writing.staging_folder(root), wheels), package)
            added.append({"folder": folder, "requirement": package.requirement, "reason": item["reason"]})
        writing.record_packages(root, added)


def run(arguments: argparse.Namespace) -> int:
    if arguments.list:
        return _list()
    if arguments.clear:
        return _clear(arguments.clear == "all")
    wanted = examine(prove=False, wishes={"headers": arguments.headers}, cuda=arguments.cuda).get("repair", [])
    if not wanted:
        report = examine_with_progress(cuda=arguments.cuda)
        say(
            "Nothing needs fetching."
            if report["sound"]
            else "Nothing in cujitfix's store would help here. The remedy is below."
        )
        return show_verdict(report)
    say(f"Plan: fetch these into {writing.require_root()}. Your packages stay as they are.", BOLD)
    for item in wanted:
        say(f"  {item['requirement']}\n    because: {item['reason']}")
    if arguments.dry_run:
        download = [
            "python",
            "-m",
            "pip",
            "download",
            "--no-deps",
            "-d",
            "wheels",
            *(item["requirement"] for item in wanted),
        ]
        say(f"With no network here, run this elsewhere, then pass --wheels wheels:\n  {host.quote_command(download)}")
        return 0
    if not arguments.yes and not _agreed():
        return 1
    _install(wanted, arguments.wheels)
    status = show_verdict(examine_with_progress(cuda=arguments.cuda), fetched=True)
    say("Programs get these libraries through `import cujitfix`, the hook or `cujitfix run`.")
    return status
