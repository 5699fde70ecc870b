"""`cujitfix build` and `env`, with the real nvcc."""

import contextlib
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import downloads
from support.building import KERNEL, build, module, with_nvcc, write
from support.parts import NVCC_13_0, whole_toolkit
from support.small_builds import Package, extension, torch

PROGRAM = f"#include <cuda.h>\n#include <cudaProfiler.h>\n{KERNEL}int main(int n, char **) {{ return n > 9 && cuMemFree(0); }}"
SETUP = """
import os, subprocess, sysconfig, torch
from setuptools import Extension, setup
home = os.environ["CUDA_HOME"]
subprocess.run([home + "/bin/nvcc", "-c", "twice.cu", "-Xcompiler", "-fPIC", "-I" + sysconfig.get_path("include")], check=True)
open("built_for.py", "w").write(f"torch = {torch.version.__version__!r}")
twice = Extension("twice", [], extra_objects=["twice.o"], libraries=["cudart", "stdc++"], library_dirs=[home + "/lib64"])
setup(name="twice", version="1", ext_modules=[twice], py_modules=["built_for"])
"""
CMAKE = """cmake_minimum_required(VERSION 3.24)
project(p LANGUAGES CXX)
find_package(CUDAToolkit REQUIRED)
enable_language(CUDA)
add_executable(program k.cu)
target_link_libraries(program CUDA::cudart CUDA::cuda_driver CUDA::nvjpeg)
"""
UV = str(Path(sys.executable).with_name("uv"))


@pytest.fixture
def builder(machine):
    return write(with_nvcc(machine), {"k.cu": PROGRAM})


def shown(machine, *options, **variables):
    done = build(machine, *options, "--", "env", "-0", **variables)
    assert done.returncode == 0, done.stderr
    return dict(entry.split("=", 1) for entry in done.stdout.split("\0") if entry), done.stderr


@pytest.mark.parametrize("installer", [["python", "-m", "pip"], [UV, "pip"]], ids=["pip", "uv"])
def test_a_package_is_built_against_the_installed_pytorch_and_imports_unaided(builder, installer):
    torch("2.9.1", "cu130").install(builder.install("setuptools"))
    torch("2.12.0", "cu130", on_pypi=True).publish(index := builder.folder / "index")
    shutil.copy(downloads.wheel("setuptools"), index / "torch")
    manifest = '[build-system]\nrequires = ["setuptools", "torch"]\nbuild-backend = "setuptools.build_meta"\n'
    write(builder, {"p/setup.py": SETUP, "p/twice.cu": module("twice"), "p/pyproject.toml": manifest})
    command = [*installer, "install", "--no-index", "--find-links", index / "torch", "./p"]
    bare = builder.execute(*command, VIRTUAL_ENV=builder.prefix)
    assert bare.returncode and "CUDA_HOME" in bare.stdout + bare.stderr
    done = build(builder, "--", *command, VIRTUAL_ENV=builder.prefix)
    assert done.returncode == 0, done.stdout + done.stderr
    assert builder.value("import twice, built_for; show([twice.answer(), built_for.torch])") == [13000, "2.9.1+cu130"]


def test_a_build_that_needs_isolation_gets_it_with_the_same_pytorch(builder):
    torch("2.9.1", "cu130", on_pypi=True).install(builder.install("setuptools")).publish(
        index := builder.folder / "index"
    )
    torch("2.12.0", "cu130", on_pypi=True).publish(index)
    Package("helper", "1", {"helper.py": ""}).publish(index)
    shutil.copy(downloads.wheel("setuptools"), index / "torch")
    manifest = '[build-system]\nrequires = ["setuptools", "torch", "helper"]\nbuild-backend = "setuptools.build_meta"\n'
    write(
        builder, {"p/setup.py": f"import helper\n{SETUP}", "p/twice.cu": module("twice"), "p/pyproject.toml": manifest}
    )
    done = build(builder, "--", "python", "-m", "pip", "install", "-f", index / "torch", "-f", index / "helper", "./p")
    assert done.returncode == 0 and "with isolation" in done.stderr, done.stdout + done.stderr
    assert builder.value("import built_for; show(built_for.torch)") == "2.9.1+cu130"


def test_cmake_gets_the_library_that_it_missed_and_the_driver_without_one(builder, wheelhouse):
    write(builder, {"CMakeLists.txt": CMAKE})
    cmake = downloads.unpacked("cmake==3.31.*") / "cmake/data/bin/cmake"
    line = f"{cmake} -B out && {cmake} --build out"
    assert builder.execute("sh", "-c", line).returncode
    shutil.rmtree(builder.cwd / "out")
    done = build(builder, "--", "sh", "-c", line, PIP_FIND_LINKS=wheelhouse("nvidia-nvjpeg==13.0.1.86").as_uri())
    assert done.returncode == 0 and "The build lacked nvjpeg" in done.stderr, done.stdout + done.stderr
    assert "stubs" not in downloads.check("readelf", "-d", builder.cwd / "out/program")


