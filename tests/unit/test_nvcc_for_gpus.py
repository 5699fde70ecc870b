import pytest

from cujitfix.repair.build_tools import missed_in
from cujitfix.toolkit.nvcc_for_gpus import with_gpus


def listing(*names):
    return [word for name in names for word in ("-gencode", f"arch=compute_{name},code=sm_{name}")]


@pytest.mark.parametrize(
    ("given", "gpus", "kept"),
    [
        (listing(75, 80, 90, 120), [89], ["arch=compute_80,code=sm_89"]),
        (listing(75, 80, 90), [86, 120], ["arch=compute_80,code=sm_86", "arch=compute_90,code=sm_120"]),
        (listing(80, 90, "90a"), [90], ["arch=compute_90a,code=sm_90a"]),
        (listing(90, "100f", "100a"), [103], ["arch=compute_100f,code=sm_100f"]),
        (listing("90a", "100a"), [89], ["arch=compute_90a,code=sm_90a"]),
        (["--generate-code=arch=compute_52,code=[compute_52,sm_52]"], [61], ["arch=compute_52,code=sm_61"]),
        (["-gencode=arch=compute_80,code=lto_80"], [86], ["arch=compute_80,code=lto_80"]),
        (["-arch=all-major"], [86], ["arch=compute_86,code=sm_86"]),
        ([], [86], []),
    ],
)
def test_each_gpu_gets_the_nearest_code(given, gpus, kept):
    assert with_gpus(["-c", "a b.cu", *given, "-DX=1"], gpus) == [
        "-c",
        "a b.cu",
        "-DX=1",
        *(f"-gencode={each}" for each in kept),
    ]


@pytest.mark.parametrize(
    ("output", "parts"),
    [
        ("k.cu:1:10: fatal error: cublas_v2.h: No such file or directory", ["cublas"]),
        ("k.cu(1): fatal error C1083: Cannot open include file: 'curand.h': No such file", ["curand"]),
        ("/usr/bin/ld: cannot find -lcufft\n/usr/bin/ld: cannot find -lfoo", ["cufft"]),
        ('Target "x" links to:\n\n    CUDA::cublasLt\n\n  but the target was not found.', ["cublaslt"]),
        ("sh: 1: cmake: not found", ["cmake"]),
        ("k.cu:1:10: fatal error: mine.h: No such file or directory", []),
    ],
)
def test_what_a_build_has_missed(output, parts):
    assert list(missed_in(output)) == parts
