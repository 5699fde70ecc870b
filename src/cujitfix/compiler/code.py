"""The result of a compile or a link."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from cujitfix.errors import Diagnostic
from cujitfix.releases import Version

if TYPE_CHECKING:
    from cujitfix.compiler.loading import Module

Output = Literal["cubin", "ptx", "ltoir", "fatbin"]
LinkOutput = Literal["cubin", "ptx"]
Language = Literal["c++", "nvvm"]
OUTPUTS, LINK_OUTPUTS, LANGUAGES = get_args(Output), get_args(LinkOutput), get_args(Language)
Source = str | bytes | os.PathLike[str]
BatchJob = Source | Mapping[str, Any]
DEFAULT_NAME = "kernel.cu"
_MAX_REMEMBERED = 100_000
_produced: set[int] = set()


class Code(NamedTuple):
    data: bytes  # PTX has no trailing NUL
    kind: str  # one of OUTPUTS
    arch: str  # such as "sm_89". For a fatbin, such as "sm_80,sm_90"
    log: str
    lowered_names: dict[str, str]
    name: str
    producer: Version  # of the library that wrote it

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The warnings in the log."""
        from cujitfix.compiler.diagnostics import parse_diagnostics

        return parse_diagnostics(self.log)

    def load(self) -> "Module":
        """Load it in the current CUDA context, or else in the first GPU's primary one. Raises LoadError."""
        from cujitfix.compiler.loading import Module

        return Module(self)

    def __repr__(self) -> str:
        return f"<Code {self.name}: {self.kind} for {self.arch}, {len(self.data)} bytes, by CUDA {self.producer}>"


LinkInput = Code | bytes | bytearray | memoryview | str | os.PathLike[str]


def note_produced(data: bytes) -> None:
    """Code is known by its contents, since a Code can be built by hand, or unpickled from a damaged file."""
    if len(_produced) >= _MAX_REMEMBERED:
        _produced.clear()
    _produced.add(hash(data))


def was_produced_here(data: bytes) -> bool:
    return hash(data) in _produced
