"""Sources that several test files compile."""

# Takes the sine of each of an array's floats, through libdevice.
SINE_IR = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare float @__nv_sinf(float)

define void @sine(float* %values) {
  %index = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %place = getelementptr float, float* %values, i32 %index
  %value = load float, float* %place
  %result = call float @__nv_sinf(float %value)
  store float %result, float* %place
  ret void
}

@llvm.used = appending global [1 x i8*] [i8* bitcast (void (float*)* @sine to i8*)], section "llvm.metadata"
!nvvm.annotations = !{!0}
!0 = !{void (float*)* @sine, !"kernel", i32 1}
!nvvmir.version = !{!1}
!1 = !{i32 2, i32 0}
"""
