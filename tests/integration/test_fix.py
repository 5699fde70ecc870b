"""`cujitfix fix` and the store, with real wheels from a local folder."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import downloads
from support.downloads import CUPY_13, CUSPARSE, HEADERS_12_9, HEADERS_13_0, nvjitlink, nvrtc, pair
from support.machine import Machine, codes, merge, replace

BUILD = "import cujitfix; build(cujitfix, None)"
PTX = "import cujitfix, warnings; warnings.simplefilter('error'); cujitfix.compile(KERNEL, output='ptx')"


def listing(folder):
    return sorted((str(path), path.lstat().st_size) for path in folder.rglob("*") if "__pycache__" not in path.parts)


def store(machine):
    return machine.home / ".local/share/cujitfix/store/v1"


def stored(machine):
    return sorted(path.name for path in (store(machine) / "packages").glob("*"))


def without_builtins(machine):
    machine.install(*pair("12.8")).driver("12.9", 89).find("libnvrtc-builtins.so.12.8").unlink()


# How to break a machine; a program that then fails; the wheels that cure it, and no more.
CASES = {
    "nothing": (lambda m: m.driver("12.8", 89), BUILD, pair("12.8")),
    "cupy alone": (
        lambda m: m.install(*CUPY_13).driver("13.0", 89),
        "import cujitfix; from cupy.cuda import compiler; compiler._preprocess('', (), '80', 'nvrtc')",
        [*pair("12.9"), *HEADERS_12_9[:2]],
    ),
    "older than the compiler": (
        lambda m: m.install(nvrtc("12.8"), nvjitlink("12.4")).driver("13.0", 89),
        BUILD,
        [nvjitlink("12.8")],
    ),
    "older than a consumer": (
        lambda m: m.install(*pair("12.4"), CUSPARSE).driver("12.8", 89),
        "import cujitfix, ctypes, glob; ctypes.CDLL(glob.glob('../env/lib/*/site-packages/nvidia/cusparse/lib/*.so.12')[0])",
        [nvjitlink("12.8")],
    ),
    "sm_121": (lambda m: m.install(*pair("12.8")).driver("13.0", 121), BUILD, pair("13.0")),
    "sm_61": (lambda m: m.install(*pair("13.0")).driver("13.0", 61), BUILD, pair("12.9")),
    "builtins": (without_builtins, BUILD, [nvrtc("12.8")]),
    "ptx": (lambda m: m.install(*pair("12.8")).driver("12.4", 89), PTX, [nvrtc("12.4")]),
    "headers": (
        lambda m: m.install(*pair("13.0")).driver("13.0", 89),
        "import cujitfix; cujitfix.compile('#include <cuda_fp16.h>\\n#include <cub/block/block_reduce.cuh>')",
        HEADERS_13_0,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_case_fails_then_works(machine, wheelhouse, case):
    damage, program, wheels = CASES[case]
    damage(machine.install("pip"))
    before = listing(machine.site)
    assert machine.run(program).returncode == 1
    assert "cujitfix fix" in json.dumps(machine.doctor()["findings"])
    done = machine.cli("fix", "--yes", "--wheels", wheelhouse(*wheels))
    assert done.returncode == 0 and "because:" in done.stdout and "compile ok, link ok" in done.stdout, (
        done.stdout + done.stderr
    )
    after = machine.run(program)
    assert (after.returncode, after.stderr) == (0, "")
    assert len(stored(machine)) == len(wheels) and listing(machine.site) == before
    assert "`cujitfix fix`" not in json.dumps(machine.doctor()["findings"])


@pytest.fixture
def old_linker(machine, wheelhouse):
    """A broken machine whose pip is configured, as a user's would be, to find the cure."""
    machine.variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheelhouse(nvjitlink("12.8")).as_uri()}
    return machine.install(nvrtc("12.8"), nvjitlink("12.4"), "pip")


def start_fix(machine):
    command = [machine.python, "-m", "cujitfix", "fix", "--yes"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True, **machine.popen_options()
    )


