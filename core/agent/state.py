"""Where a turn stands. It is stored with every commit of the turn, so a restart goes on from it."""

import uuid
from dataclasses import dataclass, field

from core.agent.hooks import Fired
from core.base.chat import Target
from core.base.rights import Role


@dataclass
class PutOff:
    """What a group's turn has put off while an owner is answered, with the calls that run on."""

    calls: dict[str, str] = field(default_factory=dict)  # Their tools' names, by call id.
    askers: list[Target] = field(default_factory=list)  # Who waits for their results.
    people: list[str] = field(default_factory=list)
    works_for: str = ""
    asker_key: str | None = None
    id: str = ""  # The turn's, under which their draft stands.
    said: str = ""  # To them, so far.
    is_awaited: bool = False  # The owner has been answered.


@dataclass
class TurnState:
    first_seq: int
    role: Role
    paradigm: str | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    version: str = ""  # The digest of the paradigm, as it was when the turn began.
    compacting: bool = False  # The turn is a `/compact`, and answers nothing.
    askers: list[Target] = field(default_factory=list)
    people: list[str] = field(default_factory=list)  # Who has spoken in it, the latest last.
    works_for: str = ""  # Whose shares it uses. Of those who spoke together, an owner's.
    asker_key: str | None = None  # In a group, whose inputs it takes: see `Turn.key_of`.
    put_off: PutOff | None = None
    said_seq: int = 0  # The replies before this entry have been delivered already.
    said_before: str = ""  # What was said before that and has not been, since it was put off.
    talk_seq: int = 0  # Up to which line it has been shown its group's talk.
    window: int = 0  # The model's, in tokens, when it was last asked.
    read_outside: bool = False  # Outside text has entered the context in this turn.
    unshown: str = ""  # A lasting change that has begun, and that the person is yet to hear of.
    crashes: int = 0  # Its strikes since it last got further.
    at_work: bool = False  # A crash now would be a strike. Kept only after a first crash.
    outage_since: float = 0  # When it began to wait for the model.
    outage_told: list[Target | None] = field(default_factory=list)  # None: the owner's chats.
    briefed: bool = False
    time_told: float = 0  # When the model last learnt the time in this turn.
    epoch: int = 1
    fired: list[str] = field(default_factory=list)  # The stages that are done in this epoch.
    heard_seq: int = 0  # `on_input_received` has seen the entries before this one.
    reply_seq: int | None = None  # This epoch's reply.
    # Actions with side effects that have begun, and for a hook's also how it ended.
    begun: dict[str, tuple[str, bool] | None] = field(default_factory=dict)
    later_hints: list[str] = field(default_factory=list)  # They follow the tool results.
    replays: int = 0
    reminders: list[str] = field(default_factory=list)  # Of its alarms, and not yet said.
    reminded: list[str] = field(default_factory=list)  # Said, which the model is yet to hear.
    may_be_silent: bool = False  # Its alarms' words have been said, and may be all there is to say.
    trace: list[Fired] = field(default_factory=list)
