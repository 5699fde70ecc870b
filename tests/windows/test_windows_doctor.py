"""The doctor's jobs and `--python` on Windows, under Wine."""

import json

import pytest

from support.downloads import NUMPY, pair
from support.wine import machine_under_wine, windows_path

pytestmark = pytest.mark.xdist_group("wine")
windows = pytest.fixture(machine_under_wine)


def test_a_job_runs_bare_and_cured_in_the_python_that_is_named(windows, tmp_path):
    windows.site = tmp_path / "plain"  # NVRTC cannot open CuPy's headers under a name outside the code page
    windows.variables["PYTHONPATH"] = windows_path(windows.site)
    windows.install("cupy-cuda13x==13.6.0", "fastrlock", NUMPY, *pair("13.1"), "nvidia-cuda-runtime==13.1.80")
    done = windows.cli("doctor", "--json", "--python", windows_path(windows.prefix))
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    (cupy,) = report["packages"]
    assert (cupy["outcome"], cupy["reached"]) == ("needs-cujitfix", "rehearsal"), cupy["detail"]
    assert "nvrtc64_130_0.dll" in cupy["said"] and report["chosen_by"] == "--python"
    assert report["next"][0]["command"].startswith("& '") and " hook --python '" in report["next"][0]["command"]
