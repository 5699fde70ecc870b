"""Each of the resolver's rules, on real libraries."""

import struct

import pytest

from support import downloads
from support.downloads import CUSPARSE, nvjitlink, nvrtc, pair
from support.machine import merge, mock_driver, replace

RELEASES = ["12.1", "12.4", "12.8", "12.9", "13.0", "13"]


def release_of(name):
    return downloads.version_of(nvrtc(name)).rpartition(".")[0]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("layout", ["wheel", "toolkit"])
def test_every_release_is_pinned_and_works(machine, release, layout):
    machine.install(*pair(release)) if layout == "wheel" else machine.toolkit(*pair(release))
    machine.driver("13.9", gpus=89)
    found = machine.value(
        """
        import cujitfix, ctypes
        major = ctypes.c_int()
        ctypes.CDLL(None).nvrtcVersion(ctypes.byref(major), ctypes.byref(ctypes.c_int()))  # only if RTLD_GLOBAL
        tc = cujitfix.ensure_toolchain()
        assert tc is cujitfix.ensure_toolchain() and major.value == tc.nvrtc.version.major
        assert {os.path.realpath(copy.path) for copy in (tc.nvrtc, tc.nvjitlink)} < set(mapped())
        show([str(tc.nvrtc.version), str(tc.nvjitlink.version), tc.nvrtc.origin, str(tc.driver.version),
              build(cujitfix, None).arch, len(mapped())])
        """
    )
    versions = [downloads.version_of(requirement) for requirement in pair(release)]
    assert found == [*versions, layout, "13.9", "sm_89", 3]
    assert "cuInit" not in [call for call, _ in machine.driver_calls()]


def test_the_major_is_at_most_the_drivers(machine):
    machine.install(*pair("13.0"), *pair("12.8"))
    assert machine.pinned() == ["13.0", "13.0"]
    assert machine.driver("12.8").pinned() == ["12.8", "12.8"]
    assert machine.refusal("cujitfix.ensure_toolchain(cuda=13)")[0] == "driver-too-old"


def test_an_old_driver_is_named_ahead_of_a_missing_library(machine):
    machine.driver("12.4")
    assert machine.refusal()[0] == "library-not-found"
    assert machine.refusal("cujitfix.ensure_toolchain(cuda=13)")[0] == "driver-too-old"
    machine.install(*pair("13.0"))
    assert machine.refusal()[0] == "driver-too-old"
    assert machine.value("import cujitfix; show(mapped())") == []


def test_the_linker_is_as_new_as_the_compiler(machine):
    machine.install(nvrtc("12.8"), nvjitlink("12.4"))
    code, text = machine.refusal()
    assert code == "linker-older-than-code" and "12.4.127" in text and "12.8.93" in text
    assert machine.refusal("build(cujitfix)")[0] == "linker-older-than-code"
    machine.toolkit(nvrtc("12.1"), at="usr/local/cuda-12.1")
    assert machine.pinned() == ["12.1", "12.4"]
    machine.toolkit(nvjitlink("12.9"), at="usr/local/cuda-12.9")
    assert machine.pinned() == ["12.8", "12.9"]


def test_the_linker_has_the_symbols_that_consumers_need(machine):
    machine.install(*pair("12.4"), CUSPARSE)
    assert machine.refusal(warns=True)[0] == "linker-too-old"
    machine.toolkit(nvjitlink("12.8"))
    assert machine.pinned() == ["12.4", "12.8"]


def test_nvrtc_comes_with_its_own_builtins(machine):
    machine.install(*pair("12.8"))
    builtins = machine.find("libnvrtc-builtins.so.12.8")
    builtins.unlink()  # its .alt twin stays, and so does another release's
    builtins.with_suffix(".4").symlink_to(next(downloads.unpacked(nvrtc("12.4")).rglob("libnvrtc-builtins.so.*")))
    code, text = machine.refusal()
    assert code == "builtins-not-found" and "12.8.93" in text
    machine.toolkit(nvrtc("12.1"))
    assert machine.pinned() == ["12.1", "12.8"]


def test_stubs_and_alt_twins_are_never_chosen(machine):
    stubs = machine.toolkit(*pair("12.4")) / "lib64" / "stubs"
    stub = "int nvrtcVersion(void) { return 1; }"
    downloads.check(
        "gcc", "-shared", "-Wl,-soname,libnvrtc.so.12", "-o", stubs / "libnvrtc.so.12", "-xc", "-", input=stub
    )
    machine.on_loader_path(stubs).install(nvrtc("12.8"))
    machine.find("libnvrtc.so.12").unlink()
    machine.find("libnvrtc.alt.so.12").with_name("libnvrtc.so.12").symlink_to("libnvrtc.alt.so.12")
    assert machine.pinned() == ["12.4", "12.4"]
    reasons = [library["reason"] for library in machine.doctor()["libraries"]]
    assert "the file is a stub" in reasons and any("alt" in reason or "no CUDA version" in reason for reason in reasons)


