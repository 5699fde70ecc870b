"""What each consumer needs besides NVRTC and nvJitLink, where it looks, and what steers it.

A need's `read` runs only at its moment, or for `doctor`, so it may read files.
"""

import os
import sys
from collections.abc import Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.builds import number_of
from cujitfix.catalog.parts import (
    CRT,
    CUDART,
    LIBDEVICE,
    NVCC,
    NVJITLINK,
    NVRTC,
    NVVM,
    PARTS,
    PTXAS,
    RUNTIME,
    UNVERSIONED_DRIVER,
    WITH_NVCC,
    library_named,
)
from cujitfix.catalog.rows import (
    DRIVER_ALIAS,
    DRIVER_LINK,
    FILE,
    HOME,
    KNOWS_GPU,
    OLDEST,
    PINNED,
    PLAIN_BIN,
    REACHES_GPU,
    SAME_AS_NVRTC,
    WITHIN_DRIVER,
    Consumer,
    Need,
    Setting,
)
from cujitfix.releases import Version
from cujitfix.system import host
from cujitfix.system.common import Binary, BinaryError, expand, names_in, read_text

_FIRST_ROOT = (routes.FIRST_ROOT,)
_USUAL_ROOTS = (routes.CUDA_HOME, routes.CUDA_PATH, routes.NVCC, routes.DEFAULT_TOOLKIT)
_WHILE_IMPORTING = Setting(routes.VARIABLES)
_FROM_NOW_ON = Setting(routes.VARIABLES, lasting=True)
_FIRST_BLACKWELL = 100
_FIRST_WITHOUT_NVTX_LIBRARY = (12, 9)
_FOR_XLA = (CUDART, "cublas", "cufft", "cusolver", "cusparse", "cudnn")


def _binary(path: str) -> Binary:
    try:
        return host.read_binary(path)
    except BinaryError:
        return Binary()


def _with_libraries(need: Need, files: list[str]) -> Iterator[Need]:
    if found := [library for file in files if (library := library_named(file))]:
        yield need._replace(parts=tuple(part.name for part, _ in found), sonames=tuple(name for _, name in found))


def nvcc(before: str, *more: str, feature: str = "", setting: Setting = _WHILE_IMPORTING) -> Need:
    """For a package that takes the first toolkit that is named or in its usual place, and runs its nvcc."""
    return Need(
        (*WITH_NVCC, *more),
        before,
        HOME,
        _FIRST_ROOT,
        _USUAL_ROOTS,
        setting,
        (KNOWS_GPU,),
        feature,
        decisive=(NVCC, *more),
    )


def unversioned_driver(before: str) -> Need:
    return Need((), before, DRIVER_ALIAS)


def _required_wheels(consumer: Consumer) -> dict[str, str]:
    """The parts that its metadata asks for on this system, each with its version if that is pinned."""
    by_wheel = {part.wheel(consumer.major or 0): part.name for part in reversed(PARTS.values()) if part.numbers}
    required: dict[str, str] = {}
    for line in read_text(consumer.metadata, "METADATA").partition("\n\n")[0].splitlines():
        requirement, _, marker = line.partition(";")
        if (
            line.startswith("Requires-Dist: ")
            and "extra" not in marker
            and (host.NAME == "linux" or "inux" not in marker)
        ):
            name, _, version = (
                requirement.removeprefix("Requires-Dist: ").replace("(", "").replace(")", "").partition("==")
            )
            if name.startswith("cuda-toolkit["):  # its extras are named as the parts are
                required |= {extra: "" for extra in name.strip()[13:-1].split(",") if extra in by_wheel.values()}
                required |= {"cublaslt": ""} if "cublas" in name else {}
            elif part := by_wheel.get(name.strip()):
                required[part] = version.strip()
    return required


def _pinned(need: Need, consumer: Consumer, parts: dict[str, str]) -> Need:
    """With the other libraries of the same wheels."""
    major = consumer.major or 0
    wheels = {PARTS[name].wheel(major) or "": version for name, version in parts.items()}
    names = [
        part.name for part in PARTS.values() if part.numbers and part.sonames(major) and part.wheel(major) in wheels
    ]
    return need._replace(parts=tuple(names), pins=tuple(wheels.items()))


