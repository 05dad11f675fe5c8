"""Reads the graph, and the inputs, that a schedule or a webhook is to start."""

from dataclasses import dataclass

from bot.access.participants import Participants
from bot.commands.framework import Chat
from bot.commands.runs.inputs import typed_inputs
from bot.commands.runs.words import node_word
from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Text
from core.harness.definition.graph import Graph
from core.harness.definition.library import Graphs
from core.harness.runs.operations import Runs


@dataclass(frozen=True)
class GraphWords:
    graphs: Graphs
    runs: Runs
    participants: Participants

    async def read(self, chat: Chat, words: str) -> tuple[Graph, Json]:
        """Read `GRAPH [key=value ...]`. The inputs are texts, and not checked yet."""
        name, rest = await self.graphs.name_in(words) or node_word(words)
        graph = (await self.graphs.written_plan(name)).graph
        self.participants.note_mentioned(chat.change, chat.who, chat.mentions)  # It may ask them.
        return graph, typed_inputs(graph, chat.secrets.mask(rest), (), chat.settings.limits.bounds)

    def if_closed(self, chat: Chat, graph: Graph) -> list[Text]:
        """Warn that every run will wait for an approval, if that is so."""
        asks = self.runs.needs_approval(graph.name, chat.actor)
        return [Text("alarms.asks_each_time", graph=inline(graph.name))] if asks else []
