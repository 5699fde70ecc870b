#pragma once
// NVRTC itself declares what device code can use: printf.