@pytest.mark.parametrize(
    ("gpus", "visible", "expected"),
    [
        ("61", None, "12.8"),
        ("89", None, "13.0"),
        ("61,89", None, "12.8"),
        ("61,89", "0", "13.0"),
        ("61,89", "GPU-0", "12.8"),
    ],
)
def test_nvrtc_knows_the_visible_gpus(machine, gpus, visible, expected):
    machine.install(*pair("13.0"), *pair("12.8")).driver("13.0", gpus)
    assert machine.pinned(CUDA_VISIBLE_DEVICES=visible) == [expected, expected]


def test_a_gpu_that_no_nvrtc_knows(machine):
    code, text = machine.install(*pair("12.8")).driver("13.0", 121).refusal()
    assert code == "arch-unsupported" and "sm_121" in text
    assert machine.value("import cujitfix; show(build(cujitfix).arch)") == "sm_80"


def test_nvml_is_asked_only_when_the_choice_depends_on_it(machine):
    machine.install(*pair("12.4")).driver("13.0", 89).value("import cujitfix; show(0)")
    assert machine.driver_calls() == []
    machine.install(*pair("13.0")).value("import cujitfix; show(0)")
    assert [call for call, _ in machine.driver_calls()] == ["nvmlInit"]


@pytest.mark.parametrize(
    ("driver", "expected"), [("12.0", "12.4"), ("12.6", "12.4"), ("12.8", "12.8"), ("13.0", "12.9")]
)
def test_nvrtc_matches_the_driver(machine, driver, expected):
    machine.install(*pair("12.9")).driver(driver)
    for release in ("12.4", "12.8"):
        machine.toolkit(*pair(release), at=f"usr/local/cuda-{release}")
    assert machine.pinned() == [expected, "12.9"]  # the linker is the environment's own


def test_ptx_for_an_older_driver_warns_and_a_cubin_does_not(machine):
    machine.install(*pair("12.8")).driver("12.4")
    assert machine.pinned() == ["12.8", "12.8"]
    assert "[ptx-too-new]" in machine.run("import cujitfix; cujitfix.compile(KERNEL, arch=80, output='ptx')").stderr


def test_the_environments_own_linker_beats_a_newer_one(machine):
    machine.install(*pair("12.4")).toolkit(nvjitlink("12.9"))
    assert machine.pinned() == ["12.4", "12.4"]


@pytest.mark.parametrize("release", ["11.8", "12.8"])
def test_nvrtc_without_a_linker(machine, release):
    assert machine.install(nvrtc(release)).driver("12.8").pinned() == [release, None]
    assert machine.refusal("build(cujitfix)")[0] == "library-not-found"


def test_two_callers_get_different_toolchains(machine):
    machine.install(*pair("13.0"), *pair("12.9")).driver("13.0")
    machine.toolkit(*pair("13"))
    found = machine.value(
        """
        import cujitfix
        chains = [cujitfix.ensure_toolchain(**asked) for asked in ({"cuda": 12}, {"min_version": "13.1"}, {}, {"arch": 61})]
        assert all(build(tc).data for tc in chains) and chains[0]._pair.pair is chains[3]._pair.pair
        def written_by(on): return on.compile(KERNEL, output="ptx", arch=80).data.split(b"release ")[1][:4].decode()
        show([written_by(on) for on in (*chains, cujitfix)])
        """,
        warns=True,  # PTX from the newest is too new for this driver
    )
    assert found == ["12.9", release_of("13"), "13.0", "12.9", "13.0"]
    assert machine.refusal("cujitfix.ensure_toolchain(min_version='14.1')")[0] == "driver-too-old"
    assert machine.refusal("cujitfix.ensure_toolchain(min_version='13.99')")[0] == "library-not-found"


def test_the_builtins_case(machine):
    machine.install(nvrtc("13.0"))
    script = f"""
import ctypes
nvrtc, program, log = ctypes.CDLL({str(machine.find("libnvrtc.so.13"))!r}), ctypes.c_void_p(), ctypes.create_string_buffer(999)
nvrtc.nvrtcCreateProgram(ctypes.byref(program), KERNEL.encode(), b"k.cu", 0, None, None)
status = nvrtc.nvrtcCompileProgram(program, 0, None)
nvrtc.nvrtcGetProgramLog(program, log)
show([status, log.value.decode()])
"""
    assert "failed to open libnvrtc-builtins.so.13.0" in machine.value(script)[1]
    assert machine.value("import cujitfix" + script) == [0, ""]


@pytest.mark.parametrize(
    ("where", "variable", "origin"),
    [
        ("some/where", "CUDA_HOME", "CUDA_HOME"),
        ("some/where", "CUDA_PATH", "CUDA_PATH"),
        ("some/where", "CUJITFIX_ROOT", "CUJITFIX_ROOT"),
        ("opt/cuda", None, "toolkit"),
        ("opt/nvidia/hpc_sdk/Linux_x86_64/24.5/cuda/12.4", None, "hpc-sdk"),
    ],
)
def test_toolkits_are_found(machine, where, variable, origin):
    root = machine.toolkit(*pair("12.4"), at=where)
    script = "import cujitfix; show(cujitfix.ensure_toolchain().nvrtc.origin)"
    assert machine.value(script, **({variable: f'"{root}"'} if variable else {})) == origin


