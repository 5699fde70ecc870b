"""One call of a library, described in plain values, so that either this process or a worker can make it."""

from typing import NamedTuple

from cujitfix.compiler.forks import library_calls
from cujitfix.compiler.native import CRASHED, NvJitLink, Nvrtc, Nvvm, Result
from cujitfix.records import Record


class CompileCall(NamedTuple):
    source: bytes
    name: str
    headers: tuple[tuple[str, bytes], ...]
    flags: tuple[str, ...]
    expressions: tuple[str, ...]
    output: str


class NvvmCall(Record):
    source: bytes
    name: str
    flags: tuple[str, ...]
    nvvm_path: str
    libdevice_path: str | None


class LinkCall(Record):
    inputs: tuple[tuple[str, str, bytes], ...]  # name, kind and data
    flags: tuple[str, ...]


Call = CompileCall | NvvmCall | LinkCall


def perform(call: Call, compiler: Nvrtc | None, linker: NvJitLink | None = None) -> Result:
    with library_calls:
        if isinstance(call, NvvmCall):
            return Nvvm(call.nvvm_path).compile(call.source, call.name, call.flags, call.libdevice_path)
        if isinstance(call, LinkCall):
            assert linker
            return linker.link(call.inputs, call.flags)
        assert compiler
        return compiler.compile(*call)


def crashed(exit_status: int, printed: str = "") -> Result:
    """The result of a call that ended the worker that made it."""
    import signal

    if exit_status < 0:
        ending = f"was killed by signal {-exit_status} ({signal.strsignal(-exit_status)})"
    else:
        ending = f"ended with status {hex(exit_status) if exit_status > 255 else exit_status}"
    return Result(CRASHED, f"{printed}The worker process {ending}.")
