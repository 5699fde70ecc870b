"""Windows, under Wine, with NVIDIA's Windows wheels. Every path has a space, a quote and non-ASCII letters."""

import json
import shutil

import pytest

from support.downloads import NUMPY, nvjitlink, nvrtc, pair
from support.machine import link_or_copy, replace
from support.wine import machine_under_wine, windows_path

pytestmark = pytest.mark.xdist_group("wine")

CUPY_13 = ["cupy-cuda13x==13.6.0", "fastrlock", NUMPY]
CUPY = "from cupy.cuda import compiler\nshow('V13.1.80' in compiler._preprocess('', (), '80', 'nvrtc'))"
PINNED = """
import cujitfix
tc = cujitfix.ensure_toolchain()
show([str(tc.nvrtc.version), str(tc.nvjitlink.version), tc.nvrtc.origin, build(cujitfix, None if tc.driver else 80).arch])
"""
windows = pytest.fixture(machine_under_wine)


def test_the_builtins_case_with_a_toolkit_that_is_not_on_path(windows):
    root = windows.drive / "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v13.1"
    windows.install(*CUPY_13).toolkit(root / "bin/x64", nvrtc("13.1"))
    stale_shell = {"CUDA_PATH": r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v13.1"}
    bare = windows.run(CUPY, **stale_shell).stderr
    assert "failed to open nvrtc-builtins64_131.dll" in bare
    assert windows.value("import cujitfix\n" + CUPY, **stale_shell) and windows.value("import cujitfix\n" + CUPY)
    assert "[builtins-not-found]" in windows.cli("explain", input=bare).stdout


def test_cupy_with_wheels_only_by_import_hook_and_run(windows):
    windows.install(*CUPY_13, nvrtc("13.1"))
    assert "nvrtc64_130_0.dll" in windows.run(CUPY).stderr
    assert windows.value("import cujitfix\n" + CUPY)
    python, script = windows_path(windows.python), CUPY.replace("show", "print")
    assert windows.cli("run", "--", python, "-c", script).stdout == "True\n"
    failed = windows.cli(
        "run", "--", python, "-c", "import os; os.write(2, b'cudaErrorInsufficientDriver'); os._exit(7)"
    )
    assert failed.returncode == 7 and "[driver-too-old]" in failed.stderr
    assert windows.cli("hook", "install").returncode == 0 and windows.value(CUPY)
    assert windows.cli("hook", "remove").returncode == 0 and windows.run(CUPY).returncode == 1


def test_both_majors_follow_the_driver_and_doctor_agrees(windows):
    windows.install(*pair("12.9"), *pair("13.1"))
    assert windows.value(PINNED) == ["13.1.80", "13.1.80", "wheel", "sm_80"]
    assert windows.driver(12090, 89).value(PINNED) == ["12.9.86", "12.9.86", "wheel", "sm_89"]
    assert windows.driver(13010, 120).value(PINNED) == ["13.1.80", "13.1.80", "wheel", "sm_120"]
    legacy_console = windows.cli("doctor", PYTHONIOENCODING="cp437")
    assert (
        legacy_console.returncode == 0
        and "CUDA 13.1" in legacy_console.stdout
        and "compile ok, link ok" in legacy_console.stdout
    )


def test_other_places(windows):
    root = windows.folder / "my cuda"
    windows.toolkit(root / "bin", *pair("12.9"))
    windows.toolkit(windows.folder / "conda/Library/bin/x64", *pair("13.1"))
    assert windows.value(PINNED, CUDA_PATH_V12_9=windows_path(root))[2] == "CUDA_PATH_V12_9"
    assert windows.value(PINNED, WINEPATH=windows_path(root / "bin"))[2] == "PATH"
    assert windows.value(PINNED, CONDA_PREFIX=windows_path(windows.folder / "conda"))[2] == "conda"
    loaded = f"import ctypes, glob; [ctypes.CDLL(p) for p in glob.glob({windows_path(root)!r} + '/bin/*.dll') if 'alt' not in p]"
    assert windows.value(loaded + PINNED)[2] == "loaded"
    # An installer has set the variable since this process got its own.
    registry = f"""
import winreg
key = winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment")
winreg.SetValueEx(key, "CUDA_PATH", 0, winreg.REG_SZ, {windows_path(root)!r})
try: import cujitfix; cujitfix.ensure_toolchain()
finally: winreg.DeleteValue(key, "CUDA_PATH")
"""
    assert windows.value(registry + PINNED)[2] == "CUDA_PATH"


def test_an_embedded_python(windows):
    embedded = windows.folder / "python_embeded"
    embedded.mkdir()
    for file in windows.base.glob("*.*"):
        link_or_copy(file, embedded / file.name)
    folders = [windows.base / "Lib", windows.base / "DLLs"]
    (embedded / "python311._pth").write_text("\n".join([*map(windows_path, folders), r"..\env\Lib\site-packages"]))
    shutil.copytree(windows.base / "Library/bin", embedded, copy_function=link_or_copy, dirs_exist_ok=True)
    windows.install(*pair("12.9")).python = embedded / "python.exe"
    assert windows.value("assert sys.flags.isolated" + PINNED)[0] == "12.9.86"
    assert windows.cli("doctor").returncode == 0


def test_never_a_dll_from_the_current_folder_nor_a_truncated_one(windows):
    windows.install(*pair("12.9"), nvrtc("13.1")).toolkit(windows.cwd, *pair("13.1"))
    windows.driver(11080, 89)
    shutil.move(windows.drive / "windows/system32/nvcuda.dll", windows.cwd)
    library = next(windows.site.rglob("nvrtc64_130_0.dll"))
    replace(library, library.read_bytes()[:5_000_000])
    assert windows.value(PINNED, WINEPATH=".") == ["12.9.86", "12.9.86", "wheel", "sm_80"]


def test_fix_and_commands_for_powershell(windows):
    windows.lend("pip").install(nvrtc("13.1"), "nvidia-cuda-runtime==13.1.80")
    fixes = [finding["fix"] for finding in json.loads(windows.cli("doctor", "--json").stdout)["findings"]]
    assert fixes[0].endswith("python.exe' -m pip install 'nvidia-nvjitlink==13.1.*'")
    windows.fix([nvjitlink("13.1")])
    assert windows.value(PINNED)[:2] == ["13.1.80", "13.1.80"]
    script = """
        from cujitfix.system import host
        import ctypes, pathlib, cujitfix
        pathlib.Path("x.h").write_text("#define A 1")
        codes = [cujitfix.compile('#include "x.h"\\n' + KERNEL, arch=80, include_dirs=["."]) for _ in range(2)]
        cujitfix.compile("#include <cuda_fp16.h>", arch=80, cache=False)
        show([host.quote_command(["C:\\\\it's here\\\\python.exe", "$x", "a>=1"]), len(os.listdir(os.environ["CUJITFIX_HOME"] + "/cache/v1"))])
    """
    assert windows.value(script) == ["& 'C:\\it''s here\\python.exe' '$x' 'a>=1'", 5]
    (windows.folder / "home/store").chmod(0o777)  # Wine shows this as an entry for Everyone
    assert "store-unusable" in windows.cli("doctor", "--json").stdout