def test_make_and_the_printed_variables(builder):
    write(builder, {"Makefile": "k: k.cu\n\tnvcc $(LDFLAGS) k.cu -o k -lcuda\n"})
    assert builder.execute("make").returncode
    twice = 'eval "$(python -m cujitfix env)"; a=$(env); eval "$(python -m cujitfix env)"; [ "$a" = "$(env)" ]'
    done = builder.execute("bash", "-c", f"{twice} && make", SHELL="/bin/bash")
    assert done.returncode == 0, done.stdout + done.stderr
    assert builder.cli("env", SHELL="/usr/bin/fish").stdout.startswith("set -gx ")
    assert builder.cli("env", SHELL="/usr/bin/pwsh").stdout.startswith("$env:")


def test_a_makefile_that_works_without_cujitfix_works_with_it(builder):
    rules = "LDFLAGS ?= -lm\nall: m\nm: m.c\n\t$(CC) m.c -o m $(LDFLAGS)\nclean:\n\tsleep 1; rm -f m\n"
    source = "#include <math.h>\nint main(int n, char **v) { char *class = (void *)v; return cos(n) + !class; }"
    write(builder, {"Makefile": rules, "m.c": source})
    for _ in range(2):
        done = build(builder, "--", "make", "clean", "all", CXX="c++")
        assert done.returncode == 0 and (builder.cwd / "m").exists(), done.stderr


def test_a_python_beside_the_users_nvcc_stays_behind_the_environments(builder):
    whole_toolkit(builder, *NVCC_13_0)
    (builder.sysroot / "usr/local/cuda/bin/python").symlink_to("/bin/false")
    for options in ([], ["--arch", "89"]):
        assert build(builder, *options, "--", "sh", "-c", "python -V && nvcc -V").returncode == 0


def test_an_environment_without_pip_gets_the_package_and_what_the_build_borrowed(builder, wheelhouse):
    other = with_nvcc(type(builder)(builder.folder / "other"))
    for path in other.site.glob("pip*"):
        path.unlink() if path.is_symlink() else shutil.rmtree(path)
    torch("2.9.1", "cu130").install(other)
    write(builder, {"p/setup.py": "import setuptools; setuptools.setup(name='p', install_requires=['setuptools'])"})
    wheels = wheelhouse("setuptools", "wheel", "packaging").as_uri()
    done = build(builder, "--python", other.python, "--", "pip", "install", "./p", PIP_FIND_LINKS=wheels)
    assert done.returncode == 0, done.stdout + done.stderr
    assert list(other.site.glob("p-*")) and (other.site / "setuptools").exists() and not list(builder.site.glob("p-*"))


def test_uv_gets_isolation_for_a_setuptools_that_is_too_old(builder, wheelhouse):
    torch("2.9.1", "cu130").install(builder.install("setuptools==70.3.0"))
    manifest = '[build-system]\nrequires = ["setuptools>=77"]\nbuild-backend = "setuptools.build_meta"\n'
    write(builder, {"p/pyproject.toml": f'{manifest}[project]\nname = "p"\nversion = "1"\nlicense = "MIT"\n'})
    command = [UV, "pip", "install", "--no-index", "--find-links", wheelhouse("setuptools"), "./p"]
    done = build(builder, "--", *command, VIRTUAL_ENV=builder.prefix)
    assert done.returncode == 0 and "with isolation" in done.stderr, done.stderr


def test_env_fetches_nothing(machine):
    done = machine.cli("env", CUJITFIX_DRIVER="13.0")
    assert (done.returncode, done.stdout) == (1, "") and "cujitfix fix --add nvcc" in done.stderr
    done = machine.cli("build", "--", "true", CUJITFIX_DRIVER="13.0")
    assert done.returncode == 1 and "nvidia-cuda-nvcc==13.0.*" in done.stderr and "Nothing was fetched" in done.stderr


def test_a_library_that_the_user_declines_ends_the_build(builder):
    done = write(builder, {"k.cu": "#include <cublas_v2.h>"}).cli("build", "--", "nvcc", "-c", "k.cu")
    assert done.returncode == 1 and "nvidia-cublas==13.*" in done.stderr
    assert done.stderr.endswith("Pass --yes to go ahead.\n")


def test_arch_narrows_a_packages_own_list_and_keeps_the_wheel_out_of_caches(builder):
    listed = [word for arch in (75, 90) for word in ("-gencode", f"arch=compute_{arch},code=sm_{arch}")]
    done = build(builder, "--arch", "native", "--", "nvcc", *listed, "--keep", "-c", "k.cu")
    assert done.returncode == 0 and [path.read_bytes()[49] for path in builder.cwd.glob("k*.cubin")] == [89], (
        done.stderr
    )
    narrowed, _ = shown(builder, "--arch", "8.6,sm_90")
    assert (narrowed["TORCH_CUDA_ARCH_LIST"], narrowed["PIP_NO_CACHE_DIR"], narrowed["UV_NO_CACHE"]) == (
        "8.6;9.0",
        "1",
        "1",
    )
    assert narrowed["NVCC_PREPEND_FLAGS"] == f"--split-compile={narrowed['MAX_JOBS']}"
    usual, said = shown(builder, MAX_JOBS="7")
    assert "NVCC_PREPEND_FLAGS" not in usual
    assert "PIP_NO_CACHE_DIR" not in usual and said.count("--arch native") == 1 and usual["MAKEFLAGS"] == "-j7"
    assert builder.cli("build", "--arch", "fast", "--", "true").returncode == 2


