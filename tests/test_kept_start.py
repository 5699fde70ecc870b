"""A start that is kept for the next process is the same start, and never outlives what it rests on."""

import os
import shutil

import pytest

from support.downloads import pair
from support.parts import RUNTIME_12_4, RUNTIME_12_9, TORCHS_RUNTIME, library, pinned_torch

# Files count as settled at once, so that no test has to wait.
HASTY = "import time; now = time.time_ns; time.time_ns = lambda: now() + 10**10\n"
START = HASTY + "import cujitfix; show([mapped(), 'cujitfix.resolver' in sys.modules])"


def starts(machine):
    return list((machine.home / ".cache/cujitfix/starts/v1").glob("*"))


@pytest.fixture
def kept(machine):
    machine.driver("12.9", 89).toolkit(*pair("12.4"))
    first, second = machine.value(START), machine.value(START)
    assert first[1] and second == [first[0], False]
    return machine


def test_what_was_kept_serves_all_that_comes_later(kept):
    script = "import cujitfix; assert 'cujitfix.resolver' not in sys.modules; tc = cujitfix.ensure_toolchain(); show([build(tc).kind, tc.reasons[0][1]])"
    assert kept.value(script) == ["cubin", "chosen: the only copy that fits"]
    assert (
        "[no-kernel-image]"
        in kept.run("import cujitfix; raise OSError('no kernel image is available for execution')").stderr
    )
    (kept.cwd / "output.txt").touch()
    assert not kept.value(START)[1]


CHANGES = {
    "a wheel": lambda m: m.install(*pair("12.8")),
    "a wheel beside the script": lambda m: m.install(*pair("12.8"), into=m.cwd),
    "a toolkit": lambda m: m.toolkit(*pair("12.8"), at="usr/local/cuda-12.8"),
    "a variable": lambda m: m.variables.update(CUDA_HOME=m.toolkit(*pair("12.8"), at="odd")),
    "the loader's cache": lambda m: m.loader_cache(m.toolkit(*pair("12.8"), at="odd") / "lib64"),
    "the driver": lambda m: m.variables.update(MOCK_CUDA="11080"),
    "a file": lambda m: (m.sysroot / "usr/local/cuda/lib64/libnvJitLink.so.12").resolve().unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_is_noticed(kept, change):
    before = kept.value(START)[0]
    CHANGES[change](kept)
    after, has_planned = kept.value(START)
    assert has_planned and after != before and after == kept.value(START, CUJITFIX_HOME=kept.folder / "empty")[0]


def test_a_copy_that_came_first_is_noticed(kept):
    other = library(pair("12.8")[1], "libnvJitLink.so.12")
    assert kept.value(f"import ctypes; ctypes.CDLL({str(other)!r})\n{START}")[1]


def test_files_that_have_just_changed_are_not_trusted(machine):
    machine.install(*pair("12.4")).value("import cujitfix, pathlib; show(0)")
    os.utime(machine.site)
    assert machine.value("import cujitfix; show('cujitfix.resolver' in sys.modules)")


def test_a_damaged_or_exposed_file_only_costs_time(kept):
    (file,), expected = starts(kept), kept.value(START)[0]
    for data in (b"", file.read_bytes()[:100], b"\xe9\x01\0\0\0"):
        file.write_bytes(data)
        assert kept.value(START) == [expected, True]
    file.chmod(0o666)
    assert kept.value(START) == [expected, True]


def test_pytorchs_libraries_are_looked_at_again_when_one_comes_in_front(machine):
    pinned_torch(machine, RUNTIME_12_9).install(RUNTIME_12_9).on_loader_path(front := machine.folder / "front")
    front.mkdir()
    script = f"{HASTY}import cujitfix, torch; show('cujitfix.resolver' in sys.modules)"
    assert [machine.value(script) for _ in range(2)] == [True, False]
    (front / "libcudart.so.12.4.127").hardlink_to(library(RUNTIME_12_4, "libcudart.so.12"))
    (front / "libcudart.so.12").symlink_to("libcudart.so.12.4.127")
    assert machine.value("import cujitfix; " + TORCHS_RUNTIME) == 12090


def test_a_driver_that_one_program_brought_is_not_kept_for_others(machine):
    machine.driver("12.9", 89).toolkit(*pair("12.4"))
    which = "import cujitfix; show(cujitfix.activation.active_survey().inventory.driver.path)"
    system = machine.value(which, CUJITFIX_HOME=machine.folder / "other")
    (machine.folder / "private").mkdir()
    private = shutil.copy(system, machine.folder / "private")
    assert machine.value(f"{HASTY}import ctypes; ctypes.CDLL({private!r}); {which}") == private
    assert machine.value(HASTY + which) == system


def test_root_leaves_another_users_home_alone(machine):
    machine.driver("12.9", 89).toolkit(*pair("12.4"))
    # A user namespace has no second user to give the folder to.
    stat = "real = os.stat; os.stat = lambda p, **k: os.stat_result((*real(p)[:4], 1234, *real(p)[5:])) if p == os.environ['HOME'] else real(p, **k)"
    assert machine.value(f"{stat}\n{START}")[0] and not (machine.home / ".cache").exists()
