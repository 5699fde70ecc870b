"""`doctor` on a real GPU, with this interpreter's own packages."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cujitfix.catalog.packages import rows_for
from cujitfix.doctor.trials import KERNEL, script_of

ROOT = Path(__file__).parents[2]
JOBS = {row.name: row.job for row in rows_for()}


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    probe = "import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
        pytest.skip("no GPU")
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    base = os.environ | {"PYTHONPATH": path, "CUJITFIX_HOME": str(tmp_path_factory.mktemp("home"))}

    def run(*arguments, **variables):
        started = time.monotonic()
        done = subprocess.run([sys.executable, *arguments], env=base | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return time.monotonic() - started, done.stdout

    return run


@pytest.fixture(scope="module")
def report(timed):
    return json.loads(timed("-m", "cujitfix", "doctor", "--json")[1])


def jobs_that_run(report):
    rows = {consumer["name"]: JOBS.get(consumer["row"]) for consumer in report["consumers"]}
    broken = [finding["facts"]["consumer"] for finding in report["findings"] if "outside_cuda" in finding["facts"]]
    return {name: job for name, job in rows.items() if job and job.run and name not in broken}


def test_each_installed_package_runs_its_job(report):
    reached = {package["name"]: package["reached"] for package in report["packages"]}
    assert report["sound"] and report["not_run"] is None and report["checks"]["launch"] == "ok"
    with_jobs = [*jobs_that_run(report), *reached.keys() & {"torchvision", "torchaudio"}]
    assert [name for name in with_jobs if reached[name] != "run"] == [], report["packages"]


def test_it_takes_little_longer_than_the_slowest_job(timed, report, tmp_path):
    if len(os.sched_getaffinity(0)) <= len(report["packages"]) or len(report["packages"]) < 2:
        pytest.skip("it takes some packages, and a processor for each")
    alone = {}
    tested = [entry["name"] for entry in report["packages"] if entry["reached"] and not entry["code"]]
    for name, job in [
        (each["name"], JOBS[each["row"]]) for each in report["consumers"] if each["name"] in tested and each["row"]
    ]:
        (folder := tmp_path / name).mkdir()
        names = f"ARCH = {report['gpus'][0]['arch'][3:]}; FOLDER = {str(folder)!r}; KERNEL = {KERNEL!r}"
        helpers = "HAS = {'driver', 'nvrtc'}; tell = expect = lambda *a, **k: None"
        (folder / "job.py").write_text(f"import cujitfix; {names}; {helpers}\n{script_of(job, on_gpu=True)}")
        variables = dict(job.variables) | dict.fromkeys((*job.folders, "CUDA_CACHE_PATH"), str(folder))
        alone[name] = round(timed(folder / "job.py", **variables)[0], 2)
    runs = [timed("-m", "cujitfix", "doctor") for _ in range(2)]
    together = statistics.mean(seconds for seconds, _ in runs)
    print(f"{runs[0][1]}doctor {together:.2f} s; each job alone {alone}")
    print("side by side", {entry["name"]: entry["seconds"] for entry in report["packages"]})
    without_row = [entry["seconds"] for entry in report["packages"] if entry["name"] not in alone]
    assert together <= 1.5 * max([*alone.values(), *without_row])


def test_quick_takes_under_two_seconds(timed, report):
    seconds = timed("-m", "cujitfix", "doctor", "--quick")[0]
    print(f"doctor --quick {seconds:.2f} s")
    assert seconds < 2


def test_hidden_gpus_are_no_error(timed):
    hidden = json.loads(timed("-m", "cujitfix", "doctor", "--json", CUDA_VISIBLE_DEVICES="")[1])
    assert hidden["not_run"] == "the GPU is hidden" and "run" not in [entry["reached"] for entry in hidden["packages"]]
