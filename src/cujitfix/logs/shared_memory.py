"""Works out the numbers of a shared-memory failure, and words them the same whoever reported it."""

import math
import re
from typing import Any

from cujitfix.catalog.architectures import SHARED_LIMITS, shared_bytes
from cujitfix.findings import Finding

_TYPES = {"float": ("float32", 4), "double": ("float64", 8), "__half": ("float16", 2), "__nv_bfloat16": ("bfloat16", 2)}
# libmathdx's numbers for precisions, as Warp writes them into a symbol's name.
_PRECISIONS = {"5": "float", "6": "double"}


def _from_operators(facts: dict[str, str]) -> dict[str, Any]:
    """Read the template arguments that libmathdx's failed assertion lists."""
    sizes = [int(size) for size in re.findall(r"\d{1,9}", facts["sizes"])]
    operators = facts.get("operators", "")
    precision, arch = re.search(r"Precision<(\w+)", operators), re.search(r"SM<(\d{3,4})", operators)
    found: dict[str, Any] = {}
    if arch:
        found |= {"arch": f"sm_{int(arch[1]) // 10}", "available_bytes": shared_bytes(int(arch[1]) // 10)}
    if len(sizes) < 2 or not precision or precision[1] not in _TYPES:
        return found
    name, size = _TYPES[precision[1]]
    if re.search(r"type\)1|type::complex", operators):
        name, size = f"complex {name}", 2 * size
    rows, columns, depth = [*sizes, 1][:3]
    room = (found.get("available_bytes") or 0) // size
    if "blas" in facts["library"].lower():  # A, B and C
        elements, largest = rows * depth + depth * columns + rows * columns, math.isqrt(room // 3)
    elif re.search(r"potrs|posv|trsm|gesv|getrs", operators):  # the matrix and the right-hand sides
        elements, largest = rows * (columns + depth), (math.isqrt(depth * depth + 4 * room) - depth) // 2
    else:
        elements, largest = rows * columns, math.isqrt(room)
    found |= {"tile": [rows, columns], "dtype": name}
    if elements > room:  # else it needs working room that we do not know of
        found |= {"needed_bytes": elements * size, "largest_square_tile": largest or None}
    return found


def _from_numbers(facts: dict[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {
        f"{name}_bytes": int(facts[name], 16 if facts[name].lower().startswith("0x") else 10)
        for name in ("needed", "available")
        if name in facts
    }
    symbol = re.fullmatch(r"potrf_(\d{1,6})_(\d{1,6})_\d+_(\d{2,3})_\d+_\d+_\d+_([56])_\w+", facts.get("symbol", ""))
    if symbol and int(symbol[1]):
        # Warp's estimate grows with the square of the side.
        side = math.isqrt(found["available_bytes"] * int(symbol[1]) ** 2 // max(1, found["needed_bytes"]))
        found |= {"tile": [int(symbol[1]), int(symbol[2])], "dtype": _TYPES[_PRECISIONS[symbol[4]]][0]}
        found |= {"largest_square_tile": side}
    return found | {"kernel": facts.get("kernel")}


def sizes_in(line: str) -> dict[str, str]:
    """In a message of unknown form, a GPU's known limit and the one number above it speak for themselves."""
    numbers = {int(number) for number in re.findall(r"(?<![\w.=/-])\d{5,9}(?![\d/])", line)}
    if len(numbers) != 2 or min(numbers) not in SHARED_LIMITS:
        return {}
    return {"needed": str(max(numbers)), "available": str(min(numbers))}


def shared_memory_finding(facts: dict[str, str], wording: str) -> Finding | None:
    """None if the numbers show that it does fit: Warp prints its hint whatever went wrong."""
    numbers = _from_operators(facts) if "sizes" in facts else _from_numbers(facts)
    known = {name: value for name, value in numbers.items() if value is not None}
    needed, available = known.get("needed_bytes"), known.get("available_bytes")
    fits = needed is not None and available is not None and needed <= available
    if fits and wording != "beside-static":  # there the request did fail, and the number leaves the static part out
        return None
    static = wording == "static-shared"
    who = f"A {known['tile'][0]}x{known['tile'][1]} {known['dtype']} tile" if "tile" in known else "The kernel"
    kind = "static shared memory" if static else "shared memory"
    holder = "the limit is" if static else f"{known.get('arch', 'the GPU')} has"
    summary = f"{who} needs {needed:,} bytes of {kind}" if needed else f"{who} needs more {kind} than a block can have"
    summary += " besides its static share" if fits else ""
    summary += f", and {holder} {available:,}." if available else "."
    if "largest_square_tile" in known:
        side = known["largest_square_tile"]
        summary += f" The largest square tile that fits is {side}x{side}."
        fix = (
            f"Use tiles of at most {side}x{side}, working in blocks if the problem is larger. No install can cure this."
        )
    elif static:
        fix = "Shrink the __shared__ arrays, or declare them extern and opt in to more dynamic shared memory at launch."
    else:
        fix = "Use smaller tiles or blocks, a narrower type, or fewer pipeline stages. No install can cure this."
    if "potrf" in facts.get("operators", "") + facts.get("symbol", ""):
        fix += " For a larger Cholesky, use a blocked factorisation, as in Warp's example_tile_block_cholesky.py."
    return Finding("shared-memory", summary, fix, known)
