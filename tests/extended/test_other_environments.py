"""`--python`, uvx and pipx: cujitfix works on an environment that lacks it, and prints commands that work."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from support import downloads
from support.downloads import CUPY_13, HEADERS_12_9, nvjitlink, nvrtc, pair
from support.machine import ROOT, Machine

CUPY = 'import cupy; cupy.cuda.compiler._preprocess("", (), "80", "nvrtc")'


@pytest.fixture
def other(machine):
    """An environment with no cujitfix, no pip, and none of cujitfix's dependencies."""
    other = Machine(machine.home / "my project's")
    shutil.rmtree(other.site)
    other.site.mkdir()
    return other


def files(environment):
    return sorted(environment.prefix.rglob("*"))


def paste(machine, line, **variables):
    return machine.execute("/bin/sh", "-c", line, **variables)


def test_examine_fix_and_run_with_the_printed_commands(machine, other, wheelhouse):
    other.install(*CUPY_13, *HEADERS_12_9)
    machine.install("pip").driver("12.9", 89)
    machine.variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheelhouse(*pair("12.9")).as_uri()}
    before = files(other)
    done = machine.cli("doctor", "--python", other.prefix)
    verdict, command, examined = done.stdout.splitlines()[:3]
    assert (done.returncode, verdict) == (1, "cupy-cuda12x 13.6.0 will fail: No usable NVRTC 12 was found."), (
        done.stdout + done.stderr
    )
    assert examined == "Examined ~/my project's/env (--python)."
    fixed = paste(machine, command.removeprefix("  Run: ") + " --yes")
    assert fixed.returncode == 0 and "needs cujitfix." in fixed.stdout, fixed.stdout + fixed.stderr
    assert files(other) == before and machine.cli("doctor", "--quick").stdout.count("(store)") == 0

    (machine.cwd / "program.py").write_text(CUPY)
    assert "libnvrtc.so.12" in machine.execute(other.python, "program.py").stderr
    (run,) = [line for line in fixed.stdout.splitlines() if "program.py" in line]
    assert paste(machine, run).returncode == 0
    assert machine.cli("hook", "--python", other.python, "install").returncode == 0
    assert machine.execute(other.python, "program.py").returncode == 0
    assert not list(machine.site.glob("*hook*"))


def test_install_lines_name_the_other_python(machine, other):
    other.install(nvrtc("12.8"), nvjitlink("12.4"), "pip").pretend_torch("13.0")
    text = machine.driver("12.8", 89).cli("doctor", "--quick", "--python", other.python).stdout
    (line,) = [line for line in text.splitlines()[:3] if "pip install" in line]
    python = line.strip().removeprefix("Run: ").partition(" -m pip")[0]
    assert paste(machine, f"{python} -c 'import sys; print(sys.prefix)'").stdout == f"{other.prefix}\n"
    assert ": python -m pip" not in text and "&& python" not in text


def test_no_bytecode_is_written_and_the_callers_packages_stay_hidden(machine, other):
    other.install(*pair("12.8")).pretend_torch("12.8", body="import packaging")
    before = files(other)
    report = json.loads(machine.install(*CUPY_13).cli("doctor", "--json", "--python", other.python).stdout)
    assert [(entry["name"], entry["said"]) for entry in report["packages"]] == [
        ("torch", "ModuleNotFoundError: No module named 'packaging'")
    ]
    assert report["checks"]["link"] == "ok" and files(other) == before


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "does not exist"),
        ("folder", "holds no Python"),
        ("data", "cannot be run"),
        ("#!/bin/sh\necho hello", "does not answer as a Python"),
        ("#!/bin/sh\necho python 3 9", "is Python 3.9, and cujitfix needs 3.10 or later"),
    ],
)
def test_a_bad_python_is_named(machine, text, complaint):
    path = machine.cwd / "it"
    if text == "folder":
        path.mkdir()
    elif text:
        path.write_text(text)
        path.chmod(0o755)
    done = machine.cli("fix", "--python", path)
    assert (done.returncode, done.stdout) == (2, "") and complaint in done.stderr and str(path) in done.stderr


@pytest.mark.extended
def test_a_python_of_another_version(machine):
    prefix = downloads.conda("python=3.10")
    machine.install(*pair("12.8"), into=machine.folder / "wheels")
    done = machine.cli("doctor", "--python", prefix, PYTHONPATH=machine.folder / "wheels")
    assert "on Python 3.10." in done.stdout and "compile ok, link ok" in done.stdout, done.stdout + done.stderr


def test_a_tools_environment_examines_the_active_one(machine, other):
    def chosen(**variables):
        report = json.loads(machine.cli("doctor", "--quick", "--json", **variables).stdout)
        return report["python"]["prefix"] == "~/my project's/env", report["chosen_by"]

    assert chosen(VIRTUAL_ENV=other.prefix) == (False, None)
    (machine.prefix / "pipx_metadata.json").write_text("{}")
    assert "Name one with --python" in machine.cli("doctor").stderr
    assert chosen(VIRTUAL_ENV=other.prefix, CONDA_PREFIX=sys.prefix) == (True, "VIRTUAL_ENV")
    assert chosen(CONDA_PREFIX=other.prefix) == (True, "CONDA_PREFIX")
    assert chosen(PATH=f"{machine.python.parent}:{other.python.parent}") == (True, "the python on PATH")
    (machine.cwd / ".venv").symlink_to(other.prefix)
    assert chosen(CONDA_PREFIX=sys.prefix, CONDA_DEFAULT_ENV="base")[1] == "the .venv here"


def test_real_uvx(machine, other, wheelhouse):
    wheels = wheelhouse(nvjitlink("12.8"), "packaging", "filelock", "cuda-pathfinder", "cuda-bindings")
    tools = Path(sys.executable).parent
    downloads.check(tools / "uv", "build", "-q", "--wheel", "--out-dir", wheels, ROOT)
    (machine.folder / "bin").mkdir()
    for name in ("uv", "uvx"):
        (machine.folder / "bin" / name).symlink_to(tools / name)
    (machine.folder / "uv.toml").write_text(f"no-index = true\nfind-links = [{json.dumps(wheels.as_uri())}]")
    machine.variables |= {"UV_CONFIG_FILE": machine.folder / "uv.toml", "UV_PYTHON": machine.python.resolve()}
    machine.variables |= {"PATH": f"{machine.folder}/bin:/usr/bin:/bin", "VIRTUAL_ENV": other.prefix}
    other.install(nvrtc("12.8"), nvjitlink("12.4"))
    done = paste(machine, "uvx cujitfix doctor")
    _, command, examined = done.stdout.splitlines()[:3]
    assert done.returncode == 1 and examined.endswith("/env (VIRTUAL_ENV)."), done.stdout + done.stderr
    assert command.startswith("  Run: uvx cujitfix fix --python ")
    fixed = paste(machine, command.removeprefix("  Run: ") + " --yes", VIRTUAL_ENV=None)
    assert fixed.returncode == 0 and "compile ok, link ok" in fixed.stdout, fixed.stdout + fixed.stderr
    assert paste(machine, "uvx cujitfix doctor").returncode == 0
    ran = paste(
        machine,
        f"PATH={shlex.quote(str(other.python.parent))}:$PATH uvx cujitfix run -- python -c 'import sys; print(sys.prefix)'",
    )
    assert ran.stdout == f"{other.prefix}\n", ran.stderr
