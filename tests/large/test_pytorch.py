"""The real PyTorch gets the libraries that it was installed for."""

import pytest

from support.cures import FIRST, fix, in_each_way
from support.downloads import pair
from support.machine import codes
from support.sites import add_libraries, add_torch, add_wheels

both_majors = pytest.mark.parametrize("major", [12, 13])

TORCH = """
import torch
assert torch.backends.cudnn.version() and torch.cuda.nccl.version()
"""
# Each of NVIDIA's libraries that is mapped, by its path from the wheels' folder.
LIBRARIES = """
libraries = {line.split(None, 5)[5].strip() for line in open("/proc/self/maps") if "/nvidia/" in line or "/cuda-" in line}
show(sorted(path.replace(sys.prefix, "").rpartition("site-packages/nvidia/")[2] for path in libraries))
"""
# What its first matrix product does.
CTRANSLATE2 = """
import ctranslate2, ctypes, glob
ctypes.CDLL(glob.glob(ctranslate2.__path__[0] + ".libs/libctranslate2*")[0]).cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))
"""
CUBLAS_12 = {"cublas/lib/libcublas.so.12", "cublas/lib/libcublasLt.so.12"}


@pytest.fixture
def torch(for_torch, major):
    return add_torch(for_torch, major).driver("13.0", 80)


def own(machine, job):
    """The libraries that the job maps, but for NVRTC, which cujitfix always loads and an older PyTorch only on need."""
    return {path for path in machine.value(job + LIBRARIES) if "libnvrtc" not in path}


@both_majors
def test_a_healthy_one_is_left_alone(torch):
    assert own(torch, FIRST + TORCH) == own(torch, TORCH + FIRST) == own(torch, TORCH)
    variables = TORCH + "show(sorted(name for name in os.environ if 'CUJITFIX' not in name and 'CUDA' in name))"
    assert in_each_way(torch, variables) == torch.value(variables)
    assert codes(torch.doctor()) == []


@both_majors
def test_beside_ctranslate2_it_maps_the_same_files_in_both_orders(torch, major):
    bare = own(torch, TORCH)
    add_wheels(add_libraries(torch, 12, "cublas"), "ctranslate2==4.9.5")
    assert "libcublas.so.12 is not found" in torch.run(CTRANSLATE2).stderr
    for job in (TORCH + CTRANSLATE2, CTRANSLATE2 + TORCH):
        assert own(torch, FIRST + job) == bare | CUBLAS_12


@pytest.mark.parametrize("major", [12])
def test_cuda_12_under_an_old_toolkit(torch):
    healthy = own(torch, TORCH)
    torch.on_loader_path(torch.toolkit(*pair("12.1")) / "lib64")
    assert "undefined symbol: __nvJitLinkComplete_12_4" in torch.run(TORCH).stderr
    assert own(torch, FIRST + TORCH) == healthy
    assert in_each_way(torch, TORCH + "show(torch.version.cuda)") == "12.4"


@pytest.mark.parametrize("major", [13])
def test_cuda_13_under_an_old_toolkits_libraries(torch):
    """Its own search path beats LD_LIBRARY_PATH, but that of cuDNN, which opens its parts at first use, does not."""
    add_libraries(torch, 12, into=torch.folder / "old")
    for folder in torch.folder.glob("old/nvidia/*/lib"):
        torch.on_loader_path(folder)
    job = (
        TORCH
        + "import ctypes; assert not ctypes.CDLL('libcudnn.so.9').cudnnCreateConvolutionDescriptor(ctypes.byref(ctypes.c_void_p()))"
    )
    assert "Cannot load symbol cudnnCreateConvolutionDescriptor" in torch.run(job).stderr
    assert not [path for path in own(torch, FIRST + job) if "/old/" in path]


@pytest.mark.parametrize("major", [13])
def test_cuda_13_beside_leftovers_with_its_sonames(torch):
    add_libraries(torch, 12, "cusparse", "curand", "nvjitlink")
    cusparse = (
        TORCH
        + "import ctypes; version = ctypes.c_int(); ctypes.CDLL('libcusparse.so.12').cusparseGetProperty(1, ctypes.byref(version)); show(version.value)"
    )
    assert torch.value(cusparse) == 3 and torch.value(FIRST + cusparse) == 6  # 12.3 is CUDA 12's, and 12.6 its own
    assert "cu13/lib/libcurand.so.10" in own(torch, FIRST + TORCH)


@pytest.mark.parametrize(
    ("major", "pinned", "leftover"),
    [
        (13, "nvidia-nccl-cu13==2.30.7", "nvidia-nccl-cu12==2.21.5"),
        (12, "nvidia-nccl-cu12==2.21.5", "nvidia-nccl-cu13==2.30.7"),
    ],
)
def test_the_other_majors_wheel_overwrote_its_nccl(torch, wheelhouse, major, pinned, leftover):
    job = (
        TORCH
        + "import ctypes; version = ctypes.c_int(); ctypes.CDLL('libnccl.so.2').ncclGetVersion(ctypes.byref(version)); show(version.value)"
    )
    healthy = torch.value(job)
    torch.find("libnccl.so.2").unlink()
    add_libraries(torch, 25 - major, "nccl")
    if major == 13:
        assert "undefined symbol: nccl" in torch.run(job).stderr
    else:  # it would fail on the GPU, if the driver is for CUDA 12
        assert torch.value(job) != healthy
    findings = str(torch.doctor()["findings"])
    assert pinned.partition("==")[0] in findings and leftover.partition("==")[0] in findings
    fix(torch, wheelhouse(pinned))
    assert torch.value(FIRST + job) == healthy
