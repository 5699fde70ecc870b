"""On a real GPU, with this interpreter's own packages. Each test skips when one that it needs is absent."""

import importlib.util
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

JIT_KERNELS = {
    "torch": """
import torch
add = torch.cuda.jiterator._create_jit_fn("template <typename T> T f(T x) { return x * 2 + 1; }")
assert add(torch.arange(4.0, device="cuda")).tolist() == [1, 3, 5, 7]
""",
    "cupy": """
import cupy
assert cupy.ElementwiseKernel("T x", "T y", "y = x * 2 + 1", "f")(cupy.arange(4, dtype="e")).tolist() == [1, 3, 5, 7]
""",
    "numba_cuda": """
import numpy
from numba import cuda as nb
triple = nb.declare_device("triple", "int32(int32)", link=nb.CUSource(
    'extern "C" __device__ int triple(int *out, int x) { *out = 3 * x; return 0; }'))
@nb.jit
def fill(out):
    out[nb.threadIdx.x] = triple(numpy.int32(nb.threadIdx.x))
out = nb.device_array(4, "i")
fill[1, 4](out)
assert out.copy_to_host().tolist() == [0, 3, 6, 9]
""",
    "jax": """
import jax
assert jax.devices()[0].platform == "gpu"
assert jax.jit(lambda x: x * 2 + 1)(jax.numpy.arange(4)).tolist() == [1, 3, 5, 7]
""",
    "cuda.core": """
import ctypes
from cuda import core
device = core.Device()
device.set_current()
arch = "sm_%d%d" % tuple(device.compute_capability)
source = 'extern "C" __global__ void f(int *out) { out[threadIdx.x] = threadIdx.x * 2 + 1; }'
ir = core.Program(source, "c++", core.ProgramOptions(arch=arch, link_time_optimization=True)).compile("ltoir")
cubin = core.Linker(ir, options=core.LinkerOptions(arch=arch, link_time_optimization=True)).link("cubin")
stream = device.create_stream()
memory = core.LegacyPinnedMemoryResource().allocate(16)
core.launch(stream, core.LaunchConfig(grid=1, block=4), cubin.get_kernel("f"), memory)
stream.sync()
assert list((ctypes.c_int * 4).from_address(int(memory.handle))) == [1, 3, 5, 7]
""",
}


@pytest.fixture
def python(tmp_path):
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")])),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        **dict.fromkeys(("CUJITFIX_HOME", "CUPY_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH"), str(tmp_path)),
    }

    def run(*arguments):
        done = subprocess.run([sys.executable, *map(str, arguments)], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "CujitWarning" not in done.stderr
        return done.stdout

    probe = "import ctypes; assert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0"
    if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
        pytest.skip("no GPU")
    return run


def need(*modules):
    for module in modules:
        if not importlib.util.find_spec(module):
            pytest.skip(f"no {module}")


def test_first_kernel_gives_the_right_numbers(python):
    assert "the numbers are right" in python(ROOT / "examples/first_kernel.py")


def test_third_party_kernels_give_the_right_numbers(python):
    need("cupy")
    assert "right numbers" in python(ROOT / "examples/in_a_library.py")


def test_script_example_runs_a_cupy_kernel(python):
    need("cupy")
    assert "[ 0  1  4  9 16]" in python(ROOT / "examples/in_a_script.py")


def test_child_forked_after_compile_and_link_can_use_cuda(python):
    script = f"""
import os, sys
sys.path.insert(0, {str(ROOT / "examples")!r})
import cujitfix, first_kernel
cubin = first_kernel.build(cujitfix.ensure_toolchain(), None)
if os.fork() == 0:
    print(first_kernel.launch(cubin)[:3], flush=True)
    os._exit(0)
os.wait()
"""
    assert python("-c", script) == "[1.0, 3.0, 5.0]\n"


def test_doctor_launches_a_kernel(python):
    report = json.loads(python("-m", "cujitfix", "doctor", "--json"))
    assert [report["checks"][step] for step in ("compile", "link", "launch")] == ["ok"] * 3


@pytest.mark.parametrize(
    "order", [*([name] for name in JIT_KERNELS), list(JIT_KERNELS), list(reversed(JIT_KERNELS))], ids="+".join
)
def test_consumers_run_jit_kernels_under_the_shim(python, order):
    need(*order)
    check = "import sys; print(sys.modules['cujitfix'].activation.active_survey() is not None)"
    script = "".join(itertools.chain((JIT_KERNELS[name] for name in order), [check]))
    assert python("-m", "cujitfix", "run", "--", sys.executable, "-c", script) == "True\n"
