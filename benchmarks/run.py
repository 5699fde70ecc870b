"""Runs each pair of docs/performance.md side by side, and prints the ratios.

    python benchmarks/run.py [ROUNDS] [PART OF A MEASURE'S NAME]

It builds an environment of its own in .venv-benchmark, with cujitfix installed as users have it.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
PREFIX = HERE.parent / ".venv-benchmark"
PYTHON = PREFIX / "bin" / "python"
PACKAGES = ["nvidia-cuda-nvrtc==13.0.88", "nvidia-nvjitlink==13.0.88", "nvidia-cuda-runtime==13.0.96"]
PACKAGES += ["nvidia-cuda-crt==13.0.88", "nvidia-cuda-cccl==13.0.85", "cuda-core"]
COMMON = "import re, typing, pathlib, dataclasses, enum, json; "
PATHFINDER = "from cuda.pathfinder import load_nvidia_dynamic_lib as load; load('nvrtc'); load('nvJitLink')"
KERNEL = "'extern \"C\" __global__ void k(float *x) { x[0] = 1; }'"


def set_up():
    if not PYTHON.exists():
        venv.create(PREFIX, with_pip=True, symlinks=True)
    pip = [PYTHON, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    subprocess.run([*pip, HERE.parent, *PACKAGES], check=True)
    # Its .pth file would pad every baseline.
    subprocess.run([PYTHON, "-m", "pip", "uninstall", "-qy", "setuptools"], check=True, capture_output=True)
    return next(PREFIX.glob("lib/*/site-packages"))


def process(script, prepare=None, python=PYTHON, **variables):
    """A function that times one whole process, and gives its seconds and its peak memory in MB."""

    def measure():
        undo = prepare() if prepare else None
        start = time.perf_counter()
        pid = os.posix_spawn(python, [python, "-c", script], os.environ | variables)
        _, status, usage = os.wait4(pid, 0)
        seconds = time.perf_counter() - start
        if undo:
            undo()
        assert status == 0, script
        return seconds, usage.ru_maxrss / 1024

    return measure


def report(name, ours, theirs, limit, memory=""):
    ratio = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
    times = " | ".join(f"{float(f'{statistics.median(side) * 1000:.3g}'):g} ms" for side in (ours, theirs))
    print(f"| {name} | {times} | {ratio:.3f}{memory} | {limit} |", flush=True)


def compare(name, ours, theirs, limit, rounds):
    pairs = []
    for number in range(rounds + 2):  # the first two warm the caches, and the order alternates
        pairs.append((ours(), theirs()) if number % 2 else (theirs(), ours())[::-1])
    extra = statistics.median(a[1] - b[1] for a, b in pairs[2:])
    seconds = [[pair[side][0] for pair in pairs[2:]] for side in (0, 1)]
    report(name, *seconds, limit, f", {extra:+.1f} MB" if "MB" in limit else "")


def distributions(folder, count):
    for number in range(count):
        (folder / f"package{number}").mkdir(parents=True)
        (folder / f"package{number}-1.0.dist-info").mkdir()
    return str(folder)


def main(rounds, only):
    site, scratch = set_up(), Path(tempfile.mkdtemp())
    os.environ["CUJITFIX_HOME"] = str(scratch)
    os.chdir(tempfile.mkdtemp(dir=scratch))
    names = ("libnvrtc-builtins.so.13.0", "libnvrtc.so.13", "libnvJitLink.so.13")
    dlopens = "import ctypes; " + "; ".join(f"ctypes.CDLL('{site}/nvidia/cu13/lib/{name}', 256)" for name in names)
    subprocess.run([PYTHON, "-m", "cujitfix", "hook", "install"], check=True, capture_output=True)
    hook = next(site.glob("*cujitfix-hook.pth"))
    off = hook.rename(hook.with_suffix(".off"))

    def with_hook():
        off.rename(hook)
        return lambda: hook.rename(off)

    core = (
        "from cuda.core import Program, ProgramOptions; from cuda.core.utils import FileStreamProgramCache as Cache; "
        f"Program({KERNEL}, 'c++', ProgramOptions(arch='sm_80')).compile('cubin', cache=Cache('{scratch}/core'))"
    )
    many, few = (process("import cujitfix", PYTHONPATH=distributions(scratch / str(n), n)) for n in (3000, 300))
    cached = process(f"import cujitfix; cujitfix.compile({KERNEL}, arch=80)")
    measures = [
        ("`import cujitfix`, against cuda-pathfinder", process("import cujitfix"), process(PATHFINDER), "0.75"),
        (
            "After common imports, against three dlopens",
            process(COMMON + "import cujitfix"),
            process(COMMON + dlopens),
            "1.25, +5 MB",
        ),
        ("3,000 distributions, against 300", many, few, "1.25"),
        ("An empty Python with the hook, against without", process("pass", with_hook), process("pass"), "1.05"),
        ("A cached cubin in a new process, against cuda.core", cached, process(core), "0.34"),
    ]
    print("| Measure | cujitfix | The other | Ratio | Target |\n|---|---|---|---|---|")
    for name, *sides, limit in measures:
        if only in name:
            compare(name, *sides, limit, rounds * (5 if "hook" in name else 1))
    with subprocess.Popen([PYTHON, HERE / "in_process.py", str(rounds), only], stdout=subprocess.PIPE) as child:
        for line in child.stdout:
            report(*json.loads(line))
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 40, "".join(sys.argv[2:3]))
