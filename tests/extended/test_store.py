"""The store holds what was asked for, heals, and can serve other users."""

import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from support import downloads
from support.downloads import CUPY_13, HEADERS_12_9, nvjitlink, nvrtc, pair
from support.machine import PRELUDE, ROOT, codes
from support.parts import findings_of

NOBODY = 65534


@pytest.fixture
def old_linker(machine):
    return machine.install(nvrtc("12.8"), nvjitlink("12.4"), "pip")


def stored(machine):
    return [path.name for path in (machine.home / ".local/share/cujitfix/store/v1/packages").glob("*")]


def rewritten(folder, requirement, change):
    folder.mkdir()
    wheel = downloads.wheel(requirement)
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(folder / wheel.name, "w") as target:
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))
    return folder


def test_with_no_driver_it_fetches_the_major_that_the_packages_are_for(machine):
    wanted = [item["requirement"] for item in machine.install(*CUPY_13).doctor()["repair"]]
    assert wanted[0] == "nvidia-cuda-nvrtc-cu12==12.9.*" and all("-cu12" in requirement for requirement in wanted)


def test_a_file_that_arrives_damaged_is_not_kept(old_linker, wheelhouse, tmp_path):
    def cut(name, data):
        return data[:3_000_000]

    def unrecorded(name, data):  # so that only loading it can tell
        return (
            b"".join(line.split(b",")[0] + b",,\n" for line in data.splitlines())
            if name.endswith("RECORD")
            else cut(name, data)
        )

    for change, told in ((cut, "arrived damaged"), (unrecorded, "does not load")):
        done = old_linker.cli(
            "fix", "--yes", "--wheels", rewritten(tmp_path / change.__name__, nvjitlink("12.8"), change)
        )
        assert done.returncode == 1 and told in done.stderr and not stored(old_linker)
    assert old_linker.cli("fix", "--yes", "--wheels", wheelhouse(nvjitlink("12.8"))).returncode == 0


def test_a_file_that_was_damaged_in_place_is_replaced(old_linker, wheelhouse):
    wheels = wheelhouse(nvjitlink("12.8"))
    old_linker.cli("fix", "--yes", "--wheels", wheels)
    library = next(old_linker.home.rglob("libnvJitLink.so.12"))
    before, whole = library.stat(), library.read_bytes()
    with open(library, "r+b") as file:
        file.seek(before.st_size // 2)
        file.write(bytes(4096))
    assert "`cujitfix fix`" in findings_of(old_linker.doctor(), "store-damaged")[0]["fix"]
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))  # as a failing disk leaves it
    assert old_linker.cli("fix", "--yes", "--wheels", wheels).returncode == 0 and library.read_bytes() == whole


def test_where_the_users_installs_go_does_not_matter(old_linker, wheelhouse, tmp_path):
    (tmp_path / "pip.conf").write_text(f"[install]\nprefix = {tmp_path}/a\nroot = {tmp_path}/b\nuser = true\n")
    settings = {"PIP_PREFIX": tmp_path / "c", "PIP_TARGET": tmp_path / "d", "PIP_CONFIG_FILE": tmp_path / "pip.conf"}
    done = old_linker.cli("fix", "--yes", "--wheels", wheelhouse(nvjitlink("12.8")), **settings)
    assert done.returncode == 0 and not any((tmp_path / name).exists() for name in "abcd"), done.stdout + done.stderr


@pytest.mark.parametrize("key", ["override-dependencies", "constraint-dependencies"])
def test_a_uv_projects_pins_do_not_change_what_is_fetched(machine, wheelhouse, key):
    machine.install(nvrtc("12.8"), nvjitlink("12.4"))
    (machine.python.parent / "uv").symlink_to(Path(sys.executable).with_name("uv"))
    (machine.cwd / "pyproject.toml").write_text(
        f'[project]\nname = "mine"\nversion = "1"\n[tool.uv]\n{key} = ["{nvjitlink("12.4")}"]\n'
    )
    wheels = wheelhouse(nvjitlink("12.8"), nvjitlink("12.4"))
    done = machine.cli("fix", "--yes", "--wheels", wheels, PATH=f"{machine.python.parent}:/usr/bin:/bin")
    assert done.returncode == 0 and "12.8.93" in stored(machine)[0], done.stdout + done.stderr


def test_a_policy_that_forbids_the_fetch_is_named(old_linker, wheelhouse):
    hashes = old_linker.cli("fix", "--yes", "--wheels", wheelhouse(nvjitlink("12.8")), PIP_REQUIRE_HASHES=1)
    assert hashes.returncode == 1 and "require-hashes setting forbids it" in hashes.stderr
    assert "require-hashes setting forbids it" in hashes.stdout.splitlines()[-1]
    assert "no-index setting forbids it" in old_linker.cli("fix", "--yes", PIP_NO_INDEX=1).stderr


