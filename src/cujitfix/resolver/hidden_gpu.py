"""Names the first broken link between the card and cuInit. cujitfix runs none of these commands."""

import errno
from collections.abc import Iterator

from cujitfix.findings import ERROR, NOTE, Finding
from cujitfix.inventory.hardware import Device, Hardware
from cujitfix.remedies import DRIVER, THIS_USER, AsRoot, ByHand, InstallSystemPackage, Remedy, UnsetVariable
from cujitfix.system import host

HIDDEN = "gpu-hidden"
NO_CARD = "this machine has no NVIDIA GPU"
_VISIBLE, _UVM = "CUDA_VISIBLE_DEVICES", "/dev/nvidia-uvm"
# cuInit's statuses, and NVML's.
_NO_DEVICE, _INVALID_DEVICE, _NOT_READY, _MISMATCH, _UNKNOWN = 100, 101, 802, 803, 999
_NVML_NO_PERMISSION, _NVML_LOST, _NVML_MISMATCH = 4, 15, 18
_DRIVER = InstallSystemPackage(DRIVER, is_for_this_machine=True)
_WITH_GPU = {
    "apptainer": "Start the container with `apptainer exec --nv`.",
    "podman": "On the host, start the container with `--device nvidia.com/gpu=all`.",
    "kubernetes": "Ask for a GPU in the pod's limits: `nvidia.com/gpu: 1`.",
    "docker": "On the host, start the container with `docker run --gpus all`.",
}


def has_card(machine: Hardware) -> bool:
    return bool(machine.cards or machine.listed or machine.nvml_count or machine.nvml in (_NVML_LOST, _NVML_MISMATCH))


def lacks_card(machine: Hardware) -> bool:
    """WSL and Jetson do not show theirs on the bus, so there it cannot be known."""
    return not has_card(machine) and (machine.uses_device_files or host.NAME == "windows")


