"""The CUJITFIX_* variables, and importing's promise never to raise."""

import pytest

from support.downloads import pair


def test_importing_is_silent_without_cuda(machine):
    done = machine.pretend_torch("13.0").run("import cujitfix")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert machine.refusal()[0] == "library-not-found"


def test_on_macos_it_imports_silently_and_explains_itself(machine):
    machine.install(*pair("12.4"))
    script = """
        import ctypes, platform, shutil
        sys.platform = "darwin"
        import cujitfix
        show([mapped(), str(failure(cujitfix.ensure_toolchain))])
    """
    loaded, text = machine.value(script)
    assert loaded == [] and "CUDA does not exist on this system (darwin)" in text


def test_disable_stops_importing_but_not_explicit_calls(machine):
    machine.install(*pair("12.4"))
    script = (
        "import cujitfix; before = mapped(); show([before, sys.excepthook is sys.__excepthook__, build(cujitfix).kind])"
    )
    assert machine.value(script, CUJITFIX_DISABLE=1) == [[], True, "cubin"]


def test_a_fault_is_one_warning_or_under_strict_an_error(machine):
    machine.pretend_torch("13.0").driver("12.4")
    done = machine.run("import cujitfix")
    assert done.returncode == 0 and done.stderr.count("CujitWarning: [driver-too-old]") == 1 and "Fix:" in done.stderr
    as_errors = machine.run("import cujitfix", PYTHONWARNINGS="error")
    assert as_errors.returncode == 0 and "driver-too-old" in as_errors.stderr
    twice = "show([failure(__import__, 'cujitfix').code for _ in range(2)])"
    assert machine.value(twice, CUJITFIX_STRICT=1) == ["driver-too-old"] * 2


def test_debug_tells_each_decision(machine):
    machine.install(*pair("12.8")).driver("12.4").toolkit(*pair("12.4"))
    lines = machine.run("import cujitfix", CUJITFIX_DEBUG=1).stderr.splitlines()
    assert any("NVRTC 12.8.93" in line and "newer than the driver" in line for line in lines)
    assert any("NVRTC 12.4.127" in line and "chosen: it matches the driver" in line for line in lines)


def test_pins_hold_and_never_fall_back(machine):
    machine.install(*pair("13.0"), *pair("12.9"))
    root = machine.toolkit(*pair("12.4"))
    assert machine.pinned(CUJITFIX_CUDA=12) == ["12.9", "12.9"]
    assert machine.pinned(CUJITFIX_CUDA="'12.4'") == ["12.4", "12.4"]
    assert machine.pinned(CUJITFIX_ROOT=root) == ["12.4", "12.4"]
    assert machine.pinned(CUJITFIX_ROOT=machine.site / "nvidia") == ["13.0", "13.0"]
    assert machine.refusal("cujitfix.ensure_toolchain(cuda=13)", CUJITFIX_CUDA=12)[0] == "library-not-found"
    for name, value in (("CUJITFIX_CUDA", "12.8"), ("CUJITFIX_ROOT", machine.home)):
        code, text = machine.refusal(warns=True, **{name: value})
        assert code == "library-not-found" and name in text
        assert machine.value("import cujitfix; show(mapped())", warns=True, **{name: value}) == []


def test_a_garbled_pin_does_not_fall_back_either(machine):
    assert (
        machine.install(*pair("12.4")).value("import cujitfix; show(mapped())", warns=True, CUJITFIX_CUDA="12.x") == []
    )


def test_planning_for_another_machine(machine):
    machine.install(*pair("13.0"), *pair("12.9"))
    assert machine.pinned(CUJITFIX_DRIVER="12.9") == ["12.9", "12.9"]
    assert machine.pinned(CUJITFIX_ARCH="sm_61") == ["12.9", "12.9"]
    assert machine.value("import cujitfix; show(build(cujitfix, None).arch)", CUJITFIX_ARCH="9.0a") == "sm_90a"


@pytest.mark.parametrize("name", ["CUDA", "DRIVER", "ARCH", "DEBUG", "CACHE_MB"])
def test_a_nonsensical_variable_is_named_and_an_empty_one_ignored(machine, name):
    machine.install(*pair("12.4"))
    name = f"CUJITFIX_{name}"
    done = machine.run("import cujitfix", **{name: "banana"})
    assert done.returncode == 0 and f"[invalid-setting] {name} is 'banana'" in done.stderr
    assert machine.pinned(**{name: ' "" '}) == ["12.4", "12.4"]
