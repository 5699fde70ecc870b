"""ONNX Runtime."""

from collections.abc import Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.reading import binary_at, need_for
from cujitfix.catalog.rows import Consumer, Job, Need, Row
from cujitfix.system import host
from cujitfix.system.common import expand


def _libraries(need: Need, package: Consumer) -> Iterator[Need]:
    provider = "onnxruntime_providers_cuda.dll" if host.NAME == "windows" else "libonnxruntime_providers_cuda.so"
    for path in expand(package.distribution.site, f"onnxruntime/capi/{provider}"):
        linked = need_for(binary_at(path).needed, need.before, need.search)
        yield linked
        # Newer builds open these two only for a model that needs them.
        for name, feature in (("cudnn", "convolutions"), ("cufft", "Fourier transforms")):
            if linked.major and name not in linked.parts:
                yield need._replace(parts=(name,), major=linked.major, feature=f"ONNX Runtime's {feature}")


# The model is y = x @ w, written field by field in protobuf's format, with the field numbers of onnx.proto.
_JOB = Job(
    module="onnxruntime",
    imports="""
import numpy, onnxruntime
def field(number, *parts):
    data = b"".join(parts)
    return bytes([number << 3 | 2, len(data)]) + data
def tensor(name):
    return field(1, name), field(2, field(1, b"\\x08\\x01"))
node = field(1, field(1, b"x"), field(1, b"w"), field(2, b"y"), field(4, b"MatMul"))
graph = node, field(2, b"g"), field(11, *tensor(b"x")), field(11, *tensor(b"w")), field(12, *tensor(b"y"))
MODEL = b"\\x08\\x07" + field(7, *graph) + field(8, b"\\x10\\x0d")
def open_session():
    session = onnxruntime.InferenceSession(MODEL, providers=["CUDAExecutionProvider"])
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("ONNX Runtime could not use CUDA, and fell back to the CPU")
    session.disable_fallback()
    return session
""",
    rehearsal="open_session()",
    rehearses="loads its CUDA libraries",
    run="""
x, w = numpy.array([[0, 1], [1, 1], [2, 1], [3, 1]], "f"), numpy.array([[2], [1]], "f")
expect(open_session().run(None, {"x": x, "w": w})[0].ravel().tolist())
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
        job=_JOB,
    ),
)
