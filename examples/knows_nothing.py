"""An ordinary program that compiles two pieces of CUDA and links them. It knows nothing of cujitfix, and needs no GPU.

`python3 dev.py demo` runs it in an environment whose linker is older than its compiler.
"""

import sys

from cuda.bindings import nvjitlink, nvrtc

KERNEL = 'extern __device__ float twice(float); extern "C" __global__ void kernel(float *x) { *x = twice(*x); }'
HELPER = "__device__ float twice(float x) { return 2 * x; }"

linker = nvjitlink.create(2, ["-arch=sm_80", "-lto"])
try:
    for source in (KERNEL, HELPER):
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"piece.cu", 0, [], [])
        nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=sm_80", b"-dlto"])
        code = bytes(nvrtc.nvrtcGetLTOIRSize(program)[1])
        nvrtc.nvrtcGetLTOIR(program, code)
        nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, code, len(code), "piece")
    nvjitlink.complete(linker)
except nvjitlink.nvJitLinkError as error:
    log = bytearray(nvjitlink.get_error_log_size(linker))
    nvjitlink.get_error_log(linker, log)
    sys.exit(f"{error}\n{log.decode().strip(chr(0)).strip()}")
print(f"It works: linked a kernel of {nvjitlink.get_linked_cubin_size(linker)} bytes.")
