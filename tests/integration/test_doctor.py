"""`cujitfix doctor` on sound and broken machines. It offers `cujitfix fix` exactly when that would help."""

import json
import os
import subprocess
import sys

import pytest

from support.downloads import CUPY_13, CUPY_14, CUSPARSE, HEADERS_12_9, nvjitlink, nvrtc, pair
from support.machine import codes, merge, mock_driver

ARCH_LIST = "class cuda:\n    get_arch_list = staticmethod(lambda: {})"


def without_builtins(machine):
    machine.install(*pair("12.8")).find("libnvrtc-builtins.so.12.8").unlink()


def compat_driver(machine):
    merge(mock_driver(), folder := machine.sysroot / "usr/local/cuda/compat")
    machine.install(*pair("12.8")).driver("13.0", 89, folder=folder, init_status=803)


# How to break a machine; the faults that doctor must report; whether `fix` would help.
BROKEN = {
    "nothing": (lambda m: m.pretend_torch("12.8").driver("12.8", 89), ["library-not-found"], True),
    "old linker": (lambda m: m.install(nvrtc("12.8"), nvjitlink("12.4")), ["linker-older-than-code"], True),
    "cusparse": (lambda m: m.install(*pair("12.4"), CUSPARSE), ["linker-too-old"], True),
    "builtins": (without_builtins, ["builtins-not-found"], True),
    "new gpu": (lambda m: m.install(*pair("12.8")).driver("13.0", 121), ["arch-unsupported"], True),
    "ancient gpu": (lambda m: m.install(*pair("12.8")).driver("12.8", 30), ["arch-unsupported"], False),
    "torch": (lambda m: m.install(*pair("13.0")).pretend_torch("13.0").driver("12.4", 89), ["driver-too-old"], False),
    "torch kernels": (
        lambda m: (
            m.install(*pair("12.8"))
            .pretend_torch("12.8", body=ARCH_LIST.format(["sm_80", "sm_90"]))
            .driver("12.8", 120)
        ),
        ["no-kernel-image"],
        False,
    ),
    "stub": (lambda m: m.install(*pair("12.8")).driver("12.8", version_status=34), ["driver-stub"], False),
    "compat": (compat_driver, ["driver-mismatch"], False),
    "load fails": (lambda m: m.install(*pair("12.8")).driver("12.8", 89, load_status=209), ["no-kernel-image"], False),
    "launch crashes": (lambda m: m.install(*pair("12.8")).driver("12.8", 89, load_status=-1), ["probe-crashed"], False),
    "driver crashes": (lambda m: m.driver("12.8", version_status=-1), ["probe-crashed"], False),
    "two cupys": (
        lambda m: m.install(CUPY_13[0], *pair("12.9"), *HEADERS_12_9).pretend("cupy", "13.0.0"),
        ["duplicate-packages"],
        False,
    ),
    "headers": (
        lambda m: m.install(CUPY_14[0], *pair("12.9"), "nvidia-cuda-runtime-cu12==12.4.127"),
        ["header-mismatch"],
        False,
    ),
    "no nvvm": (lambda m: m.install("numba-cuda==0.30.4", *pair("12.9"), HEADERS_12_9[0]), ["nvvm-not-found"], True),
}


@pytest.mark.parametrize("case", BROKEN)
def test_each_broken_machine(machine, case):
    damage, expected, helps = BROKEN[case]
    damage(machine)
    report = machine.doctor()
    assert (report["schema"], report["sound"], codes(report)) == (1, False, expected), report["findings"]
    assert all(
        list(finding) == ["code", "summary", "fix", "facts", "certain", "severity"] for finding in report["findings"]
    )
    assert ("`cujitfix fix`" in json.dumps(report["findings"])) == helps == bool(report.get("repair"))
    assert helps or "cujitfix fix" not in machine.run("import cujitfix").stderr


def test_a_gpu_that_a_consumers_whole_major_lacks(machine):
    machine.install(*pair("13.0")).pretend_torch("13.0").driver("13.0", 61)
    assert advice(machine).endswith("install torch==2.11.0+cu126 --index https://download.pytorch.org/whl/cu126")


def test_a_damaged_wheel_is_reinstalled_by_force(machine):
    without_builtins(machine.install("pip"))
    assert advice(machine).endswith("pip install --force-reinstall --no-deps 'nvidia-cuda-nvrtc-cu12==12.8.*'")


