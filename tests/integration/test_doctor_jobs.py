"""`doctor` runs each package's own job. Stand-ins appear only where a package must crash, hang or misbehave."""

import json
import os
import signal
import subprocess
import time

import pytest

from cujitfix.catalog.packages import rows_for
from cujitfix.doctor.trials import script_of
from support import downloads
from support.downloads import CUPY_13, CUPY_14, HEADERS_12_9, NUMPY, nvrtc, pair
from support.machine import codes, merge, mock_driver

FOR_FEATURES = "cujitfix fix --add cublas,cufft,curand,cusparse,cusolver"


def package(report, name):
    return next(entry for entry in report["packages"] if entry["name"] == name)


def with_torch(machine, body):
    return machine.install(*pair("12.8")).pretend_torch("12.8", body=body)


def on_a_gpu(machine):
    """A driver with which the doctor tries the jobs' last stage."""
    return machine.driver("12.8", 89, folder=mock_driver(extra_source="int cuLaunchKernel(void) { return 801; }"))


def has_ended(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] == "Z"
    except FileNotFoundError:
        return True


def test_every_consumer_has_a_job_that_python_accepts():
    # Paddle's row is for its CPU build, and NVIDIA's libraries are tested through those that load them.
    assert [row.name for row in rows_for() if not row.job] == ["paddle", "cuda-library"]
    for name, job in [(row.name, row.job) for row in rows_for() if row.job]:
        assert bool(job.run) != bool(job.why_not_run), name
        for on_gpu in (False, True):
            compile(script_of(job, on_gpu), name, "exec")


def test_a_healthy_package_goes_as_far_as_it_can_and_leaves_nothing(machine):
    report = machine.install(*CUPY_14, *pair("12.9"), *HEADERS_12_9).doctor()
    cupy = package(report, "cupy-cuda12x")
    assert (cupy["outcome"], cupy["reached"]) == ("not-tested", "rehearsal")
    assert [step["command"] for step in report["next"]] == [FOR_FEATURES]
    assert cupy["detail"] == "It imports and compiles, but this machine has no NVIDIA GPU."
    assert report["verdict"] == "Nothing ran on a GPU, because this machine has no NVIDIA GPU, but no fault was found."
    assert report["next"][0]["words"].startswith("For cupy.matmul, cupy.fft,")
    assert not [*machine.cwd.iterdir(), *machine.home.glob(".[cn][uv]*"), *(machine.folder / "tmp").iterdir()]


def test_a_package_that_works_only_under_cujitfix(machine):
    report = machine.install(*CUPY_13, *pair("12.9"), *HEADERS_12_9).doctor()
    cupy = package(report, "cupy-cuda12x")
    assert (cupy["outcome"], cupy["reached"]) == ("needs-cujitfix", "rehearsal") and "libnvrtc.so.12" in cupy["said"]
    assert report["sound"] and report["verdict"] == "cupy-cuda12x needs cujitfix."
    assert [step["command"] for step in report["next"]] == ["cujitfix hook install", FOR_FEATURES]
    assert machine.cli("hook", "install").returncode == 0
    report = machine.doctor()
    assert [step["command"] for step in report["next"]] == [FOR_FEATURES]
    assert package(report, "cupy-cuda12x")["outcome"] == "needs-cujitfix" and "hook install" not in str(report)


def test_the_verdict_and_the_command_come_first_in_80_columns(machine):
    ours, theirs = os.openpty()
    command = [machine.install(*CUPY_13).driver("12.8", 89).python, "-m", "cujitfix", "doctor"]
    done = subprocess.run(
        command, stdout=theirs, stderr=subprocess.PIPE, **machine.popen_options(NO_COLOR=1, COLUMNS=80)
    )
    lines = os.read(ours, 1 << 16).decode().splitlines()
    assert (done.returncode, done.stderr) == (1, "")
    assert lines[:4] == [
        "cupy-cuda12x 13.6.0 will fail: No usable NVRTC 12 was found.",
        "  Run: cujitfix fix",
        "",
        "Packages",
    ]
    assert lines.index("Findings") < next(n for n, line in enumerate(lines) if line.startswith("Machine"))
    whole = ("/", "pip install", "cujitfix fix")  # paths and commands are never broken
    assert [line for line in lines if len(line) > 80 and not any(part in line for part in whole)] == []


def test_progress_shows_on_a_terminal_and_is_wiped(machine):
    ours, theirs = os.openpty()
    command = [with_torch(machine, "import time; time.sleep(0.3)").python, "-m", "cujitfix", "doctor", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, **machine.popen_options())
    shown = os.read(ours, 1 << 16).decode()
    assert json.loads(done.stdout)["sound"] and "Testing torch" in shown and shown.endswith(" \r")


def test_a_failure_outside_cuda_is_shown_as_that(machine):
    report = with_torch(machine, "raise ValueError('bad dtype in /opt/cuda-env/x.py')").doctor()
    assert report["sound"] and codes(report, "warning") == ["import-failed"]
    assert report["verdict"] == "torch fails, for a reason outside CUDA."
    assert package(report, "torch")["outcome"] == "fails" and report["checks"]["import torch"] == "failed"
    assert "Sound" not in machine.cli("doctor").stdout + machine.cli("fix").stdout


