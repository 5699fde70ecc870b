"""The madrona case, through the real wheel's binary."""

import os
import signal
from pathlib import Path

import pytest

from support import downloads, madrona
from support.downloads import CUSPARSE, MADRONA, nvjitlink, nvrtc, pair
from support.machine import MOCK_SOURCE, mock_driver

SCRIPT = Path(madrona.__file__)
FAILURE = "ERROR 4 in nvvmAddNVVMContainerToProgram"
# What PyTorch does at import.
TORCH = """
import ctypes, glob, os
class Tensor: pass
for path in sorted(glob.glob(os.path.dirname(__file__) + "/../nvidia/{}/lib/libnv*.so.*")):
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
"""


@pytest.fixture
def genesis(machine):
    assert os.uname().machine == "x86_64", "gs-madrona has wheels only for x86-64"
    stubs = madrona.driver_stubs(downloads.unpacked(MADRONA) / "gs_madrona/libmadgs_mgr.so", MOCK_SOURCE.read_text())
    driver = mock_driver(extra_source=stubs)
    return machine.install(MADRONA).driver("13.0", 89, folder=driver, init_status=100)


def run(machine, first=""):
    return machine.run(f"{first}\nimport runpy; runpy.run_path({str(SCRIPT)!r}, run_name='__main__')")


def assert_aborts(done):
    assert done.returncode == -signal.SIGABRT and FAILURE in done.stderr, done.stderr


def assert_links(done, release):
    assert (done.returncode, done.stdout, done.stderr) == (0, f"linked code from NVRTC {release}\n", "")


def test_nvrtc_13_is_bridged_to_its_own_linker(genesis):
    genesis.install(*pair("13.0")).pretend_torch("13.0", body=TORCH.format("cu13"))
    assert_aborts(run(genesis))
    assert_links(genesis.cli("run", "--", "python", SCRIPT), "13.0")
    assert_links(run(genesis, "import cujitfix"), "13.0")
    assert_links(run(genesis, "import gs_madrona, cujitfix"), "13.0")  # even when it comes late
    report = genesis.doctor()
    (note,) = [finding for finding in report["findings"] if finding["code"] == "linker-older-than-code"]
    assert report["sound"] and "bridge" in note["summary"] and "0.0.9" in note["fix"]


def test_the_bridge_changes_no_other_library(genesis):
    genesis.install(*pair("13.0"), nvjitlink("12.8"), CUSPARSE).pretend_torch("13.0", body=TORCH.format("cu13"))
    script = f"""
        import ctypes, cujitfix, runpy
        helpers = runpy.run_path({str(SCRIPT)!r})
        def address(function): return ctypes.cast(function, ctypes.c_void_p).value
        def create(path): return address(helpers["own_linker"](ctypes.CDLL(path)._name)["Create"])
        twelve, thirteen = ctypes.CDLL("libnvJitLink.so.12"), ctypes.CDLL("libnvJitLink.so.13")
        show([create({str(genesis.find("libcusparse.so.12"))!r}) == address(twelve["__nvJitLinkCreate_12_8"]),
              address(ctypes.CDLL(None)["__nvJitLinkCreate_12_4"]) == address(twelve["__nvJitLinkCreate_12_4"]),
              create({str(genesis.site / "gs_madrona/libmadgs_mgr.so")!r}) == address(thirteen["__nvJitLinkCreate_13_0"])])
    """
    assert genesis.value(script) == [True, True, True]


def test_nvrtc_12_8_against_its_bundled_12_4(genesis):
    genesis.install(*pair("12.8")).pretend_torch("12.8")
    assert_aborts(run(genesis))
    assert_links(run(genesis, "import cujitfix"), "12.8")
    assert_links(run(genesis, "import gs_madrona, cujitfix"), "12.8")
    assert not genesis.value("import cujitfix; show(any('madgs' in line for line in open('/proc/self/maps')))")


def test_a_setup_that_worked_is_left_alone(genesis):
    genesis.install(nvrtc("12.4"), *pair("13.0")).pretend_torch("12.4")
    assert_links(run(genesis), "12.4")
    assert_links(run(genesis, "import cujitfix"), "12.4")
    # A library's private CUDA 13 makes that NVRTC findable, so the bridge must follow.
    assert_links(run(genesis, "import cujitfix; cujitfix.ensure_toolchain(cuda=13)"), "13.0")


def test_without_a_cure_it_warns_first_and_fix_supplies_one(genesis, wheelhouse):
    genesis.install(nvrtc("13.0"), "pip").pretend_torch("13.0", body=TORCH.format("cu13"))
    done = genesis.cli("run", "--", "python", SCRIPT)
    assert_aborts(done)
    warning = done.stderr.partition(FAILURE)[0]
    assert "will abort" in warning and "`cujitfix fix`" in warning and "0.0.9" in warning
    assert "[linker-older-than-code]" in warning
    assert genesis.cli("fix", "--yes", "--wheels", wheelhouse(nvjitlink("13.0"))).returncode == 0
    assert_links(run(genesis, "import cujitfix"), "13.0")


def test_later_releases_need_no_bridge(machine):
    machine.install("gs-madrona==0.0.9", *pair("12.8"), *pair("13.0")).driver("13.0", 89)
    report = machine.doctor()
    (gets,) = [consumer["cujitfix"] for consumer in report["consumers"]]
    assert [gets[kind]["version"] for kind in ("nvrtc", "nvjitlink")] == ["12.8.93"] * 2 and not report["findings"]


@pytest.mark.parametrize("late", [False, True])
def test_a_source_build_gets_its_own_toolkits_linker(machine, late):
    """Built as madrona's CMake does, against a toolkit, but with its slots sealed, which is the harder case."""
    libraries = machine.toolkit(*pair("12.8"), at="modules/cuda") / "lib64"
    old = machine.install(nvjitlink("12.4")).find("libnvJitLink.so.12")
    symbol = "12_4" if late else "12_8"
    calls = ("Create", "AddData", "GetErrorLog", "Complete", "GetLinkedCubinSize")
    names = ["nvrtcVersion", *(f"__nvJitLink{call}_{symbol}" for call in calls)]
    source = "".join(f"int {name}(void); int use{name}(void) {{ return {name}(); }}" for name in names)
    binary = machine.site / "madrona_escape_room.so"
    flags = [f"-L{libraries}", "-lnvrtc", "-lnvJitLink", f"-Wl,-rpath,{libraries},-z,now,-z,relro"]
    downloads.check("gcc", "-shared", "-fPIC", "-o", binary, "-xc", "-", *flags, input=source)
    torch_comes_in = f"import ctypes; ctypes.CDLL({str(old)!r})\n"
    use = f"""
import runpy; helpers = runpy.run_path({str(SCRIPT)!r}); binary = ctypes.CDLL({str(binary)!r})
print("linked code from NVRTC", helpers["compile_and_link"](binary, helpers["own_linker"](binary._name)))
"""
    assert (FAILURE if late else "undefined symbol: __nvJitLink") in machine.run(torch_comes_in + use).stderr
    order = [torch_comes_in, "import cujitfix\n"]
    assert_links(machine.run("".join(order if late else order[::-1]) + use), "12.8")
