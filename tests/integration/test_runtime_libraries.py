"""Packages get the CUDA libraries that they miss, or that they were installed for."""

import shutil

import pytest

from support import downloads
from support.downloads import CUPY_13, CUSPARSE, HEADERS_12_9, HEADERS_13_0, pair
from support.machine import codes, merge
from support.parts import (
    RUNTIME_12_4,
    RUNTIME_12_9,
    TORCHS_RUNTIME,
    WAYS,
    extension,
    findings_of,
    library,
    pinned_torch,
    under,
)

RUNTIME_13 = HEADERS_13_0[0]
NVTX_12 = "nvidia-nvtx-cu12==12.4.127"
USE = "from fast import kernels; show(kernels.version)"
MAPS = "[line.split()[-1] for line in open('/proc/self/maps') if {!r} in line][:1]"


def test_an_extension_module_for_cuda_12_in_an_environment_for_13(machine, wheelhouse):
    extension(machine, "fast", kernels=RUNTIME_12_9).install(*pair("13.0"), RUNTIME_13, "pip").driver("13.0", 89)
    bare, uncured = machine.run(USE).stderr, machine.run("import cujitfix; " + USE).stderr
    assert "libcudart.so.12: cannot open" in bare and uncured.startswith(bare) and "`cujitfix fix`" in uncured
    (fault,) = findings_of(machine.doctor(), "library-not-found")
    assert fault["severity"] == "error" and "fast 1.0 needs libcudart.so.12" in fault["summary"]
    done = machine.cli("fix", "--yes", "--wheels", wheelhouse(RUNTIME_12_9))
    assert done.returncode == 0 and "fast needs cujitfix." in done.stdout, done.stdout + done.stderr
    assert [under(machine, way, USE) for way in WAYS] == [12090] * 3
    assert machine.value(f"import cujitfix; show({MAPS.format('libcudart')})") == []  # not until it is imported


def test_a_copy_that_the_package_finds_by_itself_is_kept(machine):
    extension(machine, "fast", kernels=RUNTIME_12_9).install(RUNTIME_12_9)
    machine.on_loader_path(library(RUNTIME_12_4, "libcudart.so.12").parent)
    assert machine.value(USE) == under(machine, "import", USE) == 12040


def test_one_build_of_several_is_enough(machine):
    extension(machine, "fast", cu12=RUNTIME_12_9, cu13=RUNTIME_13).install(*pair("12.9")).driver("13.0", 89)
    assert [item["requirement"] for item in machine.doctor()["repair"]] == ["nvidia-cuda-runtime>=13,<13.1"]
    assert [item["requirement"] for item in machine.doctor(MOCK_CUDA=12090)["repair"]] == [
        "nvidia-cuda-runtime-cu12>=12,<12.10"
    ]
    report = machine.install(RUNTIME_12_9).doctor()
    assert report["sound"] and not report["repair"]
    # A build that the driver cannot run must go on failing, so that the package falls back to the other.
    choose = (
        "try: from fast import cu13 as build\nexcept ImportError: from fast import cu12 as build\nshow(build.version)"
    )
    assert under(machine.install(RUNTIME_13), "import", choose, MOCK_CUDA=12090) == 12090


def test_a_package_that_also_runs_on_a_cpu_lacks_nothing_without_a_driver(machine):
    machine.pretend("ctranslate2", "4.5.0", files={"ctranslate2.py": ""})
    assert codes(machine.doctor()) == [] and machine.run("import cujitfix, ctranslate2").stderr == ""
    assert [item["requirement"] for item in machine.doctor()["repair"]] == ["nvidia-cublas-cu12==12.*"]


def test_an_added_library_answers_a_plain_dlopen(machine, wheelhouse):
    machine.install("pip").driver("13.0", 89)
    script = "import ctypes; n = ctypes.c_int(); ctypes.CDLL('libcudart.so.12').cudaRuntimeGetVersion(ctypes.byref(n)); show(n.value)"
    log = machine.run(script).stderr
    assert "`cujitfix fix --add libcudart.so.12`" in machine.cli("explain", input=log).stdout
    assert machine.cli("fix", "--yes", "--add", "libcudart.so.12", "--wheels", wheelhouse(RUNTIME_12_9)).returncode == 0
    assert [under(machine, way, script) for way in WAYS] == [12090] * 3
    assert "libcudart.so.12 is loaded for every program" in machine.cli("fix", "--list").stdout
    assert under(machine, "hook", "show('cujitfix' in sys.modules)") is False
    machine.cli("fix", "--clear")
    assert under(machine, "hook", "import ctypes; show('cujitfix' in sys.modules)") is False


