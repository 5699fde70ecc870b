"""Where the store and the cache live, and whether those places can be trusted."""

import os

from cujitfix.settings import folder_variable
from cujitfix.system import host
from cujitfix.system.common import names_in, stamp_of

# All that any release has kept in the cache's folder, at the format that it wrote.
_CACHE_FOLDERS = ("cache/v1", "carried/v1", "headers/v1", "homes/v1", "starts/v1")


def own_folder(purpose: str) -> str | None:
    """cujitfix's folder for "data" or "cache". None when the user has no home folder."""
    if chosen := folder_variable("CUJITFIX_HOME"):
        return chosen
    base = host.user_folder(purpose)
    return os.path.join(base, "cujitfix") if base else None


def empty_cache() -> None:
    """Only our own folders go: the store may share this one, and CUJITFIX_HOME may hold the user's files too."""
    import shutil

    if base := own_folder("cache"):
        for name in _CACHE_FOLDERS:
            shutil.rmtree(os.path.join(base, name), ignore_errors=True)


def note_use(path: str) -> None:
    try:
        os.utime(path)
    except OSError:
        pass  # it will only be pruned sooner


def prune(folder: str, keep: int) -> None:
    """Delete all but the entries that were last used. Call it after adding one."""
    paths = [os.path.join(folder, name) for name in names_in(folder)]
    for path in sorted(paths, key=lambda path: stamp_of(path)[3:], reverse=True)[keep:]:
        try:
            if os.path.isdir(path):
                import shutil

                shutil.rmtree(path)
            else:
                os.unlink(path)
        except OSError:
            continue  # another process was first


def exposed_part(base: str, path: str, trusted_like: str | None = None) -> str | None:
    """The first place from `base` down to `path` that other users can write, if any. Raises OSError.

    Those who can write to `trusted_like` do not count.
    """
    if host.others_can_write(base, shared_parent=not trusted_like, trusted_like=trusted_like):
        return base
    for part in os.path.relpath(path, base).split(os.sep):
        base = os.path.join(base, part)
        if host.others_can_write(base, trusted_like=trusted_like):
            return base
    return None


def make_private(path: str, readable: bool = False) -> None:
    """Create a folder, and the parents that it lacks, for this user alone. Others may read a `readable` one."""
    parent = os.path.dirname(path)
    if parent != path and not os.path.lexists(parent):
        make_private(parent, readable)
    is_new = not os.path.isdir(path)
    os.makedirs(path, 0o700, exist_ok=True)
    if readable and is_new:
        os.chmod(path, 0o755)  # whatever the umask


def write_atomically(path: str, data: bytes, durable: bool = False) -> None:
    """Readers see the old file or the new one, never a part."""
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        try:
            os.unlink(temporary)
        except OSError:
            pass
        raise
