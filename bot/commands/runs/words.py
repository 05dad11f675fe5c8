"""Finds which run and which node a command's words mean."""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Collection, Sequence

from bot.access.people import Principal
from bot.commands.framework import Chat, Picker, first_word, folded
from bot.run_reports import cards
from core.base.chat import Button, Post
from core.base.conversation import OWNER_CHAT
from core.base.rights import Role, Space
from core.base.texts import Problem, Text
from core.harness.runs.operations import Runs, UnknownRun
from core.harness.runs.questions import RUN_QUESTION, OpenQuestion
from core.harness.runs.records import OWNER, Question, Run, State
from core.harness.values import option_named, plain_reply
from core.requests.request import Request
from core.requests.requests import Requests

MOST_LISTED = 10


def as_reply(requests: Requests, who: Principal, text: str) -> str | None:
    """Give the command that a plain message stands for, if any.

    It must pick an option of the only question that this chat was asked and this person may answer.
    """
    direct = put_directly(requests, who)
    if who.role < Role.MEMBER and not direct:
        return None
    owners = requests.open_in(RUN_QUESTION, None) if who.conversation == OWNER_CHAT else ()
    theirs = (
        each.body
        for each in itertools.chain(requests.open_in(RUN_QUESTION, who.target), owners)
        if (not who.group or each.waiter.conversation == who.conversation)
        and who.is_among(each.answerers)
        and who.role >= Role.MEMBER
    )
    match list(itertools.islice(itertools.chain(direct, theirs), 2)):
        case [asked] if option := _option_meant(asked.options, text):
            return cards.reply_command(asked.run_id, asked.node, asked.number, option)
    # A guest has no conversation, so whatever else they write shows the question again.
    return "/reply" if who.role < Role.MEMBER else None


def naming(requests: Requests, who: Principal) -> list[Request[OpenQuestion]]:
    """List the open questions that name someone who speaks in their direct chat."""
    if who.group:
        return []
    return [each for each in requests.open_to(RUN_QUESTION, _identities(who)) if each.body.named]


def put_directly(requests: Requests, who: Principal) -> list[OpenQuestion]:
    """List those of them that were asked in this chat."""
    own = set(_identities(who))
    return [each.body for each in naming(requests, who) if own.intersection(each.body.direct)]


def _identities(who: Principal) -> tuple[str, ...]:
    return (OWNER,) if who.role is Role.OWNER else (who.identity, *who.other_accounts)


def shown_question(chat: Chat, run: Run, node: str, asked: Question) -> Post:
    """Show a question again, with the ways to answer it."""
    post = cards.question(run, node, asked, chat.settings.zone, chat.language)
    return cards.inert_if_exposed(run, post)


def _option_meant(options: Sequence[str], text: str) -> str | None:
    """Pick the option that the text is, or else the only one that it is a word of."""
    if not (said := plain_reply(text[:1000])):
        return None
    meant = [each for each in options if said in map(plain_reply, each.split())]
    return option_named(options, text) or (meant[0] if len(meant) == 1 else None)


def scope_of(chat: Chat) -> Space | None:
    """Give the space whose runs this person sees, or None for an owner in a direct chat."""
    return None if chat.who.turn_role is Role.OWNER else chat.who.space


def _id_of(run: Run) -> str:
    return run.id


async def meant_run(
    runs: Runs,
    chat: Chat,
    command: str,
    words: str,
    states: Collection[State] = (),
    word_for: Callable[[Run], str] = _id_of,
) -> tuple[Run, str]:
    """Find the run that the first word names, or else this chat's only one in `states`.

    Also returns the other words. Raises `Picker` if there are several.
    """
    word, rest = first_word(words)
    try:
        return await runs.find(folded(word), scope_of(chat)), rest
    except UnknownRun:
        fitting = await runs.listing(chat.who.space, states, MOST_LISTED)
        if word and (not fitting or looks_like_an_id(folded(word))):
            raise
    if not fitting:
        raise Problem(Text("graphs.none_fits", command=command))
    if len(fitting) == 1:
        return await runs.find(fitting[0].id, None), words
    raise Picker(run_picker(fitting, Text("graphs.which_run"), command, words, word_for))


async def steered_run(
    runs: Runs, chat: Chat, command: str, words: str, states: Collection[State] = ()
) -> tuple[Run, int | None, str]:
    """Do as `meant_run`, and read the attempt in `ID#2`.

    A button that names none is older than the numbers, so it stands for the first.
    """
    word, rest = first_word(words)
    if numbered := re.fullmatch(r"([a-z\d][a-z\d-]{3,80})#([1-9]\d{0,8})", folded(word)):
        with contextlib.suppress(UnknownRun):  # It may be a node's, as in `/reply review#2 yes`.
            return await runs.find(numbered[1], scope_of(chat)), int(numbered[2]), rest
        if chat.pressed:
            raise UnknownRun(Text("harness.unknown_run", id=numbered[1]))
    run, rest = await meant_run(runs, chat, command, words, states, cards.attempt_word)
    return run, 1 if chat.pressed else None, rest


def run_picker(
    runs: list[Run],
    title: Text,
    command: str,
    words: str = "",
    word_for: Callable[[Run], str] = _id_of,
) -> Post:
    lines = [Text("harness.bullet", line=cards.headline(run)) for run in runs]
    buttons = (
        Button(f"{run.title[:20]} {run.id}", f"/{command} {word_for(run)} {words}".rstrip())
        for run in runs
    )
    return Post(Text("graphs.card", headline=title, lines=lines), tuple(buttons))


def node_word(words: str) -> tuple[str, str]:
    """Split off the first word, which is in quotes if it has spaces."""
    if words.startswith('"'):
        with contextlib.suppress(ValueError):
            word, end = json.JSONDecoder().raw_decode(words)
            return word, words[end:].strip()
    return first_word(words)


def whole_word(words: str) -> str:
    """Read a last argument, which needs no quotes."""
    word, rest = node_word(words)
    return words if rest else word


def looks_like_an_id(word: str) -> bool:
    """Tell a mistyped id from text, with which a command would act on another run."""
    return bool(re.fullmatch(r"[a-z\d]{3}\d(-\d+)*", word)) and not word[:4].isdigit()
