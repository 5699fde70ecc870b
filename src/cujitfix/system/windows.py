"""Windows: PE inspection and the loader."""

import contextlib
import ctypes
import os
import sys
import winreg
from collections.abc import Callable, Iterator, Sequence

from cujitfix.settings import variable
from cujitfix.system import pe
from cujitfix.system.common import Binary, BinaryError, Symbols, absolute_entries, exact_reader, names_in

assert sys.platform == "win32"

NAME = "windows"
LIBRARY_PATH = "PATH"
PROCESSOR = "arm64" if "ARM64" in sys.version else "x86_64"

KERNEL_MODULE = ""
LINKER_FOLDERS: tuple[str, ...] = ()
_PE_MACHINES = {"x86_64": 0x8664, "arm64": 0xAA64}
_ENVIRONMENT_KEYS = (
    (winreg.HKEY_CURRENT_USER, "Environment"),
    (winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"),
)
_SEARCH_SYSTEM32 = 0x800
_MAX_PATH = 32768
# Our own instance: prototypes set on ctypes.windll would change other packages' calls.
_kernel32 = ctypes.WinDLL("kernel32", winmode=_SEARCH_SYSTEM32)
_kernel32.GetModuleHandleW.restype = ctypes.c_void_p


def _loader_folders() -> list[str]:
    """Where the loader looks whatever PATH says: beside the interpreter, and System32."""
    system = ctypes.create_unicode_buffer(_MAX_PATH)
    _kernel32.GetSystemDirectoryW(system, _MAX_PATH)
    return [os.path.dirname(_module_path(None)), system.value]


def system_libraries(prefixes: Sequence[str], names: Sequence[str], root: str = "") -> list[str]:
    """The files that the loader finds whatever PATH says, among those whose names so begin."""
    starts = tuple(map(str.lower, prefixes))
    listed = ((folder, name) for folder in _loader_folders() for name in names_in(folder))
    return [os.path.join(folder, name) for folder, name in listed if name.lower().startswith(starts)]


def search_folders() -> list[str]:
    return absolute_entries(os.environ.get(LIBRARY_PATH, ""))


def stored_variables() -> list[tuple[str, str]]:
    """The registry's variables. A shell that was open before an install has not seen them."""
    found = []
    for hive, name in _ENVIRONMENT_KEYS:
        try:
            with winreg.OpenKey(hive, name) as key:
                values = [winreg.EnumValue(key, index) for index in range(winreg.QueryInfoKey(key)[1])]
        except OSError:
            continue
        found += [
            (name.upper(), winreg.ExpandEnvironmentStrings(value))
            for name, value, _ in values
            if isinstance(value, str)
        ]
    return found


@contextlib.contextmanager
def _opened(path: str) -> Iterator[pe.Dll]:
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            library = pe.Dll(exact_reader(file.fileno(), size), size)
            if library.machine != _PE_MACHINES[PROCESSOR]:
                raise BinaryError("is built for another processor")
            yield library
    except OSError as error:
        raise BinaryError(f"cannot be read ({error.strerror})") from None


def read_binary(path: str, marker: str = "", symbol: str = "") -> Binary:
    """Checks that the file is safe to load. Raises BinaryError. Its version is the one in its description."""
    with _opened(path) as library:
        needed = tuple(library.imports())
        return Binary(needed=needed, folders=(os.path.dirname(path),), version=library.described_version())


def read_symbols(path: str) -> Symbols:
    """Raises BinaryError."""
    with _opened(path) as library:
        return library.dynamic_symbols()


def has_section(path: str, name: str) -> bool:
    """Raises BinaryError."""
    with _opened(path) as library:
        return library.has_section(name)


def read_section(path: str, name: str) -> bytes:
    return b""


def open_library(path: str, shared: bool) -> ctypes.CDLL:
    # Given a full path, ctypes searches only the DLL's own folder and the system's for what it needs.
    return ctypes.CDLL(path)


def loaded_library(name: str) -> ctypes.CDLL | None:
    """The copy that this process has for a name, if any. Loads nothing."""
    handle = _kernel32.GetModuleHandleW(name)
    return ctypes.CDLL(_module_path(handle)) if handle else None


def _module_path(handle: int | None) -> str:
    path = ctypes.create_unicode_buffer(_MAX_PATH)
    _kernel32.GetModuleFileNameW(ctypes.c_void_p(handle), path, _MAX_PATH)
    return str(path.value)


def path_of(library: ctypes.CDLL) -> str:
    return _module_path(library._handle)


def was_replaced(path: str) -> bool:
    """Windows lets nobody write to a loaded DLL."""
    return False


def paths_of(name: str, fallbacks: Sequence[str] = ()) -> list[str]:
    """Every file of this name that the loader would try, in its order."""
    return [
        path for folder in _loader_folders() + search_folders() if os.path.isfile(path := os.path.join(folder, name))
    ]


def open_by_name(name: str, fallbacks: Sequence[str] = ()) -> ctypes.CDLL | None:
    if loaded := loaded_library(name):
        return loaded
    for path in paths_of(name):
        try:
            return ctypes.CDLL(path)
        except OSError:
            continue
    return None


def is_sound(path: str) -> bool:
    """Windows refuses a damaged DLL by itself."""
    return True


def close_library(library: ctypes.CDLL) -> None:
    _kernel32.FreeLibrary(ctypes.c_void_p(library._handle))


def alias(name: str, soname: str) -> None:
    raise OSError("a DLL has only one name")


def rebind(path: str, prefix: str, address_of: Callable[[str], int]) -> None:
    raise OSError("a DLL's imports cannot be rebound")


def nameless_file() -> str:
    raise OSError("Windows has no path to a file without a name")


def compilers_path(path: str) -> str:
    """NVRTC opens files through the ANSI code page, which lacks most letters. A folder's short name has none such."""
    head = path
    while not head.isascii() and os.path.basename(head).isascii() and os.path.basename(head):
        head = os.path.dirname(head)
    if head.isascii():
        return path
    short = ctypes.create_unicode_buffer(_MAX_PATH)
    _kernel32.GetShortPathNameW(head, short, _MAX_PATH)
    return str(short.value or head) + path[len(head) :]


def for_compiler(option: str) -> bytes:
    if not option.startswith("-I") or (folder := os.path.abspath(option[2:].strip())).isascii():
        return option.encode("utf-8", "surrogateescape")
    return f"-I{compilers_path(folder)}".encode("mbcs", "replace")


def user_folder(purpose: str) -> str | None:
    return next(filter(os.path.isabs, (variable("LOCALAPPDATA"), os.path.expanduser(r"~\AppData\Local"))), None)


def others_can_write(path: str, shared_parent: bool = False, trusted_like: str | None = None) -> bool:
    from cujitfix.system.windows_acl import everyone_can_write

    return not shared_parent and everyone_can_write(path) and not (trusted_like and everyone_can_write(trusted_like))


def quote_command(words: list[str]) -> str:
    """For PowerShell, which also takes typographic single quotes as quotes."""

    def quote(word: str) -> str:
        if word and all(letter.isascii() and (letter.isalnum() or letter in "-_./\\:=") for letter in word):
            return word
        return "'" + "".join(letter * 2 if letter in "'\u2018\u2019\u201a\u201b" else letter for letter in word) + "'"

    command = " ".join(map(quote, words))
    return "& " + command if command.startswith("'") else command
