"""Headers, libNVVM, libdevice and nvcc reach the packages that want them, and nothing else changes."""

import os
import shutil
import subprocess

import pytest

from support import downloads
from support.downloads import CUPY_13, HEADERS_12_9, HEADERS_13_0, pair
from support.machine import codes, merge
from support.parts import NUMBA, NVCC_13_0, RUNTIME_12_4, WAYS, findings_of, under, whole_toolkit

CUPY = """
import cupy
from cupy._core import core
from cupy.cuda import compiler
options = core.assemble_cupy_compiler_options(())
compiler._preprocess("#include <cupy/carray.cuh>\\n#include <cuda_fp16.h>\\n#include <cuda_fp8.h>", options, "80", "nvrtc")
show([cupy.cuda.get_cuda_path(), os.environ.get("CUDA_PATH")])
"""
NUMBA_JOB = """
import math
from numba import cuda, float32
def kernel(x): x[0] = math.erf(x[1])
ptx = cuda.compile_ptx(kernel, (float32[:],), cc=(8, 9))[0]
show([ptx.partition("release ")[2][:4], os.environ.get("CUDA_HOME")])
"""
# It finds its toolkit as PyTorch's does. The real one is in the large tier.
CPP_EXTENSION = """
import os, shutil
nvcc = shutil.which("nvcc")
usual = "/usr/local/cuda" if os.path.exists("/usr/local/cuda") else None
CUDA_HOME = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or (nvcc and os.path.dirname(os.path.dirname(nvcc))) or usual
"""
TORCH_HOME = "from torch.utils.cpp_extension import CUDA_HOME\n"
SHOW_HOME = TORCH_HOME + "show(CUDA_HOME)"
BLOCK_SUM = """
#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>
__global__ void total(__half *x, float *sum) {
    using Reduce = cub::BlockReduce<float, 64>;
    __shared__ Reduce::TempStorage storage;
    *sum = Reduce(storage).Sum(__half2float(x[threadIdx.x]));
}
extern "C" int version() { int number; cudaRuntimeGetVersion(&number); return CUDART_VERSION; }
"""


def with_torch(machine, release="13.0"):
    machine.install(*pair(release)).pretend_torch(release).driver("13.0", 89)
    (machine.site / "torch/utils").mkdir()
    (machine.site / "torch/utils/cpp_extension.py").write_text(CPP_EXTENSION)
    machine.variables["PATH"] += ":/usr/bin"
    return machine


def homes(machine):
    return sorted((machine.home / ".cache/cujitfix/homes/v1").glob("*"))


def test_cupy_13_with_nothing_but_a_driver(machine, wheelhouse):
    machine.install(*CUPY_13, *pair("12.9"), "pip").driver("12.9", 89)
    failed = machine.run("import cujitfix" + CUPY).stderr
    assert "Please specify `CUDA_PATH`" in failed and "`cujitfix fix`" in failed.partition("cujitfix explains")[2]
    assert codes(machine.doctor()) == ["header-not-found"]
    plan = machine.cli("fix", "--dry-run").stdout
    assert "nvidia-cuda-runtime-cu12==12.9.* (about 3 MB)" in plan and "MB are free" in plan
    assert machine.cli("fix", "--yes", "--wheels", wheelhouse(*HEADERS_12_9)).returncode == 0
    for way in WAYS:
        assert under(machine, way, CUPY) == [str(homes(machine)[0]), None]  # the variable was only for the import
    (note,) = findings_of(machine.doctor(), "header-not-found")
    assert note["facts"]["cured"] and len(homes(machine)) == 1
    assert "[already-loaded]" in machine.run("import cupy, cujitfix").stderr


def test_cupy_13_gets_its_own_headers_past_a_toolkit_of_the_other_major(machine):
    machine.install(*CUPY_13, *pair("12.9"), *HEADERS_12_9).driver("13.0", 89)
    other = machine.toolkit(*HEADERS_13_0, at="elsewhere")
    assert (
        "cuda_fp8"
        in machine.run(
            "import cujitfix" + CUPY,
            CUDA_PATH=other,
            CUJITFIX_DISABLE=1,
            LD_LIBRARY_PATH=machine.find("libnvrtc.so.12").parent,
        ).stderr
    )
    assert machine.value("import cujitfix" + CUPY, CUDA_PATH=other) == [str(homes(machine)[0]), str(other)]
    (warning,) = findings_of(machine.doctor(CUDA_PATH=other), "header-mismatch")
    assert (warning["severity"], warning["facts"]["variable"]) == ("warning", "CUDA_PATH")


