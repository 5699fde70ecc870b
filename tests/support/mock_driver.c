/* Stands in for libcuda and NVML. Variables say what machine it is:
 *   MOCK_CUDA      the driver's CUDA version, as 12080
 *   MOCK_GPUS      architectures in PCI order, as 75,89
 *   MOCK_VERSION_STATUS, MOCK_INIT_STATUS, MOCK_LOAD_STATUS    what those calls return; -1 crashes
 *   MOCK_NVML_STATUS    what nvmlInit returns
 *   MOCK_FULL      if set, the GPU has no memory for a context
 *   MOCK_CALLS     a file that gets a line for each cuInit and nvmlInit */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <process.h>
#else
#include <unistd.h>
#endif

static int initialised;

static int number(const char *name) {
    const char *text = getenv(name);
    if (text && atoi(text) == -1) abort();
    return text ? atoi(text) : 0;
}

static int list(const char *name, int *out) {
    int count = 0;
    char *end;
    for (const char *text = getenv(name); text && *text && count < 16; text = end + (*end == ',')) {
        out[count] = (int)strtol(text, &end, 10);
        if (end == text) break;
        count++;
    }
    return count;
}

static void record(const char *call) {
    FILE *file = getenv("MOCK_CALLS") ? fopen(getenv("MOCK_CALLS"), "a") : NULL;
    if (file) { fprintf(file, "%s %d\n", call, (int)getpid()); fclose(file); }
}

/* As in the real driver: the fastest first, unless told otherwise, and then CUDA_VISIBLE_DEVICES. */
static int visible(int *out) {
    int all[16], chosen[16], count = list("MOCK_GPUS", all), kept = 0;
    const char *order = getenv("CUDA_DEVICE_ORDER");
    for (int i = 1; i < count && !(order && !strcmp(order, "PCI_BUS_ID")); i++)
        if (all[i] > all[0]) { int first = all[0]; all[0] = all[i]; all[i] = first; }
    if (!getenv("CUDA_VISIBLE_DEVICES")) { memcpy(out, all, sizeof all); return count; }
    int wanted = list("CUDA_VISIBLE_DEVICES", chosen);
    for (; kept < wanted && chosen[kept] >= 0 && chosen[kept] < count; kept++) out[kept] = all[chosen[kept]];
    return kept;
}

int cuDriverGetVersion(int *version) { *version = number("MOCK_CUDA"); return number("MOCK_VERSION_STATUS"); }
int cuGetExportTable(void **table, void *id) { return 801; }
int cuInit(unsigned flags) {
    int gpus[16], status = number("MOCK_INIT_STATUS");
    record("cuInit");
    status = status ? status : visible(gpus) ? 0 : 100;
    initialised = !status;
    return status;
}
int cuDeviceGetCount(int *count) { int gpus[16]; if (!initialised) return 3; *count = visible(gpus); return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int gpus[16];
    visible(gpus);
    *value = attribute == 75 ? gpus[device] / 10 : gpus[device] % 10;
    return 0;
}
int cuDevicePrimaryCtxRetain(void **context, int device) { return getenv("MOCK_FULL") ? 2 : 0; }
int cuCtxSetCurrent(void *context) { return 0; }
/* Nothing that runs code follows: a launch ends here, as skipped. */
int cuModuleLoadData(void **module, void *image) { return number("MOCK_LOAD_STATUS"); }

int nvmlInit_v2(void) { record("nvmlInit"); return getenv("MOCK_NO_NVML") ? 9 : number("MOCK_NVML_STATUS"); }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { int gpus[16]; *count = number("MOCK_NVML_STATUS") || getenv("MOCK_NONE_ALLOWED") ? 0 : list("MOCK_GPUS", gpus); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, size_t *device) { *device = index + 1; return 0; }
int nvmlDeviceGetName(size_t device, char *name, unsigned size) { snprintf(name, size, "Mock GPU"); return 0; }
int nvmlDeviceGetUUID(size_t device, char *id, unsigned size) { snprintf(id, size, "GPU-%dabc", (int)device - 1); return 0; }
int nvmlDeviceGetCudaComputeCapability(size_t device, int *major, int *minor) {
    int gpus[16];
    list("MOCK_GPUS", gpus);
    *major = gpus[device - 1] / 10;
    *minor = gpus[device - 1] % 10;
    return 0;
}
