"""A finding names the file or program that is wanted, so that its advice can be a command."""

import subprocess
import sys

import pytest

import cujitfix
from support.explaining import CHOLESKY
from support.messages import STATED


def first(log):
    finding = cujitfix.explain(log)[0]
    return finding.code, finding.facts


@pytest.mark.parametrize(
    "file",
    """libcublas.so.12 libcublasLt.so.13 libcudnn_ops.so.9 libcudart.so.11.0 libnccl.so.2 libcusparseLt.so.0
    libnvshmem_host.so.3 libcufile.so.0 cublas64_12.dll cublasLt64_12.dll cudnn_ops64_9.dll cudart64_110.dll
    nvJitLink_120_0.dll cupti64_2025.1.1.dll""".split(),
)
def test_a_missing_library_is_named(file):
    wordings = [
        "ImportError: {}: cannot open shared object file: No such file or directory",
        "RuntimeError: Library {} is not found or cannot be loaded",
        "Could not locate {}. Please make sure it is in your library path!",
        "W0501 10:00:00.1 dso_loader.cc:1] Could not load dynamic library '{}'",
        "Failed to load library libonnxruntime_providers_cuda.so with error: {}: cannot open shared object file",
        'Error loading "onnxruntime_providers_cuda.dll" which depends on "{}" which is missing.',
        "FileNotFoundError: Could not find module '{}' (or one of its dependencies).",
        'DynamicLibNotFoundError: Failure finding "{}"',
        "error: {} is unavailable",
    ]
    for wording in wordings:
        assert first(wording.format(file)) == ("library-not-found", {"file": file}), wording


def test_of_cudnns_list_the_first_file_is_named():
    log = "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9}\nInvalid handle. Cannot load symbol cudnnCreate"
    assert first(log) == ("library-not-found", {"file": "libcudnn_ops.so.9.1.0"})


@pytest.mark.parametrize("symbol", ["cublasLtBlur", "_ZN5cudnn4blurEv"])
def test_the_real_loader_names_the_library_of_the_wrong_version(tmp_path, symbol):
    def build(name, source, *options):
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", name, *options]
        subprocess.run(command, input=source, text=True, cwd=tmp_path, check=True)

    versioned = ["-Wl,-soname,libcublasLt.so.12,--default-symver"]
    build("libcublasLt.so.12", f"void {symbol}() {{}}", *versioned)
    build("user.so", f"void {symbol}(); void run() {{ {symbol}(); }}", "libcublasLt.so.12", "-Wl,-rpath,$ORIGIN")
    build("libcublasLt.so.12", "void older() {}", *versioned)
    load = [sys.executable, "-c", "import ctypes; ctypes.CDLL('./user.so')"]
    log = subprocess.run(load, cwd=tmp_path, capture_output=True).stderr
    assert first(log) == ("library-mismatch", {"file": "libcublasLt.so.12"})


def test_a_library_of_the_wrong_version_is_named_without_its_file_too():
    names = [facts.get("file") or facts["library"] for _, facts in map(first, STATED["library-mismatch"])]
    assert names == [*["cudnn"] * 3, "cublas", "libcublasLt.so.12", *["libcudart.so.12"] * 2, "nccl"]


@pytest.mark.parametrize(
    ("program", "log"),
    [
        ("nvcc", "OSError: CUDA_HOME environment variable is not set."),
        ("nvcc", "RuntimeError: Could not find NVCC"),
        ("nvcc", "nvcc fatal : Unsupported gpu architecture 'compute_120'"),
        ("nvcc", "error: the CUDA toolkit is not installed"),
        ("ptxas", "RuntimeError: Cannot find ptxas"),
        ("ptxas", "ptxas fatal : Value 'sm_121a' is not defined for option 'gpu-name'"),
        ("ptxas", "UNAVAILABLE: No PTX compilation provider is available."),
        ("ptxas", "RuntimeError: this backend needs ptxas 12.9 or newer"),
        (None, "RuntimeError: cannot find nvdisasm"),
    ],
)
def test_the_program_is_named(program, log):
    code, facts = first(log)
    assert (code, facts.get("program")) == ("offline-compiler", program)


def test_what_the_host_lacks_is_named():
    lacks = [first(log)[1]["missing"] for log in STATED["host-compiler"]]
    assert lacks == ["python-headers"] * 3 + ["compiler"] * 7 + ["too-new"] * 2


def test_the_real_gcc_without_pythons_headers():
    done = subprocess.run(["gcc", "-E", "-"], input=b"#include <Python.h>", capture_output=True)
    assert first(done.stderr) == ("host-compiler", {"missing": "python-headers"})


def test_only_a_cholesky_is_told_of_the_blocked_factorisation():
    log = CHOLESKY
    estimate = "Error: LTO 'potrf_570_570_1_89_256_1_1_5_x'. Estimated shared memory requirement is 2599200B, but the limit is 101376B"
    assert all("blocked factorisation" in cujitfix.explain(text)[0].fix for text in (log, estimate))
    assert "blocked factorisation" not in cujitfix.explain(log.replace("potrf", "getrf"))[0].fix
