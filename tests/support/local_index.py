"""A local index that is laid out as PyTorch's, beside one that stands for PyPI."""

import sys
from pathlib import Path

from support import small_builds as small

UV = Path(sys.executable).with_name("uv")
KERNELS = {"cpu": (), "cu126": (60, 80, 90), "cu128": (80, 90, 120), "cu130": (80, 90, 120)}
VISION = {"2.9.1": "0.24.1", "2.10.0": "0.25.0"}


def publish(folder, with_libraries=True):
    """Gives the variables that point installers and cujitfix at it."""
    for version, vision in VISION.items():
        for tag, kernels in KERNELS.items():
            small.torch(version, tag, kernels, with_libraries=with_libraries).publish(folder / "whl" / tag)
            if with_libraries:
                built = {"for_torch": version, "tag": tag, "with_cuda": tag != "cpu", "requires": [f"torch=={version}"]}
                small.extension("torchvision", f"{vision}+{tag}", **built).publish(folder / "whl" / tag)
                if tag == "cu128":
                    small.extension("torchvision", vision, **built).publish(folder / "pypi")
                    small.torch(version, tag, kernels, on_pypi=True).publish(folder / "pypi")
    for with_cuda in (False, True) if with_libraries else ():
        small.onnxruntime(with_cuda).publish(folder / "pypi")
    pypi = (folder / "pypi").as_uri()
    return {
        "CUJITFIX_PYTORCH_INDEX": (folder / "whl").as_uri(),
        "PIP_INDEX_URL": pypi,
        "UV_DEFAULT_INDEX": pypi,
        "PIP_CONFIG_FILE": "/dev/null",
    }
