"""Runs in a child: users of NVRTC and nvJitLink, each of which builds code for the GPU and tells what it got.

Arguments: the GPU's architecture, the driver's CUDA major, and steps such as `import:cupy` or `use:cupy`.
"""

import ctypes
import importlib
import json
import os
import sys

ARCH, DRIVER_MAJOR = map(int, sys.argv[1:3])
KERNEL = b'extern "C" __global__ void k(float *x) { x[0] = 1; }'
PTX = b".version 7.0\n.target sm_%d\n.address_size 64\n.visible .entry k() { ret; }\n\0" % min(ARCH, 75)
INPUT_PTX, INPUT_LTOIR = 2, 3
MODULES = {"cupy": "cupy.cuda.compiler", "cuda-bindings": "cuda.bindings.nvrtc"}
got = {}  # by the current step, whether or not it goes on to fail


def check(status):
    if status:
        raise RuntimeError(f"status {status}")


def options(*more):
    words = [f"-arch=sm_{ARCH}", *more]
    return len(words), (ctypes.c_char_p * len(words))(*map(str.encode, words))


def no_cache(linker):
    """nvJitLink's own cache needs a real driver."""
    return "-no-cache" if linker >= (12, 5) else "--no-cache"


def linker_release(function):
    """Of the library that holds this function."""
    info = (ctypes.c_char_p * 4)()
    ctypes.CDLL(None).dladdr(function, info)
    library = ctypes.CDLL(os.fsdecode(info[0]), os.RTLD_NOLOAD)
    names = [(major, minor) for major in (12, 13) for minor in range(20)]
    return max(name for name in names if hasattr(library, "__nvJitLinkCreate_{}_{}".format(*name)))


def build(find, compiles, links):
    """`find` gives a function by its name."""
    code, kind = PTX, INPUT_PTX
    if compiles:
        major, minor, program, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p(), ctypes.c_size_t()
        check(find("nvrtcVersion")(ctypes.byref(major), ctypes.byref(minor)))
        got["nvrtc"] = major.value, minor.value
        check(find("nvrtcCreateProgram")(ctypes.byref(program), KERNEL, b"k.cu", 0, None, None))
        check(find("nvrtcCompileProgram")(program, *options(*["-dlto"] * links)))
        if links:
            check(find("nvrtcGetLTOIRSize")(program, ctypes.byref(size)))
            code, kind = ctypes.create_string_buffer(size.value), INPUT_LTOIR
            check(find("nvrtcGetLTOIR")(program, code))
    if links:
        handle = ctypes.c_void_p()
        got["nvjitlink"] = linker_release(find("nvJitLinkCreate"))
        check(find("nvJitLinkCreate")(ctypes.byref(handle), *options(no_cache(got["nvjitlink"]), *["-lto"] * compiles)))
        check(find("nvJitLinkAddData")(handle, kind, code, ctypes.c_size_t(len(code)), b"k"))
        check(find("nvJitLinkComplete")(handle))


def carrier(name):
    extension = importlib.import_module(name).extension

    def find(call):
        return ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.c_void_p.in_dll(extension, f"own_{call}").value)

    build(find, hasattr(extension, "own_nvrtcVersion"), hasattr(extension, "own_nvJitLinkCreate"))


def by_name(soname):
    library = ctypes.CDLL(soname)
    if soname.startswith("libnvrtc"):
        build(library.__getitem__, True, False)
    else:
        build(lambda call: library[f"__{call}_{soname[-2:]}_0"], False, True)


def cupy():
    from cupy.cuda import compiler

    got["nvrtc"] = compiler._get_nvrtc_version()
    # For a GPU that its NVRTC is too old for, CuPy makes PTX.
    compiler._preprocess("", (), str(min(ARCH, int(compiler._get_max_compute_capability()))), "nvrtc")


def bindings():
    from cuda.bindings import nvjitlink, nvrtc

    got["nvrtc"] = nvrtc.nvrtcVersion()[1:]
    got["nvjitlink"] = nvjitlink.version()
    program = nvrtc.nvrtcCreateProgram(KERNEL, b"k.cu", 0, [], [])[1]
    check(nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=sm_%d" % ARCH, b"-dlto"])[0])
    code = b" " * nvrtc.nvrtcGetLTOIRSize(program)[1]
    nvrtc.nvrtcGetLTOIR(program, code)
    handle = nvjitlink.create(3, [f"-arch=sm_{ARCH}", "-lto", no_cache(got["nvjitlink"])])
    nvjitlink.add_data(handle, nvjitlink.InputType.LTOIR, code, len(code), "k")
    nvjitlink.complete(handle)


def cusparse():
    library = ctypes.CDLL(os.environ["CUSPARSE"])
    got["nvjitlink"] = linker_release(library["__nvJitLinkCreate_12_0"])


def use(name):
    if known := {"cupy": cupy, "cuda-bindings": bindings, "cusparse": cusparse}.get(name):
        known()
    elif name.startswith("lib"):
        by_name(name)
    else:
        carrier(name)
    if any(major > DRIVER_MAJOR for major, _ in got.values()):
        raise RuntimeError("the driver cannot load its code")


for step in sys.argv[3:]:
    action, _, name = step.partition(":")
    got.clear()
    result = {}
    try:
        use(name) if action == "use" else importlib.import_module(MODULES.get(name, name))
    except Exception as error:
        result["error"] = repr(error)[:300]
    result |= {kind: "{}.{}".format(*release) for kind, release in got.items()}
    print("=>" + json.dumps([step, result]), flush=True)
