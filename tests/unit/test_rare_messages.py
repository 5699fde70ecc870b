"""Each pattern answers a message, and each composed message gets its answer."""

import pytest

import cujitfix
from cujitfix.logs.clues import CLUES
from cujitfix.logs.guessing import clues_in
from cujitfix.logs.matching import match
from cujitfix.logs.signatures import SIGNATURES
from support.explaining import CHOLESKY, found
from support.messages import COMPOSED, NEAR_MISSES, STATED, SUGGESTED

LOGS = [case["log"] for case in COMPOSED] + [CHOLESKY]
OF_ANOTHER_KIND = [
    "ValueError: SM90 attention requires equal head sizes",
    "ValueError: unsupported SM120 weight layout",
    "'gfx1100' is not a recognized processor for this target",
]
TWO_CUPYS = "UserWarning: multiple CuPy packages are installed in your environment: cupy-cuda11x, cupy-cuda12x"
NO_RUNTIME = "ImportError: libcudart.so.11.0: cannot open shared object file"


@pytest.mark.parametrize(("code", "log"), [(code, log) for code, logs in STATED.items() for log in logs])
def test_a_stated_cause(code, log):
    assert found(log)[:1] == [(code, True)]


@pytest.mark.parametrize(("code", "log"), [(code, log) for code, logs in SUGGESTED.items() for log in logs])
def test_a_suggested_cause(code, log):
    assert found(log)[:1] == [(code, False)]


@pytest.mark.parametrize("log", NEAR_MISSES)
def test_a_near_miss_is_never_certain(log):
    assert not any(certain for _, certain in found(log))


def test_every_signature_matches_a_message():
    matched = {item.signature for log in LOGS for item in match([log]).found}
    assert [signature for signature in SIGNATURES if signature not in matched] == []


def test_every_clue_is_the_first_to_fit_a_message():
    fitted = {next(clues_in(log), None) for log in LOGS}
    assert [clue for clue in CLUES if clue not in fitted] == []


@pytest.mark.parametrize("log", OF_ANOTHER_KIND)
def test_a_failure_of_another_kind(log):
    assert found(log) == []


def test_a_log_that_is_cut_off_after_a_name():
    assert found('k.cu(3): catastrophic error: cannot open source file "cuda/std/array') == [("header-not-found", True)]
    assert found("ImportError: libcublas.so.11") == found("OSError: libcuda.so.1") == [("library-not-found", False)]


def test_two_builds_of_cupy_explain_only_a_library_that_cupy_misses():
    def failing_in(package):
        return f'{TWO_CUPYS}\n  File "{package}/__init__.py", line 9, in <module>\n    import _core\n{NO_RUNTIME}'

    assert found(failing_in("cupy")) == [("duplicate-packages", False), ("library-not-found", False)]
    assert found(failing_in("vllm")) == [("library-not-found", True)]


def test_a_missing_header_of_ones_own_is_named_when_the_host_compiler_reports_it():
    (finding,) = cujitfix.explain("k.cu:2:10: fatal error: helpers.cuh: No such file or directory")
    assert (finding.code, finding.facts) == ("source-error", {"header": "helpers.cuh"})


def test_an_option_that_tritons_ptxas_refuses_has_one_cause():
    log = "PTXASError: Internal Triton PTX codegen error\nptxas fatal : Unknown option '-fast'"
    assert found(log) == [("invalid-option", False)]


def test_errors_in_cudas_headers_are_reported_beside_a_missing_one():
    missing = 'cuda_fp8.hpp(9): catastrophic error: cannot open source file "cuda/std/complex"'
    assert found(missing) == [("header-not-found", True)]
    both = found(f'cuda_fp8.hpp(7): error: expected a ";"\n{missing}')
    assert both == [("header-not-found", True), ("header-mismatch", False)]
