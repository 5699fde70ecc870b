"""The table of error signatures.

Patterns are in lower case. Spaces in them are for the reader: they are matched against text that has none.
Every kind of quote is written '. Named groups become the finding's facts. Repeats must be bounded.
"""

import re
from typing import NamedTuple


class Signature(NamedTuple):
    code: str
    needle: str | re.Pattern[str]  # plain text that the message holds, and few other lines do
    pattern: str = ""  # must match at the needle
    near: str = ""  # must match around the needle
    unless: str = ""  # must not match around the needle
    certain: bool = True
    generic: bool = False  # a symptom, which gives way to any cause
    faint: bool = False  # a symptom of many things, which counts only when nothing else is found
    warning: bool = False  # printed as a warning, though its line may not say so
    fulfilled: bool = False  # counts as the failure, though its line is a warning
    wording: str = ""  # a key of `causes.WORDINGS`, if not the code
    reach: int = 300  # how far "around" goes
    begins: bool = False  # the pattern begins with the needle, so nothing need be searched
    whole: bool = False  # the match must end its phrase: "nvcc", but not "nvcc flags"


LIBRARY_NAMES = "nvrtc|nvjitlink|nvfatbin|cudart|cublas(?:lt)?|cufftw?|curand|cusolver(?:mg)?|cusparse(?:lt)?|cupti|cufile|cudnn[a-z_]{0,30}|nccl|cutensor(?:mg)?|nvshmem[a-z_]{0,9}|nvtoolsext|npp[a-z]{0,5}|nvjpeg|mathdx|cudss|custatevec|nvdla_compiler|cudla"
_FILE = (
    rf"(?P<file>lib(?:{LIBRARY_NAMES})(?:-[\da-f]{{8}})?[.*]so[.\d*]{{0,12}}|(?:{LIBRARY_NAMES})[\d_*]{{0,12}}\.dll)"
)
_BARE = r"(?P<file>(?:lib)?(?:nvrtc|nvjitlink|cudart|cublas(?:lt)?|cufft|curand|cusolver|cusparse|cupti|cudnn|nccl|cutensor))'? (?:shared|dynamic|runtime)? (?:library|libraries|libs?|dll)?"
_DRIVER_FILE = r"(?:libcuda(?:\.so(?:\.1)?|\.dylib)|nvcuda(?:64)?\.dll|cuda'? (?:driver|shared) library)"
_NVVM = r"(?:libnvvm(?:\.so[.\d*]{0,8})?|nvvm[\d_*]{0,10}\.dll|library nvvm|libdevice(?:\.10\.bc)?)"
_BUILTINS = r"(?P<file>(?:lib)?nvrtc-builtins(?:\.alt)?(?:\.so[.\d]{0,8}\d|[\d_]{0,8}(?:\.alt)?\.dll|\.so))"
_CUDA_HEADER = r"(?P<header>(?:cuda[\w/]{0,60}|cub/[\w/]{1,60}|thrust/[\w/]{1,60}|crt/\w{1,30}|nv/\w{1,20}|cooperative_groups[\w/]{0,30}|(?:vector|driver|device|builtin|library|texture|surface)_(?:types|functions)|device_launch_parameters|channel_descriptor|sm_\d\d_(?:intrinsics|atomic_functions|rt)|host_(?:defines|config)|math_(?:constants|functions)|cucomplex|mma|nvrtc|nvfunctional|curand\w{0,20}|cublas\w{0,9}|cu(?:sparse|fft|solver|dnn|pti|tensor|file)\w{0,12}|nccl|nvml|nvjitlink|nvvm|(?:nvtx3/)?nvtoolsext)(?:\.h|\.hpp|\.cuh)?)"
_IN_CUDA_HEADER = r"(?:cuda_(?:fp\d{1,2}|bf16)\.h(?:pp)?|(?:libcudacxx|cuda[/\\]std|cccl|cupy[/\\]_?core[/\\]include)[/\\][\w/\\.-]{1,120}|cooperative_groups[\w/\\.]{1,60}|include[/\\]crt[/\\]\w{1,30}\.h(?:pp)?)\(\d{1,6}\): (?:catastrophic)? error(?:#\d{1,5})?:"
_CANNOT_OPEN = "c[a-z]{5,7} open source"  # "cannot" or "could not": a missing header, which has rows of its own
_NEWER_NAME = r"(?P<name>nvrtcget\w{1,30}|__nv_fp[468]\w{0,20}|cutensormap\w{0,30}|cu_(?:device|func|tensor|launch)_\w{1,60}|cublas(?:lt)?_\w{1,50})"
# The source may be right, and written for another CUDA release.
_TOOLKITS_OWN_NAME = r"(?:identifier|namespace|class) '(?:__|cub(?:'|::)|thrust|cuda|cudnn|cublas|nvcuda)"
_TOOL = r"(?:nvcc|ptxas)(?:\.exe)?"
_STATUS_WORD = r"(?:error|failure|returned|code(?:is)?|status|result)[:=(\[#!]{0,2}"
_STATUS = re.compile(rf"{_STATUS_WORD}(?:3[45]|98|209|22[12]|80[34])(?!\d|\.\d)")
_PTX_VERSIONS = r"unsupported \.version (?P<ptx>\d{1,2}\.\d); current version is '(?P<supported>[\d.]{3,4})'"
_PTXAS_PROGRAM = "ptxas(?!application|sembly)"  # not the driver's "ptxas application", nor "PTX assembly"
_LINKER = "nvjitlink"
_PTX_LIBRARY = r"nvptxcompile_|ptxcompiler[/\\]"  # ptxas as a library, which is no part of the driver
_DRIVER_JIT = "culink|cumoduleload|cuda_error_|cudaerror"
_AT_RUN_TIME = f"{_LINKER}|nvrtc|{_PTX_LIBRARY}|{_DRIVER_JIT}"
_FLASHINFER = "flashinfer requires (?:gpus with)? sm75"  # also said of new GPUs, which its nvcc does not know
# Maxwell to Volta, refused in the words of an old nvcc. CUDA 13, which dropped them, tends to say "unsupported".
_BEFORE_ITS_TIME = r"value '(?P<arch>(?:sm|compute)_(?:[56]\d|7[02]))' is not defined for option 'gpu-architecture'"
_DROPPED_BY_PTXAS = r"does not support cc (?:[3-6]\.\d|7\.[02])"  # XLA calls that ptxas too old, though it is too new
_OUR_DRIVER = r"(?:nvidia|cuda) (?:gpu|graphics|display)? drivers?"
_NO_DRIVER = r"(?:version is|driver|installed) 0\.0"
_OLD = r"(?:too old|too low|outdated|out of date|insufficient)"
_HEDGE = r"(?:if|whether|maybe|perhaps|either|or) (?:that)? (?:your|the) (?:nvidia|cuda)"
_GPU_KIND = (
    r"(?:(?:cuda|gpu|sm) arch|compute capabilit|cuda capabilit|sm_?\d\d|(?:this|your|the current) (?:gpu|device))"
)

