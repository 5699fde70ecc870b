"""The right libcuda comes first. The drivers are mocks, and the loader is real."""

import pytest

from support.downloads import check, pair
from support.machine import codes, merge, mock_driver
from support.parts import WAYS, findings_of, under

VERSION = "import ctypes; n = ctypes.c_int(); status = ctypes.CDLL({!r}).cuDriverGetVersion(ctypes.byref(n)); show(status or n.value)"
ASK, ASK_UNVERSIONED = VERSION.format("libcuda.so.1"), VERSION.format("libcuda.so")
COMPILER = "import ctypes; show(ctypes.CDLL('libnvidia-ptxjitcompiler.so.1').series())"


def driver(folder, series, cuda=0, status=0, init=0, link="libcuda.so.1"):
    """With its PTX compiler, and named as a real one is."""
    folder.mkdir(parents=True, exist_ok=True)
    sources = {
        "libcuda": f"int cuDriverGetVersion(int *v) {{ *v = {cuda}; return {status}; }} int cuInit(int f) {{ return {init}; }}"
        "int cuGetExportTable(void *table, void *id) { return 801; }",
        "libnvidia-ptxjitcompiler": f"int series(void) {{ return {series}; }}",
    }
    for stem, source in sources.items():
        real = folder / f"{stem}.so.{series}.10"
        check("gcc", "-shared", "-fPIC", f"-Wl,-soname,{stem}.so.1", "-o", real, "-xc", "-", input=source)
        (folder / (link if stem == "libcuda" else f"{stem}.so.1")).symlink_to(real.name)
    return folder


def kernel_module(machine, series, device="0x2335"):
    (gpu := machine.sysroot / "sys/module/nvidia/drivers/pci:nvidia/0000:01:00.0").mkdir(parents=True, exist_ok=True)
    (gpu / "device").write_text(device)
    (machine.sysroot / "sys/module/nvidia/version").write_text(f"{series}.10\n")


@pytest.fixture
def host(machine):
    """Driver 570, for CUDA 12.8, with one GPU."""
    folder = driver(machine.folder / "system", 570, 12080)
    (folder / "libnvidia-ml.so.1").symlink_to(mock_driver() / "libnvidia-ml.so.1")
    kernel_module(machine, 570)
    machine.variables["MOCK_GPUS"] = "90"
    return machine.loader_cache(folder).pretend("warp-lang", "1.1.0", files={"warp.py": ""})


@pytest.mark.parametrize("folder", ["lib64/stubs", "copied"])
def test_a_stub_in_front(host, folder):
    host.on_loader_path(driver(host.folder / folder, 0, status=34))
    assert host.value(ASK) == 34
    assert [under(host, way, "import warp; " + ASK) for way in WAYS] == [12080] * 3
    (note,) = findings_of(host.doctor(), "driver-stub")
    assert note["severity"] == "note" and note["facts"]["cured"]


def test_a_compat_copy_older_than_the_kernel_module(host):
    host.on_loader_path(driver(host.folder / "cuda/compat", 550, 12040, init=803))
    assert (host.value(ASK), host.value(COMPILER)) == (12040, 550)
    assert (under(host, "import", ASK), under(host, "import", COMPILER)) == (12080, 570)
    assert "550.10, and the kernel module is 570.10" in findings_of(host.doctor(), "driver-mismatch")[0]["summary"]


def test_a_compat_copy_that_works_is_kept_and_one_that_does_not_is_passed_over_after_fix(host):
    host.on_loader_path(driver(host.folder / "good/compat", 580, 13000))
    assert under(host, "import", ASK) == 13000
    host.variables["LD_LIBRARY_PATH"] = driver(host.sysroot / "usr/local/cuda/compat", 580, 13000, init=804)
    assert "answers error 804" in host.install(*pair("12.8")).cli("fix", "--yes").stdout
    assert under(host, "import", ASK) == 12080


def test_the_unversioned_name_gives_the_driver(host):
    # Warp and numba go on to libcuda.so.1. Taichi does not.
    host.pretend("numba", "0.68.0", files={"numba/__init__.py": "", "numba/cuda/cuda_paths.py": ""})
    host.pretend("taichi", "1.7.4", files={"taichi.py": ""})
    told = [each for each in findings_of(host.doctor(), "library-not-found") if "libcuda.so" in each["summary"]]
    assert [each["facts"]["consumer"] for each in told] == ["taichi"]
    script = "import taichi; " + ASK_UNVERSIONED
    assert "libcuda.so: cannot open" in host.run(script).stderr
    assert [under(host, way, script) for way in WAYS] == [12080] * 3
    assert "libcuda.so: cannot open" in host.run("import cujitfix; " + ASK_UNVERSIONED).stderr  # only for who needs it
    host.on_loader_path(driver(host.folder / "stubs", 0, status=34, link="libcuda.so"))
    script = "import warp; " + ASK_UNVERSIONED
    assert (host.value(script), under(host, "import", script)) == (34, 12080)
    assert sorted(each["facts"]["consumer"] for each in findings_of(host.doctor(), "driver-stub")) == [
        "numba",
        "taichi",
        "warp-lang",
    ]
    executable_stack = "import warp; show([line.split()[1] for line in open('/proc/self/maps') if '[stack]' in line])"
    assert under(host, "import", executable_stack) == ["rw-p"]