@pytest.mark.parametrize("way", WAYS)
def test_numba_gets_libnvvm_from_wheels(machine, way):
    machine.install(*NUMBA, *HEADERS_12_9[:2])
    assert "libNVVM cannot be found" in machine.run(NUMBA_JOB).stderr
    assert under(machine, way, NUMBA_JOB) == ["12.9", None]


def test_numbas_libnvvm_suits_the_gpu_and_the_driver(machine):
    machine.install(*NUMBA, *pair("13.0"), *NVCC_13_0, *HEADERS_12_9[:2])
    whole_toolkit(machine, RUNTIME_12_4, "nvidia-cuda-nvcc-cu12==12.4.131", at="usr/local/cuda-12.4")
    for driver, gpu, release in (("13.0", 89, "13.0"), ("13.0", 70, "12.9"), ("12.6", 89, "12.4")):
        assert machine.driver(driver, gpu).value("import cujitfix" + NUMBA_JOB)[0] == release


def test_a_toolkit_or_a_variable_that_works_is_left_alone(machine):
    with_torch(machine).install(*NUMBA, *NVCC_13_0)
    root = whole_toolkit(machine, *NVCC_13_0, at="elsewhere")
    script = f"before = dict(os.environ)\n{TORCH_HOME}{NUMBA_JOB}assert os.environ == before; show(CUDA_HOME)"
    for variables in ({"CUDA_HOME": root}, {"CUDA_PATH": root}):
        assert (
            machine.value(script, **variables) == machine.value(f"import cujitfix\n{script}", **variables) == str(root)
        )
    whole_toolkit(machine, *NVCC_13_0)
    assert machine.value(f"import cujitfix\n{script}") == "/usr/local/cuda" and not homes(machine)


def test_nothing_is_done_for_a_package_that_is_not_imported(machine):
    with_torch(machine).install(*NUMBA, *NVCC_13_0)
    script = """
        before = dict(os.environ)
        import cujitfix, torch, numba
        assert os.environ == before and "cujitfix.resolver.supply.toolkits" not in sys.modules
        show([path for path in mapped() if "nvvm" in path])
    """
    assert machine.value(script) == [] and not homes(machine)


def test_nvcc_is_a_note_until_it_is_added(machine, wheelhouse):
    with_torch(machine).install("pip", HEADERS_13_0[0])
    report = machine.doctor()
    (note,) = findings_of(report, "offline-compiler")
    assert report["sound"] and not report["repair"] and "`cujitfix fix --add nvcc`" in note["fix"]
    failure = f"import cujitfix\n{TORCH_HOME}raise OSError('CUDA_HOME environment variable is not set.')"
    assert "`cujitfix fix --add nvcc`" in machine.run(failure).stderr
    assert machine.value("import cujitfix\n" + SHOW_HOME) is None  # half a toolkit would promise too much
    refused = machine.cli("home")
    assert (refused.returncode, refused.stdout) == (1, "") and "cujitfix fix --add nvcc" in refused.stderr

    assert machine.cli("fix", "--yes", "--add", "nvcc", "--wheels", wheelhouse(*NVCC_13_0)).returncode == 0
    home = machine.cli("home").stdout.strip()
    (machine.cwd / "k.cu").write_text("__global__ void k() {}")
    assert machine.execute(f"{home}/bin/nvcc", "-shared", "-Xcompiler", "-fPIC", "k.cu").returncode == 0
    for way in WAYS:
        assert under(machine, way, TORCH_HOME + "show([CUDA_HOME, os.environ.get('CUDA_HOME'), os.environ['PATH']])") == [
            home, None, machine.variables["PATH"],
        ]  # fmt: skip


