"""Commands that answer and repair a run."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from bot.commands.framework import Chat, command, first_word, folded
from bot.commands.runs.words import (
    MOST_LISTED,
    looks_like_an_id,
    naming,
    node_word,
    run_picker,
    shown_question,
    steered_run,
    whole_word,
)
from bot.run_reports import cards
from bot.run_reports.progress import Cards
from core.base.chat import Button, Post, inline
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.harness.runs.answers import read_reply
from core.harness.runs.operations import Runs
from core.harness.runs.questions import OpenQuestion, identity_of, place_of
from core.harness.runs.records import UNFINISHED, NodeRecord, Person, Question, Run, State
from core.harness.values import option_named
from core.requests.requests import Requests

_MOST_BUTTONS = 20
_NUMBERED = re.compile(r"(?s)(.+)#(\d{1,9})")
_MENDED = "--mended"
_MENDED_TYPED = re.compile(r"(?:^|\s)(?:--|[—–]+)mended(?!\S)", re.I)  # Phones make a dash of "--".


@dataclass(frozen=True)
class InterventionCommands:
    runs: Runs
    live_cards: Cards
    requests: Requests

    @command("reply", Text("graphs.about_reply"), args="ID [NODE] TEXT", role=Role.STRANGER)
    async def reply(self, chat: Chat, words: str) -> Post:
        """Answer a question. A stranger gets this far only while one names them."""
        if post := await self._reply_to_another_chat(chat, words):
            return post
        run, attempt, text = await steered_run(self.runs, chat, "reply", words, UNFINISHED)
        nodes = await self.runs.nodes(run)
        asks = any(each.question for each in nodes.values())
        is_addressed = _addressed(await self.runs.question_nodes(run), nodes, text)[0]
        if not (asks or is_addressed) and (below := await self.runs.asking_below(run, MOST_LISTED)):
            if text and (len(below) > 1 or attempt):  # Which was meant cannot be told.
                return run_picker(
                    below, Text("graphs.which_run"), "reply", text, cards.attempt_word
                )
            run, nodes = below[0], await self.runs.nodes(below[0])
        waiting = {node: each.question for node, each in nodes.items() if each.question}
        node, number, text = _addressed(await self.runs.question_nodes(run), nodes, text)
        if not text and (shown := node or next(iter(waiting), None)) in waiting:
            return shown_question(chat, run, shown, waiting[shown])
        if node is None and len(waiting) > 1:
            return _node_picker(
                run, {n: cards.reply_command(run.id, n, q.number, text) for n, q in waiting.items()}
            )
        actor, attempt = chat.following_actor(), None if number else attempt
        node = await self.runs.reply(chat.change, actor, run, node, text, number, attempt)
        if node in waiting:
            if await self._settles_pressed_card(chat, run, node, waiting[node], text):
                return Post("")
            if waiting[node].collects and chat.who.name:
                return Post(Text("asking.collected", who=inline(chat.who.name)))
            options = waiting[node].options
            if options and read_reply(waiting[node], text).text not in options:
                listed = inline(", ".join(options), 300)
                return Post(
                    Text("graphs.replied_freely", node=inline(node), id=run.id, options=listed)
                )
        return Post(Text("graphs.replied", node=inline(node), id=run.id))

    async def _reply_to_another_chat(self, chat: Chat, words: str) -> Post | None:
        """Answer a question that names the sender, if they mean one. Nothing else is shown."""
        meant, text = await self._named_in(chat, words)
        if not meant:
            if chat.who.role < Role.MEMBER:
                raise Problem(Text("asking.none_open"))
            return None
        word, rest = node_word(text)
        if numbered := _NUMBERED.fullmatch(word):
            meant, text = (
                [each for each in meant if f"{each.node}#{each.number}" == numbered[0]],
                rest,
            )
        elif any(each.node == word and not option_named(each.options, text) for each in meant):
            meant, text = [each for each in meant if each.node == word], rest
        if not meant:
            raise Problem(Text("asking.none_open"))
        run, node, actor = await self.runs.find(meant[0].run_id, None), meant[0].node, chat.actor
        asked = (await self.runs.nodes(run))[node].question
        is_owner = chat.who.role is Role.OWNER
        if not asked or not (is_owner or self.runs.is_asked_directly(actor, run, asked)):
            raise Problem(Text("asking.none_open"))
        if not text or len(meant) > 1:
            post = shown_question(chat, run, node, asked)
            return (
                replace(post, text=Text("asking.several_open", question=post.text))
                if text
                else post
            )
        await self.runs.reply(chat.change, actor, run, node, text, meant[0].number)
        if await self._settles_pressed_card(chat, run, node, asked, text):
            return Post("")
        return Post(Text("asking.thanks", title=inline(run.title)))

    async def _named_in(self, chat: Chat, words: str) -> tuple[list[OpenQuestion], str]:
        """List other chats' questions for the sender that the words may mean, and the rest."""
        who, (word, rest) = chat.who, first_word(words)
        theirs = naming(self.requests, who)
        theirs = [each for each in theirs if each.waiter.conversation.space != who.space]
        if by_id := [each.body for each in theirs if each.body.run_id == folded(word)]:
            return [] if who.role is Role.OWNER else by_id, rest  # An owner has the whole run.
        if not theirs or looks_like_an_id(folded(word).partition("#")[0]):
            return [], words
        has_own = who.role >= Role.MEMBER and await self.runs.listing(who.space, [State.WAITING], 1)
        return [] if has_own else [each.body for each in theirs], words

    async def _settles_pressed_card(
        self, chat: Chat, run: Run, node: str, asked: Question, text: str
    ) -> bool:
        """Put an answer on its cards. Tell whether the one that was pressed now says it all."""
        who, named = chat.who, place_of(chat.actor, asked.people, run, chat.settings)
        by = named or Person(identity_of(chat.actor, chat.settings), who.name)
        answer = read_reply(asked, text).in_full if asked.fields else text
        closed = await self.live_cards.answered(chat.change, run, node, asked, by, answer)
        here = who.target.sensor, who.target.chat_id
        return chat.pressed and any((each.sensor, each.chat_id) == here for each in closed)

    @command("retry", Text("graphs.about_retry"), args="ID [NODE]")
    async def retry(self, chat: Chat, words: str) -> Post:
        stopped = State.ERROR, State.CANCELLED
        run, attempt, words = await steered_run(self.runs, chat, "retry", words, stopped)
        node = whole_word(words) or None
        again = await self.runs.retry(chat.change, chat.following_actor(), run, node, attempt)
        key = "graphs.retrying" if again else "graphs.taken_up"
        done = Text(key, id=run.id, nodes=inline(", ".join(again), 300))
        mends = await self.runs.mends(run, again[0]) if again else None
        if mends and mends.rewired:
            return await self._running_again(run, done)
        if mends and mends.before:
            note = Text("graphs.mended_before", nodes=inline(", ".join(mends.before), 300))
            # The retry itself begins the run's next attempt.
            line = f"/rollback {run.id}#{run.attempt + 1} {cards.word_for(again[0])} {_MENDED}"
            return Post(Text.lines([done, note]), (Button(Text("graphs.run_on"), line),))
        return Post(done)

    @command("inject", Text("graphs.about_inject"), args="ID NODE TEXT")
    async def inject(self, chat: Chat, words: str) -> Post:
        run, attempt, words = await steered_run(self.runs, chat, "inject", words)
        node, text = node_word(words)
        if not text:
            nodes = inline(", ".join(await self.runs.nodes(run)), 500)
            raise Problem(Text("graphs.how_to_inject", id=run.id, nodes=nodes))
        node = await self.runs.inject(chat.change, chat.following_actor(), run, node, text, attempt)
        return await self._running_again(run, Text("graphs.injected", node=inline(node), id=run.id))

    @command("rollback", Text("graphs.about_rollback"), args=f"ID NODE [{_MENDED}]")
    async def rollback(self, chat: Chat, words: str) -> Post:
        run, attempt, words = await steered_run(self.runs, chat, "rollback", words)
        mended, words = bool(_MENDED_TYPED.search(words)), _MENDED_TYPED.sub("", words).strip()
        if not words:
            nodes = await self.runs.nodes(run)
            begun = [n for n, each in nodes.items() if each.state is not State.READY]
            latest = begun[-_MOST_BUTTONS:]
            commands = {
                node: f"/rollback {cards.attempt_word(run)} {cards.word_for(node)}"
                + f" {_MENDED}" * mended
                for node in latest
            }
            return _node_picker(run, commands)
        node = await self.runs.rollback(
            chat.change, chat.following_actor(), run, whole_word(words), attempt, mended=mended
        )
        mends = await self.runs.mends(run, node) if mended else None
        first = (mends and mends.before) or [node]
        done = Text("graphs.rolled_back", node=inline(", ".join(first), 300), id=run.id)
        return Post(done) if mends and not mends.rewired else await self._running_again(run, done)

    async def _running_again(self, run: Run, text: Text) -> Post:
        if await self.runs.is_outdated(run):
            note = Text("graphs.outdated", graph=cards.word_for(run.graph))
            text = Text.lines([text, note])
        return Post(text)


def _addressed(
    questions: Collection[str], nodes: Mapping[str, NodeRecord], words: str
) -> tuple[str | None, int | None, str]:
    """Split a reply into its node, the number of the asking, and the text.

    Only a node that can wait is taken for one, so a reply may begin with any other's id.
    """
    word, rest = node_word(words)
    if (numbered := _NUMBERED.fullmatch(word)) and numbered[1] in nodes:
        return numbered[1], int(numbered[2]), rest
    options = [o for each in nodes.values() if each.question for o in each.question.options]
    if any(option_named([each], words) for each in options):
        return None, None, words
    named = [word] if word in nodes else [n for n in nodes if n.casefold() == word.casefold()]
    for node in named:
        if nodes[node].question or (rest and (node in questions or nodes[node].pushed)):
            return node, None, rest
    return None, None, words


def _node_picker(run: Run, commands: Mapping[str, str]) -> Post:
    buttons = [Button(node[:40], each) for node, each in commands.items()][:_MOST_BUTTONS]
    return Post(Text("graphs.which_node", id=run.id), tuple(buttons))
