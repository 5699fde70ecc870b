"""Keeps a header in the current folder from standing in for the caller's own.

NVRTC first looks for a quoted name in the folder that a text's name has, and for most texts that is the current one.
No option changes that without also changing how headers find each other, so the directive is given the full path.
"""

import os
import re
from collections.abc import Sequence

from cujitfix.compiler import arguments
from cujitfix.compiler.cache.manifest import Unkeyable
from cujitfix.compiler.cache.options import prelude_and_folders
from cujitfix.compiler.calls import CompileCall
from cujitfix.system import host

_QUOTED = re.compile(rb'(?m)^([ \t]*(?:/\*.*?\*/[ \t]*)?#[ \t]*include[ \t]*)"([^"\n]+)"')
_COMPUTED = re.compile(rb"(?m)^[ \t]*#[ \t]*include[ \t]+\w")


def _first(name: str, folders: Sequence[str]) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)), None)


class _Search:
    """Where NVRTC looks for what one text includes, and where it should."""

    def __init__(self, call: CompileCall, name: str, source_folder: str | None, folders: Sequence[str]) -> None:
        self._in_memory = {header for header, _ in call.headers}
        self._nvrtcs = (os.path.dirname(name), *folders)
        self._right = (*([] if source_folder is None else [source_folder]), *folders)

    def hidden(self, name: str) -> str | None:
        """The right file of this name, if NVRTC would take another."""
        right = None if name in self._in_memory else _first(name, self._right)
        taken = right and _first(name, self._nvrtcs)
        return right if right and taken and not os.path.samefile(right, taken) else None

    def corrected(self, text: bytes) -> bytes:
        def with_path(directive: re.Match[bytes]) -> bytes:
            if not (right := self.hidden(os.fsdecode(directive[2]))):
                return directive[0]
            path = host.for_compiler(f"-I{os.path.abspath(right)}")[2:].replace(os.sep.encode(), b"/")
            return directive[1] + b'"' + path + b'"'

        return _QUOTED.sub(with_path, text)


def _refuse_computed(search: _Search, text: bytes, others: Sequence[bytes]) -> None:
    """A name that a macro gives cannot be corrected."""
    from cujitfix.compiler.cache import includes

    try:
        macros: dict[str, set[includes.Macro]] = {}
        for name, macro in (each for other in others for each in includes.parse(other).macros):
            macros.setdefault(name, set()).add(macro)
        names = [
            name for each in includes.parse(text).computed for name, quoted in includes.expand(each, macros) if quoted
        ]
    except Unkeyable:
        return
    for name in names:
        if right := search.hidden(name):
            summary = f"A macro names the header {name}, and NVRTC would take another file for {right}."
            raise arguments.refuse(summary, "Have the macro give its full path, or its name in angle brackets.")


def with_right_headers(call: CompileCall, source_folder: str | None) -> CompileCall:
    """`source_folder` is the folder of the source's file, or the one in its name."""
    prelude, folders = prelude_and_folders(call.flags)
    if not folders:
        return call
    texts = [(call.name, call.source, source_folder)]
    texts += [(name, text, os.path.dirname(name) or None) for name, text in call.headers]
    corrected = []
    for name, text, own in texts:
        search = _Search(call, name, own, folders)
        if _COMPUTED.search(text):
            _refuse_computed(search, text, [prelude, *(each for _, each, _ in texts)])
        corrected.append(search.corrected(text))
    headers = tuple(zip((name for name, _ in call.headers), corrected[1:], strict=True))
    return call._replace(source=corrected[0], headers=headers)
