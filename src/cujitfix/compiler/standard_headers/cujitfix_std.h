#pragma once
// The files here stand in for the standard headers, which NVRTC lacks. Most hand over to libcu++.
namespace cuda { namespace std {} }
namespace std { using namespace ::cuda::std; }
