"""Automatic activation."""

import sys

import pytest

from support.downloads import CUPY_13, CUPY_14, nvrtc, pair
from support.machine import ROOT

EXAMPLE = ROOT / "examples/with_the_hook.py"
WORKED = "A spawned worker compiles with NVRTC 12.8\n"


@pytest.fixture
def cupy(machine):
    return machine.install(*CUPY_13, nvrtc("12.8"))


def test_install_reaches_spawned_workers_and_remove_undoes_it(cupy):
    (cupy.site / "sitecustomize.py").write_text("import sys; sys.mine = True")
    assert "not installed" in cupy.cli("hook", "status").stdout
    assert "libnvrtc.so.12" in cupy.execute("python", EXAMPLE).stderr
    for _ in range(2):
        assert cupy.cli("hook", "install").returncode == 0
    assert "is installed" in cupy.cli("hook", "status").stdout
    assert cupy.execute("python", EXAMPLE).stdout == WORKED and cupy.value("show(sys.mine)")
    assert cupy.execute("python", EXAMPLE, CUJITFIX_DISABLE=1).returncode == 1
    for _ in range(2):
        assert cupy.cli("hook", "remove").returncode == 0
    assert cupy.execute("python", EXAMPLE).returncode == 1


def test_a_users_own_sitecustomize_and_run_do_the_same(cupy):
    assert cupy.cli("run", "--", "python", EXAMPLE).stdout == WORKED
    (cupy.site / "sitecustomize.py").write_text("import cujitfix_hook")
    assert cupy.execute("python", EXAMPLE).stdout == WORKED


def test_it_loads_nothing_in_a_process_without_cuda(cupy):
    before = cupy.value("show(sorted(sys.modules))")
    cupy.cli("hook", "install")
    assert cupy.value("show(sorted(sys.modules))") == sorted([*before, "cujitfix_hook"])
    script = (
        "import importlib.util; assert importlib.util.find_spec('cupy').loader.get_filename('cupy'); show(mapped())"
    )
    assert cupy.value(script) == []


def test_it_leaves_no_trace_in_the_modules_that_it_watches(machine):
    machine.install(*CUPY_14, *pair("12.9"), *pair("13.0")).cli("hook", "install")
    script = """
        import cuda.pathfinder as first  # activation imports this very module, to steer it
        import cupy, cuda
        assert cuda.pathfinder is first and first._dynamic_libs and ".so.12" in first.load_nvidia_dynamic_lib("nvrtc").abs_path
        show([type(loader).__name__ for module in (first, cupy) for loader in (module.__loader__, module.__spec__.loader)])
    """
    assert machine.value(script) == ["SourceFileLoader"] * 4


def test_every_thread_waits_for_the_preload_and_other_finders_may_ask_back(machine):
    check = "assert 'libnvJitLink' in open('/proc/self/maps').read()"
    machine.install(*pair("12.4")).pretend_torch("12.4", body=check).pretend(
        "jax", "1", files={"jax/__init__.py": check}
    )
    script = """
        from concurrent.futures import ThreadPoolExecutor
        class Delegating:
            def find_spec(self, *request):
                return next(filter(None, (other.find_spec(*request) for other in sys.meta_path if other is not self)), None)
        sys.meta_path.insert(0, Delegating())
        import cujitfix_hook
        show([module.__name__ for module in ThreadPoolExecutor(2).map(__import__, ["torch", "jax"])])
    """
    assert machine.value(script) == ["torch", "jax"]


def test_a_hook_of_format_1_cannot_stop_python_even_after_an_uninstall(cupy):
    format_1 = 'import sys; exec("try: import cujitfix_hook\\nexcept Exception: pass")\n'
    (cupy.site / "zz-cujitfix-hook.pth").write_text(format_1)
    assert "is installed" in cupy.cli("hook", "status").stdout and cupy.execute("python", EXAMPLE).stdout == WORKED
    (cupy.site / "cujitfix.py").write_text("raise ValueError('a broken install')")
    assert cupy.run("import cupy").stderr == ""
    (cupy.site / "cujitfix-source.pth").unlink()
    done = cupy.run("import cupy")
    assert (done.returncode, done.stderr) == (0, "")


def test_it_reaches_a_notebook_kernel_and_explains_failures_there(cupy):
    from support import downloads

    target = ["-m", "uv", "pip", "install", "-q", "--python", sys.executable, "--target"]
    jupyter = downloads.once(
        f"{sys.implementation.cache_tag}/ipykernel",
        lambda to: downloads.check(sys.executable, *target, to, "ipykernel"),
    )
    cupy.cli("hook", "install")
    script = """
        from jupyter_client.manager import KernelManager
        manager = KernelManager(transport="ipc", ip="k")
        manager.start_kernel()
        client, seen = manager.client(), []
        client.wait_for_ready(120)
        for cell in ("from cupy.cuda import compiler; print(compiler._get_nvrtc_version())", "compiler._preprocess('', (), '35', 'nvrtc')"):
            client.execute_interactive(cell, timeout=120, output_hook=lambda message: seen.append(message["content"]))
        manager.shutdown_kernel(now=True)
        show([content.get("text") or content.get("ename") for content in seen])
    """
    seen = "".join(filter(None, cupy.value(script, PYTHONPATH=jupyter)))
    assert "(12, 8)" in seen and "CompileException" in seen and "[arch-unsupported]" in seen
