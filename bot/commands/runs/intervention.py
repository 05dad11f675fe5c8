"""Commands that answer and repair a run."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from bot.commands.framework import Chat, command
from bot.commands.runs.words import MOST_LISTED, node_word, run_picker, steered_run, whole_word
from bot.run_reports import cards
from bot.run_reports.progress import Cards
from core.base.chat import Button, Post, inline
from core.base.texts import Problem, Text
from core.harness.runs.operations import Runs
from core.harness.runs.records import UNFINISHED, NodeRecord, Run, State
from core.harness.values import option_named

_MOST_BUTTONS = 20
_MENDED = "--mended"


@dataclass(frozen=True)
class InterventionCommands:
    runs: Runs
    live_cards: Cards

    @command("reply", Text("graphs.about_reply"), args="ID [NODE] TEXT")
    async def reply(self, chat: Chat, words: str) -> Post:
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
            return cards.inert_if_exposed(run, cards.question(run, shown, waiting[shown]))
        if node is None and len(waiting) > 1:
            return _node_picker(
                run, {n: cards.reply_command(run.id, n, q.number, text) for n, q in waiting.items()}
            )
        actor, attempt = chat.following_actor(), None if number else attempt
        node = await self.runs.reply(chat.change, actor, run, node, text, number, attempt)
        if node in waiting:
            answer = node, waiting[node], chat.who.name, text
            closed = await self.live_cards.answered(chat.change, run, *answer)
            here = chat.who.target.sensor, chat.who.target.chat_id
            if chat.pressed and any((each.sensor, each.chat_id) == here for each in closed):
                return Post("")  # The card now says who answered what.
            if (options := waiting[node].options) and option_named(options, text) is None:
                listed = inline(", ".join(options), 300)
                return Post(
                    Text("graphs.replied_freely", node=inline(node), id=run.id, options=listed)
                )
        return Post(Text("graphs.replied", node=inline(node), id=run.id))

    @command("retry", Text("graphs.about_retry"), args="ID [NODE]")
    async def retry(self, chat: Chat, words: str) -> Post:
        stopped = State.ERROR, State.CANCELLED
        run, attempt, words = await steered_run(self.runs, chat, "retry", words, stopped)
        node = whole_word(words) or None
        again = await self.runs.retry(chat.change, chat.following_actor(), run, node, attempt)
        key = "graphs.retrying" if again else "graphs.taken_up"
        done = Text(key, id=run.id, nodes=inline(", ".join(again), 300))
        if again and (mends := await self.runs.mends(run, again[0])).before and not mends.rewired:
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
        mended, words = words.endswith(_MENDED), words.removesuffix(_MENDED).strip()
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
        if mended:
            first = (await self.runs.mends(run, node)).before or [node]
            return Post(Text("graphs.rolled_back", node=inline(", ".join(first), 300), id=run.id))
        done = Text("graphs.rolled_back", node=inline(node), id=run.id)
        return await self._running_again(run, done)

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
    if (numbered := re.fullmatch(r"(?s)(.+)#(\d{1,9})", word)) and numbered[1] in nodes:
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
