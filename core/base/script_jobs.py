"""The child's side of a `ScriptServer`: takes jobs from standard input until it ends."""

import os
import resource
import signal
import sys
from collections.abc import Callable

LENGTH_BYTES = 8  # Each field on the pipes follows its length.
_SPARE_SECONDS = 30
_RETIRING_BYTES = 100 * 2**20


def serve(answer: Callable[[bytes, bytes], bytes], *, retires: bool = True) -> None:
    """Answer each job. After one that took much memory, ask to be ended, which frees it."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not pass for an answer.
    at_start = _peak_bytes()  # Linux starts the count at the parent's.
    while seconds := _field():
        signal.alarm(int(seconds) + _SPARE_SECONDS)  # Ends it even if the service is gone.
        output = answer(_field(), _field())
        signal.alarm(0)
        retiring = retires and _peak_bytes() - at_start > _RETIRING_BYTES
        answers.writelines((bytes([retiring]), len(output).to_bytes(LENGTH_BYTES), output))
        answers.flush()


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _field() -> bytes:
    return sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES)))
