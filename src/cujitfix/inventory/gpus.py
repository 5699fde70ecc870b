"""The visible GPUs, in CUDA's order, learnt without calling cuInit in this process."""

import ctypes
import os
from collections.abc import Callable

from cujitfix.catalog.parts import NVML
from cujitfix.inventory.driver import open_driver
from cujitfix.inventory.model import Gpu
from cujitfix.system import host
from cujitfix.system.common import interpreter

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_CHILD_SECONDS = 60
_CHILD = f"""
import ctypes, sys
cuda = ctypes.CDLL(sys.argv[1])
count, device, major, minor = (ctypes.c_int() for _ in range(4))
status = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
if status not in (0, 100):
    sys.exit(1)
for index in range(count.value):
    cuda.cuDeviceGet(ctypes.byref(device), index)
    cuda.cuDeviceGetAttribute(ctypes.byref(major), {_CAPABILITY_MAJOR}, device)
    cuda.cuDeviceGetAttribute(ctypes.byref(minor), {_CAPABILITY_MINOR}, device)
    print(major.value * 10 + minor.value)
"""
_answers: dict[tuple[object, ...], tuple[Gpu, ...]] = {}


def _text(function: "ctypes._NamedFuncPointer | None", *arguments: object) -> str:
    """Call a function whose arguments include a text buffer, given as None, and its size."""
    buffer = ctypes.create_string_buffer(96)
    if function is not None:
        function(*[buffer if argument is None else argument for argument in arguments])
    return buffer.value.decode("utf-8", "replace")


def _from_running_driver() -> list[Gpu] | None:
    """Exact and free, but only once someone else has called cuInit."""
    cuda, count = open_driver(), ctypes.c_int()
    if cuda is None or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return None
    gpus = []
    for index in range(count.value):
        device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        cuda.cuDeviceGet(ctypes.byref(device), index)
        cuda.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        name = _text(getattr(cuda, "cuDeviceGetName", None), None, 96, device)
        gpus.append(Gpu(major.value * 10 + minor.value, name))
    return gpus


def _from_nvml() -> list[Gpu] | None:
    """Every GPU in PCI order, whatever CUDA_VISIBLE_DEVICES says."""
    nvml, count = open_driver(NVML), ctypes.c_uint()
    if nvml is None or nvml.nvmlInit_v2():
        return None
    try:
        if nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)):
            return None
        gpus = []
        for index in range(count.value):
            device, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
            if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)):
                continue  # not ours to use, so CUDA does not count it either
            if nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor)):
                return None
            name, uuid = (
                _text(getattr(nvml, f"nvmlDeviceGet{what}", None), device, None, 96) for what in ("Name", "UUID")
            )
            gpus.append(Gpu(major.value * 10 + minor.value, name, uuid))
        return gpus
    finally:
        if hasattr(nvml, "nvmlShutdown"):
            nvml.nvmlShutdown()


def _from_child() -> list[Gpu] | None:
    import subprocess

    cuda = open_driver()
    if cuda is None:
        return None
    try:
        command = [interpreter(), "-I", "-S", "-c", _CHILD, host.path_of(cuda)]
        answer = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CHILD_SECONDS, check=True
        )
        return [Gpu(int(arch)) for arch in answer.stdout.split()]
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def _select(gpus: list[Gpu], visible: str | None, by_bus: bool) -> tuple[list[Gpu], bool]:
    """Apply CUDA_VISIBLE_DEVICES to NVML's list, and tell whether the result is certain."""
    uniform = len({gpu.arch for gpu in gpus}) <= 1
    # By default CUDA puts the fastest first, by a measure that only the driver knows.
    ordered = gpus if by_bus else sorted(gpus, key=lambda gpu: -gpu.arch)
    if visible is None:
        return ordered, uniform or by_bus
    chosen: list[Gpu] = []
    for entry in map(str.strip, visible.split(",")):
        if entry.startswith("MIG-"):
            return ordered[:1], uniform
        if entry.startswith("GPU-"):
            matches = [gpu for gpu in gpus if gpu.uuid.startswith(entry)]
        else:
            matches = ordered[int(entry) :][:1] if entry.isdecimal() and len(entry) < 9 else []
        if len(matches) != 1:
            break  # as CUDA does at the first entry that names no device
        if matches[0] in chosen:
            return [], False  # CUDA refuses a list with a repeat, or cuts it short: only the driver can tell
        chosen += matches
    return chosen, uniform or by_bus or not chosen or visible.strip().startswith("GPU-")


def _ask(source: Callable[[], list[Gpu] | None]) -> list[Gpu] | None:
    try:
        return source()
    except AttributeError:  # a library too old to have the function
        return None


def visible_gpus(exact: bool) -> tuple[Gpu, ...]:
    """With `exact`, a child process settles what NVML leaves open, such as the order of mixed GPUs."""
    visible, order = os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("CUDA_DEVICE_ORDER")
    key = (visible, order, exact)
    if key not in _answers:
        gpus = _ask(_from_running_driver)
        if gpus is None:
            listed = _ask(_from_nvml)
            gpus, certain = ([], False) if listed is None else _select(listed, visible, order == "PCI_BUS_ID")
            if exact and not certain and (asked := _from_child()) is not None:
                gpus = asked
        _answers[key] = tuple(gpus)
    return _answers[key]
