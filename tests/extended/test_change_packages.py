"""`fix --change-packages` and `--undo`, with the real pip and uv."""

import json
import random
import shutil

import pytest

from support import downloads, local_index
from support import small_builds as small
from support.local_index import UV
from support.machine import Machine

CHANGE = ("fix", "--yes", "--change-packages")
ON_GPU = "import torch, torchvision; torchvision.work(); torch.cuda.check(int(os.environ['MOCK_GPUS']))"
PROVIDER = "import onnxruntime; assert 'CUDA' in onnxruntime.InferenceSession().get_providers()[0]"
# The driver, the GPU, the steps of the install, and a program that fails.
BROKEN = {
    "a CPU-only build": ("12.8", 89, [("cpu", "torch==2.9.1", "torchvision==0.24.1")], ON_GPU),
    "no kernels": ("12.8", 120, [("cu126", "torch==2.9.1", "torchvision==0.24.1")], ON_GPU),
    "too new for the driver": ("12.8", 89, [("cu130", "torch==2.9.1", "torchvision==0.24.1")], ON_GPU),
    "a misfit": ("12.8", 89, [("", "torch==2.9.1", "torchvision==0.25.0")], ON_GPU),
    "two ONNX Runtimes": ("12.8", 89, [("", "onnxruntime-gpu"), ("", "onnxruntime")], PROVIDER),
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return local_index.publish(tmp_path_factory.mktemp("index"))


def broken(machine, index, kind, installer="uv"):
    driver, gpu, steps, job = BROKEN[kind]
    machine.driver(driver, gpu).variables |= index | {"VIRTUAL_ENV": machine.prefix}
    machine.python.with_name("uv").symlink_to(UV)
    if installer == "pip":
        machine.install("pip")
    if "ONNX" in kind:
        machine.install(downloads.NUMPY)
    for tag, *requirements in steps:
        source = (
            ["--index" if installer == "uv" else "--index-url", f"{index['CUJITFIX_PYTORCH_INDEX']}/{tag}"]
            if tag
            else []
        )
        done = machine.execute(
            *(["uv"] if installer == "uv" else ["python", "-m"]), "pip", "install", "--no-deps", *source, *requirements
        )
        assert done.returncode == 0, done.stderr
    assert machine.run(job).returncode
    return job


def contents(machine):
    paths = (path for path in machine.site.rglob("*") if path.is_file() and not path.is_symlink())
    return {
        str(path.relative_to(machine.site)): path.read_bytes()
        for path in paths
        if not {"__pycache__", ".cujitfix-changes"} & set(path.parts) and path.name != "uv_cache.json"
    }


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("kind", BROKEN)
def test_it_cures_and_is_undone_and_the_printed_line_cures_too(machine, index, kind, installer):
    job, before = broken(machine, index, kind, installer), contents(machine)
    line = machine.doctor()["next"][0]["command"]
    done = machine.cli(*CHANGE)
    assert done.returncode == 0 and machine.run(job).returncode == 0, done.stdout + done.stderr
    assert ("downgrade torchvision 0.25.0 to 0.24.1 (1 MB)" in done.stdout) == (kind == "a misfit")
    offline = {"PIP_INDEX_URL": None, "UV_DEFAULT_INDEX": None, "PIP_NO_INDEX": 1, "UV_OFFLINE": 1}
    assert machine.cli("fix", "--yes", "--undo", **offline).returncode == 0 and contents(machine) == before
    assert machine.cli("fix", "--yes", "--undo").returncode == 1
    pasted = machine.execute("/bin/bash", "-c", line)
    assert pasted.returncode == 0 and machine.run(job).returncode == 0, line + pasted.stderr


def test_nothing_changes_unasked_or_without_the_index(machine, index):
    broken(machine, index, "a CPU-only build")
    before = contents(machine)
    planned = machine.cli("fix", "--change-packages", "--dry-run")
    assert planned.returncode == 0 and "replace torch 2.9.1+cpu by 2.9.1+cu126" in planned.stdout
    assert "No package was changed" in machine.cli("fix", "--change-packages").stdout
    lost = machine.cli(*CHANGE, CUJITFIX_PYTORCH_INDEX=(machine.folder / "root").as_uri())
    assert lost.returncode == 1 and "[fetch-failed]" in lost.stderr and contents(machine) == before


def test_the_index_is_asked_and_other_packages_requirements_are_kept(machine, index, tmp_path):
    own = local_index.publish(tmp_path / "index")
    shutil.rmtree(tmp_path / "index/whl/cu126")
    job = broken(machine, own, "a CPU-only build")
    small.Package("app", "1", {}, requires=["torch<2.10"]).install(machine)
    for name in ("torch", "torchvision"):
        shutil.move(tmp_path / "index/whl/cu128" / name, tmp_path / name)
    small.torch("2.10.0", "cu128").publish(tmp_path / "index/whl/cu128")
    small.extension("torchvision", "0.25.0+cu128", "2.10.0", "cu128").publish(tmp_path / "index/whl/cu128")
    assert machine.cli(*CHANGE).returncode == 1
    shutil.rmtree(machine.site / "app-1.dist-info")
    done = machine.cli(*CHANGE)
    assert "upgrade torch 2.9.1+cpu to 2.10.0+cu128" in done.stdout and machine.run(job).returncode == 0, done.stdout


def test_a_change_that_harms_a_package_is_taken_back(machine, index, tmp_path):
    own = local_index.publish(tmp_path / "index")
    broken(machine, own, "a CPU-only build")
    bad = {"torch/__init__.py": "raise SystemError('no')", "torch/version.py": "cuda = '12.6'"}
    small.Package("torch", "2.9.1+cu126", bad).publish(tmp_path / "index/whl/cu126")
    before, done = contents(machine), machine.cli(*CHANGE)
    assert done.returncode == 1 and "taken back" in done.stderr and contents(machine) == before


def test_an_extension_without_a_fitting_wheel_is_offered_the_rebuild(machine, index):
    broken(machine, index, "a misfit")
    done = machine.cli(*CHANGE, UV_DEFAULT_INDEX=(machine.folder / "root").as_uri())
    assert done.returncode == 1 and "cujitfix build -- uv pip install" in done.stderr


def test_undo_refuses_to_lose_later_changes_and_clear_frees_its_files(machine, index):
    broken(machine, index, "a misfit")
    assert machine.cli(*CHANGE).returncode == 0 and "For --undo" in machine.cli("fix", "--list").stdout
    later = ["torchvision==0.24.1+cu126", "--index", f"{index['CUJITFIX_PYTORCH_INDEX']}/cu126"]
    assert machine.execute("uv", "pip", "install", "--no-deps", *later).returncode == 0
    before, done = contents(machine), machine.cli("fix", "--yes", "--undo")
    assert done.returncode == 1 and "torchvision" in done.stderr and contents(machine) == before
    assert machine.cli("fix", "--clear").returncode == 0 and not list(machine.site.glob(".cujitfix-changes/*/*"))


@pytest.mark.parametrize(
    ("installed_by", "step"),
    [
        ("conda", "conda install"),
        ("Poetry 2.1", "poetry add --source"),
        ("pdm", "pdm add"),
        ("uv-pixi", "pixi add --pypi"),
    ],
)
def test_other_managers_get_their_own_step(machine, index, installed_by, step):
    broken(machine, index, "a CPU-only build")
    next(machine.site.glob("torch-*/INSTALLER")).write_text(installed_by)
    before, done = contents(machine), machine.cli(*CHANGE)
    assert (
        done.returncode == 1
        and "[change-refused]" in done.stderr
        and step in done.stderr
        and contents(machine) == before
    )


def test_an_environment_that_is_not_the_users_is_refused(machine, index):
    broken(machine, index, "a misfit")
    script = f"import sys, _cujitfix_command, cujitfix.cli as cli; {{}}; sys.exit(cli.main({list(CHANGE)}))"
    (machine.cwd / "EXTERNALLY-MANAGED").touch()
    managed = "import sysconfig; sys.base_prefix = sys.prefix; get = sysconfig.get_path; sysconfig.get_path = lambda name, *a: '.' if name == 'stdlib' else get(name, *a)"
    assert "externally managed" in machine.run(script.format(managed)).stderr
    closed = "access = os.access; os.access = lambda path, mode, **k: mode != os.W_OK and access(path, mode, **k)"
    assert "cannot write to" in machine.run(script.format(closed)).stderr


def test_a_python_that_keeps_binary_wheels_in_lib64(machine, index, tmp_path):
    own = local_index.publish(tmp_path / "index")
    job = broken(machine, own, "a CPU-only build", "pip")
    pure = small.Package("symbols", "1", {"symbols.py": ""}, is_pure=True).publish(tmp_path / "index/whl/cu126")
    files = {name: data for name, data in small.torch("2.9.1", "cu126").files.items() if "dist-info" not in name}
    small.Package("torch", "2.9.1+cu126", files, requires=[pure.name]).publish(tmp_path / "index/whl/cu126")
    (machine.site / "lib64.pth").write_text(
        "import sys, sysconfig; sysconfig.get_config_vars()['platlibdir'] = 'lib64'"
    )
    done = machine.cli(*CHANGE)
    assert done.returncode == 0 and machine.run(f"import symbols; {job}").returncode == 0, done.stdout + done.stderr


def test_pytorchs_cure_stays_though_an_extension_has_no_wheel(machine, index):
    job = broken(machine, index, "too new for the driver")
    small.extension("attn", "1", "2.10.0", requires=["torch==2.10.0"]).install(machine)
    done = machine.cli(*CHANGE)
    assert done.returncode == 1 and "cujitfix build --" in done.stderr, done.stdout + done.stderr
    assert machine.run(job).returncode == 0


def test_an_unfinished_change_does_not_overwrite_later_work(machine, index):
    broken(machine, index, "a CPU-only build")
    dies = "from cujitfix.repair.changing.journal import Journal; Journal.commit = lambda self: os._exit(9)"
    assert (
        machine.run(f"import _cujitfix_command, cujitfix.cli as cli; {dies}; cli.main({list(CHANGE)})").returncode == 9
    )
    assert machine.execute("uv", "pip", "install", "torch==2.10.0", "torchvision==0.25.0").returncode == 0
    before, done = contents(machine), machine.cli("fix", "--list")
    assert "so it stays" in done.stdout and contents(machine) == before
    assert machine.cli("fix", "--yes", "--undo").returncode == 1 and contents(machine) == before


def test_a_requirement_stays_in_its_group(machine):
    manifest = """[project]
name = "work"
version = "1"
dependencies = []  # not "torch"
[project.optional-dependencies]
run = ["onnxruntime; python_version > '3'"]
[dependency-groups]
dev = [
    'torch',
]
"""
    (machine.cwd / "pyproject.toml").write_text(manifest)
    script = f"""
        import subprocess
        from cujitfix.remedies import ChangePackages
        from cujitfix.repair.projects import uv_edits
        change = ChangePackages(install=("onnxruntime-gpu", "torch==2.9.1"), owner="onnxruntime")
        for command in uv_edits(change, ".", ["onnxruntime"]):
            subprocess.run([{str(UV)!r}, *command[1:]], check=True)
        show("".join(open("pyproject.toml").read().split()))
    """
    edited = machine.value(script, UV_PYTHON=machine.python, UV_PYTHON_DOWNLOADS="never")
    assert all(part in edited for part in ("dependencies=[]", 'run=["onnxruntime-gpu"', 'dev=["torch==2.9.1"')), edited


@pytest.mark.parametrize("way", ["fix", "line"])
def test_in_a_uv_project_the_cure_outlasts_uv_run(tmp_path, index, way):
    machine = Machine(tmp_path / "machine")
    project, cpu = machine.cwd, f"{index['CUJITFIX_PYTORCH_INDEX']}/cpu"
    machine.python.with_name("uv").symlink_to(UV)
    machine.driver("12.8", 89).variables |= index | {
        "UV_PYTHON": machine.python.resolve(),
        "UV_PYTHON_DOWNLOADS": "never",
    }
    manifest = f"""[project]
name = "work"
version = "1"
requires-python = ">=3.10"
dependencies = ["torch==2.9.1", "torchvision"]  # mine

[[tool.uv.index]]
name = "cpu"
url = "{cpu}"
"""
    (project / "pyproject.toml").write_text(manifest)
    job = ["uv", "run", "python", "-c", f"import os; {ON_GPU}"]
    assert "not compiled with CUDA" in machine.execute(*job).stderr
    lock, there = (project / "uv.lock").read_text(), ["--python", project / ".venv"]
    if way == "line":
        line = json.loads(machine.cli("doctor", "--json", *there).stdout)["next"][0]["command"]
        assert machine.execute("/bin/bash", "-c", line).returncode == 0 and machine.execute(*job).returncode == 0
        return
    done = machine.cli(*CHANGE, *there)
    assert done.returncode == 0 and "+explicit = true" in done.stdout, done.stdout + done.stderr
    after = machine.execute(*job)
    assert (
        after.returncode == 0
        and "Installed" not in after.stderr
        and "# mine" in (project / "pyproject.toml").read_text()
    )
    assert machine.cli("fix", "--yes", "--undo", *there).returncode == 0
    assert ((project / "pyproject.toml").read_text(), (project / "uv.lock").read_text()) == (manifest, lock)
    assert "not compiled with CUDA" in machine.execute(*job).stderr


# Counts what the command does to the environment's files, and stops it at one of those steps.
STOPPED = """
import errno, signal, _cujitfix_command, cujitfix.cli as cli
steps, at, how = [], int(os.environ["AT"]), os.environ["HOW"]
def watch(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and str(arguments[0]).startswith(os.environ["SITE"]):
        steps.append(event)
        if len(steps) == at and how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if len(steps) == at:
            raise OSError(errno.ENOSPC, "No space left on device")
sys.addaudithook(watch)
status = cli.main(os.environ["WORDS"].split())
show(len(steps))
"""


def stopped(machine, words, at=0, how="kill"):
    return machine.run(STOPPED, WORDS=" ".join(words), AT=at, HOW=how, SITE=machine.site)


@pytest.mark.parametrize("seed", range(4))
def test_a_change_that_is_stopped_at_any_step_ends_as_it_was_or_as_planned(machine, index, seed):
    """The seeds share the steps between them, and choose how each is stopped."""
    generator = random.Random(seed)
    broken(machine, index, "a misfit")
    before = contents(machine)
    steps = int(stopped(machine, CHANGE).stdout.rpartition("=>")[2])
    after = contents(machine)
    undoing = int(stopped(machine, ("fix", "--yes", "--undo")).stdout.rpartition("=>")[2])
    assert steps > 20 and after != before and contents(machine) == before
    for at in range(1 + seed, steps + 1, 4):
        stopped(machine, CHANGE, at, generator.choice(["kill", "kill", "full"]))
        stopped(machine, ("fix", "--list"), generator.randint(1, undoing))  # the recovery may be stopped too
        assert machine.cli("fix", "--list").returncode == 0 and contents(machine) in (before, after), at
        if contents(machine) == after:
            stopped(machine, ("fix", "--yes", "--undo"), generator.randint(1, undoing))
            machine.cli("fix", "--yes", "--undo")
            assert contents(machine) == before, at
