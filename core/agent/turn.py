"""One turn of one session: its state, and the steps that every part of the loop builds on.

Whatever a turn does goes into `change` and into memory at once, with no `await` between an entry
and the state that accounts for it. `save` may therefore be called at any moment.
"""

import asyncio
import dataclasses
import functools
import math
import re
import time
from collections.abc import Awaitable, Callable, Sequence

from core.agent import markup
from core.agent.audience import Draft, Progress
from core.agent.engine import Engine
from core.agent.hooks import ChatBrief, Fired, Heard, Hooks, Stage, Verdict
from core.agent.profile import Profile
from core.agent.resilience.strikes import Watch
from core.agent.state import PutOff, TurnState
from core.base.charges import Charge
from core.base.chat import Post
from core.base.conversation import GroupChat
from core.base.errors import ToolError
from core.base.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
    estimate_tokens,
)
from core.base.rights import Role
from core.base.serialization import dump
from core.base.shares import Claimant
from core.base.texts import Text
from core.memory.talk import Line
from core.models.model import ChatRole, ModelError, Reply, Request
from core.requests.confirmations import Asker, Consequence, Exposure
from core.requests.request import Waiter
from core.store import links
from core.store.database import Change
from core.store.inbox import LATE_SECONDS, Input
from core.store.journal import Entry, Journal, Kind
from core.store.sessions import Session
from core.tools.tool import Action, Caller, Output

INTERRUPTED = (
    "This was interrupted, and its outcome is unknown: it may or may not have taken effect."
    " Check before you repeat it."
)
_LINK = re.compile(r"""https?://[^\s<>"'，。；）]+""")
_MOST_TRACED = 200
_TITLE_LENGTH = 40
OWNERS_KEY, _ALARMS_KEY = "owner", "alarms"  # No identity is spelled so.


