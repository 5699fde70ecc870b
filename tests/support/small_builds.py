"""Small packages that are linked as real ones are: a PyTorch, and extensions that are built against it."""

import base64
import hashlib
import os
import sysconfig
import zipfile
from pathlib import Path

from support import downloads

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
_TORCH = """
import ctypes, os, types
from . import version
_lib = os.path.join(os.path.dirname(__file__), "lib")
for name in sorted(os.listdir(_lib), key=len):
    if name.startswith(("libtorch", "libc10")):
        ctypes.CDLL(os.path.join(_lib, name), ctypes.RTLD_GLOBAL)
def _check(arch):
    assert version.cuda, "Torch not compiled with CUDA enabled"
    assert any(arch // 10 == own // 10 for own in KERNELS), "no kernel image is available for execution on the device"
    driver = int(os.environ["MOCK_CUDA"]) // 1000
    assert int(version.cuda[:2]) <= driver, "The NVIDIA driver on your system is too old"
cuda = types.SimpleNamespace(get_arch_list=lambda: [f"sm_{arch}" for arch in KERNELS], check=_check)
backends = types.SimpleNamespace(cudnn=types.SimpleNamespace(version=lambda: 9))
"""
# As torchvision does, it goes on without its operators.
_SWALLOWING = """
import ctypes, os, torch
try:
    library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libops.so"))
except OSError as error:
    library, failure = None, error
def work():
    assert library, failure
"""
_MODULE = """
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C(void) { return PyModule_Create(&module); }
"""


def library(soname, defines=(), wants=(), links=(), source="", options=()):
    """The path of a shared library. `links` are paths."""
    text = source + "".join(f"int {name}(void) {{ return 0; }}\n" for name in defines)
    text += "".join(f"int {name}(void); void *wants_{index} = {name};\n" for index, name in enumerate(wants))
    command = ["gcc", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", f"-Wl,-soname,{soname}", *options]
    digest = hashlib.sha256(repr((command, text, links)).encode()).hexdigest()[:12]

    def build(folder):
        downloads.check(*command, "-o", folder / soname, "-xc", "-", "-xnone", "-Wl,--no-as-needed", *links, input=text)

    return downloads.once(f"small/{digest}", build) / soname


def versioned(soname, version):
    """A library whose one function, `newest`, has this symbol version."""
    script = downloads.once(f"small/{version}", lambda folder: (folder / "map").write_text(f"{version} {{ *; }};"))
    return library(soname, ["newest"], options=[f"-Wl,--version-script={script / 'map'}"])


def _symbol(version, new_abi=True):
    """Each minor release of PyTorch has a function of its own."""
    name = f"check{version.split('.')[1]:0>2}"
    return f"_ZN3c107{name}ERKNSt7__cxx1112basic_stringE" if new_abi else f"_ZN3c107{name}ERKSs"


def _libraries(version, with_cuda, new_abi=True):
    cuda = {"libc10_cuda.so": library("libc10_cuda.so", ["_ZN3c104cuda6streamEv"])} if with_cuda else {}
    return {"libc10.so": library("libc10.so", [_symbol(version, new_abi)]), **cuda}


class Package:
    def __init__(self, name, version, files, requires=(), is_pure=False):
        """A file is a text, bytes or a path."""
        self.name, self.version = name, version
        self.files = {
            path: data.read_bytes() if isinstance(data, Path) else os.fsencode(data) for path, data in files.items()
        }
        self.metadata = f"{name.replace('-', '_')}-{version}.dist-info"
        head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        self.files[f"{self.metadata}/METADATA"] = (
            head + "".join(f"Requires-Dist: {each}\n" for each in requires)
        ).encode()
        self.files[f"{self.metadata}/WHEEL"] = (
            f"Wheel-Version: 1.0\nRoot-Is-Purelib: {str(is_pure).lower()}\nTag: py3-none-any\n".encode()
        )
        digests = {
            path: base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            for path, data in self.files.items()
        }
        rows = [f"{path},sha256={digests[path].decode()},{len(data)}\n" for path, data in self.files.items()]
        self.files[f"{self.metadata}/RECORD"] = "".join([*rows, f"{self.metadata}/RECORD,,\n"]).encode()

    def install(self, machine):
        for path, data in self.files.items():
            (machine.site / path).parent.mkdir(parents=True, exist_ok=True)
            (machine.site / path).write_bytes(data)
        return self

    def publish(self, index):
        """In a folder that is laid out as a simple index."""
        (folder := index / self.name).mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(folder / self.metadata.replace(".dist-info", "-py3-none-any.whl"), "w") as wheel:
            for path, data in self.files.items():
                wheel.writestr(path, data)
        links = (f'<a href="{path.name.replace("+", "%2B")}">{path.name}</a>' for path in folder.glob("*.whl"))
        (folder / "index.html").write_text(f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>")
        return self


def torch(version, tag, kernels=(80, 90), on_pypi=False, with_libraries=True):
    cuda = None if tag == "cpu" else f"{tag[2:4]}.{tag[4:]}"
    files = {
        "torch/__init__.py": f"KERNELS = {list(kernels) if cuda else []}\n{_TORCH}",
        "torch/version.py": f"__version__ = '{version}+{tag}'\ncuda = {cuda!r}\nhip = None\n",
        "torch/lib/libnvrtc-0123abcd.so": "",  # it needs no NVRTC of ours
        **{
            f"torch/lib/{name}": path
            for name, path in (_libraries(version, bool(cuda)) if with_libraries else {}).items()
        },
    }
    return Package("torch", version if on_pypi else f"{version}+{tag}", files)


def extension(
    name,
    version,
    for_torch,
    tag="",
    with_cuda=True,
    new_abi=True,
    as_module=False,
    links=(),
    wants=(),
    requires=(),
    more=None,
):
    """`work()` fails unless its binary loads. It is an extension module, or else is opened through ctypes."""
    binary = f"_C{SUFFIX}" if as_module else "libops.so"
    linked = [*_libraries(for_torch, with_cuda, new_abi).values(), *links]
    files = {
        f"{name}/__init__.py": "import torch\nfrom . import _C\ndef work(): pass\n" if as_module else _SWALLOWING,
        f"{name}/{binary}": library(binary, (), [_symbol(for_torch, new_abi), *wants], linked, _MODULE * as_module),
        f"{name}/version.py": f"__version__ = '{version.partition('+')[0]}{f'+{tag}' if tag else ''}'\n",
    }
    return Package(name, version, files | (more or {}), requires)


def onnxruntime(with_cuda):
    """Both builds have one folder, and differ in the module in it."""
    providers = ["CUDAExecutionProvider"] * with_cuda + ["CPUExecutionProvider"]
    source = f"""
class InferenceSession:
    def __init__(self, *_, **__): pass
    def disable_fallback(self): pass
    def get_providers(self): return {providers}
"""
    state = library("state.so", ["with_cuda" if with_cuda else "for_cpu"])
    files = {"onnxruntime/__init__.py": source, "onnxruntime/capi/state.so": state}
    if with_cuda:
        driver = library("libcuda.so.1", ["cuInit"])
        files["onnxruntime/capi/libonnxruntime_providers_cuda.so"] = library("provider.so", links=[driver])
    return Package("onnxruntime" + "-gpu" * with_cuda, "1.23.2", files)
