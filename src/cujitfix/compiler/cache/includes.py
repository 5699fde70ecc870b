"""Lists every file that a compile could read, and every place where a new file would shadow one.

NVRTC does not say what it opened, so this reads the directives itself. It ignores conditions and follows every
candidate, so it may list too much but never too little. What it cannot follow raises Unkeyable.
"""

import os
import re
import string
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cujitfix.compiler.cache.manifest import ABSENT, FOLDER, Manifest, Unkeyable, state_of
from cujitfix.system.text import as_utf8

_MAX_FILES = 20_000
_MAX_EXPANSIONS = 4_000
_MAX_PARSED = 10_000
_MAX_MANIFESTS = 16
_MAX_REREADING = 8
_MAX_LINE = 4096
_COMMENT = r"/\*[\s\S]*?(?:\*/|\Z)"
# It matches at every #, so that the length of the match is all the work that it did.
_DIRECTIVE = re.compile(
    rf"#(?!endif|el|if|pragma|undef)(?:[ \t\f\v]|{_COMMENT})*"
    rf"(?:(include_next|include|import|embed|define)\b([^\n/]*(?:(?:{_COMMENT}|/)[^\n/]*)*))?"
)
_NOISE = re.compile(rf'("[^"\n]*"|(?<![\w<])<[^\s<>]*>)|{_COMMENT}|//.*')
_SPLICE = re.compile(r"\\[ \t]*\n")
_DEFINITION = re.compile(r"\s*([\w$]+)(?:\(([^)]*)\))?(.*)", re.DOTALL)
# Strings, characters and header names, in which a comment cannot begin, and comments.
_LITERAL_OR_COMMENT = re.compile(
    r"""(R"([^\s()\\]{0,16})\([\s\S]*?(?:\)\2"|\Z)|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.\w*)'|<[\w./*+-]+>)"""
    rf"|{_COMMENT}|//.*"
)
_PROBE = re.compile(r"has_(?:include|embed)[\w$]*", re.IGNORECASE)
_BUILT_IN_PROBES = ("__has_include", "__has_include_next", "__has_embed")
_ONLY_ASKS_IF_DEFINED = re.compile(r"(?:\bdefined[ \t(]*|#[ \t]*(?:(?:el)?ifn?def|undef|define)[ \t]+)\Z")
_WORD_LETTERS = string.ascii_letters + string.digits + "_$"
_OPENING = re.compile(r"\s*\(")
_DEFINE_LINE = re.compile(r"\s*#\s*define\s+([\w$]+)\(([^)]*)\)")
# Macros whose value no key covers: __BASE_FILE__ would carry one source's name to others in a precompiled header.
# Also the beginnings of those names, which ## could complete.
_CLOCK_OR_PIECE = re.compile(r"__(?:(?:DATE|TIME|TIMESTAMP|BASE(?:_FILE)?)_{0,2}|DAT?|TIM?|has_?|has_in?c?l?u?d?)\b")
_NAME = re.compile(r'"([^"\n]+)"|<([^>\n]+)>')
_WORD = re.compile(r'"[^"]*"|[A-Za-z_$][\w$]*')
_PREDEFINED = re.compile(r"__[A-Z]|__cp|_[A-Z]+\d|CUDA")
# A text without any of these has no directive, however it is spelt, and asks for neither a file nor the time.
_SIGNS = (b"#", b"%", b"??", b"\\", b"__DATE", b"__TIME", b"__has_")

Macro = tuple[tuple[str, ...] | None, str]  # parameters and body


class Directives(NamedTuple):
    names: list[tuple[str, bool]]  # each header, and whether it was in quotes
    computed: list[str]  # text that may give a name once its macros are expanded
    macros: list[tuple[str, Macro]]
    mentions: list[str]  # names like __has_include's that are used without being called


def _call_arguments(text: str, start: int) -> tuple[list[str], int]:
    """The arguments that begin at `start`, just after an opening parenthesis, and where they end."""
    found, depth, begin = [], 0, start
    for position in range(start, min(len(text), start + _MAX_LINE)):
        letter = text[position]
        if depth == 0 and letter in ",)":
            found.append(text[begin:position].strip())
            begin = position + 1
            if letter == ")":
                return found, begin
        depth += (letter == "(") - (letter == ")")
    raise Unkeyable("a macro call is not closed")


def _collect_probes(code: str, found: Directives) -> None:
    """What __has_include is asked about, anywhere. A macro that wraps it is followed only if it is named like it."""
    for probe in _PROBE.finditer(code):
        line = code[code.rfind("\n", 0, probe.start()) + 1 : probe.start()]
        if len(line) > _MAX_LINE:
            raise Unkeyable("a line with __has_include is too long to be read quickly")
        before = line.rstrip(_WORD_LETTERS)
        if _ONLY_ASKS_IF_DEFINED.search(before):
            continue
        if not (opening := _OPENING.match(code, probe.end())):
            found.mentions.append(line[len(before) :] + probe[0])
            continue
        argument = _call_arguments(code, opening.end())[0][0]
        macro = _DEFINE_LINE.match(line)
        parameters = _WORD.findall(macro[2].replace("...", " __VA_ARGS__")) if macro else []
        if set(_WORD.findall(argument)).isdisjoint(parameters):
            found.computed.append(argument)
        elif not (macro and _PROBE.search(macro[1]) and parameters == [argument]):
            raise Unkeyable("a macro wraps __has_include")


