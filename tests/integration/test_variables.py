"""The variables that steer one package reach no other, in this process, another thread or a child."""

import pytest

from cujitfix.catalog.packages import rows_for
from support.downloads import CUPY_14, HEADERS_12_9, pair
from support.parts import NVCC_13_0, whole_toolkit

CHILDS_NVCC = "import subprocess; show(subprocess.getoutput('${CUDA_HOME:-/usr/local/cuda}/bin/nvcc --version'))"
COMPILE = """
import cupy
from cupy._core import core
cupy.cuda.compiler._preprocess("#include <cuda_fp16.h>", core.assemble_cupy_compiler_options(()), "80", "nvrtc")
"""


@pytest.fixture
def cupy_without_headers(machine):
    """They are on the disk, where CuPy does not look."""
    machine.install(*CUPY_14, *pair("12.9")).install(*HEADERS_12_9, into=machine.folder / "aside")
    machine.variables |= {"PYTHONPATH": machine.folder / "aside", "PATH": f"{machine.python.parent}:/usr/bin:/bin"}
    return machine


def test_a_child_keeps_the_machines_toolkit(cupy_without_headers):
    machine = cupy_without_headers
    whole_toolkit(machine, *NVCC_13_0)
    assert "header" in machine.run(COMPILE).stderr and "release 13.0" in machine.value(CHILDS_NVCC)
    assert "release 13.0" in machine.value(f"import cujitfix{COMPILE}{CHILDS_NVCC}")


def test_a_variable_that_others_read_lasts_only_if_it_names_a_whole_toolkit():
    for need in (need for row in rows_for() for need in row.needs if need.setting.lasting):
        assert "nvcc" in need.parts or {"CUDA_HOME", "CUDA_PATH", "PATH"}.isdisjoint(need.setting.names), need


@pytest.mark.parametrize("first_to_end", ["torch", "gsplat"])
def test_imports_that_overlap_in_threads_both_get_a_toolkit(machine, first_to_end):
    waits = (
        "import os, __main__ as m; m.began[{0!r}].set(); m.may_end[{0!r}].wait(); HOME = os.environ.get('CUDA_HOME')"
    )
    machine.install(*pair("13.0"), *NVCC_13_0).driver("13.0", 89).pretend_torch("13.0")
    files = {"torch/utils/cpp_extension.py": waits.format("torch"), "gsplat/cuda/_backend.py": waits.format("gsplat")}
    machine.pretend("gsplat", "1.5.3", files=files | {"gsplat/__init__.py": ""})
    script = f"""
        import cujitfix, threading
        modules = {{"torch": "torch.utils.cpp_extension", "gsplat": "gsplat.cuda._backend"}}
        began, may_end = ({{name: threading.Event() for name in modules}} for _ in range(2))
        threads = {{name: threading.Thread(target=__import__, args=(module,)) for name, module in modules.items()}}
        for name in modules: threads[name].start(); began[name].wait()
        for name in sorted(modules, key=lambda name: name != {first_to_end!r}): may_end[name].set(); threads[name].join()
        show([*(bool(sys.modules[module].HOME) for module in modules.values()), os.environ.get("CUDA_HOME")])
    """
    assert machine.value(script) == [True, True, None]


def test_a_lasting_variable_outlasts_another_threads_import(machine):
    machine.install(*pair("13.0"), *NVCC_13_0).driver("13.0", 89).pretend_torch("13.0")
    waits = "import __main__ as m; m.began.set(); m.may_end.wait()"
    machine.pretend("flashinfer-python", "0.7.0", files={"flashinfer.py": "", "torch/utils/cpp_extension.py": waits})
    script = """
        import cujitfix, threading
        began, may_end = threading.Event(), threading.Event()
        (thread := threading.Thread(target=__import__, args=("torch.utils.cpp_extension",))).start(), began.wait()
        import flashinfer
        may_end.set(), thread.join()
        show(os.path.exists(os.environ["CUDA_HOME"] + "/bin/nvcc"))
    """
    assert machine.value(script)


def test_a_conda_environment_that_is_not_activated(machine):
    machine.install(*CUPY_14, *pair("12.9"))
    (machine.prefix / "conda-meta").mkdir()
    (machine.prefix / "targets").symlink_to(machine.toolkit(*HEADERS_12_9, at="aside") / "targets")
    assert machine.run(COMPILE, CONDA_PREFIX=machine.prefix).returncode == 0
    assert "header" in machine.run(COMPILE).stderr
    assert machine.value(f"import cujitfix{COMPILE}show(os.environ.get('CONDA_PREFIX'))") is None
