"""Each state of a machine that hides its GPU gives its own cause and cure. The first rows were measured on an H100."""

import errno

import pytest

from cujitfix.inventory.hardware import Device, Hardware
from cujitfix.repair.wording import worded
from cujitfix.resolver.hidden_gpu import first_broken_link, lacks_card

CONTROL, GPU, UVM = (Device(f"/dev/nvidia{name}") for name in ("ctl", "0", "-uvm"))
HEALTHY = Hardware(
    cards=("nvidia",), listed=1, has_module=True, module_version="580.95.05", devices=(CONTROL, GPU, UVM),
    has_libraries=True, nvml=0, nvml_count=1, init=0,
)  # fmt: skip
NO_MODULE = {"cards": ("",), "listed": 0, "has_module": False, "devices": (), "init": 100, "nvml": 9, "nvml_count": 0}
NO_LIBRARIES = {"has_libraries": False, "init": None, "nvml": None, "nvml_count": 0}
UNSEEN = {"init": 100, "nvml_count": 0}


def denied(device, **more):
    return tuple(
        each._replace(error=errno.EACCES)._replace(**more) if each == device else each for each in HEALTHY.devices
    )


FAULTS = [
    *(
        ({"visible": text, "init": 100}, "CUDA_VISIBLE_DEVICES is", "unset")
        for text in ("1", "1,0", "all", "none", "cuda:0", '"0"', "GPU-0f")
    ),
    (
        {**UNSEEN, "devices": denied(CONTROL), "nvml": 4},
        "no permission to open /dev/nvidiactl",
        "chmod a+rw /dev/nvidiactl",
    ),
    ({**UNSEEN, "devices": denied(CONTROL, group="video"), "nvml": 4}, "/dev/nvidiactl", "usermod -aG video"),
    ({**UNSEEN, "devices": denied(GPU)}, "no permission to open /dev/nvidia0", "As root"),
    ({**UNSEEN, "devices": denied(GPU, error=errno.EPERM)}, "/dev/nvidia0", "scheduler"),
    ({"devices": denied(UVM), "init": 999}, "no permission to open /dev/nvidia-uvm", "chmod"),
    ({**UNSEEN, "devices": (), "nvml": 9}, "device files", "nvidia-modprobe -c 0 -u"),
    (NO_LIBRARIES, "libcuda.so.1 is missing", "driver"),
    ({**NO_LIBRARIES, "container": "docker"}, "not the driver's library", "NVIDIA_DRIVER_CAPABILITIES"),
    ({**NO_MODULE, "cards": ("nouveau",)}, "nouveau", "reboot"),
    (NO_MODULE, "kernel module is not loaded", "modprobe nvidia"),
    ({**NO_MODULE, "has_secure_boot": True, "container": "docker"}, "not loaded", "Secure Boot"),
    ({**NO_MODULE, "container": "docker"}, "not loaded", "On the host, as root"),
    ({**NO_MODULE, **NO_LIBRARIES}, "not installed", "Install NVIDIA's driver"),
    ({"nvml": 18, "nvml_count": 0, "init": 803}, "no longer match", "reboot"),
    ({"init": 803}, "no longer match", "reboot"),
    ({"devices": (CONTROL, GPU), "init": 999}, "/dev/nvidia-uvm", "nvidia-modprobe -c 0 -u"),
    ({"init": 999}, "nvidia_uvm module is stuck", "modprobe -r nvidia_uvm"),
    ({"init": 802}, "fabric manager", "systemctl start"),
    ({**UNSEEN, "nvml": 15}, "fallen off the bus", "reboot"),
    ({**NO_LIBRARIES, "devices": (), "container": "docker"}, "started without a GPU", "--gpus all"),
    ({**NO_LIBRARIES, "devices": (), "container": "apptainer"}, "started without a GPU", "--nv"),
    ({**UNSEEN, "nvml": 999, "container": "docker"}, "taken the GPU away", "make it again"),
    ({**UNSEEN, "is_slurm_job_without_gpu": True, "visible": "NoDevFiles"}, "Slurm", "--gres=gpu:1"),
    ({"init": 100, "is_slurm_job_without_gpu": True, "visible": "NoDevFiles"}, "Slurm", "--gres=gpu:1"),
    ({**NO_LIBRARIES, "is_slurm_job_without_gpu": True, "devices": denied(GPU)}, "Slurm", "--gres=gpu:1"),
    ({**NO_LIBRARIES, "is_slurm_job_without_gpu": True, "container": "apptainer"}, "driver's library", "--nv"),
    ({**NO_LIBRARIES, "uses_device_files": False, "listed": 0}, "driver is not installed", "administrator"),
]


@pytest.mark.parametrize(("state", "cause", "cure"), FAULTS)
def test_the_first_broken_link_is_named_with_its_statuses(state, cause, cure):
    machine = HEALTHY._replace(**state)
    finding = worded(first_broken_link(machine))
    assert finding.severity == "error" and cause in finding.summary and cure in finding.fix
    assert (finding.facts.get("status"), finding.facts.get("nvml")) == (machine.init, machine.nvml)


@pytest.mark.parametrize("visible", ["", "-1"])
def test_a_choice_comes_first_and_is_no_error(visible):
    finding = first_broken_link(HEALTHY._replace(visible=visible, init=100, devices=()))
    assert finding.severity == "note" and "CUDA_VISIBLE_DEVICES" in finding.summary


@pytest.mark.parametrize(
    "machine",
    [
        HEALTHY._replace(visible="0,1"),
        HEALTHY._replace(visible=" 0"),
        HEALTHY._replace(visible="MIG-7f", nvml_count=1),
        Hardware(),
        Hardware(has_libraries=True, nvml=9, init=100, visible="1"),  # a login node
        Hardware(uses_device_files=False, has_libraries=True, nvml=0, nvml_count=1, init=0),  # WSL, or a Jetson
        Hardware(uses_device_files=False),  # WSL with another maker's GPU
    ],
)
def test_a_machine_is_not_broken_for_looking_different(machine):
    assert first_broken_link(machine) is None


def test_the_host_is_not_rebooted_for_an_images_own_driver_library():
    assert first_broken_link(HEALTHY._replace(container="docker", init=803)) is None


def test_a_bus_that_shows_no_card_proves_nothing_under_wsl():
    assert lacks_card(Hardware()) and not lacks_card(Hardware(uses_device_files=False))