def _torch_libraries(need: Need, consumer: Consumer) -> Iterator[Need]:
    required = _required_wheels(consumer)
    nvtx = Version.parse(required.get("nvtx", "")) or consumer.built_for
    if nvtx and nvtx >= _FIRST_WITHOUT_NVTX_LIBRARY:
        required.pop("nvtx", None)
    need = _pinned(need, consumer, required)
    binary = _binary(os.path.join(consumer.folders[0], "libtorch_cuda.so"))
    # Its RPATH beats LD_LIBRARY_PATH, but only for what it is itself linked to.
    linked = [name for name in need.parts if binary.folders_first and set(PARTS[name].sonames()) & set(binary.needed)]
    # Newer builds first open what is in CUDA 12's wheel folders, though CUDA 13 has two of the same sonames.
    opens_wheels = "def _get_cuda_dep_paths" in read_text(os.path.dirname(consumer.folders[0]), "__init__.py")
    first = tuple(os.path.join(consumer.site, "nvidia", name) for name in ("curand", "cusparse") if opens_wheels)
    yield need._replace(parts=tuple(linked), own=first, search=(routes.OWN, routes.own(consumer.name), *routes.LOADER))
    yield need._replace(parts=tuple(name for name in need.parts if name not in linked))


def _torch_extensions(need: Need, consumer: Consumer) -> Iterator[Need]:
    package = os.path.dirname(consumer.folders[0])
    if not os.path.exists(os.path.join(package, "utils", "cpp_extension.py")):
        return
    # With a list of its own, the user may be building PTX for a GPU that nvcc does not know.
    yield need._replace(rules=()) if os.environ.get("TORCH_CUDA_ARCH_LIST") else need
    if "def _compile_kernel" in read_text(package, "cuda", "__init__.py"):
        # A toolkit without nvcc would make other importers think that they can build CUDA code.
        yield Need(
            (RUNTIME,), need.before, HOME, _FIRST_ROOT, _USUAL_ROOTS, _WHILE_IMPORTING,
            feature="torch.cuda._compile_kernel", imported_by="torch.cuda._utils",
        )  # fmt: skip


TORCH = (
    Need((), "torch", PINNED, routes.RUNPATH, read=_torch_libraries),
    nvcc("torch.utils.cpp_extension", feature="building PyTorch extensions")._replace(read=_torch_extensions),
)


def _cupy_headers(need: Need, consumer: Consumer) -> Iterator[Need]:
    if number_of(consumer) >= (14,):
        yield need._replace(search=routes.PATHFINDER, roots=routes.PATHFINDER_ROOTS, setting=_FROM_NOW_ON)
    elif (consumer.major or 0) >= 12 or number_of(consumer) >= (13,):  # it passes over a CUDA_PATH that does not exist
        yield need if os.path.exists(os.environ.get("CUDA_PATH", "")) else need._replace(roots=need.roots[1:])


def _before_cupy_13(need: Need, consumer: Consumer) -> Iterator[Need]:
    if number_of(consumer) < (13,):  # it is linked to them all
        yield need._replace(search=consumer.search)


def _from_cupy_13(need: Need, consumer: Consumer) -> Iterator[Need]:
    if number_of(consumer) >= (13,):
        yield need._replace(search=consumer.search, roots=routes.PATHFINDER_ROOTS)


CUPY_ROOTS = (routes.CUDA_PATH, routes.NVCC, routes.DEFAULT_TOOLKIT)
_CUPY_FEATURES = (
    Need(("cublas",), "cupy_backends.cuda.libs.cublas", feature="cupy.matmul"),
    Need(("cufft",), "cupy.cuda.cufft", feature="cupy.fft"),
    Need(("curand",), "cupy_backends.cuda.libs.curand", feature="cupy.random"),
    Need(("cusparse",), "cupy_backends.cuda.libs.cusparse", feature="cupyx.scipy.sparse"),
    Need(("cusolver",), "cupy_backends.cuda.libs.cusolver", feature="cupy.linalg"),
)
CUPY = (
    Need(
        (RUNTIME,), "cupy", HOME, (routes.FIRST_ROOT, routes.INTERPRETER, routes.MATCHING_WHEEL), CUPY_ROOTS,
        Setting(("CUDA_PATH",), settle="cupy.cuda:get_cuda_path"), (SAME_AS_NVRTC,), read=_cupy_headers, extras=(CRT,),
    ),
    Need((CUDART, *(each.parts[0] for each in _CUPY_FEATURES)), "cupy_backends", read=_before_cupy_13),
    *(each._replace(read=_from_cupy_13) for each in _CUPY_FEATURES),
)  # fmt: skip

