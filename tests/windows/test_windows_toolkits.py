"""Headers, libNVVM and libdevice on Windows, under Wine. The store and the homes are under a non-ASCII name."""

import shutil

import pytest

from support import downloads
from support.downloads import NUMPY, pair
from support.machine import merge
from support.wine import machine_under_wine, windows_path

pytestmark = pytest.mark.xdist_group("wine")
windows = pytest.fixture(machine_under_wine)

# CuPy gives NVRTC the long name of its own headers' folder, so it works only under a name in ASCII.
CUPY_13 = ["cupy-cuda13x==13.6.0", "fastrlock", NUMPY]
NUMBA_62 = ["numba==0.62.1", "llvmlite==0.45.1", NUMPY]
HEADERS_13 = ["nvidia-cuda-runtime==13.1.80", "nvidia-cuda-crt==13.1.80"]
TOOLKIT_12 = ["nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-nvcc-cu12==12.9.86"]
TOOLKIT_13 = [*HEADERS_13, "nvidia-nvvm==13.1.80"]
# What Windows answers to a user without the right, and for a link to another disk.
NO_LINKS = """
def refuse(*_, **__): raise OSError(None, "refused", None, 1314)
os.symlink = refuse
if os.environ.get("NO_HARD_LINKS"): os.link = refuse
"""
CUPY = """
from cupy._core import core
from cupy.cuda import compiler
def compile_only(source, options, *_, **__):
    ptx = compiler._preprocess(source, options + compiler._get_extra_include_dir_opts(), "80", "nvrtc")
    show(["V13.1.80" in ptx, os.environ.get("CUDA_PATH")])
compiler._compile_module_with_cache = compile_only
core.compile_with_cache("#include <cuda_fp16.h>\\n" + KERNEL)
"""
NUMBA = """
import math, numba
from numba import cuda
from numba.cuda.cudadrv import libs, runtime
if "64_13" in libs.get_cudalib("cudart"):  # this one asks the real driver even for its own version
    runtime.runtime.get_version = lambda: libs.open_cudalib("cudart") and (13, 1)
def f(x): x[0] = math.erf(x[1])
ptx = cuda.compile_ptx(f, (numba.float32[:],), cc=(8, 0))[0]
show([ptx.partition("release ")[2][:4], ".target sm_80" in ptx, os.environ.get("CUDA_HOME")])
"""


def links_to_the_header_in_the_home(windows):
    (header,) = windows.folder.glob("home/homes/v1/*/include/cuda_fp16.h")
    assert not header.is_symlink()
    return header.stat().st_nlink


def test_cupy_gets_headers_from_the_store_with_hard_links_or_copies(windows):
    windows.lend(*CUPY_13).install(*pair("13.1"))
    windows.fix(HEADERS_13)
    assert "Failed to auto-detect CUDA root" in windows.run("import cujitfix" + CUPY, CUJITFIX_HOME=r"C:\none").stderr
    assert windows.value(NO_LINKS + "import cujitfix" + CUPY) == [True, None]
    assert links_to_the_header_in_the_home(windows) == 2
    # A toolkit without headers gives way to the home, and CuPy must still find the DLLs in it.
    shutil.rmtree(windows.folder / "home/homes")
    windows.toolkit(root := windows.folder / "cuda/bin/x64", TOOLKIT_12[0])
    script, root = "import cujitfix, ctypes, cupy; ctypes.CDLL('cudart64_12.dll')", windows_path(root.parents[1])
    assert windows.value(NO_LINKS + script + CUPY, CUDA_PATH=root, NO_HARD_LINKS="1") == [True, root]
    assert links_to_the_header_in_the_home(windows) == 1


@pytest.mark.parametrize(
    ("release", "wheels"), [("12.9", TOOLKIT_12), pytest.param("13.1", TOOLKIT_13, marks=pytest.mark.large)]
)
def test_numba_gets_libnvvm_and_libdevice_from_wheels(windows, release, wheels):
    windows.lend(*NUMBA_62).install(*wheels)
    assert "libNVVM cannot be found" in windows.run(NUMBA).stderr
    assert windows.value(NO_LINKS + "import cujitfix" + NUMBA) == [release, True, None]


def installed_toolkit(windows):
    """CUDA 13.1, laid out as NVIDIA's installer does."""
    root = windows.drive / "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v13.1"
    windows.toolkit(root / "bin/x64", *pair("13.1"), HEADERS_13[0])
    windows.toolkit(root / "nvvm/bin/x64", TOOLKIT_13[-1])
    merge(downloads.unpacked(TOOLKIT_13[-1], windows=True) / "nvidia/cu13/nvvm/libdevice", root / "nvvm/libdevice")
    windows.variables["CUDA_PATH"] = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v13.1"
    return root


@pytest.mark.large
def test_numba_gets_libnvvm_from_a_toolkit_of_cuda_13_under_each_of_its_names(windows):
    library = installed_toolkit(windows.lend(*NUMBA_62)) / "nvvm/bin/x64/nvvm64_40_0.dll"
    library = library.rename(library.with_name("nvvm70.dll"))
    assert "libNVVM cannot be found" in windows.run(NUMBA).stderr
    assert windows.value("import cujitfix" + NUMBA) == ["13.1", True, None]
    library.rename(library.with_name("nvvm64.dll"))
    assert windows.value("import cujitfix; show(cujitfix.ensure_toolchain().locate('nvvm'))").endswith("nvvm64.dll")


def test_locate_and_include_dirs(windows):
    windows.install(*pair("12.9"), *TOOLKIT_12, *pair("13.1"), *TOOLKIT_13)
    script = """
        import cujitfix
        found = {}
        for major in (12, 13):
            tc = cujitfix.ensure_toolchain(cuda=major)
            paths = [*map(tc.locate, ("nvvm", "libdevice", "cudart", "cudadevrt")), *tc.include_dirs]
            found[major] = [path.rpartition("nvidia")[2][1:].replace(os.sep, "/") for path in paths]
            tc.compile("#include <cuda_fp16.h>", arch=80, cache=False)
        show([found, failure(tc.locate, "ptxas").code])
    """
    found, refusal = windows.value(script)
    assert refusal == "offline-compiler"
    assert found["12"] == [
        "cuda_nvcc/nvvm/bin/nvvm64_40_0.dll",
        "cuda_nvcc/nvvm/libdevice/libdevice.10.bc",
        "cuda_runtime/bin/cudart64_12.dll",
        "cuda_runtime/lib/x64/cudadevrt.lib",
        "cuda_runtime/include",
        "cuda_nvcc/include",
    ]
    assert found["13"] == [
        "cu13/bin/x86_64/nvvm64_40_0.dll",
        "cu13/nvvm/libdevice/libdevice.10.bc",
        "cu13/bin/x86_64/cudart64_13.dll",
        "cu13/lib/x64/cudadevrt.lib",
        "cu13/include",
    ]
