"""Other ways to write a request that a provider has refused."""

import dataclasses
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from core.base.messages import AssistantMessage, Json, Message, Transcript
from core.models.failures import REFUSALS, Cause, Failure
from core.models.quirks import Dialect, remedy_for
from core.models.wires.encoder import Encoder

Changes = dict[str, Any]  # To the fields of a `Dialect`.

# These say something about the server. The rest may be down to one conversation's content.
_SERVER_FIELDS = ("wire", "keeps_reasoning", "limit_field", "parameters")
_OPTIONAL = ("stream_options", "include", "prompt_cache_key")
_MOST_PICTURES = re.compile(
    r"(?:at most|up to|maximum(?: of)?|more than|最多\D{0,6}) ?(\d{1,4}) ?(?:image|张)"
)


class DialectSearch:
    """One request's search for a dialect that the provider takes.

    What an error names is changed first. For an error in words that we do not know, the changes
    that could help are tried one at a time, from the one that loses least.
    """

    def __init__(self, usual: Dialect, transcript: Transcript) -> None:
        self._usual, self._messages = usual, transcript.messages
        self._named: Changes = _recorded(usual.name, self._messages)
        self._guess: Changes = {}
        self._tried: list[Changes] = []
        self._guesses: Iterator[Changes] | None = None
        self.verdict = Failure(Cause.REFUSED)  # The refusal that the guesses are about.

    @property
    def dialect(self) -> Dialect:
        changes = self._named | self._guess
        return dataclasses.replace(self._usual, **changes) if changes else self._usual

    def advance(self, failure: Failure, refused: Encoder) -> bool:
        """Move `dialect` on to the next that is worth a try. False if there is none."""
        if self._guesses is None:
            self.verdict = failure
        if (named := _named_in(failure, refused)) and named not in self._tried:
            self._tried.append(named)
            self._named, self._guess, self._guesses = self._named | named, {}, None
            return True
        if failure.cause not in REFUSALS or failure.cause is Cause.FILTERED:
            return False
        self._guesses = self._guesses or _guesses(failure, refused, self.dialect)
        guess = next(self._guesses, None)
        self._guess = guess or {}
        return guess is not None

    @property
    def is_guessing(self) -> bool:
        return bool(self._guess)

    def about_the_server(self) -> Changes:
        """Give what every later request should change too. A guess proves nothing of that."""
        named = {} if self._guess else self._named
        return {name: value for name, value in named.items() if name in _SERVER_FIELDS}

    def record(self) -> Json:
        """Give what to store with the reply, so that its conversation keeps this dialect, and so
        its bytes, across a restart."""
        changes = {k: v for k, v in (self._named | self._guess).items() if k not in _SERVER_FIELDS}
        return {"dialect": {"changes": changes, "after": _shape(self._messages)}} if changes else {}


def _recorded(name: str, messages: Sequence[Message]) -> Changes:
    """Find the changes that got the entry's last reply, if what led to that reply is still there:
    they count pictures and replies from the start, which a compaction moves."""
    for place in reversed(range(len(messages))):
        if isinstance(reply := messages[place], AssistantMessage) and reply.model == name:
            record = reply.extra.get("dialect", {})
            still_applies = record and record["after"] == _shape(messages[:place])
            return dict(record["changes"]) if still_applies else {}
    return {}


def _shape(messages: Sequence[Message]) -> list[int]:
    return [len(messages), sum(len(getattr(each, "pictures", ())) for each in messages)]


def _mention_of(parameter: str) -> str:
    """Make a pattern for a parameter's name in an error. One that is also a word needs quotes."""
    return rf"\b{parameter}\b" if "_" in parameter else rf"""['"`(]{parameter}['"`).\[]"""


def _named_in(failure: Failure, refused: Encoder) -> Changes:
    dialect, words = refused.dialect, failure.detail.lower()
    may_switch = dialect.name.startswith("openai:")
    if failure.cause is Cause.NOT_FOUND and may_switch and dialect.wire == "responses":
        return {"wire": "openai"}  # A gateway that has no such endpoint.
    if failure.cause not in (*REFUSALS, Cause.NOT_FOUND):
        return {}
    if (most := _MOST_PICTURES.search(words)) and refused.pictures > int(most[1]):
        return {"hidden_pictures": max(refused.pictures - int(most[1]), dialect.hidden_pictures)}
    sent = refused.parameters(0) | dialect.parameters
    for name in (*_OPTIONAL, *dialect.parameters):
        if sent.get(name) is not None and re.search(_mention_of(name), words):
            return {"parameters": dialect.parameters | {name: None}}
    return remedy_for(words, dialect)


def _guesses(failure: Failure, refused: Encoder, dialect: Dialect) -> Iterator[Changes]:
    # A provider that refuses its own reasoning twice will never take it.
    foreign = sys.maxsize if dialect.foreign_replies else refused.replies
    plain = {"foreign_replies": foreign, "always_reasoning": False, "marks_cache": False}
    strictest = plain | {"strict_turns": True}
    shown = refused.pictures - dialect.hidden_pictures
    if failure.cause is Cause.REFUSED and (refused.messages > 1 or shown > 0):
        yield {}  # Unchanged, or a passing fault would be put down to the first guess.
    if failure.cause is Cause.REFUSED and refused.messages > 1:
        yield {"foreign_replies": foreign}
        yield {"strict_turns": True}
        yield strictest
    if shown > 0:
        counts = [shown - 1, *(shown >> halvings for halvings in range(1, shown.bit_length() + 1))]
        yield from ({"hidden_pictures": refused.pictures - count} for count in counts)
        yield strictest | {"hidden_pictures": refused.pictures}
