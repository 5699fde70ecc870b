"""NVIDIA Warp."""

from cujitfix.catalog.rows import DRIVER_ALIAS, STATIC, THEN_BY_SONAME, Job, Need, PairUse, Row

_JOB = Job(
    module="warp",
    imports="""
import warp
warp.init()
""",
    run="""
if not warp.is_cuda_available():
    raise RuntimeError("Warp finds no CUDA device")
@warp.kernel
def f(out: warp.array(dtype=int)):
    out[warp.tid()] = warp.tid() * 2 + 1
out = warp.zeros(4, dtype=int, device="cuda")
warp.launch(f, dim=4, inputs=[out], device="cuda")
expect(out.numpy().tolist())
""",
    folders=("WARP_CACHE_PATH",),
)

ROWS = (
    Row(
        name="warp",
        distributions=("warp-lang",),
        modules=("warp",),
        pair=PairUse(finds=STATIC),
        needs=(Need(before="warp", means=DRIVER_ALIAS, rules=(THEN_BY_SONAME,)),),
        job=_JOB,
        uses_mathdx=True,
    ),
)