def test_an_installer_that_does_not_start_is_named(machine, wheelhouse):
    (pip := machine.folder / "leftovers/pip3").parent.mkdir()
    pip.write_text("#!/deleted/bin/python\n")
    pip.chmod(0o755)
    machine.install(nvrtc("12.8"), nvjitlink("12.4"))
    done = machine.cli("fix", "--yes", "--wheels", wheelhouse(nvjitlink("12.8")), PATH=pip.parent)
    assert done.returncode == 1 and f"{pip} does not start" in done.stderr and "store-unusable" not in done.stderr


def test_a_lone_linker_that_is_too_old_is_not_said_to_fit(old_linker):
    (reason,) = [copy["reason"] for copy in old_linker.doctor()["libraries"] if copy["kind"] == "nvjitlink"]
    assert "too old for NVRTC 12.8" in reason and "fits" not in reason


def test_a_linker_that_is_too_old_keeps_the_reason_that_it_won_by(old_linker):
    old_linker.toolkit(nvjitlink("12.8"))
    (old,) = old_linker.site.rglob("libnvJitLink.so.12")
    reasons = old_linker.value(f"""
        import ctypes; ctypes.CDLL({str(old)!r})
        import cujitfix.activation
        (pin,) = cujitfix.activation.active_survey().plan.pairs
        show([why for copy, why in pin.reasons.items() if copy.kind == "nvjitlink"])
    """)
    assert sorted(reasons) == [
        "another copy is already loaded",
        "chosen: already loaded, though too old for NVRTC 12.8.93",
    ]


def as_nobody(machine, script, **variables):
    """Python starts as this user and then gives up its rights, since the test's folders are closed to others."""
    drop = f"os.setgroups([]); os.setgid({NOBODY}); os.setuid({NOBODY})\n" if os.geteuid() == 0 else ""
    warm = "import __future__, binascii, ctypes, getpass, hashlib, importlib.util, json, platform, shlex, sysconfig, tempfile, threading, typing, struct, shutil, subprocess, warnings, collections.abc\n"
    return machine.execute(machine.python, "-c", PRELUDE + warm + drop + script, **variables)


@pytest.fixture
def open_machine(machine):
    """In a folder that another user can enter, with its own copy of the source."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        made = type(machine)(Path(folder))
        (made.site / "cujitfix-source.pth").write_text(str(shutil.copytree(ROOT / "src", made.folder / "src")))
        (made.folder / "tmp").chmod(0o1777)
        yield made


def test_a_shared_store_serves_another_user_with_no_home_and_no_network(open_machine, wheelhouse):
    machine = open_machine.install("pip").pretend(
        "cupy-cuda12x", "13.6.0", files={"cupy.py": "import os; root = os.environ.get('CUDA_PATH')"}
    )
    wheels = wheelhouse(*pair("12.9"), *HEADERS_12_9)
    assert machine.cli("fix", "--yes", "--wheels", wheels).returncode == 0  # the builder's own store must not count
    done = machine.execute("/bin/sh", "-c", f"umask 077; python -m cujitfix fix --yes --shared --wheels '{wheels}'")
    assert done.returncode == 0, done.stdout + done.stderr
    shared = machine.prefix / "share/cujitfix"
    assert all(path.stat().st_mode & 0o026 == 0o004 for path in shared.glob("store/v1/[pe]*/**/*"))
    script = """
import cujitfix, ctypes, cupy
print(ctypes.CDLL("libnvrtc.so.12").nvrtcVersion and mapped(), os.path.exists(cupy.root + "/include/cuda_fp16.h"), os.getuid())
"""
    used = as_nobody(machine, script, HOME="/nonexistent", CUJITFIX_DRIVER="12.9")
    assert str(shared) in used.stdout and "True" in used.stdout and not used.stderr, used.stdout + used.stderr

    next(shared.glob("store/v1/packages/*nvrtc*")).chmod(0o777)
    assert (
        "Other users can write"
        in as_nobody(machine, "import cujitfix", HOME="/nonexistent", CUJITFIX_DRIVER="12.9").stderr
    )


def test_a_store_that_cannot_be_read_is_named(open_machine, wheelhouse):
    machine = open_machine.install("pip").pretend_torch("12.9").driver("12.9", 89)
    machine.variables["CUJITFIX_HOME"] = machine.folder / "theirs"
    assert machine.cli("fix", "--yes", "--wheels", wheelhouse(*pair("12.9"))).returncode == 0
    (machine.folder / "theirs").chmod(0o000)
    try:
        warning = as_nobody(machine, "import cujitfix", CUJITFIX_DRIVER="12.9").stderr
    finally:
        (machine.folder / "theirs").chmod(0o700)
    assert "[store-unusable]" in warning and "--shared" in warning and codes(machine.doctor()) == []
