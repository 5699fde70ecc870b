"""The measures within one running process. run.py starts this, and reads a line of JSON for each."""

import ctypes
import itertools
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from cuda.core import Program, ProgramOptions
from cuda.core.utils import FileStreamProgramCache

import cujitfix

SMALL = 'extern "C" __global__ void k(float *x) { x[0] = 1; }'
# Its first line differs for each compile, so that no precompiled header hides what the wrapper costs.
LARGE = """#undef UNIQUE
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void k(float *x) {
    __shared__ cub::BlockReduce<float, 128>::TempStorage scratch;
    x[0] = cub::BlockReduce<float, 128>(scratch).Sum(x[threadIdx.x]);
}
"""
toolchain = cujitfix.ensure_toolchain()
nvrtc, linker = ctypes.CDLL(toolchain.nvrtc.path), ctypes.CDLL(toolchain.nvjitlink.path)
include = os.path.join(os.path.dirname(os.path.dirname(toolchain.nvrtc.path)), "include")
serial = itertools.count()


def strings(*items):
    return len(items), (ctypes.c_char_p * len(items))(*map(str.encode, items))


def raw(source):
    program, handle, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    options = strings("--no-cache", "-arch=compute_80", "-dlto", f"-I{include}", f"-I{include}/cccl")
    assert not nvrtc.nvrtcCompileProgram(program, *options)
    nvrtc.nvrtcGetLTOIRSize(program, ctypes.byref(size))
    nvrtc.nvrtcGetLTOIR(program, ir := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    linker.nvJitLinkCreate(ctypes.byref(handle), *strings("-no-cache", "-arch=sm_80", "-lto"))
    linker.nvJitLinkAddData(handle, 3, ir, size, b"k")
    assert not linker.nvJitLinkComplete(handle)
    linker.nvJitLinkGetLinkedCubinSize(handle, ctypes.byref(size))
    linker.nvJitLinkGetLinkedCubin(handle, ctypes.create_string_buffer(size.value))
    linker.nvJitLinkDestroy(ctypes.byref(handle))


def wrapped(source, cache):
    cujitfix.link([cujitfix.compile(source, output="ltoir", arch=80, cache=cache)], cache=cache)


def compare(name, ours, theirs, limit, rounds):
    if sys.argv[2] not in name:
        return
    times = {ours: [], theirs: []}
    for number in range(rounds + 1):
        for side in (ours, theirs) if number % 2 else (theirs, ours):
            start = time.perf_counter()
            side()
            times[side].append(time.perf_counter() - start)
    print(json.dumps([name, times[ours][1:], times[theirs][1:], limit]), flush=True)


def on_threads(count, job, source, *arguments):
    """Each call gets a kernel that no cache has seen."""
    pool = ThreadPoolExecutor(count)

    def fresh():
        number = next(serial)
        return source.replace("x[0]", f"x[{number}]").replace("UNIQUE", f"UNIQUE_{number}")

    return lambda: list(pool.map(lambda _: job(fresh(), *arguments), range(count)))


def main(rounds):
    for (size, source, repeats), threads, cache in itertools.product(
        (("small", SMALL, rounds * 3), ("large", LARGE, max(3, rounds // 4))), (1, os.cpu_count()), (False, True)
    ):
        how = "a cache miss" if cache else "`cache=False`"
        name = f"Compile and link, {size}, {threads} thread{'s' * (threads > 1)}, {how}"
        compare(name, on_threads(threads, wrapped, source, cache), on_threads(threads, raw, source), "1.05", repeats)
    shared = LARGE.removeprefix("#undef UNIQUE\n")
    ours, theirs = on_threads(1, wrapped, shared, True), on_threads(1, raw, shared)
    compare("Compile and link, large, 1 thread, the same includes again", ours, theirs, "1.0", max(5, rounds // 4))
    with tempfile.TemporaryDirectory() as folder:
        program, cache = Program(SMALL, "c++", ProgramOptions(arch="sm_80")), FileStreamProgramCache(folder)
        ours, theirs = lambda: cujitfix.compile(SMALL, arch=80), lambda: program.compile("cubin", cache=cache)
        compare("A repeated compile, against cuda.core's cache hit", ours, theirs, "1.0", rounds * 50)


if __name__ == "__main__":
    main(int(sys.argv[1]))
