"""Builds what does the work: the agent and its profiles, the runs, and what starts them."""

import dataclasses
import functools

from bot.app.abilities import Abilities
from bot.app.messaging import Messaging
from bot.app.storage import Storage
from bot.automation.alarms.firing import AlarmFiring
from bot.automation.alarms.late_rings import LateRings
from bot.automation.alarms.timetable import Source, Timetable
from bot.automation.alarms.triggers import Triggers
from bot.automation.feeds.news import News
from bot.automation.feeds.subscriptions import Subscriptions
from bot.automation.first_use import FirstUse
from bot.automation.heartbeat.heartbeat import Heartbeat
from bot.automation.heartbeat.rounds import Rounds
from bot.automation.webhooks.deliveries import Deliveries
from bot.automation.webhooks.hooks import Hooks
from bot.delivery.event_reports import EventReports
from bot.media.linked_documents import LinkedDocuments
from bot.media.remote_library import RemoteLibrary
from bot.run_reports.messages import Messages
from bot.run_reports.people import AskedPeople
from bot.run_reports.progress import Cards
from bot.run_reports.reports import Reports
from core.agent.agent import Agent
from core.agent.engine import Engine
from core.agent.profile import Profile, ProfileSource, always
from core.agent.toolbox import Toolbox
from core.alarms.heartbeat import HeartbeatConfig
from core.base.conversation import (
    PEOPLES_CHATS,
    Conversation,
    FeedReading,
    HeartbeatRounds,
    NodeWork,
    SensorEvents,
)
from core.base.messages import Json
from core.base.rights import OWNER_SPACE
from core.config.webhooks import WEBHOOKS_FILE, WebhookEntries
from core.harness.agent_node.profile import NodeProfiles
from core.harness.agent_node.sessions import Agents
from core.harness.child_runs.batch import Parts
from core.harness.child_runs.wait import ChildRuns
from core.harness.context import Services
from core.harness.definition.inputs import stored_inputs
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.executors import Executors
from core.harness.execution.runner import LocalRunner
from core.harness.nodes.agent_loop.node import AGENT
from core.harness.nodes.human_intervention.node import PEOPLE
from core.harness.nodes.send_message.node import MESSAGE
from core.harness.nodes.subgraph.node import CHILD_RUNS
from core.harness.runs.operations import Runs
from core.harness.runs.store import RunStore
from core.harness.tool.authoring import Authoring
from core.harness.tool.task import TaskTool
from core.requests.approvals import Approvals
from core.requests.confirmations import Confirmations
from core.tools.call_mcp import CallMcp
from core.tools.control import CONTROL_TOOLS
from core.tools.cron import CronTool
from core.tools.memo import MemoTool
from core.tools.tool import Tool
from core.tools.vision import Vision

_EVENT_WINDOW = 24_000  # tokens


