"""Taichi."""

from cujitfix.catalog.rows import DRIVER_ALIAS, STATIC, Job, Need, PairUse, Row

_JOB = Job(
    module="taichi",
    imports="import taichi",
    run="""
taichi.init(arch=taichi.cuda, enable_fallback=False, offline_cache=False)
out = taichi.field(int, 4)
@taichi.kernel
def f():
    for i in out:
        out[i] = i * 2 + 1
f()
expect(out.to_numpy().tolist())
""",
    variables=(("TI_SKIP_VERSION_CHECK", "ON"), ("TI_ARCH", "cuda")),
)

ROWS = (
    Row(
        name="taichi",
        distributions=("taichi",),
        modules=("taichi",),
        pair=PairUse(finds=STATIC),
        needs=(Need(before="taichi", means=DRIVER_ALIAS),),
        job=_JOB,
    ),
)
