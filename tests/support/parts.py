"""Real toolkit parts, and small packages that use them."""

import json
import shutil
import sysconfig

from support import downloads
from support.downloads import HEADERS_13_0, check, pair
from support.machine import merge

NVCC_13_0 = [*HEADERS_13_0, "nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88"]
RUNTIME_12_4, RUNTIME_12_9 = "nvidia-cuda-runtime-cu12==12.4.127", "nvidia-cuda-runtime-cu12==12.9.79"
NUMBA = ["numba==0.62.1", "llvmlite==0.45.1", downloads.NUMPY]
WAYS = ["import", "hook", "run"]
_EXTENSION = """
#include <Python.h>
int cudaRuntimeGetVersion(int *);
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME(void) {
    int version = 0;
    PyObject *made = PyModule_Create(&module);
    cudaRuntimeGetVersion(&version);
    PyModule_AddIntConstant(made, "version", version);
    return made;
}
"""


def under(machine, way, script, **variables):
    """The value that a script shows, with cujitfix switched on in one of the three ways."""
    if way == "import":
        return machine.value(f"import cujitfix\n{script}", **variables)
    if way == "hook":
        assert machine.cli("hook", "install").returncode == 0
        try:
            return machine.value(script, **variables)
        finally:
            machine.cli("hook", "remove")
    from support.machine import PRELUDE

    done = machine.cli("run", "--", "python", "-c", PRELUDE + script, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.rpartition("=>")[2].partition("\n")[0])


def library(requirement, name):
    return next(downloads.unpacked(requirement).glob(f"nvidia/*/lib/{name}"))


def extension(machine, package, **builds):
    """A package with no row. Each of its extension modules is linked to the CUDA runtime of one wheel."""
    folder = machine.site / package
    folder.mkdir()
    (folder / "__init__.py").touch()
    for name, requirement in builds.items():
        path = folder / f"{name}{sysconfig.get_config_var('EXT_SUFFIX')}"
        runtime = library(requirement, "libcudart.so.*")
        include = f"-I{sysconfig.get_path('include')}"
        check(
            "gcc",
            "-shared",
            "-fPIC",
            include,
            "-o",
            path,
            "-xc",
            "-",
            "-xnone",
            runtime,
            input=_EXTENSION.replace("NAME", name),
        )
    machine.pretend(package, "1.0")
    record = "".join(f"{path.relative_to(machine.site)},,\n" for path in folder.iterdir())
    (machine.site / f"{package}-1.0.dist-info/RECORD").write_text(record)
    return machine


def whole_toolkit(machine, *requirements, at="usr/local/cuda"):
    """With programs and nvvm/, which `Machine.toolkit` leaves out."""
    root = machine.toolkit(*requirements, at=at)
    for requirement in requirements:
        for wheel in downloads.unpacked(requirement).glob("nvidia/*/"):
            for name, target in (("bin", "bin"), ("nvvm", "nvvm"), ("lib", "lib64")):
                if (wheel / name).is_dir():
                    merge(wheel / name, root / target)
    for path in root.glob("lib64/libnvvm.so.4"):
        (root / "nvvm/lib64").mkdir()
        (root / "nvvm/lib64" / path.name).symlink_to(path.resolve())
    if (root / "nvvm/lib64/libnvvm.so").exists():
        (root / "nvvm/lib64/libnvvm.so.4").symlink_to("libnvvm.so")
    return root


def findings_of(report, code):
    return [finding for finding in report["findings"] if finding["code"] == code]


def pinned_torch(machine, *requirements, tags="--enable-new-dtags"):
    """It is linked as PyTorch is, to real libraries. The real one is in the large tier."""
    body = "import ctypes, os; ctypes.CDLL(os.path.dirname(__file__) + '/lib/libtorch_cuda.so')"
    machine.install(*pair("12.9")).driver("12.9", 89).pretend_torch("12.9", requirements, body)
    (machine.site / "torch/lib").mkdir()
    libraries = [library(requirement, "lib*.so.*") for requirement in requirements]
    folders = ":".join(f"$ORIGIN/../../nvidia/{path.parent.parent.name}/lib" for path in libraries)
    target = machine.site / "torch/lib/libtorch_cuda.so"
    check(
        "gcc",
        "-shared",
        "-o",
        target,
        "-xc",
        "/dev/null",
        "-xnone",
        f"-Wl,--no-as-needed,{tags},-rpath,{folders}",
        *libraries,
    )
    shutil.copy(target, target.with_name("libcaffe2_nvrtc.so"))
    return machine


TORCHS_RUNTIME = "import torch, ctypes; n = ctypes.c_int(); ctypes.CDLL('libcudart.so.12').cudaRuntimeGetVersion(ctypes.byref(n)); show(n.value)"
