"""JAX, through its CUDA plugin."""

import os
import sys
from collections.abc import Iterator

from cujitfix.catalog import routes, usual
from cujitfix.catalog.parts import (
    LIBDEVICE,
    PARTS,
    PTXAS,
)
from cujitfix.catalog.reading import (
    major_after,
    with_pins,
)
from cujitfix.catalog.rows import (
    CPU,
    OTHER_GPU,
    PINNED,
    REACHES_GPU,
    TOOLKIT,
    Build,
    Consumer,
    Job,
    Need,
    PairUse,
    Row,
    Setting,
)
from cujitfix.system.common import expand


def _read(plugin: Consumer) -> Iterator[Consumer]:
    if plugin.name.endswith("-plugin") and (major := major_after("cuda", plugin.name)):
        yield plugin._replace(name="jax", major=major)
    elif plugin.name == "jaxlib" and "cuda" not in plugin.distribution.version:  # before plugins, that told
        others = [*expand(plugin.distribution.site, "jax_plugins/*"), *expand(plugin.distribution.site, "libtpu*")]
        yield plugin._replace(name="jax", platform=OTHER_GPU if others else CPU)


def _root(need: Need, jax: Consumer) -> Iterator[Need]:
    root = os.environ.get("CUDA_ROOT")
    yield need._replace(own=(root,), chosen_by="CUDA_ROOT") if root else need


def _libraries(need: Need, jax: Consumer) -> Iterator[Need]:
    if need.major != jax.major:
        return
    # They are an extra of its own, and it loads the wheels by path, so only what those open can be overtaken.
    need = with_pins(need, jax, dict.fromkeys((*usual.XLA_LIBRARIES, "cupti"), ""))
    opened = [name for name in need.parts if name == "cublaslt" or name in PARTS["cudnn"].opens]
    first: dict[str, str] = {}  # of wheel folders with one name, it looks only in the first on sys.path
    for site in sys.path:
        for folder in expand(os.path.join(site, "nvidia"), "*"):
            first.setdefault(os.path.basename(folder), folder)
    need = need._replace(own=(*first.values(), *expand(jax.path("nvidia"), "*")))
    yield need._replace(parts=tuple(opened), search=(routes.LIBRARY_PATH, *need.search))
    yield need._replace(parts=tuple(name for name in need.parts if name not in opened))


_NEEDS = (
    Need(
        parts=(LIBDEVICE, PTXAS),
        before="jax",
        means=TOOLKIT,
        search=usual.XLA_SEARCH,
        faulty=usual.XLA_FAULTY,
        setting=Setting(names=("CUDA_ROOT",)),
        rules=(REACHES_GPU,),
        read=_root,
    ),
    # The package above these has no loader, so its import cannot be watched.
    *(
        Need(
            before=f"jax_plugins.xla_cuda{major}",
            major=major,
            means=PINNED,
            search=(routes.OWN, *routes.LOADER),
            read=_libraries,
        )
        for major in (12, 13)
    ),
)


_JOB = Job(
    module="jax",
    imports="import jax, numpy",
    rehearsal="""
import importlib, pkgutil, jax_plugins
name = max(found.name for found in pkgutil.iter_modules(jax_plugins.__path__) if found.name.startswith("xla_cuda"))
getattr(importlib.import_module("jax_plugins." + name), "_load_nvidia_libraries", lambda: None)()
versions = importlib.import_module(name.replace("xla", "jax") + "_plugin._versions")
for library in ("cudnn", "cufft", "cusolver", "cusparse"):
    getattr(versions, library + "_get_version")()
""",
    rehearses="loads its CUDA libraries",
    run="""
x = jax.device_put(numpy.arange(4, dtype="f"), jax.devices("cuda")[0])
x = jax.lax.conv(x.reshape(1, 1, 4), jax.numpy.ones((1, 1, 1)), (1,), "VALID").ravel()
expect(jax.jit(lambda x: x * 2 + jax.numpy.cos(x - jax.numpy.abs(x)))(x).tolist())
""",
    variables=(
        ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
        ("JAX_PLATFORMS", "cuda"),
        ("JAX_ENABLE_COMPILATION_CACHE", "false"),
    ),
)

ROWS = (
    Row(
        name="jax",
        title="JAX",
        distributions=("jax-cuda*",),
        modules=("jax", "jaxlib"),
        precedence=5,
        read=_read,
        pair=PairUse(compiles=True, optional=True, search=(routes.WHEEL, *routes.LOADER)),
        needs=_NEEDS,
        job=_JOB,
        builds=tuple(Build(major=major, install=f"jax[cuda{major}]") for major in (13, 12)),
        conda="jaxlib=*=cuda*",
        without_cuda=("jaxlib",),
        is_framework=True,
        is_linux_only=True,
    ),
)
