"""CUDA's crt/math_functions.h declares functions that newer C libraries declare too, there as noexcept.

nvcc then compiles nothing: CUDA 12 from glibc 2.41 on, and 13.0 and 13.1 from 2.42 on.
"""

import re

from cujitfix.system import host
from cujitfix.system.common import read_text

NAME = "crt/math_functions.h"
_MOST_BYTES = 4 << 20
_LACKING = r"(?m)^extern .* ((?:sinpi|cospi|rsqrt)f?)\((?:double|float) x\);"


def read(path: str) -> str:
    return read_text(path, limit=_MOST_BYTES)


def clashes(path: str) -> bool:
    """With this system's headers."""
    system = "".join(
        read_text("/usr/include", folder, "bits/mathcalls.h") for folder in ("", f"{host.PROCESSOR}-linux-gnu")
    )
    declared = set(re.findall(r"\((sinpi|cospi|rsqrt),", system))
    return bool(declared and declared.intersection(re.findall(_LACKING, read(path))))


def mended(text: str) -> str:
    """As it suits old and new C libraries alike."""
    names = "|".join(re.findall(_LACKING, text))
    declaration = rf"(?m)^((?:extern .*|__func__\(\w+) (?:{names})\((?:double|float) [xa]\))(\)?;)"
    return re.sub(declaration, r"\1 noexcept(true)\2", text) if names else text
