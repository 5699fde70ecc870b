"""A new part is one row, and a new package one file and a word in the hook."""

import json
import shutil
import zipfile

from cujitfix.catalog.packages import rows_for
from cujitfix.inventory import take_inventory
from cujitfix.settings import read_settings
from support.downloads import check, pair
from support.machine import ROOT, codes

PART = """
PARTS["cumade"] = Part(
    "cumade", "cuMADE", ("libcumade.so.{}",), (), _wheels("nvidia-cumade"), "cumade", "libcumade", numbers={12: ("12",)}
)
"""
PACKAGE = """
from cujitfix.catalog.rows import Job, Need, Row

_JOB = Job(module="maker", imports="import maker", rehearsal="assert maker.answer == 42", why_not_run="it is made up")
_NEEDS = (Need(parts=("cumade",), before="maker", major=12),)
ROWS = (Row(name="maker", distributions=("maker",), modules=("maker",), needs=_NEEDS, job=_JOB),)
"""
MAKER = "import ctypes; answer = ctypes.CDLL('libcumade.so.12').answer()"


def made_up_wheel(folder):
    library, info = folder / "libcumade.so.12", "nvidia_cumade_cu12-12.1.0.dist-info"
    check(
        "gcc", "-shared", f"-Wl,-soname,{library.name}", "-o", library, "-xc", "-", input="int answer() { return 42; }"
    )
    with zipfile.ZipFile(folder / "nvidia_cumade_cu12-12.1.0-py3-none-any.whl", "w") as wheel:
        wheel.write(library, f"nvidia/cumade/lib/{library.name}")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: nvidia-cumade-cu12\nVersion: 12.1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return folder


def test_a_made_up_part_and_consumer(machine, tmp_path):
    source = shutil.copytree(ROOT / "src", tmp_path / "src")
    with open(source / "cujitfix/catalog/parts.py", "a") as file:
        file.write(PART)
    (source / "cujitfix/catalog/packages/maker.py").write_text(PACKAGE)
    hook = source / "cujitfix_hook.py"
    hook.write_text(hook.read_text().replace(" jaxlib ", " jaxlib maker "))
    (machine.site / "cujitfix-source.pth").write_text(str(source))
    machine.install("pip", *pair("12.8")).driver("12.8", 89).pretend("maker", "1.0", files={"maker.py": MAKER})
    assert "libcumade.so.12: cannot open" in machine.run("import cujitfix, maker").stderr
    report = machine.doctor()
    assert codes(report) == ["library-not-found"] and "maker 1.0 needs" in json.dumps(report["findings"])
    assert [item["requirement"] for item in report["repair"]] == ["nvidia-cumade-cu12==12.*"]

    assert machine.cli("fix", "--yes", "--wheels", made_up_wheel(tmp_path)).returncode == 0
    assert "libcumade.so.12: cannot open" in machine.run("import maker").stderr
    script = """
        import cujitfix
        assert "libcumade" not in open("/proc/self/maps").read()  # not before it is needed
        import maker
        show(maker.answer)
    """
    assert machine.value(script) == 42
    (note,) = [finding for finding in machine.doctor()["findings"] if finding["facts"].get("consumer") == "maker"]
    assert note["facts"]["cured"] and "libcumade.so.12" in note["summary"]
    (package,) = machine.doctor()["packages"]
    assert (package["name"], package["outcome"], package["reached"]) == ("maker", "needs-cujitfix", "rehearsal")
    assert machine.cli("hook", "install").returncode == 0 and machine.value("import maker; show(maker.answer)") == 42


def test_the_hook_knows_every_consumers_modules(machine):
    """It cannot read the table: that would slow every start of Python."""
    known = machine.value("import cujitfix_hook; show(sorted(cujitfix_hook.CONSUMER_MODULES))")
    assert known == sorted({module for row in rows_for() for module in row.modules})


def test_another_root_can_be_examined(machine):
    toolkit = machine.toolkit(*pair("12.4"))
    found = take_inventory(read_settings(), root=str(machine.sysroot)).of("nvrtc", 12)
    assert str(toolkit / "lib64/libnvrtc.so.12") in [copy.path for copy in found]
