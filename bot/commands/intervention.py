"""The Intervention family: answering and repairing a run."""

from bot.commands.framework import Chat, Picker, command
from bot.commands.run_words import actor_of, meant_run, node_word, whole_word
from bot.graphs import cards
from core.chat import Button, Post, inline
from core.harness.records import Run
from core.harness.scheduler import State
from core.texts import Problem, Text

_MOST_BUTTONS = 20


@command("reply", Text("graphs.about_reply"), args="ID [NODE] TEXT")
async def reply(chat: Chat, words: str) -> Post:
    runs = chat.parts.runs
    run, text = await meant_run(chat, "reply", words, (State.WAITING, State.RUNNING))
    nodes, (word, rest) = await runs.nodes(run), node_word(text)
    waiting = {node: each.question for node, each in nodes.items() if each.state is State.WAITING}
    named = [node for node in nodes if node.casefold() == word.casefold()]
    node = None
    if named and (rest or (word in waiting and len(waiting) > 1)):
        node, text = word, rest
    if not text and waiting:
        node = await runs.node_named(run, node) if node else next(iter(waiting))
        if question := waiting.get(node):
            return cards.question(run, node, question)
    if node is None and len(waiting) > 1:
        raise _node_picker(run, "reply", list(waiting), text)
    node = await runs.reply(chat.change, actor_of(chat), run, node, text)
    return Post(Text("graphs.replied", node=inline(node), id=run.id))


@command("retry", Text("graphs.about_retry"), args="ID [NODE]")
async def retry(chat: Chat, words: str) -> Post:
    run, words = await meant_run(chat, "retry", words, (State.ERROR, State.CANCELLED))
    node = whole_word(words) or None
    again = await chat.parts.runs.retry(chat.change, actor_of(chat), run, node)
    return Post(Text("graphs.retrying", id=run.id, nodes=inline(", ".join(again), 300) or "-"))


@command("inject", Text("graphs.about_inject"), args="ID NODE TEXT")
async def inject(chat: Chat, words: str) -> Post:
    run, words = await meant_run(chat, "inject", words)
    node, text = node_word(words)
    if not text:
        nodes = inline(", ".join(await chat.parts.runs.nodes(run)), 500)
        raise Problem(Text("graphs.how_to_inject", id=run.id, nodes=nodes))
    node = await chat.parts.runs.inject(chat.change, actor_of(chat), run, node, text)
    return Post(Text("graphs.injected", node=inline(node), id=run.id))


@command("rollback", Text("graphs.about_rollback"), args="ID NODE")
async def rollback(chat: Chat, words: str) -> Post:
    runs = chat.parts.runs
    run, words = await meant_run(chat, "rollback", words)
    if not words:
        begun = [n for n, each in (await runs.nodes(run)).items() if each.state is not State.READY]
        raise _node_picker(run, "rollback", begun[-_MOST_BUTTONS:], "")
    node = await runs.rollback(chat.change, actor_of(chat), run, whole_word(words))
    return Post(Text("graphs.rolled_back", node=inline(node), id=run.id))


def _node_picker(run: Run, name: str, nodes: list[str], text: str) -> Picker:
    buttons = (
        Button(node[:40], f"/{name} {run.id} {cards.word_for(node)} {text}".rstrip())
        for node in nodes[:_MOST_BUTTONS]
    )
    return Picker(Post(Text("graphs.which_node", id=run.id), tuple(buttons)))


COMMANDS = (reply, retry, inject, rollback)