@pytest.mark.parametrize(
    ("log", "added"),
    [
        ("RuntimeError: Library libcublas.so.12 is not found or cannot be loaded", "libcublas.so.12"),
        ("Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1, libcudnn_ops.so.9}", "libcudnn_ops.so.9"),
        ("ImportError: libcudart.so.11.0: cannot open shared object file: No such file", "libcudart.so.11.0"),
        ("OSError: libnccl.so.2: cannot open shared object file: No such file", "libnccl.so.2"),
        ("RuntimeError: Library cublas64_12.dll is not found or cannot be loaded", "cublas"),
    ],
)
def test_explain_gives_the_command_for_a_missing_library(machine, log, added):
    assert f"`cujitfix fix --add {added}`" in machine.cli("explain", input=log).stdout


def test_cupy_13_gets_a_library_and_its_linker_at_first_use(machine):
    machine.install(*CUPY_13, *pair("12.9"), *HEADERS_12_9, CUSPARSE)
    script = f"import cupy; assert not {MAPS.format('libcusparse')}; import cupy_backends.cuda.libs.cusparse; show(1)"
    assert "libcusparse.so.12: cannot open" in machine.run(script).stderr
    assert under(machine, "import", script) == 1


def test_an_older_library_in_front_gives_way_and_a_newer_one_stays(machine):
    pinned_torch(machine, RUNTIME_12_9).install(RUNTIME_12_9).on_loader_path(
        library(RUNTIME_12_4, "libcudart.so.12").parent
    )
    assert machine.value(TORCHS_RUNTIME) == 12040
    assert [under(machine, way, TORCHS_RUNTIME) for way in WAYS] == [12090] * 3
    (note,) = findings_of(machine.doctor(), "library-mismatch")
    assert note["facts"]["cured"] and "12.4.127" in note["summary"]


def test_a_newer_library_that_the_user_put_in_front_is_kept(machine):
    pinned_torch(machine, RUNTIME_12_4).install(RUNTIME_12_4).on_loader_path(
        library(RUNTIME_12_9, "libcudart.so.12").parent
    )
    assert machine.value(TORCHS_RUNTIME) == under(machine, "import", TORCHS_RUNTIME) == 12090


def test_an_rpath_needs_no_help(machine):
    pinned_torch(machine, RUNTIME_12_9, tags="--disable-new-dtags").install(RUNTIME_12_9)
    machine.on_loader_path(library(RUNTIME_12_4, "libcudart.so.12").parent)
    assert machine.value(TORCHS_RUNTIME) == 12090 and not findings_of(machine.doctor(), "library-mismatch")


def test_wheels_where_the_rpath_does_not_reach(machine):
    pinned_torch(machine, RUNTIME_12_9).install(RUNTIME_12_9, into=machine.folder / "other")
    machine.variables["PYTHONPATH"] = machine.folder / "other"
    assert "libcudart.so.12: cannot open" in machine.run(TORCHS_RUNTIME).stderr
    assert under(machine, "import", TORCHS_RUNTIME) == 12090


@pytest.mark.parametrize("fate", ["overwritten", "deleted"])
def test_a_file_that_another_majors_wheel_has_taken(machine, wheelhouse, fate):
    """NCCL's real wheels are in the large tier. Here the other major's differs from the real one by a byte."""
    file = pinned_torch(machine, NVTX_12).install("pip", NVTX_12).find("libnvToolsExt.so.1")
    data = file.read_bytes() + b"\0"
    file.unlink()
    if fate == "overwritten":
        file.write_bytes(data)
        record = f"nvidia/nvtx/lib/{file.name},,{len(data)}\n"
        machine.pretend("nvidia-nvtx-cu11", "11.8.86", files={"nvidia_nvtx_cu11-11.8.86.dist-info/RECORD": record})
    (fault,) = findings_of(machine.doctor(), "library-mismatch")
    assert fault["severity"] == "error" and "nvidia-nvtx-cu12 12.4.127" in fault["summary"]
    assert ("nvidia-nvtx-cu11" in fault["summary"]) == (fate == "overwritten")
    assert "--force-reinstall --no-deps nvidia-nvtx-cu12==12.4.127" in fault["fix"]
    script = f"import torch; show({MAPS.format('libnvToolsExt')})"
    assert "/store/" not in machine.run("import cujitfix; " + script).stdout
    assert machine.cli("fix", "--yes", "--wheels", wheelhouse(NVTX_12)).returncode == 0
    assert "/store/v1/packages/nvidia-nvtx-cu12-12.4.127" in under(machine, "import", script)[0]


