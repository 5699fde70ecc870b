/* The mock driver, for packages that open the device before they compile. It describes a GPU, and runs nothing. */
#define cuDeviceGetAttribute architecture_attribute
#define cuDevicePrimaryCtxRetain unused_retain
#define cuCtxSetCurrent unused_set_current
#include "mock_driver.c"
#undef cuDeviceGetAttribute
#undef cuDevicePrimaryCtxRetain
#undef cuCtxSetCurrent

static void *current;

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
    case 75: case 76: return architecture_attribute(value, attribute, device);
    case 10: *value = 32; break; /* threads in a warp */
    case 8: case 81: case 97: case 12: case 82: case 5: case 6: case 7: *value = 65536; break; /* memory, registers, grid */
    case 115: *value = 0; break; /* no memory pools */
    default: *value = 1024;
    }
    return 0;
}
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Mock GPU"); return 0; }
int cuDeviceGetPCIBusId(char *id, int size, int device) { snprintf(id, size, "0000:01:00.0"); return 0; }
int cuDeviceTotalMem_v2(size_t *size, int device) { *size = 1 << 30; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *size) { *free = *size = 1 << 30; return 0; }
int cuMemAlloc_v2(void **address, size_t size) { *address = calloc(1, size); return 0; }
int cuProfilerInitialize(void) { return 0; } /* these three are not in cuda.h */
int cuProfilerStart(void) { return 0; }
int cuProfilerStop(void) { return 0; }
int cuCtxGetCurrent(void **context) { *context = current; return 0; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { *flags = *active = 0; return 0; }
int cuCtxSetCurrent(void *context) { current = context; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &current; return 0; }