NUMBA_CUDA = (
    Need((CUDART,), "numba.cuda", search=routes.PATHFINDER, roots=routes.PATHFINDER_ROOTS),
    Need(
        (NVVM, LIBDEVICE), "numba.cuda", HOME, (*routes.PATHFINDER, routes.WHEEL, routes.INTERPRETER),
        routes.PATHFINDER_ROOTS, _FROM_NOW_ON, (SAME_AS_NVRTC,),
    ),
    Need(
        (RUNTIME,), "numba.cuda", HOME, routes.PATHFINDER, routes.PATHFINDER_ROOTS, _FROM_NOW_ON, (SAME_AS_NVRTC,),
        feature="half precision and CUDA C++ in numba", extras=(CRT,),
    ),
)  # fmt: skip


def _numba_toolkit(need: Need, consumer: Consumer) -> Iterator[Need]:
    yield need._replace(newest_major=12) if number_of(consumer) < (0, 62) else need


NUMBA = (
    unversioned_driver("numba.cuda"),
    Need(
        (NVVM, LIBDEVICE, CUDART), "numba.cuda", HOME,
        (routes.INTERPRETER, routes.FIRST_ROOT, routes.SYSTEM_TOOLKIT, routes.LIBRARY_PATH, routes.SYSTEM),
        (routes.CUDA_HOME, routes.CUDA_PATH, routes.DEFAULT_TOOLKIT),
        Setting(("CUDA_HOME",), settle="numba.cuda.cuda_paths:get_cuda_paths"),
        (REACHES_GPU, WITHIN_DRIVER, PLAIN_BIN), read=_numba_toolkit, decisive=(NVVM, LIBDEVICE),
    ),
)  # fmt: skip


def _jax_root(need: Need, consumer: Consumer) -> Iterator[Need]:
    root = os.environ.get("CUDA_ROOT")
    yield need._replace(own=(root,), chosen_by="CUDA_ROOT") if root else need


def _jax_libraries(need: Need, consumer: Consumer) -> Iterator[Need]:
    if need.major != consumer.major:
        return
    # They are an extra of its own, and it loads the wheels by path, so only what those open can be overtaken.
    need = _pinned(need, consumer, dict.fromkeys((*_FOR_XLA, "cupti"), ""))
    opened = [name for name in need.parts if name == "cublaslt" or name in PARTS["cudnn"].opens]
    first: dict[str, str] = {}  # of wheel folders with one name, it looks only in the first on sys.path
    for site in sys.path:
        for folder in expand(os.path.join(site, "nvidia"), "*"):
            first.setdefault(os.path.basename(folder), folder)
    need = need._replace(own=(*first.values(), *expand(os.path.join(consumer.site, "nvidia"), "*")))
    yield need._replace(parts=tuple(opened), search=(routes.LIBRARY_PATH, *need.search))
    yield need._replace(parts=tuple(name for name in need.parts if name not in opened))


_XLA_SEARCH = (routes.OWN, routes.WHEEL, routes.PROGRAM_PATH, routes.DEFAULT_TOOLKIT, routes.INTERPRETER)
_XLA_OPTION = "--xla_gpu_cuda_data_dir="
JAX = (
    Need((LIBDEVICE, PTXAS), "jax", HOME, _XLA_SEARCH, (), Setting(("CUDA_ROOT",)), (REACHES_GPU,), read=_jax_root),
    # The package above these has no loader, so its import cannot be watched.
    *(
        Need((), f"jax_plugins.xla_cuda{major}", PINNED, (routes.OWN, *routes.LOADER), read=_jax_libraries, major=major)
        for major in (12, 13)
    ),
)


