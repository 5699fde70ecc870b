"""Code.load(), through the real cuda-bindings, on a mock driver."""

import pytest

from support.downloads import nvrtc
from support.machine import mock_driver

MORE_OF_THE_DRIVER = """
#include <dlfcn.h>
static void *current;
static int loaded(void **module, void *image, unsigned count, int *names, void **values) {
    strcpy(values[0], "what the driver said");
    *module = (void *)1;
    return current ? number("MOCK_LOAD_STATUS") : 201;
}
static int function(void **found, void *module, char *name) { *found = (void *)77; return strcmp(name, "_Z1kIiEvv") ? 500 : 0; }
static int get_current(void **context) { *context = current; return 0; }
static int set_current(void *context) { current = context; return 0; }
static int retain(void **context, int device) { *context = (void *)5; return 0; }
static int device_of(int *device) { *device = 0; return 0; }
static int unload(void *module) { record("unload"); return 0; }
int cuGetProcAddress_v2(const char *name, void **found, int version, unsigned long flags, int *status) {
    struct { char *name; void *call; } calls[] = {
        {"cuModuleLoadDataEx", loaded}, {"cuModuleGetFunction", function}, {"cuCtxGetCurrent", get_current},
        {"cuCtxSetCurrent", set_current}, {"cuDevicePrimaryCtxRetain", retain}, {"cuCtxGetDevice", device_of},
        {"cuModuleUnload", unload}};
    *found = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    for (int i = 0; i < sizeof calls / sizeof *calls; i++)
        if (!strcmp(name, calls[i].name)) *found = calls[i].call;
    return 0;
}
"""
COMPILE = "cujitfix.compile('template <class T> __global__ void k() {}', name_expressions=['k<int>'], arch=80)"


@pytest.fixture
def gpu(machine):
    driver = mock_driver(extra_source=MORE_OF_THE_DRIVER)
    return machine.install(nvrtc("12.9"), "cuda-bindings==12.9.8").driver("12.9", 90, driver)


def test_a_kernel_is_found_by_its_name_expression(gpu):
    script = f"""
        import cujitfix, pickle
        module = {COMPILE}.load()
        found, absent = module.kernel("k<int>"), pickle.loads(pickle.dumps(failure(module.kernel, "k")))
        module.unload(), module.unload()
        errors = absent, failure(module.kernel, "k<int>"), failure(cujitfix.compile(KERNEL, output="ltoir").load)
        show([type(found).__name__, int(found), isinstance(absent, cujitfix.LoadError), [error.findings[0].summary for error in errors]])
    """
    *found, (absent, unloaded, unlinked) = gpu.value(script)
    assert found == ["CUfunction", 77, True] and [call for call, _ in gpu.driver_calls()].count("unload") == 1
    assert "no kernel named k" in absent and "unloaded" in unloaded and "LTO-IR" in unlinked


@pytest.mark.parametrize(
    ("variables", "code", "words"),
    [
        ({"MOCK_LOAD_STATUS": 209}, "no-kernel-image", "built for sm_80, which this GPU (sm_90) cannot run"),
        ({"MOCK_LOAD_STATUS": 222}, "ptx-too-new", "only up to CUDA 12.9"),
        ({"MOCK_LOAD_STATUS": 218}, "load-failed", "what the driver said"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "no-driver", "sees no GPU"),
        ({"LD_LIBRARY_PATH": None}, "no-driver", "could not be loaded"),
    ],
)
def test_the_drivers_refusals_become_findings(gpu, variables, code, words):
    found, text = gpu.refusal(f"{COMPILE}.load()", **variables)
    assert found == code and words in text
