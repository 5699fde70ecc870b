"""Uncaught exceptions gain an explanation. The cholesky case runs on the real Warp 1.7.0."""

import pytest

from support.downloads import CUPY_13, NUMPY, nvrtc

CHOLESKY = """
import sys, tempfile
import warp as wp
wp.config.kernel_cache_dir = "kernels"
wp.config.quiet = True

def build(side, arch=89):
    N = wp.constant(side)
    @wp.kernel(enable_backward=False, module="unique")
    def factor(matrix: wp.array2d(dtype=float)):
        wp.tile_store(matrix, wp.tile_cholesky(wp.tile_load(matrix, shape=(N, N))))
    wp.init()
    wp.context.ModuleBuilder(factor.module, {**factor.module.options, "output_arch": arch})
    print("built")
"""
ANSWER = ["[shared-memory]", "570x570 float32", "1,299,600 bytes", "sm_89 has 101,376", "fits is 159x159"]


@pytest.fixture
def warp(machine):
    def run(ending, first="import cujitfix", under=(), **variables):
        (machine.cwd / "case.py").write_text(f"{first}{CHOLESKY}{ending}")
        done = machine.execute(*under, "python", "case.py", **variables)
        assert not list((machine.folder / "tmp").iterdir()) and not list(machine.home.iterdir())
        return done

    machine.install("warp-lang==1.7.0", NUMPY)
    return run


RUN = {"first": "", "under": ("python", "-m", "cujitfix", "run", "--")}


def test_the_cholesky_case(warp):
    bare = warp("build(570)", first="")
    assert "Failed to compile tile_cholesky" in bare.stderr and "shared memory" not in bare.stderr
    no_memfd = "import os; del os.memfd_create; import cujitfix"
    for done in (
        warp("build(570)"),
        warp("build(570)", **RUN),
        warp("build(570)", first=no_memfd),
    ):
        assert done.returncode == 1 and [done.stderr.count(part) for part in ANSWER] == [1] * 5, done.stderr


def test_the_largest_tile_really_is_the_largest(warp):
    done = warp("build(159)\nbuild(160)")
    assert done.stdout.count("built") == 1 and "102,400 bytes" in done.stderr


def test_another_libmathdx_failure_is_not_blamed_on_shared_memory(warp):
    done = warp("try: build(570)\nexcept RuntimeError: pass\nbuild(16, arch=61)")
    assert "[mathdx-failed]" in done.stderr and "Checker failed" in done.stderr and "shared memory" not in done.stderr


def test_a_users_own_log_settings_are_respected(warp, machine):
    assert "1,299,600" in warp("build(570)", LIBMATHDX_LOG_LEVEL=1, LIBMATHDX_LOG_FILE="mine.log").stderr
    assert "fit into shared memory" in (machine.cwd / "mine.log").read_text()
    for how in ({}, RUN):
        assert "fit into shared memory" in warp("build(570)", LIBMATHDX_LOG_LEVEL=1, **how).stdout
    later = "import cujitfix, os; os.environ.setdefault('LIBMATHDX_LOG_LEVEL', '5')"
    assert "fit into shared memory" in warp("build(570)", first=later).stdout


def test_an_exception_keeps_its_type_and_traceback_and_other_hooks_work(machine):
    machine.install(*CUPY_13, nvrtc("12.8"))
    script = """
        def mine(*details): print("my hook"); sys.__excepthook__(*details)
        sys.excepthook = mine
        import cujitfix
        from cupy.cuda import compiler
        compiler._preprocess("", (), "35", "nvrtc")
    """
    bare, cured = (
        machine.run(
            script.replace("import cujitfix", "import cujitfix_hook; __import__('cujitfix'); sys.excepthook = mine")
        ),
        machine.run(script),
    )
    assert cured.stdout == "my hook\n" and cured.stderr.startswith(bare.stderr) and "CompileException" in bare.stderr
    assert "[arch-unsupported]" in cured.stderr.removeprefix(bare.stderr)


def test_a_source_error_is_explained_only_if_the_target_is_at_fault(machine):
    machine.install(*CUPY_13, nvrtc("12.8"))
    script = """
        import cujitfix
        from cupy.cuda import compiler
        compiler._NVRTCProgram('__global__ void k() { BODY }', "k.cu", method="cubin").compile(("-arch=sm_75",))
    """
    too_new = machine.run(script.replace("BODY", 'asm volatile("cp.async.commit_group;");')).stderr
    assert "it needs sm_80 or later" in too_new
    typo = machine.run(script.replace("BODY", "nothing();")).stderr
    assert "CompileException" in typo and "cujitfix explains" not in typo


def test_threads_are_covered_and_other_exceptions_left_alone(machine):
    script = """
        import threading, cujitfix
        def fail(): raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        thread = threading.Thread(target=fail); thread.start(); thread.join()
        raise ValueError("nothing to do with it")
    """
    errors = machine.run(script).stderr
    assert errors.count("cujitfix explains") == 1 and errors.endswith("ValueError: nothing to do with it\n")
