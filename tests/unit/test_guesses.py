"""Failures in words that no signature knows, and the same words where nothing of the kind failed."""

import time

import pytest

import cujitfix
from cujitfix.logs.explanation import recognise
from support.explaining import found

UNKNOWN_WORDINGS = [
    ("library-not-found", "SetupError: we were unable to discover the cuBLAS runtime library on this host"),
    ("nvvm-not-found", "RuntimeError: libdevice directory does not exist"),
    ("header-not-found", "OSError: the CUDA include folder could not be detected"),
    ("offline-compiler", "RuntimeError: this backend needs nvcc 12.9 or newer"),
    ("driver-too-old", "fatal: NVIDIA driver 470.82 is below the minimum for this release"),
    ("arch-unsupported", "error: compute capability 12.1 is unknown to this NVRTC"),
    ("no-kernel-image", "error: the extension was built for sm_80, but the GPU is sm_120"),
    ("shared-memory", "ValueError: tile of 256 overflows shared memory"),
    ("linker-too-old", "ImportError: nvJitLink is outdated"),
]
DRIVER = "NVIDIA driver 470.82 is below the minimum for this release"
WARP_WITHOUT_A_DRIVER = """\
Warp CUDA error: Could not open libcuda.so.
Warp CUDA error: Function cuDriverGetVersion_f: a suitable driver entry point was not found
Warp CUDA error 36: API call is not supported in the installed CUDA driver (in function cuda_init)
"""


@pytest.mark.parametrize(("code", "log"), UNKNOWN_WORDINGS)
def test_an_unknown_wording_is_a_guess(code, log):
    assert recognise([log], guessing=False) == []
    assert found(log) == [(code, False)]


def test_a_known_failure_leaves_no_room_for_guesses():
    assert found(f"error: {DRIVER}\nnvrtc: error: failed to open libnvrtc-builtins.so.13.0.") == [
        ("builtins-not-found", True)
    ]


def test_a_guess_comes_before_a_bare_failure_to_compile():
    log = "NVRTC_ERROR_COMPILATION\nOSError: the CUDA include folder could not be detected"
    assert found(log) == [("header-not-found", False), ("source-error", False)]


def test_a_faint_symptom_counts_only_alone():
    symptom = "CUDA error: named symbol not found"
    assert found(symptom) == [("no-kernel-image", False)]
    assert found(f"W0101 10:00:00.1 asm.cc:1] ptxas does not support CC 8.9\n{symptom}") == [
        ("offline-compiler", False)
    ]


def test_a_notice_is_dropped_before_an_unrelated_exception_but_not_within_it():
    assert found(DRIVER) == found(f"RuntimeError: no operator fits:\n  {DRIVER}") == [("driver-too-old", False)]
    assert found(f"{DRIVER}\nKeyError: 'weights'") == found(f"{WARP_WITHOUT_A_DRIVER}KeyError: 'weights'") == []


@pytest.mark.parametrize("end", ["Training finished", "Killed", "InvalidArgumentError: Incompatible shapes"])
@pytest.mark.parametrize(
    "notice",
    [
        "I0501 10:00:00.1 stub.cc:32] Could not find cuda drivers on your machine, GPU will not be used.",
        "W0501 10:00:00.1 nvptx.cc:742] The NVIDIA driver's CUDA version is 12.2 which is older than the ptxas CUDA version",
        "E0501 10:00:00.1 select.py:1] Exception out of resource: shared memory, Required: 131072, Hardware limit: 101376. Ignoring this choice.",
    ],
    ids=["tensorflow", "xla", "inductor"],
)
def test_a_notice_that_the_program_got_past(notice, end):
    assert [finding.severity for finding in cujitfix.explain(notice)] == ["warning"]
    assert found(f"{notice}\n{end}") == []


def test_a_child_process_gives_its_reason_before_the_exception():
    assert found(f"{DRIVER}\nsubprocess.CalledProcessError: Command 'build' returned 1.") == [("driver-too-old", False)]


@pytest.mark.parametrize(
    "log",
    [
        "RuntimeError: out of memory on cuda:0. If nvcc is missing, install it.",
        "FileNotFoundError: /opt/nvcc/cudnn/weights.bin does not exist",
        "numba.cuda.nvvm.ConfigError: the setting is missing",
        'raise RuntimeError("the CUDA include folder could not be detected")',
        "NotImplementedError: multi-GPU callbacks are not yet supported",
        "ValueError: the database driver is too old",
        "Using device cuda\nValueError: Model architecture is not supported: mamba",
        "RuntimeError: Could not load checkpoint onto cuda: size mismatch for fc.weight",
        "RuntimeError: cuDNN: no suitable algorithm found",
        "TypeError: launch() missing 1 required positional argument: 'nvcc'",
        "RuntimeError: unable to open shared memory object </torch_1> in read-write mode: Too many open files",
        "CUDA error: out of memory\nbind failed with error 98",
        "nvcc: NVIDIA (R) Cuda compiler driver\nDriver Version: 550.54 CUDA Version: 12.4",
    ],
)
def test_mentions_are_no_clue(log):
    assert found(log) == []


@pytest.mark.parametrize(
    ("numbers", "facts"),
    [
        ("135168 bytes of shared memory, but cuda:0 has 101376", {"needed_bytes": 135_168, "available_bytes": 101_376}),
        ("135168 bytes of shared memory, but cuda:0 has 70000", {}),  # no GPU's limit, so the roles are not known
    ],
)
def test_shared_memory_sizes_are_read_only_when_they_are_plain(numbers, facts):
    [finding] = cujitfix.explain(f"ValueError: this layer requires {numbers}")
    assert (finding.code, finding.facts) == ("shared-memory", facts)


@pytest.mark.parametrize(
    "unit", ["x", "a.", "1.", "a/", "/", "cuda driver nvcc sm_80 ", "nvcc 1.1.1.1.1.1.1.1.1 (a) (a) "]
)
def test_guessing_is_quick_on_long_lines(unit):
    start = time.process_time()
    assert found(f"{unit * (600 // len(unit))} cuda\n" * 400) == []
    assert time.process_time() - start < 4
