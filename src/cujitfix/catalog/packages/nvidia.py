"""NVIDIA's libraries that are linked to nvJitLink. They have no job: the packages that load them test them."""

from collections.abc import Iterator

from cujitfix.catalog import routes
from cujitfix.catalog.reading import linker_user_at
from cujitfix.catalog.rows import Consumer, PairUse, Row
from cujitfix.system.common import expand


def _read(wheel: Consumer) -> Iterator[Consumer]:
    library = wheel.name.split("-")[1]
    if wheel.name.removeprefix(f"nvidia-{library}") not in ("", "-cu12") or library.endswith("lt"):
        return
    folder = library if wheel.name.endswith("-cu12") else "cu1*"
    for path in expand(wheel.path("nvidia"), f"{folder}/lib/lib{library}.so.*")[:1]:
        binary = linker_user_at(path)
        if binary.version:
            yield wheel._replace(major=binary.version.major, folders=binary.folders).with_pair(
                linker_symbols=binary.version
            )


ROWS = (
    Row(
        name="cuda-library",
        distributions=("nvidia-cusparse*", "nvidia-cufft*", "nvidia-cusolver*"),
        precedence=200,
        read=_read,
        pair=PairUse(search=routes.RUNPATH),
    ),
)
