"""Libraries that are missing, or that do not fit each other."""

from cujitfix.logs.signatures.notation import BROKEN, CANNOT, LEAD_IN, faint, missing, states, suggests, symptom

LIBRARY_NAMES = (
    "nvrtc|nvjitlink|nvfatbin|cudart|cublas(?:lt)?|cufftw?|curand|cusolver(?:mg)?|cusparse(?:lt)?|cupti|cufile|nccl"
    "|cudnn[a-z_]{0,30}|cutensor(?:mg)?|nvshmem[a-z_]{0,9}|nvtoolsext|npp[a-z]{0,5}|nvjpeg|mathdx|cudss|nvdla_compiler"
    "|custatevec|cutensornet"
)
_SO = rf"lib(?:{LIBRARY_NAMES})(?:-[\da-f]{{8}})?[.*]so[.\d*]{{0,12}}"  # a wheel's own copy has a hash in its name
FILE = rf"(?P<file>{_SO}|(?:{LIBRARY_NAMES})[\d_*.]{{0,14}}\.dll)"
_DRIVER = r"(?:libcuda\.(?:so(?:\.1)?|dylib)|nvcuda\.dll|cuda'? (?:driver|shared) library)"
_NVVM = r"(?:libnvvm(?:\.so[.\d*]{0,8})?|nvvm[\d_*]{0,10}\.dll|library nvvm|libdevice(?:\.10\.bc)?)"
_BUILTINS = r"(?P<file>(?:lib)?nvrtc-builtins(?:\.alt)?(?:\.so[.\d]{0,8}\d|[\d_]{0,8}(?:\.alt)?\.dll|\.so))"
_OTHER_WORDS = r"(?::(?!cannot)|:?\Z)"  # after a file's name: a translated reason, or the end of a cut-off log
_CUDNN = ("library", "cudnn")
_ONNX_PROVIDER = r"providers_(?:cuda|tensorrt)\.dll"

