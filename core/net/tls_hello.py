"""Reads which site a TLS client asks for (RFC 8446, section 4.1.2, and RFC 6066)."""

import io
from typing import NamedTuple

HANDSHAKE = b"\x16"  # The first byte of a TLS connection.
_CLIENT_HELLO = b"\x01"
_SERVER_NAME, _ENCRYPTED_HELLO = b"\x00\x00", b"\xfe\x0d"


class Hello(NamedTuple):
    names: list[str]
    may_hide_name: bool  # The real one may be encrypted.


def read_hello(record: bytes) -> Hello:
    """Read a first record's content. Raises `ValueError` unless it is a whole ClientHello."""
    message = io.BytesIO(record)
    if _take(message, 1) != _CLIENT_HELLO:
        raise ValueError
    hello = _vector(message, 3)
    _take(hello, 34)  # The version and the random bytes.
    for width in (1, 2, 1):  # The session, the ciphers and the compressions.
        _vector(hello, width)
    names, may_hide_name, extensions = [], False, _vector(hello, 2)
    while kind := extensions.read(2):
        content = _vector(extensions, 2)
        may_hide_name |= kind == _ENCRYPTED_HELLO
        if kind == _SERVER_NAME:
            entries = _vector(content, 2)
            while entries.read(1):
                names.append(_vector(entries, 2).read().decode("ascii").lower().removesuffix("."))
    return Hello(names, may_hide_name)


def _vector(stream: io.BytesIO, width: int) -> io.BytesIO:
    return io.BytesIO(_take(stream, int.from_bytes(_take(stream, width))))


def _take(stream: io.BytesIO, size: int) -> bytes:
    if len(data := stream.read(size)) < size:
        raise ValueError
    return data
