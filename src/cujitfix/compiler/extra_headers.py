"""Headers for a compile that would otherwise lack them: stand-ins for the standard ones, and NVRTC's bundle."""

import os
import re

from cujitfix.compiler.cache.manifest import Unkeyable
from cujitfix.compiler.cache.options import effects_of
from cujitfix.compiler.calls import CompileCall, NvvmCall
from cujitfix.compiler.forks import library_calls
from cujitfix.compiler.native import Nvrtc
from cujitfix.releases import Version
from cujitfix.system.folders import exposed_part, make_private, note_use, own_folder, prune

STANDARD_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "standard_headers")
_BUNDLE_FORMAT = 1
_MOST_BUNDLES = 8
_MISSING = re.compile(r'open source file "([\w.]+)"')
_UNMARKED_IN_THRUST = re.compile(r"thrust[/\\][\w/\\.]+\(\d+\): error: A function without execution space")
_ANGLED = re.compile(rb"#\s*include\s*<([\w.]+)>")


def _is_standard(name: str) -> bool:
    return os.path.isfile(os.path.join(STANDARD_FOLDER, name))


def lacked_standard(log: str) -> bool:
    return any(map(_is_standard, _MISSING.findall(log)))


def refused_thrust(log: str) -> bool:
    """Some of Thrust's headers have functions that are marked for neither the host nor the device."""
    return bool(_UNMARKED_IN_THRUST.search(log))


def surely_needs_standard(call: CompileCall | NvvmCall) -> bool:
    """Whether the source begins by including a standard header that it has not been given."""
    if not isinstance(call, CompileCall) or not any(_is_standard(n.decode()) for n in _ANGLED.findall(call.source)):
        return False
    from cujitfix.compiler.workers.precompiled import preamble_of

    try:
        folders = ["", os.path.dirname(call.name), *effects_of(call.flags).folders]
    except Unkeyable:
        return False
    preamble, given = preamble_of(call.source), {name for name, _ in call.headers}
    names = [match[1].decode() for match in map(_ANGLED.match, preamble.directives if preamble else ()) if match]
    return any(
        _is_standard(name) and name not in given and not any(os.path.exists(os.path.join(f, name)) for f in folders)
        for name in names
    )


def bundled_folders(compiler: Nvrtc, version: Version, found: list[str], unpack: bool) -> list[str]:
    """The folders of NVRTC's own copy of CUDA's and CCCL's headers, if `found` lacks any of those."""
    needed = ("cuda_fp16.h", "crt/host_defines.h", "cuda/std")
    if all(any(os.path.exists(os.path.join(folder, name)) for folder in found) for name in needed):
        return []
    if not (base := own_folder("cache")):
        return []
    folder = os.path.join(base, "headers", f"v{_BUNDLE_FORMAT}", str(version))
    try:
        if unpack and not os.path.isdir(folder) and not library_calls.would_hang:
            _unpack(compiler, folder)
        note_use(folder)
        return [] if exposed_part(base, folder) else [folder, os.path.join(folder, "cccl")]
    except OSError:
        return []


def _unpack(compiler: Nvrtc, folder: str) -> None:
    """The folder appears whole or not at all."""
    import tempfile

    make_private(os.path.dirname(folder))
    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as scratch:
        os.mkdir(fresh := os.path.join(scratch, "include"), 0o700)
        with library_calls:
            unpacked = compiler.unpack_headers(fresh)
        try:
            if unpacked:
                os.rename(fresh, folder)
        except OSError:
            pass  # another process was quicker
    prune(os.path.dirname(folder), keep=_MOST_BUNDLES)
