"""Decides which `@Name`s of a text notify someone. Sensors only render that."""

import asyncio
import itertools
import re
from collections.abc import Iterator, Sequence

from bot.access.participants import Participant, Participants, by_name, name_key
from core.agent.outcome import Sources
from core.base.chat import Mention
from core.base.conversation import GroupChat, main_conversation
from core.base.messages import LONGEST_LABEL
from core.base.rights import Space

MOST_MENTIONS = 20
_MOST_SIGNS = 500
_ECHO_BYTES = 15  # About three words, or five Chinese characters.
_EVERYONE = frozenset(
    {"all", "_all", "everyone", "everybody", "room", "here", "channel"}
    | {"所有人", "所有成员", "全体", "全体成员", "全员", "大家"}
)
# Letters of the scripts that put spaces between words. A name in any other needs none after it.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff]"
_SIGN = re.compile(rf"(?<!{_LETTER})(?<![@/\\=.+-])[@＠](?=\S)")
# More of the word, or of a package's name, a host's or an address.
_GOES_ON = re.compile(rf"(?<={_LETTER})(?:[./@-]?{_LETTER}|:[\w-]+\.[a-z])")
_QUOTATION = re.compile(
    r'"[^"]*"|“[^“”]*”|‘[^‘’]*’|「[^「」]*」|『[^『』]*』|«[^«»]*»|://[!-~\ufdd0\ufdd1]+'
)
_BETWEEN_NAMES = re.compile(r"(?:\*\*)?(?: ?[,，、&和]| and)? ?(?:\*\*)?")
_NUMBERED = re.compile("\ufdd0([0-9]+)\ufdd1")
_ESCAPE = re.compile(r"\\(?:[nrtbf]|u00[01][0-9a-f])")  # JSON's, which would pass for a word's end.
_NO_SOURCES = Sources()


class Mentions:
    def __init__(self, participants: Participants) -> None:
        self._participants = participants

    async def find(
        self, space: Space, text: str, sources: Sources = _NO_SOURCES
    ) -> tuple[Mention, ...]:
        """Find the mentions in a text for this space's group. A direct chat has none."""
        if not (_SIGN.search(text) and isinstance(main_conversation(space), GroupChat)):
            return ()
        people = await self._participants.of(space)
        return await asyncio.to_thread(find_mentions, text, people, sources)


def find_mentions(
    text: str, people: Sequence[Participant], sources: Sources = _NO_SOURCES
) -> tuple[Mention, ...]:
    """Find each person's first `@Name` that is certain, and is the writer's own word. Blocks."""
    named = list(_named(text, people))
    unquoted, echoes = _unquoted(text, [start for start, _, _ in named]), _Echoes(sources)
    found: dict[str, Mention] = {}
    address_end = 0  # Of the names with which the latest line opens.
    for start, end, person in named:
        line_start = text.rfind("\n", 0, start) + 1
        if opens := bool(_BETWEEN_NAMES.fullmatch(text, max(line_start, address_end), start)):
            address_end = end
        is_new = person.identity not in found and len(found) < MOST_MENTIONS
        if is_new and start in unquoted and not echoes.hold(text, start, end, opens_a_line=opens):
            person_id = "" if person.is_handle else person.identity.partition(":")[2]
            found[person.identity] = Mention(person_id, start, end - start)
    return tuple(found.values())


def _named(text: str, people: Sequence[Participant]) -> Iterator[tuple[int, int, Participant]]:
    """Yield the start and end of each `@` with the longest name after it, if just one has that."""
    names, done = by_name(people), 0
    names.update({word: {} for word in _EVERYONE})
    for sign in itertools.islice(_SIGN.finditer(text), _MOST_SIGNS):
        line = text[sign.end() : sign.end() + LONGEST_LABEL].partition("\n")[0]
        for length in range(len(line) if sign.start() >= done else 0, 0, -1):
            if line[length - 1].isspace() or _GOES_ON.match(text, sign.end() + length):
                continue
            if (bearers := names.get(name_key(line[:length]))) is not None:
                done = sign.end() + length
                if len(bearers) == 1:
                    yield sign.start(), done, next(iter(bearers.values()))
                break


def _unquoted(text: str, places: Sequence[int]) -> set[int]:
    """Pick those places that are in no block quote, code, link or quotation marks."""
    if not places:
        return set()
    from markdown_it import MarkdownIt

    # The parser gives no positions within a line, so number the places and see where they land.
    clean = text.replace("\ufdd0", "?")
    parts = (f"\ufdd0{a}\ufdd1{clean[a:b]}" for a, b in itertools.pairwise([*places, len(text)]))
    own, quotes = [], 0
    for block in MarkdownIt("js-default").parse(clean[: places[0]] + "".join(parts)):
        quotes += block.nesting if block.tag == "blockquote" else 0
        words, links = [], 0
        for token in () if quotes else block.children or ():
            links += token.nesting if token.tag == "a" else 0
            words.append(token.content if token.type == "text" and not links else " ")
        own += _NUMBERED.findall(_QUOTATION.sub(" ", "".join(words)))
    return set(map(int, own))


class _Echoes:
    """Tells the mentions that the model has only passed on from what it was shown."""

    def __init__(self, sources: Sources) -> None:
        self._asked = sources.asked.casefold()
        self._read = _ESCAPE.sub(" ", "\n".join(sources.read)).casefold()
        self._heard = "\n".join(sources.heard).casefold()
        self._shown = _bare(f"{self._read}\n{self._heard}")

    def hold(self, text: str, start: int, end: int, *, opens_a_line: bool) -> bool:
        """Tell whether a mention is others' and not the model's.

        It is if it stands among the same words there. Of someone whom the asker has not named, it
        also is if a result or a quote mentions them, or if the talk does and it opens no line:
        that is how the prompt says to address a person.
        """
        name = re.escape(text[start + 1 : end].casefold()) + "(?![a-z0-9])"
        mention = re.compile(rf"(?<![a-z0-9])[@＠]{name}")
        if mention.search(self._asked):
            return False
        if not re.search(rf"(?<![a-z0-9]){name}", self._asked) and (
            mention.search(self._read) or (not opens_a_line and mention.search(self._heard))
        ):
            return True
        before = _bare(text[max(0, start - 200) : start].rpartition("\n")[2])[-_ECHO_BYTES:]
        after = _bare(text[end : end + 200].partition("\n")[0])[:_ECHO_BYTES]
        middle = _bare(text[start:end])
        echoes = [before + middle + after] if before or after else []
        echoes += [before + middle] if len(before) == _ECHO_BYTES else []
        echoes += [middle + after] if len(after) == _ECHO_BYTES else []
        return any(each in self._shown for each in echoes)


def _bare(text: str) -> bytes:
    """Drop the spacing, punctuation and markup, which change when words are passed on."""
    return re.sub(r"[^\w@]+|_", "", text.casefold().replace("＠", "@")).encode(errors="replace")
