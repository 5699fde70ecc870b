"""The commands, on a machine whose /sys, /proc and /dev show a card that no program can use."""

import json

import pytest

from support.downloads import CUPY_13, HEADERS_12_9, pair
from support.machine import codes

CARD = "sys/bus/pci/devices/0000:01:00.0"
NO_GPUS = "RuntimeError: No CUDA GPUs are available"


def with_card(machine, module="nvidia", devices=("nvidiactl", "nvidia0", "nvidia-uvm")):
    files = {
        f"{CARD}/vendor": "0x10de",
        f"{CARD}/class": "0x030200",
        "sys/module/other": "",
        "proc/driver/other": "",
        "dev/other": "",
    }
    if module == "nvidia":
        files |= {"sys/module/nvidia/version": "570.86.10", "proc/driver/nvidia/gpus/0000:01:00.0/information": ""}
    for name, text in (files | {f"dev/{name}": "" for name in devices}).items():
        (machine.sysroot / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.sysroot / name).write_text(text + "\n")
    if module:
        (machine.sysroot / CARD / "driver").symlink_to(f"../../drivers/{module}")
    return machine


@pytest.mark.parametrize(
    ("card", "driver", "variables", "cause"),
    [
        ({}, {}, {"CUDA_VISIBLE_DEVICES": "1"}, "CUDA_VISIBLE_DEVICES is '1'"),
        ({}, {"init_status": 100, "nvml_status": 4}, {}, "no permission"),
        ({}, {"init_status": 803, "nvml_status": 18}, {}, "no longer match"),
        ({"devices": ("nvidiactl", "nvidia0")}, {"init_status": 999}, {}, "/dev/nvidia-uvm"),
        ({}, {"init_status": 100, "none_allowed": 1}, {"SLURM_JOB_ID": "7"}, "Slurm"),
        ({"module": None, "devices": ()}, {"init_status": 100, "nvml_status": 9}, {}, "module is not loaded"),
        ({"module": "nouveau", "devices": ()}, None, {}, "nouveau"),
        ({}, None, {}, "libcuda.so.1"),
    ],
)
def test_doctor_and_explain_name_the_same_link(machine, card, driver, variables, cause):
    with_card(machine, **card).variables |= variables
    if driver is not None:
        machine.driver("12.9", 89, **driver)
    report = machine.doctor()
    assert codes(report) == ["gpu-hidden"] and cause in report["verdict"] and report["next"]
    assert cause in machine.cli("explain", input=NO_GPUS).stdout
    assert cause in machine.run("import cujitfix; raise RuntimeError('CUDA unknown error')").stderr


def test_one_cause_is_told_once(machine):
    with_card(machine.install(*CUPY_13, *pair("12.9"), *HEADERS_12_9)).driver("12.9", 89, init_status=999)
    report = machine.doctor()
    assert [each["code"] for each in report["findings"] if each["severity"] != "note"] == ["gpu-hidden"]
    assert "makers" not in str(report) and "fails" not in [package["outcome"] for package in report["packages"]]
    assert report["findings"][0]["facts"]["status"] == 999


def test_the_printed_line_ends_a_wrong_variable(machine):
    with_card(machine).driver("12.9", 89).variables["CUDA_VISIBLE_DEVICES"] = "cuda:0"
    line = json.loads(machine.cli("doctor", "--quick", "--json").stdout)["next"][0]["command"]
    assert machine.execute("/bin/bash", "-c", f"{line}; python -m cujitfix doctor").returncode == 0


def test_a_choice_and_a_machine_without_a_card_are_no_faults(machine):
    report = machine.doctor()
    assert (
        report["sound"]
        and report["verdict"] == "Nothing ran on a GPU, because this machine has no NVIDIA GPU, but no fault was found."
    )
    assert "On this machine" not in machine.cli("explain", input=NO_GPUS).stdout
    report = with_card(machine).driver("12.9", 89).doctor(CUDA_VISIBLE_DEVICES="")
    assert report["sound"] and report["verdict"].startswith("CUDA_VISIBLE_DEVICES is empty")


def test_wsl_has_no_device_files_of_nvidias(machine):
    with_card(machine, module=None, devices=("dxg",)).driver("12.9", 89, init_status=100)
    assert machine.doctor()["sound"]


def test_fix_succeeds_in_an_image_build_that_sees_its_hosts_card(machine):
    with_card(machine.install(*pair("12.9")), devices=())
    assert machine.cli("fix", "--yes").returncode == 0 and codes(machine.doctor()) == ["gpu-hidden"]


def test_the_import_looks_at_none_of_it(machine):
    with_card(machine.install(*pair("12.9"))).driver("12.9", 89, init_status=999).pretend_torch("12.9")
    loaded = machine.value(
        "import cujitfix, torch; show([name for name in sys.modules if name.startswith('cujitfix.')])"
    )
    assert not {"cujitfix.inventory.hardware", "cujitfix.inventory.examining"} & set(loaded)
    assert "cuInit" not in str(machine.driver_calls())
