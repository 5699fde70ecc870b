"""compile_many, its workers, and precompiled headers."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.downloads import HEADERS_13_0, nvrtc, pair
from support.machine import PRELUDE, ROOT, replace

# `started` counts the workers. A source with SLOW in it keeps one busy for minutes.
HELPERS = """
import cujitfix, pathlib, re, signal, subprocess, threading, time
started = []
class Counted(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        started.append(self)
subprocess.Popen = Counted
def numbered(count, top=""): return [top + KERNEL.replace("[0]", f"[{n}]") for n in range(count)]
SLOW = "constexpr int spin(int s) { for (int i = 0; i < 9000; i++) s ^= i; return s; }\\n"
SLOW += "".join(f"static_assert(spin({n}) != -1);" for n in range(100000))
"""
HEAVY = "#include <cuda/std/type_traits>\n#include <cuda/std/tuple>\n"


def run(machine, script, **variables):
    return machine.value(HELPERS + script, **variables)


def leftovers(machine):
    return [*(machine.folder / "tmp").iterdir(), *machine.cwd.iterdir()]


@pytest.mark.parametrize("release", ["12.4", "12.8", "13.0"])
def test_results_are_in_order_and_the_same_as_compile_gives(machine, release):
    script = """
pathlib.Path("shared.h").write_text("static __device__ int own; template <class T> __device__ __noinline__ T twice(T x) { return x + x; }")
pathlib.Path("noisy.h").write_text("__device__ void noisy() { int unused; }")
pathlib.Path("file.cu").write_text('#include "shared.h"\\n' + KERNEL)
body = "template <class T> __global__ void k(T *x) { int unused; *x = twice(*x) + own + __LINE__ + N; }"
ways = [{}, {"output": "ptx", "options": ["-lineinfo"]}, {"output": "ltoir"}, {"options": ["-rdc=true"], "arch": 90}]
tops = ['// {0}\\n#include "shared.h"\\nconstexpr int N = {0};', '#include "shared.h"\\n#define N {0}\\n',
        '#include "shared.h"\\n#include "noisy.h"\\nconstexpr int N = {0};']
jobs = [{"source": top.format(n) + body, "name": f"{n}.cu", "name_expressions": ["k<int>"], **way}
        for n in range(4) for top, way in zip(tops + tops[:1], ways)]
jobs += [{"source": pathlib.Path("file.cu")}, {"source": KERNEL, "output": "fatbin", "arch": [80, 90]}]
codes = cujitfix.compile_many(iter(jobs), workers=2, arch=80)
for code, job in zip(codes, jobs, strict=True):
    alone = cujitfix.compile(**{"arch": 80, "cache": False, **job})
    if code.producer < (12, 8):  # its PTX has comments that count the calls compiled by this process
        code, alone = (each._replace(data=re.sub(rb"// callseq \\d+", b"", each.data)) for each in (code, alone))
    assert code == alone, job
show([len(started), len({code.data for code in codes}) == len(jobs), [worker.poll() is None for worker in started]])
"""
    count, distinct, alive = run(machine.install(*pair(release)), script)
    assert count >= 2 and distinct and not any(alive) and not list((machine.folder / "tmp").iterdir())


def test_hits_and_tiny_batches_start_no_worker_and_the_cache_is_shared(machine):
    script = """
from cujitfix.compiler import native
counts = []
for jobs in ([], numbered(3), [KERNEL + " "] * 50, numbered(20), numbered(20), numbered(21)):
    started.clear()
    assert len(cujitfix.compile_many(jobs, workers=2, arch=80)) == len(jobs)
    counts.append(len(started))
native.Nvrtc.compile = None
assert all(cujitfix.compile(source, arch=80).data for source in numbered(21))
show(counts)
"""
    assert run(machine.install(nvrtc("12.4")), script) == [0, 0, 0, 2, 0, 0]


def test_failures_keep_their_place_or_the_first_is_raised(machine):
    script = """
jobs = [*numbered(8), "broken", {"source": KERNEL, "output": "sass"}, {"sauce": KERNEL}, {}, None, KERNEL + " "]
results = cujitfix.compile_many(jobs, return_exceptions=True, arch=80, options=iter(["-DA"]))
assert results[8].log == failure(cujitfix.compile, "broken", arch=80).log
raised = failure(cujitfix.compile_many, [*numbered(8), "first", "second"], arch=80)
wrong = [failure(cujitfix.compile_many, *given, **shared) for given, shared in (([KERNEL], {}), ([[KERNEL], 0], {}), ([[]], {"ark": 1}))]
show([[type(result).__name__ for result in results[7:]], str(raised), [error.findings[0].summary for error in wrong]])
"""
    kinds, raised, wrong = run(machine.install(nvrtc("12.4")), script)
    assert kinds == ["Code", "CompileError", *["ArgumentError"] * 4, "Code"]
    assert "first" in raised and "second" not in raised and "job 8" in raised
    assert "must be a list" in wrong[0] and "workers is 0" in wrong[1] and "'ark'" in wrong[2]


def test_a_worker_that_dies_fails_only_its_own_job(machine):
    script = """
def kill_the_first():
    while not started or int(open(f"/proc/{started[0].pid}/stat").read().split()[13]) < 60:  # ticks of processor time
        time.sleep(0.02)
    started[0].kill()
threading.Thread(target=kill_the_first).start()
results = cujitfix.compile_many([SLOW, *numbered(8)], workers=1, return_exceptions=True, arch=80)
show([results[0].code, str(results[0]), [result.kind for result in results[1:]], len(started)])
"""
    code, text, kinds, count = run(machine.install(nvrtc("12.8")), script)
    assert (code, kinds, count) == ("compiler-crashed", ["cubin"] * 8, 2) and "signal 9" in text


def test_many_workers_are_forks_of_one_that_precompiles_and_each_dies_alone(machine):
    script = """
def kill_the_busiest():
    while True:
        time.sleep(0.02)
        try:
            forks = open("/proc/{0}/task/{0}/children".format(started[0].pid)).read().split()
            if busy := [pid for pid in forks if int(open(f"/proc/{pid}/stat").read().split()[13]) > 60]:
                return os.kill(int(busy[0]), 9)
        except (IndexError, OSError): pass
threading.Thread(target=kill_the_busiest).start()
top, shared = '#include "a.h"\\n', {"arch": 80, "headers": {"a.h": "struct A;"}, "options": ["-split-compile=2"]}
crash, broken, *codes = cujitfix.compile_many([top + SLOW, top + "oops", *numbered(8, top)], 4, True, **shared)
assert codes == [cujitfix.compile(source, cache=False, **shared) for source in numbered(8, top)]
assert broken.log == failure(cujitfix.compile, top + "oops", **shared).log
show([crash.code, "signal 9" in str(crash), len(started)])
"""
    assert run(machine.install(nvrtc("12.8")), script) == ["compiler-crashed", True, 1]
    assert not leftovers(machine)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_forks_of_a_worker_end_with_the_caller(machine, number):
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)
cujitfix.compile_many(numbered(5, '#include "a.h"\\n' + SLOW), workers=4, arch=80, headers={"a.h": "struct A;"})
"""
    machine.install(nvrtc("12.8"))
    with subprocess.Popen([machine.python, "-c", PRELUDE + HELPERS + script], **machine.popen_options()) as caller:
        try:
            wait_for(lambda: len(descendants(caller.pid)) == 5)
            workers = descendants(caller.pid)
            # As a compile begins, NVRTC makes an empty file and unlinks it at once. A kill in between leaves that.
            wait_for(lambda: all(ticks_used(pid) >= 10 for pid in workers[1:]))
            caller.send_signal(number)
            assert caller.wait(30) == -number
            wait_for(lambda: not any(map(is_running, workers)))
            assert not leftovers(machine)
        finally:
            caller.kill()


def descendants(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return children + [each for child in children for each in descendants(child)]


def ticks_used(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().split()[13])


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("ending", ["ctrl-c", "killed", "killed after a fork", "group terminated"])
def test_the_callers_end_leaves_no_process_or_file(machine, ending):
    script = f"""
def tell():
    while len(started) < 2 or len(list(pathlib.Path(os.environ["TMPDIR"]).glob("*/*.pch"))) < 2: time.sleep(0.02)
    if {"fork" in ending} and not os.fork():
        sys.stdin.read(); os._exit(0)
    print(*[worker.pid for worker in started], flush=True)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=tell, daemon=True).start()
cujitfix.compile_many(numbered(4, '#include "a.h"\\n' + SLOW), workers=2, arch=80, headers={{"a.h": "struct A;"}})
"""
    machine.install(nvrtc("12.8"))
    command, pipes = (
        [machine.python, "-c", PRELUDE + HELPERS + script],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    with subprocess.Popen(command, **pipes, **machine.popen_options(before=os.setsid)) as caller:
        try:
            workers = caller.stdout.readline().split()
            assert len(workers) == 2 and all(map(is_running, workers)) and leftovers(machine)
            number = {"ctrl-c": signal.SIGINT, "group terminated": signal.SIGTERM}.get(ending, signal.SIGKILL)
            (os.kill if number == signal.SIGKILL else os.killpg)(caller.pid, number)
            assert caller.wait(30) == -number
            wait_for(lambda: not any(map(is_running, workers)))
            assert not leftovers(machine)
        finally:
            caller.kill()


def test_workers_run_no_script_and_plan_nothing_even_when_cujitfix_is_only_lent(machine):
    machine.install(*pair("12.9")).driver("12.9", 89)
    (machine.site / "cujitfix-source.pth").unlink()
    (machine.cwd / "pickle.py").write_text("raise SystemExit('a worker imported from the current folder')")
    (machine.home / "unguarded.py").write_text(
        f"import sys; print('ran'); sys.path.append({str(ROOT / 'src')!r}); import cujitfix; sys.path.pop()\n"
        + PRELUDE
        + HELPERS
        + """
import ctypes
from cujitfix.compiler import native
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
cujitfix.ensure_toolchain()
native.Nvrtc.compile = None  # so only a worker can
os.environ["CUJITFIX_CUDA"] = "11"
print({code.arch for code in cujitfix.compile_many(numbered(8), workers=2)}, os.getpid())
"""
    )
    done = machine.execute(machine.python, machine.home / "unguarded.py")
    assert done.stdout.split()[:2] == ["ran", "{'sm_89'}"], done.stderr
    assert {pid for _, pid in machine.driver_calls()} == {done.stdout.split()[2]}


@pytest.mark.parametrize("obstacle", ["sys.frozen = True", "os.rename(path + '.new', path)", "sys.executable = broken"])
def test_where_no_worker_can_start_the_caller_compiles(machine, obstacle):
    machine.install(nvrtc("12.4"))
    library, broken = machine.find("libnvrtc.so.12"), machine.home / "python"
    replace(library, library.read_bytes())
    library.with_name(library.name + ".new").write_bytes(b"another build")
    broken.write_text("#!/bin/sh\nexit 1")
    broken.chmod(0o755)
    script = f"""
cujitfix.compile(KERNEL, arch=80)
path, broken = {str(library)!r}, {str(broken)!r}
{obstacle}
show([[code.kind for code in cujitfix.compile_many(numbered(8), arch=80)], bool(started)])
"""
    assert run(machine, script) == [["cubin"] * 8, "broken" in obstacle]


def test_workers_precompile_what_their_jobs_share(machine):
    script = f"""
import resource
def seconds(jobs, **shared):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cujitfix.compile_many(jobs, workers=1, arch=80, **shared)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
apart = [f"#undef A{{n}}\\n" + source for n, source in enumerate(numbered(2, {HEAVY!r}))]
show([seconds(numbered(8, "#include <cstdint>\\n" + {HEAVY!r})) / 8, seconds(apart) / 2])
"""
    shared, apart = run(machine.install(*pair("13.0"), *HEADERS_13_0), script)
    assert shared < 0.6 * apart


def test_repeated_compiles_precompile_and_see_an_edited_header(machine):
    script = """
from cujitfix.compiler import native, running
running._SLOW_SECONDS = 0
real, ways = native.Nvrtc.compile, []
def watched(self, source, name, headers, flags, *rest):
    ways.append(flags[-1].partition("-pch")[0] if "-pch" in flags[-1] else "plain")
    return real(self, source, name, headers, flags, *rest)
native.Nvrtc.compile = watched
def value(body="*x = VALUE;"):
    code = cujitfix.compile('#include "x.h"\\n__global__ void k(int *x) { %s }' % body, output="ptx", arch=80, cache=False)
    return int(re.search(rb", (\\d{4});", code.data)[1])
values = []
for number in (1111, 2222):
    pathlib.Path("x.h").write_text(f"#define VALUE {number}")
    values += [value() for _ in range(3)]
log = failure(value, "oops();").log
show([values, ways, log, os.listdir(os.environ["TMPDIR"])])
"""
    values, ways, log, files = run(machine.install(nvrtc("12.8")), script)
    assert values == [1111] * 3 + [2222] * 3 and not files and "oops" in log and "pch" not in log.lower()
    assert ways == ["plain", "--create", "--use", "--create", "--use", "--use", "--use", "plain"]


GIB = 1 << 30
LIMITS = {
    "none": ({"sys/fs/cgroup/a/b/cpu.max": "max 100000", "sys/fs/cgroup/a/b/memory.max": "max"}, 64),
    "free memory": ({"proc/meminfo": "MemTotal: 99999999 kB\nMemAvailable: 2097152 kB"}, 4),
    "a parent group's quota": ({"sys/fs/cgroup/a/cpu.max": "250000 100000"}, 3),
    "a group's memory": ({"sys/fs/cgroup/memory.max": 4 * GIB, "sys/fs/cgroup/memory.stat": f"anon {GIB}\nfile {GIB}"}, 6),
    "the older hierarchy": ({f"sys/fs/cgroup/cpu,cpuacct/c/cpu.cfs_{name}_us": 50000 * n for name, n in (("quota", 2), ("period", 1))}, 2),
    "too little for one": ({"sys/fs/cgroup/memory/memory.limit_in_bytes": 1000}, 1),
}  # fmt: skip


@pytest.mark.parametrize("case", LIMITS)
def test_the_default_number_of_workers_fits_the_limits(tmp_path, monkeypatch, case):
    from cujitfix.compiler.workers.capacity import workers_that_fit

    files, expected = LIMITS[case]
    for path, text in (files | {"proc/self/cgroup": "2:memory:/\n1:cpu,cpuacct:/c\n0::/a/b\n"}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(str(text))
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64))
    assert workers_that_fit(str(tmp_path)) == expected


def test_a_hangup_under_nohup_ends_no_worker(machine):
    script = """
signal.signal(signal.SIGHUP, signal.SIG_IGN)
def hang_up():
    while True:
        time.sleep(0.02)
        for worker in started: worker.send_signal(signal.SIGHUP)
threading.Thread(target=hang_up, daemon=True).start()
slow = "__device__ " + SLOW[:SLOW.index("static_assert(spin(100)")]
show([len(cujitfix.compile_many(numbered(2, slow), workers=2, arch=80)), len(started)])
"""
    assert run(machine.install(nvrtc("12.8")), script) == [2, 2]