def test_under_wsl_a_linux_drivers_library_gives_way(machine):
    wsl = machine.sysroot / "usr/lib/wsl/lib"
    merge(mock_driver(), wsl)
    (wsl / "libcuda.so").unlink()
    native = driver(machine.folder / "native", 535, 12020, init=100)
    (native / "libcuda.so").symlink_to("libcuda.so.1")
    machine.driver("12.8", 89, folder=native).pretend("warp-lang", "1.1.0", files={"warp.py": ""})
    assert (
        machine.value(ASK_UNVERSIONED) == 12020 and under(machine, "import", "import warp; " + ASK_UNVERSIONED) == 12080
    )


def test_forward_compatibility(host):
    host.install(*pair("13.0")).pretend_torch("13.0")
    assert "cujitfix fix" not in findings_of(host.doctor(), "driver-too-old")[0]["fix"]
    driver(host.sysroot / "usr/local/cuda-13.0/compat", 580, 13000)
    assert "it tries the forward-compatibility driver" in findings_of(host.doctor(), "driver-too-old")[0]["fix"]
    assert host.value("import cujitfix; " + ASK, warns=True) == 12080  # not before it has been tried

    done = host.cli("fix", "--yes")
    assert done.returncode == 0 and "works, for CUDA 13.0" in done.stdout, done.stdout + done.stderr
    assert [under(host, way, "import torch; " + ASK) for way in WAYS] == [13000] * 3
    assert under(host, "import", COMPILER) == 580 and host.pinned() == ["13.0", "13.0"]

    kernel_module(host, 570, device="0x2684")
    assert host.value("import cujitfix; " + ASK, warns=True) == 12080
    kernel_module(host, 575)
    assert host.value("import cujitfix; " + ASK, warns=True) == 12080


def test_a_forward_compatibility_driver_that_refuses_the_gpu_is_not_used(host):
    host.install(*pair("13.0")).pretend_torch("13.0")
    driver(host.sysroot / "usr/local/cuda-13.0/compat", 580, 13000, init=804)
    done = host.cli("fix", "--yes")
    assert done.returncode == 1 and "answers error 804" in done.stdout
    report = host.doctor()
    assert codes(report) == ["driver-too-old"] and "it tries" not in report["findings"][0]["fix"]
    assert host.value("import cujitfix; " + ASK, warns=True) == 12080


@pytest.mark.parametrize(("series", "is_tried"), [(570, True), (575, False)])
def test_a_forward_compatibility_driver_is_only_for_the_drivers_that_it_lists(host, series, is_tried):
    library = driver(host.sysroot / "usr/local/cuda-13.2/compat", 595, 13020) / "libcuda.so.595.10"
    (host.folder / "note").write_bytes(b'NVIDIA Corporation\0\0{"format":1,"driver":[535,570,580,590,595]}\0')
    check("objcopy", "--add-section", f".note.cuda.fwd_compatibility={host.folder}/note", library)
    kernel_module(host.pretend_torch("13.0"), series)
    assert host.doctor()["forward_drivers"] == ["/usr/local/cuda-13.2/compat/libcuda.so.1"] * is_tried


@pytest.mark.parametrize(("series", "asked"), [(570, "cuda-compat>=12.9 "), (550, "cuda-compat>=12.9,<13.2 ")])
def test_the_one_that_is_fetched_supports_the_driver(host, series, asked):
    kernel_module(host, series)
    assert asked in host.cli("fix", "--dry-run", "--add", "cuda-compat").stdout


@pytest.mark.parametrize(
    ("name", "expected"),
    [("NVIDIA H200", True), ("NVIDIA A100-SXM4-80GB", True), ("Tesla T4", True), ("NVIDIA L40S", True),
     ("NVIDIA GeForce RTX 4090", False), ("NVIDIA RTX A500 Laptop GPU", False), ("NVIDIA RTX A6000", False)],
)  # fmt: skip
def test_forward_compatibility_is_offered_for_data_centre_gpus(name, expected):
    from cujitfix.inventory.model import Gpu
    from cujitfix.repair.forward import may_support

    assert may_support([Gpu(90, name)]) == expected


@pytest.mark.large
def test_the_real_warp_gets_the_driver_past_a_stub(machine):
    source = """
        #include <string.h>
        int cuDriverGetVersion(int *v) { *v = 12080; return STATUS; } int cuInit() { return 100; } static int none() { return 100; }
        int cuGetProcAddress(char *name, void **f) { *f = strcmp(name, "cuDriverGetVersion") ? (void *)none : (void *)cuDriverGetVersion; return STATUS; }
    """
    for folder, name, status in (("stubs", "libcuda.so", 34), ("system", "libcuda.so.1", 0)):
        (machine.folder / folder).mkdir()
        target = machine.folder / folder / name
        check(
            "gcc",
            "-shared",
            "-fPIC",
            f"-DSTATUS={status}",
            "-Wl,-soname,libcuda.so.1",
            "-o",
            target,
            "-xc",
            "-",
            input=source,
        )
        machine.on_loader_path(target.parent)
    machine.install("warp-lang==1.1.0", "numpy==1.26.4")
    script = "import warp; warp.init(); show(warp.context.runtime.core.cuda_driver_version())"
    assert "CUDA error 34" in machine.run(script).stderr and under(machine, "import", script) == 12080