def test_a_dry_run_tells_of_an_added_library_and_of_what_needs_the_driver(machine):
    machine.install(*pair("12.8"), "nvidia-cuda-runtime-cu12==12.9.79")
    dry = machine.cli("fix", "--dry-run", "--add", "libcudart.so.12")
    assert "Plan: load libcudart.so.12 for every program" in dry.stdout and not store(machine).exists()
    assert "only on the machine that has the driver" in machine.cli("fix", "--dry-run", "--add", "cuda-compat").stdout
    assert "CUJITFIX_CUDA" not in machine.cli("fix", "--dry-run", "--cuda", "12.4").stdout


def test_nothing_changes_without_consent(old_linker):
    dry, unasked = old_linker.cli("fix", "--dry-run"), old_linker.cli("fix")
    assert (dry.returncode, unasked.returncode) == (0, 1) and "--yes" in unasked.stdout
    assert "nvidia-nvjitlink-cu12==12.8.*" in dry.stdout and "is older than" in dry.stdout
    for answer, status in ((b"\n", 1), (b"y\n", 0)):
        assert not store(old_linker).exists()
        ours, theirs = os.openpty()
        os.write(ours, answer)
        command = [old_linker.python, "-m", "cujitfix", "fix"]
        assert (
            subprocess.run(command, stdin=theirs, capture_output=True, **old_linker.popen_options()).returncode
            == status
        )


def test_it_works_with_uv_and_no_pip(machine, wheelhouse):
    machine.install(nvrtc("12.8"), nvjitlink("12.4"))
    wheels = wheelhouse(nvjitlink("12.8"))
    assert "Neither pip nor uv" in machine.cli("fix", "--yes", "--wheels", wheels).stderr
    (machine.python.parent / "uv").symlink_to(Path(sys.executable).with_name("uv"))
    assert (
        machine.cli("fix", "--yes", "--wheels", wheels, PATH=f"{machine.python.parent}:/usr/bin:/bin").returncode == 0
    )
    assert machine.pinned() == ["12.8", "12.8"]


def test_a_fix_serves_one_environment_and_files_are_shared(old_linker, tmp_path):
    other = Machine(tmp_path / "other").install(nvrtc("12.8"), nvjitlink("12.4"))
    other.variables["HOME"] = old_linker.home
    assert old_linker.cli("fix", "--yes").returncode == 0
    assert other.refusal()[0] == "linker-older-than-code"
    assert "in the store already" in other.cli("fix", "--yes").stdout and other.pinned() == ["12.8", "12.8"]
    listed = other.cli("fix", "--list").stdout
    assert listed.count("nvidia-nvjitlink-cu12-12.8.93") == 2 and "(this one)" in listed and "is older than" in listed
    assert old_linker.cli("fix", "--clear").returncode == 0
    assert old_linker.refusal()[0] == "linker-older-than-code" and other.pinned() == ["12.8", "12.8"]
    assert old_linker.cli("fix", "--clear", "all").returncode == 0 and stored(old_linker) == []


def test_a_store_of_format_1_opens(machine):
    """Written out by hand, so that a change to the code cannot change the format unnoticed."""
    import binascii

    processor = os.uname().machine
    folder, environment = f"nvidia-nvjitlink-cu12-12.8.93-{processor}", f"{machine.prefix} ({processor})"
    merge(downloads.unpacked(nvjitlink("12.8")), store(machine) / "packages" / folder)
    (store(machine) / "environments").mkdir()
    record = {
        "format": 1,
        "environment": environment,
        "packages": [{"folder": folder, "requirement": "", "reason": ""}],
    }
    (store(machine) / "environments" / f"{binascii.crc32(environment.encode()):08x}.json").write_text(
        json.dumps(record)
    )
    downloads.check("chmod", "-R", "go-w", machine.home)
    assert machine.install(nvrtc("12.8")).pinned() == ["12.8", "12.8"]


def test_nothing_is_loaded_from_a_store_that_others_can_write(old_linker):
    old_linker.cli("fix", "--yes")
    assert all(path.stat().st_mode & 0o077 == 0 for path in [store(old_linker), *store(old_linker).glob("*/*")])
    library = next(store(old_linker).rglob("libnvJitLink.so.12"))
    for exposed in (store(old_linker).parents[1], store(old_linker), library.parent, library):
        exposed.chmod(0o777)
        code, text = old_linker.refusal()
        assert code == "linker-older-than-code" and "Other users can write" in text and "cujitfix fix" not in text
        exposed.chmod(0o700)
    assert old_linker.pinned() == ["12.8", "12.8"]


