#pragma once
// NVRTC itself defines assert.
