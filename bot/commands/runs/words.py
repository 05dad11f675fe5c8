"""Which run and which node a command's words mean."""

import itertools
import json
import re
import unicodedata
from collections.abc import Collection, Sequence

from bot.access.people import Principal
from bot.commands.framework import Chat, Picker, first_word, folded
from bot.commands.parts import Parts
from bot.run_reports import cards
from core.base.chat import Button, Post
from core.base.conversation import OWNER_CHAT
from core.base.rights import Role, Space
from core.base.texts import Problem, Text
from core.harness.execution.scheduler import State
from core.harness.nodes.human_intervention.node import why_not_theirs
from core.harness.runs.operations import UnknownRun
from core.harness.runs.records import Actor, Run

MOST_LISTED = 10


def actor_of(chat: Chat) -> Actor:
    return _actor(chat.who)


async def as_reply(parts: Parts, who: Principal, text: str) -> str | None:
    """The command that a plain message stands for, if it picks an option of the only question that
    this chat was asked and this person may answer."""
    here = await parts.runs.asked_of(who.target)
    owners = await parts.runs.asked_of(None) if who.conversation == OWNER_CHAT else ()
    if not (here or owners) or who.role < Role.MEMBER:
        return None
    theirs = (
        (run, node, asked)
        for run, node, asked in itertools.chain(here, owners)
        if (not who.group or run.conversation == who.conversation)
        and not why_not_theirs(asked.answered_by, _actor(who), run)
    )
    match list(itertools.islice(theirs, 2)):
        case [(run, node, asked)] if option := _option_meant(asked.options, text):
            return cards.reply_command(run, node, asked, option)
    return None


def _option_meant(options: Sequence[str], text: str) -> str | None:
    """The one that the text is, or else the only one that it is a word of."""
    if not (said := _plain(text[:1000])):
        return None
    meant = [each for each in options if _plain(each) == said]
    meant = meant or [each for each in options if said in map(_plain, each.split())]
    return meant[0] if len(meant) == 1 else None


def scope_of(chat: Chat) -> Space | None:
    """In a direct chat an owner sees every chat's runs."""
    return None if chat.who.turn_role is Role.OWNER else chat.who.space


async def meant_run(
    chat: Chat, command: str, words: str, states: Collection[State] = ()
) -> tuple[Run, str]:
    """The run that the first word names, or else this chat's only one in `states`; and the other
    words. Raises `Picker` if there are several."""
    runs, (word, rest) = chat.parts.runs, first_word(words)
    try:
        return await runs.find(folded(word), scope_of(chat)), rest
    except UnknownRun:
        fitting = await runs.listing(chat.who.space, states, MOST_LISTED)
        if word and (not fitting or _looks_like_an_id(folded(word))):
            raise
    if not fitting:
        raise Problem(Text("graphs.none_fits", command=command))
    if len(fitting) == 1:
        return await runs.find(fitting[0].id, None), words
    raise Picker(run_picker(fitting, Text("graphs.which_run"), command, words))


def run_picker(runs: list[Run], title: Text, command: str, words: str = "") -> Post:
    lines = [Text("harness.bullet", line=cards.headline(run)) for run in runs]
    buttons = (
        Button(f"{run.title[:20]} {run.id}", f"/{command} {run.id} {words}".rstrip())
        for run in runs
    )
    return Post(Text("graphs.card", headline=title, lines=lines), tuple(buttons))


def node_word(words: str) -> tuple[str, str]:
    """The first word, which is in quotes if it has spaces; and the other words."""
    if words.startswith('"'):
        try:
            word, end = json.JSONDecoder().raw_decode(words)
            return word, words[end:].strip()
        except ValueError:
            pass
    return first_word(words)


def whole_word(words: str) -> str:
    """For a last argument, which needs no quotes."""
    word, rest = node_word(words)
    return words if rest else word


def _actor(who: Principal) -> Actor:
    return Actor(who.role, who.conversation, who.identity, who.target)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip(" \t\r\n.,!。")


def _looks_like_an_id(word: str) -> bool:
    """A mistyped id must not be taken for text, and so act on another run."""
    return bool(re.fullmatch(r"[a-z\d]{3}\d", word)) and not word.isdigit()