class _Chain:
    """Each method gives what is broken at one link."""

    def __init__(self, machine: Hardware) -> None:
        self.machine = machine
        # Without this, nothing is known of /sys and /dev, as in a sandbox.
        self.is_on_bus = machine.uses_device_files and bool(machine.cards or machine.listed)
        self.gpu_files = [each for each in machine.devices if each.path[-1].isdecimal()]

    def broken(self, link: str, summary: str, *remedies: Remedy, severity: str = ERROR) -> Finding:
        return Finding(
            HIDDEN, summary, facts={"link": link, **self.machine.facts()}, severity=severity, remedies=remedies
        )

    def as_root(self, words: str, *commands: str) -> AsRoot:
        return AsRoot(
            words, tuple(tuple(command.split()) for command in commands), on_host=bool(self.machine.container)
        )

    def choice(self) -> Iterator[Finding]:
        visible = self.machine.visible
        if visible is not None and visible.strip() in ("", "-1"):
            summary = f"{_VISIBLE} is {visible.strip() or 'empty'}, which hides every GPU."
            yield self.broken("variable", summary, UnsetVariable(_VISIBLE, why="if that is not meant"), severity=NOTE)

    def module(self) -> Iterator[Finding]:
        machine, holders = self.machine, set(self.machine.cards)
        if not self.is_on_bus or machine.listed or "nvidia" in holders:
            return
        driver = _DRIVER._replace(on_host=bool(machine.container))
        if open_drivers := sorted(holders & {"nouveau", "nova_core", "NovaCore"}):
            yield self.broken("card", f"The GPU is held by {open_drivers[0]}, an open driver that has no CUDA.", driver)
        elif holders <= {"vfio-pci", "pci-stub"}:
            yield self.broken("card", "The GPU is set aside for virtual machines.", severity=NOTE)
        elif machine.has_module:
            yield self.broken("card", "NVIDIA's kernel module is loaded, but does not support this GPU.", driver)
        elif not machine.has_libraries:
            yield self.broken(
                "module", "There is an NVIDIA GPU, but its driver's kernel module is not installed.", driver
            )
        else:
            signing = " Secure Boot is on, and refuses a module that is not signed." * machine.has_secure_boot
            rebuild = ByHand(
                f"If that fails after a kernel update, install its headers and run `dkms autoinstall`.{signing}"
            )
            load = self.as_root("load it", "modprobe nvidia")
            yield self.broken("module", "NVIDIA's kernel module is not loaded.", load, rebuild)

    def running_driver(self) -> Iterator[Finding]:
        machine, reboot = self.machine, self.as_root("reboot", "reboot")
        is_images_copy = machine.container and machine.nvml == 0  # the host's own libraries match
        if machine.nvml == _NVML_MISMATCH or (machine.init == _MISMATCH and self.is_on_bus and not is_images_copy):
            summary = "The driver's libraries no longer match its running kernel module, as after an update."
            yield self.broken("module", summary, reboot)
        elif machine.nvml == _NVML_LOST:
            yield self.broken(
                "card", "The GPU has fallen off the bus.", reboot, ByHand("If it recurs, check its power and cooling.")
            )

    def scheduler(self) -> Iterator[Finding]:
        machine = self.machine
        # Some clusters do not ration their GPUs, and some keep a job from the others' only by the variable.
        can_open = any(not each.error for each in self.gpu_files)
        reaches_one = can_open if machine.nvml is None else machine.nvml_count
        if machine.is_slurm_job_without_gpu and (not reaches_one or machine.visible == "NoDevFiles"):
            ask = ByHand("Ask for one with `--gres=gpu:1`.")
            yield self.broken("scheduler", "This Slurm job has asked for no GPU.", ask)

    def _denied(self, device: Device | None) -> Finding:
        summary = f"This user has no permission to open {device.path if device else '/dev/nvidiactl'}."
        if device and device.error == errno.EPERM:  # a control group, not the file's mode
            again = _WITH_GPU.get(self.machine.container, "Ask the scheduler or the administrator for a GPU.")
            return self.broken("devices", summary, ByHand(again))
        if device and device.group:
            join = AsRoot("join its group, and then log in again", (("usermod", "-aG", device.group, THIS_USER),))
            return self.broken("devices", summary, join)
        paths = [each.path for each in self.machine.devices if each.error] or ["/dev/nvidiactl"]
        return self.broken("devices", summary, AsRoot("open it to all users", (("chmod", "a+rw", *paths),)))

    def device_files(self) -> Iterator[Finding]:
        machine = self.machine
        control = next((each for each in machine.devices if each.path == "/dev/nvidiactl"), None)
        gpus = self.gpu_files
        if not self.is_on_bus:
            return
        if machine.container and not (control and gpus):
            summary = "This container was started without a GPU: it has no /dev/nvidia0."
            yield self.broken("container", summary, ByHand(_WITH_GPU[machine.container]))
        elif not (control and gpus):
            make = self.as_root("make them", "nvidia-modprobe -c 0 -u")
            summary = "The GPU's device files, such as /dev/nvidia0, are missing."
            yield self.broken("devices", summary, make, ByHand("A container gets them from `--gpus all`."))
        elif machine.container and machine.nvml == _UNKNOWN:
            summary = "The host has taken the GPU away from this running container."
            yield self.broken("container", summary, ByHand("On the host, stop the container and make it again."))
        elif control.error or machine.nvml == _NVML_NO_PERMISSION:
            yield self._denied(control)
        elif all(each.error in (errno.EACCES, errno.EPERM) for each in gpus):
            yield self._denied(gpus[0])

    def libraries(self) -> Iterator[Finding]:
        machine = self.machine
        if machine.has_libraries:
            return
        if not machine.uses_device_files:
            yield self.broken("libraries", "There is an NVIDIA GPU, but its driver is not installed.", _DRIVER)
        elif machine.container:
            summary = "This container has the GPU, but not the driver's library libcuda.so.1."
            abilities = ByHand(
                "It also needs NVIDIA_DRIVER_CAPABILITIES=compute,utility, and the library's folder on LD_LIBRARY_PATH."
            )
            yield self.broken("libraries", summary, ByHand(_WITH_GPU[machine.container]), abilities)
        else:
            summary = "The driver's kernel module runs, but its library libcuda.so.1 is missing."
            yield self.broken("libraries", summary, _DRIVER._replace(series=machine.module_version.partition(".")[0]))

    def variable(self) -> Iterator[Finding]:
        machine = self.machine
        if machine.visible is not None and machine.init in (_NO_DEVICE, _INVALID_DEVICE) and machine.nvml_count:
            count = machine.nvml_count
            if (
                not all(entry.strip() in map(str, range(count)) for entry in machine.visible.split(",")[:1])
                or machine.init == _INVALID_DEVICE
            ):
                numbers = "one, number 0" if count == 1 else f"numbers 0 to {count - 1}"
                summary = f"{_VISIBLE} is {machine.visible[:80]!r}, which names no GPU: this machine has {numbers}."
                yield self.broken("variable", summary, UnsetVariable(_VISIBLE))

    def initialising(self) -> Iterator[Finding]:
        machine = self.machine
        uvm = next((each for each in machine.devices if each.path == _UVM), None)
        if machine.init == _NOT_READY:
            start = self.as_root("start it", "systemctl start nvidia-fabricmanager")
            yield self.broken("init", "NVSwitch's fabric manager is not running.", start)
        elif not self.is_on_bus or machine.init not in (_NO_DEVICE, _UNKNOWN):
            return
        elif machine.init == _NO_DEVICE:
            mig = ByHand("See what `nvidia-smi -L` lists. A GPU in MIG mode needs an instance.")
            yield self.broken("init", "The driver offers CUDA no GPU, though there is one.", mig)
        elif uvm is None:
            make = self.as_root("make it", "nvidia-modprobe -c 0 -u")
            yield self.broken("devices", f"{_UVM}, which CUDA needs, is missing.", make)
        elif uvm.error in (errno.EACCES, errno.EPERM):
            yield self._denied(uvm)
        else:
            reload = self.as_root(
                "end the programs that use the GPU, and load it again", "modprobe -r nvidia_uvm", "modprobe nvidia_uvm"
            )
            yield self.broken("init", "The nvidia_uvm module is stuck, as it often is after a suspend.", reload)


def first_broken_link(machine: Hardware) -> Finding | None:
    """None if CUDA starts, if there is no card, or if a status alone tells more."""
    if machine.init == 0 or not has_card(machine):
        return None
    chain = _Chain(machine)
    links = (
        chain.choice,
        chain.module,
        chain.running_driver,
        chain.scheduler,
        chain.device_files,
        chain.libraries,
        chain.variable,
        chain.initialising,
    )
    return next((finding for link in links for finding in link()), None)
