import codecs
import json
import subprocess
import textwrap
import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cujitfix
from cujitfix.logs.causes import WORDINGS
from cujitfix.logs.cleaning import BLOCK
from cujitfix.logs.clues import CLUES
from cujitfix.logs.explanation import recognise
from cujitfix.logs.signatures import SIGNATURES
from support.explaining import CHOLESKY, DATA
from support.messages import COMPOSED

PROVOKED = [json.loads(line) for line in (DATA / "provoked.jsonl").read_text(encoding="utf-8").splitlines()]
CORPUS = COMPOSED + PROVOKED
CODES = """
    linker-older-than-code linker-too-old library-not-found builtins-not-found nvvm-not-found header-not-found
    header-mismatch arch-unsupported no-kernel-image ptx-too-new driver-too-old driver-stub driver-mismatch
    driver-jit-missing duplicate-packages already-loaded shared-memory mathdx-failed offline-compiler source-error
    invalid-option undefined-symbol duplicate-symbol library-mismatch host-compiler cpu-build wrong-build
    system-too-old build-failed
""".split()

LINKER = "ERROR 4 in nvvmAddNVVMContainerToProgram, may need newer version of nvJitLink library"
BUILTINS = "nvrtc: error: failed to open libnvrtc-builtins.so.13.0."
TRITON = "OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376. Reducing block sizes or `num_stages` may help."
MATHDX = "libmathdx cuSOLVER error: 3 on warp.cu:3272\nRuntimeError: Failed to compile tile_cholesky"
OLD_TORCH = "UserWarning: NVIDIA GeForce RTX 5090 with CUDA capability sm_120 is not compatible with the current PyTorch installation."
PROBE = "2025-05-01 10:00:00.000001: W dso_loader.cc:64] Could not load dynamic library 'libcudart.so.11.0'"
NOISE = """\
(Worker pid=7) INFO 05-01 10:00:00 [executor.py:1] step 34 loss=0.2803 on cuda:0, shared memory ok
[315/357] /usr/local/cuda/bin/nvcc -gencode arch=compute_80,code=sm_80 -c kernel.cu
ptxas info    : Used 222 registers, 34 bytes smem, 209 bytes cmem[0]
cache entry not found, could not load it
"""


def codes(subject):
    return [finding.code for finding in cujitfix.explain(subject)]


def is_right(case, findings):
    if case["code"] is None:
        return not any(finding.certain for finding in findings)
    return (
        bool(findings) and findings[0].code == case["code"] and (case.get("certain", True) or not findings[0].certain)
    )


@pytest.mark.parametrize("case", PROVOKED, ids=lambda case: case["code"] or "near-miss")
def test_provoked_logs(case):
    findings = cujitfix.explain(case["log"])
    assert is_right(case, findings), findings


def test_every_finding_is_put_into_words():
    findings = [finding for case in CORPUS for finding in cujitfix.explain(case["log"])]
    assert all(finding.summary and finding.fix and "[[" not in finding.summary for finding in findings)


def test_every_code_is_found_for_certain():
    logs = [case["log"] for case in CORPUS]
    assert {finding.code for log in logs for finding in recognise([log])[:1] if finding.certain} == set(CODES)


def test_every_signature_is_worded():
    assert {row.wording or row.code for row in SIGNATURES + CLUES if row.code != "shared-memory"} == set(WORDINGS)


def prefixed(prefix):
    return lambda log: "".join(f"{prefix}{line}\n" for line in log.splitlines())


def wrapped(log, width=80):
    lines = log.expandtabs(4).splitlines()
    return "\n".join(line[start : start + width] for line in lines for start in range(0, len(line) or 1, width))


def coloured(log):
    return "\n".join("\x1b[1;31m" + line.replace(": ", ":\x1b[0m ") + "\x1b[0m" for line in log.splitlines())


