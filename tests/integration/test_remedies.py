"""The lines that only the user can run, for their installer and shell."""

import json
import sys
import sysconfig

import pytest

from support.downloads import CUPY_13, pair

INDEX = "--index-url https://download.pytorch.org/whl/"
KERNELS = "class cuda:\n    get_arch_list = staticmethod(lambda: ['sm_80', 'sm_90'])"


def commands(machine, *flags, **variables):
    report = json.loads(machine.cli("doctor", "--json", *flags, **variables).stdout)
    return [step["command"] for step in report["next"]]


def installed_by(machine, name, tool):
    (next(machine.site.glob(f"{name}-*.dist-info")) / "INSTALLER").write_text(f"{tool}\n")


@pytest.mark.parametrize(
    ("built_for", "driver", "gpu", "build"),
    [
        ("12.8", "12.8", 120, f"torch==2.11.0+cu128 {INDEX}cu128"),
        ("12.8", "13.0", 120, f"torch==2.11.0+cu128 {INDEX}cu128"),  # its major is kept
        ("12.8", "13.0", 121, f"torch==2.11.0+cu130 {INDEX}cu130"),  # unless its NVRTC lacks the GPU
        ("12.8", "12.8", 61, f"torch==2.11.0+cu126 {INDEX}cu126"),
        ("13.0", "12.4", 89, f"torch==2.11.0+cu126 {INDEX}cu126"),
        ("13.0", "12.8", 120, f"torch==2.11.0+cu128 {INDEX}cu128"),
        ("12.8", "11.8", 86, f"'torch==2.7.*' {INDEX}cu118"),  # which has no 2.11
    ],
)
def test_the_pytorch_build_suits_the_gpu_and_the_driver(machine, built_for, driver, gpu, build):
    machine.install(*pair(built_for), "pip").pretend_torch(built_for, body=KERNELS).driver(driver, gpu)
    assert commands(machine) == [f"python -m pip install {build}"]


def test_no_build_is_offered_for_a_gpu_that_none_has(machine):
    assert not any(commands(machine.install(*pair("12.8")).pretend_torch("12.8", body=KERNELS).driver("12.8", 30)))


def test_a_change_of_major_takes_companions_along(machine):
    machine.install(*pair("13.0"), "pip").driver("12.4", 89)
    machine.pretend_torch("13.0", ["nvidia-nccl-cu13==2.30.7", "nvidia-cudnn-cu13"]).pretend("torchvision", "0.26")
    machine.pretend("nvidia-nccl-cu13", "2.30.7").pretend("nvidia-cudnn-cu13", "9").pretend(
        "x", "1", ["nvidia-cudnn-cu13"]
    )
    installed_by(machine, "torch", "uv")
    assert commands(machine, "--quick") == [
        "uv pip install torch==2.11.0+cu126 torchvision==0.26.0+cu126 --index https://download.pytorch.org/whl/cu126"
    ]
    for name in ("torch", "torchvision"):
        installed_by(machine, name, "conda")
    assert commands(machine, "--quick") == ["conda install -c conda-forge pytorch-gpu cuda-version=12.9"]


def test_the_right_cupy(machine):
    machine.install("cupy-cuda13x==14.2.0", *pair("13.0"), "pip").driver("12.8", 89)
    assert commands(machine, "--quick") == [
        "python -m pip download -d cujitfix-wheels cupy-cuda12x && python -m pip uninstall -y cupy-cuda13x"
        " && python -m pip install cupy-cuda12x --no-index --find-links cujitfix-wheels"
    ]


def test_one_cupy_of_two_is_kept(machine):
    machine.install(CUPY_13[0], *pair("12.8")).pretend("cupy", "13.0.0")
    assert commands(machine, "--quick")[0] == (
        "uv pip install --target cujitfix-wheels cupy-cuda12x && uv pip uninstall cupy cupy-cuda12x"
        " && uv pip install cupy-cuda12x --offline"
    )


def test_only_leftovers_that_nothing_needs_are_removed(machine):
    script = """
        from cujitfix.remedies import ChangePackages
        from cujitfix.repair import requirements, wording
        change = ChangePackages(remove=("nvidia-nccl-cu11",), reinstall=("nvidia-nccl-cu12==2.21.5",))
        show(wording.step_for(requirements.within_requirements(change)).command)
    """
    again = "python -m pip install --force-reinstall --no-deps nvidia-nccl-cu12==2.21.5"
    machine.install("pip").pretend("a", "1", ["nvidia-nccl-cu12==2.21.5"]).pretend("nvidia-nccl-cu12", "2.21.5")
    machine.pretend("nvidia-cublas-cu11", "11.11").pretend("nvidia-nccl-cu11", "2.14.3")
    assert machine.value(script).split(" && ")[1:] == [
        "python -m pip uninstall -y nvidia-nccl-cu11",
        f"{again} --no-index --find-links cujitfix-wheels",
    ]
    assert machine.pretend("b", "1", ["nvidia_nccl_cu11; extra == 'gpu'"]).value(script) == again


@pytest.mark.parametrize(("shell", "line"), [("bash", "unset"), ("fish", "set -e"), ("tcsh", "unsetenv")])
def test_a_variable_is_unset_in_the_users_shell(machine, shell, line):
    assert commands(machine, "--quick", CUJITFIX_ARCH="fast", SHELL=f"/bin/{shell}") == [f"{line} CUJITFIX_ARCH"]


def test_a_missing_compiler_and_missing_python_headers(machine):
    script = """
        import sysconfig
        from cujitfix.doctor.host_tools import missing_tools
        sysconfig.get_path = lambda *_: "/nowhere"
        show([finding.facts.get("missing", "CC") for finding in missing_tools("triton")])
    """
    assert machine.value(script) == ["compiler", "python-headers"]
    machine.variables |= {"PATH": "/usr/bin:/bin", "CPATH": sysconfig.get_path("include")}
    assert (machine.value(script), machine.value(script, CC="absent-cc")) == ([], ["CC"])


def test_python_headers_come_from_where_this_python_did(machine):
    script = """
        import shutil
        from cujitfix.remedies import InstallSystemPackage
        from cujitfix.repair.wording import step_for
        sys.base_prefix = os.environ["BASE"]
        shutil.which = lambda name, path=None: name == os.environ.get("MANAGER")
        os.geteuid = lambda: 1000
        show(step_for(InstallSystemPackage("python-headers")).command)
    """
    version = "{}.{}".format(*sys.version_info)
    debian = machine.value(script, BASE="/usr", MANAGER="apt-get")
    assert debian == f"sudo apt-get update && sudo apt-get install -y python{version}-dev"
    assert machine.value(script, BASE="/usr", MANAGER="dnf") == f"sudo dnf install -y python{version}-devel"
    assert machine.value(script, BASE="/srv/cpython-3-linux").startswith(f"uv python install --reinstall {version}.")
    assert machine.value(script, BASE="/srv/.pyenv/versions/3.12.1") == "pyenv install --force 3.12.1"
    assert machine.value(script, BASE="/srv/hand-built", MANAGER="apt-get") == ""
