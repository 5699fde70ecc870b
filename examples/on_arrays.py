"""Builds kernels for several types at once, and launches them on a CuPy array and on a PyTorch tensor."""

import ctypes
import importlib.util

from cuda.bindings import driver

import cujitfix

SOURCE = """
#include <cstdint>
template <typename T> __global__ void square(T *values, std::int64_t count) {
    std::int64_t index = std::int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index < count) values[index] *= values[index];
}
"""
NAMES = {"float32": "square<float>", "int64": "square<std::int64_t>"}
THREADS = 256


def build(arch=None):
    jobs = [{"source": SOURCE, "name_expressions": [name]} for name in NAMES.values()]
    return dict(zip(NAMES, cujitfix.compile_many(jobs, arch=arch), strict=True))


def square(codes, dtype, address, count, stream):
    """The array's library has made its GPU current, and `stream` keeps the kernel in order with its other work."""
    kernel = codes[dtype].load().kernel(NAMES[dtype])
    arguments = ((address, count), (ctypes.c_void_p, ctypes.c_int64))
    (status,) = driver.cuLaunchKernel(kernel, -(-count // THREADS), 1, 1, THREADS, 1, 1, 0, stream, arguments, 0)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(status.name)


def main():
    try:
        codes = build()
    except cujitfix.ArgumentError:  # no GPU to take the architecture from
        print(f"Built {list(build('sm_89').values())}\nThere is no GPU here, so nothing was launched.")
        return
    if importlib.util.find_spec("cupy"):
        import cupy

        array = cupy.arange(1000, dtype="float32")
        square(codes, "float32", array.data.ptr, array.size, cupy.cuda.get_current_stream().ptr)
        print("CuPy:", array[-2:].tolist())
    if importlib.util.find_spec("torch"):
        import torch

        tensor = torch.arange(1000, device="cuda")
        square(codes, "int64", tensor.data_ptr(), tensor.numel(), torch.cuda.current_stream().cuda_stream)
        print("PyTorch:", tensor[-2:].tolist())


if __name__ == "__main__":
    main()
