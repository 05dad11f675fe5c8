"""`agent_loop` nodes, each a session of the same agent that the chats talk to.

Every input has a key and is submitted once, and a turn's end is stored with the turn. So the node
can stop waiting, for a restart or for a new instruction, and begin again from the top.
"""

import asyncio
import dataclasses
import json
from collections.abc import Sequence

from core.agent.agent import Agent
from core.agent.audience import Progress, ToolEnded, ToolStarted
from core.agent.engine import Engine
from core.agent.hooks import Hooks
from core.agent.outcome import Outcome
from core.base.chat import Post, Target, inline
from core.base.conversation import Conversation, NodeWork
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.serialization import dump, load
from core.base.texts import Problem, Text, render
from core.config.home import Home
from core.harness.agent_node.profile import ChatTools, EndChecks, TaskModel
from core.harness.agent_node.task import NodeTask
from core.harness.execution.job import Job, Result
from core.harness.execution.state import RunState
from core.harness.nodes.agent_loop.node import is_yaml
from core.harness.runs.records import Push, Question, Run
from core.models.registry import ModelRegistry
from core.paradigm.library import Paradigms
from core.store.database import Change
from core.store.inbox import Input
from core.store.sessions import Session
from core.workspace.paths import View
from core.workspace.workspace import Workspace


def conversation_of(run: Run, node: str, life: int) -> NodeWork:
    return NodeWork(run.space, run.id, life, node)


@dataclasses.dataclass
class _Listener:
    run_state: RunState
    node: str
    ended: asyncio.Event = dataclasses.field(default_factory=asyncio.Event)


class Agents:
    def __init__(
        self, home: Home, engine: Engine, agent: Agent, models: ModelRegistry, paradigms: Paradigms
    ) -> None:
        """Before the agent starts."""
        self._home, self._engine, self._agent = home, engine, agent
        self._models, self._paradigms = models, paradigms
        self._listeners: dict[Conversation, _Listener] = {}
        agent.delegate(NodeWork, self._engine_of)

    async def converse(self, run_state: RunState, job: Job) -> Question | Result | Json:
        """Until the agent asks, fails, or gives its `answer` and `summary`."""
        db, record = self._engine.db, run_state.nodes[job.node_id]
        conversation = conversation_of(run_state.run, job.node_id, record.life)
        listener = self._listeners[conversation] = _Listener(run_state, job.node_id)
        try:
            change, run = Change(), run_state.run
            session = await self._session(conversation) or await self._begin(change, run_state, job)
            for push in record.pushed:
                if not await self._engine.inbox.has(_key(session, push.key)):
                    self._submit(change, session, _input(session, run, push, run.role))
            await db.commit(change)
            query = "SELECT ending FROM run_agents WHERE conversation = ?"
            while not (stored := (await db.rows(query, conversation.key))[0][0]):
                await listener.ended.wait()
                listener.ended.clear()
        finally:
            if self._listeners.get(conversation) is listener:
                del self._listeners[conversation]
        used = await self._engine.ledger.totals(session.space, session_id=session.id)
        record.tokens = used.prompt + used.output
        ending: Json = json.loads(stored)
        if "question" in ending:
            return Question(ending["question"])
        return Result(error=ending["error"]) if "error" in ending else ending

    async def tell(
        self, change: Change, conversation: Conversation, run: Run, push: Push, rights: Role
    ) -> None:
        """If there is such a session yet. Otherwise `converse` will pass it on."""
        if session := await self._session(conversation):
            self._submit(change, session, _input(session, run, push, min(run.role, rights)))

    async def stop(self, conversation: Conversation) -> None:
        await self._agent.stop(conversation)

    async def _session(self, conversation: Conversation) -> Session | None:
        query = "SELECT session_id FROM run_agents WHERE conversation = ?"
        rows = await self._engine.db.rows(query, conversation.key)
        return await self._engine.sessions.get(rows[0][0]) if rows else None

    async def _begin(self, change: Change, run_state: RunState, job: Job) -> Session:
        engine, run, core = self._engine, run_state.run, run_state.plan.graph.core
        model = await self._models.find(core) if core else ""
        if model is None:  # A graph from a market names its author's model.
            run_state.log(job.node_id, Text("harness.no_core", name=core).render(job.language))
        node_task = NodeTask.of(run, job, run_state.nodes[job.node_id].life, model or "")
        await self._hooks(node_task)
        workspace = Workspace(self._home, run.space, engine.settings)
        try:
            await asyncio.to_thread(workspace.write, f"{node_task.taskspace}/.keep", b"")
        except ToolError as error:
            raise Problem(Text("harness.no_taskspace", cause=error.text)) from None
        conversation = conversation_of(run, node_task.node, node_task.life)
        title = f"{run.title}: {node_task.node}"
        session = await engine.sessions.begin(change, conversation, title)
        row = conversation.key, session.id, dump(node_task)
        change.sql("INSERT INTO run_agents VALUES (?, ?, ?, NULL)", *row)
        text, pictures = node_task.task(job.inputs.get("messages"))
        task = _input(session, run, Push("task", run_state.without_keys(text)), run.role)
        self._submit(change, session, dataclasses.replace(task, pictures=pictures))
        return session

    def _submit(self, change: Change, session: Session, item: Input) -> None:
        change.sql(
            "UPDATE run_agents SET ending = NULL WHERE conversation = ?", session.conversation.key
        )
        self._agent.submit(change, session, item)

    async def _hooks(self, node_task: NodeTask) -> Hooks:
        if is_yaml(node_task.paradigm):
            return await self._paradigms.hooks_of("agentloop", node_task.paradigm)
        if hooks := await self._paradigms.hooks_for(node_task.paradigm or None):
            return hooks
        entry = await self._paradigms.find(node_task.paradigm)
        assert entry.problem
        raise Problem(entry.problem)

    async def _engine_of(self, session: Session) -> Engine:
        engine, key = self._engine, session.conversation
        ((body,),) = await engine.db.rows(
            "SELECT brief FROM run_agents WHERE conversation = ?", key.key
        )
        node_task = load(NodeTask, body)
        audience = _Audience(engine, self._listeners, key)
        try:
            if not await self._is_wanted(node_task):
                raise Problem(Text("harness.cancelled"))
            hooks = await self._hooks(node_task)
        except Problem as problem:
            audience.failure = problem.text
            return _closing(dataclasses.replace(engine, audience=audience))
        model = TaskModel(self._models, node_task.model, audience.count)
        workspace = Workspace(self._home, session.space, engine.settings)
        audience.checks = EndChecks(
            hooks, node_task, model, workspace, View(self._home, session.space)
        )
        return dataclasses.replace(
            engine,
            model=model,
            paradigms=audience.checks,
            toolbox=ChatTools(engine.toolbox, node_task),
            audience=audience,
            taskspace=node_task.taskspace,
        )

    async def _is_wanted(self, node_task: NodeTask) -> bool:
        """A crash may come between clearing a node and stopping its agent."""
        query = (
            "SELECT 1 FROM runs JOIN run_nodes ON run_id = id WHERE id = ? AND node_id = ?"
            " AND state != 'CANCELLED' AND json_extract(run_nodes.body, '$.life') = ?"
        )
        return bool(
            await self._engine.db.rows(query, node_task.run_id, node_task.node, node_task.life)
        )


