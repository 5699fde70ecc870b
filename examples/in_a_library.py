"""The third way in: a library asks for the toolchain that it needs, and compiles on that.

The kernels use CUB, half precision, cooperative groups and a template. With CuPy and a GPU, they are also run.
"""

import cujitfix

SOURCE = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>
#include "settings.h"

namespace cg = cooperative_groups;
extern __device__ float weigh(float);

template <typename T> __global__ void block_sum(const T *in, float *out) {
    using Reduce = cub::BlockReduce<float, THREADS>;
    __shared__ typename Reduce::TempStorage scratch;
    float total = Reduce(scratch).Sum(weigh(static_cast<float>(in[threadIdx.x])));
    if (threadIdx.x == 0) *out = total;
}

extern "C" __global__ void warp_sums(const __half *in, float *out) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    float total = cg::reduce(warp, __half2float(__hadd(in[threadIdx.x], in[threadIdx.x])), cg::plus<float>());
    if (warp.thread_rank() == 0) out[warp.meta_group_rank()] = total;
}
"""
THREADS = 128


def build(arch=None):
    toolchain = cujitfix.ensure_toolchain(min_version="12.4", arch=arch)
    kernels = toolchain.compile(
        SOURCE,
        output="ltoir",
        headers={"settings.h": f"constexpr int THREADS = {THREADS};"},
        name_expressions=["block_sum<__half>", "block_sum<float>"],
    )
    weigh = toolchain.compile("__device__ float weigh(float x) { return 3 * x; }", output="ltoir")
    return toolchain.link([kernels, weigh])


def run(code):
    import cupy

    module = cupy.cuda.Module()
    module.load(code.data)
    out = cupy.zeros(THREADS // 32, cupy.float32)
    for expression, dtype in (("block_sum<__half>", cupy.float16), ("block_sum<float>", cupy.float32)):
        module.get_function(code.lowered_names[expression])((1,), (THREADS,), (cupy.arange(THREADS, dtype=dtype), out))
        assert out[0] == 3 * sum(range(THREADS))
    module.get_function("warp_sums")((1,), (THREADS,), (cupy.arange(THREADS, dtype=cupy.float16), out))
    assert out.tolist() == [2 * sum(range(start, start + 32)) for start in range(0, THREADS, 32)]


if __name__ == "__main__":
    try:
        linked = build()
    except cujitfix.ArgumentError:  # no GPU to take the architecture from
        print(build("sm_89").lowered_names)
    else:
        run(linked)
        print("All kernels gave the right numbers.")
