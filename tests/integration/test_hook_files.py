"""The hook's files: on Pythons before and after PEP 829, and in an environment that lacks cujitfix."""

import shutil
import sys
from pathlib import Path

import pytest

from support import downloads
from support.downloads import nvrtc
from support.machine import ROOT, Machine

NEEDS_CURE = "import torch, ctypes; ctypes.CDLL('libnvrtc.so.12')"


@pytest.fixture(params=[None, pytest.param("3.15", marks=pytest.mark.extended)])
def target(machine, request):
    if request.param:
        machine = Machine(machine.folder / "new", downloads.conda(f"python={request.param}") / "bin/python")
        shutil.move(machine.site.parent, machine.prefix / f"lib/python{request.param}")
        machine.site = machine.prefix / f"lib/python{request.param}/site-packages"
    machine.reads_start_files = bool(request.param) or sys.version_info >= (3, 15)
    return machine.install(nvrtc("12.4")).pretend_torch("12.4")


def cured(machine):
    done = machine.execute("python", "-W", "error", "-c", NEEDS_CURE)
    assert done.stderr == "" if done.returncode == 0 else "libnvrtc.so.12" in done.stderr, done.stderr
    return done.returncode == 0


def assert_starts_silently(machine):
    assert machine.execute("python", "-W", "error", "-c", "").stderr == ""
    assert "deprecated" not in machine.execute("python", "-v", "-c", "").stderr


def files(machine):
    return sorted(path.name for path in machine.site.rglob("*cujitfix*") if path.name != "cujitfix-source.pth")


def test_it_works_silently_and_leaves_nothing_behind(target):
    assert not cured(target)
    assert target.cli("hook", "install").returncode == 0 and cured(target)
    assert_starts_silently(target)
    assert ("zz-cujitfix-hook.pth" in files(target)) != target.reads_start_files
    assert "is installed" in target.cli("hook", "status").stdout
    assert target.cli("hook", "remove").returncode == 0 and not cured(target) and files(target) == []


def test_it_is_harmless_after_an_uninstall(target):
    assert "borrows" not in target.cli("hook", "install").stdout
    (target.site / "cujitfix-source.pth").unlink()
    assert not cured(target)
    assert_starts_silently(target)


def test_a_released_hook_works_and_install_renews_it(target):
    shutil.copy(ROOT / "tests/released/0.1.0/zz-cujitfix-hook.pth", target.site)
    assert cured(target)
    assert ("phasing out" in target.cli("hook", "status").stdout) == target.reads_start_files
    assert target.cli("hook", "install").returncode == 0 and cured(target)
    assert_starts_silently(target)
    assert target.cli("hook", "status").stdout.count("\n") == 1


def install_from(place, target):
    """Runs the command in the target's Python, with the cujitfix that lies at `place`."""
    (target.site / "cujitfix-source.pth").unlink(missing_ok=True)
    done = target.cli("hook", "install", PYTHONPATH=place)
    assert done.returncode == 0 and "borrows" in done.stdout, done.stdout + done.stderr
    return done


def test_it_lends_cujitfix_alone_for_as_long_as_that_is_there(target):
    place = shutil.copytree(ROOT / "src", target.folder / 'it\'s a "tööl" {0}\n\\')
    (place / "neighbour.py").touch()
    assert install_from(place, target).stderr == "" and cured(target)
    assert "ModuleNotFoundError" in target.run("import neighbour").stderr
    assert "borrows" in target.cli("hook", "install").stdout and cured(target)
    shutil.rmtree(place)
    assert not cured(target)
    assert_starts_silently(target)


def test_it_warns_of_borrowing_from_uvs_cache_but_not_from_an_environment_of_uvs(machine):
    uv = [Path(sys.executable).with_name("uv"), "--cache-dir", machine.folder / "uv", "--offline"]
    downloads.check(*uv, "venv", "--python", sys.executable, machine.folder / "lasting")
    for folder, warns in (("lasting", False), ("uv/archive-v0/tool", True)):
        place = shutil.copytree(ROOT / "src", machine.folder / folder / "lib/packages")
        assert ("cache" in install_from(place, machine).stderr) == warns
