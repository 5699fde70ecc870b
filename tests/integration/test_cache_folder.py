"""What is kept in the cache's folder is whole, is bounded, and holds no secret."""

import os
import subprocess
from pathlib import Path

import pytest

from support import namespace
from support.downloads import pair
from support.parts import NVCC_13_0


def stored(machine):
    return [path for path in (machine.home / ".cache").rglob("*") if path.is_file()]


@pytest.fixture
def with_nvcc(machine):
    (machine.cwd / "k.cu").write_text("#include <cuda_fp16.h>\n")
    machine.variables["PATH"] += ":/usr/bin:/bin"
    return machine.install(*pair("13.0"), *NVCC_13_0).driver("13.0", 89)


USE_NVCC = ["/bin/sh", "-c", '"$(python -m cujitfix home)/bin/nvcc" -arch=sm_89 -E k.cu -o /dev/null']


def test_a_toolkit_that_has_lost_any_file_is_made_again(with_nvcc):
    folder = Path(with_nvcc.cli("home").stdout.strip())
    for name in ("bin/nvcc.profile", "include/cuda_fp16.hpp", "lib64", "lib/stubs/libcuda.so"):
        (folder / name).unlink()
        assert with_nvcc.execute(*USE_NVCC).returncode == 0 and (folder / name).exists()


def test_the_stand_in_for_an_absent_driver_is_made_again(machine):
    stub = Path(machine.install(*pair("13.0"), *NVCC_13_0).cli("home").stdout.strip(), "lib/stubs/libcuda.so")
    stub.unlink()
    assert machine.cli("home").returncode == 0 and stub.exists()


def test_nvcc_runs_when_the_cache_is_on_a_noexec_disk(with_nvcc):
    (disk := with_nvcc.folder / "disk").mkdir()
    options = with_nvcc.popen_options(lambda: namespace.mount_noexec(disk), CUJITFIX_HOME=disk)
    assert subprocess.run(["/bin/sh", "-c", f"cp /bin/true {disk} && {disk}/true"], **options).returncode == 126
    assert subprocess.run(USE_NVCC, **options).returncode == 0


def test_old_toolkits_are_removed_and_one_in_use_is_kept(with_nvcc):
    kept = Path(with_nvcc.cli("home").stdout.strip())
    for number in range(100):
        (old := kept.with_name(f"cuda-12.{number}-old")).mkdir()
        os.utime(old, (number, number))
    with_nvcc.install("nvidia-nvtx-cu12==12.4.127")
    newer = Path(with_nvcc.cli("home", CUJITFIX_DRIVER="13.0").stdout.strip())
    assert newer != kept and kept.exists() and len(list(kept.parent.iterdir())) == 64


def test_the_index_of_carried_copies_is_bounded(machine):
    script = """
        import cujitfix.inventory.carried as carried
        names = [f"p{number}-1.dist-info" for number in range(40)]
        for number in range(300):
            os.mkdir(site := os.path.abspath(str(number)))
            carried.with_carriers([], {site: names})
        show(0)
    """
    machine.value(script)
    assert len(stored(machine)) == 256


def test_a_start_writes_nothing(machine):
    machine.install(*pair("12.4")).driver("12.4", 89)
    assert machine.value("import cujitfix; show(mapped())", HOMEBREW_GITHUB_API_TOKEN="secret") and not stored(machine)


def test_clearing_all_empties_the_cache_and_keeps_what_is_not_ours(machine):
    for name in ("starts/v1/1-start", "cache/v1/entry", "homes/v1/cuda/bin/nvcc", "cache/the user's"):
        (path := machine.home / ".cache/cujitfix" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert machine.cli("fix", "--clear", "all").returncode == 0 and stored(machine) == [path]
