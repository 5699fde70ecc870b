"""Paddle's CPU build. Its CUDA builds need no row: their files tell all."""

from collections.abc import Iterator

from cujitfix.catalog.rows import CPU, Build, Consumer, Row
from cujitfix.system.common import read_text


def _read(paddle: Consumer) -> Iterator[Consumer]:
    text = read_text(paddle.path("paddle", "version", "__init__.py")).replace(" ", "")
    if "cuda_version='False'" in text:
        yield paddle._replace(platform=CPU)


ROWS = (
    Row(
        name="paddle",
        title="Paddle",
        read=_read,
        builds=tuple(
            Build(
                major=major,
                install="paddlepaddle-gpu",
                index_url=f"https://www.paddlepaddle.org.cn/packages/stable/{tag}",
            )
            for major, tag in ((13, "cu130"), (12, "cu129"), (11, "cu118"))
        ),
        without_cuda=("paddlepaddle",),
    ),
)
