"""PyTorch."""

import os
from collections.abc import Iterator

from cujitfix.catalog import routes, usual
from cujitfix.catalog.parts import (
    NVRTC,
    PARTS,
    RUNTIME,
)
from cujitfix.catalog.reading import (
    binary_at,
    required_parts,
    with_pins,
)
from cujitfix.catalog.rows import (
    CPU,
    KNOWS_GPU,
    OTHER_GPU,
    PINNED,
    PLAIN_INCLUDE,
    Base,
    Build,
    Consumer,
    Job,
    Need,
    PairUse,
    Row,
)
from cujitfix.releases import Version
from cujitfix.settings import variable
from cujitfix.system.common import leading_version, names_in, read_text
from cujitfix.system.distributions import Distribution

_FIRST_WITHOUT_NVTX_LIBRARY = (12, 9)
_FROM_TURING = (75, 80, 86, 90, 100, 120)
_TO_HOPPER = (50, 60, 70, 75, 80, 86, 90)


def _read(torch: Consumer) -> Iterator[Consumer]:
    package = os.path.join(torch.distribution.editable_folder() or torch.distribution.site, "torch")
    lines = (line.partition("=") for line in read_text(package, "version.py").splitlines())
    assigned = {name.partition(":")[0].strip(): value.strip(" '\"") for name, _, value in lines}
    built_for = leading_version(assigned.get("cuda", "").encode())
    folder = os.path.join(package, "lib")
    if built_for is None:
        torch = torch._replace(folders=(folder,))
        for_other_gpu = any(assigned.get(name, "None") != "None" for name in ("hip", "xpu"))
        yield from [torch._replace(platform=OTHER_GPU if for_other_gpu else CPU)] if "cuda" in assigned else []
        return
    # Some builds carry an NVRTC under a hashed soname, which no preload reaches.
    self_contained = any(name.startswith("libnvrtc-") and "builtins" not in name for name in names_in(folder))
    binary = binary_at(os.path.join(folder, "libcaffe2_nvrtc.so"))
    torch = torch._replace(major=built_for.major, built_for=built_for.release, folders=(folder, *binary.folders))
    yield torch.with_pair(
        search=torch.pair.search if binary.folders_first else (routes.LIBRARY_PATH, *torch.pair.search),
        compiles=not self_contained,
        carries_renamed=(NVRTC,) if self_contained else (),
    )


def _libraries(need: Need, torch: Consumer) -> Iterator[Need]:
    required = required_parts(torch)
    nvtx = Version.parse(required.get("nvtx", "")) or torch.built_for
    if nvtx and nvtx >= _FIRST_WITHOUT_NVTX_LIBRARY:
        required.pop("nvtx", None)
    need = with_pins(need, torch, required)
    binary = binary_at(os.path.join(torch.folders[0], "libtorch_cuda.so"))
    # Its RPATH beats LD_LIBRARY_PATH, but only for what it is itself linked to.
    linked = [name for name in need.parts if binary.folders_first and set(PARTS[name].sonames()) & set(binary.needed)]
    # Newer builds first open what is in CUDA 12's wheel folders, though CUDA 13 has two of the same sonames.
    opens_wheels = "def _get_cuda_dep_paths" in read_text(os.path.dirname(torch.folders[0]), "__init__.py")
    first = tuple(torch.path("nvidia", name) for name in ("curand", "cusparse") if opens_wheels)
    yield need._replace(parts=tuple(linked), own=first, search=(routes.OWN, routes.own(torch.name), *routes.LOADER))
    yield need._replace(parts=tuple(name for name in need.parts if name not in linked))


def _extensions(need: Need, torch: Consumer) -> Iterator[Need]:
    package = os.path.dirname(torch.folders[0])
    if not os.path.exists(os.path.join(package, "utils", "cpp_extension.py")):
        return
    # With a list of its own, the user may be building PTX for a GPU that nvcc does not know.
    yield need._replace(rules=(PLAIN_INCLUDE,)) if os.environ.get("TORCH_CUDA_ARCH_LIST") else need
    if "def _compile_kernel" in read_text(package, "cuda", "__init__.py"):
        # A toolkit without nvcc would make other importers think that they can build CUDA code.
        yield need._replace(
            parts=(RUNTIME,),
            rules=(),
            decisive=(),
            feature="torch.cuda._compile_kernel",
            imported_by="torch.cuda._utils",
        )


def _index_for(tag: str) -> str:
    return f"{(variable('CUJITFIX_PYTORCH_INDEX') or 'https://download.pytorch.org/whl').rstrip('/')}/{tag}"


