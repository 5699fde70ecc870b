"""A real Windows CPython under Wine, with an environment, a Wine prefix and a mock driver for the tests to fill."""

import ctypes
import hashlib
import json
import os
import shutil
import subprocess
import textwrap

import pytest

from support import downloads
from support.machine import PRELUDE, ROOT, link_or_copy, merge, mock_driver

_WINE = pytest.StashKey()
_ADDR_NO_RANDOMIZE = 0x40000
# Wine shows the files of the Linux machine, and CuPy looks for a toolkit there even on Windows.
_HIDE_LINUX_TOOLKIT = (
    'import os; os.path.exists = lambda path, exists=os.path.exists: path != "/usr/local/cuda" and exists(path)'
)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def _fix_addresses():
    """A randomly placed heap can cover a page that Windows has at a fixed address. Wine then fails to start."""
    ctypes.CDLL(None).personality(_ADDR_NO_RANDOMIZE)


def _python():
    def build(folder):
        prefix = downloads.conda("python=3.11", platform="win-64")
        # Without the Unix folders that noarch packages land in: lib clashes with Lib.
        skipped = lambda parent, names: {"lib", "bin", "conda-meta"} if parent == str(prefix) else ()  # noqa: E731
        shutil.copytree(prefix, folder, ignore=skipped, copy_function=link_or_copy, dirs_exist_ok=True)

    return downloads.once("windows/python", build)


def built_with_mingw(name, source, *libraries):
    """A DLL or an extension module, linked straight to these DLLs."""

    def build(folder):
        python = _python()
        command = ["x86_64-w64-mingw32-gcc", "-shared", "-s", "-DMS_WIN64", f"-I{python / 'include'}"]
        inputs = ["-xc", "-", "-xnone", python / "python311.dll", *libraries]
        downloads.check(*command, "-o", folder / name, *inputs, input=source)

    digest = hashlib.sha256(repr((source, libraries)).encode()).hexdigest()[:12]
    return downloads.once(f"windows/built/{name}-{digest}", build) / name


class Wine:
    """One prefix, which is slow to make, for a whole test session."""

    def __init__(self, folder):
        self.prefix, self.base = folder / "prefix", _python()
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(self.prefix),
            "WINEARCH": "win64",
            "WINEDEBUG": "-all",
            # Wine's own ucrtbase lacks functions that NumPy needs.
            "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe,winemenubuilder.exe,wbemprox=d;ucrtbase=n,b",
        }
        self.prefix.mkdir()
        # Wine's background programs would hold the output pipes of whichever command started them.
        for command in (["wineserver", "-p600"], ["wine", "wineboot", "-i"], ["wine", "winecfg", "-v", "win10"]):
            quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
            subprocess.run(command, env=self.variables, preexec_fn=_fix_addresses, check=True, **quiet)

    def stop(self):
        subprocess.run(["wineserver", "-k"], env=self.variables)
        shutil.rmtree(self.prefix, ignore_errors=True)


class WindowsMachine:
    def __init__(self, wine, folder):
        self.base, self.folder = wine.base, folder / "Zoë's 中文 files"
        self.prefix, self.cwd = self.folder / "env", self.folder / "cwd"
        self.drive, self.site = wine.prefix / "drive_c", self.prefix / "Lib" / "site-packages"
        self.variables = wine.variables | {"CUJITFIX_HOME": windows_path(self.folder / "home")}
        self.cwd.mkdir(parents=True)
        self.python = wine.base / "python.exe"
        assert self.execute("-m", "venv", "--without-pip", windows_path(self.prefix)).returncode == 0
        self.python = self.prefix / "Scripts" / "python.exe"
        shutil.copytree(ROOT / "src", self.site, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
        (self.site / "no-linux-toolkit.pth").write_text(_HIDE_LINUX_TOOLKIT)
        self.install("packaging", "filelock", "cuda-pathfinder")

    def install(self, *requirements):
        for requirement in requirements:
            merge(downloads.unpacked(requirement, windows=True), self.site)
        return self

    def lend(self, *requirements):
        """Large Python packages stay in the download cache, where their bytecode lasts and their names are in ASCII."""
        folders = [windows_path(downloads.unpacked(requirement, windows=True)) for requirement in requirements]
        self.variables["PYTHONPATH"] = ";".join(filter(None, [self.variables.get("PYTHONPATH"), *folders]))
        return self

    def toolkit(self, folder, *requirements):
        folder.mkdir(parents=True, exist_ok=True)
        for requirement in requirements:
            for library in downloads.unpacked(requirement, windows=True).rglob("*.dll"):
                link_or_copy(library, folder / library.name)

    def wheelhouse(self, *requirements):
        (folder := self.folder / "wheel house").mkdir(exist_ok=True)
        for requirement in requirements:
            wheel = downloads.wheel(requirement, windows=True)
            link_or_copy(wheel, folder / wheel.name)
        return windows_path(folder)

    def fix(self, wheels, *arguments):
        done = self.lend("pip").cli("fix", "--yes", "--wheels", self.wheelhouse(*wheels), *arguments)
        assert done.returncode == 0, done.stdout + done.stderr

    def driver(self, version, gpus):
        self.variables |= {"MOCK_CUDA": str(version), "MOCK_GPUS": str(gpus)}
        merge(mock_driver("x86_64-w64-mingw32-gcc", ("nvcuda.dll", "nvml.dll")), self.drive / "windows" / "system32")
        return self

    def tidy(self):
        shutil.rmtree(self.drive / "Program Files" / "NVIDIA GPU Computing Toolkit", ignore_errors=True)
        shutil.rmtree(self.folder)
        for name in ("nvcuda.dll", "nvml.dll"):
            (self.drive / "windows" / "system32" / name).unlink(missing_ok=True)

    def execute(self, *arguments, input="", **variables):
        options = {
            "env": self.variables | variables,
            "cwd": self.cwd,
            "text": True,
            "errors": "replace",
            "timeout": 300,
            "preexec_fn": _fix_addresses,
        }
        return subprocess.run(["wine", self.python, *arguments], input=input, capture_output=True, **options)

    def run(self, script, **variables):
        return self.execute("-c", PRELUDE + textwrap.dedent(script), **variables)

    def value(self, script, **variables):
        done = self.run(script, **variables)
        assert done.returncode == 0 and "CujitWarning" not in done.stderr, done.stdout + done.stderr
        return json.loads(done.stdout.rpartition("=>")[2].partition("\n")[0])

    def cli(self, *arguments, **options):
        return self.execute("-m", "cujitfix", *arguments, **options)


def machine_under_wine(pytestconfig, tmp_path_factory, tmp_path):
    """Each test file makes its fixture of this, and all share one prefix."""
    if _WINE not in pytestconfig.stash:
        pytestconfig.stash[_WINE] = Wine(tmp_path_factory.mktemp("wine"))
        pytestconfig.add_cleanup(pytestconfig.stash[_WINE].stop)
    machine = WindowsMachine(pytestconfig.stash[_WINE], tmp_path)
    yield machine
    machine.tidy()
