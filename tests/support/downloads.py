"""Real packages, downloaded once into a cache. One that cannot be had fails the test."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from filelock import FileLock

CACHE = Path(os.environ.get("CUJITFIX_TEST_CACHE") or Path.home() / ".cache" / "cujitfix-tests")
# "13" is whatever is newest.
BUILDS = {"11.8": "11.8.89", "12.1": "12.1.105", "12.4": "12.4.127", "12.8": "12.8.93", "12.9": "12.9.86"}
BUILDS |= {"13.0": "13.0.88", "13.1": "13.1.80", "13": "13.*"}


def nvidia(name, release):
    return f"{name}{'' if release.startswith('13') else '-cu' + release[:2]}=={BUILDS[release]}"


def nvrtc(release):
    return nvidia("nvidia-cuda-nvrtc", release)


def nvjitlink(release):
    return nvidia("nvidia-nvjitlink", release)


def pair(release):
    return [nvrtc(release), nvjitlink(release)]


HEADERS_13_0 = ["nvidia-cuda-runtime==13.0.96", "nvidia-cuda-crt==13.0.88", "nvidia-cuda-cccl==13.0.85"]
HEADERS_12_9 = ["nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-nvcc-cu12==12.9.86", "nvidia-cuda-cccl-cu12==12.9.27"]
NUMPY = "numpy==2.2.*"
CUPY_13 = ["cupy-cuda12x==13.6.0", "fastrlock", NUMPY]
CUPY_14 = ["cupy-cuda12x==14.2.0", NUMPY]
CUSPARSE = "nvidia-cusparse-cu12==12.5.8.93"
MADRONA = "gs-madrona==0.0.7.post2"


def once(name, build):
    """The cache's folder of this name, made by `build(folder)` if no earlier run finished making it."""
    folder = CACHE / "".join(letter if letter.isalnum() or letter in "./-" else "_" for letter in name)
    done = folder.with_name(folder.name + ".done")
    if not done.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                done.touch()
    return folder


def check(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _tag(windows):
    return "windows" if windows else sys.implementation.cache_tag


def wheel(requirement, windows=False):
    platform = ["--platform", "win_amd64", "--python-version", "3.11"] if windows else []
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", *platform, requirement]
    return next(once(f"{_tag(windows)}/wheels/{requirement}", lambda folder: check(*pip, "-d", folder)).glob("*.whl"))


def unpacked(requirement, windows=False):
    def unpack(folder):
        with zipfile.ZipFile(wheel(requirement, windows)) as archive:
            for member in archive.infolist():
                path = archive.extract(member, folder)
                if member.external_attr >> 16 & 0o100:  # a program
                    os.chmod(path, 0o755)

    return once(f"{_tag(windows)}/unpacked/{requirement}", unpack)


def installed(*requirements):
    """A folder that holds these packages with all that they depend on."""
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", *requirements, "--target"]
    return once(f"{_tag(False)}/installed/{'+'.join(requirements)}", lambda folder: check(*pip, folder))


def version_of(requirement):
    return wheel(requirement).name.split("-")[1]


def conda(*packages, platform=None):
    def create(folder):
        folder.rmdir()
        target = ["--platform", platform] if platform else []
        variables = os.environ | {"MAMBA_ROOT_PREFIX": str(CACHE / "mamba")}
        with FileLock(CACHE / "mamba.lock"):
            check("micromamba", "create", "-qy", "-p", folder, *target, "-c", "conda-forge", *packages, env=variables)

    return once(f"conda/{platform or 'host'}-{'-'.join(packages)}", create)
