"""What the cache must know of options. To the compiler they pass through untouched."""

from functools import lru_cache

from cujitfix.compiler.cache.manifest import Unkeyable
from cujitfix.records import Record

# Options that read and write no file. Any other, such as --time, --pch or one of a later release, is never cached.
_PURE = frozenset(
    """
    arch brief-diagnostics builtin-initializer-list builtin-move-forward dc default-device
    device-as-default-execution-space device-c device-float128 device-int128 device-stack-protector device-w diag-error
    diag-suppress diag-warn disable-warnings display-error-number dlink-time-opt dlto dopt dw err-no ewp
    extensible-whole-program extra-device-vectorization ffinite-math-only fma fmad fmax-errors fno-signed-zeros
    frandom-seed ftz gen-lto gen-opt-lto gpu-architecture jtd jump-table-density kernels-used lto maxrregcount minimal
    modify-stack-limit no-cache no-display-error-number no-err-no no-source-include O0 O1 O2 O3 Ofast-compile Ofc opt
    optimization-info opt-info optimize-unused-variables prec-div prec-sqrt ptx rdc relocatable-device-code restrict
    split-compile split-compile-extended std undefine-macro use_fast_math utf-8 variables-used verbose w
    warning-as-error Wconversion Werror Wreorder
    """.split()
)
_PURE_FOR_PTXAS = frozenset(
    """
    dlcm def-load-cache dscm def-store-cache maxrregcount O0 O1 O2 O3 opt-level v verbose w warn-lmem-usage
    warn-on-local-memory-usage warn-on-spills warn-spills warning-as-error Werror
    """.split()
)
_DEBUG = frozenset({"G", "g", "device-debug", "lineinfo", "generate-line-info"})
_WITH_VALUE = {
    "I": "I",
    "include-path": "I",
    "D": "D",
    "define-macro": "D",
    "U": "U",
    "include": "include",
    "pre-include": "include",
    "Xptxas": "ptxas",
    "ptxas-options": "ptxas",
}


class Effects(Record):
    folders: tuple[str, ...]
    prelude: bytes  # the directives that the options stand for
    records_paths: bool  # debug information holds the current folder, and each file's time
    unknown: str  # an option that may use files, if any


@lru_cache(maxsize=256)
def _read(options: tuple[str, ...]) -> Effects:
    folders: list[str] = []
    prelude, debug, unknown = [], False, ""
    remaining = iter(options)
    for option in remaining:
        text = option.strip()
        flag, _, value = text.lstrip("-").replace(" ", "=", 1).partition("=")
        if flag not in _WITH_VALUE and text[:2] in ("-I", "-D", "-U"):
            flag, value = text[1], text[2:]
        kind = _WITH_VALUE.get(flag)
        value = (value or next(remaining, "")).strip() if kind else value
        if kind == "I":
            folders += dict.fromkeys((value, value.strip('"')))
        elif kind == "D":
            prelude.append(f"#define {value.replace('=', ' ', 1)}")
        elif kind == "include":
            prelude.append('#include "' + value.strip('"') + '"')
        elif kind == "ptxas":
            if any(
                part.lstrip("-").partition("=")[0] not in _PURE_FOR_PTXAS for part in value.replace(",", " ").split()
            ):
                unknown = option
        elif flag in _DEBUG:
            debug = True
        elif kind is None and flag not in _PURE:
            unknown = option
    return Effects(tuple(folders), "\n".join(prelude).encode("utf-8", "surrogateescape"), debug, unknown)


def effects_of(options: tuple[str, ...]) -> Effects:
    """Raises Unkeyable."""
    effects = _read(options)
    if effects.unknown:
        raise Unkeyable(f"the option {effects.unknown} may use files")
    return effects


def prelude_and_folders(options: tuple[str, ...]) -> tuple[bytes, tuple[str, ...]]:
    """Whatever the other options are."""
    effects = _read(options)
    return effects.prelude, effects.folders