class Work:
    def __init__(self, storage: Storage, messaging: Messaging, abilities: Abilities) -> None:
        home, settings, secrets, db = storage.home, storage.current, storage.secrets, storage.db
        inbox, sessions, key_values = storage.inbox, storage.sessions, storage.key_values
        replies, destinations = messaging.replies, messaging.destinations
        links = messaging.sender.links
        models, paradigms, alarms = abilities.models, abilities.paradigms, abilities.alarms
        types, requests = abilities.node_types, storage.requests

        # The documents that only a sensor can read.
        documents, libraries = messaging.documents, abilities.libraries
        self.linked_documents = LinkedDocuments(settings, db, documents, libraries.holds)
        abilities.reader.private = self.linked_documents
        libraries.open_remote = functools.partial(RemoteLibrary, settings, documents)

        # Runs as they are stored. Storing an order wakes the executors, which come further down.
        store = RunStore(db, types, storage.vault)
        runs = self.runs = Runs(settings, secrets, store, types, abilities.graphs, requests)
        self.cards = Cards(db, key_values, messaging.sender, replies, runs)
        self.reports = Reports(home, settings, db, sessions, replies, self.cards, inbox, runs)

        # The agent, with a profile for each kind of conversation.
        self.approvals = Approvals(db, requests, settings, replies)
        self.confirmations = Confirmations(db, requests, inbox, settings, replies)
        engine = Engine(
            settings,
            db,
            inbox,
            sessions,
            storage.pictures,
            storage.ledger,
            requests,
            self.approvals,
            self.confirmations,
            storage.talk,
            replies,
        )
        self.engine, self.toolbox = engine, _toolbox(storage, abilities, runs, self.reports)
        chat = Profile(models, paradigms, self.toolbox, audience=replies)
        events = dataclasses.replace(
            chat,
            audience=EventReports(replies, inbox, sessions),
            largest_window=_EVENT_WINDOW,
            in_outage="outlast",
        )
        by_chat = abilities.chat_profiles
        self.news = News(engine, events, by_chat.model, alarms, destinations)
        pulse = storage.file("core/heartbeat.json", HeartbeatConfig)
        owners = dataclasses.replace(chat, model=by_chat.model(OWNER_SPACE))
        rounds = Rounds(pulse, engine, owners, key_values, messaging.notices, destinations)
        self.nodes = NodeProfiles(home, engine, chat, models, paradigms)
        profiles: dict[type[Conversation], ProfileSource] = {
            **dict.fromkeys(PEOPLES_CHATS, always(chat)),
            SensorEvents: always(events),
            FeedReading: self.news.profile,
            HeartbeatRounds: always(rounds.profile),
            NodeWork: self.nodes.profile,
        }
        self.agent = Agent(engine, {kind: by_chat.following(of) for kind, of in profiles.items()})

        models.on_change.append(self.agent.try_model_again)

        # What carries runs out.
        tools = abilities.file_system, abilities.fetch, abilities.bash, abilities.sandboxes
        calls = abilities.reader, CallMcp(abilities.mcp), models, storage.ledger
        services = Services(home, settings, secrets, *tools, abilities.images, *calls)
        self.messages = Messages(self.reports, messaging.direct, self.approvals, self.confirmations)
        self.runner = LocalRunner(types, services)
        children = ChildRuns(Parts(settings, store, types, abilities.graphs, self.approvals))
        self.executors = Executors(
            Dependencies(
                settings=settings,
                secrets=secrets,
                db=db,
                types=types,
                store=store,
                runner=self.runner,
                waits={
                    AGENT: Agents(engine, self.agent, self.nodes),
                    MESSAGE: self.messages,
                    PEOPLE: AskedPeople(messaging.direct, messaging.access),
                    CHILD_RUNS: children,
                },
                requests=requests,
                approvals=self.approvals,
                confirmations=self.confirmations,
                watcher=self.reports,
            )
        )

        # What starts work when nobody asks.
        report = storage.faults.report
        late = LateRings(db, key_values, alarms)
        self.firing = AlarmFiring(settings, report, alarms, destinations, self.news, runs, late)
        self.heartbeat = Heartbeat(home, pulse, engine, self.agent, rounds)
        triggers = Triggers(settings, sessions, paradigms, destinations, self.firing)
        sources: dict[str, Source] = {
            "alarm": self.firing.slots,
            "heartbeat": self.heartbeat.slots,
            "trigger": triggers.slots,
        }
        self.timetable = Timetable(db, inbox, links, sources)
        switch = FirstUse(db, key_values, messaging.supervisor)
        self.subscriptions = Subscriptions(
            *(settings, secrets, db, inbox, switch, links),
            *(alarms, abilities.finder, destinations, self.news),
        )
        hooks_file = storage.file(WEBHOOKS_FILE, WebhookEntries)
        self.webhooks = Hooks(hooks_file, settings, secrets, report, destinations, links, switch)
        self.deliveries = Deliveries(
            *(settings, secrets, db, inbox, messaging.notices, self.webhooks, destinations),
            *(self.news, abilities.graphs, runs),
        )


def _toolbox(storage: Storage, abilities: Abilities, runs: Runs, reports: Reports) -> Toolbox:
    """List the tools. Their order is part of every session's prefix."""
    db, graphs = storage.db, abilities.graphs
    authoring = Authoring(
        graphs, abilities.node_types, storage.current, abilities.paradigms, abilities.models
    )

    async def check_graph(name: str, inputs: Json) -> tuple[str, Json]:
        graph = (await graphs.plan(name)).graph
        return graph.name, stored_inputs(graph, inputs)

    vision = Vision(abilities.file_system, abilities.chat_profiles.model)
    tools: list[Tool] = [
        abilities.bash,
        abilities.file_system,
        abilities.fetch,
        abilities.search,
        CronTool(abilities.alarms, abilities.finder, check_graph),
        MemoTool(abilities.memory, db),
        CallMcp(abilities.mcp),
        TaskTool(db, graphs, runs, reports.started, authoring, vision),
        *CONTROL_TOOLS,
    ]
    return Toolbox(tools, storage.home, storage.current, storage.secrets)
