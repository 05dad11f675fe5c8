"""Reasoning that comes in the text, as `<think>…</think>` or with the closing tag alone."""

import itertools
import re
from collections.abc import Callable

from core.base.json_fields import join_surrogates
from core.models.model import Delta
from core.models.wires.written_calls import OPENER, is_quoted

_TAG = r"(?:\w{1,10}:)?(?:think|thinking|thought)"
_OPEN = re.compile(rf"<{_TAG}>")
_FIRST_OPEN = re.compile(rf"\s*<{_TAG}>")
_CLOSE = re.compile(rf"</{_TAG}>")
_CLOSE_OF_A_LINE = re.compile(rf"</{_TAG}>(?=[ \t]*\n)")
# In a sentence about the tag, a space or an opening mark mostly stands before it.
_LONE_CLOSE = re.compile(
    rf"""(?:(?<![ "'“「(（])|(?<=[.!?。！？] ))</{_TAG}>|{_CLOSE_OF_A_LINE.pattern}"""
)
_MOST_THOUGHTS = 100
_UNFINISHED_TAG = re.compile(r"(?:<[^<>]{0,40}|<[^<>]{1,40}>\s*[\w.-]*\s*|\[[A-Z_]{0,10})$")
_LONGEST_HELD = 120


def split_thought(text: str, *, may_be_unopened: bool, is_about_tags: bool) -> tuple[str, str]:
    """Give the reasoning and the rest. A thought that is never closed is all reasoning. Later
    tags count only if the text begins with the same one, and the question was not about them."""
    if not _FIRST_OPEN.match(text):
        lone = _CLOSE_OF_A_LINE if is_about_tags else _LONE_CLOSE
        closed = lone.search(text) if may_be_unopened else None
        if not closed or _OPEN.search(text, 0, closed.start()) or is_quoted(text[: closed.start()]):
            return "", text
        text = closed[0].replace("/", "") + text
    thoughts, said, place = [], "", 0
    first = re.compile(re.escape(text.lstrip().partition(">")[0]) + ">")
    for opened in itertools.islice(first.finditer(text), 1 if is_about_tags else _MOST_THOUGHTS):
        if opened.start() >= place and not is_quoted(before := said + text[place : opened.start()]):
            closed = _CLOSE.search(text, opened.end())
            if closed or not before.strip():
                thoughts.append(text[opened.end() : closed.start() if closed else None].strip())
                said, place = before, closed.end() if closed else len(text)
    return "\n\n".join(filter(None, thoughts)), (said + text[place:]).lstrip()


class Preview:
    """Passes streamed text to a listener, with reasoning and call markup as thoughts.

    It may hold back more than it had to: the whole reply is read again at its end.
    """

    def __init__(self, listener: Callable[[Delta], None], thinking: bool) -> None:
        """Start a reply. `thinking`: the model begins with reasoning and no opening tag."""
        self._listener, self._thinking = listener, thinking
        self._held = ""
        self._has_shown = self._has_thought = self._calling = False

    def feed(self, piece: str) -> None:
        text, self._held = self._held + piece, ""
        while (rest := self._cross_tag(text)) is not None:
            text = rest
        if not self._thinking and (opener := OPENER.search(text)):
            self._pass(text[: opener.start()])
            self._calling, text = True, text[opener.start() :]
        if unfinished := _UNFINISHED_TAG.search(text, max(len(text) - _LONGEST_HELD, 0)):
            text, self._held = text[: unfinished.start()], unfinished[0]
        self._pass(text)

    def _cross_tag(self, text: str) -> str | None:
        """Pass on what stands before the next tag, and give what follows it. None if none does."""
        if self._thinking:
            tag = _CLOSE.search(text)
        elif self._has_thought:
            tag = _OPEN.search(text)
        elif opening := not self._has_shown and _FIRST_OPEN.match(text):
            tag = opening
        elif tag := _LONE_CLOSE.search(text):  # All that was shown so far was reasoning.
            self.restart()
            self._thinking, self._has_shown, self._calling = True, False, False
        if tag is None:
            return None
        self._pass(text[: tag.start()])
        self._thinking, self._has_thought = not self._thinking, True
        return text[tag.end() :]

    def think(self, piece: str) -> None:
        self._listener(Delta("thought", join_surrogates(piece)))

    def restart(self) -> None:
        self._listener(Delta("restart"))

    def _pass(self, text: str) -> None:
        if not (self._has_shown or self._thinking):
            text = text.lstrip()
            self._calling = self._calling or text.startswith("{")
        if text and (self._thinking or self._calling):
            self.think(text)
        elif text:
            self._has_shown = True
            self._listener(Delta("text", join_surrogates(text)))
