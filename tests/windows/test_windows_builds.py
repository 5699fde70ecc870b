"""Wrong builds, a hidden GPU and builds from source, under Wine."""

import json
import shlex
import shutil

import pytest

from support import downloads, local_index
from support import small_builds as small
from support.machine import merge
from support.wine import built_with_mingw, machine_under_wine

pytestmark = pytest.mark.xdist_group("wine")
windows = pytest.fixture(machine_under_wine, name="windows")
CARD = r"SYSTEM\CurrentControlSet\Enum\PCI\VEN_10DE&DEV_2684"


def quick(windows):
    return json.loads(windows.cli("doctor", "--quick", "--json").stdout)


def test_a_portable_python_gets_pytorch_for_cuda(windows, tmp_path):
    portable = windows.folder / "python_embeded"
    merge(windows.base, portable)
    merge(windows.site, site := portable / "Lib/site-packages")
    windows.python, windows.site = portable / "python.exe", site
    local_index.publish(index := tmp_path / "index", with_libraries=False)
    windows.lend("pip").driver(12080, 89).variables["CUJITFIX_PYTORCH_INDEX"] = f"file:///Z:{index}/whl"
    small.torch("2.9.1", "cpu", with_libraries=False).install(windows)
    job = "import torch; torch.cuda.check(89)"
    assert "not compiled with CUDA" in windows.run(job).stderr
    line = quick(windows)["next"][0]["command"]
    done = windows.cli("fix", "--yes", "--change-packages")
    assert done.returncode == 0 and windows.run(job).returncode == 0, done.stdout + done.stderr
    assert windows.cli("fix", "--yes", "--undo").returncode == 0 and windows.run(job).returncode
    program, _, words = line.partition(" -m ")
    assert program.endswith("python_embeded\\python.exe'")
    assert windows.execute("-m", *shlex.split(words)).returncode == 0 and windows.run(job).returncode == 0


def test_an_extension_for_another_pytorch_is_told_by_its_imports(windows):
    def c10(name):
        return built_with_mingw("c10.dll", f"__declspec(dllexport) int {name}(void) {{ return 0; }}")

    def install(name):
        source = f"int {name}(void); __declspec(dllexport) int call(void) {{ return {name}(); }}"
        small.Package(
            "ops", "1", {"ops/__init__.py": "", "ops/_C.pyd": built_with_mingw("_C.pyd", source, c10(name))}
        ).install(windows)

    small.torch("2.9.1", "cu128", with_libraries=False).install(windows)
    shutil.copy(c10("aoti_torch_old"), windows.site / "torch/lib")
    install("aoti_torch_old")
    assert "wrong-build" not in [each["code"] for each in quick(windows)["findings"]]
    install("aoti_torch_new")
    assert quick(windows)["verdict"].startswith("ops 1 was built for another PyTorch than this 2.9.1+cu128")


def test_a_card_without_a_driver(windows):
    script = f"""
        import winreg
        key = winreg.CreateKey(winreg.HKEY_LOCAL_MACHINE, {CARD!r} + r"\\1")
        winreg.SetValueEx(key, "CompatibleIDs", 0, winreg.REG_MULTI_SZ, [r"PCI\\VEN_10DE&CC_030000"])
        (winreg.CreateKey if os.environ["PRESENT"] == "1" else winreg.DeleteKey)(key, "Control")
    """
    try:
        assert windows.run(script, PRESENT="1").returncode == 0
        assert quick(windows)["verdict"] == "There is an NVIDIA GPU, but its driver is not installed."
    finally:
        windows.run(script, PRESENT="0")
    assert quick(windows)["sound"]


def test_build_gives_nvcc_and_judges_visual_studio(windows):
    windows.install(*downloads.HEADERS_13_0, "nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88").driver(13000, 89)
    done = windows.cli("build", "--", "nvcc", "--version")
    assert done.returncode == 0 and "release 13.0" in done.stdout, done.stdout + done.stderr
    assert "winget install Microsoft.VisualStudio.2022.BuildTools" in done.stderr
    studio = windows.drive / "Program Files/Microsoft Visual Studio"
    try:
        (studio / "18/Community/VC/Tools/MSVC/14.50.1").mkdir(parents=True)
        assert "14.20 to 14.49, and builds here take 14.50" in windows.cli("env").stderr
        (studio / "2022/BuildTools/VC/Tools/MSVC/14.44.1").mkdir(parents=True)
        assert "-vcvars_ver=14.44" in windows.cli("env").stderr
        done = windows.cli("env", VCToolsVersion="14.44.1")
        assert "Visual" not in done.stderr and "$env:CUDA_PATH = '" in done.stdout
    finally:
        shutil.rmtree(studio)