TABLE = {
    "builtins-not-found": [
        missing(_BUILTINS),
        suggests("builtin_operation_failure", "builtin operation failure", "nvrtc: error: failed to load builtins"),
        symptom("nvrtc_error unknown"),  # what old releases call that failure
    ],
    "linker-too-old": [
        states("undefined symbol: __nvjitlink", then=r"[a-z]{1,30}(?![\w])"),
        states("_nvjitlink", before="(?:undefined reference to|symbol|entry point) :? '? _?",
               then=r"[a-z]{1,30}_(?P<major>\d\d)_(?P<minor>\d)"),
        states("is too old", before=r"nvjitlink[\w.]{0,12}",
               then=r"(?:.{0,40}? at least version (?P<major>\d\d)\.(?P<minor>\d))?"),
        suggests("is not found", before=r"function _{0,2}nvjitlink\w{1,30}"),  # cuda-bindings
        suggests("unable to load cusparse", "the cusparse library was not found", wording="cusparse"),  # JAX
    ],
    "linker-older-than-code": [
        states("in nvvmaddnvvmcontainertoprogram", before=r"\(4\)|error 4"),
        states("error 4: nvvmaddnvvmcontainertoprogram"),  # nvJitLink 12.1
        states("may need newer version of nvjitlink", "error_outdated_library"),
        states("newer than tool", unless="nvlink (?:fatal|error)"),
        suggests("error 4: bad input"),
        suggests("newer than toolkit", "size does not match target '-m64'", "uncompress failed",
                 near="nvlink (?:fatal|error)", wording="nvlink"),
    ],
    "library-mismatch": [
        states("cudnn version incompatibility", "sublibrary_version_mismatch", implies=_CUDNN),  # PyTorch, cuDNN
        states("loaded runtime cudnn library", near="but source was compiled with", implies=_CUDNN),  # XLA
        states(", but jax was built against version", before=r"found (?P<library>cu[a-z]{2,6}) version [1-9]\d{0,6}"),
        # The loader names the library that should have had the symbol, if its symbols carry versions.
        states("undefined symbol:", then=rf"\w{{1,400}}, version (?!libnvjitlink){FILE}", reach=500),
        states("not defined in file", then=f"(?!libnvjitlink){FILE}"),
        states("not found (required by", before=f"version '(?!libnvjitlink){FILE}'"),
        states("undefined symbol: nccl", implies=("library", "nccl")),
        # Code that was never linked to the library lacks these too.
        suggests("undefined symbol:", then=r"(?:_z[a-z]{1,2}\d{1,2})?(?P<library>cudnn|cublas|cuda(?=[a-z]))"),
    ],
    "nvvm-not-found": [
        states("libdevice is required by this hlo module but was not found"),  # XLA
        missing(_NVVM),
        states("missing libdevice file", "path to libdevice library not specified"),  # numba, Triton
        states("libdevice.10.bc", before="no such file[a-z:]{0,20} '?[^']{0,200}"),
        symptom("jit compilation failed.", before="(?<!ptx)", near=r"tensorflow|\[op:|\{\{node|unknownerror"),
    ],
    "library-not-found": [
        states("dll load failed while importing", then=r"(?P<file>cublas|cusolver|cusparse|cufft|curand|nvrtc):"),
        states("or one of its dependencies", before=rf"(?<!_){FILE}'? \(?", unless=BROKEN, wording="or-dependency"),
        missing(FILE),
        states(CANNOT, then=rf"{LEAD_IN} '? (?P<file>nvrtc|nvjitlink)'? lib(?:rary)?(?!\.|cu|nv)", unless=BROKEN),
        states("is missing", before=f"(?<!if)(?<!whether){FILE}'? (?:which)?"),  # onnxruntime
        states("searched for library names: ['", then=FILE),  # cudarc
        states("that paddle depends on is not", before=rf"library \({FILE}[;\w.]{{0,60}}\)", unless=BROKEN),
        states("error: can't locate lib", before="finding (?P<file>cu[a-z]{3,6}|nvrtc)"),  # numba -s
        states("applied workaround for cudnn issue, install nvrtc", warning=True),  # PyTorch
        states("failure finding '", then=FILE),  # cuda-pathfinder
        states("dynamiclibnotfounderror:", unless="nvvm|libdevice", generic=True),  # cuda-pathfinder
        suggests(CANNOT, then=f"{LEAD_IN} (?P<file>-l(?:{LIBRARY_NAMES}|cudadevrt|cuda)(?:_static)?)(?![-_])",
                 wording="link-time"),
        suggests("stub version of nvrtc", wording="nvrtc-stub"),
        suggests("has no attribute 'nvrtc", before=r"module '[\w.]{1,60}'"),  # bindings that bind what they find
        symptom("importerror:", "oserror:", then=f"{FILE}{_OTHER_WORDS}", unless=BROKEN),
        symptom("link time optimization requires nvjitlink", "nvrtc load failed", "initialize nvrtc library"),
        symptom("cudageterrorstring symbol not found", "cannot load symbol cublas", "cannot load symbol cudnn"),
        symptom("failed to create cudaexecutionprovider", "t able to be loaded", near="cuda"),  # onnxruntime
        symptom("configure third-party dynamic library", unless=BROKEN, reach=600),  # Paddle
        faint("indexerror: list index", near="cannot dlopen some gpu libraries", reach=1500),  # TensorFlow's GPU list
        faint("no registered platform called 'cuda'"),  # OpenMM
        # Windows does not say which DLL it missed.
        suggests("loadlibrary failed with error 126", "which is missing", near=_ONNX_PROVIDER),
        symptom("dll load failed", "[winerror 126]", "or one of its dependencies", "can't find dependent libraries",
                near=r"nvrtc|cudart|cupy(?:_backends)?[\\.]|pycuda|jcu|tensorrt|(?:cuda|gpu|mxnet)\w{0,30}\.dll",
                unless=BROKEN, wording="or-dependency"),
        # The driver's own library. Warp misses it whenever it starts without a GPU, and carries on.
        missing(_DRIVER, unless="warp cuda error|or because", wording="no-driver"),
        symptom("could not open libcuda.so", near=r"cuda (?:devices|driver)? not available|driver 0\.0",
                warning=True, wording="no-driver", reach=600),
        suggests("file too short", before=r"lib(?:cuda|nvidia-ml)\.so[.\d]{0,12}:", wording="empty-driver"),
        suggests("found no nvidia driver on your system", wording="no-driver"),  # PyTorch
        suggests("error_library_not_found", "nvmlerror_librarynotfound", near="optix|nvml", wording="no-driver"),
        suggests("7804", before="optix.{0,60}?(?:code|error)[:=(]?", then=r"(?!\d)", wording="no-driver"),
        suggests("cuinit", "cudrivergetversion", before="(?:symbol:?|function|attribute) '?", then="(?!_f)",
                 near="not found|undefined|could not load|has no", wording="no-driver"),
        symptom("error: libcuda.so", then=rf"(?:\.1)?{_OTHER_WORDS}", unless=BROKEN, wording="no-driver"),
        symptom("cuinit: unknown error (303)", "unknown cuda error 303", wording="no-driver"),  # TensorFlow, JAX
        faint("indexerror: list index", near=r"libcuda\.so\.1: cannot open", wording="no-driver", reach=1500),
        faint("nvml error: driver not loaded", wording="no-driver"),
    ],
}  # fmt: skip
