// Asks TensorFlow's own XLA where it would take libdevice and ptxas from. Its compiler does not start without a GPU.
#include "absl/status/statusor.h"
#include "xla/debug_options_flags.h"

namespace xla::gpu::nvptx { std::string LibDevicePath(absl::string_view preferred_root); }
namespace stream_executor { absl::StatusOr<std::string> FindPtxAsExecutable(absl::string_view preferred_root); }

extern "C" const char *search() {
    const std::string root = xla::GetDebugOptionsFromFlags().xla_gpu_cuda_data_dir();
    static const std::string paths =
        xla::gpu::nvptx::LibDevicePath(root) + "\n" + stream_executor::FindPtxAsExecutable(root).value_or("");
    return paths.c_str();
}
