"""Gives a child process a machine with no CUDA of its own, through a private mount namespace.

So the real loader and real packages see only the toolkits and drivers that a test lays out.
"""

import ctypes
import os
import stat
import subprocess
import tempfile
from pathlib import Path

from support import downloads

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_NO_EXEC, _BIND, _RECURSIVE, _PRIVATE = 8, 0x1000, 0x4000, 0x40000
_LIBRARY_NAMES = ("cuda*", "nv[rJv]*", "nvidia-*", "cublas*", "cufft*", "cudnn*", "curand*", "cus[po]*", "nccl*")
_PATTERNS = ["usr/local/cuda*", "opt/cuda*", "opt/nvidia", "usr/lib/cuda", "usr/lib/wsl", "usr/bin/nvcc"]
_PATTERNS += [f"usr/{folder}/lib{name}" for folder in ("lib64", "lib/*-linux-gnu") for name in _LIBRARY_NAMES]
_OF_THE_GPU = ("sys/module", "sys/bus/pci/devices", "proc/driver")
OWN_CUDA = [path.relative_to("/") for pattern in _PATTERNS for path in Path("/").glob(pattern)]
_libc = ctypes.CDLL(None, use_errno=True)


def write_loader_cache(path, *folders):
    """Of the system's default folders and these, in this order."""
    configuration = path.with_suffix(".conf")
    configuration.write_text("".join(f"{folder}\n" for folder in folders))
    downloads.check("/sbin/ldconfig", "-X", "-i", "-f", configuration, "-C", path)


def _mount(source, target, kind=None, flags=0, options=None):
    texts = [text and os.fsencode(text) for text in (source, target, kind, options)]
    if _libc.mount(*texts[:3], ctypes.c_ulong(flags), texts[3]):
        raise OSError(ctypes.get_errno(), f"cannot mount on {target}")


def mount_noexec(folder):
    """In a child that has entered its namespace."""
    _mount("none", folder, "tmpfs", _NO_EXEC, "mode=700")


def prepare(root):
    """Gives the function that a child calls before it starts. What lies under `root` then appears under /."""
    hiding = root.with_name("hiding")
    for path in OWN_CUDA:
        if not os.path.lexists(hiding / path):
            (hiding / path).parent.mkdir(parents=True, exist_ok=True)
            os.mknod(hiding / path, stat.S_IFCHR, 0)  # how an overlay marks a name as deleted
    plain = downloads.once("loader-cache", lambda folder: write_loader_cache(folder / "ld.so.cache"))
    cache = next(path for path in (root / "etc/ld.so.cache", plain / "ld.so.cache") if path.exists())
    toolkits = [*root.glob("usr/local/cuda*"), *root.glob("opt/*")]
    user, group = os.geteuid(), os.getegid()

    def enter():
        if _libc.unshare(_NEW_MOUNTS | (_NEW_USER if user else 0)):
            raise OSError(ctypes.get_errno(), "the tests need root, or user namespaces")
        if user:
            for name, text in (
                ("setgroups", "deny"),
                ("uid_map", f"{user} {user} 1"),
                ("gid_map", f"{group} {group} 1"),
            ):
                Path("/proc/self", name).write_text(text)
        _mount("none", "/", flags=_RECURSIVE | _PRIVATE)
        _mount(cache, "/etc/ld.so.cache", flags=_BIND)
        for top in ("usr/local", "usr/lib", "usr/lib64", "usr/bin", "usr/include", "opt"):
            if layers := [str(layer / top) for layer in (root, hiding) if (layer / top).exists()]:
                _mount("overlay", f"/{top}", "overlay", options=f"lowerdir={':'.join(layers)}:/{top}")
        for folder in _OF_THE_GPU:
            if (root / folder).exists() and os.path.exists(f"/{folder}"):
                _mount(root / folder, f"/{folder}", flags=_BIND)
            elif os.path.exists("/proc/driver/nvidia") or (folder.endswith("devices") and os.path.exists(f"/{folder}")):
                _mount("none", f"/{folder}", "tmpfs")
        if (root / "dev").exists():
            for name in ("null", "zero", "urandom"):
                (root / "dev" / name).touch()
                _mount(f"/dev/{name}", root / "dev" / name, flags=_BIND)
            _mount(root / "dev", "/dev", flags=_BIND | _RECURSIVE)
        for toolkit in toolkits:  # so that a file is the same file under both of its paths
            _mount(toolkit, "/" / toolkit.relative_to(root), flags=_BIND)

    return enter


if __name__ == "__main__":  # fails where the machine does not allow it
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "root/opt").mkdir(parents=True)
        subprocess.run(["true"], preexec_fn=prepare(Path(folder, "root")), check=True)
