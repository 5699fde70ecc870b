"""Sets up and runs the demonstration or the tests. Needs only Python.

python3 dev.py demo
python3 dev.py test [PYTEST ARGUMENTS]               the linters, and tests/unit and tests/integration
python3 dev.py test --extended [PYTEST ARGUMENTS]    tests/extended, tests/windows and tests/gpu
python3 dev.py test --large [PYTEST ARGUMENTS]       the tests of packages of many gigabytes
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TIERS = {
    "": "(unit or integration) and not extended and not large",
    "--extended": "(extended or windows or gpu) and not large",
    "--large": "large",
}
# The programs that the tests of each mark need. All of these also need a private mount namespace.
TOOLS = {
    "integration": ["g++"],
    "extended": ["g++", "git", "micromamba"],
    "windows": ["wine", "x86_64-w64-mingw32-gcc", "micromamba"],
    "large": ["g++", "micromamba"],
}


def run(*command):
    if status := subprocess.call([str(word) for word in command], cwd=ROOT):
        sys.exit(status)


def environment(name, *requirements):
    python = ROOT / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        print("Creating an environment...", flush=True)
        venv.create(ROOT / name, with_pip=True, symlinks=os.name != "nt")
    run(python, "-m", "pip", "install", "-qq", "--disable-pip-version-check", *requirements)
    return python


def demo():
    """Two real failures, in a new environment and a new store: your own are left alone."""
    with tempfile.TemporaryDirectory(prefix="demo") as folder:
        python = environment(Path(folder, "env"), "-e", ".", "cuda-bindings==12.9.*")
        shutil.copytree(ROOT / "examples", work := Path(folder, "work"))
        # As on a machine with no toolkit, where that leaves the system's compiler on PATH.
        folders = [
            each for each in os.get_exec_path() if shutil.which("g++", path=each) or not Path(each, "nvcc").exists()
        ]
        path = os.pathsep.join([str(python.parent), *folders])
        variables = os.environ | {"PATH": path, "CUJITFIX_HOME": folder, "PIP_QUIET": "2"}
        variables["PIP_DISABLE_PIP_VERSION_CHECK"] = "1"

        def step(title, line, works=True):
            print(f"\n=== {title}\n$ {line}", flush=True)
            program, *words = shlex.split(line)
            command = [shutil.which(program, path=path), *words]
            done = subprocess.run(command, cwd=work, env=variables, capture_output=not works, text=True)
            if not works:  # only the line that matters
                lines = (done.stdout + done.stderr).strip().splitlines()
                said = next((line for line in lines if "not found" in line), lines[-1]) if done.returncode else ""
                print(said.strip() or "(It works here: this machine has a toolkit.)")
            elif done.returncode:
                sys.exit(done.returncode)

        if sys.platform == "linux":
            step("1. With no nvcc to be found, a build fails", "pip install -v ./from_source", works=False)
            step("Put `cujitfix build --` in front", "cujitfix build --yes -- pip install ./from_source")
            step("It imports, without cujitfix", "python -c 'import twice; print(twice.built_with)'")
        # pip lets NVRTC and nvJitLink drift apart, and the older linker cannot read the newer code.
        environment(Path(folder, "env"), "nvidia-cuda-nvrtc-cu12==12.8.*", "nvidia-nvjitlink-cu12==12.4.*")
        step("2. A program fails, since its linker is older than its compiler", "python knows_nothing.py", works=False)
        step("cujitfix gets what is missing, and changes no package", "cujitfix fix --yes")
        step("The same program, under cujitfix", "cujitfix run -- python knows_nothing.py")


def lacks(mark, python):
    """What the tests of this mark need and this machine does not have."""
    if sys.platform != "linux" or os.uname().machine != "x86_64":
        return ["Linux on x86-64"]
    missing = [tool for tool in TOOLS[mark] if not shutil.which(tool)]
    trial = subprocess.run([python, "-m", "support.namespace"], cwd=ROOT / "tests", capture_output=True)
    return missing + ["root or user namespaces"] * bool(trial.returncode)


def test(arguments):
    python = environment(".venv", "-e", ".[dev]")
    tier = next((word for word in arguments if word in TIERS), "")
    wanted = {"": ["integration"], "--extended": ["extended", "windows"], "--large": ["large", "windows"]}[tier]
    left_out = {mark: missing for mark in wanted if (missing := lacks(mark, python))}
    messages = [f"LEFT OUT: the {mark} tests, which need {', '.join(left_out[mark])}." for mark in left_out]
    if messages and os.environ.get("CI"):
        sys.exit("\n".join(messages))
    if not tier:
        run(python, "-m", "ruff", "check")
        run(python, "-m", "ruff", "format", "--check")
        for platform in ("linux", "win32"):
            run(python, "-m", "mypy", "--platform", platform)
    marks = " and ".join([TIERS[tier], *(f"not {mark}" for mark in left_out)])
    others = [word for word in arguments if word != tier]
    try:
        run(python, "-m", "pytest", "-q", "-n", min(os.cpu_count() or 1, 8), "-m", marks, *others)
    finally:
        print(*messages, sep="\n")


if __name__ == "__main__":
    if sys.argv[1:] == ["demo"]:
        demo()
    elif sys.argv[1:2] == ["test"]:
        test(sys.argv[2:])
    else:
        sys.exit(__doc__)
