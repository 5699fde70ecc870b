"""Shows what must be fetched into the store, asks, and fetches it."""

import os
import shutil

from cujitfix import store
from cujitfix.cli.output import BOLD, can_ask, say, say_prose
from cujitfix.doctor.contents import without_places
from cujitfix.repair.fetch import fetch_from_conda, fetch_wheel
from cujitfix.repair.wants import Want
from cujitfix.store import integrity, writing
from cujitfix.system import host

_ROOM_PER_MEGABYTE = 3  # the wheel, and its files unpacked


def agreed(question: str = "Fetch these?", otherwise: str = "Nothing was fetched") -> bool:
    if not can_ask():
        say(f"{otherwise}: there is no terminal to ask on. Pass --yes to go ahead.")
        return False
    try:
        answer = input(f"{question} [y/N] ")
    except EOFError:
        answer = ""
    if answer.strip().lower() not in ("y", "yes"):
        say(f"{otherwise}.")
        return False
    return True


def free_megabytes(folder: str) -> int:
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


def show_plan(wanted: list[Want], root: str) -> list[Want]:
    """Gives those that must be downloaded."""
    absent = [item for item in wanted if not _in_store(root, item)]
    say_prose(
        f"Plan: {'fetch these into' if absent else 'use these from'} {root}. Your packages stay as they are.", BOLD
    )
    for item in wanted:
        source = " from conda-forge" if item.conda else ""
        size = f" (about {item.megabytes} MB)" if item.megabytes else ""
        say_prose(f"{item.requirement}{source + size if item in absent else ' (already there)'}", indent=2)
        say_prose(f"because: {without_places(item.reason)}", indent=4)
    if absent:
        total, free = sum(item.megabytes for item in absent), free_megabytes(root)
        room = total * _ROOM_PER_MEGABYTE
        sizes = f"About {total:,} MB to download, and up to {room:,} MB of disk. {free:,} MB are free."
        say(sizes, BOLD if free < room else "")
    return absent


def show_download(wanted: list[Want]) -> None:
    if wheels := [item.requirement for item in wanted if not item.conda]:
        command = host.quote_command(["pip", "download", "--no-deps", "-d", "wheels", *wheels])
        say(f"With no network here, run this elsewhere, then pass --wheels wheels:\n  {command}")
    if len(wheels) < len(wanted):
        say_prose("What comes from conda-forge needs a network, or a channel's mirror, on this machine.")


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


def install(wanted: list[Want], wheels: str | None = None, shared: bool = False) -> None:
    with writing.locked(say, shared) as root:
        for number, item in enumerate(wanted, 1):
            folder = _stored(root, item, wheels, f"{number} of {len(wanted)}")
            writing.update_record(root, [{"folder": folder, "requirement": item.requirement, "reason": item.reason}])
