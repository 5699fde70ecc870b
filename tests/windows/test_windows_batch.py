"""compile_many and its workers, under Wine."""

import pytest

from support.downloads import pair
from support.wine import machine_under_wine, windows_path

pytestmark = pytest.mark.xdist_group("wine")
windows = pytest.fixture(machine_under_wine)

SCRIPT = """
import cujitfix, glob, pathlib, tempfile, time
from cujitfix.compiler import native
from cujitfix.compiler.workers import processes
tempfile.tempdir = os.environ["SCRATCH"]
pathlib.Path("shared.h").write_text("template <class T> __device__ T twice(T x) { return x + x; }")
jobs = [f'#include "shared.h"\\n#include <math.h>\\n__global__ void k(float *x) {{ x[{n}] = twice(M_PI); }}' for n in range(6)]
expected = [cujitfix.compile(source, arch=80, include_dirs=["."], cache=False) for source in jobs]
cubin = cujitfix.compile(KERNEL, arch=80, options=["-rdc=true"]).data
native.Nvrtc.compile = native.NvJitLink.link = None  # so only workers can
run, precompiled = processes.Worker.run, []
def watched(*arguments):
    result = run(*arguments)
    precompiled.extend(glob.glob("*/*.pch", root_dir=tempfile.gettempdir()))
    return result
processes.Worker.run = watched
same = cujitfix.compile_many(jobs, workers=2, arch=80, include_dirs=["."]) == expected
crash = failure(cujitfix.link, [cubin[:-40] + bytes(40)])
kind = cujitfix.link([cubin + bytes(8)]).kind
for _ in range(100):  # the system deletes a worker's file of output as it frees the killed process's handles
    time.sleep(0.1 * bool(os.listdir(tempfile.gettempdir())))
show([same, bool(precompiled), kind, crash.code, os.listdir(tempfile.gettempdir())])
"""


def test_workers_compile_precompile_link_and_leave_nothing(windows):
    (windows.folder / "temp").mkdir()
    found = windows.install(*pair("13.1")).value(SCRIPT, SCRATCH=windows_path(windows.folder / "temp"))
    assert found == [True, True, "cubin", "invalid-input", []]
