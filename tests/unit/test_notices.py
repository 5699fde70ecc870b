"""A failure keeps its explanation between the notices that working installs print and a launcher's last words."""

import pytest

import cujitfix
from support.explaining import found

ROUTINE = {
    "tensorflow": "W0501 10:00:00.1 dso_loader.cc:64] Could not load dynamic library 'libcudart.so.11.0'",
    "xla": "W0501 10:00:00.1 nvptx.cc:742] The driver's CUDA version is 12.2 which is older than the ptxas CUDA version",
    "cupy-path": "UserWarning: CUDA path could not be detected.",
    "two-cupys": "UserWarning:\n\n  multiple CuPy packages are installed\n  in your environment:\n\n  cupy, cupy-cuda12x",
    "vllm": "ERROR 05-01 10:00:00 [fa.py:57] Cannot use FA version 2: only supported on compute capability >= 8",
}
LAST_WORDS = {
    "torchrun": "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\ntrain.py FAILED",
    "vllm": "RuntimeError: Engine core initialization failed. See root cause above.",
    "pycharm": "\nProcess finished with exit code 1",
}
# The answers that are easiest to push aside: a guess, a faint symptom, an unmarked notice and a warning.
WEAK = [
    ("linker-too-old", "RuntimeError: Unable to load cuSPARSE."),
    ("no-kernel-image", "CUDA error: device kernel image is invalid"),
    ("header-not-found", "Failed to locate the CUDA headers"),
    ("no-kernel-image", "UserWarning: CUDA capability sm_120 is not compatible with the current PyTorch installation."),
]


@pytest.mark.parametrize("notice", ROUTINE)
@pytest.mark.parametrize(("code", "log"), WEAK)
def test_a_routine_notice_gives_way(notice, code, log):
    assert found(ROUTINE[notice])
    assert [finding.code for finding in cujitfix.explain(f"{ROUTINE[notice]}\n{log}")] == [code]


@pytest.mark.parametrize("ending", LAST_WORDS)
@pytest.mark.parametrize(("code", "log"), WEAK)
def test_a_launcher_adds_nothing(ending, code, log):
    assert [finding.code for finding in cujitfix.explain(f"{log}\n{LAST_WORDS[ending]}")] == [code]


@pytest.mark.parametrize("notice", [*ROUTINE.values(), WEAK[-1][1]], ids=[*ROUTINE, "torch"])
@pytest.mark.parametrize(
    "failure",
    [
        "cupy.cuda.memory.OutOfMemoryError: 1,024 bytes more",
        "CUDA error: an illegal memory access was encountered",
        f"KeyError: 'weights'\n{LAST_WORDS['torchrun']}",
    ],
    ids=["memory", "address", "worker"],
)
def test_no_warning_is_blamed_by_a_program_that_got_further(notice, failure):
    assert found(f"{notice}\n{failure}") == []


def test_a_routine_notice_before_its_symptom_is_a_guess():
    assert found(ROUTINE["two-cupys"]) == [("duplicate-packages", True)]
    assert found(f"{ROUTINE['two-cupys']}\ncupy.CompileError: unknown") == [("duplicate-packages", False)]
    assert found(f"{ROUTINE['two-cupys']}\nImportError: no cupy._core") == [("duplicate-packages", True)]


def test_two_builds_are_not_blamed_for_an_import_that_fails_for_a_stated_reason():
    failure = "ImportError: Failed to import CuPy.\nImportError: libcuda.so.1: cannot open shared object file"
    assert found(f"{ROUTINE['two-cupys']}\n{failure}") == [("library-not-found", True)]


def test_a_crash_is_put_down_to_the_last_words_before_it_but_not_to_a_warning():
    crash, notice = "Segmentation fault (core dumped)", "Failed to locate the CUDA headers"
    assert found(f"{notice}\n{crash}") == [("header-not-found", False)]
    assert found("\n".join([notice, *(f"step {number}" for number in range(5)), crash])) == []
    assert found(f"{ROUTINE['tensorflow']}\n{crash}") == found(f"{WEAK[-1][1]}\n{crash}") == []
