"""Code that cannot be built for the GPU, or was not."""

from cujitfix.logs.signatures.notation import faint, not_found, states, status, suggests, symptom

# Each of these can read PTX, and they word a refusal alike.
_LINKER = "nvjitlink"
_PTX_LIBRARY = r"nvptxcompile_|ptxcompiler[/\\]"
_DRIVER_JIT = "culink|cumoduleload|cuda_error_|cudaerror"
_PTX_VERSIONS = r"(?P<ptx>\d{1,2}\.\d); current version is '(?P<supported>[\d.]{3,4})'"
_AT_RUN_TIME = f"{_LINKER}|nvrtc|{_PTX_LIBRARY}|{_DRIVER_JIT}"
_TOOL = r"(?P<program>nvcc|ptxas)(?:\.exe)?"
_NVCC, _PTXAS = ("program", "nvcc"), ("program", "ptxas")
_NO_COMPILER, _TOO_NEW = ("missing", "compiler"), ("missing", "too-new")
_ARCH = r"(?P<arch>(?:sm|compute)_\d{2,3}[af]?)"
_OLD_ARCH = r"(?P<arch>(?:sm|compute)_(?:[1-6]\d|7[02]))"  # CUDA 13 has none of these
_NEW_ARCH = r"(?P<arch>(?:sm|compute)_?(?:75|[89]\d|\d{3}|native)[af]?)"
_MAXWELL_TO_VOLTA = r"value '(?P<arch>(?:sm|compute)_(?:[56]\d|7[02]))'"
_DROPPED = r"does not support cc (?:[3-6]\.\d|7\.[02])"  # XLA calls that ptxas too old, though it is too new
_GPU_KIND = r"(?:(?:cuda|gpu) arch|compute capabilit|sm_?\d\d|(?:this|your|the current) (?:gpu|device))"
_HEADER = (
    r"(?P<header>(?:cuda[\w/]{0,60}|(?:cub|thrust|crt|nv)/[\w/]{1,60}|cooperative_groups[\w/]{0,30}|cucomplex|mma"
    r"|(?:vector|driver|device|builtin|library)_(?:types|functions)|device_launch_parameters|nccl|nvml|nvrtc|nvvm"
    r"|math_(?:constants|functions)|cu(?:rand|blas|sparse|fft|solver|dnn|pti|tensor|file)\w{0,20})(?:\.h|\.hpp|\.cuh)?)"
)
_IN_CUDA_HEADER = (
    r"(?:cuda_(?:fp\d{1,2}|bf16)\.h(?:pp)?|cooperative_groups[\w/\\.]{1,60}|include[/\\]crt[/\\]\w{1,30}\.h(?:pp)?"
    r"|(?:libcudacxx|cuda[/\\]std|cccl|cupy[/\\]_?core[/\\]include)[/\\][\w/\\.-]{1,120})\(\d{1,6}"
)
_NUMBER = r"(?:#\d{1,5})?:"  # of a diagnostic
_LINE = r"\((?P<line>\d{1,7})"
_CANNOT_OPEN = "c[a-z]{5,7} open source"  # "cannot" or "could not"
# With these the source may be right, and written for another CUDA release.
_CUDAS_OWN_NAME = "(?:identifier|namespace|class) '(?:__|cub(?:'|::)|thrust|cuda|cudnn|cublas|nvcuda)"
_NEWER_NAME = r"error: '(?P<name>(?:nvrtcget|cutensormap|cu_(?:device|func|tensor|launch)_|cublas(?:lt)?_)\w{0,60})'"
_SYMBOL = "'(?P<symbol>[^']{1,200})'"
_FEATURE = "'(?P<feature>[^']{1,80})'"