def _readings(text: str) -> set[str]:
    """Trigraphs, and a blank between a backslash and a line's end, are read either way, as dialects differ."""
    texts = {text, text.replace("??/", "\\").replace("??=", "#")} if "??" in text else {text}
    return {joined.replace("%:", "#") for each in texts for joined in (each.replace("\\\n", ""), _SPLICE.sub("", each))}


def parse(data: bytes) -> Directives:
    text = os.fsdecode(as_utf8(data)) if os.name != "nt" else as_utf8(data).decode("utf-8", "replace")
    text = text.replace("\r\n", "\n")
    if "\r" in text:
        raise Unkeyable("a header has a lone CR, which may or may not end a line")
    found = Directives([], [], [], [])
    for reading in _readings(text):
        _collect(reading, found)
        lowered = reading.lower()
        if "has_include" in lowered or "has_embed" in lowered or _CLOCK_OR_PIECE.search(reading):
            code = _LITERAL_OR_COMMENT.sub(lambda token: token[1] or " ", reading)
            if _CLOCK_OR_PIECE.search(code):
                raise Unkeyable(
                    "the result may depend on the clock or the source's name, or on a name that is pasted together"
                )
            _collect_probes(code, found)
    return found


def _collect(text: str, found: Directives) -> None:
    position, budget = 0, _MAX_REREADING * len(text) + 4096
    while match := _DIRECTIVE.search(text, position):
        # Not from its end: what looks like a comment there may be part of a string, and hide later lines.
        position = max(match.end(1), match.start() + 1)
        if (budget := budget - len(match[0])) < 0:
            raise Unkeyable("its directives overlap too much to be read quickly")
        if not match[1]:
            continue
        before = text[text.rfind("\n", max(0, match.start() - 4096), match.start()) + 1 : match.start()].strip()
        if before and not before.endswith("*/"):
            continue
        directive, rest = match[1], match[2].rstrip()
        literal = directive != "define" and _NAME.match(rest.lstrip())
        rest = _NOISE.sub(lambda noise: noise[1] or " ", rest) if "/" in rest and not literal else rest
        if literal:
            found.names.append((literal[1] or literal[2], bool(literal[1])))
        elif directive != "define":
            found.computed.append(rest.strip())
        elif definition := _DEFINITION.match(rest):
            parameters = None if definition[2] is None else tuple(map(str.strip, definition[2].split(",")))
            found.macros.append((definition[1], (parameters, definition[3].strip())))


def _substitute(macro: Macro, rest: str) -> str | None:
    """Replace a macro's use. `rest` is what follows its name."""
    parameters, body = macro
    if parameters is not None and not rest.lstrip().startswith("("):
        return None
    if "#" in body or any("..." in parameter for parameter in parameters or ()):
        raise Unkeyable("a header's name is made by pasting or stringizing")
    if parameters is None:
        return body + rest
    values, end = _call_arguments(rest, rest.index("(") + 1)
    bound = dict(zip(parameters, values, strict=False))
    return _WORD.sub(lambda word: bound.get(word[0], word[0]), body) + rest[end:]


def expand(text: str, macros: dict[str, set[Macro]]) -> set[tuple[str, bool]]:
    """Every header name that `text` can become, under any of each macro's definitions or none."""
    names: set[tuple[str, bool]] = set()
    pending, seen = [("", text)], set()
    while pending:
        done, rest = state = pending.pop()
        if state in seen:
            continue
        seen.add(state)
        if len(seen) > _MAX_EXPANSIONS or len(rest) > 4096:
            raise Unkeyable("a header's name has too many expansions")
        if word := next((word for word in _WORD.finditer(rest) if word[0] in macros), None):
            done, after = done + rest[: word.start()], rest[word.end() :]
            pending.append((done + word[0], after))
            pending += [(done, new) for macro in macros[word[0]] if (new := _substitute(macro, after)) is not None]
        else:
            for quoted, angled in _NAME.findall(done + rest):
                names |= {(quoted, True)} if quoted else {(angled, False), ("".join(angled.split()), False)}
    return names


_parsed: dict[str, Directives] = {}  # by the digest of a file's contents


class _Finished(NamedTuple):
    manifest: Manifest
    consulted: set[str]  # the macros that could have changed it
    own_macros: list[tuple[str, Macro]]  # those among them that the in-memory files defined


_finished: dict[str, _Finished] = {}


