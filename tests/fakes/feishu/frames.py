"""The long connection's protobuf frames, written without the SDK so that each checks the other."""

from dataclasses import dataclass, field

CONTROL, DATA = 0, 1


@dataclass
class Frame:
    method: int
    headers: dict = field(default_factory=dict)
    payload: bytes = b""

    def encode(self):
        numbers = b"".join(bytes([n << 3, v]) for n, v in enumerate([0, 0, 1, self.method], 1))
        pairs = (_chunk(1, k.encode()) + _chunk(2, v.encode()) for k, v in self.headers.items())
        return numbers + b"".join(_chunk(5, pair) for pair in pairs) + _chunk(8, self.payload)

    @classmethod
    def decode(cls, data):
        fields = list(_fields(data))
        pairs = (dict(_fields(value)) for number, value in fields if number == 5)
        headers = {pair[1].decode(): pair[2].decode() for pair in pairs}
        return cls(dict(fields)[4], headers, dict(fields).get(8, b""))


def _chunk(number, data):
    head, size = [number << 3 | 2], len(data)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + data


def _fields(data):
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        value, at = _varint(data, at)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        yield tag >> 3, value


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at
