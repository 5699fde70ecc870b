"""Builds a source tree's wheel once, and prints the time, the peak memory and the wheel's size.

python3 benchmarks/source_build.py FOLDER plain      pip alone, with the machine's own toolkit
python3 benchmarks/source_build.py FOLDER native     under `cujitfix build --arch native`, or give an architecture
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path


def memory_of(root: int) -> int:
    """In bytes, of a process and all below it."""
    try:
        own = int(Path(f"/proc/{root}/statm").read_text().split()[1]) * resource.getpagesize()
        children = " ".join(path.read_text() for path in Path(f"/proc/{root}/task").glob("*/children"))
    except OSError:
        return 0
    return own + sum(memory_of(int(child)) for child in children.split())


def main(folder: Path, way: str) -> None:
    command = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--no-cache-dir",
        "-w",
        "dist",
        ".",
    ]
    if way != "plain":
        command = [sys.executable, "-m", "cujitfix", "build", "--yes", "--arch", way, "--", *command]
    started, peak = time.monotonic(), 0
    with subprocess.Popen(command, cwd=folder) as build:
        while build.poll() is None:
            peak = max(peak, memory_of(build.pid))
            time.sleep(0.5)
    if build.returncode:
        sys.exit(build.returncode)
    usage, size = resource.getrusage(resource.RUSAGE_CHILDREN), next(folder.glob("dist/*.whl")).stat().st_size
    print(
        f"{way} on {len(os.sched_getaffinity(0))} cores: {time.monotonic() - started:.0f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU, {peak / 1e9:.1f} GB at most, a wheel of {size / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
