"""Shapes the turns of a node's agent, and passes what they do on to the node."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Sequence

from core.agent.audience import Audience, Progress, ToolEnded, ToolStarted
from core.agent.engine import Engine
from core.agent.hooks import Hooks
from core.agent.outcome import InputRefused, Outcome
from core.agent.profile import Profile
from core.base.chat import Post, Target, inline
from core.base.conversation import Conversation
from core.base.messages import Json
from core.base.serialization import dump, load
from core.base.texts import Problem, Text, render
from core.config.home import Home
from core.harness.agent_node.checks import EndChecks, TaskModel
from core.harness.agent_node.task import NodeTask
from core.harness.execution.state import RunState
from core.harness.nodes.agent_loop.node import is_yaml
from core.models.registry import ModelRegistry
from core.paradigm.library import Paradigms
from core.store.database import Change
from core.store.sessions import Session
from core.workspace.paths import View
from core.workspace.workspace import Workspace


@dataclasses.dataclass
class Listener:
    """A node that waits for its agent."""

    run_state: RunState
    node: str
    # Its agent's turn has ended, or has begun or ended a rest.
    news: asyncio.Event = dataclasses.field(default_factory=asyncio.Event)
    may_work: asyncio.Event = dataclasses.field(default_factory=asyncio.Event)


@dataclasses.dataclass(frozen=True)
class NodeProfiles:
    home: Home
    engine: Engine
    chat: Profile  # Of a chat's turns, whose tools a node's agent has too.
    models: ModelRegistry
    paradigms: Paradigms
    listeners: dict[Conversation, Listener] = dataclasses.field(default_factory=dict)
    resting: set[Conversation] = dataclasses.field(default_factory=set)  # Waiting for the model.

    async def profile(self, session: Session) -> Profile:
        """Shape a turn. If its node is no longer wanted, it only closes its open calls and ends."""
        engine, query = self.engine, "SELECT brief FROM run_agents WHERE conversation = ?"
        ((body,),) = await engine.db.rows(query, session.conversation.key)
        task = load(NodeTask, body)
        audience = _NodeAudience(engine, self.listeners, self.resting, session.conversation)
        try:
            if not await self._is_wanted(task):
                raise Problem(Text("harness.cancelled"))
            hooks = await self.hooks(task)
        except Problem as problem:
            audience.failure = problem.text
            return dataclasses.replace(self.chat, audience=audience, most_model_calls=0)
        first = task.model or engine.settings().chat(session.space).model
        model = TaskModel(self.models, first, audience.count)
        workspace = Workspace(self.home, session.space, engine.settings)
        audience.checks = EndChecks(hooks, task, model, workspace, View(self.home, session.space))
        return Profile(
            model,
            audience.checks,
            self.chat.toolbox,
            audience,
            offers_another_try=False,
            answers_in_chat=False,
            acts_for=task.chat,
            taskspace=task.taskspace,
            by_alarm=task.by_alarm,
            run_id=task.run_id,
        )

    async def hooks(self, node_task: NodeTask) -> Hooks:
        """Find a node's paradigm. Raises `Problem`."""
        if is_yaml(node_task.paradigm):
            return await self.paradigms.hooks_of("agentloop", node_task.paradigm)
        if hooks := await self.paradigms.hooks_for(node_task.paradigm or None):
            return hooks
        entry = await self.paradigms.find(node_task.paradigm)
        assert entry.problem
        raise Problem(entry.problem)

    async def _is_wanted(self, task: NodeTask) -> bool:
        """Tell whether the node still waits: a crash may come before its agent is stopped."""
        query = (
            "SELECT 1 FROM runs JOIN run_nodes ON run_id = id WHERE id = ? AND node_id = ?"
            " AND state != 'CANCELLED' AND json_extract(run_nodes.body, '$.life') = ?"
        )
        return bool(await self.engine.db.rows(query, task.run_id, task.node, task.life))


@dataclasses.dataclass
class _NodeAudience(Audience):
    """Stores a turn's end for its node, and logs what a chat would be told."""

    engine: Engine
    listeners: dict[Conversation, Listener]
    at_rest: set[Conversation]
    conversation: Conversation
    checks: EndChecks | None = None
    failure: Text | None = None

    async def answer(
        self,
        change: Change,
        session: Session,
        askers: Sequence[Target],
        outcome: Outcome,
        key: str | None,
    ) -> None:
        # With more input waiting another turn follows, and only its end is the node's.
        change.sql(
            "UPDATE run_agents SET ending = ? WHERE conversation = ? AND NOT EXISTS"
            " (SELECT 1 FROM inbox WHERE session_id = ? AND body IS NOT NULL)",
            *(
                dump(await self._ending(outcome) | {"exposed": outcome.exposed}),
                session.conversation.key,
                session.id,
            ),
        )
        change.then(self._wake)

    def tell(self, change: Change, askers: Sequence[Target], post: Post) -> None:
        self._log(post.text)

    def show(self, session: Session, askers: Sequence[Target], progress: Progress) -> None:
        if isinstance(progress, ToolStarted):
            self._log(f"{progress.call.name} {progress.call.arguments}")
        elif isinstance(progress, ToolEnded) and progress.failed:
            self._log(Text("harness.tool_failed", tool=inline(progress.call.name)))

    @contextlib.asynccontextmanager
    async def resting(self) -> AsyncIterator[None]:
        """Leave the node's slots to others meanwhile."""
        self.at_rest.add(self.conversation)
        try:
            self._wake()
            yield
        finally:
            self.at_rest.discard(self.conversation)
        if listener := self.listeners.get(self.conversation):
            listener.may_work.clear()
            listener.news.set()
            await listener.may_work.wait()

    def count(self, tokens: int) -> None:
        if listener := self.listeners.get(self.conversation):
            listener.run_state.edit(listener.node).tokens += tokens

    async def _ending(self, outcome: Outcome) -> Json:
        language = self.engine.settings().language_in(self.conversation.space)
        if outcome.pending:
            return {"question": render(outcome.text, language)}
        if not self.checks or outcome.stop not in ("end_turn", "max_tokens"):
            why = self.failure or outcome.notice or Text("harness.cancelled")
            if isinstance(outcome.problem, InputRefused):
                why = outcome.problem.cause  # The rest of it is for someone who can rephrase.
            return {"error": why.render(language)}
        self._log(outcome.text)
        self.checks.declared = outcome.summary or self.checks.declared
        summary = await self.checks.summary(
            outcome.conclusion or outcome.answer, outcome.last_words
        )
        return {"answer": outcome.answer, "summary": summary}

    def _log(self, text: Text | str) -> None:
        if listener := self.listeners.get(self.conversation):
            language = self.engine.settings().language_in(self.conversation.space)
            listener.run_state.log(listener.node, render(text, language))

    def _wake(self) -> None:
        if listener := self.listeners.get(self.conversation):
            listener.news.set()