def test_a_broken_package_is_told_from_a_job_that_does_not_suit_it(machine):
    on_a_gpu(with_torch(machine, "import os\nif 'BROKEN' in os.environ: arange = lambda *a, **k: os.absent"))
    unsuited, broken = machine.doctor(), machine.doctor(BROKEN=1)
    assert package(unsuited, "torch")["outcome"] == "not-tested" and codes(unsuited, "warning") == []
    assert broken["sound"] and package(broken, "torch")["outcome"] == "fails" and "outside CUDA" in broken["verdict"]


def test_a_crash_is_a_finding_and_fails_fix(machine):
    report = with_torch(machine, "import os; print('goodbye'); os.abort()").doctor()
    assert codes(report) == ["probe-crashed"] and report["checks"]["link"] == "ok"
    assert "died of Aborted while it was imported. Its last words: goodbye" in package(report, "torch")["detail"]
    assert machine.cli("fix", "--yes").returncode == 1


HANG = "import os, subprocess; p = subprocess.Popen(['/bin/sleep', '90']); open('pids', 'w').write(f'{os.getpid()} {p.pid}'); p.wait()"


def test_a_hang_is_a_finding_and_is_ended(machine):
    done = with_torch(machine, HANG).cli("doctor", "--timeout", "4")
    assert done.returncode == 1 and "torch hung for 4 seconds while it was imported" in done.stdout
    assert all(map(has_ended, (machine.cwd / "pids").read_text().split()))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_jobs(machine, number):
    command, pids = [with_torch(machine, HANG).python, "-m", "cujitfix", "doctor"], machine.cwd / "pids"
    options = machine.popen_options(before=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with subprocess.Popen(command, **options) as doctor:
        while doctor.poll() is None and not (pids.exists() and pids.read_text()):
            time.sleep(0.05)
        doctor.send_signal(number)
    assert doctor.returncode == 128 + number and all(map(has_ended, pids.read_text().split()))
    assert not list((machine.folder / "tmp").iterdir())


@pytest.mark.parametrize("seconds", ["0", "1.5", "9" * 5000])
def test_a_bad_time_limit_is_refused(machine, seconds):
    done = machine.cli("doctor", "--timeout", seconds)
    assert done.returncode == 2 and "not a whole number of seconds" in done.stderr


def test_quick_imports_no_package(machine):
    with_torch(machine, "open('imported', 'w')").install(*CUPY_13).driver("12.8", 89)
    before = os.times()
    done = machine.cli("doctor", "--quick")
    spent = sum(os.times()[2:4]) - sum(before[2:4])  # processor time, since other tests run beside this one
    assert "Sound." not in done.stdout and "tests were skipped" in done.stdout and spent < 2
    assert not (machine.cwd / "imported").exists()
    assert machine.doctor() and (machine.cwd / "imported").exists()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("CUDA error: no kernel image is available for execution on the device", "no-kernel-image"),
        ("something that nobody has seen", "job-failed"),
    ],
)
def test_a_failure_on_the_gpu_is_an_error(machine, message, expected):
    report = on_a_gpu(with_torch(machine, f"def arange(*a, **k): raise RuntimeError({message!r})")).doctor()
    torch = package(report, "torch")
    assert codes(report) == [expected] and (torch["outcome"], torch["reached"]) == ("fails", "import")
    assert torch["said"] == f"RuntimeError: {message}" and report["verdict"].startswith("torch fail")


def test_a_full_gpu_is_tried_again_alone_and_is_no_error(machine):
    body = "def arange(*a, **k):\n open('tries', 'a').write('x'); raise RuntimeError('CUDA error: out of memory')"
    report = on_a_gpu(with_torch(machine, body)).doctor()
    assert report["sound"] and "the GPU is full" in package(report, "torch")["detail"]
    assert len((machine.cwd / "tries").read_text()) >= 2 and report["verdict"].endswith("did not run on the GPU.")


def test_want_of_a_driver_is_no_error(machine):
    report = with_torch(machine, "raise ImportError('libcuda.so.1: cannot open shared object file')").doctor()
    assert report["sound"] and package(report, "torch")["outcome"] == "not-tested"


def test_harm_by_cujitfix_is_owned_up_to(machine):
    body = "import sys\nif 'cujitfix' in sys.modules: raise RuntimeError('CUDA broke')\nclass backends:\n class cudnn: version = int"
    machine.install(*pair("12.8"), into=machine.folder / "aside").pretend_torch("12.8", body=body)
    assert "internal-error" in codes(machine.doctor(CUJITFIX_ROOT=machine.folder / "aside"))


