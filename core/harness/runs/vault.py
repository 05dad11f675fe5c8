"""Keeps the values of graphs' `env` out of the database, in one private file.

Wherever one occurs in what a run stores, a random token stands for it. Reading puts back exactly
what was there, so a run keeps its values even if its graph's file has changed or gone.
"""

import functools
import json
import logging
import re
import threading
import uuid
from collections.abc import Callable
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from core.base.messages import Json
from core.base.serialization import dump
from core.base.texts import Text
from core.config.home import write_atomically
from core.harness.runs.masking import secrets_in, spellings
from core.store.database import StoreError

log = logging.getLogger(__name__)

_OPENING = "[env:"
_TOKEN = r"\[env:[0-9a-f]{32}\]"

Seal = Callable[[Any], Any]


class Vault:
    """Its methods block. Those that write are called only in a step of a `Change`.

    So they run one at a time, and the file has a token before any row does.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._loading = path, threading.Lock()
        self._loaded: Json | None = None

    def tokens_for(self, env: Json) -> dict[Any, str]:
        """Give a token for each secret of an `env`, and for each way of spelling one."""
        if not (secrets := secrets_in(env)):
            return {}
        known = {dump(value): token for token, value in self._values.items()}
        tokens = {
            each: known.get(dump(each)) or f"{_OPENING}{uuid.uuid4().hex}]"
            for each in (*secrets, *spellings(secrets))
        }
        self._write(self._values | {token: each for each, token in tokens.items()})
        return tokens

    def sealer(self, env: Json) -> Seal:
        """Make a function that copies a JSON value, with tokens for the secrets of an `env`."""
        if not (tokens := self.tokens_for(env)):
            return lambda value: value
        texts = sorted((each for each in tokens if isinstance(each, str)), key=len, reverse=True)
        numbers = {repr(each): token for each, token in tokens.items() if not isinstance(each, str)}
        pattern = re.compile("|".join(map(re.escape, texts)))

        def seal(leaf: Any) -> Any:
            if isinstance(leaf, str):
                return pattern.sub(lambda found: tokens[found[0]], leaf)
            return numbers.get(repr(leaf), leaf)

        return functools.partial(_mapped, seal)

    def loads(self, text: str) -> Any:
        """Parse stored JSON, with the secrets put back. An unknown token stays as it is."""
        return _mapped(self._opened, json.loads(text)) if _OPENING in text else json.loads(text)

    def forget_unused(self, db: Connection) -> None:
        """Forget the secrets that no stored graph or order has a token for."""
        if self._values:
            rows = db.execute("SELECT body FROM run_graphs UNION ALL SELECT body FROM run_orders")
            used = {token for (text,) in rows for token in re.findall(_TOKEN, text)}
            self._write({token: value for token, value in self._values.items() if token in used})

    def _opened(self, leaf: Any) -> Any:
        if not isinstance(leaf, str) or _OPENING not in leaf:
            return leaf
        if leaf in self._values:  # It may stand for a number.
            return self._values[leaf]
        return re.sub(_TOKEN, lambda found: str(self._values.get(found[0], found[0])), leaf)

    @property
    def _values(self) -> Json:
        with self._loading:
            if self._loaded is None:
                self._loaded = self._read()
            return self._loaded

    def _read(self) -> Json:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError):
            log.error("%s is damaged, so earlier runs have lost their env", self._path)
            return {}
        except OSError as error:
            raise StoreError(Text("store.failed", path=self._path, cause=error)) from error

    def _write(self, values: Json) -> None:
        if values != self._values:
            try:
                write_atomically(self._path, dump(values).encode())
            except OSError as error:
                raise StoreError(Text("store.failed", path=self._path, cause=error)) from error
            self._loaded = values


def holds_a_token(value: Any) -> bool:
    """Tell whether a value that was read back still has a token, whose secret is therefore lost."""
    if isinstance(value, dict | list):
        return any(map(holds_a_token, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and _OPENING in value and bool(re.search(_TOKEN, value))


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {change(key): _mapped(change, each) for key, each in value.items()}
    return [_mapped(change, each) for each in value] if isinstance(value, list) else change(value)
