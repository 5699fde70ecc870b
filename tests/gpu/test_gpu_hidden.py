"""A real GPU is hidden in each way that needs no change to the machine: only a private mount namespace sees it."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Root may open any file, until it has given up that right.
WITHOUT_PRIVILEGE = "setpriv --bounding-set=-all --inh-caps=-all"


@pytest.fixture(scope="module")
def driver():
    probe = "import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
        pytest.skip("no GPU")
    if os.geteuid():
        pytest.skip("a mount namespace with device files takes root")
    ctypes.CDLL("libcuda.so.1")
    return Path(
        next(line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libcuda.so" in line)
    )


@pytest.fixture
def doctor(driver, tmp_path):
    def run(setup="true", quick=True, **variables):
        (tmp_path / "closed").touch(0)
        line = f'{setup} && exec {WITHOUT_PRIVILEGE} "$0" -m cujitfix doctor --json {"--quick" * quick}'
        path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
        variables = os.environ | {"PYTHONPATH": path, "CUJITFIX_HOME": str(tmp_path / "home")} | variables
        command = ["unshare", "--mount", "--propagation", "private", "bash", "-c", line, sys.executable]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        print(report["verdict"], report["next"][:1])
        assert "makers" not in done.stdout
        return report

    return run


@pytest.mark.parametrize("visible", ["0,99", " 0"])
def test_values_that_work(doctor, visible):
    assert doctor(CUDA_VISIBLE_DEVICES=visible)["gpus"]


@pytest.mark.parametrize("visible", ["", "-1", "99", "99,0", "all", "none", "cuda:0", '"0"', "GPU-00000000"])
def test_values_that_hide_it(doctor, visible):
    report = doctor(CUDA_VISIBLE_DEVICES=visible)
    assert report["verdict"].startswith("CUDA_VISIBLE_DEVICES is") and report["sound"] == (visible in ("", "-1"))


@pytest.mark.parametrize("device", ["nvidiactl", "nvidia[0-9]*", "nvidia-uvm"])
def test_a_device_file_that_may_not_be_opened(doctor, device):
    report = doctor(f"for path in /dev/{device}; do mount --bind closed $path; done", quick=False)
    assert f"no permission to open /dev/{device.partition('[')[0]}" in report["verdict"]
    assert [each["code"] for each in report["findings"] if each["severity"] == "error"] == ["gpu-hidden"]


def test_no_device_files(doctor):
    others = "for name in null zero urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done"
    report = doctor(f"mkdir dev && {others} && mount --rbind dev /dev")
    assert "/dev/nvidia0" in report["verdict"] and not report["sound"]


def test_no_driver_libraries(doctor, driver):
    hidden = "mkdir hide && for path in {0}/libcuda.so* {0}/libnvidia-ml.so*; do mknod hide/${{path##*/}} c 0 0; done"
    overlay = f"mount -t tmpfs none . && cd $PWD && {hidden} && mount -t overlay none -o lowerdir=$PWD/hide:{{0}} {{0}}"
    report = doctor(overlay.format(driver.parent))
    assert "libcuda.so.1" in report["verdict"] and not report["sound"]