def test_a_users_toolkit_is_kept_if_it_fits(builder):
    whole_toolkit(builder, *NVCC_13_0)
    torch("2.9.1", "cu130").install(builder)
    assert shown(builder)[0]["CUDA_HOME"] == "/usr/local/cuda"
    other = builder.folder / "cuda-12/bin"
    other.mkdir(parents=True)
    shutil.copy(next(downloads.unpacked(downloads.HEADERS_12_9[1]).rglob("ptxas")), other / "nvcc")
    variables, said = shown(builder, CUDA_HOME=other.parent)
    assert (
        variables["CUDA_HOME"] != str(other.parent) and "it is CUDA 12.9, and torch 2.9.1+cu130 is for CUDA 13" in said
    )


def test_a_compiler_that_nvcc_refuses_is_passed_over(builder):
    (builder.python.parent / "g++").write_text('#!/bin/sh\n[ "$1" = -dumpversion ] && echo 99\n')
    (builder.python.parent / "g++").chmod(0o755)
    (builder.python.parent / "gcc").symlink_to("g++")
    done = build(builder, "--", "nvcc", "-c", "k.cu")
    assert done.returncode == 0 and "is gcc 99, and nvcc 13.0 accepts up to 15" in done.stderr, done.stderr


def test_a_newer_glibc_clashes_with_cudas_headers_but_not_with_ours(builder):
    """With the one declaration that glibc 2.42 added. The large tests have Debian's real headers."""
    header = next(Path("/usr/include").glob("**/bits/mathcalls.h"))
    newer = builder.sysroot / header.relative_to("/")
    newer.parent.mkdir(parents=True)
    newer.write_text(header.read_text() + "__MATHCALL (rsqrt,, (_Mdouble_ __x));\n")
    whole_toolkit(write(builder, {"k.cu": KERNEL}), *NVCC_13_0)
    bare = builder.execute("/usr/local/cuda/bin/nvcc", "-c", "k.cu")
    assert "rsqrt" in bare.stderr and "newer glibc" in builder.cli("explain", input=bare.stderr).stdout
    done = build(builder, "--", "sh", "-c", "nvcc -c k.cu && nvcc -isystem $CUDA_HOME/include -c k.cu")
    assert done.returncode == 0 and "newer glibc" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 3", 3, "MAX_JOBS"),
        ("echo 'nvcc: command not found' >&2; exit 127", 127, "[offline-compiler]"),
        ("kill -9 $$", 137, ""),
    ],
)
def test_a_failure_keeps_its_status_and_is_explained(builder, line, status, said):
    done = build(builder, "--", "sh", "-c", line)
    assert done.returncode == status and said in done.stderr and "put `cujitfix build" not in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_output_comes_at_once_and_a_signal_leaves_no_process(builder, number):
    line = "(trap '' INT TERM; setsid sleep 300 & echo $!); sleep 300"
    options = builder.popen_options(lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with subprocess.Popen(
        [builder.python, "-m", "cujitfix", "build", "--", "sh", "-c", line], stdout=subprocess.PIPE, **options
    ) as running:
        orphan = int(running.stdout.readline())
        running.send_signal(number)
        assert running.wait(20) == 128 + number
    time.sleep(0.2)
    with contextlib.suppress(FileNotFoundError):
        assert Path(f"/proc/{orphan}/stat").read_text().rpartition(")")[2].split()[0] == "Z"


def test_the_printed_rebuild_cures_a_misfit(builder):
    torch("2.9.1", "cu130").install(builder.install("setuptools"))
    extension("twice", "1", "2.8.0").install(builder)
    write(builder, {"twice-1/setup.py": SETUP, "twice-1/twice.cu": module("twice")})
    shutil.make_archive(builder.folder / "sources/twice-1", "gztar", builder.cwd, "twice-1")
    line = builder.doctor()["next"][0]["command"]
    done = builder.execute("bash", "-c", f"python -m {line}", PIP_FIND_LINKS=builder.folder / "sources")
    assert done.returncode == 0 and builder.value("import twice; show(twice.answer())") == 13000, done.stderr


def test_the_printed_rebuild_of_a_checkout_asks_no_index(builder):
    torch("2.9.1", "cu130").install(builder.install("setuptools"))
    twice = extension("twice", "1", "2.8.0").install(builder)
    write(builder, {"checkout/setup.py": SETUP, "checkout/twice.cu": module("twice")})
    origin = f'{{"url": "{(builder.cwd / "checkout").as_uri()}", "dir_info": {{}}}}'
    (builder.site / twice.metadata / "direct_url.json").write_text(origin)
    done = builder.execute("bash", "-c", f"python -m {builder.doctor()['next'][0]['command']}", PIP_NO_INDEX="1")
    assert done.returncode == 0 and builder.value("import twice; show(twice.answer())") == 13000, done.stderr
