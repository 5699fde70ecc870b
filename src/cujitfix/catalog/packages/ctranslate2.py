"""CTranslate2, which faster-whisper runs on."""

from collections.abc import Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.reading import binary_at
from cujitfix.catalog.rows import Consumer, Job, Need, Row
from cujitfix.system import host
from cujitfix.system.common import names_in

# On Windows it adds its toolkit's folder to the search for cuBLAS.
_SEARCH = (routes.CUDA_PATH, *routes.LOADER) if host.NAME == "windows" else routes.LOADER


def _read(package: Consumer) -> Iterator[Consumer]:
    if host.PROCESSOR == "x86_64":  # its other wheels have no CUDA
        yield package._replace(major=12 if package.version >= (4,) else 11)


def _cudnn(need: Need, package: Consumer) -> Iterator[Need]:
    """Some builds bundle cuDNN's front library, which opens the others by name."""
    bundled = names_in(package.path("ctranslate2.libs"))
    # On Windows it is bundled even with builds that do not use it.
    bundled += binary_at(package.path("ctranslate2", "ctranslate2.dll")).needed
    for front in [name for name in bundled if name.startswith(("libcudnn-", "cudnn64_"))][:1]:
        is_8 = ".so.8" in front or "64_8" in front
        yield need._replace(parts=("cudnn_ops_infer", "cudnn_cnn_infer")) if is_8 else need


_NEEDS = (
    Need(parts=("cublas",), before="ctranslate2", search=_SEARCH),
    Need(parts=("cudnn_ops", "cudnn_cnn"), before="ctranslate2", search=routes.LOADER, read=_cudnn, aborts=True),
)


# The run is of a language model with one layer, whose weights are made up here.
_JOB = Job(
    module="ctranslate2",
    imports="import ctranslate2, numpy",
    rehearsal="""
import ctypes, os
own = ctypes.CDLL("ctranslate2.dll" if os.name == "nt" else ctranslate2._ext.__file__)
own.cublasCreate_v2(ctypes.byref(ctypes.c_void_p()))
if hasattr(own, "cudnnCreateConvolutionDescriptor"):
    own.cudnnCreateConvolutionDescriptor(ctypes.byref(ctypes.c_void_p()))
""",
    rehearses="loads its CUDA libraries",
    run="""
model = ctranslate2.specs.TransformerDecoderModelSpec.from_config(1, 1)
decoder, layer = model.decoder, model.decoder.layer[0]
for norm in (decoder.layer_norm, layer.self_attention.layer_norm, layer.ffn.layer_norm):
    norm.gamma, norm.beta = numpy.zeros(4, "f"), numpy.arange(4, dtype="f")
layer.self_attention.linear[0].weight = numpy.ones((12, 4), "f")
for part in (decoder.embeddings, layer.self_attention.linear[1], layer.ffn.linear_0, layer.ffn.linear_1):
    part.weight = numpy.ones((4, 4), "f")
decoder.projection.weight, decoder.projection.bias = 2 * numpy.eye(4, dtype="f"), numpy.ones(4, "f")
model.register_vocabulary(["<unk>", "<s>", "</s>", "a"])
model.validate()
model.optimize()
model.save(FOLDER)
logits = ctranslate2.Generator(FOLDER, device="cuda", compute_type="float32").forward_batch([[3]])
expect(numpy.array(logits.to_device(ctranslate2.Device.cpu)).ravel().tolist())
""",
)

ROWS = (
    Row(
        name="ctranslate2",
        distributions=("ctranslate2",),
        modules=("ctranslate2",),
        read=_read,
        needs=_NEEDS,
        job=_JOB,
    ),
)