def test_a_damaged_package_is_fetched_again(old_linker):
    old_linker.cli("fix", "--yes")
    replace(next(store(old_linker).rglob("libnvJitLink.so.12")), b"half")
    assert codes(old_linker.doctor()) == ["linker-older-than-code"]
    assert old_linker.cli("fix", "--yes").returncode == 0


def test_a_kill_in_mid_install(old_linker):
    with start_fix(old_linker) as process:
        while not any("libnvJitLink.so.12" in names for _, _, names in os.walk(store(old_linker) / "staging")):
            assert process.poll() is None
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    assert stored(old_linker) == [] and old_linker.refusal()[0] == "linker-older-than-code"
    assert old_linker.cli("fix", "--yes").returncode == 0 and not (store(old_linker) / "staging").exists()


def test_a_full_disk(old_linker):
    """A tiny file system where this user may mount one; else a limit on file size, which fails the same write."""
    fix = f"exec {old_linker.python} -m cujitfix fix --yes"
    shell = {"PATH": "/usr/bin:/bin"}
    if (
        shutil.which("unshare")
        and old_linker.execute("unshare", "-rm", "mount", "-t", "tmpfs", "none", old_linker.home, **shell).returncode
        == 0
    ):
        done = old_linker.execute(
            "unshare", "-rm", "sh", "-c", f"mount -t tmpfs -o size=5m,mode=700 none $HOME; {fix}", **shell
        )
    else:
        done = old_linker.execute("sh", "-c", f"ulimit -f 9000; {fix}", **shell)
    assert done.returncode == 1 and "the disk is full" in done.stderr
    assert old_linker.cli("fix", "--yes").returncode == 0


def test_an_unreachable_index(old_linker):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{unanswered.getsockname()[1]}/simple"
        offline = {
            "PIP_INDEX_URL": index,
            "PIP_NO_INDEX": None,
            "PIP_FIND_LINKS": None,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_RETRIES": 1,
        }
        done = old_linker.cli("fix", "--yes", **offline)
    assert done.returncode == 1 and "cannot be reached" in done.stderr and "--wheels" in done.stderr
    assert old_linker.cli("fix", "--yes").returncode == 0


def test_two_runs_at_once(old_linker):
    with start_fix(old_linker) as first, start_fix(old_linker) as second:
        said = first.communicate()[0] + second.communicate()[0]
    assert (first.returncode, second.returncode, said.count("Fetching")) == (0, 0, 1), said
    assert "Waiting for another" in said and old_linker.pinned() == ["12.8", "12.8"]


def test_where_it_cannot_help_it_gives_the_real_remedy(machine):
    done = machine.install(*pair("13.0")).pretend_torch("13.0").driver("12.4", 89).cli("fix", "--yes")
    assert done.returncode == 1 and "would help here" in done.stdout and "Update the NVIDIA driver" in done.stdout
    assert not store(machine).exists()


def test_compiling_for_another_gpu_gets_advice_that_works(machine, wheelhouse):
    machine.install(*pair("12.8"), "pip").driver("12.8", 89)
    private, call = 'cujitfix.ensure_toolchain(arch="sm_121")', "cujitfix.compile(KERNEL, arch=121)"
    text = machine.refusal(call)[1]
    assert "`cujitfix fix --cuda 12.9`" in text and private in text
    assert machine.cli("fix", "--yes", "--cuda", "12.9", "--wheels", wheelhouse(*pair("12.9"))).returncode == 0
    assert f"Fix: Compile on `{private}`" in machine.refusal(call)[1]
    assert machine.value(f"import cujitfix; show(build({private}, 121).arch)") == "sm_121"


def test_a_callers_own_request_gets_a_command_that_meets_it(machine, wheelhouse):
    machine.install(*pair("13.0"), "pip")
    assert "`cujitfix fix --cuda 12.9`" in machine.refusal("cujitfix.ensure_toolchain(cuda=12)")[1]
    assert machine.cli("fix", "--yes", "--cuda", "12.9", "--wheels", wheelhouse(*pair("12.9"))).returncode == 0
    assert machine.value("import cujitfix; show(cujitfix.ensure_toolchain(cuda=12).nvrtc.origin)") == "store"
