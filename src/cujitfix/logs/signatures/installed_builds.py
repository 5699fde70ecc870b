"""Wrong builds, builds from source that fail, and a GPU that no program can use."""

from cujitfix.logs.signatures.notation import states, suggests, symptom

_OF_TORCH = r"(?:_z[a-z]{0,5}(?:2at|3c10|5torch|6caffe2)|aoti_torch_|torch_)"
_SYSTEMS = r"gl|egl|glib-2\.0|gthread-2\.0|gomp|numa|ibverbs|mpi|aio|vulkan|x11|xcb|xext|sndfile|av[a-z]{4,6}|z"

TABLE = {
    "cpu-build": [
        states("torch not compiled with cuda enabled"),
        states("cuda-enabled jaxlib is not installed", warning=True),
        suggests("unknown backend: 'gpu' requested", "unknown backend cuda"),  # JAX
        states("is not in available provider names", before="'cudaexecutionprovider'", warning=True,
               wording="no-provider"),
        states("because paddlepaddle is not compiled with cuda", "because you have installed cpu version paddlepaddle"),
    ],
    "wrong-build": [
        states("undefined symbol:", then=_OF_TORCH),
        states("does not exist", before=r"operator (?P<package>torch(?:vision|audio))::\w{1,40}"),
        states("couldn't load custom c++ ops", "were compiled with different cuda"),  # torchvision, torchaudio
        suggests("xformers can't load c++/cuda extensions", warning=True),
        suggests("libc10_cuda.so: cannot open shared", "libtorch_cuda.so: cannot open shared"),
    ],
    "system-too-old": [
        states("not found (required by", before=r"version '(?:glibcxx|cxxabi)_(?P<needed>[\d.]{3,9})'",
               wording="old-libstdc++"),
        states("not found (required by", before=r"version 'glibc_(?P<needed>[\d.]{3,9})'"),
    ],
    "system-library": [
        suggests(": cannot open shared", before=rf"(?:lib(?:{_SYSTEMS})\.so[.\d]{{1,9}})", reach=60),
    ],
    "build-failed": [
        states("but the target was not found", before=r"cuda::(?P<target>\w{1,30})", wording="cmake-target"),
        states("no module named 'torch'", near="build-env|builds-v|build backend|get_requires_for_build|build wheel",
               wording="isolated", reach=4000),
        states("killed signal terminated program", "died due to signal 9", wording="killed"),  # gcc, nvcc
        suggests("killed", then=r"(?:\[\d|ninja:|failed:)", near="nvcc", reach=3000,
                 wording="killed"),
        states("is incompatible with that of previous function", then="'(?:cospi|sinpi|rsqrt)", wording="new-glibc"),
    ],
    "gpu-hidden": [
        symptom("no cuda gpus are available", "no cuda-capable device is detected", "cuda unknown error"),
        symptom("cuda_error_no_device", "cudaerrornodevice"),
    ],
}  # fmt: skip
