"""What lies in the current folder is not run, and is not taken for something else."""

import pytest

from support.downloads import pair
from support.machine import codes

KERNEL = """
import cujitfix, pathlib
for folder, value in ((".", 999), ("lib", 111), ("given", 222)):
    os.makedirs(folder, exist_ok=True)
    open(folder + "/config.h", "w").write(f"#define V {value}\\n")
BODY = "\\n__global__ void k(int *x) { *x = V; }"
TEXT, path = '#include "config.h"' + BODY, pathlib.Path("lib/k.cu")
path.write_text(TEXT)
def value(source, **more):
    ptx = cujitfix.compile(source, arch=80, output="ptx", **more).data
    return [number for number in (999, 111, 222, 7) if b" %d;" % number in ptx][0]
"""


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("path", 111),
        ("path, name='k.cu'", 111),
        ("path, name='k.cu', include_dirs=['given']", 111),
        ("TEXT, include_dirs=['given']", 222),
        ("TEXT, options=['-Igiven', '--time=-']", 222),
        ("TEXT, name='lib/k.cu', include_dirs=['given']", 111),
        ("""'#include "a.h"' + BODY, headers={'a.h': '#include "config.h"'}, include_dirs=['given']""", 222),
        ("TEXT, headers={'config.h': '#define V 7'}, include_dirs=['given']", 7),
        ("""'#include "lib/a.h"' + BODY, headers={'lib/a.h': '#include "config.h"'}, include_dirs=['given']""", 111),
        ("'/* first */ ' + TEXT, include_dirs=['given']", 222),
        ("TEXT", 999),
        ("TEXT, include_dirs=['absent']", 999),
    ],
)
def test_a_header_comes_from_the_current_folder_last(machine, arguments, expected):
    assert (
        machine.install(*pair("12.4")).value(f"{KERNEL}show([value({arguments}) for _ in range(2)])") == [expected] * 2
    )


def test_a_header_that_a_macro_names_is_never_the_wrong_one(machine):
    script = """
source = '#define NAME "config.h"\\n#include NAME' + BODY
refusal = str(failure(value, source, include_dirs=["given"]))
os.unlink("config.h")
show([refusal, value(source, include_dirs=["given"])])
"""
    refusal, value = machine.install(*pair("12.4")).value(KERNEL + script)
    assert "given/config.h" in refusal and value == 222


@pytest.mark.parametrize(
    ("name", "start"), [("torch", "-m"), ("json", "-m"), ("argparse", "-m"), ("importlib", "script")]
)
def test_doctor_runs_no_module_of_the_current_folder(machine, name, start):
    machine.install(*pair("12.8")).driver("12.8", 89)
    machine.pretend_torch("12.8", body="raise OSError('libcudnn.so.9: cannot open shared object file')")
    (machine.cwd / f"{name}.py").write_text("open('was run', 'w')")
    (script := machine.python.with_name("cujitfix")).write_text("import _cujitfix_command as c; exit(c.main())")
    done = machine.execute(machine.python, *(["-m", "cujitfix"] if start == "-m" else [script]), "doctor")
    assert done.returncode == 1 and "libcudnn.so.9" in done.stdout and not (machine.cwd / "was run").exists()
    assert start != "-m" or codes(machine.doctor()) == ["library-not-found"]


def test_run_does_not_let_it_hide_the_standard_library(machine):
    (machine.cwd / "statistics.py").write_text("mean = lambda numbers: 0")
    (machine.cwd / "mine.py").touch()
    (machine.folder / "job.py").write_text("import statistics; print(statistics.mean([1, 3]))")
    (machine.folder / "needs_it.py").write_text("import mine; print(2)")
    for value, script in (("${PYTHONPATH:+$PYTHONPATH:}/more", "job"), ("$PYTHONPATH:/more", "needs_it")):
        command = ["/bin/sh", "-c", f"PYTHONPATH={value} python ../{script}.py"]
        assert machine.execute(*command).stdout == machine.cli("run", "--", *command).stdout == "2\n"
