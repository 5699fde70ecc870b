"""NVVM IR as a source. libNVVM makes PTX or LTO-IR of it, and nvJitLink makes a cubin of that PTX."""

from cujitfix.compiler import arguments, compile_errors
from cujitfix.compiler.cache.keys import key_for
from cujitfix.compiler.calls import NvvmCall
from cujitfix.compiler.code import Code, note_produced
from cujitfix.compiler.link.inputs import identify
from cujitfix.compiler.link.linking import link
from cujitfix.compiler.open_pair import OpenPair
from cujitfix.compiler.tasks import Task
from cujitfix.errors import ToolchainError
from cujitfix.releases import Arch
from cujitfix.system.common import stamp_of

_BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")  # bare, and in its wrapper


def _libdevice(opened: OpenPair, source: bytes) -> str | None:
    """It defines the math functions, whose names begin with __nv_. Bitcode does not show its names."""
    named = b"@__nv_" in source
    try:
        return opened.located("libdevice") if named or source.startswith(_BITCODE) else None
    except ToolchainError:
        if named:
            raise
        return None


def nvvm_task(
    opened: OpenPair, content: object, name: str, target: Arch, output: str, given: tuple[str, ...], cache: bool
) -> Task:
    if isinstance(content, bytes | bytearray | memoryview) and bytes(content[:4]) in _BITCODE:
        source = bytes(content)
    else:
        source = arguments.source_text(content, name)
    if "-gen-lto" in given and output != "ltoir":
        raise arguments.refuse("The option -gen-lto asks for another kind of output.", 'Pass output="ltoir" instead.')
    if output == "ltoir" and b'!"kernel"' in source and b"@llvm.used" not in source:
        arguments.warn(f"Linking will drop the kernels of {name}, because @llvm.used does not list them.")
    lto = output == "ltoir" and "-gen-lto" not in given
    flags = (f"-arch=compute_{target.number}{target.suffix}", *(["-gen-lto"] if lto else []), *given)
    call = NvvmCall(source, name, flags, opened.located("nvvm"), _libdevice(opened, source))
    files = [(path, stamp_of(path)[1:]) for path in (call.nvvm_path, call.libdevice_path) if path]
    return Task(call, target, key_for((), ("nvvm", files), flags, [(name, source)], None) if cache else None)


def nvvm_code(opened: OpenPair, task: Task, output: str, cache: bool) -> Code:
    """Raises CompileError, or LinkError for a cubin."""
    result, call = task.result, task.call
    assert result and isinstance(call, NvvmCall)
    if result.status or not result.data:
        raise compile_errors.nvvm_error(result, call, task.target)
    made = identify(call.name, result.data)
    code = Code(
        result.data, made.kind, str(task.target), result.log, {}, call.name, made.producer or opened.nvrtc.version
    )
    if output != "cubin":
        return code
    note_produced(code.data)
    cubin = link(opened, [code], task.target, (), cache, "cubin")
    return cubin._replace(name=call.name, log=code.log + cubin.log)
