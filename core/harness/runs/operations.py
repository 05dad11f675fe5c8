"""Everything that can be done with runs, from a chat, the admin API or a model.

An operation checks what it can and raises `Problem`, or else stages its effect on the caller's
`change`; nothing happens unless that is committed. Reading gives what has been committed.

An answer or a repair may name the run's `attempt` as its actor saw it. It is then refused for a
node that has changed in a later one, so a double click acts once.
"""

import asyncio
import dataclasses
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal

from core.base.chat import inline
from core.base.conversation import DirectChat, is_a_groups
from core.base.ids import short_id
from core.base.messages import Json
from core.base.rights import Role, Space, highest_role
from core.base.serialization import dump
from core.base.texts import Problem, Text
from core.config.schema import suggestion
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.definition.graph import Edge, Graph
from core.harness.definition.inputs import checked_inputs
from core.harness.definition.library import Graphs, UnknownGraph, may_run
from core.harness.definition.mends import Mends, mends_around
from core.harness.definition.skips import empty_wires
from core.harness.node_types.registry import NodeTypes
from core.harness.runs.family import questions_below, require_canceller, require_retrier, route_to
from core.harness.runs.large_values import most_input
from core.harness.runs.masking import HIDDEN, Mask
from core.harness.runs.questions import (
    asked_by_children,
    identity_of,
    place_of,
    require_answerer,
    require_steerer,
    settle_request,
)
from core.harness.runs.records import (
    EACH_OF,
    UNFINISHED,
    Actor,
    LogLine,
    NodeRecord,
    Order,
    Push,
    Question,
    Run,
    State,
)
from core.harness.runs.store import RunStore
from core.harness.values import as_json
from core.requests.previews import addresses_removed
from core.requests.requests import Requests
from core.store import links
from core.store.database import Change

_MOST_PUSHES = 100
_DEEPEST = 5
_LONGEST_TITLE = 100


class UnknownRun(Problem):
    pass


class NoRoom(Problem):
    """The chat has as many unfinished runs as it may."""


class UnknownNode(Problem):
    pass


