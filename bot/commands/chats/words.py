"""Reads which chat, which key and which value the words after `/chat` mean."""

import contextlib
import re
from collections.abc import Sequence

from bot.access.participants import resembles
from bot.commands.framework import Picker, at_most, first_word, folded
from bot.operations.chats.listing import ListedChat
from bot.operations.configuring import values
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.config.chats import ChatSettings
from core.config.schema import suggestion

KEYS = tuple(ChatSettings.known_keys())
MOST_LISTED = 40
MOST_BUTTONS = 20
_OTHER_NAMES = {
    "name": "名称 名字",
    "instructions": "instruction persona 指令 人设",
    "model": "模型",
    "paradigm": "范式",
    "language": "语言",
    "listen": "listening 旁听",
    "graphs": "graph 图",
    "fetch_allow": "fetch-allow",
    "network": "网络",
    "budget": "预算",
    "libraries": "library 资料库",
}
_SPELLINGS = {name: key for key in KEYS for name in (key, *_OTHER_NAMES.get(key, "").split())}
_FIRST_WORD = re.compile(r"([\w-]{1,20})(?:\s{0,9}[=＝:：]\s*|\s+|$)")
_FILE = re.compile(r"(?:chats?(?:\.json)?|聊天)(?:[.\s]\s*|$)", re.IGNORECASE)
_DOTTED = re.compile(rf"\A(\S{{1,300}})\.({'|'.join(KEYS)})(?![^\s=])", re.IGNORECASE)
_LONGEST_NAME_WORDS = 12


def after_file_name(words: str) -> str | None:
    """Turn `/config`'s `chats.CHAT.KEY VALUE` into `/chat`'s words. None for another file."""
    return _DOTTED.sub(r"\1 \2", words[file.end() :]) if (file := _FILE.match(words)) else None


def key_and_value(words: str) -> tuple[str, str] | None:
    """Split words that begin with a key. `reset KEY` is `KEY reset`."""
    if not (first := _FIRST_WORD.match(words)):
        return None
    rest = words[first.end() :]
    if key := _SPELLINGS.get(folded(first[1])):
        return key, rest
    if values.is_reset(first[1]) and (key := _SPELLINGS.get(folded(rest))):
        return key, "reset"
    return key_and_value(rest) if folded(first[1]) == "set" and rest[:3] != "set" else None


def unknown_key(words: str) -> Problem:
    word = words.split(maxsplit=1)[0]
    hint = suggestion(word, KEYS)
    return Problem(Text("chats.unknown_key", key=inline(word, 40), hint=hint, keys=", ".join(KEYS)))


def other_chat(
    words: str, chats: Sequence[ListedChat], *, pressed: bool
) -> tuple[ListedChat, str] | None:
    """Find the chat that the words begin with, and give the rest. None if they begin with a key.

    Raises `Picker` if several fit, and `Problem` if none does.
    """
    # People choose their own names, so no name can stand in for an identity or a button's key.
    first, after = first_word(words)
    if certain := next((each for each in chats if each.identity == first), None):
        return certain, after
    if (begins_with_key := key_and_value(words) is not None) and pressed:
        return None
    ends = [word.end() for word in re.finditer(r"\S+", words[:400])][:_LONGEST_NAME_WORDS]
    cuts = [(words[:end], words[end:].strip()) for end in ends]
    splits = [(name, rest) for name, rest in cuts if not rest or key_and_value(rest)]
    for name, rest in splits:
        # "Budget 2026" can be a group, but a key alone is always the key.
        if begins_with_key and len(name.split()) == 1:
            continue
        fitting = [each for each in chats if _plain(name) in _spellings(each)]
        if len(fitting := [c for c in fitting if c.kind == "group" or not begins_with_key]) == 1:
            return fitting[0], rest
        if fitting:
            raise _which(Text("chats.several_called", name=inline(name)), fitting, rest)
    if begins_with_key:
        return None
    name, rest = splits[0] if splits else (words, "")
    near = [c for c in chats if resembles(name, c.name) or resembles(name, c.platform_name)]
    for start, after in reversed(cuts):  # A chat's name, and then a slip for a key.
        is_a_name = after and any(_plain(start) in _spellings(each) for each in chats)
        if is_a_name and not rest and (not near or suggestion(first_word(after)[0], KEYS)):
            raise unknown_key(after)
    if near:
        raise _which(Text("chats.none_called", name=inline(name)), near, rest)
    if not rest and suggestion(first, KEYS):
        raise unknown_key(words)
    listed = at_most(MOST_LISTED, [f"- {inline(each.label, 120)}" for each in chats])
    raise Problem(Text("chats.unknown_chat", name=inline(name, 60), chats=listed))


def after_own_name(words: str, group: ListedChat) -> str:
    """Take a group's name off words that are sent in it. Raises `Problem` if they name another."""
    if key_and_value(words):
        return words
    with contextlib.suppress(Picker, Problem):
        if found := other_chat(words, [group], pressed=False):
            return found[1]
    raise Problem(Text.lines([unknown_key(words).text, Text("chats.others_in_direct")]))


def button_for(chat: ListedChat, rest: str = "") -> Button:
    return Button((chat.name or chat.identity)[:30], f"/chat {chat.identity} {rest}".strip())


def _which(question: Text, chats: Sequence[ListedChat], rest: str) -> Picker:
    chats = chats[:MOST_BUTTONS]
    lines = [f"{number}. {inline(each.label, 120)}" for number, each in enumerate(chats, 1)]
    buttons = (
        Button(f"{number}. {button.label}", button.command)
        for number, button in enumerate((button_for(each, rest) for each in chats), 1)
    )
    return Picker(Post(Text.lines([question, *lines]), tuple(buttons)))


def _plain(name: str) -> str:
    return " ".join(folded(name).strip("\"'“”‘’「」:,").split())


def _spellings(chat: ListedChat) -> set[str]:
    return set(map(_plain, (chat.identity, chat.identity.partition(":")[2], chat.name))) - {""}