TABLE = {
    "ptx-too-new": [
        states("unsupported_ptx_version", "compiled with an unsupported toolchain", unless=_PTX_LIBRARY),
        states("unsupported ptx version", unless=_LINKER),
        status("222"),
        # Of the driver and nvJitLink, the one that was named last is the one that failed.
        states("unsupported .version", before=f"(?:{_DRIVER_JIT})(?:(?!{_LINKER}).){{0,400}}", then=_PTX_VERSIONS,
               reach=600),
        states("unsupported .version", before="application ptx input.{0,40}", then=f"(?:{_PTX_VERSIONS})?",
               unless=f"{_LINKER}|{_PTX_LIBRARY}", reach=600),
        suggests("unsupported .version", near="ptx2llvm"),  # OptiX, a part of the driver
    ],
    "linker-older-than-code": [
        states("unsupported .version", before=f"{_LINKER}(?:(?!{_DRIVER_JIT}).){{0,500}}", reach=600),
        states("unsupported .version", near=_LINKER, unless=_DRIVER_JIT, reach=600),
        suggests("unsupported_ptx_version", "unsupported .version", near=_PTX_LIBRARY, wording="ptx-library"),
    ],
    "arch-unsupported": [
        states("invalid value for --gpu-architecture"),  # NVRTC
        # Without NVRTC's log, a target that some releases lack is the likeliest of the options shown.
        suggests("nvrtc_error_invalid_option", near=r"-arch=?(?:sm|compute)_(?:[2-6]\d|7[02]|1\d\d)",
                 unless="nvrtc: error:"),
        states("error_unsupported_arch", "error_unrecognized_arch", near=_LINKER),
        states("unrecognized option: -arch=", then=rf"{_ARCH}(?![\d.])", near=_LINKER),
        states("is an unsupported option", before=f"-arch={_ARCH}"),  # libNVVM
        states("with closest found compute capability", before=_ARCH),  # numba
        states("is less than the minimum supported by nvrtc"),  # numba
        states("gpu compute capability", then=r"[\d.]{3,4} is not supported"),  # numba
        states("ptxas too old", "ptxas does not support cc", near=_DROPPED, reach=4000),
        states("unsupported gpu architecture", then=f"'{_OLD_ARCH}'"),  # nvcc
        states("is not defined for option", before=f"value '{_OLD_ARCH}'",
               unless=f"{_MAXWELL_TO_VOLTA} is not defined for option 'gpu-architecture'"),
        states("is not defined for option 'gpu-name'", near=_AT_RUN_TIME),
        suggests("does not support target", then=f"'{_ARCH}'", near="ptx version", wording="ptx-for-target"),  # LLVM
        suggests("does not support .target", "cannot be compiled to future architecture"),  # ptxas
        suggests("unsupported .target", unless="ptxas(?!application|sembly)"),  # from the driver, not the program
        suggests("cannot find option named", then=f"'{_ARCH}'"),  # tileiras
        suggests("too old to be supported by the triton", "gpu is too old for cuda"),
        symptom("is not a recognized processor for this target", unless=r"gfx\d"),  # LLVM
        symptom("unknown cuda arch", "no supported cuda architectures found"),
        symptom("status_arch_mismatch", "statusarchmismatch", wording="gpu-refused"),  # cuBLAS, cuDNN
    ],
    "no-kernel-image": [
        suggests("ccs this version of pytorch was built for", "used without targeting"),  # PyTorch, CUTLASS
        states("no kernel image is available", "no_binary_for_gpu", "nobinaryforgpu", "nokernelimagefordevice"),
        status("209"),
        states("is not compatible with the current pytorch", before=f"(?:capability {_ARCH})?", warning=True),
        states("does not include kernels for this gpu", "is not compatible with paddle installation", warning=True),
        suggests("pytorch no longer supports this gpu", "supported by this version of pytorch", warning=True),
        states("has no device code compatible"),
        states("not compiled with", "not compiled for", "compiled without", then=f"(?:any|support for)? {_GPU_KIND}"),
        suggests("missing the necessary ptx", "generated on an incompatible device", "rebuild this file with -gpu="),
        suggests("likely mismatch of architecture", "running kernels compiled for compute capability"),  # Kokkos
        suggests("is higher than default sm version assumed"),  # ptxas
        symptom("has compute capability <", wording="gpu-refused"),  # numba
        symptom("invalid device function", "invalid device symbol", unless="hip|rocm"),
        status("98", certain=False, generic=True),
        symptom("(&module, data)' failed with 'cuda_error_invalid_ptx", warning=False),  # TensorFlow
        faint("device kernel image is invalid", "cuda_error_invalid_image", "named symbol not found"),
    ],
    "host-compiler": [
        states("python.h: no such file", "cannot open include file: 'python.h'", "'python.h' file not found",
               wording="python-headers", implies=("missing", "python-headers")),
        states("failed to find c compiler", "no working c++ compiler found", implies=_NO_COMPILER),  # Triton, Inductor
        states("['which', 'c++']' returned", "c++: not found", implies=_NO_COMPILER),  # PyTorch's extensions
        states("cannot find compiler 'cl.exe'", "cannot execute 'cc1plus'", implies=_NO_COMPILER),  # nvcc, gcc
        states("no such file or directory", then="nvcc fatal : failed to preprocess host", implies=_NO_COMPILER),
        states("unsupported gnu version", "is greater than the maximum required version by cuda",
               wording="host-too-new", implies=_TOO_NEW),  # nvcc, PyTorch
    ],
    "header-not-found": [
        states("open source file '", then=rf"(?:[^']{{0,200}}?cuda[^']{{0,60}}?include[/\\])?{_HEADER}(?:'|\\?\Z)"),
        states("fatal error:", then=rf"(?=[\w/]{{1,60}}\.(?:h|hpp|cuh):){_HEADER}:"),  # gcc, in any language
        states(": no such file or directory", before=f"error: {_HEADER}"),
        suggests("file not found", before=rf"warning: {_HEADER}: (?:\[jitify\])?"),
        states("failed to find cuda headers", "failed to auto-detect cuda root directory"),  # CuPy
        suggests("): catastrophic error", before=_IN_CUDA_HEADER, then=f"{_NUMBER} {_CANNOT_OPEN}"),
    ],
    "header-mismatch": [
        states("and cuda toolkit headers are incompatible", "cuda versions below 12 are not supported"),  # CCCL
        states("): error", before=_IN_CUDA_HEADER, then=f"{_NUMBER} (?:incomplete type|identifier) '__nv_"),
        suggests("): error", before=_IN_CUDA_HEADER, then=f"{_NUMBER}(?!{_CANNOT_OPEN})",
                 unless="static assertion|detected during"),
        suggests("__nv_nvrtc_builtin_header.h(", then=r"\d{1,7}\): (?:error|here)", near="error|redeclaration"),
        suggests("incomplete type '__nv_fp", "'__cudalaunch' was not declared", "find __cudapushcallconfiguration"),
        symptom("was not declared", before=_NEWER_NAME, wording="old-headers"),
    ],
    "offline-compiler": [
        states("no cmake_cuda_compiler could be found", "could not find 'nvcc' executable",
               "could not find nvcc, please", implies=("program", "nvcc")),  # CMake
        not_found(f"{_TOOL}'?:? (?:command|compiler|executable|binary|program|--version|-v)?", whole=True),
        states("is not recognized", before=f"{_TOOL}'?"),  # cmd.exe
        states("no such file or directory: '", then=f"[^']{{0,200}}{_TOOL}'"),
        states("cuda_home environment variable is not set", "cuda_home does not exist, unable", implies=_NVCC),
        states("nvcc version should be", implies=_NVCC),  # DeepGEMM
        # Triton's words for any release that it does not know.
        states("triton only support cuda", then=r"10\.0 or higher, but got cuda version: 1[3-9]", wording="new-ptxas"),
        states("unsupported gpu architecture", then=f"'?{_NEW_ARCH}", unless="dsl", implies=_NVCC),
        states("is not defined for option 'gpu-name'", before=f"value '{_NEW_ARCH}'", unless=_AT_RUN_TIME,
               implies=_PTXAS),
        states("is not defined for option", before=f"value '{_NEW_ARCH}'", then="(?!'gpu-name')", unless=_AT_RUN_TIME,
               implies=_NVCC),
        states("unsupported .version", reach=600, implies=_PTXAS,
               unless=f"{_LINKER}|{_PTX_LIBRARY}|{_DRIVER_JIT}|application ptx input|ptx2llvm"),
        # XLA
        states("couldn't find a suitable version of ptxas", "no ptx compilation provider is available", implies=_PTXAS),
        states("ptxas too old", "ptxas does not support cc", unless=_DROPPED, reach=4000, implies=_PTXAS),
        states("software stack is old", "miscompile", near="ptxas|cuda software", warning=True, implies=_PTXAS),
        symptom("couldn't get ptxas version", "failed to get ptx kernel", implies=_PTXAS),
        # An old nvcc. CUDA 13, which dropped these GPUs, tends to say "unsupported".
        suggests("is not defined for option 'gpu-architecture'", before=_MAXWELL_TO_VOLTA, implies=_NVCC),
        suggests("is not defined for option 'std'", wording="old-cuda", implies=_NVCC),
        suggests("cicc: not found", wording="no-cicc", implies=_NVCC),
        suggests("mismatches the version that was used to compile", "does not match the version torch was compiled",
                 unless="accepting this|skip", wording="other-toolkit", implies=_NVCC),  # PyTorch, DeepSpeed
        suggests("no cuda toolkit found", near="'nonetype'", reach=2000, implies=_NVCC),  # fails at first use
        symptom("internal triton ptx codegen error", unless=r"requires \.target|unknown option", reach=600,
                implies=_PTXAS),
        symptom("error launching cuda compiler", implies=_NVCC),  # OpenMM
        faint("'nonetype' object has no attribute 'split'", near="nvcc", reach=100, implies=_NVCC),  # CuPy
    ],
    "duplicate-symbol": [
        states("symbol multiply defined", before=f"(?:named {_SYMBOL}:)?"),
        states("was defined multiple times", before=f"symbol {_SYMBOL}"),  # OptiX
        states(": multiple definition of", before="error|fatal", then=f"{_SYMBOL} in"),
    ],
    "undefined-symbol": [
        states("unresolved extern function", then=f"(?:{_SYMBOL})?"),
        states(": undefined reference to", before="error|fatal", then=f"{_SYMBOL} in"),
        suggests("undefined reference to", then=r"'?(?P<symbol>\w{1,200}?)'? in '?<[\w-]{0,20}ptx>"),
        suggests("undefined external symbol", then=_SYMBOL),  # LLVM, for any target
    ],
    "invalid-option": [
        states("nvrtc: error: unrecognized option", then="(?:(?P<option>.{1,80}?) found)?"),
        states("nvrtc: error: invalid value for", then=r"(?!--gpu-arch)(?P<option>--?[\w-]{1,40})"),
        states("defined more than once", before=r"nvrtc: error: (?P<option>--?[\w-]{1,40}?) (?:\([\w-]{1,40}\))?"),
        states("error_lto_not_enabled", "without lto enabled", "-ptx requires -lto", wording="lto-off"),  # nvJitLink
        states("unrecognized option:", near=_LINKER),
        states("is not defined for option", before=r"value '(?!(?:sm|compute)_\d{2,3}[af]?'|c\+\+\d\d')[^']{0,40}'",
               then=r"'(?P<option>[\w-]{1,40})'"),
        states("unsupported gpu architecture", then=r"'(?P<option>(?!(?:sm|compute)_(?:\d\d|native))[^']{0,40})'"),
        suggests("nvcc fatal :", then="a single input file|don't know what to do with|redefinition of"),
        suggests("fatal : unknown option", before="nvcc|ptxas", then="'(?P<option>[^']{1,80})'"),  # or too new
        suggests("command-line error:", near="compilation|nvcc|nvrtc"),
        suggests("in xla_flags:", before="unknown flags?"),
        states("nvrtc_error_invalid_option", "nvjitlink_error_unrecognized_option", generic=True),
        symptom("nvvm_error_invalid_option", "nvvmerror: error_invalid_option"),  # often the target
    ],
    "duplicate-packages": [
        states("multiple cupy packages are installed", warning=True,
               then=r"(?:in your environment: (?P<packages>(?:cupy(?:-(?:cuda\d\d[\dx]|rocm-\d-\d))?,?){2,6}))?"),
    ],
    "already-loaded": [states("came in before cujitfix")],
    "mathdx-failed": [
        states("libmathdx cu", then=r"[a-z]{3,8} error: \d", generic=True),
        states("[error][cu", then="solver|blas|fft", generic=True),  # libmathdx's own log
        states("failed to compile tile_", "failed to compile lto '", generic=True),  # Warp
    ],
    "source-error": [
        symptom("requires .target", before=_FEATURE, then=f"{_ARCH} or", wording="needs-arch"),  # ptxas
        symptom("not supported on .target", before=_FEATURE, wording="needs-arch"),
        symptom("not supported in this architecture", before=r"type (?P<feature>fp8\w{1,9})", wording="needs-arch"),
        symptom("open source file", before=r"(?:\): |catastrophic) error[^']{1,20}",
                then=r"'(?P<header>[^']{1,200})(?<!\.cu)'"),
        states("): error", before=rf"(?:\.cuh?|default_program|<source>){_LINE}",
               then=f"{_NUMBER}(?!{_CANNOT_OPEN}|{_CUDAS_OWN_NAME})", generic=True),
        symptom("): error", before=_LINE, then=_NUMBER),
        symptom(", line", before="(?:ptxas|ptx input).{0,200}", then=r"\w{1,8}; (?:error|fatal) :",
                unless=r"unsupported \."),
        symptom("detected in the compilation of", "error: static assertion failed with"),
        symptom("uses too much global constant data"),  # ptxas
        symptom("nvrtc_error_compilation", "nvvm_error_compilation", "resulted in invalid llvm ir"),
        symptom("compiler.errors.compilationerror", "compilationerror: at", "incompatibletypeerrorimpl"),  # Triton
        symptom("error while parsing function", "function had compilation errors"),  # Warp, OptiX
        faint(": no such file", before=r"\.cuh?:\d{1,7}:\d{1,4}: fatal error: (?P<header>[\w./-]{1,200})"),
        faint(".cu:", then=r"(?P<line>\d{1,7}):\d{1,4}: (?:fatal)? error:"),  # clang and gcc
        faint("' is undefined", before=r"error: identifier '\w{1,80}"),
        faint("failed in nopython mode pipeline", near="numba.cuda", reach=600),
        faint("dslruntimeerror:", "dslastpreprocessorerror:", "in _transpile_function"),  # CuTe, CuPy's jit
        faint("pallas triton lowering", near="requires", reach=40),
        faint("module 'triton.language", then=r"[\w.]{0,30}' has no attribute"),
        faint("cuda kernel build failed with error code 6"),  # Warp, with NVRTC's status
    ],
}  # fmt: skip