def test_a_soname_that_two_majors_share_stays_pytorchs(machine):
    """CuPy for CUDA 12 wants libcurand.so.10, and so does PyTorch for 13."""
    curand_13 = "nvidia-curand==10.4.0.35"
    machine.install(*CUPY_13, *pair("12.9"), *pair("13.0"), *HEADERS_12_9, curand_13).driver("13.0", 89)
    machine.pretend_torch("13.0", [curand_13]).pretend("nvidia-curand-cu12", "10.3.9.90")
    (machine.site / "nvidia/curand/lib").mkdir(parents=True)
    shutil.copy(machine.find("libcurand.so.10"), machine.site / "nvidia/curand/lib")
    script = f"import cupy_backends.cuda.libs.curand; show({MAPS.format('libcurand')})"
    assert "/cu13/" in under(machine, "import", script)[0]
    (warning,) = findings_of(machine.doctor(), "library-mismatch")
    assert "only one libcurand.so.10" in warning["summary"] and "build of cupy-cuda12x for CUDA 13" in warning["fix"]


def with_wheels_of_cuda_12(machine):
    source = downloads.installed("torch==2.5.1")
    for path in source.glob("nvidia*"):
        merge(path, machine.site / path.name)
    return machine


@pytest.mark.large
def test_ctranslate2_gets_cublas_and_cudnns_parts(machine):
    with_wheels_of_cuda_12(machine.install("ctranslate2==4.5.0", downloads.NUMPY, "pyyaml", "setuptools"))
    start = "import ctranslate2, ctypes, glob\nbundled = lambda name: ctypes.CDLL(glob.glob(f'{ctranslate2.__path__[0]}.libs/{name}*')[0])\n"
    handle = "ctypes.byref(ctypes.c_void_p())"
    cublas = f"{start}show(bundled('libctranslate2').cublasCreate_v2({handle}) >= 0)"
    cudnn = f"{start}show(bundled('libcudnn').cudnnCreateConvolutionDescriptor({handle}) == 0)"
    assert "libcublas.so.12 is not found" in machine.run(cublas).stderr
    assert "Unable to load any of" in "".join((done := machine.run(cudnn)).stdout + done.stderr)
    assert all(under(machine, way, script) for way in WAYS for script in (cublas, cudnn))


@pytest.mark.large
def test_cupy_12_gets_all_that_it_is_linked_to(machine):
    from support.idle_driver import idle_driver

    with_wheels_of_cuda_12(machine.install("cupy-cuda12x==12.3.0", "fastrlock", "numpy==1.26.4")).driver(
        "12.8", 89, folder=idle_driver()
    )
    script = "import cupy; show(cupy.cuda.nvrtc.getVersion())"
    assert "cannot open shared object file" in machine.run(script).stderr
    assert under(machine, "import", script) == [12, 4]


@pytest.mark.large
def test_an_older_cudnn_whose_name_tells_no_version(machine):
    source = downloads.installed("torch==2.5.1")
    merge(library("nvidia-cudnn-cu12==9.0.0.312", "libcudnn.so.9").parent, machine.folder / "cudnn")
    machine.on_loader_path(machine.folder / "cudnn").variables["PYTHONPATH"] = source
    script = "import torch; show(torch.backends.cudnn.version())"
    assert machine.run(script).returncode and machine.value("import cujitfix; " + script) == 90100


def test_an_nvtx_wheel_that_never_had_the_library_is_not_called_damaged(machine):
    nvtx = "nvidia-nvtx-cu12==12.9.79"
    report = machine.install(*pair("12.9"), nvtx).driver("12.9", 89).pretend_torch("12.9", [nvtx]).doctor()
    assert not list(machine.site.rglob("libnvToolsExt*")) and report["sound"] and not report["repair"]


@pytest.mark.parametrize("cudnn", [8, 9])
def test_tensorflow_is_given_the_cudnn_that_it_was_built_for(machine, cudnn):
    build = f"[('cuda_version', '12.3'), ('cudnn_version', '{cudnn}'), ('is_cuda_build', True)]"
    machine.pretend("tensorflow", "2.17.0", ["nvidia-cudnn-cu12"], {"tensorflow/python/platform/build_info.py": build})
    wanted = [item["requirement"] for item in machine.driver("12.9", 89).doctor()["repair"]]
    assert f"nvidia-cudnn-cu12=={cudnn}.*" in wanted
