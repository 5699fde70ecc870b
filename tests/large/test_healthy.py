"""`doctor` raises no alarm on real environments that are as their makers meant them."""

import pytest

from support import downloads
from support.sites import add, add_torch, add_wheels

VLLM = "vllm"
ENVIRONMENTS = {
    "PyTorch for CUDA 12": lambda machine: add_wheels(
        add_torch(machine, 12), "torchvision==0.20.1", "torchaudio==2.5.1", "pillow", downloads.NUMPY
    ),
    "PyTorch for CUDA 13": lambda machine: add_wheels(
        add_torch(machine, 13), "torchvision==0.29.1", "torchaudio==2.11.0", "pillow", downloads.NUMPY
    ),
    "vLLM": lambda machine: add(machine, downloads.installed(VLLM)),
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_no_error_and_no_warning(machine, name):
    machine.seconds = 1200
    ENVIRONMENTS[name](machine).variables |= {"CUJITFIX_DRIVER": "13.0", "CUJITFIX_ARCH": "sm_89"}
    machine.variables["PATH"] += ":/usr/bin"
    report = machine.doctor()
    assert [each["summary"] for each in report["findings"] if each["severity"] != "note"] == []
    assert len(report["packages"]) >= 4
