"""The one reader of requirements agrees with `packaging`."""

import pytest
from packaging.requirements import Requirement as Reference
from packaging.utils import canonicalize_name

from cujitfix.catalog.packages import rows_for
from cujitfix.inventory.consumers import find_consumers
from cujitfix.system import distributions
from cujitfix.system.distributions import Distribution, Requirement

LINES = [
    "nvidia-nccl-cu12==2.21.5",
    "nvidia_nccl_cu12 (==2.21.5) ; platform_system == 'Linux' and platform_machine == 'x86_64'",
    'cuda-toolkit[cublas, cudart]==13.0.2; platform_system == "Linux"',
    'nvidia-cublas>=13,<14; sys_platform != "linux"',
    'Some.Name~=1.2; (sys_platform == "win32" or sys_platform == "linux")',
    'colorama; os_name == "nt" and python_version >= "3"',
]


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("system", [("linux", "Linux", "posix", "x86_64"), ("win32", "Windows", "nt", "AMD64")])
def test_a_requirement_is_read_as_packaging_reads_it(monkeypatch, line, system):
    markers = dict(zip(("sys_platform", "platform_system", "os_name", "platform_machine"), system, strict=True))
    monkeypatch.setattr(distributions, "_THIS_SYSTEM", markers)
    ours, theirs = Requirement.parse(line), Reference(line)
    assert (ours.name, set(ours.extras)) == (canonicalize_name(theirs.name), theirs.extras)
    assert theirs.specifier == ours.specifier
    assert ours.is_for_this_system == (not theirs.marker or theirs.marker.evaluate(markers))


def test_another_systems_pins_and_the_description_are_left_out(tmp_path):
    lines = ["Name: a", "Requires-Dist: b==1", 'Requires-Dist: c; sys_platform == "plan9"', "", "Requires-Dist: d"]
    (tmp_path / "METADATA").write_bytes("\r\n".join(lines).encode())
    assert [each.name for each in Distribution("a", metadata=str(tmp_path)).requirements()] == ["b"]


@pytest.mark.parametrize(
    ("text", "platform"),
    [
        ("cuda = None\nhip = None", "cpu"),
        ("cuda = None\nhip: str = '6.2'", "other-gpu"),
        ("cuda: str = '12.8'", "cuda"),
    ],
)
def test_a_build_without_cuda_is_held_as_such(tmp_path, text, platform):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/version.py").write_text(text)
    (torch,) = find_consumers([Distribution("torch", "2.9.0", str(tmp_path))], rows_for(["torch"]))
    assert torch.platform == platform
