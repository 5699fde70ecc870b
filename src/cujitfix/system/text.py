"""Turns the bytes of a user's file into text."""

import codecs


def encoding_of(start: bytes) -> str:
    """The codec for a file that so begins: the one that its byte order mark names, or else UTF-8."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def as_utf8(data: bytes) -> bytes:
    """Without a byte order mark. Bytes that are not UTF-8 pass as they are, since a compiler takes them so."""
    encoding = encoding_of(data)
    return data.removeprefix(codecs.BOM_UTF8) if encoding == "utf-8-sig" else data.decode(encoding, "replace").encode()
