"""Real projects are built from source, on a machine with no toolkit, no conda and no driver."""

import lzma
import re
import urllib.parse
import urllib.request

import pytest

from support import downloads
from support.building import KERNEL, NETWORK, build, with_compiler, write
from support.sites import add_torch

DEBIAN = "http://deb.debian.org/debian"


@pytest.fixture
def builder(machine):
    machine.variables |= NETWORK | {"CUJITFIX_DRIVER": "13.0"}
    machine.seconds = 3000
    return with_compiler(machine.install("pip"))


def source_of(requirement):
    """Without pip, which would build it to learn its metadata."""
    name, version = requirement.split("==")

    def fetch(folder):
        page = f"https://pypi.org/simple/{name}/"
        links = re.findall(r'href="([^"#]+)', urllib.request.urlopen(page).read().decode())
        link = next(link for link in links if link.endswith(f"-{version}.tar.gz"))
        urllib.request.urlretrieve(urllib.parse.urljoin(page, link), folder / link.rpartition("/")[2])

    return next(downloads.once(f"sources/{requirement}", fetch).iterdir())


def test_pycuda(builder):
    command = ["python", "-m", "pip", "install", source_of("pycuda==2026.1")]
    done = build(builder, "--", *command)
    assert done.returncode == 0, done.stdout + done.stderr
    unmet = builder.execute("ldd", next(builder.site.glob("pycuda/_driver*.so"))).stdout
    assert re.findall(r"(\S+) => not found", unmet) == ["libcuda.so.1"]


def test_causal_conv1d(builder):
    add_torch(builder, 13)
    command = ["python", "-m", "pip", "install", "--no-deps", source_of("causal-conv1d==1.7.0")]
    assert builder.execute(*command, "--no-build-isolation").returncode
    done = build(builder, "--arch", "sm_89", "--", *command, CAUSAL_CONV1D_FORCE_BUILD="TRUE")
    assert done.returncode == 0, done.stdout + done.stderr
    assert builder.value("import torch, causal_conv1d_cuda as built; show(callable(built.causal_conv1d_fwd))")


def test_llama_cpp_is_configured_and_its_first_cuda_files_compile(builder):
    downloads.check("tar", "-xf", source_of("llama-cpp-python==0.3.16"), "--strip-components=1", "-C", builder.cwd)
    first = "ninja -C out -t targets all | grep -o '^[^:]*\\.cu\\.o' | head -2"
    line = f"cmake -G Ninja -B out -DGGML_CUDA=on && ninja -C out $({first})"
    assert builder.execute("sh", "-c", line).returncode
    done = build(builder, "--arch", "sm_89", "--", "sh", "-c", f"rm -rf out; {line}")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(list(builder.cwd.glob("out/**/*.cu.o"))) == 2


def headers_of(suite):
    def fetch(folder):
        listing = lzma.decompress(
            urllib.request.urlopen(f"{DEBIAN}/dists/{suite}/main/binary-amd64/Packages.xz").read()
        )
        path = re.search(rb"pool/main/g/glibc/libc6-dev_\S+", listing)[0].decode()
        urllib.request.urlretrieve(f"{DEBIAN}/{path}", folder / "headers.deb")
        downloads.check("dpkg", "-x", folder / "headers.deb", folder)

    return downloads.once(f"debian/{suite}", fetch) / "usr/include"


@pytest.mark.parametrize(("driver", "suite"), [("12.4", "trixie"), ("13.0", "sid")])
def test_a_newer_glibc_with_cuda_12_from_conda_forge_and_with_13(builder, driver, suite):
    write(builder, {"k.cu": f"#include <cmath>\n{KERNEL}"}).variables["CUJITFIX_DRIVER"] = driver
    done = build(builder, "--", "nvcc", "-c", "k.cu")
    assert done.returncode == 0 and ("py-rattler" in done.stderr) == (driver < "13"), done.stderr
    (builder.sysroot / "usr").mkdir(exist_ok=True)
    (builder.sysroot / "usr/include").symlink_to(headers_of(suite))
    own = next(builder.home.glob(".local/share/cujitfix/**/include/crt/math_functions.h")).parents[1]
    line = f'cp -rL "$CUDA_HOME/include" own && cp -f {own}/crt/math_functions.h own/crt && nvcc -Iown -c k.cu'
    unmended = build(builder, "--", "sh", "-c", line)
    assert "exception specification" in unmended.stderr
    for options in ([], ["--arch", "sm_89"]):
        done = build(builder, *options, "--", "nvcc", "-c", "k.cu")
        assert done.returncode == 0, done.stderr


def test_gxx_is_fetched_where_there_is_none(builder):
    (tools := builder.folder / "tools").mkdir()
    for name in ("sh", "env"):
        (tools / name).symlink_to(f"/usr/bin/{name}")
    builder.variables["PATH"] = f"{builder.python.parent}:{tools}"
    source = "#include <condition_variable>\nvoid idle(std::condition_variable &c, std::unique_lock<std::mutex> &l) { c.wait(l); }\n"
    write(builder, {"k.cu": source + KERNEL})
    assert builder.cli("fix", "--yes", "--add", "g++").returncode == 0
    done = build(builder, "--", "nvcc", "-shared", "-Xcompiler", "-fPIC", "k.cu", "-o", "k.so")
    assert done.returncode == 0 and "gxx=" not in done.stderr, done.stderr
    assert builder.value("import ctypes; show(bool(ctypes.CDLL('./k.so')))")
