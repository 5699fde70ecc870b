"""On a machine that is broken already, cujitfix is never the reason that a program fails."""

import os
import shutil
import signal
import struct
import zipfile

import pytest

from support import downloads
from support.downloads import CUSPARSE, nvrtc, pair
from support.machine import mock_driver, replace


def loop(path):
    path.unlink()
    path.symlink_to(path.name)


def instead(make):
    return lambda path: (path.unlink(), make(path))


def edited(change):
    return lambda path: replace(path, change(path.read_bytes()))


DAMAGE = {
    "truncated": edited(lambda data: data[: len(data) // 2]),
    "empty": edited(lambda data: b""),
    "text": edited(lambda data: b"version https://git-lfs.github.com/spec/v1\n" * 9),
    "another processor": edited(lambda data: data[:18] + struct.pack("<H", 243) + data[20:]),
    "needs a missing library": edited(lambda data: data.replace(b"libc.so.6\0", b"libQ.so.6\0")),
    "symlink loop": loop,
    "dangling link": instead(lambda path: path.symlink_to("absent")),
    "fifo": instead(os.mkfifo),
    "folder": instead(os.mkdir),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("library", ["libnvrtc.so.12", "libnvJitLink.so.12"])
def test_a_damaged_library_gives_way_to_the_next(machine, library, damage):
    machine.install(*pair("12.4")).toolkit(downloads.nvrtc("12.1"), downloads.nvjitlink("12.8"))
    DAMAGE[damage](machine.find(library))
    assert machine.pinned() == (["12.1", "12.4"] if "nvrtc" in library else ["12.4", "12.8"])


def test_a_truncated_library_would_kill_the_process(machine):
    machine.install(nvrtc("12.4"))
    DAMAGE["truncated"](library := machine.find("libnvrtc.so.12"))
    machine.on_loader_path(library.parent)
    assert machine.run("import ctypes; ctypes.CDLL('libnvrtc.so.12')").returncode == -signal.SIGBUS
    assert "the file is truncated" in machine.refusal()[1]


def test_damaged_builtins_and_a_truncated_driver(machine):
    machine.install(*pair("12.4")).toolkit(nvrtc("12.1"))
    DAMAGE["truncated"](machine.find("libnvrtc-builtins.so.12.4"))
    (machine.home / "libcuda.so.1").write_bytes((mock_driver() / "libcuda.so.1").read_bytes()[:5000])
    assert machine.on_loader_path(machine.home).driver("12.4").pinned() == ["12.1", "12.4"]


def test_an_unreadable_library(machine):
    machine.install(*pair("12.4")).toolkit(nvrtc("12.1"))
    edited(bytes)(library := machine.find("libnvrtc.so.12"))
    library.chmod(0)
    # Root reads everything, unless it gives up the power to.
    powerless = ["/usr/bin/setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    done = machine.execute(
        *powerless, machine.python, "-c", "import cujitfix; print(cujitfix.ensure_toolchain().nvrtc.version)"
    )
    assert (done.stdout, done.stderr) == ("12.1.105\n", "")


def test_damaged_metadata_and_odd_search_paths(machine):
    machine.install(*pair("12.4"))
    for name in ("torch-.dist-info", "torch-2.dist-info", "cupy_cudaXX-1.dist-info", "cupy-13.egg-info", "nvidia_cuda_nvrtc_cu12-x.y.dist-info",
                 "madrona-1.dist-info", "gs_madrona-0.dist-info", "nvidia_cusparse_cu12-1.dist-info", "jax_cuda_plugin.dist-info", "torch"):  # fmt: skip
        (machine.site / name).mkdir()
        for file in ("METADATA", "direct_url.json", "version.py"):
            (machine.site / name / file).write_bytes(b'cuda = \xff\xfe"editable"\0Requires-Dist: nvidia (((')
    (machine.site / "madrona.so").write_text("no library")
    (machine.home / "loop").symlink_to("loop")
    zipfile.ZipFile(machine.home / "code.zip", "w").close()
    odd = {
        "PYTHONPATH": f"{machine.home}/code.zip:{machine.home}/loop",
        "CUDA_HOME": machine.home / "loop",
        "CUDA_PATH": '""',
        "CONDA_PREFIX": "x" * 5000,
    }
    assert machine.pinned(**odd, LD_LIBRARY_PATH="::'") == ["12.4", "12.4"]
    assert (
        machine.value(
            "sys.path += [None, b'bytes', 'a\\0b']; os.rmdir(os.getcwd()); import cujitfix; show(build(cujitfix).kind)"
        )
        == "cubin"
    )
    machine.cwd.mkdir()
    assert "linker-too-old" in machine.install(CUSPARSE).run("import cujitfix").stderr  # advice reads all metadata


def test_no_home_folder(machine):
    machine.install(*pair("12.4"))
    homeless = "import pwd; pwd.getpwuid = lambda uid: {}[uid]\n"
    assert machine.value(homeless + "import cujitfix; show([build(cujitfix).kind, os.listdir()])", HOME=None) == [
        "cubin",
        [],
    ]
    done = machine.run(homeless + "import cujitfix.cli; sys.exit(cujitfix.cli.main(['fix', '--list']))", HOME=None)
    assert done.returncode == 1 and "CUJITFIX_HOME" in done.stderr


def test_a_read_only_file_system_and_no_proc(machine):
    machine.install(*pair("12.4"), "warp-lang==1.7.0").driver("12.4", 89)
    script = "import cujitfix; print(cujitfix.link([cujitfix.compile('__global__ void k() {}', output='ltoir')]).arch)"
    mounts = f"mount --bind {machine.folder} {machine.folder} && mount -o remount,ro,bind {machine.folder} && mount -t tmpfs none /proc"
    if (
        shutil.which("unshare")
        and machine.execute("unshare", "-rm", "sh", "-c", mounts, PATH="/usr/bin:/bin").returncode == 0
    ):
        done = machine.execute(
            "unshare", "-rm", "sh", "-c", f'{mounts} && exec {machine.python} -c "{script}"', PATH="/usr/bin:/bin"
        )
    else:  # this user may not mount, so the calls themselves are refused
        refuse = "import sys\ndef refuse(event, a):\n if event == 'os.mkdir' or event == 'open' and str(a[0]).startswith('/proc'): raise OSError(30, 'refused')\nsys.addaudithook(refuse)\n"
        done = machine.execute(machine.python, "-c", refuse + script)
    assert (done.stdout, done.stderr) == ("sm_89\n", "") and not list(machine.home.iterdir())


def test_nothing_is_loaded_from_the_current_folder(machine):
    machine.install(*pair("12.4"))
    for name in (
        "libcuda.so.1",
        "libnvidia-ml.so.1",
        "libnvrtc.so.13",
        "libnvJitLink.so.12",
        "libnvrtc-builtins.so.12.4",
    ):
        planted = "#include <stdlib.h>\n__attribute__((constructor)) void planted(void) { abort(); }"
        downloads.check(
            "gcc", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", machine.cwd / name, "-xc", "-", input=planted
        )
    assert machine.on_loader_path(":.").driver("13.0", 89).pinned() == ["12.4", "12.4"]


def test_32_threads_at_once(machine):
    script = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        start = threading.Barrier(32)
        def work(number):
            start.wait()
            import cujitfix
            tc = cujitfix.ensure_toolchain(cuda=12 + number % 2)
            return id(tc), build(tc).data, build(cujitfix).data
        show([len(set(ThreadPoolExecutor(32).map(work, range(32)))), len(mapped())])
    """
    assert machine.install(*pair("12.8"), *pair("13.0")).value(script) == [2, 6]


def test_fork_and_spawn_during_activation(machine):
    script = """
        import ctypes, signal, subprocess, threading, time, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        loading = threading.Event()
        def slow_down(event, arguments):
            if event == "ctypes.dlopen" and "/libnvrtc.so" in str(arguments[0]) and not loading.is_set():
                loading.set()
                time.sleep(1)
        sys.addaudithook(slow_down)
        threading.Thread(target=__import__, args=["cujitfix"]).start()
        loading.wait()
        spawned = subprocess.Popen([sys.executable, "-c", "import cujitfix; cujitfix.ensure_toolchain()"])
        if os.fork() == 0:
            signal.alarm(30)
            import cujitfix
            os._exit(0 if build(cujitfix).data else 1)
        show([spawned.wait(), os.wait()[1]])
    """
    assert machine.install(*pair("12.4")).value(script) == [0, 0]


def test_a_python_without_ctypes_and_a_script_named_cuda(machine):
    done = machine.run("sys.modules['_ctypes'] = None; import cujitfix")
    assert done.returncode == 0 and "standing aside" in done.stderr
    (machine.cwd / "cuda.py").write_text("raise SystemExit('it was run')")
    assert machine.install(*pair("12.4"), nvrtc("13.0")).driver("12.4").pinned() == ["12.4", "12.4"]


def test_a_bug_of_its_own_is_only_a_warning(machine):
    done = machine.run("import site; site.getsitepackages = None; import cujitfix; print('carried on')")
    assert done.stdout == "carried on\n" and "[internal-error]" in done.stderr