def test_the_homes_nvcc_builds_a_library_with_cub_and_half_precision(machine):
    machine.install(*NVCC_13_0).driver("13.0", 89)
    machine.variables |= {"PATH": f"{machine.python.parent}:/usr/bin", "CUJITFIX_HOME": machine.folder / "my home"}
    before = sorted(machine.site.glob("nvidia/**/*"))
    (machine.cwd / "sum.cu").write_text(BLOCK_SUM)
    build = '"$(python -m cujitfix home)/bin/nvcc" -arch=sm_89 -shared -Xcompiler -fPIC sum.cu -o sum.so -lcuda -cudart shared'
    done = machine.execute("sh", "-c", build)
    assert done.returncode == 0, done.stderr
    load = (
        f"import ctypes; ctypes.CDLL({str(machine.find('libcudart.so.13'))!r}); show(ctypes.CDLL('./sum.so').version())"
    )
    assert machine.value(load) == 13000 and sorted(machine.site.glob("nvidia/**/*")) == before


def test_nvcc_never_gets_parts_of_another_minor(machine):
    with_torch(machine).install(*NVCC_13_0[1:], "nvidia-cuda-runtime==13.1.80")
    assert machine.value("import cujitfix\n" + SHOW_HOME) is None
    assert "nvidia-cuda-runtime==13.0.*" in machine.cli("fix", "--dry-run", "--add", "nvcc").stdout


def test_a_home_is_built_once_by_many_and_again_when_it_must(machine):
    with_torch(machine).install(*NVCC_13_0)
    command = [machine.python, "-m", "cujitfix", "home"]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE, **machine.popen_options()) for _ in range(6)]
    (first,) = {child.communicate()[0].strip() for child in children}
    assert [str(path) for path in homes(machine)] == [first]
    os.unlink(f"{first}/bin/ptxas")
    assert machine.cli("home").stdout.strip() == first and os.path.exists(f"{first}/bin/ptxas")
    ptxas = machine.site / "nvidia/cu13/bin/ptxas"
    shutil.copy(ptxas, ptxas.with_name("new"))
    ptxas.with_name("new").replace(ptxas)
    assert machine.cli("home").stdout.strip() != first


def test_a_user_without_a_home_folder_gets_a_home_too(machine):
    with_torch(machine).install(*NVCC_13_0)
    home = machine.value("import cujitfix\n" + SHOW_HOME, HOME="/proc/nobody")
    assert home.startswith(str(machine.folder / "tmp")) and os.path.exists(f"{home}/bin/nvcc")


def test_a_home_that_was_made_for_another_package_does_no_harm(machine):
    """A lasting variable reaches later imports and child processes, for which half a toolkit is worse than none."""
    with_torch(machine, "12.9").install(*NUMBA, *HEADERS_12_9[:2])
    machine.value("import cujitfix" + NUMBA_JOB)
    partial = dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), homes(machine)[0])
    assert machine.value("import cujitfix\n" + SHOW_HOME, **partial) is None
    whole_toolkit(machine, *NVCC_13_0)
    assert machine.value("import cujitfix\n" + SHOW_HOME, **partial) == "/usr/local/cuda"


def test_a_users_variable_that_cannot_work_is_reported_and_kept(machine):
    machine.install(*pair("13.0"), *NVCC_13_0).driver("13.0", 89)
    machine.pretend("flashinfer-python", "0.7.8", files={"flashinfer.py": ""})
    script = "import cujitfix, flashinfer; show([os.environ.get(name) for name in ('CUDA_HOME', 'CUDA_PATH')])"
    assert machine.value(script) == [str(homes(machine)[0])] * 2  # alike, since packages differ in which they read
    assert machine.value(script, warns=True, CUDA_HOME=machine.cwd) == [str(machine.cwd), None]
    (fault,) = findings_of(machine.doctor(CUDA_HOME=machine.cwd), "offline-compiler")
    assert fault["facts"]["variable"] == "CUDA_HOME" and "unset CUDA_HOME" in fault["fix"]


