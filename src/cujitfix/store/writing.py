"""Writes the store. A package or a record appears whole or not at all, so a crash leaves it usable."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from typing import Any

from cujitfix import store
from cujitfix.catalog.packages import Package
from cujitfix.errors import CujitError
from cujitfix.findings import ERROR, Finding
from cujitfix.releases import Version
from cujitfix.system import host
from cujitfix.system.common import names_in, read_text
from cujitfix.system.folders import make_private, write_atomically

_LOCK_MINUTES = 30


def failure(code: str, summary: str, fix: str) -> CujitError:
    return CujitError([Finding(code, summary, fix, {})])


def require_root() -> str:
    root = store.store_root()
    if root is None:
        raise failure(
            "store-unusable", "There is no home folder for cujitfix's store.", "Set CUJITFIX_HOME to a folder."
        )
    return root


def _prepare(root: str) -> None:
    for name in ("packages", "environments"):
        make_private(os.path.join(root, name))
        if problem := store.untrusted(os.path.join(root, name)):
            raise CujitError([problem._replace(severity=ERROR)])


@contextlib.contextmanager
def locked(say: Callable[[str], None]) -> Iterator[str]:
    """The store's root, with no other writer at work. The lock dies with its holder."""
    import filelock

    root = require_root()
    try:
        _prepare(root)
        lock = filelock.FileLock(os.path.join(root, "lock"))
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            say("Waiting for another `cujitfix fix` to finish...")
            lock.acquire(timeout=_LOCK_MINUTES * 60)
        try:
            _sweep(root)
            yield root
        finally:
            _sweep(root)
            lock.release()
    except filelock.Timeout:
        raise failure(
            "store-unusable", f"Another process has held the store for {_LOCK_MINUTES} minutes.", "Stop it."
        ) from None
    except OSError as error:
        summary = f"cujitfix's store at {root} cannot be written: {error.strerror or error}."
        raise failure("store-unusable", summary, "Free some space, or set CUJITFIX_HOME to another folder.") from None


def _sweep(root: str) -> None:
    """Remove what unfinished runs left."""
    shutil.rmtree(os.path.join(root, "staging"), ignore_errors=True)


def staging_folder(root: str) -> str:
    # A new name each time: the installer of a killed run may still be writing to the old one.
    folder = os.path.join(root, "staging", os.urandom(4).hex())
    make_private(folder)
    return folder


def _is_whole(folder: str) -> bool:
    try:
        with open(os.path.join(folder, "contents.json"), "rb") as file:
            sizes = json.load(file)
        return all(os.path.getsize(os.path.join(folder, name)) == size for name, size in sizes.items())
    except (OSError, ValueError, AttributeError):
        return False


def find_package(root: str, package: Package) -> str | None:
    """The name of an intact folder that meets the requirement. Environments share them."""
    from packaging.requirements import Requirement

    wanted = Requirement(package.requirement).specifier
    for name in sorted(names_in(os.path.join(root, "packages")), reverse=True):
        version = name.removeprefix(f"{package.wheel}-").removesuffix(f"-{host.PROCESSOR}")
        if (
            Version.parse(version.partition(".post")[0])
            and version in wanted
            and _is_whole(os.path.join(root, "packages", name))
        ):
            return name
    return None


def adopt(root: str, unpacked: str, package: Package) -> str:
    """Move a freshly unpacked wheel into the store, and give its folder's name."""
    prefix = package.wheel.replace("-", "_") + "-"
    found = [name.removeprefix(prefix).rpartition(".")[0] for name in names_in(unpacked) if name.startswith(prefix)]
    if len(found) != 1:
        raise failure(
            "fetch-failed", f"The installer reported success, but did not unpack {package.wheel}.", "Try again."
        )
    sizes = {}
    for folder, _, files in os.walk(unpacked):
        os.chmod(folder, 0o700)
        for path in (os.path.join(folder, name) for name in files):
            os.chmod(path, 0o700)
            with open(path, "rb+") as file:
                os.fsync(file.fileno())
            sizes[os.path.relpath(path, unpacked)] = os.path.getsize(path)
    write_atomically(os.path.join(unpacked, "contents.json"), json.dumps(sizes).encode(), durable=True)
    name = f"{package.wheel}-{found[0]}-{host.PROCESSOR}"
    destination = os.path.join(root, "packages", name)
    if os.path.exists(destination):  # damaged, or it would have been used
        os.replace(destination, os.path.join(staging_folder(root), "damaged"))
    os.replace(unpacked, destination)
    return name


def records(root: str) -> Iterator[dict[str, Any]]:
    folder = os.path.join(root, "environments")
    for name in sorted(names_in(folder)):
        if name.endswith(".json"):
            with contextlib.suppress(OSError, ValueError, RecursionError):
                yield store.read_record(os.path.join(folder, name))


def record_packages(root: str, added: list[dict[str, str]]) -> None:
    """Each entry has a "folder", a "requirement" and a "reason"."""
    environment = store.this_environment()
    earlier = [
        entry for record in records(root) if record["environment"] == environment for entry in record["packages"]
    ]
    packages = {entry["folder"]: entry for entry in (*earlier, *added)}
    record = {"format": store.FORMAT, "environment": environment, "packages": list(packages.values())}
    write_atomically(store.record_path(root), json.dumps(record, indent=2).encode(), durable=True)


def _wish_path(root: str) -> str:
    return store.record_path(root).removesuffix(".json") + ".headers"


def want_headers(release: Version) -> bool:
    """Note that a compile in this environment lacked CUDA's headers. Tells whether that could be done."""
    try:
        root = require_root()
        _prepare(root)
        write_atomically(_wish_path(root), str(release).encode())
    except (OSError, CujitError):
        return False
    return True


def wanted_headers() -> Version | None:
    root = store.store_root()
    return Version.parse(read_text(_wish_path(root))) if root else None


def clear(root: str, everything: bool) -> int:
    """Forget this environment, or all, and delete the packages that none uses any more. Gives their number."""
    folder = os.path.join(root, "environments")
    for path in (
        [os.path.join(folder, name) for name in names_in(folder)]
        if everything
        else [store.record_path(root), _wish_path(root)]
    ):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    used = {entry["folder"] for record in records(root) for entry in record["packages"]}
    unused = [name for name in names_in(os.path.join(root, "packages")) if name not in used]
    for name in unused:
        os.replace(os.path.join(root, "packages", name), os.path.join(staging_folder(root), "unused"))
    return len(unused)
