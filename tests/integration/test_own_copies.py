"""A package that carries its own NVRTC or nvJitLink keeps it."""

import pytest

from support.carriers import HASHED, PLAIN, WHEELS, install_carrier
from support.downloads import CUSPARSE, nvjitlink, pair
from support.environments import Environment

FIRST = "import:cujitfix"
OLD_TOOLKIT = {"12.4": ["CUDA_HOME"]}
NVRTC, LINKER = ("nvrtc",), ("nvjitlink",)


def keeps(environment, *steps):
    """What the last step gets, once it is known to be the same with and without cujitfix."""
    bare = environment.run(*steps)
    assert environment.run(FIRST, *steps) == bare and not any("error" in got for got in bare.values())
    return bare[steps[-1]]


@pytest.mark.parametrize("copies", [PLAIN, HASHED])
@pytest.mark.parametrize(("name", "kinds"), [("torch", NVRTC), ("mypkg", NVRTC), ("mypkg", LINKER)])
def test_a_toolkit_that_lacks_the_gpu_does_not_replace_it(machine, name, kinds, copies):
    made = Environment("12.8", 120, toolkits=OLD_TOOLKIT, carriers={name: ("12.8", kinds, copies)}).lay_out(machine)
    assert keeps(made, f"use:{name}") == {kinds[0]: "12.8"}


@pytest.mark.parametrize("copies", [PLAIN, HASHED])
def test_nor_does_a_newer_one_that_cujitfix_compiles_with_first(machine, copies):
    carriers = {"mypkg": ("12.4", NVRTC + LINKER, copies)}
    made = Environment("12.8", 89, toolkits={"12.8": ["CUDA_HOME"]}, carriers=carriers).lay_out(machine)
    (machine.site / "compiles.py").write_text(
        "import cujitfix\nassert cujitfix.ensure_toolchain().nvrtc.version >= (12, 8)\n"
        "cujitfix.link([cujitfix.compile('__global__ void k() {}', output='ltoir')])"
    )
    got = made.run("import:compiles", "use:mypkg")
    assert got == {"import:compiles": {}, "use:mypkg": {"nvrtc": "12.4", "nvjitlink": "12.4"}}


def test_a_package_without_a_row_keeps_the_wheel_that_it_is_linked_to(machine):
    carriers = {"mypkg": ("12.8", NVRTC, WHEELS)}
    made = Environment(None, 120, [("nvrtc", "12.8")], False, {"12.4": ["cache"]}, carriers, cupy=13)
    assert keeps(made.lay_out(machine), "use:mypkg") == {"nvrtc": "12.8"}


def test_a_package_that_finds_none_is_cured_with_the_copy_that_another_carries(machine):
    made = Environment(None, 120, toolkits={"12.4": ["CUDA_PATH"]}, carriers={"mypkg": ("12.8",)}, cupy=13)
    assert "error" in made.lay_out(machine).run("use:cupy")["use:cupy"]
    assert list(made.run(FIRST, "use:cupy", "use:mypkg").values()) == [{"nvrtc": "12.8"}] * 2


def test_cupy_keeps_an_nvrtc_whose_ptx_serves_beside_a_carrier_that_knows_the_gpu(machine):
    made = Environment("13.0", 120, toolkits={"12.4": ["cache"]}, carriers={"torch": ("12.8",)}, cupy=13)
    assert keeps(made.lay_out(machine), "use:cupy") == {"nvrtc": "12.4"}


def test_a_second_major_is_no_reason_to_choose_for_cuda_bindings(machine):
    wheels = [("nvrtc", "12.8"), ("nvjitlink", "12.8")]
    made = Environment("12.8", 120, wheels, False, {"13.0": []}, {"mypkg": ("12.4",)}, bindings="12.9.8")
    assert keeps(made.lay_out(machine), "use:cuda-bindings") == {"nvrtc": "12.8", "nvjitlink": "12.8"}


def test_cuda_bindings_stay_on_the_major_that_knows_the_gpu(machine):
    wheels = [(kind, release) for kind in NVRTC + LINKER for release in ("12.8", "13.0")]
    made = Environment("13.0", 70, wheels, carriers={"mypkg": ("12.8", NVRTC + LINKER)}, bindings="12.9.8")
    assert keeps(made.lay_out(machine), "import:mypkg", "use:cuda-bindings") == {"nvrtc": "12.8", "nvjitlink": "12.8"}


def test_the_cure_of_cusparse_is_no_older_than_a_carried_linker(machine):
    made = Environment(None, 80, [("nvjitlink", "12.8")], False, {"12.4": ["LD_LIBRARY_PATH"]}, cusparse=True)
    made.carriers = {"mypkg": ("12.9", LINKER)}
    assert "undefined symbol" in made.lay_out(machine).run("use:cusparse")["use:cusparse"]["error"]
    assert list(made.run(FIRST, "use:cusparse", "use:mypkg").values()) == [{"nvjitlink": "12.9"}] * 2


def test_wheels_that_join_sys_path_too_late_are_told_so(machine):
    vendor = machine.folder / "vendor"
    machine.install(CUSPARSE, nvjitlink("12.8"), into=vendor).toolkit(*pair("12.4"))
    join = f"sys.path.insert(0, {str(vendor)!r})\n"
    load = f"import ctypes; ctypes.CDLL({str(vendor / 'nvidia/cusparse/lib/libcusparse.so.12')!r})\n"
    assert machine.run(join + load).returncode == machine.run(join + "import cujitfix\n" + load).returncode == 0
    explanation = machine.run("import cujitfix\n" + join + load).stderr.partition("cujitfix explains")[2]
    assert "own preload" in explanation and "Import cujitfix after changing sys.path" in explanation


@pytest.fixture
def crowded(machine):
    """So many packages that the list of carriers is kept."""
    for number in range(40):
        machine.pretend(f"filler{number}", "1")
    install_carrier(machine.site, "first", "12.4")
    return machine


def look(machine, **variables):
    """The carriers that importing finds, and whether it read any package's list of files."""
    script = """
        opened = []
        sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
        import cujitfix
        found = cujitfix.activation.active_survey().inventory.consumers
        show([sorted(each.name for each in found), any(path.endswith("RECORD") for path in opened)])
    """
    return machine.value(script, **variables)


def test_the_list_of_carriers_is_kept_until_a_package_is_installed(crowded):
    assert [look(crowded), look(crowded)] == [[["first"], True], [["first"], False]]
    assert len(list(crowded.home.glob(".cache/cujitfix/carried/v1/*"))) == 1
    install_carrier(crowded.site, "second", "12.4", copies=HASHED)
    assert [look(crowded), look(crowded)] == [[["first", "second"], True], [["first", "second"], False]]


def test_a_damaged_or_unwritable_list_costs_only_time(crowded):
    look(crowded)
    (index,) = crowded.home.glob(".cache/cujitfix/carried/v1/*")
    whole = index.read_bytes()
    for damaged in (b"", b"\xff\0" * 99, whole.partition(b"\n")[0], whole[:-9], whole.replace(b"first/", b"fyrst/")):
        index.write_bytes(damaged)
        assert look(crowded) == [["first"], True] and index.read_bytes() == whole
    index.unlink(), index.mkdir()
    assert look(crowded) == look(crowded, XDG_CACHE_HOME="/proc/none") == [["first"], True]