class Runs:
    """Stores starts and orders for `Executors` to carry out, and reads what came of them."""

    def __init__(
        self,
        settings: Callable[[], Settings],
        secrets: Secrets,
        store: RunStore,
        types: NodeTypes,
        graphs: Graphs,
        requests: Requests,
    ) -> None:
        self._settings, self._secrets, self._store = settings, secrets, store
        self._types, self._graphs, self._requests = types, graphs, requests
        self._staged: set[str] = set()  # Ids that are taken, though not yet in the database.

    # Operations

    def needs_approval(self, graph: str, actor: Actor) -> bool:
        """Tell whether someone must agree before `actor` may run the graph."""
        return not may_run(self._settings(), actor.role, actor.space, graph)

    async def start(
        self,
        change: Change,
        actor: Actor,
        graph: str,
        inputs: Mapping[str, Any],
        *,
        title: str = "",
        as_text: bool = False,
        approved: bool = False,
    ) -> Run:
        """Start a run. If it needs an approval, and is not `approved` already, it asks first."""
        await self._require(actor, None)
        plan = await self._graphs.plan(graph)
        given = as_json(dict(inputs), self._settings().limits)
        given = checked_inputs(plan.graph, given, as_text=as_text)
        title = addresses_removed(title[:1000]) if actor.exposed else title
        length = 4
        while await self._store.is_taken(run_id := short_id(length)) or run_id in self._staged:
            length += 1
        self._staged.add(run_id)
        run = Run(
            id=run_id,
            graph=plan.graph.name,
            version=plan.version,
            title=" ".join(title[:1000].split())[:_LONGEST_TITLE] or plan.graph.name,
            conversation=actor.conversation,
            starter=actor.identity,
            target=actor.target,
            role=actor.rights,
            created=time.time(),
            by_alarm=actor.by_alarm,
            admitted=approved or not self.needs_approval(plan.graph.name, actor),
            by_model=actor.is_model,
            depth=actor.depth,
            exposed=actor.exposed,
            people=tuple(filter(None, [actor.identity or actor.on_behalf_of])),
            has_side_effects=plan.has_side_effects,
            reads_outside=plan.reads_outside,
            starter_name=actor.name,
            awaited_by=actor.waiting,
            alarm_author=actor.alarm_author,
            asks_below=await questions_below(self._graphs, plan),
        )
        peoples_words = [plan.graph.data, {} if actor.exposed else given]
        found = await asyncio.to_thread(
            lambda: links.digests_in(dump(peoples_words).replace("\\n", " "))
        )
        links.supply(change, run.space, found)
        self._store.keep(change, plan)
        self._store.add(change, run, given, plan.graph.env)
        change.then(lambda: self._staged.discard(run_id))
        return run

    async def reply(
        self,
        change: Change,
        actor: Actor,
        run: Run,
        node: str | None,
        text: str,
        number: int | None = None,
        attempt: int | None = None,
    ) -> str:
        """Answer a question, and give its node, which may be left out where only one asks.

        With a `number`, the reply is for that asking and no later one. Whoever a question names
        may answer it from their direct chat, though the run is not theirs to see.
        """
        nodes = await self.nodes(run)
        if not (node in nodes and self.is_asked_directly(actor, run, nodes[node].question)):
            await self._require(actor, run)
        waiting = [each for each, record in nodes.items() if record.question]
        if node is None and len(waiting) != 1:
            key = "harness.which_node" if waiting else "harness.none_waiting"
            raise Problem(Text(key, id=run.id, nodes=inline(", ".join(waiting), 300)))
        node = waiting[0] if node is None else await self.node_named(run, node)
        if node not in waiting:
            raise Problem(Text("harness.not_waiting", node=inline(node), id=run.id))
        if number is not None and (asked := nodes[node].question) and asked.number != number:
            raise Problem(Text("harness.asked_again", node=inline(node), id=run.id))
        await self._push(change, actor, run, node, nodes[node], text, attempt)
        return node

    async def inject(
        self,
        change: Change,
        actor: Actor,
        run: Run,
        node: str,
        text: str,
        attempt: int | None = None,
    ) -> str:
        """Give a node an instruction. If it has asked a question, this is the reply."""
        await self._require(actor, run, revives=True)
        node = await self.node_named(run, node)
        kind = (await self.graph(run)).nodes[node].type
        if not (await self._types.find(kind)).takes_messages:
            raise Problem(Text("harness.no_instructions", node=inline(node), type=inline(kind)))
        if not (record := (await self.nodes(run))[node]).question:
            self._require_author(actor, run)
        await self._push(change, actor, run, node, record, text, attempt)
        return node

    async def retry(
        self,
        change: Change,
        actor: Actor,
        run: Run,
        node: str | None = None,
        attempt: int | None = None,
    ) -> list[str]:
        """Run failed nodes again, or take up a cancelled run. Give those nodes.

        Where none has failed, it is for the nodes that went on without some of their children.
        """
        await self._require(actor, run, revives=True)
        self._require_author(actor, run)
        wanted = node and await self.node_named(run, node)
        nodes = await self.nodes(run)
        meant = [n for n in nodes if nodes[n].has_failures and wanted in (None, "", n)]
        if not wanted and run.state is not State.COMPLETED:
            errors = [n for n in meant if nodes[n].state is State.ERROR]
            meant = errors if errors or run.state is State.CANCELLED else meant
        failed = {n: nodes[n].attempt for n in meant if not nodes[n].changed_after(attempt)}
        if meant and not failed:
            raise Problem(Text("harness.stale", node=inline(meant[0]), id=run.id))
        await require_retrier(self._store, run, nodes, failed, actor, self._settings())
        if wanted and not failed:
            raise Problem(Text("harness.not_failed", node=inline(wanted), id=run.id))
        if not failed and run.state is not State.CANCELLED:
            raise Problem(Text("harness.nothing_failed", id=run.id))
        configs, env = await self._mends(run, failed)
        await self._order(change, run, Order("retry", actor, failed, configs=configs, env=env))
        return list(failed)

    async def rollback(
        self,
        change: Change,
        actor: Actor,
        run: Run,
        node: str,
        attempt: int | None = None,
        *,
        mended: bool = False,
    ) -> str:
        """Clear a node and all that is downstream of it, and run on.

        If `mended`, go back further, to the nodes before it that have been changed in the file,
        and configure what runs again as the file does now.
        """
        await self._require(actor, run, revives=True)
        self._require_author(actor, run)
        node = await self.node_named(run, node)
        plan, nodes = await self._store.plan(run), await self.nodes(run)
        mends = await self.mends(run, node) if mended else None
        starts = dict.fromkeys([node, *(mends.before if mends else ())], 0)
        for each in starts:
            guards = plan.questions_bypassed(each, asked_by_children(run, nodes))
            require_steerer(guards, nodes, run, actor, self._settings())
            if nodes[each].changed_after(attempt):
                raise Problem(Text("harness.stale", node=inline(each), id=run.id))
        order = Order("rollback", actor, starts, run_attempt=attempt or run.attempt)
        if mends:
            configs, env = await self._mends(run, [node, *mends.before, *mends.after])
            order = dataclasses.replace(order, configs=configs, env=env)
        await self._order(change, run, order)
        return node

    async def cancel(self, change: Change, actor: Actor, run: Run) -> None:
        """End a run. Nodes that are running or waiting become ERROR."""
        await self._require(actor, run)
        self._require_author(actor, run)
        if run.state in (State.COMPLETED, State.CANCELLED):
            raise Problem(Text("harness.over", id=run.id))
        await require_canceller(self._store, run, actor, self._settings())
        self._store.add_order(change, run.id, Order("cancel", actor))

    # Reading

    def is_asked_directly(self, actor: Actor, run: Run, question: Question | None) -> bool:
        """Tell whether a question still waits for the actor, who is in their own direct chat."""
        if not (question and isinstance(actor.conversation, DirectChat)):
            return False
        return bool(place_of(actor, question.people, run, self._settings()))

    async def find(self, run_id: str, space: Space | None) -> Run:
        """Read a run, once its committed orders have taken effect. With no `space`, any chat's."""
        await self._store.backlog.catch_up([run_id])
        if (run := await self._store.run(run_id)) and run.parent:  # Its orders come from above.
            await self._store.backlog.catch_up([*run.parent.ancestors, run_id])
            run = await self._store.run(run_id)
        if run is None or space not in (None, run.space):
            raise UnknownRun(Text("harness.unknown_run", id=inline(run_id)))
        return run

    async def listing(
        self, space: Space | None, states: Collection[State] = (), most: int = 50
    ) -> list[Run]:
        """List runs but for children, newest first. ERROR includes any with a failed node."""
        behind = dict(self._store.backlog.runs)
        found = await self._store.runs(space, states, most)
        pending = [behind[run.id] for run in found if run.id in behind]
        for caught_up in pending:  # So that a run that has just been cancelled is listed so.
            await caught_up.wait()
        return await self._store.runs(space, states, most) if pending else found

    async def root_of(self, run: Run) -> Run:
        """Read the run that people started, which is this one unless it is a child."""
        return (await self._store.run(run.root) or run) if run.parent else run

    async def children(self, run: Run, node: str, record: NodeRecord) -> list[Run]:
        """List a node's child runs, by item or round."""
        if not record.children:
            return []
        return await self._store.children.of((run.id, node, record.children.batch))

    async def asking_below(self, run: Run, most: int) -> list[Run]:
        """List the oldest of its children, and of theirs, that have an open question."""
        return await self._store.children.asking_below(run, most) if run.children else []

    async def is_outdated(self, run: Run) -> bool:
        """Tell whether a new run of its graph would do something else."""
        try:
            fresh = (await self._graphs.plan(run.graph)).graph
        except Problem:
            return False
        return not await asyncio.to_thread(fresh.works_like, await self.graph(run))

    async def mends(self, run: Run, node: str) -> Mends:
        """Tell what has been changed around a node since the run began."""
        began = await self.graph(run)
        try:
            fresh = (await self._graphs.plan(run.graph)).graph
        except Problem:
            fresh = began
        return await asyncio.to_thread(mends_around, node, began, fresh)

    async def skipped_by(self, run: Run, node: str | None = None) -> list[Edge]:
        """Give the empty wires for which a node was skipped; with no node, the output nodes."""
        plan = await self._store.plan(run)
        nodes = await self._store.nodes(run, plan, by_reference=True)
        meant = [node] if node else plan.output_nodes
        skipped = [each for each in meant if nodes[each].state is State.SKIPPED]
        return [edge for each in skipped for edge in empty_wires(plan, nodes, each)]

    async def graph(self, run: Run) -> Graph:
        """Give the run's own version of its graph. Its `env` and `data` are not masked."""
        return (await self._store.plan(run)).graph

    async def question_nodes(self, run: Run) -> Collection[str]:
        """List the nodes that are there to ask people, whether or not they ask now."""
        return (await self._store.plan(run)).questions

    async def nodes(self, run: Run) -> dict[str, NodeRecord]:
        """Read a run's nodes in the graph's order, without their outputs."""
        return await self._store.nodes(run, await self._store.plan(run))

    async def node_named(self, run: Run, word: str) -> str:
        """Find a node by its id, or in any letter case by id or name. Raises `UnknownNode`."""
        nodes = (await self.graph(run)).nodes
        if word in nodes:
            return word
        wanted = word.strip().casefold()
        meant = [n.id for n in nodes.values() if wanted in (n.id.casefold(), n.title.casefold())]
        if len(meant) == 1:
            return meant[0]
        hint = await asyncio.to_thread(suggestion, word, nodes)
        raise UnknownNode(Text("harness.unknown_node", node=inline(word), id=run.id, hint=hint))

    async def outputs(self, run: Run) -> Json:
        plan = await self._store.plan(run)
        outputs = plan.outputs_of(await self._store.nodes(run, plan, set(plan.output_nodes)))
        return await asyncio.to_thread(Mask(plan.graph.env, self._secrets).values, outputs)

    async def values(self, run: Run, node: str) -> tuple[Json, Json]:
        """Read a node's inputs, as far as they have come, and its outputs."""
        node, plan = await self.node_named(run, node), await self._store.plan(run)
        near = {node, *(edge.source for edge in plan.graph.into[node])}
        nodes = await self._store.nodes(run, plan, by_reference=True)
        ports = [(edge.source, edge.source_port) for edge in plan.graph.into[node]]
        ports += ((node, port) for port in nodes[node].outputs)
        most = most_input(self._settings().limits) + self._settings().limits.file_bytes
        nodes = dict(await self._store.with_values(run, nodes, ports, most))
        given = await self._store.inputs(run)
        mask = Mask(plan.graph.env, self._secrets)

        def shown() -> tuple[Json, Json]:
            for each in near:
                if plan.graph.nodes[each].type == "env_loader":  # However short its values are.
                    nodes[each].outputs = dict.fromkeys(nodes[each].outputs, HIDDEN)
            return mask.values(plan.inputs_of(node, nodes, given)), mask.values(nodes[node].outputs)

        return await asyncio.to_thread(shown)

    async def log(self, run: Run, node: str | None = None) -> list[LogLine]:
        """Read the latest lines, oldest first."""
        return await self._store.lines(run, await self.node_named(run, node) if node else None)

    async def _require(self, actor: Actor, run: Run | None, *, revives: bool = False) -> None:
        if actor.role < Role.MEMBER:
            raise Problem(Text("harness.no_rights"))
        if run and actor.space != run.space and actor.rights is not Role.OWNER:
            raise UnknownRun(Text("harness.unknown_run", id=run.id))
        if actor.depth > _DEEPEST and (not run or revives):
            raise Problem(Text("harness.long_chain", limit=_DEEPEST))
        owners = highest_role(actor.space) is Role.OWNER
        adds = not run or (revives and (await self.root_of(run)).state not in UNFINISHED)
        if adds and (actor.is_model or not owners):
            await self._require_room(actor)

    def _require_author(self, actor: Actor, run: Run) -> None:
        """Raise `Problem` if it is a group's run, and the actor neither its author nor an admin."""
        is_free = actor.role is Role.OWNER or not is_a_groups(run.space)
        if not (is_free or self._settings().may_change(actor.author, run.author)):
            raise Problem(
                Text("harness.anothers" if run.author else "harness.no_author", id=run.id)
            )

    async def _require_room(self, actor: Actor) -> None:
        """Hold a chat to its limit of runs. In a group, owners' are counted apart from members'."""
        settings, person = self._settings(), actor.author
        limit, owners = settings.limits.chat_runs, highest_role(actor.space) is Role.OWNER
        people = await self._store.unfinished(actor.space, by_model=owners)
        if owners:
            if len(people) >= limit:
                raise NoRoom(Text("harness.too_many_by_models", limit=limit))
            return
        is_owner = person in settings.owners
        if sum((each in settings.owners) == is_owner for each in people) >= limit:
            raise NoRoom(Text("harness.too_many_runs", limit=limit))
        share = settings.speakers_part(actor.space, limit)
        if not is_owner and sum(map(people.count, settings.accounts(person))) >= share:
            raise NoRoom(Text("harness.too_many_of_yours", limit=share))

    async def _push(
        self,
        change: Change,
        actor: Actor,
        run: Run,
        node: str,
        record: NodeRecord,
        text: str,
        attempt: int | None,
    ) -> None:
        plan, settings, question = await self._store.plan(run), self._settings(), record.question
        limit, nodes = settings.limits, await self.nodes(run)
        if (who := plan.questions.get(node)) and actor.is_model:
            raise Problem(Text("harness.person_answers"))
        if who == EACH_OF and not question:
            raise Problem(Text("asking.not_collecting", node=inline(node), id=run.id))
        if who and who != EACH_OF:
            require_answerer(who, record, run, actor, settings)
        below = asked_by_children(run, nodes)
        if not question:
            require_steerer(plan.questions_bypassed(node, below), nodes, run, actor, settings)
        elif not who:  # What an agent is answered steers it as any instruction does.
            require_steerer(plan.questions_before([node], below), nodes, run, actor, settings)
        if record.changed_after(attempt):
            raise Problem(Text("harness.stale", node=inline(node), id=run.id))
        if not text.strip() or len(text.encode()) > limit.message_bytes:
            raise Problem(Text("harness.bad_text", limit=limit.message_bytes))
        if len(record.pushed) >= _MOST_PUSHES:
            raise Problem(Text("harness.too_many_pushes", limit=_MOST_PUSHES))
        text, name = self._secrets.mask(text.strip()), actor.display_name
        push = Push(uuid.uuid4().hex, text, name, identity_of(actor, settings))
        if who and not question and record.pushed and record.pushed[-1].text == push.text:
            raise Problem(Text("harness.same_answer", node=inline(node), id=run.id))
        if question:
            push = settle_request(
                self._requests, settings, change, actor, run, node, record, question, push
            )
        if question and actor.space != run.space and actor.role is not Role.OWNER:
            # They have no say in the run's chat, so their own words are outside text there.
            is_outside = not (push.is_option or settings.manages(actor.identity))
            actor = dataclasses.replace(actor, role=Role.MEMBER, exposed=is_outside)
        kind: Literal["reply", "inject"] = "reply" if record.question else "inject"
        await self._order(
            change, run, Order(kind, actor, {node: record.attempt}, push, run_attempt=attempt)
        )

    async def _mends(self, run: Run, failed: Collection[str]) -> tuple[dict[str, Json], Json]:
        """Read these nodes' configurations, and the `env`, as the graph's file has them now."""
        try:
            fresh = (await self._graphs.latest(run.graph)).graph
        except UnknownGraph:
            return {}, {}
        plan = await self._store.plan(run)
        return await asyncio.to_thread(plan.mends, fresh, failed, self._types.why_not), fresh.env

    async def _order(self, change: Change, run: Run, order: Order) -> None:
        root, route = await route_to(self._store, run, order, self._settings())
        closed = order.kind != "reply" and self.needs_approval(root.graph, order.actor)
        order = dataclasses.replace(order, needs_approval=closed, route=route)
        self._store.add_order(change, root.id, order)
