"""Calls NVRTC, nvJitLink and libNVVM through ctypes, on given handles. cuda-bindings would pick copies of its own."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from typing import Any

from cujitfix.records import Record
from cujitfix.releases import Version
from cujitfix.system import host

CRASHED = -1  # the status of a call that ended its process
# nvJitLinkInputType
INPUT_TYPES = {"cubin": 1, "ptx": 2, "ltoir": 3, "fatbin": 4, "object": 5, "archive": 6}
# The libraries' own caches call cuInit, which would break CUDA in every later forked child. From which release on,
# and the flag that prevents it. nvJitLink's first spelling is undocumented.
_NVRTC_NO_CACHE = {(12, 9): "--no-cache"}
_NVJITLINK_NO_CACHE = {(12, 5): "-no-cache", (12, 1): "--no-cache"}


class Result(Record):
    status: int  # 0 on success
    log: str
    data: bytes = b""
    lowered_names: tuple[str, ...] = ()
    culprit: int | None = None  # the link input that was refused


def _first_that_applies(flags: dict[tuple[int, int], str], version: Version) -> list[str]:
    return [flag for since, flag in flags.items() if version >= since][:1]


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _array(items: Sequence[bytes]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * len(items))(*items)


def _fetch(get_size: Any, get: Any, handle: c_void_p) -> bytes:
    size = c_size_t()
    if get_size(handle, byref(size)) or not size.value:
        return b""
    buffer = ctypes.create_string_buffer(size.value + 1)  # some releases do not count a log's NUL
    return b"" if get(handle, buffer) else ctypes.string_at(buffer, size.value)


def _text(data: bytes) -> str:
    return data.rstrip(b"\0").decode("utf-8", "replace")


class Nvrtc:
    def __init__(self, library: ctypes.CDLL, version: Version) -> None:
        self._library = library
        self._always = _first_that_applies(_NVRTC_NO_CACHE, version)
        self._outputs = {"cubin": "CUBIN", "ptx": "PTX", "ltoir": "LTOIR" if version.major >= 12 else "NVVM"}

    def _get(self, what: str, program: c_void_p) -> bytes:
        return _fetch(getattr(self._library, f"nvrtcGet{what}Size"), getattr(self._library, f"nvrtcGet{what}"), program)

    def set_precompiled_heap(self, size: int) -> None:
        """This spoils every precompiled header of the process, other packages' too."""
        self._library.nvrtcSetPCHHeapSize(c_size_t(size))

    def unpack_headers(self, folder: str) -> bool:
        """Write out the headers that NVRTC holds from 13.3 on."""
        install = getattr(self._library, "nvrtcInstallBundledHeaders", None)
        return install is not None and not install(host.for_compiler(f"-I{folder}")[2:], 0, None)

    def compile(
        self,
        source: bytes,
        name: str,
        headers: Sequence[tuple[str, bytes]],
        options: Sequence[str],
        expressions: Sequence[str],
        output: str,
    ) -> Result:
        library, program = self._library, c_void_p()
        names, texts = [_encode(name) for name, _ in headers], [text for _, text in headers]
        if status := library.nvrtcCreateProgram(
            byref(program), source, _encode(name), len(names), _array(texts), _array(names)
        ):
            return Result(status, "")
        try:
            for expression in expressions:
                status = status or library.nvrtcAddNameExpression(program, _encode(expression))
            flags = [
                host.for_compiler(flag) for flag in (*(flag for flag in self._always if flag not in options), *options)
            ]
            status = status or library.nvrtcCompileProgram(program, len(flags), _array(flags))
            log = _text(self._get("ProgramLog", program))
            if status:
                return Result(status, log)
            lowered = []
            for expression in expressions:
                symbol = c_char_p()
                if status := library.nvrtcGetLoweredName(program, _encode(expression), byref(symbol)):
                    return Result(status, f"{log}error: the name expression {expression!r} names nothing")
                lowered.append(_text(symbol.value or b""))
            data = self._get(self._outputs[output], program)
            return Result(0, log, data.rstrip(b"\0") if output == "ptx" else data, tuple(lowered))
        finally:
            library.nvrtcDestroyProgram(byref(program))


class NvJitLink:
    def __init__(self, library: ctypes.CDLL, version: Version) -> None:
        self._library = library
        # Early releases have no unversioned names, and every release has these.
        self._suffix = f"_{version.major}_0"
        self._always = _first_that_applies(_NVJITLINK_NO_CACHE, version)
        # 12.1 and 12.4 crash when asked to destroy a handle whose creation failed. A few bytes are lost instead.
        self._can_destroy_unfinished = version >= (12, 8)

    def _function(self, name: str) -> Any:
        return getattr(self._library, f"__nvJitLink{name}{self._suffix}")

    def _get(self, what: str, handle: c_void_p) -> bytes:
        return _fetch(self._function(f"Get{what}Size"), self._function(f"Get{what}"), handle)

    def link(self, inputs: Sequence[tuple[str, str, bytes]], options: Sequence[str]) -> Result:
        """Each input is a name, a kind and the data."""
        handle, culprit = c_void_p(), None
        flags = [_encode(flag) for flag in (*self._always, *options)]
        status = self._function("Create")(byref(handle), len(flags), _array(flags))
        if not handle:
            return Result(status, "")
        if status and not self._can_destroy_unfinished:
            return Result(status, _text(self._get("ErrorLog", handle)))
        try:
            for index, (name, kind, data) in enumerate(inputs if not status else ()):
                if status := self._function("AddData")(
                    handle, INPUT_TYPES[kind], data, c_size_t(len(data)), _encode(name)
                ):
                    culprit = index
                    break
            status = status or self._function("Complete")(handle)
            log = _text(self._get("ErrorLog", handle)) + _text(self._get("InfoLog", handle))
            if status:
                return Result(status, log, culprit=culprit)
            if "-ptx" in options:
                return Result(0, log, self._get("LinkedPtx", handle).rstrip(b"\0"))
            return Result(0, log, self._get("LinkedCubin", handle))
        finally:
            self._function("Destroy")(byref(handle))


class Nvvm:
    def __init__(self, path: str) -> None:
        self._library = host.open_library(path, False)

    def compile(self, source: bytes, name: str, options: Sequence[str], libdevice_path: str | None) -> Result:
        """Gives PTX, or LTO-IR if the options ask for it."""
        library, program = self._library, c_void_p()
        if status := library.nvvmCreateProgram(byref(program)):
            return Result(status, "")
        try:
            status = library.nvvmAddModuleToProgram(program, source, c_size_t(len(source)), _encode(name))
            if libdevice_path and not status:
                with open(libdevice_path, "rb") as file:
                    math = file.read()
                # Lazily: only the functions that the source uses are compiled.
                status = library.nvvmLazyAddModuleToProgram(program, math, c_size_t(len(math)), b"libdevice")
            flags = [_encode(flag) for flag in options]
            status = status or library.nvvmCompileProgram(program, len(flags), _array(flags))
            log = _text(_fetch(library.nvvmGetProgramLogSize, library.nvvmGetProgramLog, program))
            if status:
                return Result(status, log)
            data = _fetch(library.nvvmGetCompiledResultSize, library.nvvmGetCompiledResult, program)
            return Result(0, log, data if "-gen-lto" in options else data.rstrip(b"\0"))
        finally:
            library.nvvmDestroyProgram(byref(program))