class _Scan:
    def __init__(self, search: Sequence[str], trusted: Sequence[str]) -> None:
        self.manifest = Manifest()
        self.search, self.trusted = list(search), tuple(trusted)
        self.macros: dict[str, set[Macro]] = {}
        self.computed: set[tuple[str, str]] = set()
        self.wanted: list[tuple[str, str, bool]] = []
        self.quoted: set[str] = set()
        self.mentions: set[str] = set()
        self.own_folders: set[str] = {""}
        self._tried: set[tuple[str, str]] = set()
        self._states: dict[str, object] = {}
        self._read: set[tuple[object, str]] = set()

    def take(self, directives: Directives, folder: str) -> None:
        self.wanted += [(folder, name, quoted) for name, quoted in directives.names]
        self.computed.update((folder, text) for text in directives.computed)
        self.mentions.update(directives.mentions)
        for name, macro in directives.macros:
            self.macros.setdefault(name, set()).add(macro)
        if not folder.startswith(self.trusted):
            self.own_folders.add(folder)

    def _state(self, path: str) -> object:
        if path not in self._states:
            self._states[path] = state_of(path)
        return self._states[path]

    def look(self, folder: str, name: str) -> None:
        if (folder, name) in self._tried:
            return
        self._tried.add((folder, name))
        # One absent folder stands for all the names below it.
        top = os.path.join(folder, name.partition("/")[0] or "/")
        path = top if self._state(top) == ABSENT else os.path.join(folder, name)
        if path in self.manifest.files:
            return
        if len(self.manifest.files) > _MAX_FILES:
            raise Unkeyable("too many headers")
        if (state := self._state(path)) in (ABSENT, FOLDER):
            self.manifest.note(path, state)
            return
        digest, data = self.manifest.read(path)
        if (directives := _parsed.get(digest)) is None:
            if len(_parsed) > _MAX_PARSED:
                _parsed.clear()
            _parsed[digest] = directives = parse(data)
        # By the real folder, or "../" would spell the same file in ever new ways.
        folder = os.path.dirname(path)
        if ".." in name or name.startswith("./"):
            if (state, real := os.path.realpath(folder)) in self._read:
                return
            self._read.add((state, real))
        self.take(directives, folder)

    def finish(self) -> Manifest:
        searched: set[str] = set()
        while True:
            while self.wanted:
                folder, name, quoted = self.wanted.pop()
                self.quoted.update([name] if quoted else [])
                bases = (folder,) if name in searched else (folder, *self.search)
                searched.add(name)
                for base in bases:
                    self.look(base, name)
                    if "." not in name:  # NVRTC then tries this suffix too
                        self.look(base, name + ".stdh")
            self.wanted += [(folder, *name) for folder, text in self.computed for name in expand(text, self.macros)]
            # A quoted name may also be sought beside any file further up the chain of includes.
            self.wanted += [(folder, name, True) for folder in self.own_folders for name in self.quoted]
            self.wanted = [
                (folder, name, quoted) for folder, name, quoted in self.wanted if (folder, name) not in self._tried
            ]
            if not self.wanted:
                break
        for _, text in self.computed:
            words = (word for name, quoted in expand(text, self.macros) if not quoted for word in _WORD.findall(name))
            if any(_PREDEFINED.match(word) and word not in self.macros for word in words):
                raise Unkeyable("a header's name may hold a predefined macro")
        for name in self.mentions:
            if name in _BUILT_IN_PROBES or any(parameters is not None for parameters, _ in self.macros.get(name, ())):
                raise Unkeyable("a macro stands for __has_include")
        return self.manifest

    def consulted(self) -> set[str]:
        names, texts = set(self.mentions), [text for _, text in self.computed]
        while texts:
            for word in set(_WORD.findall(texts.pop())) - names:
                names.add(word)
                texts += [body for _, body in self.macros.get(word, ())]
        return names


def scan(
    texts: Iterable[tuple[str, bytes]],
    search: Sequence[str],
    cuda_folders: Sequence[str],
    just_checked: set[object] | None = None,
) -> Manifest:
    """`texts` are the in-memory files with their names, the main source first.

    `just_checked` holds manifests that were found to be up to date a moment ago, and gains this one.
    """
    texts = list(texts)
    if not any(sign in text for _, text in texts for sign in _SIGNS):
        return Manifest()
    just_checked = set() if just_checked is None else just_checked
    parsed = [(os.path.dirname(name), parse(text)) for name, text in texts]
    macros = [macro for _, directives in parsed for macro in directives.macros]
    # A library compiles many kernels with the same includes, and checking a manifest is cheaper than making one.
    request = repr(([(folder, found._replace(macros=[])) for folder, found in parsed], search, cuda_folders))
    known = _finished.get(request)
    same = known and known.own_macros == [macro for macro in macros if macro[0] in known.consulted]
    if not (known and same and (known.manifest in just_checked or known.manifest.untouched_since_scan())):
        work = _Scan([parsed[0][0], "", *search, *cuda_folders], cuda_folders)
        for folder, directives in parsed:
            work.take(directives, folder)
        if len(_finished) >= _MAX_MANIFESTS:
            _finished.clear()
        manifest, consulted = work.finish(), work.consulted()
        known = _finished[request] = _Finished(manifest, consulted, [each for each in macros if each[0] in consulted])
    just_checked.add(known.manifest)
    return known.manifest
