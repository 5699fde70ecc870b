"""Has the C library write a prepared text to standard error when this process aborts, or exits with a failure.

Python cannot run at those moments: it has shut down, or a thread that will never move again may hold its lock. A second
process could watch, but would be a stray child, and would write too late. So the handler is a few machine instructions
that call the C library. Only Linux on x86-64 has them: elsewhere, and where they are forbidden, nothing is written.
"""

import ctypes
import os
import sys

_SIGABRT, _SIGPIPE, _DEFAULT, _IGNORE = 6, 13, 0, 1
_READ_WRITE, _READ_EXECUTE, _PRIVATE_ANONYMOUS = 3, 5, 0x22
_CODE_BYTES = 256
# endbr64; test edi, edi; jnz +1; ret; push rax. It returns if its argument is 0, and else aligns the stack.
_ENTER = bytes.fromhex("f30f1efa 85ff 7501 c3 50")
_LEAVE = bytes.fromhex("58 c3")  # pop rax; ret
_LOADS = (
    b"\x48\xb8",
    b"\x48\xbf",
    b"\x48\xbe",
    b"\x48\xba",
)  # mov rax, rdi, rsi or rdx, each with the 8 bytes after it
_CALL = b"\xff\xd0"  # call rax


def _c_library() -> ctypes.CDLL | None:
    supported = sys.platform == "linux" and os.uname().machine == "x86_64" and sys.maxsize > 1 << 32
    # If standard error was closed at the start, its number now belongs to some file of the program's.
    return ctypes.CDLL(None) if supported and sys.__stderr__ else None


def _call(libc: ctypes.CDLL, name: str, *arguments: int) -> bytes:
    values = (ctypes.cast(libc[name], ctypes.c_void_p).value or 0, *arguments)
    return b"".join(load + value.to_bytes(8, "little") for load, value in zip(_LOADS, values, strict=False)) + _CALL


def _handler(libc: ctypes.CDLL, text: str, afterwards: bytes = b"") -> ctypes.c_void_p | None:
    """A C function that writes the text. Its memory is never freed, since it must outlive Python."""
    data = text.encode(getattr(sys.__stderr__, "encoding", "utf-8"), "backslashreplace")
    size = ctypes.c_size_t(_CODE_BYTES + len(data))
    libc.mmap.restype = ctypes.c_ssize_t
    address = libc.mmap(None, size, _READ_WRITE, _PRIVATE_ANONYMOUS, -1, ctypes.c_long(0))
    if address == -1:
        return None
    code = _ENTER + _call(libc, "signal", _SIGPIPE, _IGNORE)  # a reader that has left must not change how we end
    code += _call(libc, "write", 2, address + _CODE_BYTES, len(data)) + afterwards + _LEAVE
    ctypes.memmove(address, code.ljust(_CODE_BYTES) + data, size.value)
    return None if libc.mprotect(ctypes.c_void_p(address), size, _READ_EXECUTE) else ctypes.c_void_p(address)


def on_abort(text: str) -> None:
    """Does nothing if the program already handles or ignores SIGABRT."""
    if libc := _c_library():
        action = (ctypes.c_void_p * 32)()  # room for a struct sigaction, which begins with the handler
        libc.sigaction(_SIGABRT, None, action)
        # The signal stays blocked until the handler returns, so a core dump shows the program as it was.
        die = _call(libc, "signal", _SIGABRT, _DEFAULT) + _call(libc, "raise", _SIGABRT)
        if not action[0] and (handler := _handler(libc, text, afterwards=die)):
            libc.signal(_SIGABRT, handler)


def on_failing_exit(text: str) -> None:
    if (libc := _c_library()) and hasattr(libc, "on_exit") and (handler := _handler(libc, text)):
        libc.on_exit(handler, None)