class Turn:
    def __init__(
        self,
        engine: Engine,
        profile: Profile,
        session: Session,
        journal: Journal,
        waiting: dict[str, Input],
        state: TurnState,
        hooks: Hooks,
    ) -> None:
        self.engine, self.profile = engine, profile
        self.session, self.journal = session, journal
        self.state, self.hooks = state, hooks
        self.entries: list[Entry] = []  # This turn's own, compacted or not.
        self.results: list[tuple[ToolCall, ToolResult, Entry]] = []
        self.change = Change()
        self.summary_failed = self.model_failed = False
        self.watch = Watch()
        self.news = asyncio.Event()  # Set when an input arrives.
        # The tasks of calls that may be or have been put off, each with its results by call id.
        self.batches: dict[asyncio.Task[None], dict[str, Output]] = {}
        self._waiting = waiting
        self._caller: Caller | None = None
        self._calls: dict[str, ToolCall] = {}
        self._heard: tuple[object, list[Heard]] = None, []
        self._taken: set[str] = set()
        self._saving: asyncio.Task[None] | None = None

    @property
    def key(self) -> str:
        return f"turn-{self.state.id}"

    @property
    def most_model_calls(self) -> int:
        usual, own = self.engine.settings().limits.model_calls, self.profile.most_model_calls
        return usual if own is None else min(usual, own)

    # Storing

    def append(self, kind: Kind, message: Message, **details: object) -> Entry:
        entry = self.journal.append(
            self.change, kind, message, turn=self.state.first_seq, **details
        )
        self.remember(entry)
        return entry

    def remember(self, entry: Entry) -> None:
        """Count an entry as this turn's: a new one, or one from before a restart."""
        self.entries.append(entry)
        message = entry.message
        if entry.kind == "input":
            self._caller = None
        elif isinstance(message, AssistantMessage):
            self._calls = {call.id: call for call in message.tool_calls}
        elif isinstance(message, ToolResult) and message.call_id in self._calls:
            self.results.append((self._calls[message.call_id], message, entry))

    def _pay(self, charge: Charge) -> None:
        self.engine.ledger.record(self.change, self.claimant, charge)

    async def ask(self, request: Request) -> Reply:
        """Ask the turn's model. Only writing the request is the turn's own work."""
        async with self.watch.waiting():
            request = dataclasses.replace(request, encoding=self.watch.working, paid=self._pay)
            return await self.profile.model.complete(request)

    def hint(self, texts: Sequence[str]) -> None:
        for text in texts:
            self.append("hint", UserMessage(markup.hint(text, self.hooks.name)), said=text)

    def save(self, *, ended: bool = False) -> Awaitable[None]:
        """Commit what has been done so far. It goes on whether or not anyone waits for it."""
        change, self.change = self.change, Change()
        change.sql(
            "UPDATE sessions SET turn = ?, busy = ? WHERE id = ?",
            *(dump(self.state), not ended, self.session.id),
        )
        self._saving = asyncio.create_task(self._store(change, self._saving))
        return asyncio.shield(self._saving)

    async def _store(self, change: Change, earlier: Awaitable[None] | None) -> None:
        if earlier:
            await earlier
        await self.engine.db.commit_with_retries(change)

    def abandon(self) -> None:
        self.watch.end()
        self._caller = None  # It refers back to the turn, and that cycle would hold the journal.
        if self._saving:
            self._saving.cancel()

    # Input

    def untaken(self) -> list[Input]:
        return [item for key, item in self._waiting.items() if key not in self._taken]

    def join(self, item: Input) -> None:
        self._caller = None
        if item.kind != "report":
            self.state.role = min(self.state.role, item.role)
            if self.state.asker_key is None:
                self.state.asker_key = self.key_of(item)
        if item.asker and item.asker not in self.state.askers:
            self.state.askers.append(item.asker)
        if item.sender:
            self.state.people = [*(p for p in self.state.people if p != item.sender), item.sender]
        if item.reminder and item.reminder not in self.state.reminders:
            self.state.reminders.append(item.reminder)

    def take(self, item: Input) -> None:
        self.join(item)
        if item.sender and not self.serves_an_owner:
            self.state.works_for = item.sender
        self._taken.add(item.key)
        self.engine.inbox.consume(self.change, item.key)
        self.change.then(lambda: self._waiting.pop(item.key))

    def return_to(self, put_off: PutOff) -> None:
        """Work again for those whose calls were put off, and for nobody who has spoken since."""
        state, self._caller = self.state, None
        state.askers, state.people = list(put_off.askers), list(put_off.people)
        state.works_for, state.asker_key = put_off.works_for, put_off.asker_key
        state.id, state.said_before = put_off.id or state.id, put_off.said
        state.said_seq, put_off.is_awaited = self.journal.next_seq, True

    def revise(self, item: Input) -> None:
        """Replace an input that it has not taken."""
        self._waiting[item.key] = item
        self.engine.inbox.revise(self.change, item)

    def owners_message(self) -> Input | None:
        """Find the oldest message of an owner that waits to be taken."""
        return next(filter(self.is_owners, self.untaken()), None)

    def is_owners(self, item: Input) -> bool:
        return item.kind == "message" and item.sender in self.engine.settings().owners

    def key_of(self, item: Input) -> str:
        """Say who asks: a person, the owner on any account, or the chat's alarms."""
        if item.sender in self.engine.settings().owners:
            return OWNERS_KEY
        return item.sender or (_ALARMS_KEY if item.kind == "alarm" else "")

    def is_for(self, item: Input) -> bool:
        """Tell whether an input joins this turn. In a group, another's waits for its own."""
        if item.kind == "report" or not self.in_group:
            return True
        return self.state.asker_key in (None, self.key_of(item))

    def has_message_to_take(self) -> bool:
        return any(item.kind == "message" and self.is_for(item) for item in self.untaken())

    @property
    def askers_name(self) -> str:
        """The name of the person whom it works for; "" for an alarm."""
        theirs = (e for e in self.inputs() if e.details.get("sender") == self.state.works_for)
        return next((str(entry.details["name"]) for entry in theirs), "")

    def take_new_input(
        self, room: float = math.inf, *, also: Callable[[Input], bool] = lambda item: False
    ) -> None:
        """Take what waits for this turn, and what `also` picks, while the turn's inputs fit in
        `room` tokens. The first always does."""
        zone, now, told = self.engine.settings().zone, time.time(), self.state.time_told
        if told and now - told > LATE_SECONDS:  # The service was down, or the work is long.
            self.append("note", UserMessage(markup.time_passed(told, now, zone)))
            self.state.time_told = now
        used = sum(estimate_tokens(e.message) for e in self.inputs()) if room < math.inf else 0
        for item in self.untaken():
            if item.kind == "compact" or not (self.is_for(item) or also(item)):
                continue
            message = UserMessage(markup.said(item, zone, now), item.pictures)
            if item.kind != "report" and room < math.inf:
                size = estimate_tokens(message)
                if used and used + size > room:
                    break
                used += size
            self.take(item)
            if outside := item.outside or item.kind == "event":
                self.expose()
            if item.kind == "report":
                self.append("note", message)
                continue
            self.state.time_told = now
            details: dict[str, object] = {"name": item.name, "outside": outside}
            if item.kind == "alarm":  # Its text is not talk, for the memory to keep each time.
                task, details["author"] = item.reminder or item.reminded, item.author
                self.append("input", message, said=item.name, alarm=True, task=task, **details)
                self.state.reminded += filter(None, [item.reminded])
                continue
            self.state.outage_since = 0
            self.append(
                "input", message, said=item.text, files=item.files, sender=item.sender, **details
            )
            self._add_to_talk(item)
            if not self.session.title and len(self.inputs()) == 1:
                title = " ".join(item.text[:1000].split())[:_TITLE_LENGTH]
                self.engine.sessions.rename(self.change, self.session, title)
        if self.state.reminded:
            self.append("note", UserMessage(markup.reminded(self.state.reminded)))
            self.state.reminded, self.state.may_be_silent = [], True

    def _add_to_talk(self, item: Input) -> None:
        """Put a message to the bot among its group's talk, if that is kept."""
        if self.in_group and (chat := item.asker):
            message_id, at = chat.reply_to or item.key, item.sent_at or item.at
            thread = chat.thread_id or ""
            line = Line(message_id, item.sender, item.name, item.text, at, thread, "asked")
            self.engine.talk.add(self.change, self.session.space, [line])

    async def brief(self) -> None:
        """Give a new session its prefix, and tell an older one what has changed since."""
        journal, tools = self.journal, self.profile.toolbox.specs
        if self.state.briefed:
            return
        if journal.prefix.tools != tools:
            await self.begin_prefix(journal.prefix.summary, journal.entries)
        else:
            sections = await self.hooks.sections(self, journal.sections)
            self._forget_hook_actions()
            if sections != journal.sections:
                if news := markup.changes(journal.sections, sections):
                    self.append("note", UserMessage(markup.note(news)), sections=sections)
                else:
                    journal.record_sections(self.change, sections)
        self.state.briefed = True

    async def begin_prefix(self, summary: str, kept: Sequence[Entry]) -> None:
        sections = await self.hooks.sections(self, None)
        self._forget_hook_actions()
        self.journal.restart(self.change, sections, self.profile.toolbox.specs, summary, kept)

    # Hooks

    async def check(self, stage: Stage) -> Verdict:
        """Run a stage's hooks, unless they have run in this epoch already."""
        if stage in self.state.fired:
            return Verdict()
        verdict = await self.hooks.fire(stage, self)
        self._forget_hook_actions()
        self.state.fired.append(stage)
        return verdict

    async def gather_hints(self) -> None:
        """Run the stages before a model call. The others' hints are input to the last one."""
        if self.state.epoch == 1:
            self.hint((await self.check(Stage.LOOP_START)).hints)
        self.hint((await self.check(Stage.LOOP_EPOCH)).hints)
        if self.batch():
            self.hint((await self.check(Stage.INPUT_RECEIVED)).hints)
            self.state.fired.remove(Stage.INPUT_RECEIVED)  # It is due once a batch, not an epoch.
            self.state.heard_seq = self.journal.next_seq

    def next_epoch(self) -> None:
        state = self.state
        state.epoch += 1
        state.fired, state.begun, state.reply_seq, state.crashes = [], {}, None, 0
        state.outage_since, state.outage_told = 0, []

    def _forget_hook_actions(self) -> None:
        self.state.begun = {key: None for key in self.state.begun if key.startswith("call ")}

    # Actions

    async def must_ask(self, action: Action) -> bool:
        """Tell whether an action will wait for a person, who is asked one thing at a time."""
        confirmations, space = self.engine.confirmations, self.session.space
        doubtful = await confirmations.unconfirmed(action.consequences, self.exposure, space)
        return bool(doubtful or action.approval)

    async def authorise(self, key: str, shown: str, action: Action) -> None:
        """Get what confirmation and approval an action needs, and record that it begins."""
        approval, confirmations = action.approval, self.engine.confirmations
        # An owner who approves their own turn's call has seen it, and need not confirm it too.
        seen = approval and not approval.grant and self.session.conversation.reaches_only_the_owner
        asked = seen or await self._confirm(key, shown, action.consequences)
        if self.exposure is Exposure.EARLIER and not asked and not action.read_only:
            unshown = confirmations.describe(action.consequences, self.session.space)
        else:
            unshown = ""
        if action.approval:
            await self.save()
            unique = f"{self.key} {self.state.epoch} {len(self.entries)} {key}"
            names = [str(entry.details.get("name") or "") for entry in self.inputs()]
            async with self.watch.waiting():
                await self.engine.approvals.obtain(
                    unique, action.approval, shown, self._waiter, self.state.askers, names
                )
        if not action.read_only:
            self.state.begun[key], self.state.unshown = None, unshown
            await self.save()

    async def perform(self, action: Action) -> Output:
        """Run an action that is authorised. One that never runs again cannot crash again."""
        if action.read_only and not action.asks_model:
            return await action.run()
        async with self.watch.waiting():
            return await action.run()

    async def _confirm(
        self,
        key: str,
        shown: str,
        consequences: Sequence[Consequence],
        least: Exposure = Exposure.NONE,
    ) -> bool:
        """Have the person confirm those that need it, and tell whether any did."""
        confirmations, space = self.engine.confirmations, self.session.space
        if asked := await confirmations.unconfirmed(consequences, max(self.exposure, least), space):
            await self.save()
            unique = f"{self.key} {self.state.epoch} {key}"
            async with self.watch.waiting():
                await confirmations.obtain(unique, asked, shown, self._waiter, self._asker)
        return bool(asked)

    async def _may_connect(self, shown: str, least: Exposure, host: str) -> None:
        key = f"host {len(self.entries)}"
        await self._confirm(key, shown or host, [Consequence.connecting(host)], least)

    def caller_showing(self, shown: str) -> Caller:
        """Give the caller of one call, which its questions about connections show."""
        return dataclasses.replace(
            self.caller,
            window=self.state.window,
            may_connect=functools.partial(self._may_connect, shown, Exposure.NONE),
            confirm_host=functools.partial(self._may_connect, shown, Exposure.EARLIER),
        )

    def show_change(self) -> None:
        """Tell the person of the lasting change that the latest call has made, or may have."""
        if self.state.unshown:
            self.engine.confirmations.show(self.change, self._asker.chat, self.state.unshown)
            self.state.unshown = ""

    @property
    def _waiter(self) -> Waiter:
        return Waiter(self.session.id, self.session.conversation)

    @property
    def _asker(self) -> Asker:
        return Asker(self.state.askers[-1] if self.state.askers else None, tuple(self.state.people))

    # Outside text

    @property
    def exposure(self) -> Exposure:
        if self.state.read_outside:
            return Exposure.THIS_TURN
        return Exposure.EARLIER if self.journal.holds_outside_text else Exposure.NONE

    def expose(self, *, this_turn: bool = True) -> None:
        self.journal.mark_outside_text(self.change)
        self.state.read_outside |= this_turn
        self._caller = None

    async def take_output(self, output: Output, arguments: str = "") -> Output:
        """Note the outside text and the links in a result, and fit it for the model."""
        if output.supplies_links:  # But not those that a server only gives back.
            found = await asyncio.to_thread(links.digests_in_result, output.text, arguments)
            links.supply(self.change, self.session.space, found)
        if output.pictures:
            pictures = await self.engine.pictures.keep(output.pictures)
            output = dataclasses.replace(output, pictures=pictures)
        return await self.profile.toolbox.fit(output, self.caller)

    async def once(self, key: str, shown: str, prepare: Callable[[], Awaitable[Action]]) -> Output:
        key, seconds = f"hook {key}", self.engine.settings().limits.hook_seconds
        if key in self.state.begun:
            text, failed = self.state.begun[key] or (INTERRUPTED, True)
            return Output(text, failed=failed)
        try:
            action = await asyncio.wait_for(prepare(), seconds)
            # What a hook does is its author's choice, which no outside text has dictated.
            await self.authorise(key, shown, dataclasses.replace(action, consequences=()))
            if action.reads_outside:
                self.expose()
            output = await asyncio.wait_for(self.perform(action), seconds)
        except TimeoutError:
            raise ToolError(f"The hook was stopped after {seconds:g} seconds.") from None
        output = await self.take_output(output)
        if output.outside or output.may_echo_outside:
            self.expose(this_turn=output.outside)
        if not action.read_only:
            self.state.begun[key] = (output.text, output.failed)
            await self.save()
        return output

    # The people who wait

    def show(self, progress: Progress) -> None:
        if isinstance(progress, Draft) and self.journal.holds_outside_text:
            progress = dataclasses.replace(progress, exposed=True)
        self.profile.audience.show(self.session, self.state.askers, progress)

    def tell(self, text: Text) -> None:
        self.profile.audience.tell(self.change, self.state.askers, Post(text))

    def cause_of(self, error: ModelError) -> Text:
        """Say why the model failed. Its own words may name the owner's hosts and account."""
        is_owners = self.session.conversation.reaches_only_the_owner
        return error.text if is_owners else Text("agent.provider_objects")

    def _tell_now(self, text: Text) -> None:
        self.tell(text)
        self.save()

    # What hooks and tools may know

    @property
    def caller(self) -> Caller:
        """The turn as tools see it. It is cached, since every reference of every hook asks."""
        if self._caller is None:
            self._caller = self._new_caller()
        return self._caller

    def _new_caller(self) -> Caller:
        session, profile, role = self.session, self.profile, self.state.role
        events = self.inputs() if role is Role.EVENT else []
        found = [link for entry in events for link in _LINK.findall(entry.details["said"])]
        own_links = frozenset((*found, *(link.rstrip(".,;:!?)]") for link in found)))
        by_alarm = {"alarm" in entry.details for entry in self.inputs()} == {True}
        authors = {entry.details.get("author", "") for entry in self.inputs()}
        return Caller(
            role,
            profile.acts_for or session.conversation,
            session.id,
            links=own_links,
            progress=self._tell_now,
            taskspace=profile.taskspace,
            asker=self._asker.chat,
            by_alarm=by_alarm if profile.by_alarm is None else profile.by_alarm,
            run_id=profile.run_id,
            sender=self.state.people[-1] if self.state.people else "",
            alarm_author=authors.pop() if len(authors) == 1 else "",
            exposed=self.journal.holds_outside_text,
            may_connect=functools.partial(self._may_connect, "", Exposure.NONE),
            confirm_host=functools.partial(self._may_connect, "", Exposure.EARLIER),
        )

    @property
    def claimant(self) -> Claimant:
        """Whose shares the turn uses."""
        state = self.state
        return self.engine.settings().claimant(state.role, self.session.space, state.works_for)

    @property
    def in_group(self) -> bool:
        return isinstance(self.session.conversation, GroupChat)

    @property
    def serves_an_owner(self) -> bool:
        """Whether it is a group's turn that is answering an owner."""
        return self.in_group and self.claimant.is_an_owner

    @property
    def gives_way(self) -> bool:
        """Whether it is a group's turn that an owner's message does not wait for."""
        return self.in_group and not self.claimant.is_an_owner

    @property
    def chat(self) -> ChatBrief:
        return self.profile.chat

    @property
    def epoch(self) -> int:
        return self.state.epoch

    @property
    def model_role(self) -> ChatRole:
        seeing = any(getattr(entry.message, "pictures", ()) for entry in self.entries)
        return "vision" if seeing else "main"

    @property
    def reply(self) -> AssistantMessage | None:
        """The model's reply in this epoch, once there is one."""
        for entry in reversed(self.entries):
            if entry.seq == self.state.reply_seq and isinstance(entry.message, AssistantMessage):
                return entry.message
        return None

    def query(self) -> str:
        inputs = [] if self.state.role is Role.EVENT else self.inputs()
        return str(inputs[-1].details["said"]) if inputs else ""

    def batch(self) -> list[Heard]:
        """List what the model has not seen yet. It is cached, since every keyword check asks."""
        since, person = self.state.heard_seq, self.state.role is not Role.EVENT
        if self._heard[0] != (extent := (since, len(self.entries))):
            unseen = (each for each in self.entries if each.seq >= since)
            heard = [
                Heard(entry.details["said"], person and entry.kind == "input")
                for entry in unseen
                if entry.kind in ("input", "hint")
            ]
            self._heard = extent, heard
        return self._heard[1]

    def calls_made(self) -> list[tuple[ToolCall, bool]]:
        return [
            (call, not result.failed)
            for call, result, entry in self.results
            if not entry.details.get("held_back")
        ]

    def calls_pending(self) -> list[ToolCall]:
        return self.journal.unanswered()

    def trace(self, fired: Fired) -> None:
        trace = self.state.trace
        trace.append(fired)
        if len(trace) > _MOST_TRACED:  # The start and the end say the most.
            del trace[_MOST_TRACED // 2]

    def inputs(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "input"]
