"""Messages that few programs print. The lines are written for these tests, around the words that identify each."""

import pytest

import cujitfix
from support.explaining import found

STATED = [
    ("driver-stub", "RuntimeError: cuDriverGetVersion returned error code 34"),
    ("arch-unsupported", "NVPTXCOMPILE_ERROR_COMPILATION_FAILURE: Value 'sm_120' is not defined for option 'gpu-name'"),
    ("arch-unsupported", "W0501 10:00:00.1 asm.cc:280] ptxas does not support CC 3.5\nXlaRuntimeError: ptxas too old."),
    ("offline-compiler", "W0501 10:00:00.1 asm.cc:280] ptxas does not support CC 8.9\nXlaRuntimeError: ptxas too old."),
    ("arch-unsupported", "ValueError: Can't use arch-specific compute_100a with closest found compute capability"),
    ("arch-unsupported", "RuntimeError: compute capability 6.1 is less than the minimum supported by NVRTC 13.0"),
    ("driver-too-old", "Warp CUDA error: the current driver only supports CUDA 11.4\nValueError: no device cuda:0"),
    (
        "header-not-found",
        "[app] Warning : libcudart.so.13: cannot open shared object\nfatal error: cuda.h: No such file",
    ),
    ("library-not-found", "ImportError: libnvdla_compiler.so: cannot open shared object file"),
    ("header-not-found", 'k.cu(3): catastrophic error: cannot open source file "cuda/std/array'),
    ("driver-mismatch", "CUDA did not start.\n   [[ Forward compatibility was attempted (error 804) ]]"),
    ("no-kernel-image", "[CUDA_ERROR_NO_BINARY_FOR_GPU] while loading the module"),
    ("header-not-found", 'k.cu(2): error: cannot open source file "/opt/cuda/include/math_functions.h"'),
    ("invalid-option", "Options: -std=c++98 -arch=compute_80\nNVRTC_ERROR_INVALID_OPTION"),
    ("nvvm-not-found", "No such file or directory: '/env/nvvm/libdevice/libdevice.10.bc'"),
    ("header-not-found", "  main.c:2:10: fatal error: cuda.h: No such file or directory\n   ^~~~"),
    ("invalid-option", "nvrtc: error: --generate-line-info (-lineinfo) defined more than once"),
]
SUGGESTED = [
    ("header-mismatch", '/opt/cuda/include/crt/device_functions.h(2933): error: expected a ")"'),
    ("source-error", "DSLAstPreprocessorError: Early exit is not allowed"),
    ("source-error", '  File "jit/_compile.py", line 342, in _transpile_function\nAttributeError: Unknown attribute'),
    ("source-error", "ValueError: The Pallas Triton lowering requires sizes that are a power of 2"),
    ("linker-older-than-code", "RuntimeError: NVPTXCOMPILE_ERROR_UNSUPPORTED_PTX_VERSION"),
    ("linker-older-than-code", "nvlink error   : Uncompress failed"),
    ("driver-too-old", "Failed to load in-memory CUBIN: CUDA_ERROR_INVALID_IMAGE: device kernel image is invalid"),
    ("library-not-found", "W0000 a.cc:1] dlerror: libcuda.so.1: cannot open\nIndexError: list index out of range"),
    ("library-not-found", "Warp CUDA error: Could not open libcuda.so\nCUDA devices not available\nKeyError: 'cuda:0'"),
    ("library-not-found", "UserWarning: No libcudart.so found!\nNameError: name 'str2optimizer8bit' is not defined"),
    ("arch-unsupported", "LLVM ERROR: PTX version 7.8 does not support target 'sm_90a'."),
    ("offline-compiler", "sh: 1: /opt/cuda/nvvm/bin/cicc: not found"),
    ("offline-compiler", "    cmd = _nvcc.split()\nAttributeError: 'NoneType' object has no attribute 'split'"),
    ("linker-older-than-code", "nvlink fatal : Input file 'a.o' size does not match target '-m64'"),
    ("library-not-found", "AttributeError: module 'bindings' has no attribute 'cuInit'"),
    ("library-not-found", "[W 10:00] libcuda.so lib not found.\nRuntimeError: Arch=[<Arch.cuda: 3>] is not supported"),
    ("library-not-found", "W0000 gpu.cc:1] Cannot dlopen some GPU libraries.\nIndexError: list index out of range"),
    ("invalid-option", "Unknown flags in XLA_FLAGS: --xla_fast"),
    ("driver-too-old", "CudaDriverError: Driver missing function: cuMemPoolCreate"),
    ("no-kernel-image", "CudaSupportError: device 0 has compute capability < (3, 5)"),
    ("library-not-found", "RuntimeError: Link time optimization requires nvJitLink."),
    ("library-not-found", "RuntimeError: nvrtc load failed"),
    ("library-not-found", "[KeOps] Warning : Cuda libraries were not detected\nKeyError: 'nvrtc'"),
    ("shared-memory", "in RawKernel.max_dynamic_shared_size_bytes.__set__\nCUDADriverError: CUDA_ERROR_INVALID_VALUE"),
    ("invalid-option", "nvvmError: ERROR_INVALID_OPTION (7)"),
    ("invalid-option", "NvvmError: NVVM_ERROR_INVALID_OPTION"),
    ("source-error", "ValueError: type fp8e4nv not supported in this architecture"),
    ("source-error", "AttributeError: module 'triton.language' has no attribute 'tanh'"),
    ("library-not-found", "ImportError: libcublas.so.11"),
    ("library-not-found", "OSError: libcuda.so.1"),
    ("library-not-found", "OSError: /usr/lib/libcuda.so.1: file too short"),
    ("library-not-found", "This is the stub version of nvrtc"),
    ("library-not-found", "LoadLibrary failed with error 126 for onnxruntime_providers_tensorrt.dll"),
    ("library-not-found", "hook failed: nvml error: driver not loaded"),
    ("library-not-found", 'Exception: no registered Platform called "CUDA"'),
    ("library-not-found", "Failed to load native component cudnn_ops64_9"),
    ("library-not-found", "could not start NVML: ERROR_LIBRARY_NOT_FOUND"),
    ("library-not-found", "Unable to load library: nvinfer_builder_resource_10.dll"),
    ("driver-too-old", "NVMLError_FunctionNotFound"),
    ("driver-too-old", "Cannot find the entry point nvmlDeviceGetMemoryInfo_v2"),
    ("driver-too-old", "ERROR: CUDA 12.0 is not supported by\nyour driver"),
    ("driver-too-old", "[rank0]: ERROR: CUDA 12.0 is not supported by\n[rank0]: your driver"),
    ("driver-mismatch", "nvmlInit_v2 failed: 18"),
    ("driver-stub", "The backend requires at least CUDA 10.0, got v0.0"),
    ("driver-mismatch", "RuntimeError: nvmlInit_v2_() INTERNAL ASSERT FAILED"),
    ("arch-unsupported", "ptxas fatal : .target 'sm_90a' cannot be compiled to future architecture"),
    ("arch-unsupported", "Options: -arch=compute_35\nNVRTC_ERROR_INVALID_OPTION"),
    ("no-kernel-image", "ERROR: likely mismatch of architecture"),
    (
        "no-kernel-image",
        "W0101 10:00:00.1 k.cc:4] 'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'",
    ),
    ("arch-unsupported", "Exception: this GPU is too old for CUDA 13"),
    ("no-kernel-image", "The card has compute capability 12.0\nwhich is unsupported here"),
    ("no-kernel-image", "Fatal Error: Rebuild this file with -gpu=cc89"),
    ("no-kernel-image", "cuModuleLoadDataEx gave CUDA_ERROR_INVALID_IMAGE"),
    ("no-kernel-image", "ERROR: running kernels compiled for compute capability 7.0 on another device"),
    ("header-not-found", "fatal error: 'cuda_runtime.h' file not found\n1 error generated when compiling for gfx90a."),
    ("offline-compiler", "RuntimeError: unable to determine the nvcc version"),
    ("offline-compiler", "RuntimeError: cannot find nvdisasm"),
    ("offline-compiler", "No CUDA toolkit found.\nAttributeError: 'NoneType' object has no attribute 'trace'"),
    ("offline-compiler", 'failed to get PTX kernel "add" from module: named symbol not found'),
    ("offline-compiler", "probe: note: nvcc not found"),
    ("offline-compiler", "RuntimeError: this backend requires a CUDA 13.2 toolkit"),
    ("shared-memory", "ValueError: the tile exceeds the shared-memory budget"),
    ("source-error", "CompilationError: at 4:11:"),
    ("source-error", "ptxas error : File uses too much global constant data"),
    ("source-error", 'WarpCodegenError: Error while parsing function "step" at sim.py:8'),
    ("source-error", "ptxas error : Feature '.gather4' not supported on .target 'sm_121a'"),
    ("source-error", "Instruction 'redux' requires .target sm_80 or higher"),
    ("source-error", "Exception: CUDA kernel build failed with error code 6"),
    ("source-error", 'error: identifier "speed" is undefined'),
]
OF_ANOTHER_KIND = [
    "ValueError: SM90 attention requires equal head sizes",
    "ValueError: unsupported SM120 weight layout",
    "'gfx1100' is not a recognized processor for this target",
]
TWO_CUPYS = "UserWarning: multiple CuPy packages are installed in your environment: cupy-cuda11x, cupy-cuda12x"
NO_RUNTIME = "ImportError: libcudart.so.11.0: cannot open shared object file"