SOURCE_DUMP = """
#include <cuda_fp16.h>
// Fails with CUDA_ERROR_NO_BINARY_FOR_GPU on old cards.
  case cudaErrorInsufficientDriver:
    printf("CUDA driver is a stub library");
   12 |   if (status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
  File "check.py", line 3, in check
    explain_to_user(
        "libnvrtc.so.12: cannot open shared object file")
"""
DISGUISES = {
    "vllm": prefixed("(EngineCore_0 pid=7) ERROR 05-01 10:00:00 [core.py:1] "),
    "actions": prefixed("2025-05-01T10:00:00.0000001Z "),
    "torchrun": prefixed("[rank3]: "),
    "compose": prefixed("worker-1  | "),
    "docker-build": prefixed("#29 27.54 "),
    "journal": prefixed("May  1 10:00:00 host python[7]: "),
    "pytest": prefixed("E   "),
    "quoted": prefixed("> "),
    "colour": coloured,
    "colour-and-prefix": lambda log: prefixed("\x1b[36m(Worker pid=7)\x1b[0m ")(coloured(log)),
    "wrapped": wrapped,
    "wrapped-and-prefixed": lambda log: prefixed("[rank0]: ")(wrapped(log, 71)),
    "wrapped-at-words": lambda log: "\n".join(textwrap.fill(line, 120) for line in log.splitlines()),
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "cr": lambda log: log.replace("\n", "\r"),
    "utf-8-bom": lambda log: log.encode("utf-8-sig"),
    "powershell": lambda log: codecs.BOM_UTF16_LE + log.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda log: codecs.BOM_UTF16_BE + log.encode("utf-16-be"),
    "utf-16-appended": lambda log: b"started\r\n" + log.encode("utf-16-le"),
    "source-dump": lambda log: f"{SOURCE_DUMP}{'-' * 700}\n{log}\n{'-' * 700}{SOURCE_DUMP}",
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_disguises(disguise):
    cases = [*CORPUS, {"log": CHOLESKY, "code": "shared-memory"}]
    assert [case for case in cases if not is_right(case, cujitfix.explain(DISGUISES[disguise](case["log"])))] == []


@pytest.mark.parametrize("width", [7, 20, 33])
def test_facts_survive_any_wrapping(width):
    assert cujitfix.explain(prefixed("[rank0]: ")(wrapped(TRITON, width))) == cujitfix.explain(TRITON)


def test_log_inside_json():
    assert cujitfix.explain(json.dumps({"message": coloured(CHOLESKY)})) == cujitfix.explain(CHOLESKY)


def padding(size):
    return ("step done\n" * (size // 10 + 1))[-size:]


# Where a block ends, where the next one begins, and where each hands over to the other.
@pytest.mark.parametrize("edge", [0, 6 << 10, 8 << 10, 14 << 10])
def test_messages_across_two_blocks(edge):
    expected = cujitfix.explain(TRITON)
    harmless = f"{PROBE}\nCUDA error 345\nKeyError: 'x'\n"
    for cut in (30, 60, 86, len(PROBE) + 14):
        before, after = padding(BLOCK - edge - cut), padding(BLOCK // 8)
        assert cujitfix.explain(f"{before}{TRITON}\n{after}") == expected
        assert cujitfix.explain(f"{before}{harmless}{after}") == []


def test_pieces_of_any_size():
    assert recognise(iter(CHOLESKY)) == recognise([CHOLESKY])


@pytest.mark.parametrize(
    ("log", "facts"),
    [
        (
            CHOLESKY,
            {
                "needed_bytes": 1_299_600,
                "available_bytes": 101_376,
                "largest_square_tile": 159,
                "tile": [570, 570],
                "dtype": "float32",
                "arch": "sm_89",
            },
        ),
        (
            "RuntimeError: Failed to compile LTO 'potrf_570_570_1_89_256_1_1_5_x_x_1'. Estimated shared memory requirement is 2599200B, but the device-reported limit is 101376B, and a kernel's usable budget is lower still because Warp reserves static shared memory per block.",
            {
                "needed_bytes": 2_599_200,
                "available_bytes": 101_376,
                "largest_square_tile": 112,
                "tile": [570, 570],
                "dtype": "float32",
            },
        ),
        (
            "Warp UserWarning: Failed to configure dynamic shared memory for kernel 'factor' (forward) on cuda:0: requests 2599200 bytes, but only 100352 bytes are available at block_dim=256 (device limit 101376 bytes, minus 1024 bytes of static shared memory this kernel reserves).",
            {"needed_bytes": 2_599_200, "available_bytes": 100_352},
        ),
        (
            "RuntimeError: CUDA occupancy query failed for kernel 'factor' on device 'cuda:0': the forward kernel requests 2599200 bytes of dynamic shared memory, but only 100352 bytes are available at block_dim=256",
            {"needed_bytes": 2_599_200, "available_bytes": 100_352},
        ),
        (TRITON, {"needed_bytes": 131_072, "available_bytes": 101_376}),
        (
            "ptxas error   : Entry function 'Scan' uses too much shared data (0xc400 bytes, 0xc000 max)",
            {"needed_bytes": 50_176, "available_bytes": 49_152, "kernel": "Scan"},
        ),
    ],
    ids=["libmathdx", "warp-estimate", "warp-load", "warp-launch", "triton", "ptxas"],
)
def test_shared_memory_facts(log, facts):
    [finding] = cujitfix.explain(log)
    assert (finding.code, finding.certain, finding.facts) == ("shared-memory", True, facts)
    assert f"{facts['needed_bytes']:,}" in finding.summary
    assert f"{facts['available_bytes']:,}" in finding.summary


@pytest.mark.parametrize(
    "log",
    [
        MATHDX,
        "Warp CUDA error: Could not open libcuda.so.\n" + MATHDX,
        "RuntimeError: Failed to compile LTO 'potrf_8_8_1_89_256_1_1_5_x_x_1'. Estimated shared memory requirement is 512B, but the device-reported limit is 101376B.",
        CHOLESKY.replace("not fit into shared memory", "unsupported"),
    ],
    ids=["bare", "without-a-gpu", "hint-that-fits", "another-assertion"],
)
def test_shared_memory_is_not_blamed_for_other_mathdx_failures(log):
    assert codes(log) == ["mathdx-failed"]


@pytest.mark.parametrize(
    ("cause", "effect", "code"),
    [
        (BUILTINS, "NVRTCError: NVRTC_ERROR_COMPILATION (6)", "builtins-not-found"),
        (
            "nvrtc: error: invalid value for --gpu-architecture (-arch)",
            "NVRTC_ERROR_INVALID_OPTION",
            "arch-unsupported",
        ),
        ("CUDA_ERROR_STUB_LIBRARY", "cudaErrorInsufficientDriver", "driver-stub"),
        (
            'k.cu(1): catastrophic error: cannot open source file "cuda_fp16.h"',
            'k.cu(7): error: identifier "half" is undefined',
            "header-not-found",
        ),
    ],
)
def test_the_cause_replaces_its_effect(cause, effect, code):
    assert codes(f"{cause}\n{effect}") == codes(f"{effect}\n{cause}") == [code]


def test_separate_failures_are_all_named():
    refusal = "ptxas application ptx input, line 9; fatal : Unsupported .version 8.7; current version is '8.4'"
    log = f"cuLinkAddData failed\n{refusal}\n\nnvJitLinkAddData failed\n{refusal}"
    assert codes(log) == ["ptx-too-new", "linker-older-than-code"]


def test_guesses_are_marked_and_come_last():
    findings = cujitfix.explain(f"RuntimeError: Unable to load cuSPARSE. Is it installed?\n{TRITON}")
    assert [(found.code, found.certain) for found in findings] == [("shared-memory", True), ("linker-too-old", False)]


@pytest.mark.parametrize("warning", [OLD_TORCH, PROBE])
def test_warnings_that_are_only_nearby(warning):
    assert codes(f"{warning}\n{LINKER}") == ["linker-older-than-code"]
    assert codes(f"{warning}\nKeyError: 'weights'") == []
    assert codes(f"{warning}\n{warning}\nRuntimeError: CUDA out of memory.") == []


def test_a_warning_counts_alone_or_before_its_symptom():
    for log in (OLD_TORCH, f"{OLD_TORCH}\nRuntimeError: CUDA error: invalid argument"):
        [finding] = cujitfix.explain(log)
        assert (finding.code, finding.severity, finding.facts) == ("no-kernel-image", "warning", {"arch": "sm_120"})


@pytest.mark.parametrize("after", ["", ".", " in PATH", " on this system", "\nflags: -O3"])
def test_a_missing_program_ends_its_phrase(after):
    assert [(found.code, found.certain) for found in cujitfix.explain(f"Unable to find nvcc{after}")] == [
        ("offline-compiler", True)
    ]


def test_a_dll_may_lack_only_a_dependency():
    [finding] = cujitfix.explain('Error loading "C:\\torch\\lib\\cudnn64_9.dll" or one of its dependencies.')
    assert (finding.code, finding.facts) == ("library-not-found", {"file": "cudnn64_9.dll"})
    assert "or a library that it needs" in finding.summary


def test_an_optional_library_does_not_hide_a_compile_error():
    [first, *_] = cujitfix.explain('-- NCCL not found\nk.cu(7): error: identifier "x" is undefined')
    assert (first.code, first.certain) == ("source-error", True)


def test_a_stated_warning_outweighs_a_vague_symptom():
    assert codes(f"{OLD_TORCH}\nRuntimeError: JIT compilation failed. [Op:Launch]")[0] == "no-kernel-image"


def test_a_start_up_probe_is_only_a_guess():
    assert [(finding.code, finding.certain) for finding in cujitfix.explain(PROBE)] == [("library-not-found", False)]


@pytest.mark.parametrize(
    "log",
    [
        "Failed to open nvrtc cache directory",
        "Could not find nvrtcGetCUBIN",
        "HTTP error 803",
        "Unable to find nvcc flags",
        "Failed to run nvcc: exit status 1",
        "Failed to initialize cuBLAS library",
        "Could not load cudnn_frontend plan",
        "Could not load library libcudnn_cnn_train.so.8. Error: libcudnn_cnn_train.so.8: undefined symbol: _ZSt4cout",
        'The paging file is too small. Error loading "C:\\lib\\cudnn_cnn_infer64_8.dll" or one of its dependencies.',
        "DataLoader worker is killed by signal: Bus error. Workers are out of shared memory. device=cuda",
        "psycopg2.errors.OutOfMemory: out of shared memory",
        "The printer driver is out of date. Please update your driver.",
        "Check whether your NVIDIA driver is too old.",
        "This model requires adapters to be merged",
        "Missing nvcc flags were added",
    ],
)
def test_a_name_or_a_number_alone_is_not_enough(log):
    assert codes(log) == []


def test_chained_exceptions():
    outer, middle = RuntimeError("the model did not load"), ImportError("no backend")
    outer.__cause__, middle.__context__ = middle, OSError(BUILTINS)
    middle.__context__.__cause__ = outer  # a cycle
    assert codes(outer) == ["builtins-not-found"]
    assert codes(subprocess.CalledProcessError(1, ["render"], stderr=LINKER.encode())) == ["linker-older-than-code"]
    assert codes(KeyError("weights")) == []


def test_other_types_are_refused():
    with pytest.raises(cujitfix.CujitError, match="not int"):
        cujitfix.explain(222)


def stream(unit, blocks):
    piece = unit * (BLOCK // len(unit))
    yield from [piece] * blocks
    yield f"\n{LINKER}\n"


def seconds(unit, blocks):
    start = time.process_time()
    assert recognise(stream(unit, blocks))[0].code == "linker-older-than-code"
    return time.process_time() - start


@pytest.mark.parametrize(
    "unit",
    [NOISE, "cuda error 80 ", "a\n", "cannot open shared ", "): error\n", "fit into shared memory ", "[", "[]\n", " "],
    ids=["noise", "one-line", "tiny-lines", "needle", "needle-lines", "long-reach", "[", "brackets", "spaces"],
)
def test_time_is_linear(unit):
    # Quadratic growth would be 64 times.
    assert seconds(unit, 16) < 20 * seconds(unit, 2) + 0.5


@pytest.mark.parametrize("unit", [NOISE + PROBE + "\n", "cannot open shared "], ids=["lines", "one-line"])
def test_memory_is_bounded(unit):
    def peak(blocks):
        tracemalloc.start()
        try:
            seconds(unit, blocks)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(12) < peak(4) + 2 * BLOCK


def test_a_failure_in_the_middle_of_a_long_log():
    assert [found.code for found in recognise([*[NOISE * 900] * 4, f"{BUILTINS}\n", *[NOISE * 900] * 4])] == [
        "builtins-not-found"
    ]


def survives(subject):
    start = time.process_time()
    findings = cujitfix.explain(subject)
    assert time.process_time() - start < 2
    assert len({finding.code for finding in findings}) == len(findings)
    json.dumps([finding.facts for finding in findings])


@given(st.sampled_from([b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF32_BE]), st.binary(max_size=2000))
def test_arbitrary_bytes(mark, data):
    survives(mark + data)


FRAGMENTS = st.sampled_from(["0", "9" * 30, "0x", "\n", "\r", "\0", "\x1b[", "'", "[", "\\", "\ud800", "İ", "{x}", ","])
LOGS = st.sampled_from([case["log"] for case in CORPUS]) | st.sampled_from([CHOLESKY, TRITON])


@given(
    LOGS, st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), FRAGMENTS | st.text(max_size=5) | LOGS), max_size=6)
)
def test_mutated_logs(log, edits):
    for place, dropped, inserted in edits:
        cut = int(place * len(log))
        log = log[:cut] + inserted + log[cut + dropped :]
    survives(log)