def test_a_sound_machine_fits_one_screen(machine):
    machine.install(*pair("12.9"), *HEADERS_12_9, CUSPARSE).driver("12.9", "89,89")
    machine.pretend_torch("12.9", body=ARCH_LIST.format(["sm_86"])).toolkit(*pair("12.4"))
    done = machine.cli("doctor")
    assert done.returncode == 0 and len(done.stdout.splitlines()) <= 24 and "\x1b" not in done.stdout
    for part in (
        "CUDA 12.9",
        "2 x Mock GPU (sm_89)",
        "torch was installed for it",
        "12.4.127",
        "compile ok, link ok",
        "Nothing ran on a GPU, because the driver cannot run kernels, but no fault was found.",
    ):
        assert part in done.stdout
    assert "cujitfix fix" not in done.stdout


def test_cured_faults_and_unneeded_parts_are_notes(machine):
    assert machine.install("warp-lang==1.7.0").doctor()["sound"]
    assert not machine.doctor()["repair"]  # nothing here needs NVRTC
    report = machine.install(*CUPY_13, nvrtc("12.9"), *HEADERS_12_9).doctor()
    assert report["sound"] and codes(report, "note") == ["library-not-found", "no-driver"]
    cupy = report["consumers"][0]
    assert (cupy["bare"]["nvrtc"], cupy["cujitfix"]["nvrtc"]["version"]) == (None, "12.9.86")


def test_it_works_when_torch_cannot_be_imported(machine):
    machine.install(*pair("12.8")).driver("12.8", 89).pretend_torch(
        "12.8", body="raise OSError('libcudnn.so.9: cannot open shared object file')"
    )
    report = machine.doctor()
    assert codes(report) == ["library-not-found"] and report["checks"]["link"] == "ok"


def test_output_is_safe_to_paste(machine):
    machine.install(*pair("12.4"), into=machine.home / "wheels\x1b[31m")
    secrets = {
        "PYTHONPATH": machine.home / "wheels\x1b[31m",
        "CUJITFIX_DEBUG": "https://me:p@hunter2@example.org/?token=abc123",
    }
    for flags in ([], ["--json"]):
        text = machine.cli("doctor", *flags, **secrets).stdout
        assert "~/wheels" in text and not any(part in text for part in (str(machine.home), "hunter2", "abc123", "\x1b"))


@pytest.mark.parametrize("no_color", [None, "1"])
def test_colour_on_a_terminal_unless_refused(machine, no_color):
    ours, theirs = os.openpty()
    subprocess.run(
        [machine.python, "-m", "cujitfix", "doctor"], stdout=theirs, **machine.popen_options(NO_COLOR=no_color)
    )
    assert (b"\x1b[" in os.read(ours, 1 << 16)) == (no_color is None)


def advice(machine):
    return next(finding["fix"] for finding in machine.doctor()["findings"] if finding["severity"] == "error")


def test_commands_suit_the_installer_and_never_break_a_pin(machine):
    machine.install(nvrtc("12.8"), nvjitlink("12.4"))
    assert advice(machine).endswith(": uv pip install 'nvidia-nvjitlink-cu12==12.8.*'")
    assert advice(machine.install("pip")).endswith(": python -m pip install 'nvidia-nvjitlink-cu12==12.8.*'")
    machine.pretend("loose", "1", ["nvidia-nvjitlink-cu12>=12.1"])
    assert "pip install" in advice(machine)
    machine.pretend("exact", "1", ["nvidia-nvjitlink-cu12==12.8.61"])
    assert advice(machine).endswith("'nvidia-nvjitlink-cu12==12.8.*,==12.8.61'")
    machine.pretend("cuda-toolkit", "12.4", ["nvidia-nvjitlink-cu12==12.4.127.*; extra == 'nvjitlink'"])
    assert "pip install" not in advice(machine) and "cuda-toolkit pins" in advice(machine)
    (machine.prefix / "conda-meta").mkdir()
    (machine.prefix / "conda-meta" / "cuda-nvrtc-12.8.93-0.json").touch()
    assert advice(machine).endswith(": conda install -c conda-forge libnvjitlink=12.8")


def test_the_console_script_does_not_activate_either():
    script = "import _cujitfix_command, sys; sys.argv[1:] = ['hook', 'status']; _cujitfix_command.main(); print('cujitfix.activation' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("False\n")
