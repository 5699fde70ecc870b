"""Loads the right driver library, and learns its CUDA version without cuInit, which would break every later fork."""

import ctypes
import os
from collections.abc import Sequence

from cujitfix.catalog.layouts import DRIVER_FOLDERS
from cujitfix.catalog.parts import DRIVER, DRIVER_COMPANIONS
from cujitfix.findings import NOTE, Finding
from cujitfix.inventory.model import Driver
from cujitfix.releases import Version
from cujitfix.store import Holdings, untrusted
from cujitfix.system import host
from cujitfix.system.common import expand, names_in, read_text, stamp_of

STUB_FIX = (
    f"Take the stubs folder out of {host.LIBRARY_PATH}, and delete any libcuda.so.1 link to a stub. "
    "In a container, start it with GPU access (docker run --gpus all)."
)
_STUB_LIBRARY = 34


def open_driver(name: str = DRIVER) -> ctypes.CDLL | None:
    return host.open_by_name(name, DRIVER_FOLDERS)


def origin_of(path: str) -> str:
    folders = os.path.realpath(path).split(os.sep)[:-1]
    return "compat" if {"compat", "cuda-compat"}.intersection(folders) else "wsl" if "wsl" in folders else "system"


def _series_of(path: str) -> Version | None:
    """A driver library's real name ends in its driver's version."""
    version = Version.parse(os.path.basename(os.path.realpath(path)).partition(".so.")[2])
    return version if version and version.major > 100 else None


def _kernel_module(paths: Sequence[str]) -> Version | None:
    """Where /sys does not tell, the driver library that was installed with the module does."""
    others = (_series_of(path) for path in paths if origin_of(path) != "compat")
    return Version.parse(read_text(host.KERNEL_MODULE).strip()) or next(filter(None, others), None)


def kernel_module() -> Version | None:
    return _kernel_module(host.paths_of(DRIVER, DRIVER_FOLDERS))


def circumstances(path: str) -> dict[str, object]:
    """All that the trial of a forward-compatibility driver depends on."""
    module = kernel_module()
    # Their PCI numbers. NVML would tell more, but it loads the system's driver library, which then keeps the soname.
    gpus = sorted({read_text(path).strip() for path in expand("/sys/module/nvidia/drivers", "pci:nvidia/0*/device")})
    return {"path": path, "file": list(stamp_of(path)[2:]), "module": str(module or ""), "gpus": gpus}


def _trials(holdings: Holdings) -> dict[str, int]:
    """What cuInit answered to each driver that `fix` has tried, if nothing has changed since."""
    holding = (trial for trial in holdings.drivers if circumstances(trial["path"]).items() <= trial.items())
    return {trial["path"]: trial.get("status", 1) for trial in holding}


def companions_of(path: str) -> list[str]:
    folder = os.path.dirname(os.path.realpath(path))
    names = sorted(names_in(folder))
    return [os.path.join(folder, name) for start in DRIVER_COMPANIONS for name in names if name.startswith(start)]


def _open_with_companions(path: str) -> ctypes.CDLL:
    for companion in companions_of(path):
        try:
            ctypes.CDLL(companion)
        except OSError:
            continue  # the driver needs it only for PTX
    return ctypes.CDLL(path)


def _status(library: ctypes.CDLL) -> tuple[int, int]:
    number = ctypes.c_int()
    status = library.cuDriverGetVersion(ctypes.byref(number)) if hasattr(library, "cuDriverGetVersion") else 1
    return status, number.value


def _stub(path: str) -> Finding:
    summary = f"The CUDA driver that this process gets is a stub, made only for linking: {path}."
    return Finding("driver-stub", summary, STUB_FIX, {"path": path})


def _misfit(path: str, paths: Sequence[str], trials: dict[str, int]) -> Finding | None:
    """Why a driver library cannot work here, as far as that shows without loading it."""
    module, series = _kernel_module(paths), _series_of(path)
    if origin_of(path) != "wsl" and any(origin_of(other) == "wsl" for other in paths):
        why = "is a Linux driver's, and under WSL only Windows' own works"
    elif module and series and (series < module if origin_of(path) == "compat" else series != module):
        why = f"is of driver {series}, and the kernel module is {module}"
    elif trials.get(path):
        why = f"answered error {trials[path]} on this GPU"
    else:
        return None
    fix = f"Take its folder out of {host.LIBRARY_PATH} and /etc/ld.so.conf.d. After a driver update, reboot."
    return Finding("driver-mismatch", f"The driver library {path} {why}.", fix, {"path": path})


def _best(trials: dict[str, int]) -> tuple[ctypes.CDLL | None, list[Finding]]:
    """The first that is neither a stub nor a misfit, with the faults of those that stand in front of it."""
    paths = [path for path in host.paths_of(DRIVER, DRIVER_FOLDERS) if host.is_sound(path)]
    in_front: list[Finding] = []
    for path in paths if len(paths) > 1 else ():
        try:
            if fault := _misfit(path, paths, trials):
                in_front.append(fault)
                continue
            has_others = any(fault.code == "driver-mismatch" for fault in in_front)  # whose companions would be found
            library = _open_with_companions(path) if has_others else ctypes.CDLL(path) if in_front else open_driver()
        except OSError:
            continue
        if library and _status(library)[0] == _STUB_LIBRARY:
            host.close_library(library)
            in_front.append(_stub(path))
        elif library:
            cure = f" cujitfix loads {path} first."
            return library, [
                fault._replace(summary=fault.summary + cure, facts={**fault.facts, "cured": True}, severity=NOTE)
                for fault in in_front[:1]
            ]
    return open_driver(), []


def _forward(trials: dict[str, int], holdings: Holdings) -> ctypes.CDLL | None:
    for path in [path for path, status in trials.items() if not status and host.is_sound(path)]:
        try:
            if not (path.startswith(holdings.packages) and untrusted(path)):
                return _open_with_companions(path)
        except OSError:
            continue
    return None


def find_driver(holdings: Holdings) -> tuple[Driver | None, list[Finding]]:
    """It is chosen here, since only loading it tells its version, and the first copy keeps the soname."""
    library, findings = host.loaded_library(DRIVER), list[Finding]()
    if library is None:
        trials = _trials(holdings)
        library = _forward(trials, holdings)
        library, findings = (library, []) if library else _best(trials)
    if library is None:
        return None, []
    path, (status, number) = host.path_of(library), _status(library)
    if status == _STUB_LIBRARY:
        return None, [_stub(path)]
    return (None, []) if status or number < 1000 else (Driver(Version.unpack(number), path, origin_of(path)), findings)
