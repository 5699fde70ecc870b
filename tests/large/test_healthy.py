"""`doctor` raises no alarm on real environments that are as their makers meant them."""

import pytest

from support import downloads
from support.sites import add, add_libraries, add_torch, add_wheels

VLLM = "vllm==0.36.0"
JAX = [f"{name}==0.10.2" for name in ("jax", "jaxlib", "jax-cuda13-plugin", "jax-cuda13-pjrt")]
FOR_JAX = [downloads.NUMPY, "scipy", "ml_dtypes", "opt_einsum", "nvidia-cuda-nvcc==13.0.88"]
ENVIRONMENTS = {
    "PyTorch for CUDA 12": lambda machine: add_wheels(
        add_torch(machine, 12), "torchvision==0.20.1", "torchaudio==2.5.1", "setuptools", "pillow", downloads.NUMPY
    ),
    "PyTorch for CUDA 13": lambda machine: add_wheels(
        add_torch(machine, 13), "torchvision==0.29.1", "torchaudio==2.11.0", "pillow", downloads.NUMPY
    ),
    "JAX": lambda machine: add(add_libraries(add_wheels(machine, *JAX), 13), downloads.installed(*FOR_JAX)),
    "ONNX Runtime": lambda machine: add_wheels(add_torch(machine, 13), "onnxruntime-gpu==1.32.0", downloads.NUMPY),
    "vLLM": lambda machine: add(machine, downloads.installed(VLLM)),
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_no_error_and_no_warning(machine, name):
    machine.seconds = 1200
    ENVIRONMENTS[name](machine).variables |= {"CUJITFIX_DRIVER": "13.0", "CUJITFIX_ARCH": "sm_89"}
    machine.variables["PATH"] += ":/usr/bin"
    report = machine.doctor()
    alarms = [each["summary"] for each in report["findings"] if each["severity"] != "note"]
    assert not alarms, "\n".join(alarms)
    assert len(report["packages"]) >= (1 if name == "JAX" else 2 if name == "ONNX Runtime" else 4)
    assert "fails" not in [each["outcome"] for each in report["packages"]]