# How loaders say that a file is missing.
_CANNOT = re.compile(
    r"(?:not|n't|to|error(?:in|while)?|failure|dynamically)(?:find|locat|load|open|dlopen|invok|launch|execut|detect|contain|initiali[sz])"
)
_CANNOT_USE = rf"{_CANNOT.pattern}(?:e|ing)? (?:for|the|a|any of|dynamic|shared|nvidia|cuda|library|module|dll|required|native|[:{{]){{0,5}}"
_OTHER_WORDS = r"(?::(?!cannot)|:?\Z)"  # after the file's name: a translated reason, or the end of a cut-off log
_STARTING = "[a-z']{2,12}initiali[sz]"
# The file was there, and did not load for another reason.
PRESENT_BUT_BROKEN = r"undefined symbol|symbol lookup|init failure|paging file|error (?:code)? (?:1455|1114|193|127|182|5\])|version '(?:glibc|lib)|wrong elf|invalid elf|file too short|failed to map|static tls|\.so[.\d]{0,9}error:/"


def _cannot(code: str, name: str, **traits: object) -> Signature:
    """Not "failed to initialize", which has many other causes."""
    pattern = rf"(?!{_STARTING}){_CANNOT_USE} {name}"
    return Signature(code, _CANNOT, pattern, begins=True)._replace(**traits)  # type: ignore[arg-type]


def _missing(code: str, name: str, wording: str = "", unless: str = "", whole: bool = False) -> list[Signature]:
    row = Signature(code, "", unless=unless, wording=wording, reach=100)
    present = "|".join(filter(None, (unless, PRESENT_BUT_BROKEN)))
    stated = f"(?<!if)(?<!whether){name}"
    return [
        row._replace(needle="cannot open shared", pattern=f"{name}'?: cannot open shared"),
        _cannot(code, rf"(?:'|'[^']{{0,260}}?[/\\])? {name}", unless=present, wording=wording, whole=whole),
        row._replace(needle="not found", pattern=rf"{stated}[*\[\]\d-]{{0,8}}'? (?:is|was|can|[-=]>|:)? not found (?!in any environmental path|\(required by)"),
        row._replace(needle="not be ", pattern=rf"{stated}'?\)? (?:can|could) not be (?:found|located|loaded|opened)"),
        row._replace(needle="missing", pattern=f"{stated}'? (?:is|was) missing"),
        row._replace(needle="missing", pattern=f"missing (?:library|dependency|file|dll)? :? '? {name}", begins=True, whole=whole),
    ]  # fmt: skip


def _any_of(code: str, *needles: str, **traits: object) -> list[Signature]:
    return [Signature(code, needle)._replace(**traits) for needle in needles]  # type: ignore[arg-type]


def _status(code: str, number: str) -> list[Signature]:
    """A bare error number, beside CUDA's name or that of one of its calls. Further from it, it is a guess."""
    caller = r"cu(?:da[a-z]{0,24}|init|(?:module|link|library|launch|driver|device|ctx)[a-z_\d]{0,16})(?:\([&\w]{0,20}\))?'?[:,]?"
    lead = rf"{caller} (?:call)? (?:failed|returned)? (?:with)? (?:cuda|unknown)? (?:error|init)?"
    beside = [
        Signature(code, _STATUS, f"{lead} {_STATUS_WORD}{number}", reach=80),
        Signature(code, "] call to cu", rf"\[{number}\] call to cu", reach=20),  # numba
    ]
    if len(number) < 3:  # too common as an exit status or an errno
        return beside
    further = rf"cuda (?:error|failure).{{1,60}}? {_STATUS_WORD}{number}"
    return [*beside, Signature(code, _STATUS, further, certain=False, faint=True, reach=100)]