def test_a_missing_or_too_new_host_compiler_is_named(machine):
    with_torch(machine).install(*NVCC_13_0)
    assert not findings_of(machine.doctor(), "host-compiler")
    (missing,) = findings_of(machine.doctor(PATH=machine.python.parent), "host-compiler")
    assert "no g++" in missing["summary"]
    compiler = machine.python.with_name("g++")
    compiler.write_text("#!/bin/sh\necho 99\n")
    compiler.chmod(0o755)
    (too_new,) = findings_of(machine.doctor(), "host-compiler")
    assert "gcc up to 15, and g++ is 99" in too_new["summary"]


def test_nvcc_for_cuda_12_is_planned_from_conda_forge(machine):
    done = with_torch(machine, "12.9").cli("fix", "--dry-run", "--add", "nvcc")
    assert all(text in done.stdout for text in ("cuda-nvcc-impl", "cuda-version=12.9", "from conda-forge"))


@pytest.mark.extended
@pytest.mark.large
def test_nvcc_for_cuda_12_comes_from_conda_forge(machine):
    with_torch(machine, "12.9")
    network = {
        name: value for name, value in os.environ.items() if name.upper().endswith(("_PROXY", "_FILE", "_BUNDLE"))
    }
    conda = {"MAMBA_EXE": shutil.which("micromamba"), "MAMBA_ROOT_PREFIX": downloads.CACHE / "mamba", **network}
    done = machine.cli("fix", "--yes", "--add", "nvcc", **conda)
    assert done.returncode == 0, done.stdout + done.stderr
    (machine.cwd / "sum.cu").write_text(BLOCK_SUM)
    nvcc = machine.value("import cujitfix\n" + SHOW_HOME) + "/bin/nvcc"
    built = machine.execute(nvcc, "-arch=sm_70", "-shared", "-Xcompiler", "-fPIC", "sum.cu", "-o", "sum.so", "-lcuda")
    assert built.returncode == 0, built.stderr
    assert machine.value("import ctypes; show(ctypes.CDLL('./sum.so').version())") == 12090


def test_a_toolchain_gives_its_parts_or_the_command_that_gets_them(machine):
    machine.install(*pair("13.0"), *pair("12.9"), *NVCC_13_0)
    found = machine.value(
        """
        import cujitfix
        tc, old = cujitfix.ensure_toolchain(), cujitfix.ensure_toolchain(cuda=12)
        paths = [tc.locate(part) for part in ("ptxas", "nvvm", "libdevice", "cudadevrt", "headers")]
        assert all(map(os.path.exists, paths)) and tc.locate("nvcc") == tc.cuda_home() + "/bin/nvcc"
        assert isinstance(failure(tc.locate, "nonsense"), cujitfix.ArgumentError) and old.include_dirs == []
        errors = [failure(old.locate, "ptxas"), failure(old.cuda_home)]
        assert all(isinstance(error, cujitfix.ToolchainError) for error in errors)
        show([[path.rpartition("cu13/")[2] for path in paths + tc.include_dirs], str(errors[0])])
        """
    )
    assert found[0] == [
        "bin/ptxas",
        "lib/libnvvm.so.4",
        "nvvm/libdevice/libdevice.10.bc",
        "lib/libcudadevrt.a",
        "include",
        "include",
        "include/cccl",
    ]
    assert "`cujitfix fix --add ptxas --cuda 12.9`" in found[1]


def test_an_addition_that_is_no_part_is_refused(machine):
    for what, hint in (("openssl", "nvcc, g++, ptxas"), ("libcublas.so.7", "libcublas.so.12"), ("", "nvcc")):
        done = machine.cli("fix", "--yes", "--add", what)
        assert done.returncode == 1 and "cannot add" in done.stderr and hint in done.stderr


def triton_job(machine, arch):
    (machine.cwd / "job.py").write_text(
        "import triton, triton.language as tl\nfrom triton.backends.compiler import GPUTarget\n"
        "@triton.jit\ndef double(x):\n    tl.store(x, tl.load(x) * 2)\n"
        'source = triton.compiler.ASTSource(double, {"x": "*fp32"})\n'
        f'cubin = triton.compile(source, target=GPUTarget("cuda", {arch}, 32)).asm["cubin"]'
    )
    return "import job; show([job.cubin[1:4].decode(), os.environ.get('TRITON_PTXAS_PATH')])"


