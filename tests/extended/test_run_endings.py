"""Under `cujitfix run`, failures are explained from inside the process, which still ends as it would have."""

import signal

import pytest

from support.downloads import NUMPY, nvrtc

RAISE = "raise OSError('failed to open libnvrtc-builtins.so.13.0')"
ABORT = "import torch, os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.write(2, b'last words\\n')\n"


def run(machine, script, **variables):
    return machine.cli("run", "--", "python", "-c", script, **variables)


@pytest.fixture
def torch(machine):
    return machine.install(nvrtc("12.4")).pretend_torch("12.4")


@pytest.mark.parametrize("first", ["pass", "import torch"])
def test_an_uncaught_exception_is_explained_once_with_or_without_a_consumer(torch, first):
    script = f"{first}; {RAISE}"
    bare, done = torch.execute("python", "-c", script), run(torch, script, CUJITFIX_DEBUG=int(first == "pass"))
    assert done.returncode == 1 and done.stderr.startswith(bare.stderr) and "cujitfix: driver" not in done.stderr
    assert done.stderr.count("[builtins-not-found]") == 1


def test_it_is_explained_in_a_module_and_under_the_programs_own_hook(machine):
    (machine.cwd / "job.py").write_text(
        f"import sys; assert sys.excepthook is sys.__excepthook__; sys.excepthook = print; {RAISE}"
    )
    assert machine.cli("run", "--", "python", "-m", "job").stderr.count("[builtins-not-found]") == 1


@pytest.mark.parametrize(
    "script",
    [
        "raise ValueError('nothing to do with it')",
        f"try: {RAISE}\nexcept OSError: pass",
        f"import code; code.InteractiveInterpreter().runsource({RAISE!r})",
        "import torch; exit(3)",
    ],
)
def test_other_endings_gain_nothing(torch, script):
    bare, done = torch.execute("python", "-c", script), run(torch, script)
    assert (done.returncode, done.stderr) == (bare.returncode, bare.stderr)


def test_an_abort_ends_the_same_and_writes_nothing(torch):
    bare, done = torch.execute("python", "-c", ABORT + "os.abort()"), run(torch, ABORT + "os.abort()")
    assert (done.returncode, done.stderr) == (bare.returncode, bare.stderr) == (-signal.SIGABRT, "last words\n")


def test_a_programs_own_abort_handler_stays(torch):
    handle = "import signal; signal.signal(6, lambda *_: print('mine'))\n"
    for script in (handle + ABORT, ABORT + handle):
        done = run(torch, script + "os.kill(os.getpid(), 6)")
        assert (done.returncode, done.stdout, done.stderr) == (0, "mine\n", "last words\n")


def test_activation_takes_no_child_thread_or_descriptor(torch):
    script = "import torch, os; print(os.listdir('/proc/self/fd'), len(os.listdir('/proc/self/task'))); os.wait()"
    bare, done = torch.execute("python", "-c", script), run(torch, script)
    assert "ChildProcessError" in done.stderr and done.stdout == bare.stdout


def test_a_program_that_catches_a_failure_of_libmathdx_hears_nothing(machine):
    from test_live import CHOLESKY

    machine.install("warp-lang==1.7.0", NUMPY)
    ending = "try: build(570)\nexcept RuntimeError: sys.exit(int(sys.argv[1]))"
    (machine.cwd / "case.py").write_text(CHOLESKY + ending)
    for status in (0, 3):
        done = machine.cli("run", "--", "python", "case.py", status)
        assert (done.returncode, "cujitfix" in done.stderr) == (status, False)
