"""A run's large values, which stay in the database while no node is working on them."""

from dataclasses import dataclass
from typing import Any

from core.config.settings import Limits

LARGE = 8 * 2**10  # Characters of JSON.


@dataclass(frozen=True)
class Stored:
    """Stands for a value among a node's outputs. `RunStore.with_values` reads it."""

    digest: str


def most_input(limits: Limits) -> int:
    """Give how much the stored values that reach one node may hold together."""
    return 3 * limits.file_bytes


def size_up_to(most: int, value: Any) -> int:
    """Estimate a value's bytes, and stop counting once they pass `most`."""
    size, ahead = 0, [value]
    while ahead and size <= most:
        match each := ahead.pop():
            case str():
                size += len(each)
            case list() | dict():
                size += 64 * len(each)
                if size <= most:
                    ahead += each.values() if isinstance(each, dict) else each
    return size
