"""Runs `agent_loop` nodes, each as a session of the same agent that the chats talk to.

Every input has a key and is submitted once, and a turn's end is stored with the turn. So the node
can stop waiting, for a restart or for a new instruction, and begin again from the top.
"""

import asyncio
import dataclasses
import json

from core.agent.agent import Agent
from core.agent.engine import Engine
from core.base.conversation import Conversation, NodeWork
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.serialization import dump
from core.base.texts import Problem, Text
from core.harness.agent_node.profile import Listener, NodeProfiles
from core.harness.agent_node.task import NodeTask
from core.harness.execution.dependencies import HeldSlots
from core.harness.execution.job import Failed, Job, NeedsAnswer
from core.harness.execution.state import RunState
from core.harness.model_choice import model_for
from core.harness.runs.masking import Mask, variables_of
from core.harness.runs.records import Push, Question, Run
from core.store import links
from core.store.database import Change
from core.store.inbox import Input
from core.store.sessions import Session
from core.workspace.workspace import Workspace


@dataclasses.dataclass
class Agents:
    """The `Wait` of `agent_loop` nodes."""

    engine: Engine
    agent: Agent
    profiles: NodeProfiles
    is_work = True

    async def wait(
        self, run_state: RunState, job: Job, details: Json, slots: HeldSlots
    ) -> Json | NeedsAnswer | Failed:
        """Wait until the agent asks, fails, or gives its `answer` and `summary`."""
        db, run, record = self.engine.db, run_state.run, run_state.nodes[job.node_id]
        conversation = NodeWork(run.space, run.id, record.life, job.node_id)
        told = dataclasses.replace(job, inputs=job.inputs | details)
        for value in variables_of(job.env).values():  # A restart has forgotten them.
            run_state.secrets.add(value)
        listener = self.profiles.listeners[conversation] = Listener(run_state, job.node_id)
        try:
            change, session = Change(), await self._session(conversation)
            session = session or await self._begin(change, run_state, told, conversation)
            for push in record.pushed:
                if not await self.engine.inbox.has(_key(session, push.key)):
                    self._submit(change, session, _input(session, run, push))
            await db.commit(change)
            query = "SELECT ending FROM run_agents WHERE conversation = ?"
            while not (stored := (await db.rows(query, conversation.key))[0][0]):
                if conversation in self.profiles.resting:
                    slots.stand_aside()
                else:
                    await slots.take_slots()
                    listener.may_work.set()
                await listener.news.wait()
                listener.news.clear()
        finally:
            listener.may_work.set()
            if self.profiles.listeners.get(conversation) is listener:
                del self.profiles.listeners[conversation]
        record.tokens = (await self.engine.ledger.of_session(session.id)).tokens
        ending: Json = json.loads(stored)
        if ending.pop("exposed", False):
            run_state.run = dataclasses.replace(run_state.run, exposed=True)
        if "question" in ending:
            return NeedsAnswer(Question(ending["question"]))
        return Failed(ending["error"], retryable=True) if "error" in ending else ending

    async def abandon(self, change: Change, run: Run, node: str, life: int) -> None:
        """Stop the node's agent, once its profile would refuse it another turn."""
        conversation = NodeWork(run.space, run.id, life, node)
        change.then(lambda: self.agent.interrupt(conversation))

    async def _session(self, conversation: Conversation) -> Session | None:
        query = "SELECT session_id FROM run_agents WHERE conversation = ?"
        rows = await self.engine.db.rows(query, conversation.key)
        return await self.engine.sessions.get(rows[0][0]) if rows else None

    async def _begin(
        self, change: Change, run_state: RunState, job: Job, work: NodeWork
    ) -> Session:
        engine, run = self.engine, run_state.run

        def log(note: Text) -> None:
            run_state.log(job.node_id, note.render(job.language))

        model = await model_for(job, "messages", self.profiles.models, log)
        node_task = NodeTask.of(run, job, work.life, model)
        await self.profiles.hooks(node_task)
        workspace = Workspace(self.profiles.home, run.space, engine.settings)
        try:
            await asyncio.to_thread(workspace.write, f"{node_task.taskspace}/.keep", b"")
        except ToolError as error:
            raise Problem(Text("harness.no_taskspace", cause=error.text)) from None
        title = f"{run.title}: {node_task.node}"
        session = await engine.sessions.begin(change, work, title)
        row = work.key, session.id, dump(node_task)
        change.sql("INSERT INTO run_agents VALUES (?, ?, ?, NULL)", *row)
        # The service's secrets are masked for the model, but not what the graph chose to send.
        text, pictures = node_task.task(job.inputs.get("messages"))
        pictures = await engine.pictures.keep(pictures)
        text = Mask(variables_of(job.env), run_state.secrets).text(text)
        task = _input(session, run, Push("task", text))
        if not run.exposed:  # No model that had read outside text has had a hand in them.
            links.supply(change, run.space, await asyncio.to_thread(links.digests_in, task.text))
        outside = run.exposed or run_state.is_fed_from_outside(job.node_id)
        self._submit(change, session, dataclasses.replace(task, pictures=pictures, outside=outside))
        return session

    def _submit(self, change: Change, session: Session, item: Input) -> None:
        change.sql(
            "UPDATE run_agents SET ending = NULL WHERE conversation = ?", session.conversation.key
        )
        self.engine.inbox.submit(change, session, item)


def _key(session: Session, key: str) -> str:
    return f"run/{session.id}/{key}"


def _input(session: Session, run: Run, push: Push) -> Input:
    key, sender = _key(session, push.key), "".join(run.people[:1])
    return Input(
        key, "message", run.role, push.text, asker=run.target, sender=sender, outside=run.exposed
    )