def _tensorflow_root(need: Need, consumer: Consumer) -> Iterator[Need]:
    rest = os.environ.get("XLA_FLAGS", "").partition(_XLA_OPTION)[2]
    chosen = rest[1:].partition(rest[0])[0] if rest.startswith(("'", '"')) else "".join(rest.split()[:1])
    yield need._replace(own=(chosen,), chosen_by="XLA_FLAGS") if chosen else need


def _tensorflow_cudnn(need: Need, consumer: Consumer) -> Iterator[Need]:
    build = read_text(consumer.site, "tensorflow", "python", "platform", "build_info.py")
    yield need._replace(sonames=(PARTS["cudnn"].files[0].format(8),)) if "'cudnn_version', '8" in build else need


TENSORFLOW = (
    Need(
        (LIBDEVICE, PTXAS), "tensorflow", HOME, _XLA_SEARCH, (),
        Setting(("XLA_FLAGS",), _XLA_OPTION + '"{}"', joiner=" ", lasting=True), (REACHES_GPU,), read=_tensorflow_root,
    ),
    Need(_FOR_XLA, "tensorflow", search=routes.RUNPATH, read=_tensorflow_cudnn),
)  # fmt: skip


def _triton_ptxas(need: Need, consumer: Consumer) -> Iterator[Need]:
    folder = os.path.join(consumer.site, "triton", "backends", "nvidia", "bin")
    programs = {"ptxas": range(1000)}
    if os.path.exists(os.path.join(folder, "ptxas-blackwell")):
        programs = {"ptxas": range(_FIRST_BLACKWELL), "ptxas-blackwell": range(_FIRST_BLACKWELL, 1000)}
    knows_13 = number_of(consumer) >= (3, 5)
    if not knows_13:  # a build of an earlier release may be patched for it
        compiler = read_text(os.path.dirname(folder), "compiler.py")
        knows_13 = "major >= 13" in compiler or "major == 13" in compiler
    for program, archs in programs.items() if os.path.isdir(folder) else ():
        name = f"TRITON_{program.upper().replace('-', '_')}_PATH"
        chosen = [path for path in [os.environ.get(name, "")] if os.path.isfile(path)]  # it passes over any other
        yield need._replace(
            setting=Setting((name,), lasting=True),
            own=(*chosen, os.path.join(folder, program)),
            chosen_by=name if chosen else "",
            archs=archs,
            newest_major=99 if knows_13 else 12,
        )


def _triton_driver(need: Need, consumer: Consumer) -> Iterator[Need]:
    links_it = "libraries = ['cuda']" in read_text(consumer.site, "triton", "backends", "nvidia", "driver.py")
    searched = [*os.environ.get("LIBRARY_PATH", "").split(":"), *host.LINKER_FOLDERS]
    finds_it = any(os.path.exists(os.path.join(folder, UNVERSIONED_DRIVER)) for folder in searched if folder)
    if links_it and not finds_it and not os.environ.get(need.setting.names[0]):
        yield need


TRITON = (
    Need((PTXAS,), "triton", FILE, (routes.OWN,), rules=(KNOWS_GPU, OLDEST), read=_triton_ptxas),
    Need(
        (),
        "triton",
        DRIVER_LINK,
        setting=Setting(("TRITON_LIBCUDA_PATH",), "{}/lib/stubs", lasting=True),
        read=_triton_driver,
    ),
)

# It looks for the toolkit again, after PyTorch has.
GSPLAT = (nvcc("gsplat.cuda._backend"),)
FLASHINFER = (nvcc("flashinfer", setting=_FROM_NOW_ON),)
DEEPGEMM = (nvcc("deep_gemm", "cuobjdump"),)
TILELANG = (nvcc("tilelang")._replace(search=(routes.FIRST_ROOT, routes.WHEEL)),)
PYCUDA = (
    nvcc("pycuda.compiler", setting=Setting(("PATH",), "{}/bin", os.pathsep, lasting=True))._replace(
        search=(routes.PROGRAM_PATH,), roots=()
    ),
)


