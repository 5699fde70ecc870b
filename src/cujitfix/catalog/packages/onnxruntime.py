"""ONNX Runtime."""

import os
from collections.abc import Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.reading import binary_at, need_for
from cujitfix.catalog.rows import CPU, Build, Consumer, Job, Need, Row
from cujitfix.system import host
from cujitfix.system.common import expand

_PROVIDER = "onnxruntime_providers_cuda.dll" if host.NAME == "windows" else "libonnxruntime_providers_cuda.so"


def _read(package: Consumer) -> Iterator[Consumer]:
    """conda's CUDA build has the name of PyPI's CPU build."""
    is_for_cuda = package.name != "onnxruntime" or os.path.exists(package.path("onnxruntime", "capi", _PROVIDER))
    yield package if is_for_cuda else package._replace(platform=CPU)


def _libraries(need: Need, package: Consumer) -> Iterator[Need]:
    for path in expand(package.distribution.site, f"onnxruntime/capi/{_PROVIDER}"):
        linked = need_for(binary_at(path).needed, need.before, need.search)
        yield linked
        # Newer builds open these two only for a model that needs them.
        for name, feature in (("cudnn", "convolutions"), ("cufft", "Fourier transforms")):
            if linked.major and name not in linked.parts:
                yield need._replace(parts=(name,), major=linked.major, feature=f"ONNX Runtime's {feature}")


# The models are y = x @ w and a convolution, in protobuf's format, with the field numbers of onnx.proto.
_JOB = Job(
    module="onnxruntime",
    imports="""
import numpy, onnxruntime
def field(number, *parts):
    data = b"".join(parts)
    return bytes([number << 3 | 2, len(data)]) + data
def tensor(name):
    return field(1, name), field(2, field(1, b"\\x08\\x01"))
def open_session(operation):
    node = field(1, field(1, b"x"), field(1, b"w"), field(2, b"y"), field(4, operation))
    graph = node, field(2, b"g"), field(11, *tensor(b"x")), field(11, *tensor(b"w")), field(12, *tensor(b"y"))
    model = b"\\x08\\x07" + field(7, *graph) + field(8, b"\\x10\\x0d")
    session = onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider"])
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("ONNX Runtime could not use CUDA, and fell back to the CPU")
    session.disable_fallback()
    return session
""",
    rehearsal='open_session(b"MatMul")',
    rehearses="loads its CUDA libraries",
    run="""
x, w = numpy.array([[0, 1], [1, 1], [2, 1], [3, 1]], "f"), numpy.array([[2], [1]], "f")
x = open_session(b"MatMul").run(None, {"x": x, "w": w})[0].reshape(1, 1, 2, 2)
expect(open_session(b"Conv").run(None, {"x": x, "w": numpy.ones((1, 1, 1, 1), "f")})[0].ravel().tolist())
""",
    variables=(("ORT_DISABLE_TELEMETRY", "1"),),
)

ROWS = (
    Row(
        name="onnxruntime",
        title="ONNX Runtime",
        distributions=("onnxruntime-gpu",),
        modules=("onnxruntime",),
        needs=(Need(before="onnxruntime", search=routes.LOADER, read=_libraries),),
        read=_read,
        job=_JOB,
        builds=(Build(major=13, install="onnxruntime-gpu"), Build(major=12, install="onnxruntime-gpu<1.27")),
        conda="onnxruntime=*=*cuda*",
        without_cuda=("onnxruntime",),
    ),
)
