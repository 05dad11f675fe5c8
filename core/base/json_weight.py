"""Estimates the memory that JSON would take once parsed, without parsing it.

Its length says little: `[],` becomes twenty times larger, and one emoji makes Python spend four
bytes on every character of its string.
"""

_VALUE_BYTES = 128
_WIDE_BYTES = 4
_CHUNK = 2**16
_WIDE_MARKS = (b"\xf0", b"\xf1", b"\xf2", b"\xf3", b"\xf4", b"\\ud", b"\\uD")


class Scale:
    """Weighs one line or document, in pieces that may be cut anywhere."""

    def __init__(self) -> None:
        self._settled = 0
        self._in_string = False
        self._escape = b""  # A backslash that the last piece ended in.
        self._run, self._run_is_wide = 0, False  # The bytes since the last quotation mark.

    @property
    def weight(self) -> int:
        """The bytes that parsing would take, beyond those of plain text."""
        return self._settled + self._run * self._run_is_wide * _WIDE_BYTES

    def add(self, piece: bytes) -> None:
        plain = (self._escape + piece).replace(b"\\\\", b"..").replace(b'\\"', b"..")
        self._escape = b"\\" * plain.endswith(b"\\")
        parts = plain.split(b'"')
        structure = b"".join(parts[self._in_string :: 2])
        self._settled += sum(map(structure.count, b",[{")) * _VALUE_BYTES
        self._run += len(parts[0])
        self._run_is_wide = self._run_is_wide or _is_wide(parts[0])
        if len(parts) > 1:
            whole = b"".join(parts[1:-1])
            self._settled = self.weight + len(whole) * _is_wide(whole) * _WIDE_BYTES
            self._run, self._run_is_wide = len(parts[-1]), _is_wide(parts[-1])
            self._in_string ^= len(parts) % 2 == 0

    def end_line(self) -> None:
        """Leave any string. For streams, whose lines that are not JSON may have a lone quote."""
        self._in_string, self._escape = False, b""


def is_surely_light(length: int, most: int) -> bool:
    """Tell whether JSON of this length is too short to weigh more than `most` bytes."""
    return length * (_VALUE_BYTES + _WIDE_BYTES) <= most


def outweighs(data: bytes | str, most: int) -> bool:
    """Tell whether parsing would take more than `most` bytes."""
    if is_surely_light(len(data), most):
        return False
    scale = Scale()
    for start in range(0, len(data), _CHUNK):
        piece = data[start : start + _CHUNK]
        scale.add(piece.encode(errors="replace") if isinstance(piece, str) else piece)
        if scale.weight > most:
            return True
    return False


def _is_wide(text: bytes) -> bool:
    return any(mark in text for mark in _WIDE_MARKS)
