"""On a real GPU: what compile, compile_many and link make is loaded, and gives the right numbers."""

import pytest
from test_gpu import ROOT, need, python  # noqa: F401

from support.kernels import SINE_IR

# `launch` runs a kernel on one block, over an array of floats, and gives the array back.
HELPERS = """
import array, math, cujitfix
from cuda.bindings import driver
def check(answer):
    assert not int(answer[0]), answer[0]
    return answer[-1]
def launch(code, name, values):
    kernel, data = code.load().kernel(name), array.array("f", values)
    memory = check(driver.cuMemAlloc(4 * len(data)))
    check(driver.cuMemcpyHtoD(memory, data, 4 * len(data)))
    check(driver.cuLaunchKernel(kernel, 1, 1, 1, len(data), 1, 1, 0, 0, ((memory,), (None,)), 0))
    check(driver.cuMemcpyDtoH(data, memory, 4 * len(data)))
    return list(data)
def refusal(call):
    try: call()
    except cujitfix.LoadError as error: return error.code
ARCH = 'extern "C" __global__ void k(float *x) { x[threadIdx.x] += __CUDA_ARCH__ / 10; }'
GPU = int(cujitfix.compile(ARCH).arch[3:])
"""


@pytest.fixture
def run(python):  # noqa: F811
    return lambda script: python("-c", HELPERS + script).split()


def test_nvvm_ir(run):
    script = f"""
codes = [cujitfix.compile({SINE_IR!r}, language="nvvm", output=kind) for kind in ("cubin", "ptx", "fatbin", "ltoir")]
for code in (*codes[:3], cujitfix.link(codes[3:]), cujitfix.link(codes[3:], output="ptx")):
    print(max(abs(value - math.sin(n)) for n, value in enumerate(launch(code, "sine", range(32)))) < 1e-6)
"""
    assert run(script) == ["True"] * 5


def test_the_driver_picks_this_gpus_code_from_a_fatbin(run):
    script = """
for archs in ([75, 80, GPU, 120], [75, f"{GPU}a" if GPU >= 90 else GPU]):
    print(launch(cujitfix.compile(ARCH, output="fatbin", arch=archs), "k", [0, 1]) == [GPU, GPU + 1])
"""
    assert run(script) == ["True"] * 2


def test_block_sorts_from_compile_many_after_cuda_has_started(run):
    script = """
launch(cujitfix.compile(ARCH), "k", [0])
SORT = '''#include <cub/block/block_radix_sort.cuh>
template <int ADD> __global__ void sort(float *x) {
    __shared__ typename cub::BlockRadixSort<float, 64, 1>::TempStorage scratch;
    float keys[1] = {x[threadIdx.x] + ADD};
    cub::BlockRadixSort<float, 64, 1>(scratch).Sort(keys);
    x[threadIdx.x] = keys[0];
}'''
codes = cujitfix.compile_many([{"source": SORT, "name_expressions": [f"sort<{n}>"]} for n in range(6)], workers=2)
for n, code in enumerate(codes):
    print(launch(code, f"sort<{n}>", [index * 37 % 64 for index in range(64)]) == list(range(n, n + 64)))
"""
    assert run(script) == ["True"] * 6


def test_a_kernel_that_launches_another_and_one_that_uses_curand_and_thrust(run):
    script = """
NESTED = '''__global__ void child(float *x) { *x = 7; }
extern "C" __global__ void parent(float *x) { child<<<1, 1>>>(x); }'''
print(launch(cujitfix.link([cujitfix.compile(NESTED, options=["-rdc=true"])]), "parent", [0]))
LIBRARIES = '''#include <curand_kernel.h>
#include <thrust/complex.h>
extern "C" __global__ void k(float *x) {
    curandStatePhilox4_32_10_t state;
    curand_init(1, threadIdx.x, 0, &state);
    x[threadIdx.x] = thrust::abs(thrust::complex<float>(3, 4)) + curand_uniform(&state);
}'''
values = launch(cujitfix.compile(LIBRARIES), "k", [0] * 256)
print(5 <= min(values) < 5.1 and 5.9 < max(values) <= 6)
"""
    assert run(script) == ["[7.0]", "True"]


def test_the_drivers_refusals_become_findings(run):
    script = """
import re
ptx, module = cujitfix.compile(ARCH, output="ptx"), cujitfix.compile(ARCH).load()
print(refusal(cujitfix.compile(ARCH, arch=80 if GPU // 10 != 8 else 90).load))
print(refusal(ptx._replace(data=re.sub(rb"\\.version \\S+", b".version 99.9", ptx.data)).load))
print(refusal(ptx._replace(data=ptx.data.replace(b"ret;", b"oops;")).load))
print(refusal(lambda: module.kernel("absent")), module.unload())
"""
    assert run(script) == ["no-kernel-image", "ptx-too-new", "load-failed", "undefined-symbol", "None"]


def test_the_example_launches_on_a_cupy_array_and_a_pytorch_tensor(python):  # noqa: F811
    need("cupy", "torch")
    assert python(ROOT / "examples/on_arrays.py") == "CuPy: [996004.0, 998001.0]\nPyTorch: [996004, 998001]\n"
