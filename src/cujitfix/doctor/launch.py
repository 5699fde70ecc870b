"""Loads and launches a cubin through the driver. Only a probe may use it, as it calls cuInit.

It uses ctypes, not cuda-bindings: those are built for one CUDA major, and the doctor must work on any driver.
"""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from cujitfix.findings import Finding
from cujitfix.logs.explanation import recognise

THREADS = 32
KERNEL = """
extern __device__ int triple(int);
extern "C" __global__ void probe(int *out) { out[threadIdx.x] = triple(threadIdx.x) + 1; }
"""
HELPER = "__device__ int triple(int x) { return 3 * x; }"
NO_DEVICE = 100


class DriverFailure(Exception):
    def __init__(self, call: str, status: int) -> None:
        super().__init__(f"{call} failed with CUDA error {status}")
        self.status = status

    @property
    def findings(self) -> list[Finding]:
        fix = "See whether nvidia-smi works. A reboot clears most such errors."
        return recognise([str(self)]) or [Finding("launch-failed", f"{self}.", fix, {"status": self.status})]


def call(cuda: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(cuda, name)(*arguments):
        raise DriverFailure(name, status)


def launch(cuda: ctypes.CDLL, cubin: bytes) -> bool:
    """Whether the kernel gave the right numbers. Raises DriverFailure."""
    device, context, module, kernel, memory = c_int(), c_void_p(), c_void_p(), c_void_p(), c_uint64()
    numbers = (c_int * THREADS)()
    call(cuda, "cuDeviceGet", byref(device), 0)
    call(cuda, "cuDevicePrimaryCtxRetain", byref(context), device)
    call(cuda, "cuCtxSetCurrent", context)
    call(cuda, "cuModuleLoadData", byref(module), cubin)
    call(cuda, "cuModuleGetFunction", byref(kernel), module, b"probe")
    call(cuda, "cuMemAlloc_v2", byref(memory), c_size_t(ctypes.sizeof(numbers)))
    call(
        cuda, "cuLaunchKernel", kernel, 1, 1, 1, THREADS, 1, 1, 0, None, (c_void_p * 1)(ctypes.addressof(memory)), None
    )
    call(cuda, "cuMemcpyDtoH_v2", numbers, memory, c_size_t(ctypes.sizeof(numbers)))
    return list(numbers) == [3 * index + 1 for index in range(THREADS)]
