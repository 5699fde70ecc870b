"""A machine that builds, and small projects for it."""

import os

from support.parts import NVCC_13_0

PROFILER = "nvidia-cuda-profiler-api==13.0.85"
# Where the machine's own settings for reaching its indexes are.
NETWORK = {
    name: value
    for name, value in os.environ.items()
    if name.upper().endswith(("_PROXY", "_FILE", "_BUNDLE", "_CERT", "INDEX_URL", "DEFAULT_INDEX"))
}
KERNEL = "__global__ void twice(float *x) { x[0] = 2 * cospif(rsqrtf(x[0])); }\n"


def module(name, head="", value="(cudaRuntimeGetVersion(&v), CUDART_VERSION)"):
    """A Python module whose answer() is a C expression."""
    return f"""#include <Python.h>
{head}
{KERNEL}
static PyObject *answer(PyObject *, PyObject *) {{ int v = 0; return PyLong_FromLong({value}); }}
static PyMethodDef methods[] = {{{{"answer", answer, METH_NOARGS, ""}}, {{}}}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{name}", "", -1, methods}};
PyMODINIT_FUNC PyInit_{name}() {{ return PyModule_Create(&definition); }}
"""


def write(machine, files):
    for name, text in files.items():
        (machine.cwd / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.cwd / name).write_text(text)
    return machine


def with_compiler(machine):
    machine.variables["PATH"] += ":/usr/bin"
    return machine


def with_nvcc(machine):
    machine.variables |= {"PIP_NO_INDEX": "1", "CUJITFIX_DRIVER": "13.0", "CUJITFIX_ARCH": "sm_89"}
    return with_compiler(machine.install(*NVCC_13_0, PROFILER, "pip"))


def build(machine, *words, **variables):
    return machine.cli("build", "--yes", *words, **variables)
