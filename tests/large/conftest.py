import pytest

from support import downloads
from support.sites import add

# What the packages under test import, apart from PyTorch and NVIDIA's wheels.
FOR_XLA = "scipy ml_dtypes opt_einsum absl-py astunparse flatbuffers gast google_pasta protobuf<8 requests termcolor wrapt grpcio keras h5py<3.15"
FOR_TORCH = "apache-tvm-ffi==0.1.12 ninja click einops nvidia-ml-py portalocker requests tabulate tqdm cloudpickle ml_dtypes psutil z3-solver<4.15.5 jaxtyping rich pyyaml hjson msgpack py-cpuinfo pydantic"


@pytest.fixture
def for_xla(machine):
    return add(machine, downloads.installed(downloads.NUMPY, *FOR_XLA.split()))


@pytest.fixture
def for_torch(machine):
    """With ninja and the system's compiler on PATH."""
    folder = downloads.installed(downloads.NUMPY, *FOR_TORCH.split())
    machine.python.with_name("ninja").symlink_to(folder / "bin/ninja")
    machine.variables["PATH"] += ":/usr/bin"
    return add(machine, folder)
