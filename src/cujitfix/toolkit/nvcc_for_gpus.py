"""Runs nvcc for the given GPUs alone, in place of those that its arguments list. It is run by its path.

nvcc_for_gpus.py NVCC 86,90 ARGUMENTS...
"""

import os
import re
import sys

_GENCODE, _ARCH = ("-gencode", "--generate-code"), ("-arch", "--gpu-architecture")
_SEVERAL = ("all", "all-major", "native")


def _serves(number: int, suffix: str, gpu: int) -> bool:
    if suffix == "a":
        return number == gpu
    return number <= gpu and (suffix != "f" or number // 10 == gpu // 10)


def _narrowed(listed: list[str], gpus: list[int]) -> list[str]:
    """Each GPU gets the code that the package has for the nearest architecture before it."""
    targets = []
    for entry in listed:
        if not (found := re.search(r"arch=compute_(\d+)([af]?)", entry)):
            return listed
        targets.append((int(found[1]), found[2], "lto" if "lto_" in entry else "sm"))
    kept = []
    for gpu in gpus:
        if serving := [target for target in targets if _serves(target[0], target[1], gpu)]:
            number, suffix, kind = max(serving)
            code = f"{number}{suffix}" if suffix or kind == "lto" else gpu
            kept.append(f"arch=compute_{number}{suffix},code={kind}_{code}")
    return list(dict.fromkeys(kept)) or listed[:1]  # a file for other GPUs must still define its symbols


def with_gpus(arguments: list[str], gpus: list[int]) -> list[str]:
    others, listed, words = [], [], iter(arguments)
    for word in words:
        option, has_value, value = word.partition("=")
        if option not in (*_GENCODE, *_ARCH):
            others.append(word)
            continue
        value = value if has_value else next(words, "")
        if option in _GENCODE:
            listed.append(value)
        elif value in _SEVERAL:
            listed += [f"arch=compute_{gpu},code=sm_{gpu}" for gpu in gpus]
        else:
            others += [option, value]
    return [*others, *(f"-gencode={entry}" for entry in _narrowed(listed, gpus))]


if __name__ == "__main__":
    nvcc, numbers, *given = sys.argv[1:]
    # With its full path as its name, by which it finds the rest of its toolkit.
    os.execv(nvcc, [nvcc, *with_gpus(given, [int(number) for number in numbers.split(",")])])
