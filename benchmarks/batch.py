"""Builds distinct CUB block sorts from cold, as a whole process, with compile_many and with cuda.core.

    python benchmarks/batch.py [--kernels 16] [--rounds 3] [--sides cujitfix,core,core-pch,small]

Run it with a Python that has cujitfix, cuda.core, NVRTC 12.8 or later and CUDA's headers, such as the one that
run.py makes in .venv-benchmark. It needs Linux, and no GPU. Each side may use every core that this process may.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SORT = """#include <cub/block/block_radix_sort.cuh>
extern "C" __global__ void sort_NUMBER(int *data) {
    using Sort = cub::BlockRadixSort<int, 128, 4>;
    __shared__ Sort::TempStorage scratch;
    int keys[4];
    for (int i = 0; i < 4; i++) keys[i] = data[threadIdx.x * 4 + i] + NUMBER;
    Sort(scratch).Sort(keys);
    for (int i = 0; i < 4; i++) data[threadIdx.x * 4 + i] = keys[i];
}
"""
SMALL = 'extern "C" __global__ void k(float *x) { x[NUMBER] = 1; }'
CORES = len(os.sched_getaffinity(0))
TITLES = {"cujitfix": "`compile_many`", "core": "cuda.core", "core-pch": "cuda.core with `pch=True`"}


def sources(template, count):
    return [template.replace("NUMBER", str(number)) for number in range(count)]


def with_cujitfix(count, folders):
    import cujitfix

    return [code.data for code in cujitfix.compile_many(sources(SORT, count), arch=80)]


def with_core(count, folders, **more):
    from cuda.core import Program, ProgramOptions

    def build(source):
        options = ProgramOptions(arch="sm_80", name="kernel.cu", include_path=folders, no_cache=True, **more)
        return bytes(Program(source, "c++", options).compile("cubin").code)

    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(build, sources(SORT, count)))


def small_jobs(count, folders):
    import cujitfix

    return [code.data for code in cujitfix.compile_many(sources(SMALL, count), arch=80)]


SIDES = {
    "cujitfix": with_cujitfix,
    "core": with_core,
    "core-pch": lambda count, folders: with_core(count, folders, pch=True, pch_dir=os.getcwd()),
    "small": small_jobs,
}


def memory_of(pid):
    """Megabytes that a process and its children hold, with shared pages counted once."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024 + sum(map(memory_of, children))


def measure(side, count, folders, watch_memory=False):
    """Seconds, peak megabytes, and a digest of the cubins. Watching the memory slows the run."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, os.path.abspath(__file__), "--child", json.dumps([side, count, folders])]
        start, peak, ended = time.perf_counter(), [0], threading.Event()
        child = subprocess.Popen(
            command, cwd=scratch, env=os.environ | {"CUJITFIX_HOME": scratch}, stdout=subprocess.PIPE
        )

        def watch():
            while watch_memory and not ended.wait(0.1):
                peak.append(memory_of(child.pid))

        threading.Thread(target=watch).start()
        digest = child.communicate()[0]
        ended.set()
        assert child.returncode == 0, side
        return time.perf_counter() - start, max(peak), digest


def main(options):
    import cujitfix

    folders = [str(folder) for folder in cujitfix.ensure_toolchain().include_dirs]
    sides = [side for side in options.sides.split(",") if side in TITLES]
    print(f"{options.kernels} kernels on {CORES} cores, {cujitfix.ensure_toolchain().nvrtc.title}\n")
    print("| Way | Seconds, each round | Against `compile_many` | Peak memory |\n|---|---|---|---|")
    times, digests = {side: [] for side in sides}, set()
    for _ in range(options.rounds):
        for side in sides:
            seconds, _, digest = measure(side, options.kernels, folders)
            times[side].append(seconds)
            digests.add(digest)
    for side in sides:
        ratio = statistics.median(times[side]) / statistics.median(times[sides[0]])
        memory = f"{measure(side, options.kernels, folders, True)[1]:.0f} MB" if options.memory else ""
        rounds = ", ".join(f"{seconds:.2f}" for seconds in times[side])
        print(f"| {TITLES[side]} | {rounds} | {ratio:.2f} | {memory} |", flush=True)
    print(f"\nAll gave the same cubins: {len(digests) <= 1}")
    for count in (100, 1000) if "small" in options.sides else ():
        seconds = statistics.median(measure("small", count, folders)[0] for _ in range(options.rounds))
        print(f"{count} small jobs: {seconds / count * 1000:.2f} ms each", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        side, count, folders = json.loads(sys.argv[2])
        print(hashlib.sha256(b"".join(SIDES[side](count, folders))).hexdigest())
    else:
        parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
        parser.add_argument("--kernels", type=int, default=16)
        parser.add_argument("--rounds", type=int, default=3)
        parser.add_argument("--sides", default=",".join(SIDES))
        parser.add_argument("--memory", action="store_true", help="run each side once more, to take its peak memory")
        main(parser.parse_args())