def _unless_set(need: Need, consumer: Consumer) -> Iterator[Need]:
    if not os.environ.get(need.setting.names[0]):
        yield need


def _with_chosen_nvrtc(need: Need, consumer: Consumer) -> Iterator[Need]:
    yield need._replace(nvrtc=os.environ.get("NVRTC_PATH", ""))


_TINYGRAD = "tinygrad.runtime.support.compiler_cuda"
_TINYGRAD_SEARCH = (routes.LIBRARY_PATH, routes.SYSTEM, routes.DEFAULT_TOOLKIT)
TINYGRAD = (
    Need((NVRTC,), _TINYGRAD, FILE, _TINYGRAD_SEARCH, (), Setting(("NVRTC_PATH",), lasting=True), read=_unless_set),
    Need(
        (NVJITLINK,), _TINYGRAD, FILE, _TINYGRAD_SEARCH, (), Setting(("NVJITLINK_PATH",), lasting=True),
        feature="tinygrad's PTX back end", read=_unless_set,
    ),
    Need(
        (RUNTIME,), _TINYGRAD, HOME, (routes.FIRST_ROOT, routes.NVCC), (routes.CUDA_PATH, routes.DEFAULT_TOOLKIT),
        Setting(("CUDA_PATH",)), (SAME_AS_NVRTC,), read=_with_chosen_nvrtc, extras=(CRT,),
    ),
)  # fmt: skip


def _ctranslate2_cudnn(need: Need, consumer: Consumer) -> Iterator[Need]:
    """Some builds bundle cuDNN's front library, which opens the others by name."""
    bundled = names_in(os.path.join(consumer.site, "ctranslate2.libs"))
    # On Windows it is bundled even with builds that do not use it.
    bundled += _binary(os.path.join(consumer.site, "ctranslate2", "ctranslate2.dll")).needed
    for front in [name for name in bundled if name.startswith(("libcudnn-", "cudnn64_"))][:1]:
        is_8 = ".so.8" in front or "64_8" in front
        yield need._replace(parts=("cudnn_ops_infer", "cudnn_cnn_infer")) if is_8 else need


# On Windows it adds its toolkit's folder to the search for cuBLAS.
_CTRANSLATE2_SEARCH = (routes.CUDA_PATH, *routes.LOADER) if host.NAME == "windows" else routes.LOADER
CTRANSLATE2 = (
    Need(("cublas",), "ctranslate2", search=_CTRANSLATE2_SEARCH),
    Need(("cudnn_ops", "cudnn_cnn"), "ctranslate2", search=routes.LOADER, read=_ctranslate2_cudnn, aborts=True),
)


def _onnxruntime_libraries(need: Need, consumer: Consumer) -> Iterator[Need]:
    provider = "onnxruntime_providers_cuda.dll" if host.NAME == "windows" else "libonnxruntime_providers_cuda.so"
    for path in expand(consumer.site, f"onnxruntime/capi/{provider}"):
        linked = list(_binary(path).needed)
        yield from _with_libraries(need, linked)
        # Newer builds open these two only for a model that needs them.
        majors = [PARTS[CUDART].majors_of(name) for name in linked if name in PARTS[CUDART].sonames()]
        for name, feature in (("cudnn", "convolutions"), ("cufft", "Fourier transforms")):
            if majors and set(PARTS[name].sonames()).isdisjoint(linked):
                yield need._replace(parts=(name,), major=majors[0][0], feature=f"ONNX Runtime's {feature}")


ONNXRUNTIME = (Need((), "onnxruntime", search=routes.LOADER, read=_onnxruntime_libraries),)


def _bitsandbytes_libraries(need: Need, consumer: Consumer) -> Iterator[Need]:
    chosen = Version.parse(os.environ.get("BNB_CUDA_VERSION", "")[:2])
    if chosen and chosen.major != consumer.major:
        yield need._replace(major=chosen.major)
    elif consumer.major:  # PyTorch has loaded them by then
        yield need._replace(search=(routes.WHEEL, routes.own("torch"), *need.search))


BITSANDBYTES = (Need((CUDART, "cublas"), "bitsandbytes.cextension", read=_bitsandbytes_libraries),)
