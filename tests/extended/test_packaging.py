"""It installs outside the checkout in every usual way, and the documentation's code runs."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support import downloads
from support.downloads import CUPY_13, CUPY_14, HEADERS_13_0, check, pair
from support.machine import ROOT
from support.parts import NVCC_13_0

UV = [Path(sys.executable).with_name("uv"), "--quiet"]
pytestmark = pytest.mark.xdist_group("packaging")


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    check(*UV, "build", "--python", sys.executable, "--out-dir", folder, ROOT)
    # The working tree as it is now, in a repository of its own.
    git = [
        "git",
        f"--git-dir={folder / 'repository'}",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=t",
        "-c",
        "user.email=t@example.org",
    ]
    check("git", "init", "-q", "--bare", folder / "repository")
    check(*git, "add", "src", "pyproject.toml", "README.md", "LICENSE", cwd=ROOT)
    check(*git, "commit", "-qm", "Test", cwd=ROOT)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+file://{folder}/repository",
    }


def install(machine, tool, *what, python=sys.executable):
    """Into a new environment, in which the main job must then run."""
    prefix = machine.folder / "installed"
    if not prefix.exists():
        check(python, "-m", "venv", "--without-pip", prefix)
    target = prefix / "bin/python"
    if tool == "pip":
        check(sys.executable, "-m", "pip", "--python", target, "install", "-q", "--no-compile", *what)
    else:
        check(*UV, "pip", "install", "--python", target, *what)
    return target


def assert_main_job_runs(machine, python):
    machine.install(*pair("13.0"), into=machine.folder / "wheels")
    machine.variables["PYTHONPATH"] = machine.folder / "wheels"
    done = machine.execute(python, ROOT / "examples/first_kernel.py")
    assert "chosen" in done.stdout and "cubin for sm_89" in done.stdout and not done.stderr, done.stdout + done.stderr
    assert "compile ok, link ok" in machine.execute(python.with_name("cujitfix"), "doctor").stdout
    assert machine.execute(python, "-c", "import sys; sys.exit('cujitfix_hook' in sys.modules)").returncode == 0


@pytest.mark.parametrize("tool", ["pip", "uv"])
@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_each_source_installs_with_each_tool(machine, sources, source, tool):
    python = install(machine, tool, sources[source])
    assert_main_job_runs(machine, python)
    (package,) = python.parents[1].glob("lib/*/site-packages/cujitfix")
    assert (package / "py.typed").exists() and (package / "cli/startup/sitecustomize.py").exists()


@pytest.mark.parametrize("tool", ["pip", "uv"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_cures_and_builds(machine, sources, source, tool):
    python = install(machine, tool, sources[source])
    command, job = python.with_name("cujitfix"), 'import cupy; cupy.cuda.compiler._preprocess("", (), "80", "nvrtc")'
    machine.install(*CUPY_13, *pair("12.9"), into=(cupy := machine.folder / "cupy"))
    assert "libnvrtc.so.12" in machine.execute(python, "-c", job, PYTHONPATH=cupy).stderr
    assert machine.execute(command, "run", "--", python, "-c", job, PYTHONPATH=cupy).returncode == 0

    machine.install(*pair("13.0"), *NVCC_13_0, into=(nvcc := machine.folder / "nvcc"))
    machine.variables |= {"PYTHONPATH": nvcc, "PATH": "/usr/bin:/bin"}
    (machine.cwd / "k.cu").write_text("__global__ void k() {}")
    assert machine.execute("sh", "-c", "nvcc -c k.cu").returncode == 127
    done = machine.execute(command, "build", "--", "sh", "-c", "nvcc -c k.cu")
    assert done.returncode == 0 and (machine.cwd / "k.o").exists(), done.stderr


def test_the_sdist_holds_what_releases_wrote(sources):
    with tarfile.open(sources["sdist"]) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    needed = {str(path.relative_to(ROOT)) for path in (ROOT / "tests/released").rglob("*") if path.is_file()}
    assert len(needed) > 20 and needed | {"tests/extended/test_promises.py"} <= held


@pytest.mark.extended
@pytest.mark.parametrize(("version", "resolution"), [("3.10", "lowest-direct"), ("3.15", "highest")])
def test_the_oldest_and_the_newest_that_we_claim(machine, sources, wheelhouse, version, resolution):
    base = downloads.conda(f"python={version}") / "bin/python"
    needs = re.findall(
        r'"(.*)",', (ROOT / "pyproject.toml").read_text().partition("\ndependencies = [")[2].partition("\n]")[0]
    )
    python = install(machine, "uv", "--resolution", resolution, sources["wheel"], *needs, "pip>=23", python=base)
    assert_main_job_runs(machine, python)
    command = python.with_name("cujitfix")
    assert (
        machine.execute(command, "fix", "--yes", "--cuda", "12.4", "--wheels", wheelhouse(*pair("12.4"))).returncode
        == 0
    )
    script = "import cuda.pathfinder as p, sys; print(p.load_nvidia_dynamic_lib('nvrtc').abs_path[-3:]); raise OSError('cudaErrorInsufficientDriver')"
    done = machine.execute(command, "run", "--", python, "-c", script, CUJITFIX_CUDA="12.4")
    assert done.stdout == ".12\n" and "[driver-too-old]" in done.stderr


@pytest.mark.parametrize(
    "beside",
    # PyTorch itself is gigabytes, so these are the packages that it shares with cujitfix, as 2.11 for CUDA 12 pins them.
    [CUPY_13[:1], CUPY_14[:1], ["cuda-bindings==12.9.4", "cuda-pathfinder==1.2.2", "filelock==3.13.1"]],
    ids=["cupy 13", "cupy 14", "torch"],
)
def test_installing_beside_others_changes_none_of_their_packages(machine, sources, beside):
    python = install(machine, "uv", *beside)
    before = set(python.parents[1].glob("lib/*/site-packages/*.dist-info"))
    install(machine, "pip", sources["wheel"])
    added = set(python.parents[1].glob("lib/*/site-packages/*.dist-info")) - before
    assert all(path.exists() for path in before) and not any(path.name.startswith("nvidia") for path in added)


@pytest.mark.parametrize("page", ["README.md", "docs/compiling.md"])
def test_the_documentations_code_runs(machine, page):
    machine.install(*pair("13.0"), *HEADERS_13_0)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    done = machine.pretend_torch("13.0").run("\n".join(blocks))
    assert blocks and (done.returncode, done.stderr) == (0, "")


def test_the_demo_command_works_in_a_clean_copy(tmp_path):
    tracked = check("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT)
    subprocess.run(
        ["tar", "-xC", tmp_path],
        input=subprocess.check_output(["tar", "-c", *tracked.splitlines()], cwd=ROOT),
        check=True,
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "dev.py", "demo"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    bare, _, cured = done.stdout.partition("=== The same program")
    assert done.returncode == 0 and "may need newer version of nvJitLink" in bare and "It works" in cured, done.stdout
    assert re.search(r"built_with\)'\nCUDA 1\d", bare), done.stdout


def test_every_code_is_documented():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    used = set(re.findall(r'(?:Finding|Signature|_any_of|failure)\(\s*"([a-z-]+)"', source))
    assert len(used) > 25 and used <= set(
        re.findall(r"^### `([a-z-]+)`", (ROOT / "docs/findings.md").read_text(), re.MULTILINE)
    )


def test_a_program_that_pyinstaller_has_frozen(machine, sources):
    tools = machine.folder / "tools"
    downloads.check(sys.executable, "-m", "venv", tools)
    downloads.check(tools / "bin/pip", "install", "-q", "--no-deps", sources["wheel"])
    downloads.check(tools / "bin/pip", "install", "-q", "pyinstaller")
    (machine.cwd / "app.py").write_text(
        "import cujitfix; from cujitfix.catalog.packages import rows_for\n"
        "print(cujitfix.compile('#include <cstdint>\\n__global__ void k(std::int32_t *x) {}', arch=80).kind, len(rows_for()))"
    )
    downloads.check(tools / "bin/pyinstaller", "app.py", cwd=machine.cwd, env=os.environ | {"PYTHONPATH": ""})
    machine.install(*downloads.pair("13.0"), *downloads.HEADERS_13_0)
    done = machine.execute(machine.cwd / "dist/app/app", CUJITFIX_ROOT=machine.site)
    assert done.stdout == machine.execute(machine.python, "app.py").stdout and done.stdout.startswith("cubin"), (
        done.stderr
    )
