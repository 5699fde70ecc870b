"""Failures of the driver, and of a kernel that asks for more than the GPU has."""

from cujitfix.logs.signatures.notation import faint, states, status, suggests, symptom

_NO_DRIVER = r"(?:version is|driver|installed) 0\.0"
_SUPPOSED = "(?:if|whether|maybe|perhaps|either|or) (?:that)? (?:your|the) (?:nvidia|cuda)|likely|for extracting fabric"
# Only recent drivers have these. A library that was not linked to the driver lacks them too.
_RECENT_CALL = "tensormap|library|kernel|launchkernelex|(?!blas|dnn|da|sp|solver|fft)[a-z]{4,40}_v[2-9]"
_NEEDED = r"(?P<needed>\d{1,12})"
_AVAILABLE = r"(?P<available>\d{5,6})"
_NO_FIT = "fit into shared memory"
HOST_MEMORY = "shm|</torch_|dataloader|bus error|segment|nccl|postgres|max_locks|vulkan|metal|opencl"

TABLE = {
    "driver-stub": [
        states("driver is a stub library", "cuda_error_stub_library", "cudaerrorstublibrary"),
        status("34"),
        faint("cuinit:", then=r"(?:curesult|unknown error) \(-1\)"),  # old stubs answer -1
        faint("[-1] call to cuinit"),  # numba
        suggests("got v0.0", near="requires at least cuda", warning=True),  # Taichi
    ],
    "driver-mismatch": [
        states("unsupported display driver", "system_driver_mismatch", "systemdrivermismatch"),
        states("forward compatibility was attempted", "compat_not_supported_on_device", "compatnotsupportedondevice"),
        status("80[34]"),
        states("already set an error? error 80", then="[34]"),  # PyTorch
        states("driver/library version mismatch", "lib_rm_version_mismatch", "librmversionmismatch"),  # NVML
        states("does not match dso", "nvrm: api mismatch"),  # TensorFlow, the kernel module
        symptom("nvmlinit_v2_() internal assert failed"),  # PyTorch
        suggests("nvml", then=r"\w{0,20}? (?:err|error|failure|failed)[:=(]{0,2}18(?!\d|\.\d)", reach=40),
    ],
    "driver-too-old": [
        suggests("driver missing function: cu", wording="driver-call"),  # numba
        states("errorinsufficientdriver", "driver version is insuff"),
        status("35"),
        suggests("requiresnewerdriver", "requires_newer_driver", "is not supported in the installed cuda driver",
                 unless="could not open libcuda", wording="driver-call", reach=600),
        # Warp says so, and carries on, when there is no driver too.
        suggests("suitable driver entry point", "warp cuda error: failed to get",
                 unless="could not open|cuda error 34", warning=True, wording="driver-call", reach=600),
        states("current driver only supports cuda", then="[1-9]", warning=True),  # Warp
        states("insufficient cuda driver version", unless=_NO_DRIVER, warning=True),  # Warp
        suggests("which is older than the ptx", warning=True),  # XLA
        states("requires minor version compatibility", warning=True),  # cuDF
        states("container was built for nvidia driver", near="compatibility mode is unavailable", warning=True),
        states("unsatisfied condition: cuda>="),  # NVIDIA's container toolkit
        states("unsupported cuda version:", then=r"(?:driver)? (?!0)[\d.]{3,8} <"),
        states("driver on your system is too old", then=r"(?:\(found version (?P<found>\d{4,5})\))?"),  # PyTorch
        states("driver", before="(?:nvidia|cuda) (?:gpu|graphics|display)?", unless=f"{_SUPPOSED}|{_NO_DRIVER}",
               then=r"s? (?:version)? [(\d.)]{0,14} (?:is)? (?:too old|outdated|insufficient)", reach=120),
        suggests("very likely, your nvidia graphics driver is too old"),  # Dr.Jit
        states("7801", before="optix.{0,60}?(?:code|error)[:(]?", then=r"(?!\d)"),
        suggests("undefined symbol: cu", then=_RECENT_CALL),
        suggests("undefined symbol: nvml", near="libnvidia-ml"),
        suggests("expected symbol in library", near=r"driver[/\\]sys"),  # cudarc
        symptom("nvmlerror_functionnotfound", wording="driver-call"),
        # The ptxas of Triton or XLA is of a newer major than the driver.
        symptom("[cuda]: device kernel image is invalid", "in-memory cubin: cuda_error_invalid_image"),
    ],
    "driver-jit-missing": [
        states("jit compiler library not found", "jit_compiler_not_found", "cudaerrorjitcompilernotfound"),
        status("221"),
    ],
    "shared-memory": [
        # libmathdx's failed assertion, with and without the template arguments that follow it.
        states("dx::size<", before="(?P<library>cu[a-z]{3,6})", near=_NO_FIT, reach=1500,
               then=r"(?P<sizes>[\du,]{1,40})>(?P<operators>[^\[\]]{0,700})"),
        states(_NO_FIT, near="static assert|cu[a-z]{3,6}dx|architecture"),
        # ptxas
        states("uses too much shared data", before="(?:function '(?P<kernel>[^']{1,200})')?", wording="static-shared",
               then=r"(?:\((?P<needed>0x[\da-f]{1,10}) bytes [^,]{0,30}, (?P<available>0x[\da-f]{1,10}) max)?"),
        # Warp, as it loads, launches and builds.
        states("failed to configure kernel dynamic shared memory", wording="beside-static", reach=600,
               then=f".{{0,400}}? for {_NEEDED} bytes, but maximum available is {_AVAILABLE}"),
        states("bytes are available at block_dim",
               before=rf"requests {_NEEDED} bytes (?:of dynamic shared memory)?, but only (?P<available>\d{{1,9}})"),
        states("estimated shared memory requirement is", before=r"(?:lto '(?P<symbol>\w{1,80})'\.)?",
               then=rf"{_NEEDED}b, but the [a-z-]{{1,30}} is (?P<available>\d{{1,9}})b",
               unless=r"static assertion failed|\[libmathdx\]\[\d{1,9}\]\[error", reach=2500),
        # Triton, Inductor and XLA
        states("out of resource: shared memory", then=f"(?:, required: {_NEEDED}, hardware limit: {_AVAILABLE})?"),
        states("out of resource: triton", then=rf"\w{{0,200}}? required: {_NEEDED} hardware limit: {_AVAILABLE} red"),
        states("shared memory size limit exceeded", then=f"(?:: requested {_NEEDED}, available: {_AVAILABLE})?"),
        states("failed to set maximum shared memory size", then=rf"(?:\(requested {_NEEDED})?"),
        states("bytes of shared memory; exceeded the limit of", before=f"uses {_NEEDED}", then=_AVAILABLE),
        states("shared memory", before="(?:insufficient|not enough|too much|out of) (?:dynamic|static)?",
               near="gpu|cuda|kernel|device|block", unless=HOST_MEMORY, reach=150),
        faint("maxdynamicsharedmemorysize", "max_dynamic_shared_size_bytes", near="invalid argument|invalid_?value"),
    ],
}  # fmt: skip
