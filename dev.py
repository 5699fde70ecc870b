"""Sets up and runs the demonstration or the tests. Needs only Python, and a C compiler for the tests.

python3 dev.py demo
python3 dev.py test [--large] [PYTEST ARGUMENTS]    --large runs only the tests of packages of many gigabytes
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# Test marks, and the programs that they need beyond a C compiler.
EXTRA_TOOLS = {"conda": ["micromamba"], "wine": ["wine", "x86_64-w64-mingw32-gcc", "micromamba"]}


def run(*command):
    if status := subprocess.call([str(word) for word in command], cwd=ROOT):
        sys.exit(status)


def environment(name, *requirements):
    python = ROOT / name / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        print(f"Creating {name}...", flush=True)
        venv.create(ROOT / name, with_pip=True, symlinks=os.name != "nt")
    run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)
    return python


def demo():
    """A real mistake: pip lets NVRTC and nvJitLink drift apart, and the older linker cannot read the newer code."""
    broken = ["cuda-bindings==12.9.*", "nvidia-cuda-nvrtc-cu12==12.8.*", "nvidia-nvjitlink-cu12==12.4.*"]
    python = environment(".venv-demo", "-e", ".", *broken)
    program = ["python", "examples/knows_nothing.py"]
    with tempfile.TemporaryDirectory() as store:  # so that each run starts broken, and your own store is left alone
        path = f"{python.parent}{os.pathsep}{os.environ.get('PATH', '')}"
        variables = os.environ | {"PATH": path, "CUJITFIX_HOME": store, "PIP_QUIET": "2"}

        def step(title, *command):
            print(f"\n=== {title}\n$ {' '.join(command)}", flush=True)
            return subprocess.call([shutil.which(command[0], path=path), *command[1:]], cwd=ROOT, env=variables)

        if not step("1. The program fails", *program):
            sys.exit("It was meant to fail here.")
        step("2. cujitfix gets what is missing, and changes no package", "cujitfix", "fix", "--yes")
        sys.exit(step("3. The same program, under cujitfix", "cujitfix", "run", "--", *program))


def test(arguments):
    python = environment(".venv", "-e", ".[dev]")
    left_out = {}
    for mark, tools in EXTRA_TOOLS.items():
        if missing := [tool for tool in tools if not shutil.which(tool)]:
            left_out[mark] = f"The {mark} tests need {', '.join(missing)}, which this machine lacks."
    if left_out and os.environ.get("CI"):
        sys.exit("\n".join(left_out.values()))
    run(python, "-m", "ruff", "check")
    run(python, "-m", "ruff", "format", "--check")
    for platform in ("linux", "win32"):
        run(python, "-m", "mypy", "--platform", platform)
    tier = "large" if "--large" in arguments else "not large"
    arguments = [word for word in arguments if word != "--large"]
    marks = ["-m", " and ".join([tier, *(f"not {mark}" for mark in left_out)])]
    try:
        run(python, "-m", "pytest", "-q", "-n", min(os.cpu_count() or 1, 8), *marks, *arguments)
    finally:
        for message in left_out.values():
            print(f"LEFT OUT: {message}")


if __name__ == "__main__":
    if sys.argv[1:] == ["demo"]:
        demo()
    elif sys.argv[1:2] == ["test"]:
        test(sys.argv[2:])
    else:
        sys.exit(__doc__)