def test_a_library_that_is_installed_is_never_to_be_installed(machine):
    with_torch(machine, "import ctypes; ctypes.CDLL('libcudart.so.12')").install(HEADERS_12_9[0])
    (finding,) = [finding for finding in machine.doctor()["findings"] if finding["severity"] == "error"]
    assert finding["fix"].startswith("It is installed, in ")
    assert finding["facts"]["command"] == "cujitfix fix --add libcudart.so.12"


def test_a_plain_library_that_is_named_as_a_module_is_no_failure(machine):
    machine.install(HEADERS_12_9[0]).pretend("vision", "1", files={"vision/__init__.py": ""})
    (machine.site / "vision-1.dist-info/RECORD").write_text("vision/_C.so,,\n")
    link = ["-Wl,--no-as-needed", machine.find("libcudart.so.12")]
    downloads.check("gcc", "-shared", "-xc", os.devnull, "-xnone", *link, "-o", machine.site / "vision/_C.so")
    report = machine.doctor(LD_LIBRARY_PATH=link[1].parent)
    assert report["sound"] and package(report, "vision")["outcome"] == "not-tested"
    assert package(machine.doctor(), "vision")["outcome"] == "needs-cujitfix"


def test_jobs_run_side_by_side(machine):
    meet = "import os, time\nopen({!r}, 'w')\nwhile not os.path.exists({!r}): time.sleep(0.01)\nraise ModuleNotFoundError('met')"
    with_torch(machine, meet.format("a", "b"))
    machine.pretend("warp-lang", "1.7.0", files={"warp/__init__.py": meet.format("b", "a")})
    script = "from cujitfix.doctor import examination, trials; trials._room = lambda: 8; show([each.said for each in examination.examine(seconds=60).packages])"
    assert machine.value(script) == ["ModuleNotFoundError: met"] * 2


def test_the_jobs_of_numba_cuda_and_cuda_core_compile(machine):
    machine.install("numba-cuda==0.30.4", "numba==0.62.1", "llvmlite==0.45.1", NUMPY, "cuda-core==1.3.1")
    report = machine.install("cuda-bindings==12.9.8", nvrtc("12.9"), pair("12.9")[1], *HEADERS_12_9).doctor()
    reached = {entry["name"]: entry["reached"] for entry in report["packages"]}
    assert report["sound"] and reached == {
        "numba-cuda": "rehearsal",
        "cuda-core": "rehearsal",
        "cuda-bindings": "import",
    }


@pytest.mark.large
def test_healthy_pytorch_cupy_and_jax_without_a_gpu(machine):
    merge(downloads.installed("torch==2.14.1"), machine.folder / "torch")
    for entry in (machine.folder / "torch").iterdir():
        if not os.path.lexists(machine.site / entry.name):
            entry.rename(machine.site / entry.name)
    merge(machine.folder / "torch/cuda", machine.site / "cuda")
    jax = [f"{name}==0.10.2" for name in ("jax", "jaxlib", "jax-cuda13-plugin", "jax-cuda13-pjrt")]
    machine.install("cupy-cuda13x==14.2.0", NUMPY, *jax, "ml-dtypes", "opt-einsum", "scipy")
    machine.install("nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88", "nvidia-cuda-crt==13.0.88")  # as jax[cuda13]
    machine.variables["PATH"] += ":/usr/bin:/bin"
    report = machine.doctor()
    assert report["sound"] and codes(report, "warning") == [], report["findings"]
    for name in ("torch", "cupy-cuda13x", "jax"):
        assert (package(report, name)["outcome"], package(report, name)["reached"]) == ("not-tested", "rehearsal")
    started = time.monotonic()
    assert machine.cli("doctor", "--quick").returncode == 0 and time.monotonic() - started < 2
    assert "no-kernel-image" in codes(machine.driver("13.0", 61).doctor())


@pytest.mark.large
def test_triton_without_a_c_compiler_and_then_with_one(machine):
    report = machine.install("triton==3.1.0", "setuptools").doctor()
    (finding,) = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert (finding["code"], finding["facts"]["missing"]) == ("host-compiler", "compiler")
    assert package(report, "triton")["outcome"] == "fails"
    report = machine.doctor(PATH="/usr/bin:/bin")
    assert report["sound"] and package(report, "triton")["reached"] == "rehearsal"


def test_a_missing_library_outranks_a_module_that_was_only_tried(machine):
    body = (
        "try: import absent\nexcept ImportError:\n raise ImportError('libcublas.so.12: cannot open shared object file')"
    )
    report = with_torch(machine, body).driver("12.8", 89).doctor()
    assert not report["sound"] and package(report, "torch")["code"] == "library-not-found"


def test_a_full_gpu_is_no_fault_of_the_package_or_of_the_machine(machine):
    body = "print('CUDA_ERROR_OUT_OF_MEMORY'); raise RuntimeError('no CUDA back end could be started')"
    report = on_a_gpu(with_torch(machine, body)).doctor(MOCK_FULL=1)
    assert report["sound"] and report["checks"]["launch"] == "skipped" and codes(report, "warning") == ["launch-failed"]
    assert package(report, "torch")["outcome"] == "not-tested" and "is full" in package(report, "torch")["detail"]
