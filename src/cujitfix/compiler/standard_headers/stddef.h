#pragma once
// NVRTC itself declares size_t and ptrdiff_t.
#include <cuda/std/cstddef>
