"""Writes the store. A package or a record appears whole or not at all, so a crash leaves it usable."""

import contextlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cujitfix import store
from cujitfix.errors import CujitError
from cujitfix.findings import ERROR, Finding
from cujitfix.releases import Version
from cujitfix.store import integrity
from cujitfix.system import host
from cujitfix.system.common import expand, names_in, read_text
from cujitfix.system.folders import make_private, write_atomically

_LOCK_MINUTES = 30


def failure(code: str, summary: str, fix: str) -> CujitError:
    return CujitError([Finding(code, summary, fix, {})])


def require_root(shared: bool = False) -> str:
    root = store.store_root(shared)
    if root is None:
        fix = "Set CUJITFIX_HOME to a folder, or pass --shared."
        raise failure("store-unusable", "There is no home folder for cujitfix's store.", fix)
    return root


def _prepare(root: str) -> None:
    for name in ("packages", "environments"):
        make_private(os.path.join(root, name), readable=store.is_shared(root))
        if problem := store.untrusted(os.path.join(root, name)):
            raise CujitError([problem._replace(severity=ERROR)])


def _write(root: str, path: str, content: object) -> None:
    write_atomically(path, json.dumps(content, indent=2).encode(), durable=True)
    if store.is_shared(root):
        os.chmod(path, 0o644)


@contextlib.contextmanager
def locked(say: Callable[[str], None], shared: bool = False) -> Iterator[str]:
    """The store's root, with no other writer at work. The lock dies with its holder."""
    import filelock

    root = require_root(shared)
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
        fix = (
            "Run this as the environment's owner, or without --shared."
            if shared
            else "Free some space, or set CUJITFIX_HOME to another folder."
        )
        raise failure("store-unusable", summary, fix) from None


def _sweep(root: str) -> None:
    """Remove what unfinished runs left."""
    shutil.rmtree(os.path.join(root, "staging"), ignore_errors=True)


def staging_folder(root: str) -> str:
    # A new name each time: the installer of a killed run may still be writing to the old one.
    folder = os.path.join(root, "staging", os.urandom(4).hex())
    make_private(folder)
    return folder


def _allows(requirement: str, version: str) -> bool:
    from packaging.requirements import Requirement

    return bool(Version.parse(version.partition(".post")[0])) and version in Requirement(requirement).specifier


def _wheel_of(requirement: str) -> str:
    from packaging.requirements import Requirement

    return Requirement(requirement).name


def find_package(root: str, requirement: str) -> str | None:
    """The name of an intact folder that meets the requirement. Environments share them."""
    for name in sorted(names_in(os.path.join(root, "packages")), reverse=True):
        version = name.removeprefix(f"{_wheel_of(requirement)}-").removesuffix(f"-{host.PROCESSOR}")
        if _allows(requirement, version) and integrity.is_whole(os.path.join(root, "packages", name)):
            return name
    return None


def unpacked_version(unpacked: str, requirement: str) -> str | None:
    """Its version, if the folder holds what was asked for."""
    prefix = _wheel_of(requirement).replace("-", "_") + "-"
    found = [name.removeprefix(prefix).rpartition(".")[0] for name in names_in(unpacked) if name.startswith(prefix)]
    return found[0] if len(found) == 1 and _allows(requirement, found[0]) else None


def adopt_wheel(root: str, unpacked: str, requirement: str) -> str:
    """Check a freshly unpacked wheel, move it into the store, and give its folder's name."""
    if not (version := unpacked_version(unpacked, requirement)):
        summary = f"The installer reported success, but did not unpack {requirement}."
        raise failure("fetch-failed", summary, "Look for an override of that package in your pip or uv settings.")
    altered = integrity.altered_file(unpacked)
    if fault := f"{altered} arrived damaged" if altered else integrity.load_failure(unpacked):
        fix = (
            "If the wheel is damaged, get it again: clear pip's or uv's cache, or replace it in your folder of wheels."
        )
        raise failure("fetch-failed", f"{requirement} was not kept: {fault}.", fix)
    return adopt(root, unpacked, f"{_wheel_of(requirement)}-{version}-{host.PROCESSOR}")


def adopt(root: str, unpacked: str, name: str) -> str:
    sizes, mode = {}, 0o755 if store.is_shared(root) else 0o700
    for folder, _, files in os.walk(unpacked):
        os.chmod(folder, mode)
        for path in (path for file in files if not os.path.islink(path := os.path.join(folder, file))):
            os.chmod(path, mode)
            with open(path, "rb+") as file:
                os.fsync(file.fileno())
            sizes[os.path.relpath(path, unpacked)] = os.path.getsize(path)
    _write(root, os.path.join(unpacked, integrity.CONTENTS), sizes)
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


def _marker_path(root: str) -> str:
    """While this file exists, the hook starts cujitfix in programs that import no consumer. It spells the name too."""
    name = os.path.realpath(sys.prefix).replace(os.sep, "%").replace(":", "")[-200:]
    return os.path.join(root, "added", "shared" if store.is_shared(root) else name)


def update_record(
    root: str,
    packages: Sequence[dict[str, str]] = (),
    added: Sequence[str] = (),
    drivers: Sequence[dict[str, Any]] = (),
) -> None:
    """Each of `packages` has a "folder", a "requirement" and a "reason"."""
    environment = store.environment_in(root)
    record = next((record for record in records(root) if record["environment"] == environment), {})
    record |= {"format": store.FORMAT, "environment": environment}
    record["packages"] = list({entry["folder"]: entry for entry in (*record.get("packages", ()), *packages)}.values())
    if drivers:
        record["drivers"] = list({entry["path"]: entry for entry in (*record.get("drivers", ()), *drivers)}.values())
    if added:
        record["added"] = list(dict.fromkeys((*record.get("added", ()), *added)))
        make_private(os.path.dirname(_marker_path(root)), readable=store.is_shared(root))
        _write(root, _marker_path(root), {"format": store.FORMAT})
    _write(root, store.record_path(root), record)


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
    own = [store.record_path(root), _wish_path(root), _marker_path(root)]
    for path in [*expand(root, "environments/*"), *expand(root, "added/*")] if everything else own:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
    used = {entry["folder"] for record in records(root) for entry in record["packages"]}
    unused = [name for name in names_in(os.path.join(root, "packages")) if name not in used]
    for name in unused:
        os.replace(os.path.join(root, "packages", name), os.path.join(staging_folder(root), "unused"))
    return len(unused)
