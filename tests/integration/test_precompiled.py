"""A precompiled header changes no result, and leaves nothing behind."""

import signal
import subprocess
import time

import pytest

from support.downloads import HEADERS_13_0, pair

SORT = """
import cujitfix
for number in range(3):
    cujitfix.compile(
        "#include <cub/block/block_radix_sort.cuh>\\n__global__ void k(int *x) { using S = cub::BlockRadixSort<int, 128, 4>;"
        "__shared__ S::TempStorage t; int v[4] = {x[0], x[1], x[2], %d}; S(t).Sort(v); *x = v[0]; }" % number, arch=80, cache=False)
"""


def test_no_job_gets_anothers_name(machine):
    (machine.cwd / "who.h").write_text("__device__ const char who[] = __BASE_FILE__;\n")
    script = """
        import cujitfix
        source = '#include "who.h"\\n__global__ void k(const char **x) { *x = who; }'
        jobs = [{"source": source, "name": f"k{number}.cu"} for number in range(3)]
        together = cujitfix.compile_many(jobs, workers=1, arch=80, output="ptx")
        show([[code.data.decode() for code in codes] for codes in (together, [cujitfix.compile(**job, arch=80, output="ptx") for job in jobs])])
    """
    plain = machine.install(*pair("13.0")).value(script, NVRTC_DISABLE_PCH=1, CUJITFIX_CACHE_MB=0)
    assert len(set(plain[0])) == 3 and machine.value(script) == plain


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_kill_while_one_is_saved_leaves_nothing(machine, ending):
    scratch = machine.install(*pair("13.0"), *HEADERS_13_0).folder / "tmp"
    with subprocess.Popen([machine.python, "-c", SORT], **machine.popen_options()) as program:
        while not list(scratch.glob("*/*.pch")):
            assert program.poll() is None
            time.sleep(0.01)
        program.send_signal(ending)
    deadline = time.monotonic() + 10
    while list(scratch.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert program.returncode == -ending and not list(scratch.iterdir())