# Causes come before the failures that they lead to. Findings are ranked in this order.
SIGNATURES: list[Signature] = [
    *_any_of("driver-stub", "driver is a stub library", "cuda_error_stub_library", "cudaerrorstublibrary", "(stublibrary)"),
    *_status("driver-stub", "34"),
    Signature("driver-stub", "cuinit", r"(?:cuinit: (?:curesult|unknown error) \(-1\)|\[-1\] call to cuinit)", certain=False, faint=True),  # as old stubs answer
    Signature("driver-stub", "got v0.0", near="requires at least cuda", certain=False, warning=True),  # Taichi
    *_any_of(
        "driver-mismatch",
        "unsupported display driver",
        "system_driver_mismatch",
        "systemdrivermismatch",
        "forward compatibility was attempted",
        "compat_not_supported_on_device",
        "compatnotsupportedondevice",
        "driver/library version mismatch",
        "does not match dso",
        "nvrm: api mismatch",
        "lib_rm_version_mismatch",
        "librmversionmismatch",
    ),
    *_status("driver-mismatch", "80[34]"),
    Signature("driver-mismatch", _STATUS, r"already set an error\? error 80[34]", reach=80),
    Signature("driver-mismatch", "nvmlinit_v2_() internal assert failed", certain=False, generic=True),  # PyTorch
    Signature("driver-mismatch", "nvml", r"nvml[a-z_\d]{0,20}? (?:err|error|failure|failed)[:=(]{0,2}18(?!\d|\.\d)", certain=False, begins=True, reach=40),
    *_any_of("driver-too-old", "errorinsufficientdriver", "cuda_error_insufficient_driver", "driver version is insuff"),
    *_any_of("driver-too-old", "callrequiresnewerdriver", "call_requires_newer_driver", "is not supported in the installed cuda driver", unless="could not open libcuda", certain=False, wording="driver-call", reach=600),
    # Warp says so, and carries on, when there is no driver too.
    *_any_of("driver-too-old", "suitable driver entry point", "warp cuda error: failed to get", unless="could not open|cuda error 34", certain=False, warning=True, wording="driver-call", reach=600),
    Signature("driver-too-old", "which is older than the ptx", certain=False, warning=True),  # XLA
    Signature("driver-too-old", "requires minor version compatibility", warning=True),  # cuDF
    Signature("driver-too-old", "container was built for nvidia driver release", near="compatibility mode is unavailable", warning=True),
    Signature("driver-too-old", "unsupported cuda version:", r"version: (?:driver)? (?!0)[\d.]{3,8} <"),
    Signature("driver-too-old", "current driver only supports cuda", r"supports cuda (?!0)\d", warning=True),  # Warp
    Signature("driver-too-old", "driver on your system is too old", r"too old (?:\(found version (?P<found>\d{4,5})\))?"),
    Signature("driver-too-old", "insufficient cuda driver version", unless=_NO_DRIVER, warning=True),
    Signature("driver-too-old", "unsatisfied condition: cuda>="),
    Signature("driver-too-old", "outdated_driver", near="nvidia|cuda|nvenc", certain=False, generic=True),
    *_status("driver-too-old", "35"),
    Signature("driver-too-old", "optix_error_unsupported_abi_version"),
    Signature("driver-too-old", "very likely, your nvidia graphics driver is too old", certain=False),  # Dr.Jit
    Signature("driver-too-old", "undefined symbol: nvml", near="libnvidia-ml", certain=False),
    Signature("driver-too-old", "nvmlerror_functionnotfound", certain=False, generic=True, wording="driver-call"),
    Signature("driver-too-old", "driver missing function: cu", certain=False, wording="driver-call"),  # numba
    Signature("driver-too-old", "7801", r"optix.{0,60}?(?:code|error)[:(]?7801(?!\d)"),
    Signature("driver-too-old", "driver", rf"{_OUR_DRIVER} (?:version)? [(\d.)]{{0,14}} (?:is|are|seems)? {_OLD}|(?:outdated|insufficient|too old) {_OUR_DRIVER}", unless=f"{_HEDGE}|likely|for extracting fabric|{_NO_DRIVER}", reach=120),
    # Calls that only recent drivers have. A library that was not linked to the driver lacks them too.
    Signature("driver-too-old", "undefined symbol: cu", "symbol: cu(?:tensormap|(?!blas|dnn|da|sp|solver|fft)[a-z]{4,40}_v[2-9]|library|kernel|greenctx|launchkernelex|multicast)", certain=False),
    Signature("driver-too-old", "undefined symbol: cu", r"libcuda\.so[.\d]{0,12}: undefined symbol", certain=False),
    Signature("driver-too-old", "expected symbol in library", near=r"driver[/\\]sys", certain=False),
    *_status("driver-jit-missing", "221"),
    *_any_of("driver-jit-missing", "jit compiler library not found", "jit_compiler_not_found", "cudaerrorjitcompilernotfound"),
    *_missing("driver-jit-missing", r"libnvidia-(?:ptxjitcompiler|nvvm\d{0,2}|gpucomp)\.so[.\d]{0,12}"),
    *_missing("builtins-not-found", _BUILTINS),
    Signature("builtins-not-found", "nvrtc-builtins", rf"make sure that {_BUILTINS} is installed"),
    *_any_of("builtins-not-found", "builtin_operation_failure", "builtin operation failure", "nvrtc: error: failed to load builtins", certain=False),
    Signature("builtins-not-found", "nvrtc_success (7 vs", certain=False),
    Signature("builtins-not-found", "nvrtc_error unknown", certain=False, generic=True),  # what old releases call that failure
    Signature(
        "linker-too-old",
        "_nvjitlink",
        r"(?:undefined reference to|symbol|entry point) :? '? __?nvjitlink[a-z]{1,30}_(?P<major>\d\d)_(?P<minor>\d)",
    ),
    Signature("linker-too-old", "is too old", r"nvjitlink[\w.]{0,12} is too old (?:.{0,40}? at least version (?P<major>\d\d)\.(?P<minor>\d))?"),
    *_any_of("linker-too-old", "undefined symbol: nvjitlink", "undefined symbol: __nvjitlink"),
    Signature("linker-too-old", "version 'libnvjitlink", near="not found", certain=False),
    Signature("linker-too-old", "not found", r"function _{0,2}nvjitlink\w{1,30} is not found", certain=False),
    *_any_of("linker-too-old", "unable to load cusparse", "the cusparse library was not found", certain=False, wording="cusparse"),
    Signature("linker-older-than-code", "nvvmaddnvvmcontainertoprogram", r"(?:\(4\)|error 4) (?:in|:) nvvmaddnvvm"),
    *_any_of("linker-older-than-code", "may need newer version of nvjitlink", "error_outdated_library"),
    Signature("linker-older-than-code", "newer than tool", r"version \(\d{1,4}\) newer than tool"),
    Signature("linker-older-than-code", "newer than toolkit", unless="nvlink (?:fatal|error)"),
    Signature("linker-older-than-code", "newer than toolkit", near="nvlink (?:fatal|error)", certain=False, wording="nvlink"),
    Signature("linker-older-than-code", "error 4: bad input", certain=False),
    *_any_of("linker-older-than-code", "size does not match target '-m64'", "nvlink error : uncompress failed", certain=False, wording="nvlink"),  # as CUDA 12 reads code from 13
    Signature(
        "shared-memory",
        "dx::size<",
        r"(?P<library>cu[a-z]{3,6}dx)::size<(?P<sizes>[\du,]{1,40})>(?=(?P<operators>[^\[\]]{0,700}))",
        near="fit into shared memory",
        reach=1500,
    ),
    Signature("shared-memory", "fit into shared memory", near="static assert|cu[a-z]{3,6}dx|architecture"),
    Signature(
        "shared-memory",
        "uses too much shared data",
        r"(?:function '(?P<kernel>[^']{1,200})')? uses too much shared data (?:\((?P<needed>0x[\da-f]{1,10}) bytes"
        r" (?:\+ 0x[\da-f]{1,8} bytes system)? , (?P<available>0x[\da-f]{1,10}) max)?",
        wording="static-shared",
    ),
    Signature(
        "shared-memory",
        "dynamic shared memory",
        r"failed to configure kernel dynamic shared memory .{0,400}? for (?P<needed>\d{1,12}) bytes, but maximum available is"
        r" (?P<available>\d{5,6})",
        wording="beside-static",
        reach=600,
    ),
    Signature("shared-memory", "bytes are available at block_dim", r"requests (?P<needed>\d{1,12}) bytes (?:of dynamic shared memory)?, but only (?P<available>\d{1,9})"),
    Signature(
        "shared-memory",
        "out of resource: shared memory",
        r"shared memory (?:, required: (?P<needed>\d{1,12}), hardware limit: (?P<available>\d{5,6}))?",
    ),
    Signature(
        "shared-memory",
        "out of resource: triton",
        r"triton\w{0,200}? required: (?P<needed>\d{5,12}) hardware limit: (?P<available>\d{5,6}) reducing block",
    ),
    Signature("shared-memory", "shared memory size limit exceeded", r"exceeded (?:: requested (?P<needed>\d{1,12}), available: (?P<available>\d{5,6}))?"),
    Signature("shared-memory", "failed to set the allowed dynamic shared memory size", r"size (?:to (?P<needed>\d{1,12}))?"),
    Signature("shared-memory", "failed to set maximum shared memory size", r"size (?:\(requested (?P<needed>\d{1,12}))?"),
    *_any_of("shared-memory", "cudafuncattributemaxdynamicsharedmemorysize", "max_dynamic_shared_size_bytes", near="invalid argument|invalid_?value", certain=False, faint=True),
    Signature("shared-memory", "bytes of shared memory", r"uses (?P<needed>\d{1,12}) bytes of shared memory; exceeded the limit of (?P<available>\d{1,9})"),
    Signature(
        "shared-memory",
        "estimated shared memory requirement",
        r"(?:lto '(?P<symbol>\w{1,80})'\.)? estimated shared memory requirement is (?P<needed>\d{1,12})b, but the [a-z-]{1,30} is"
        r" (?P<available>\d{1,9})b",
        unless=r"static assertion failed|\[libmathdx\]\[\d{1,9}\]\[error",
        reach=2500,
    ),
    Signature(
        "shared-memory",
        "shared memory",
        r"(?:insufficient|not enough|too much|out of|exceed(?:s|ed|ing)? (?:the|device|gpu|max(?:imum)?|available|allowed){0,4}) (?:dynamic|static)? shared memory"
        r"|shared memory (?:size|usage|request(?:ed)?|requirement|limit|per block){0,3} [(\d)]{0,10} (?:bytes\)?)? (?:is)? (?:exceed|too large|too big|insufficient|(?:larger|greater) than)",
        near="gpu|cuda|kernel|device|block",
        unless="shm|</torch_|dataloader|bus error|segment|nccl|postgres|max_locks|vulkan|metal|opencl",
        reach=150,
    ),
    *_missing("nvvm-not-found", _NVVM),
    *_any_of("nvvm-not-found", "missing libdevice file", "libdevice is required by this hlo module but was not found", "failed to open nvvm"),
    Signature("nvvm-not-found", "jit compilation failed", r"(?<!ptx)jit compilation failed\.", near=r"tensorflow|\[op:|\{\{node|unknownerror", certain=False, generic=True),  # TensorFlow
    Signature("nvvm-not-found", "path to libdevice library not specified"),
    Signature("nvvm-not-found", "libdevice.10.bc", r"no such file[a-z:]{0,20} '?[^']{0,200}?libdevice\.10"),
    Signature("library-not-found", "one of its dependencies", rf"(?<!_){_FILE}'? \(? or one of", unless=PRESENT_BUT_BROKEN, wording="or-dependency"),
    *_missing("library-not-found", _FILE),
    Signature("library-not-found", "error: lib", rf"(?:import|os)error: {_FILE}{_OTHER_WORDS}", unless=PRESENT_BUT_BROKEN, certain=False, generic=True),  # in any language
    Signature("library-not-found", "error: libcuda.so", rf"(?:import|os)error: libcuda\.so(?:\.1)?{_OTHER_WORDS}", unless=PRESENT_BUT_BROKEN, certain=False, generic=True, wording="no-driver"),
    Signature("library-not-found", "file too short", r"lib(?:cuda|nvidia-ml)\.so[.\d]{0,12}: file too short", certain=False, wording="empty-driver"),
    Signature("library-not-found", "stub version of nvrtc", certain=False, wording="nvrtc-stub"),
    *_any_of("library-not-found", "link time optimization requires nvjitlink", "nvrtc load failed", certain=False, generic=True),  # numba
    Signature("library-not-found", "could not locate zlibwapi.dll", certain=False, wording="or-dependency"),  # cuDNN 8 needs it
    Signature("library-not-found", "which is missing", rf"{_FILE}' which is missing"),  # onnxruntime
    Signature("library-not-found", "which is missing", near=r"providers_(?:cuda|tensorrt)\.dll", certain=False, generic=True),
    *_any_of("library-not-found", "cudageterrorstring symbol not found", "cannot load symbol cublas", "cannot load symbol cudnn", certain=False, generic=True),
    Signature("library-not-found", "applied workaround for cudnn issue, install nvrtc", warning=True),
    Signature("library-not-found", "error: can't locate lib", r"finding (?P<file>cu[a-z]{3,6}|nvrtc) error"),  # numba -s
    Signature("library-not-found", "has no attribute", r"module '[\w.]{1,60}' has no attribute 'nvrtc[a-z]", certain=False),  # bindings that bind what they find
    *_any_of("library-not-found", "optix_error_library_not_found", "nvmlerror_librarynotfound", "nvml_error_library_not_found", "nvml: error_library_not_found", certain=False, wording="no-driver"),
    Signature("library-not-found", "one of its dependencies", r"(?:nvrtc|cuda|mxnet|gpu)\w{0,30}\.dll'? \(? or one of", unless=PRESENT_BUT_BROKEN, certain=False, generic=True, wording="or-dependency", reach=150),
    *_any_of("library-not-found", "cuinit", "cudrivergetversion", pattern=r"(?:symbol:?|function) '?(?:cuinit|cudrivergetversion)(?!_f)", near="not found|undefined|could not load", certain=False, wording="no-driver"),
    Signature("library-not-found", "has no attribute 'cuinit'", certain=False, wording="no-driver"),
    Signature("library-not-found", "indexerror: list index", near=r"libcuda\.so\.1: cannot open", certain=False, faint=True, wording="no-driver", reach=1500),
    Signature("library-not-found", "indexerror: list index", near="cannot dlopen some gpu libraries", certain=False, faint=True, reach=1500),  # the list of GPUs
    Signature("library-not-found", "cuda sdk toolkit", near="not detected|not installed", certain=False, generic=True),  # hashcat, which looks for NVRTC
    Signature("library-not-found", "7804", r"optix.{0,60}?(?:code|error)[:=(]?7804(?!\d)", certain=False, wording="no-driver"),
    Signature("library-not-found", "can't find dependent libraries", near="jcu|cuda", certain=False, generic=True, wording="or-dependency"),
    Signature("library-not-found", "[winerror 126]", near="nvrtc|cudart|cupy|pycuda", certain=False, generic=True, wording="or-dependency", reach=600),
    Signature("library-not-found", "searched for library names", rf"names: \['{_FILE}"),
    _cannot("library-not-found", rf"(?P<file>-l(?:{LIBRARY_NAMES}|cudadevrt|cuda)(?:_static)?)(?![-_])", certain=False, wording="link-time"),
    _cannot("library-not-found", rf"(?:input)? file '(?P<file>(?:{LIBRARY_NAMES}|cuda)(?:_static)?\.lib)'", certain=False, wording="link-time"),
    # Warp says so whenever it starts without a GPU, and carries on.
    *_missing("library-not-found", _DRIVER_FILE, "no-driver", unless="warp cuda error|or because"),
    Signature("library-not-found", "could not open libcuda.so", near=r"cuda (?:devices|driver)? not available|driver 0\.0", certain=False, generic=True, warning=True, wording="no-driver", reach=600),  # Warp
    Signature("library-not-found", "failed to initialize: unable to load cuda.", certain=False, generic=True),  # JAX
    Signature("library-not-found", "found no nvidia driver on your system", certain=False, wording="no-driver"),
    *_any_of("library-not-found", "nvml error: driver not loaded", "nvmlerror_drivernotloaded", "nvidia-smi: command not found", "cuda api not found: cuinit", certain=False, faint=True, wording="no-driver"),
    *_any_of("library-not-found", "no registered platform called 'cuda'", "unable to discover cuda installation directory", certain=False, faint=True),  # OpenMM, PyCUDA
    *_any_of("library-not-found", "call to cuinit: unknown error (303)", "unknown cuda error 303", certain=False, generic=True, wording="no-driver"),  # TensorFlow, JAX
    Signature("library-not-found", "dll load failed while importing", r"importing (?P<file>nvrtc|nvjitlink|cublas|cusolver|cusparse|cufft|curand)"),
    Signature("library-not-found", "dll load failed", near=r"cupy(?:_backends)?[\\.]|pycuda|importing tensorrt", unless="importing (?:nvrtc|nvjitlink|cu(?:bl|so|sp|ff|ra))", certain=False, generic=True, wording="or-dependency"),
    Signature("library-not-found", "loadlibrary failed with error 126", near=r"providers_(?:cuda|tensorrt)\.dll", certain=False),
    *_any_of("library-not-found", "failed to create cudaexecutionprovider", "please install tensorrt libraries", "but cuda wasn't able to be loaded", "but cuda wasnt able to be loaded", certain=False, generic=True),
    Signature("library-not-found", "not configured correctly", rf"library \({_FILE}[;\w.]{{0,60}}\) that paddle depends on is not", unless=PRESENT_BUT_BROKEN),
    Signature("library-not-found", "configure third-party dynamic library", unless=PRESENT_BUT_BROKEN, certain=False, generic=True, reach=600),  # Paddle's advice
    Signature("library-not-found", "dynamiclibnotfounderror:", unless="nvvm|libdevice", generic=True),
    *_missing("library-not-found", r"(?P<file>lib(?:nvrtc|nvjitlink)|(?:nvrtc|nvjitlink)(?:library)?(?=cannot be|not found))(?![-_]|\.so|\.a)"),
    # By its name alone.
    _cannot("library-not-found", rf"'? {_BARE}(?:(?<=lib)|(?<=library)|(?<=dll))(?!\.|cu|nv)", near="find|locat|found|no such", unless=PRESENT_BUT_BROKEN),
    Signature("library-not-found", _CANNOT, rf"{_STARTING}e (?:the|nvidia|cuda){{0,2}} (?:nvrtc|rtc|nvjitlink) library", certain=False, begins=True),
    *_any_of("ptx-too-new", "unsupported_ptx_version", "error_unsupported_ptx", "ptx was compiled with an unsupported", "compiled with an unsupported toolchain", unless=_PTX_LIBRARY),
    *_status("ptx-too-new", "222"),
    Signature("ptx-too-new", "unsupported ptx version", unless=_LINKER),
    *_any_of("linker-older-than-code", "unsupported_ptx_version", "unsupported .version", near=_PTX_LIBRARY, certain=False, wording="ptx-library"),
    # The driver, nvJitLink and ptxas word this alike. The one that was named last is the one that failed.
    Signature("ptx-too-new", "unsupported .version", rf"(?:{_DRIVER_JIT})(?:(?!{_LINKER}).){{0,400}}? {_PTX_VERSIONS}", reach=600),
    Signature("ptx-too-new", "unsupported .version", rf"application ptx input.{{0,40}}? (?:{_PTX_VERSIONS}|unsupported)", unless=f"{_LINKER}|{_PTX_LIBRARY}", reach=600),
    Signature("ptx-too-new", "unsupported .version", near="ptx2llvm", certain=False),  # OptiX, a part of the driver
    Signature("linker-older-than-code", "unsupported .version", rf"{_LINKER}(?:(?!{_DRIVER_JIT}).){{0,500}}? unsupported \.version", reach=600),
    Signature("linker-older-than-code", "unsupported .version", near=_LINKER, unless=_DRIVER_JIT, reach=600),
    Signature("arch-unsupported", "invalid value for --gpu-architecture"),
    # Without NVRTC's log, a target that some releases lack is the likeliest of the options shown.
    Signature("arch-unsupported", "nvrtc_error_invalid_option", near=r"-(?:arch|gpu-architecture)=?(?:sm|compute)_(?:[2-6]\d|7[02]|1\d\d)", unless="nvrtc: error:", certain=False),
    Signature("arch-unsupported", "d_arch", "error_un(?:supported|recognized)_arch", near=_LINKER),
    Signature("arch-unsupported", "unrecognized option: -arch=", r"-arch=(?P<arch>sm_\d{2,3}[af]?)(?![\d.])", near=_LINKER),
    Signature("arch-unsupported", "does not support target", r"ptx version [\d.]{3,4} does not support target '(?P<arch>sm_\d{2,3}[af]?)'", certain=False, wording="ptx-for-target"),  # LLVM
    Signature("arch-unsupported", "does not support .target", certain=False),  # whoever wrote the PTX chose its version
    Signature("arch-unsupported", "cannot be compiled to future architecture", certain=False),  # its writer did not know the GPU
    Signature("arch-unsupported", "cannot find option named 'sm_", r"named '(?P<arch>sm_\d{2,3}[af]?)'", certain=False),  # tileiras
    Signature("arch-unsupported", "unsupported .target", unless=_PTXAS_PROGRAM, certain=False),
    Signature("arch-unsupported", "no supported cuda architectures found", certain=False, generic=True),
    *_any_of("arch-unsupported", "too old to be supported by the triton", "gpu is too old for cuda", certain=False),
    Signature("arch-unsupported", "no supported gpu compute capabilities found", certain=False),
    *_any_of("arch-unsupported", "unknown cuda arch", "is not a recognized processor for this target", unless=r"gfx\d", certain=False, generic=True),
    Signature("arch-unsupported", "is an unsupported option", r"-arch=(?P<arch>compute_\d{2,3}[af]?) is an unsupported option"),
    Signature("arch-unsupported", "with closest found compute capability", r"(?P<arch>compute_\d{2,3}[af]) with closest"),  # numba
    Signature("arch-unsupported", "is less than the minimum supported by nvrtc"),
    *_any_of("arch-unsupported", "ptxas too old", "ptxas does not support cc", near=_DROPPED_BY_PTXAS, reach=4000),
    Signature("arch-unsupported", "gpu compute capability", r"gpu compute capability [\d.]{3,4} is not supported"),
    Signature("arch-unsupported", "unsupported gpu architecture", r"architecture '(?P<arch>(?:sm|compute)_(?:[1-6]\d|7[02]))'"),
    Signature("arch-unsupported", "is not defined for option", r"value '(?P<arch>(?:sm|compute)_(?:[1-6]\d|7[02]))'", unless=_BEFORE_ITS_TIME),
    Signature("arch-unsupported", "is not defined for option 'gpu-name'", near=_AT_RUN_TIME),
    *_any_of("no-kernel-image", "no kernel image is available", "no_binary_for_gpu", "nobinaryforgpu", "cudaerrornokernelimagefordevice"),
    *_status("no-kernel-image", "209"),
    Signature("no-kernel-image", "no kernel image", near="cuda|gpu|device", unless="hip|rocm", certain=False),
    Signature(
        "no-kernel-image",
        "is not compatible with the current pytorch",
        r"(?:capability (?P<arch>sm_\d{2,3}))? is not compatible with the current",
        warning=True,
    ),
    *_any_of("no-kernel-image", "does not include kernels for this gpu", "is not compatible with paddle installation with arch", warning=True),
    *_any_of("no-kernel-image", "pytorch no longer supports this gpu", "cuda capability supported by this version of pytorch", "ccs this version of pytorch was built for", certain=False, warning=True),
    *_any_of("no-kernel-image", "has no device code compatible", "mismatched gpu architecture"),
    *_any_of("no-kernel-image", "not supported by this tensorrt release", "missing the necessary ptx", "used without targeting", "likely mismatch of architecture", "correct wheel package built for your gpu", "maximum feasible for current context", "rebuild this file with -gpu=", "not built to work with the selected device", "generated on an incompatible device", certain=False),
    Signature("no-kernel-image", "compiled", rf"(?:(?:not|n't) (?:been)? compiled (?:with|for)|compiled without) (?:any|support for|the)? {_GPU_KIND}", reach=80),
    Signature("no-kernel-image", "built", rf"(?:(?:not|n't) (?:been)? built (?:with|for)|built without) (?:any|support for|the)? {_GPU_KIND}", reach=80),
    *_any_of("arch-unsupported", "status_arch_mismatch", "statusarchmismatch", certain=False, generic=True, wording="gpu-refused"),
    Signature("no-kernel-image", "has compute capability <", certain=False, generic=True, wording="gpu-refused"),  # numba
    *_any_of("no-kernel-image", "invalid device function", "invalid device symbol", "invaliddevicefunction", unless="hip|rocm", certain=False, generic=True),
    Signature("no-kernel-image", "is higher than default sm version assumed", certain=False),
    Signature("no-kernel-image", "running kernels compiled for compute capability", certain=False),  # Kokkos
    Signature("no-kernel-image", "cumoduleloaddata(&module, data)' failed with 'cuda_error_invalid_ptx", certain=False, generic=True, fulfilled=True),  # TensorFlow
    *_any_of("no-kernel-image", "device kernel image is invalid", "cuda_error_invalid_image", "named symbol not found", certain=False, faint=True),
    *[row._replace(certain=False, generic=True) for row in _status("no-kernel-image", "98")],
    *_any_of("driver-too-old", "[cuda]: device kernel image is invalid", "in-memory cubin: cuda_error_invalid_image", certain=False, generic=True),  # for the ptxas of Triton and XLA
    Signature("header-not-found", "open source file", rf"open source file '(?:[^']{{0,200}}?cuda[^']{{0,60}}?include[/\\])?{_CUDA_HEADER}(?:'|\\?\Z)"),
    Signature("header-not-found", "fatal error:", rf"fatal error: (?=[\w/]{{1,60}}\.(?:h|hpp|cuh):){_CUDA_HEADER}:"),  # in any language
    Signature("header-not-found", "no such file or directory", rf"error: {_CUDA_HEADER}: no such file"),
    Signature("header-not-found", "cannot open include file", rf"include file: '{_CUDA_HEADER}'"),
    Signature("header-not-found", "file not found", rf"'{_CUDA_HEADER}' file not found", unless=r"compiling for gfx\d", reach=600),
    Signature("header-not-found", "file not found", rf"warning: {_CUDA_HEADER}: (?:\[jitify\])? file not found", certain=False),
    *_any_of("header-not-found", "failed to find cuda headers", "failed to auto-detect cuda root directory"),
    Signature("header-mismatch", "): error", rf"{_IN_CUDA_HEADER} (?:incomplete type|identifier) '__nv_"),
    Signature("header-mismatch", "incomplete type '__nv_fp", certain=False),
    *_any_of("header-mismatch", "compiler and cuda toolkit headers are incompatible", "cuda versions below 12 are not supported"),
    Signature("header-mismatch", "): error", f"{_IN_CUDA_HEADER}(?!{_CANNOT_OPEN})", unless="static assertion|detected during", certain=False),
    Signature("header-mismatch", "__nv_nvrtc_builtin_header.h(", r"header\.h\(\d{1,7}\): error", certain=False),
    Signature("header-mismatch", "__nv_nvrtc_builtin_header.h(", r"header\.h\(\d{1,7}\): here", near="redeclaration", certain=False),
    *_any_of("header-mismatch", "'__cudalaunch' was not declared", "unable to find __cudapushcallconfiguration", "macro '__cudalaunch' passed", certain=False),
    Signature("header-mismatch", "was not declared", rf"error: '{_NEWER_NAME}' was not declared", certain=False, generic=True, wording="old-headers"),
    Signature("header-mismatch", "is undefined", rf"identifier '{_NEWER_NAME}' is undefined", certain=False, generic=True, wording="old-headers"),
    Signature("header-not-found", "): catastrophic error", rf"{_IN_CUDA_HEADER} (?:cannot|could not) open", certain=False),
    Signature("offline-compiler", "unsupported .version", unless=f"{_LINKER}|{_DRIVER_JIT}|application ptx input|ptx2llvm", reach=600),
    Signature("offline-compiler", "unsupported gpu architecture", r"architecture '?(?P<arch>(?:sm|compute)_?(?:75|[89]\d|\d{3}|native)[af]?)", unless="dsl"),
    Signature("offline-compiler", "is not defined for option 'std'", certain=False, wording="old-cuda"),
    Signature("offline-compiler", "unsupported .target", near=_PTXAS_PROGRAM, certain=False),
    Signature("offline-compiler", "your cuda software stack is old", warning=True),  # TensorFlow
    Signature("offline-compiler", "is not defined for option", _BEFORE_ITS_TIME, certain=False),
    Signature("offline-compiler", "internal triton ptx codegen error", unless=r"requires \.target|unknown option", certain=False, generic=True, reach=600),
    Signature(
        "offline-compiler",
        "is not defined for option",
        r"value '(?P<arch>(?:sm|compute)_(?:75|[89]\d|\d{3})[af]?)'",
        unless=_AT_RUN_TIME,
    ),
    *_missing("offline-compiler", rf"{_TOOL}'?:? (?:command|compiler|executable|binary|program|--version|-v)?", whole=True),
    Signature("offline-compiler", "path", rf"{_TOOL}'? (?:is)? not (?:in|on) (?:the|your|system|\$){{0,2}} path", reach=40),
    Signature("offline-compiler", "which: no nvcc in", warning=True),
    Signature("offline-compiler", "is not recognized", rf"{_TOOL}'? is not recognized"),
    Signature("offline-compiler", "no such file or directory", rf"no such file or directory: '[^']{{0,200}}{_TOOL}'|{_TOOL}: no such file or directory"),
    Signature("offline-compiler", "error launching cuda compiler", certain=False, generic=True),  # OpenMM
    *_any_of("offline-compiler", "failed to get ptx kernel", "keops shared object has been compiled without cuda", certain=False, generic=True),  # XLA, KeOps
    Signature("offline-compiler", "no cuda toolkit found", near="'nonetype'", certain=False, reach=2000),  # the extension fails at first use
    Signature("offline-compiler", "miscompile", near="ptxas", warning=True),  # XLA
    *_any_of("offline-compiler", "exists(nvcc_path)", "!cubin.empty() || ispathvalid", certain=False),  # DeepGEMM, TensorRT-LLM
    *_any_of("offline-compiler", "ptxas too old", "ptxas does not support cc", unless=_DROPPED_BY_PTXAS, reach=4000),
    Signature("offline-compiler", "cuda_home environment variable is not set"),
    *_any_of("offline-compiler", "cicc: not found", "cicc: command not found", certain=False, wording="no-cicc"),
    Signature("offline-compiler", "'nonetype' object has no attribute 'split'", near="nvcc", certain=False, faint=True, reach=100),  # CuPy
    *_any_of("offline-compiler", "couldn't find a suitable version of ptxas", "no ptx compilation provider is available"),
    Signature("offline-compiler", "couldn't get ptxas version", certain=False, generic=True),
    Signature("offline-compiler", "cuda_home does not exist, unable to compile"),
    *_any_of("offline-compiler", "no cmake_cuda_compiler could be found", "nvcc version should be"),
    *_any_of("offline-compiler", "mismatches the version that was used to compile", "does not match the version used to compile", certain=False, wording="other-toolkit"),
    Signature("offline-compiler", "does not match the version torch was compiled", unless="accepting this|skip", certain=False, wording="other-toolkit"),
    Signature("offline-compiler", "returned non-zero exit status 255", r"ptxas', .{0,60}?gpu-name=(?P<arch>sm_\d{3}[af]?)'.{0,300}? returned", certain=False, generic=True, reach=400),
    Signature("offline-compiler", "require", _FLASHINFER, certain=False, generic=True, reach=40),
    Signature("offline-compiler", "too old", rf"{_TOOL} (?:version|compiler)? [(\d.)]{{0,12}} (?:is)? too old", reach=60),
    Signature("duplicate-symbol", "symbol multiply defined", r"(?:named '(?P<symbol>[^']{1,200})':)? symbol multiply defined"),
    Signature("duplicate-symbol", "was defined multiple times", r"symbol '(?P<symbol>[^']{1,200})' was"),  # OptiX
    Signature("duplicate-symbol", "multiple definition of", r"(?:error|fatal) : multiple definition of '(?P<symbol>[^']{1,200})' in"),
    Signature("undefined-symbol", "unresolved extern function", "function (?:'(?P<symbol>[^']{1,200})')?"),
    Signature("undefined-symbol", "undefined reference to", r"(?:error|fatal) : undefined reference to '(?P<symbol>[^']{1,200})' in"),
    Signature("undefined-symbol", "undefined reference to", r"to '?(?P<symbol>\w{1,200}?)'? in '?<[\w-]{0,20}ptx>", certain=False),
    Signature("undefined-symbol", "undefined external symbol", "symbol '(?P<symbol>[^']{1,200})'", certain=False),  # LLVM, for any target
    Signature("invalid-option", "nvrtc: error:", r"nvrtc: error: (?:unrecognized option (?:(?P<option>.{1,80}?) found)?|unknown option|invalid argument for option)"),
    Signature("invalid-option", "nvrtc: error:", r"nvrtc: error: invalid value for (?!--gpu-arch)(?P<option>--?[\w-]{1,40})"),
    Signature("invalid-option", "defined more than once", r"nvrtc: error: (?P<option>--?[\w-]{1,40}?) (?:\([\w-]{1,40}\))? defined"),
    *_any_of("invalid-option", "error_lto_not_enabled", "cannot be used without lto enabled", "-ptx requires -lto", wording="lto-off"),
    Signature("invalid-option", "unrecognized option:", near=_LINKER),
    Signature("invalid-option", "is not defined for option", r"value '(?!(?:sm|compute)_\d{2,3}[af]?'|c\+\+\d\d')[^']{0,40}' is not defined for option '(?P<option>[\w-]{1,40})'"),
    Signature("invalid-option", "unsupported gpu architecture", r"architecture '(?P<option>(?!(?:sm|compute)_(?:\d\d|native))[^']{0,40})'"),
    Signature("invalid-option", "nvcc fatal", r"fatal : (?:a single input file|don't know what to do with|redefinition of|argument expected)", certain=False),
    Signature("invalid-option", "unknown option", r"(?:ptxas|nvcc) fatal : unknown option '(?P<option>[^']{1,80})'", certain=False),  # or newer than the tool
    Signature("invalid-option", "command-line error:", near="compilation|nvcc|nvrtc", certain=False),
    Signature("invalid-option", "in xla_flags:", r"unknown flags? in", certain=False, reach=20),
    *_any_of("invalid-option", "nvrtc_error_invalid_option", "nvjitlink_error_unrecognized_option", generic=True),
    *_any_of("invalid-option", "nvvm_error_invalid_option", "nvvmerror: error_invalid_option", certain=False, generic=True),  # often the target
    Signature(
        "duplicate-packages",
        "multiple cupy packages are installed",
        r"installed (?:in your environment: (?P<packages>(?:cupy(?:-(?:cuda\d\d[\dx]|rocm-\d-\d))?,?){2,6}))?",
        warning=True,
    ),
    Signature("already-loaded", "came in before cujitfix"),
    Signature("mathdx-failed", "libmathdx", r"libmathdx cu[a-z]{3,8} error: \d", generic=True),
    Signature("mathdx-failed", "[error][cu", r"\[error\]\[cu(?:solver|blas|fft)", generic=True),
    *_any_of("mathdx-failed", "failed to compile tile_", "failed to compile lto '", "libmathdx_error", generic=True),
    Signature("source-error", "requires .target", r"(?:feature|instruction|modifier) '(?P<feature>[^']{1,80})' requires \.target (?P<arch>sm_\d{2,3}[af]?) or", certain=False, generic=True, wording="needs-arch"),
    Signature("source-error", "not supported on .target", r"'(?P<feature>[^']{1,80})' not supported on", certain=False, generic=True, wording="needs-arch"),
    Signature("source-error", "not supported in this architecture", r"type (?P<feature>fp8\w{1,9}?) not supported", certain=False, generic=True, wording="needs-arch"),  # Triton
    Signature("source-error", "open source file", r"(?:\): |catastrophic) error[^']{1,20}? open source file '(?P<header>[^']{1,200})(?<!\.cu)'", certain=False, generic=True),
    Signature("source-error", "): error", rf"(?:\.cuh?|default_program|<source>)\((?P<line>\d{{1,7}})\): error(?:#\d{{1,5}})?:(?!{_CANNOT_OPEN}|{_TOOLKITS_OWN_NAME})", generic=True),
    Signature("source-error", "): error", r"\((?P<line>\d{1,7})\): error(?:#\d{1,5})?:", certain=False, generic=True),
    Signature("source-error", "no such file or directory", r"\.cuh?:\d{1,7}:\d{1,4}: fatal error: (?P<header>[\w./-]{1,200}): no such", certain=False, faint=True),
    Signature("source-error", ".cu:", r"\.cu:(?P<line>\d{1,7}):\d{1,4}: (?:fatal)? error:", certain=False, faint=True),  # clang and gcc
    Signature("source-error", ", line", r"(?:ptxas|ptx input).{0,200}?, line \w{1,8}; (?:error|fatal) :", unless=r"unsupported \.", certain=False, generic=True),
    *_any_of("source-error", "error: static assertion failed with", "resulted in invalid llvm ir", "function had compilation errors", "triton.compiler.errors.compilationerror", "incompatibletypeerrorimpl", "failed in cuda mode pipeline", "error while parsing function", "while transforming node", certain=False, generic=True),
    Signature("source-error", "detected in the compilation of", r"errors? detected in the compilation of", certain=False, generic=True),
    Signature("source-error", "detected in this compilation", certain=False, generic=True),
    Signature("source-error", "compilationerror: at", r"error: at \d{1,5}:\d", certain=False, generic=True),  # Triton
    Signature("source-error", "failed in nopython mode pipeline", near="numba.cuda", certain=False, faint=True, reach=600),
    *_any_of("source-error", "dslruntimeerror:", "dslastpreprocessorerror:", certain=False, faint=True),  # CuTe
    Signature("source-error", "in _transpile_function", certain=False, faint=True),  # CuPy's jit
    Signature("source-error", "pallas triton lowering", near="requires", certain=False, faint=True, reach=40),
    Signature("source-error", "has no attribute", r"module 'triton\.language[\w.]{0,30}' has no", certain=False, faint=True),
    Signature("source-error", "uses too much global constant data", certain=False, generic=True),
    Signature("source-error", "cuda kernel build failed with error code 6", certain=False, faint=True),  # Warp, with NVRTC's status
    Signature("source-error", "' is undefined", r"error: identifier '\w{1,80}' is undefined", certain=False, faint=True),
    *_any_of("source-error", "nvrtc_error_compilation", "nvvm_error_compilation", certain=False, generic=True),
]  # fmt: skip
