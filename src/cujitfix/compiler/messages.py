"""The table of what NVRTC and nvJitLink say when they refuse something, and what each message means.

Patterns match from the start of a parsed message, so the words of an #error or a static_assert never count.
"""

import re

from cujitfix.errors import Diagnostic
from cujitfix.findings import Finding

_CUDA_HEADER = (
    r"(?:cuda|cub|thrust|crt|nv|cooperative_groups)/[\w/.]+|nvfunctional|(?:cuda|mma|cuComplex|cooperative_groups"
    r"|cuda_(?:fp\d+|bf16|runtime|runtime_api|device_runtime_api|pipeline\w*|awbarrier\w*|occupancy|stdint)"
    r"|(?:vector|driver|device|builtin|library|texture|surface)_(?:types|functions)|device_launch_parameters"
    r"|math_(?:constants|functions)|sm_\d\d_\w+|cu(?:rand|blas|sparse|fft|solver|dnn)\w*)\.h"
)
_CANNOT_OPEN = "(?:cannot|could not) open source file"

# Pattern, code, summary and fix. Named groups become the finding's facts.
_TABLE = (
    (
        rf'{_CANNOT_OPEN} "(?P<header>{_CUDA_HEADER})"',
        "header-not-found",
        "The CUDA header {header} was not found.",
        "Install the headers of NVRTC's own release.",
    ),
    (
        rf'{_CANNOT_OPEN} "(?P<header>[^"]+)"',
        "source-error",
        "{diagnostic}",
        "Pass that header in headers, or its folder in include_dirs.",
    ),
    (
        r'(?:#error directive: "?CUDA compiler and CUDA toolkit headers|(?:incomplete type|identifier) "__nv_fp\d)',
        "header-mismatch",
        "The CUDA headers may belong to another release than the compiler: {diagnostic}",
        "Leave CUDA's own folders out of include_dirs and the options: cujitfix finds those that fit.",
    ),
    (
        r"(?:Entry function|File) (?:'(?P<kernel>[^']+)' )?uses too much shared data "
        r"\((?P<needed_bytes>0x\w+) bytes[^,]*, (?P<available_bytes>0x\w+) max",
        "shared-memory",
        "The kernel needs {needed_bytes:,} bytes of static shared memory, and the limit is {available_bytes:,}.",
        "Shrink the __shared__ arrays, or declare them extern and opt in to more dynamic shared memory at launch.",
    ),
    (
        r"(?:Feature|Instruction|Modifier) '(?P<feature>[^']+)' requires \.target (?P<arch>sm_\w+)",
        "source-error",
        "The code uses an instruction ({feature}) that its target lacks: it needs {arch} or later.",
        "If the GPU is that new, compile for it. If not, use another type or code path.",
    ),
    (
        r"(?:Unresolved extern function|Undefined reference to) '(?P<symbol>[^']+)'",
        "undefined-symbol",
        "Device code uses a symbol, {symbol}, that nothing defines.",
        "Link in the code that defines it. Compile every part to LTO-IR, or with -rdc=true.",
    ),
    (
        r"(?:Multiple definition of|Linking globals named) '(?P<symbol>[^']+)'",
        "duplicate-symbol",
        "Two link inputs define the same symbol, {symbol}.",
        "Define it once, or mark it inline or static.",
    ),
)


def recognise(diagnostics: list[Diagnostic]) -> Finding | None:
    """The finding for the first error that the table knows."""
    for diagnostic in (item for item in diagnostics if item.severity == "error"):
        for pattern, code, summary, fix in _TABLE:
            if match := re.match(pattern, diagnostic.message):
                named = match.groupdict().items()
                facts = {name: int(text, 16) if name.endswith("_bytes") else text for name, text in named if text}
                place = {"file": diagnostic.file, "line": diagnostic.line} if diagnostic.file else {}
                shown = diagnostic._replace(source="")
                return Finding(code, summary.format(diagnostic=shown, **facts), fix, place | facts)
    return None
