"""Looks at each link between the card and cuInit. It is slow, so it is only for when no GPU can be used."""

import contextlib
import errno
import os
import subprocess
import sys
from typing import NamedTuple

from cujitfix.catalog.layouts import DRIVER_FOLDERS
from cujitfix.catalog.parts import DRIVER, NVML
from cujitfix.system import host
from cujitfix.system.common import expand, interpreter, names_in, read_text

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_CONTAINERS = {"/.singularity.d": "apptainer", "/.dockerenv": "docker", "/run/.containerenv": "podman"}
_SLURMS_GPUS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")
_SECONDS = 60
# In a child: cuInit would break this process's forks, and a broken driver may hang or crash.
_ASK = """
import ctypes, sys
def ask(path, name, *arguments):
    try: print(getattr(ctypes.CDLL(path), name)(*arguments), flush=True)
    except (OSError, AttributeError): print(-1, flush=True)
count = ctypes.c_uint()
ask(sys.argv[2], "nvmlInit_v2")
ask(sys.argv[2], "nvmlDeviceGetCount_v2", ctypes.byref(count))
print(count.value, flush=True)
ask(sys.argv[1], "cuInit", 0)
"""


class Device(NamedTuple):
    path: str
    error: int = 0  # from opening it
    group: str = ""  # whose members may open it, if this user is none


class Hardware(NamedTuple):
    cards: tuple[str, ...] = ()  # for each on the bus, the kernel module that holds it
    listed: int = 0  # by the kernel module
    has_module: bool = False
    module_version: str = ""
    has_secure_boot: bool = False
    devices: tuple[Device, ...] = ()
    uses_device_files: bool = True  # the usual ones, which Windows, WSL and Jetson lack
    container: str = ""
    is_slurm_job_without_gpu: bool = False
    has_libraries: bool = False
    visible: str | None = None  # CUDA_VISIBLE_DEVICES
    nvml: int | None = None  # nvmlInit's status
    nvml_count: int = 0
    init: int | None = None  # cuInit's status

    def facts(self) -> dict[str, int]:
        return {name: status for name, status in (("status", self.init), ("nvml", self.nvml)) if status is not None}


def _windows_cards() -> tuple[str, ...]:
    cards: list[str] = []
    if sys.platform == "win32":
        import winreg

        def children(key: str) -> list[str]:
            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as opened:
                return [rf"{key}\{winreg.EnumKey(opened, index)}" for index in range(winreg.QueryInfoKey(opened)[0])]
            return []

        models = [key for key in children(r"SYSTEM\CurrentControlSet\Enum\PCI") if "VEN_10DE" in key.upper()]
        for card in (card for model in models for card in children(model)):
            with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, card) as key:
                # A card that was taken out keeps its key, but for this part of it.
                is_present = rf"{card}\Control" in children(card)
                if is_present and "CC_03" in str(winreg.QueryValueEx(key, "CompatibleIDs")[0]):
                    cards.append("")
    return tuple(cards)


def _linux_cards() -> tuple[str, ...]:
    return tuple(
        os.path.basename(os.readlink(link)) if os.path.islink(link := os.path.join(folder, "driver")) else ""
        for folder in expand("/sys/bus/pci/devices", "*")
        if read_text(folder, "vendor").startswith(_NVIDIA) and read_text(folder, "class").startswith(_DISPLAY_CLASS)
    )


def _device(path: str) -> Device:
    try:
        os.close(os.open(path, os.O_RDWR))
    except OSError as error:
        group = ""
        if sys.platform != "win32" and error.errno == errno.EACCES:
            import grp

            with contextlib.suppress(OSError, KeyError):
                status = os.stat(path)
                if status.st_gid and status.st_mode & 0o060 == 0o060:
                    group = grp.getgrgid(status.st_gid).gr_name
        return Device(path, error.errno or errno.EIO, group)
    return Device(path)


def _with_answers(hardware: Hardware, driver: str) -> Hardware:
    nvml = next(iter(host.paths_of(NVML, DRIVER_FOLDERS)), NVML)
    try:
        command = [interpreter(), "-I", "-S", "-c", _ASK, driver, nvml]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired):
        return hardware
    numbers = [int(word) for word in said.split() if word.lstrip(b"-").isdigit()]
    status, _, count, init = (None if number < 0 else number for number in [*numbers, -1, -1, -1, -1][:4])
    return hardware._replace(nvml=status, nvml_count=count or 0, init=init)


def look_at_hardware() -> Hardware:
    loaded = host.loaded_library(DRIVER)
    driver = (
        host.path_of(loaded) if loaded else next(filter(host.is_sound, host.paths_of(DRIVER, DRIVER_FOLDERS)), None)
    )
    hardware = Hardware(has_libraries=bool(driver), visible=os.environ.get("CUDA_VISIBLE_DEVICES"))
    if host.NAME == "windows":
        hardware = hardware._replace(cards=_windows_cards(), uses_device_files=False)
    else:
        names = [
            name
            for name in names_in("/dev")
            if name.removeprefix("nvidia").isdecimal() or name in ("nvidiactl", "nvidia-uvm")
        ]
        containers = [name for path, name in _CONTAINERS.items() if os.path.exists(path)]
        hardware = hardware._replace(
            cards=_linux_cards(),
            listed=len(names_in("/proc/driver/nvidia/gpus")),
            has_module=os.path.exists("/sys/module/nvidia") or os.path.exists("/proc/driver/nvidia"),
            module_version=read_text(host.KERNEL_MODULE).strip(),
            has_secure_boot=any(
                read_text(path).endswith("\1") for path in expand("/sys/firmware/efi/efivars", "SecureBoot-*")
            ),
            devices=tuple(_device(f"/dev/{name}") for name in sorted(names) if name.startswith("nvidia")),
            uses_device_files=not any(map(os.path.exists, ("/dev/dxg", "/etc/nv_tegra_release", "/dev/nvmap"))),
            container=next(iter(containers), "kubernetes" if "KUBERNETES_SERVICE_HOST" in os.environ else ""),
            is_slurm_job_without_gpu="SLURM_JOB_ID" in os.environ and not any(map(os.environ.get, _SLURMS_GPUS)),
        )
    return _with_answers(hardware, driver) if driver else hardware