@pytest.mark.parametrize(("code", "log"), STATED)
def test_a_stated_cause(code, log):
    assert found(log)[:1] == [(code, True)]


@pytest.mark.parametrize(("code", "log"), SUGGESTED)
def test_a_suggested_cause(code, log):
    assert found(log)[:1] == [(code, False)]


@pytest.mark.parametrize("log", OF_ANOTHER_KIND)
def test_a_failure_of_another_kind(log):
    assert found(log) == []


def test_two_builds_of_cupy_explain_only_a_library_that_cupy_misses():
    def failing_in(package):
        return f'{TWO_CUPYS}\n  File "{package}/__init__.py", line 9, in <module>\n    import _core\n{NO_RUNTIME}'

    assert found(failing_in("cupy")) == [("duplicate-packages", False), ("library-not-found", False)]
    assert found(failing_in("vllm")) == [("library-not-found", True)]


def test_a_missing_header_of_ones_own_is_named_when_the_host_compiler_reports_it():
    (finding,) = cujitfix.explain("k.cu:2:10: fatal error: helpers.cuh: No such file or directory")
    assert (finding.code, finding.facts) == ("source-error", {"header": "helpers.cuh"})


def test_an_option_that_tritons_ptxas_refuses_has_one_cause():
    log = "PTXASError: Internal Triton PTX codegen error\nptxas fatal : Unknown option '-fast'"
    assert found(log) == [("invalid-option", False)]


def test_errors_in_cudas_headers_are_reported_beside_a_missing_one():
    missing = 'cuda_fp8.hpp(9): catastrophic error: cannot open source file "cuda/std/complex"'
    assert found(missing) == [("header-not-found", True)]
    both = found(f'cuda_fp8.hpp(7): error: expected a ";"\n{missing}')
    assert both == [("header-not-found", True), ("header-mismatch", False)]
