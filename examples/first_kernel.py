"""The main job: pin a toolchain, compile two sources, link them, and run the result if there is a GPU."""

import array
import ctypes

import cujitfix

KERNEL = """
extern __device__ float axpy(float a, float x, float y);
extern "C" __global__ void saxpy(float a, const float *x, float *y) {
    y[threadIdx.x] = axpy(a, x[threadIdx.x], y[threadIdx.x]);
}
"""
HELPER = "__device__ float axpy(float a, float x, float y) { return a * x + y; }"
COUNT = 256


def build(toolchain, arch):
    parts = [toolchain.compile(source, output="ltoir", arch=arch) for source in (KERNEL, HELPER)]
    return toolchain.link(parts)


def launch(cubin):
    from cuda.bindings import driver

    def check(result):
        if result[0] != driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(result[0].name)
        return result[-1]

    kernel = cubin.load().kernel("saxpy")
    x, y = array.array("f", range(COUNT)), array.array("f", [1] * COUNT)
    on_gpu = [check(driver.cuMemAlloc(4 * COUNT)) for _ in (x, y)]
    for pointer, values in zip(on_gpu, (x, y), strict=True):
        check(driver.cuMemcpyHtoD(pointer, values, 4 * COUNT))
    arguments = ((2.0, *on_gpu), (ctypes.c_float, None, None))
    check(driver.cuLaunchKernel(kernel, 1, 1, 1, COUNT, 1, 1, 0, 0, arguments, 0))
    check(driver.cuMemcpyDtoH(y, on_gpu[1], 4 * COUNT))
    return list(y)


def main():
    toolchain = cujitfix.ensure_toolchain()
    for copy, reason in toolchain.reasons:
        print(f"{copy}\n    {reason}")
    try:
        cubin = build(toolchain, arch=None)  # for the first visible GPU
    except cujitfix.ArgumentError:
        print(f"Linked {build(toolchain, arch='sm_89')}\nThere is no GPU here, so it was not launched.")
        return
    print(f"Linked {cubin}")
    assert launch(cubin) == [2 * index + 1 for index in range(COUNT)]
    print("Launched on the GPU, and the numbers are right.")


if __name__ == "__main__":
    main()
