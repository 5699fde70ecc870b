__global__ void twice(float *x) { x[threadIdx.x] *= 2; }

extern "C" int built_with() { return CUDART_VERSION; }