def test_library_folders_are_found(machine):
    script = "import cujitfix; tc = cujitfix.ensure_toolchain(); show([tc.nvrtc.origin, str(tc.nvrtc.version)])"
    folder = machine.toolkit(*pair("12.4"), at="odd") / "lib64"
    assert machine.value(script, LD_LIBRARY_PATH=f":relative:{folder}") == ["LD_LIBRARY_PATH", "12.4.127"]
    machine.loader_cache(folder)
    assert machine.value(script) == ["system", "12.4.127"]
    # A distribution's folder, with files whose names hold no minor.
    for requirement in pair("12.8"):
        merge(next(downloads.unpacked(requirement).glob("nvidia/*/lib")), machine.sysroot / "usr/lib/x86_64-linux-gnu")
    assert machine.value(script) == ["system", "12.8"]
    machine.install(*pair("12.9"), into=machine.folder / "extra")
    assert machine.value(script, PYTHONPATH=machine.folder / "extra") == ["wheel", "12.9.86"]


@pytest.mark.parametrize("target", ["sbsa-linux", "aarch64-linux"])
def test_aarch64_layouts_are_searched(machine, target):
    root = machine.toolkit(nvjitlink("12.1"), target=target)
    (root / "lib64").unlink()
    library = (root / "targets" / target / "lib" / "libnvJitLink.so.12").resolve()
    data = library.read_bytes()
    replace(library, data[:18] + struct.pack("<H", 183) + data[20:])
    script = """
        real = os.uname()
        os.uname = lambda: os.uname_result((*real[:4], "aarch64"))
        import cujitfix.inventory, cujitfix.settings
        show([[copy.title, copy.defect] for copy in cujitfix.inventory.take_inventory(cujitfix.settings.read_settings()).copies])
    """
    assert machine.value(script, CUJITFIX_DISABLE=1) == [["nvJitLink 12.1.105", None]]


@pytest.mark.extended
def test_conda_forges_layout(machine):
    prefix = downloads.conda("cuda-nvrtc=12.9", "libnvjitlink=12.9")
    assert machine.pinned(CONDA_PREFIX=prefix) == ["12.9", "12.9"]
    libraries = machine.doctor(CONDA_PREFIX=prefix)["libraries"]
    assert [(item["kind"], item["origin"]) for item in libraries] == [
        (k, "conda") for k in ("nvrtc", "nvjitlink", "builtins")
    ]


def test_stale_metadata_does_not_fool_the_version(machine):
    machine.install(*pair("12.8"))
    next(machine.site.glob("nvidia_cuda_nvrtc*")).rename(machine.site / "nvidia_cuda_nvrtc_cu12-12.1.105.dist-info")
    assert machine.pinned() == ["12.8", "12.8"]


@pytest.mark.parametrize(("folder", "origin"), [("usr/lib/wsl/lib", "wsl"), ("usr/local/cuda/compat", "compat")])
def test_wsl_and_compat_drivers(machine, folder, origin):
    merge(mock_driver(), machine.sysroot / folder)
    machine.install(*pair("12.4")).driver("12.6", folder=machine.sysroot / (folder if origin == "compat" else "none"))
    script = "import cujitfix; driver = cujitfix.ensure_toolchain().driver; show([str(driver.version), driver.origin])"
    assert machine.value(script) == ["12.6", origin]


def test_a_stub_driver_counts_as_none(machine):
    machine.install(*pair("13.0")).driver("12.4", version_status=34)
    assert machine.pinned() == ["13.0", "13.0"]
    assert "[driver-stub]" in machine.pretend_torch("13.0").run("import cujitfix").stderr


def test_what_is_loaded_is_planned_around(machine):
    machine.install(*pair("12.8"))
    old = machine.toolkit(*pair("12.4"), at="hidden") / "lib64"
    script = """
        import ctypes
        ctypes.CDLL(os.environ["FIRST"])
        import cujitfix
        tc = cujitfix.ensure_toolchain()
        assert build(cujitfix).data
        show([str(tc.nvrtc.version.release), str(tc.nvjitlink.version.release)])
    """
    assert machine.value(script, FIRST=old / "libnvJitLink.so.12") == ["12.8", "12.8"]  # a private linker
    assert machine.value(script, FIRST=old / "libnvrtc.so.12", CUDA_HOME=old.parent) == ["12.4", "12.8"]


def test_it_says_when_it_came_too_late(machine):
    machine.install(*pair("12.8"), CUSPARSE)
    old = machine.toolkit(nvjitlink("12.4")) / "lib64/libnvJitLink.so.12"
    done = machine.run(f"import ctypes; ctypes.CDLL({str(old)!r}); import cujitfix")
    assert done.returncode == 0 and done.stderr.count("CujitWarning") == 1
    assert "[already-loaded]" in done.stderr and "cujitfix first" in done.stderr and "restart the kernel" in done.stderr
