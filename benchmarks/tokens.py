"""Counts tokens in cl100k_base with another environment's tiktoken, and never downloads it."""

import hashlib
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

_IN_CACHE = "9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
_SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"
_COUNT = (
    "import json, sys, tiktoken; encode = tiktoken.get_encoding('cl100k_base').encode;"
    " print(sum(len(encode(text)) for text in json.load(sys.stdin)))"
)


def vocabularies() -> Path | None:
    """TIKTOKEN_CACHE_DIR, if it holds the file that tiktoken would otherwise fetch."""
    file = Path(os.environ.get("TIKTOKEN_CACHE_DIR", ""), _IN_CACHE).absolute()
    whole = file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == _SHA256
    return file.parent if whole else None


def count(python: Path, texts: Sequence[str]) -> int | None:
    """None without the vocabulary, or if that interpreter has no tiktoken."""
    if not (cache := vocabularies()) or not python.exists():
        return None
    environment = os.environ | {"TIKTOKEN_CACHE_DIR": str(cache)}
    done = subprocess.run(
        [python, "-c", _COUNT],
        input=json.dumps(texts).encode(),
        capture_output=True,
        env=environment,
        check=False,
    )
    return None if done.returncode else int(done.stdout)
