"""The madrona renderer, as Genesis ships it and as it is built from source."""

from collections.abc import Iterable, Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.parts import NVRTC, PARTS
from cujitfix.catalog.reading import linker_user_at
from cujitfix.catalog.rows import PROBING, Consumer, Job, PairUse, Row
from cujitfix.system.common import expand

_MAX_BINARIES = 64


def _binaries(madrona: Consumer, paths: Iterable[str]) -> Iterator[Consumer]:
    for path in [path for path in paths if path.endswith(".so")][:_MAX_BINARIES]:
        binary = linker_user_at(path)
        if binary.version:
            built = madrona._replace(folders=binary.folders).with_pair(linker_symbols=binary.version, binary=path)
            if nvrtc := next(filter(None, map(PARTS[NVRTC].version_in, binary.needed)), None):
                yield built._replace(major=nvrtc.major)
            else:  # these builds open the CUDA 12 wheel themselves
                yield built.with_pair(finds=PROBING, search=(routes.WHEEL, *madrona.pair.search))


def _read(madrona: Consumer) -> Iterator[Consumer]:
    found = madrona.distribution
    if not found.version:  # a build without metadata: a library, or a package's folder
        return _binaries(madrona, [found.metadata, *expand(found.metadata, "*")])
    if found.name == "gs-madrona":
        madrona = madrona.with_pair(lasting_fix="The lasting fix is gs-madrona 0.0.9 or later.")
        return _binaries(madrona, [madrona.path("gs_madrona", "libmadgs_mgr.so")])
    tree = found.editable_folder()
    return _binaries(madrona, expand(tree, "build/*") if tree else [])


ROWS = (
    Row(
        name="madrona",
        distributions=("gs-madrona", "madrona*", "gpudrive"),
        loose="madrona",
        precedence=3,
        read=_read,
        pair=PairUse(compiles=True, links=True, search=routes.RUNPATH, installed_for=routes.ENVIRONMENT),
        job=Job(why_not_run="its first picture takes minutes to compile"),
    ),
)