def _tag_of(found: Distribution) -> str:
    """The metadata of PyPI's builds lacks it."""
    first = read_text(found.site, found.name, "version.py").partition("__version__ = ")[2].partition("\n")[0]
    return first.strip("'\" \r").partition("+")[2]


def _version_for(companion: str, torch: Version) -> Version | None:
    """None where no rule holds."""
    if torch.major != 2:
        return None
    if companion == "torchaudio":  # from 2.11 on, it works with every later PyTorch
        version = Version(torch) if torch.release <= (2, 11) else None
    else:
        version = Version((0, torch.minor + 15, *torch[2:])) if torch.release <= (2, 14) else None
    return Version((*version[:2], version[2] + 1)) if version and torch.minor == 0 and torch[2:] else version


_SUPPRESSES_BOXES = """
import torch, torchvision
boxes = torch.tensor([[i // 2, 0, i // 2 + 0.5, 1] for i in range(8)], device="cuda")
scores = torch.tensor([i % 2 - i / 10 for i in range(8)], device="cuda")
expect(torchvision.ops.nms(boxes, scores, 0.5).tolist())
"""
_FILTERS_A_SIGNAL = """
import torch, torchaudio
signal, a, b = (torch.tensor(each, device="cuda") for each in ([1.0, 2, 2, 2], [1.0, -1], [1.0, 0]))
expect(torchaudio.functional.lfilter(signal, a, b, clamp=False).tolist())
"""
_BASE = Base(
    libraries=("libtorch", "libc10", "torch_", "torch.", "c10"),
    # As gcc and Visual C++ mangle its namespaces, and the C names of its stable interface.
    symbols=r"^_Z[A-Z]{0,5}(2at|3c10|5torch|6caffe2)|@(at|c10|torch|caffe2)@@|^(aoti_)?torch_",
    companions=("torchvision", "torchaudio"),
    jobs={"torchvision": _SUPPRESSES_BOXES, "torchaudio": _FILTERS_A_SIGNAL},
    version_for=_version_for,
    tag_of=_tag_of,
    index_for=_index_for,
)


def _build(cuda: tuple[int, int], x86: tuple[int, ...], arm: tuple[int, ...], first: int, last: int) -> Build:
    """`first` and `last` are minors of PyTorch 2. The figures are from its release notes and torch/cuda/__init__.py."""
    return Build(
        major=cuda[0],
        minor=cuda[1],
        install="torch",
        index_url=_index_for("cu{}{}".format(*cuda)),
        kernels={"x86_64": x86, "aarch64": arm},
        versions=((2, first), (2, last)),
    )


_JOB = Job(
    module="torch",
    imports="""
import torch
try:
    tell(kernels=torch.cuda.get_arch_list() or torch._C._cuda_getArchFlags().split())
except AttributeError:
    pass
""",
    rehearsal="torch.backends.cudnn.version()",
    rehearses="loads cuDNN",
    run="""
x = torch.arange(4.0, device="cuda")
x = x.view(4, 1) @ torch.ones(1, 1, device="cuda")
x = torch.nn.functional.conv1d(x.view(1, 1, 4), torch.ones(1, 1, 1, device="cuda"))
f = torch.cuda.jiterator._create_jit_fn("template <typename T> T f(T x) { return x * 2 + 1; }")
expect(f(x.view(4)).tolist())
""",
    folders=("PYTORCH_KERNEL_CACHE_PATH",),
)

ROWS = (
    Row(
        name="torch",
        title="PyTorch",
        distributions=("torch",),
        modules=("torch",),
        precedence=1,
        read=_read,
        pair=PairUse(
            compiles=True, search=(routes.OWN, routes.WHEEL, *routes.LOADER), installed_for=routes.ENVIRONMENT
        ),
        needs=(
            Need(before="torch", means=PINNED, search=routes.RUNPATH, read=_libraries),
            usual.nvcc(
                "torch.utils.cpp_extension",
                feature="building PyTorch extensions",
                rules=(KNOWS_GPU, PLAIN_INCLUDE),
                read=_extensions,
            ),
        ),
        job=_JOB,
        builds=(
            _build(cuda=(13, 0), x86=_FROM_TURING, arm=(80, 90, 100, 110, 120), first=9, last=14),
            _build(cuda=(12, 6), x86=_TO_HOPPER, arm=(80, 90), first=6, last=14),
            _build(cuda=(12, 8), x86=_FROM_TURING, arm=(90, 100, 120), first=7, last=11),
            _build(cuda=(11, 8), x86=_TO_HOPPER, arm=(), first=0, last=7),
        ),
        conda="pytorch-gpu",
        base=_BASE,
    ),
)
