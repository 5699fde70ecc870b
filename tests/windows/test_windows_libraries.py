"""CUDA's runtime libraries on Windows, under Wine, from NVIDIA's Windows wheels."""

import json
import shutil

import pytest

from support import downloads
from support.downloads import NUMPY
from support.wine import built_with_mingw, machine_under_wine, windows_path

pytestmark = pytest.mark.xdist_group("wine")
windows = pytest.fixture(machine_under_wine)

RUNTIME_12, RUNTIME_13 = "nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-runtime==13.1.80"
CUBLAS, CUDNN = "nvidia-cublas-cu12==12.4.5.8", "nvidia-cudnn-cu12==9.1.0.70"
EXTENSION = """
#include <Python.h>
const char *cudaGetErrorName(int);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native"};
PyMODINIT_FUNC PyInit_native(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "answer", cudaGetErrorName(2));
    return module;
}
"""
USE, ANSWER = "import tiny.native; print(tiny.native.answer)", "cudaErrorMemoryAllocation\n"
# LoadLibrary with a bare name and no flags, as native code calls it.
BY_NAME = "import ctypes; library = ctypes.CDLL({!r}, winmode=0)\n"


def with_a_package_that_has_no_row(windows):
    runtime = next(downloads.unpacked(RUNTIME_12, windows=True).rglob("cudart64_12.dll"))
    for folder in ("tiny", "tiny-1.0.dist-info"):
        (windows.site / folder).mkdir()
    shutil.copy(built_with_mingw("native.pyd", EXTENSION, runtime), windows.site / "tiny/native.cp311-win_amd64.pyd")
    (windows.site / "tiny/__init__.py").touch()
    (windows.site / "tiny-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
    (windows.site / "tiny-1.0.dist-info/RECORD").write_text("tiny/__init__.py,,\ntiny/native.cp311-win_amd64.pyd,,\n")
    return windows


def test_an_extension_module_is_named_by_doctor_and_cured_by_import_run_and_hook(windows):
    with_a_package_that_has_no_row(windows).install(RUNTIME_13).driver(13010, 89)
    assert "DLL load failed" in windows.run("import cujitfix\n" + USE).stderr
    report = json.loads(windows.cli("doctor", "--json").stdout)
    faults = [each["summary"] for each in report["findings"] if each["severity"] == "error"]
    assert any("tiny 1.0 needs cudart64_12.dll" in summary for summary in faults), report["findings"]
    windows.fix([RUNTIME_12])
    assert "DLL load failed" in windows.run(USE).stderr
    assert windows.run("import cujitfix\n" + USE).stdout == ANSWER
    assert windows.cli("run", "--", windows_path(windows.python), "-c", USE).stdout == ANSWER
    assert windows.cli("hook", "install").returncode == 0 and windows.run(USE).stdout == ANSWER


def test_an_extension_module_gets_the_copy_on_path_which_python_does_not_search(windows):
    with_a_package_that_has_no_row(windows).toolkit(windows.folder / "cuda/bin", RUNTIME_12)
    windows.variables["WINEPATH"] = windows_path(windows.folder / "cuda/bin")
    assert "DLL load failed" in windows.run(USE).stderr
    assert windows.run("import cujitfix\n" + USE).stdout == ANSWER


def test_fix_adds_a_library_that_a_program_opens_by_name(windows):
    script = BY_NAME.format("cudart64_12.dll") + "show(hasattr(library, 'cudaMalloc'))"
    assert "Could not find module" in windows.run("import cujitfix\n" + script).stderr
    windows.fix([RUNTIME_12], "--add", "CUDART64_12.DLL")
    assert "Could not find module" in windows.run(script).stderr
    assert windows.value("import cujitfix\n" + script)
    assert windows.cli("hook", "install").returncode == 0 and windows.value(script)


# The function in CTranslate2 that opens cuBLAS at the first use of a GPU. It throws if it cannot.
CTRANSLATE2 = """
import ctranslate2, ctypes
ctypes.CDLL("ctranslate2.dll").cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))
show([name for name in ("cublas64_12.dll", "cudnn_ops64_9.dll") if ctypes.windll.kernel32.GetModuleHandleW(name)])
"""


@pytest.mark.large
def test_ctranslate2_gets_cublas_and_no_cudnn_that_it_does_not_use(windows):
    windows.lend("ctranslate2==4.9.5", "pyyaml", NUMPY).driver(12090, 89)
    plan = windows.cli("fix", "--dry-run").stdout
    assert "nvidia-cublas-cu12" in plan and "cudnn" not in plan
    windows.install(CUBLAS, CUDNN)
    assert "0xe06d7363" in windows.run(CTRANSLATE2).stderr  # a C++ exception
    assert windows.value("import cujitfix" + CTRANSLATE2) == ["cublas64_12.dll"]
    # It finds the copy in a toolkit by itself, and keeps it.
    windows.toolkit(windows.folder / "cuda/bin", CUBLAS)
    script = "import cujitfix, ctranslate2; assert not cujitfix.system.host.loaded_library('cublas64_12.dll')"
    short = windows.value(
        f"import cujitfix; show(cujitfix.system.host.compilers_path({windows_path(windows.folder)!r}))"
    )
    assert windows.value(script + CTRANSLATE2, CUDA_PATH=short + r"\cuda") == ["cublas64_12.dll"]


@pytest.mark.large
def test_the_front_library_of_cudnn_that_ctranslate2_bundles_finds_the_others(windows):
    windows.lend("ctranslate2==4.6.0", "setuptools==75.8.0", "pyyaml", NUMPY).install(CUBLAS, CUDNN)
    script = """
import ctranslate2, ctypes
show(ctypes.CDLL("cudnn64_9.dll").cudnnCreateConvolutionDescriptor(ctypes.byref(ctypes.c_void_p())))
"""
    bare = windows.run(script)
    assert bare.returncode and "cudnn_cnn64_9.dll" in bare.stdout + bare.stderr
    assert windows.value("import cujitfix" + script) == 0
