"""One turn of one session: its state, and the steps that every part of the loop builds on.

Whatever a turn does goes into `change` and into memory at once, with no `await` between an entry
and the state that accounts for it. `save` may therefore be called at any moment.
"""

import asyncio
import dataclasses
from collections.abc import Awaitable, Sequence

from core.agent import markup
from core.agent.audience import Draft, Progress
from core.agent.engine import Engine
from core.agent.hooks import Hooks
from core.agent.profile import Profile
from core.agent.resilience.strikes import Watch
from core.agent.state import PutOff, TurnState
from core.base.charges import Charge
from core.base.chat import Post
from core.base.conversation import GroupChat
from core.base.messages import (
    AssistantMessage,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
)
from core.base.serialization import dump
from core.base.shares import Claimant
from core.base.texts import Text
from core.models.model import ChatRole, ModelError, Reply, Request
from core.requests.confirmations import Exposure
from core.store.database import Change
from core.store.inbox import Input
from core.store.journal import Entry, Journal, Kind
from core.store.sessions import Session
from core.tools.tool import Output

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
        self._calls: dict[str, ToolCall] = {}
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
        if isinstance(message, AssistantMessage):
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
        if self._saving:
            self._saving.cancel()

    # Input

    def inputs(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "input"]

    def untaken(self) -> list[Input]:
        return [item for key, item in self._waiting.items() if key not in self._taken]

    def join(self, item: Input) -> None:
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
        state = self.state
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

    # Outside text

    @property
    def exposure(self) -> Exposure:
        if self.state.read_outside:
            return Exposure.THIS_TURN
        return Exposure.EARLIER if self.journal.holds_outside_text else Exposure.NONE

    def expose(self, *, this_turn: bool = True) -> None:
        self.journal.mark_outside_text(self.change)
        self.state.read_outside |= this_turn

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

    # Whom it works for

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

    # Where it stands

    def next_epoch(self) -> None:
        state = self.state
        state.epoch += 1
        state.fired, state.begun, state.reply_seq, state.crashes = [], {}, None, 0
        state.outage_since, state.outage_told = 0, []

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

    def calls_pending(self) -> list[ToolCall]:
        return self.journal.unanswered()