class _Audience:
    """What a chat would be told goes into the node's log."""

    def __init__(
        self, engine: Engine, listeners: dict[Conversation, _Listener], conversation: Conversation
    ) -> None:
        self.checks: EndChecks | None = None
        self.failure: Text | None = None
        self._engine, self._listeners, self._conversation = engine, listeners, conversation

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
            *(dump(await self._ending(outcome)), session.conversation.key, session.id),
        )
        change.then(self._wake)

    def tell(self, change: Change, askers: Sequence[Target], post: Post) -> None:
        self._log(post.text)

    def tell_owner(self, change: Change, post: Post) -> None:
        self._engine.audience.tell_owner(change, post)

    def show(self, session: Session, askers: Sequence[Target], progress: Progress) -> None:
        if isinstance(progress, ToolStarted):
            self._log(f"{progress.call.name} {progress.call.arguments}")
        elif isinstance(progress, ToolEnded) and progress.failed:
            self._log(Text("harness.tool_failed", tool=inline(progress.call.name)))

    def name_of(self, conversation: Conversation) -> str:
        return self._engine.audience.name_of(conversation)

    def count(self, tokens: int) -> None:
        if listener := self._listeners.get(self._conversation):
            listener.run_state.edit(listener.node).tokens += tokens

    async def _ending(self, outcome: Outcome) -> Json:
        language = self._engine.settings().language
        if outcome.pending:
            return {"question": render(outcome.text, language)}
        if not self.checks or outcome.stop not in ("end_turn", "max_tokens"):
            why = self.failure or outcome.notice or Text("harness.cancelled")
            if why.key == "agent.refused":  # The rest of it is for someone who can rephrase.
                return {"error": render(why.values["cause"], language)}
            return {"error": why.render(language)}
        self._log(outcome.text)
        self.checks.declared = outcome.summary or self.checks.declared
        return {"answer": outcome.answer, "summary": await self.checks.summary(outcome.answer)}

    def _log(self, text: Text | str) -> None:
        if listener := self._listeners.get(self._conversation):
            listener.run_state.log(listener.node, render(text, self._engine.settings().language))

    def _wake(self) -> None:
        if listener := self._listeners.get(self._conversation):
            listener.ended.set()


def _closing(engine: Engine) -> Engine:
    """A turn that may call no model closes its open calls and ends."""
    settings = engine.settings()
    limits = settings.limits.model_copy(update={"model_calls": 0})
    idle = settings.model_copy(update={"limits": limits})
    return dataclasses.replace(engine, settings=lambda: idle)


def _key(session: Session, key: str) -> str:
    return f"run/{session.id}/{key}"


def _input(session: Session, run: Run, push: Push, role: Role) -> Input:
    return Input(_key(session, push.key), "message", role, push.text, asker=run.target)