@pytest.mark.large
@pytest.mark.parametrize(("version", "knows_13"), [("3.4.0", False), ("3.5.0", True)])
def test_a_ptxas_that_is_too_new_for_triton_is_blamed_on_its_variable(machine, version, knows_13):
    script = triton_job(machine, 89)
    machine.install(f"triton=={version}", "setuptools", *NVCC_13_0).driver("13.0", 89)
    machine.variables["TRITON_PTXAS_PATH"] = str(machine.site / "nvidia/cu13/bin/ptxas")
    bare, told = machine.run(script), machine.run(f"import cujitfix\n{script}")
    blamed = [finding["facts"].get("variable") for finding in machine.doctor()["findings"]]
    assert (bare.returncode == 0) == (told.returncode == 0) == ("TRITON_PTXAS_PATH" not in blamed) == knows_13
    if not knows_13:
        assert "of a later major than it knows" in told.stderr
        (machine.cwd / "log").write_text(bare.stderr)
        explained = " ".join(machine.cli("explain", "log").stdout.split())
        assert "later CUDA major" in explained and "--add" not in explained
        del machine.variables["TRITON_PTXAS_PATH"]
        assert machine.value(f"import cujitfix\n{script}") == ["ELF", None]


@pytest.mark.large
def test_triton_gets_a_ptxas_that_knows_the_gpu(machine):
    script = triton_job(machine, 121)
    machine.install("triton==3.5.0", "setuptools").driver("13.0", 121)
    assert "'sm_121a' is not defined" in machine.run(script).stderr
    assert [item["requirement"] for item in machine.doctor()["repair"]] == ["nvidia-cuda-nvcc-cu12==12.9.*"]
    machine.install(HEADERS_12_9[1])
    for way in WAYS:
        assert under(machine, way, script) == ["ELF", str(machine.site / "nvidia/cuda_nvcc/bin/ptxas")]
    assert machine.value("import cujitfix, triton; show(os.environ.get('TRITON_PTXAS_PATH'))", MOCK_GPUS=89) is None


@pytest.mark.large
def test_triton_links_with_a_driver_that_has_no_unversioned_name(machine):
    from support.idle_driver import idle_driver

    merge(idle_driver(), folder := machine.folder / "driver")
    machine.install("triton==3.1.0", "setuptools").driver("12.8", 89, folder=folder).loader_cache(folder)
    machine.variables["PATH"] += ":/usr/bin"
    script = "from triton.backends.nvidia.driver import CudaUtils; show(bool(CudaUtils()))"
    assert "cannot find -lcuda" in machine.run(script).stderr
    assert under(machine, "import", script)


def test_a_toolkit_that_is_named_like_a_wheels_folder_is_left_alone(machine):
    root = whole_toolkit(with_torch(machine), *NVCC_13_0, at="envs/cu130")
    assert under(machine, "import", SHOW_HOME, CUDA_HOME=root) == str(root) and not homes(machine)


def test_an_nvcc_of_another_major_than_torchs_is_told_and_kept(machine):
    root = whole_toolkit(with_torch(machine, "12.9"), *NVCC_13_0, at="opt/cuda-13.0")
    assert under(machine, "import", SHOW_HOME, CUDA_HOME=root) == str(root)
    (note,) = findings_of(machine.doctor(CUDA_HOME=root), "offline-compiler")
    assert note["severity"] == "note" and "is for CUDA 12, and gets nvcc 13.0" in note["summary"]


def test_an_nvcc_on_path_that_pycuda_cannot_use_is_not_called_cured(machine):
    root = whole_toolkit(machine.pretend("pycuda", "2025.1").driver("13.0", 70), *NVCC_13_0, at="opt/cuda-13.0")
    report = machine.doctor(PATH=f"{root}/bin:{machine.variables['PATH']}")
    (fault,) = [finding for finding in report["findings"] if "does not know sm_70" in finding["summary"]]
    assert fault["severity"] == "error" and "found before any other" in fault["fix"]
