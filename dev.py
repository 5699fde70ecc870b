"""Sets up and runs the demonstration or the tests. Needs only Python, and a C compiler for the tests.

python3 dev.py demo
python3 dev.py test [--large] [PYTEST ARGUMENTS]    --large runs only the tests of packages of many gigabytes
"""

import ctypes
import os
import shutil
import subprocess
import sys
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


def driver_major():
    try:
        driver, version = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"), ctypes.c_int()
    except OSError:
        return None
    return None if driver.cuDriverGetVersion(ctypes.byref(version)) else version.value // 1000


def demo():
    major = 12 if driver_major() == 12 else 13
    python = environment(".venv-demo", "-e", f".[cu{major}]", f"cuda-bindings=={major}.*")
    run(python, "examples/first_kernel.py")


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
