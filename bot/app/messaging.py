"""Builds what reaches people: who they are, the sensors, and the way out to them."""

import functools

from bot.access.chats import Chats
from bot.access.lists import refused_organisations
from bot.access.pairing import Pairing
from bot.access.participants import Participants
from bot.access.people import Access
from bot.app.storage import Storage
from bot.automation.destinations import Destinations
from bot.delivery.budget_notices import tell_of_budget
from bot.delivery.direct import DirectMessages
from bot.delivery.directory import Directory
from bot.delivery.notices import Notices
from bot.delivery.refusals import Refusals
from bot.delivery.routing import Replies
from bot.delivery.sender import Sender
from bot.market.records import Records
from bot.sensor_host.supervisor import Supervisor
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.documents import SensorDocuments
from bot.sensor_protocol.manifest import ACTIVATION_FILE, Activation, Sensor
from core.base.texts import Text
from core.store.outbox import Outbox


class Messaging:
    def __init__(self, storage: Storage) -> None:
        home, settings, secrets, db = storage.home, storage.current, storage.secrets, storage.db
        inbox, sessions = storage.inbox, storage.sessions
        sensors: dict[str, Sensor] = {}  # The supervisor keeps it up to date.
        links: dict[str, Link] = {}  # The sender does.
        self.pairing, self.chats = Pairing(db), Chats(db, settings)
        self.access = Access(storage.settings, self.chats.vouched_at)

        directory = Directory(settings, sensors, links, self.chats)
        sender = self.sender = Sender(db, Outbox(db), links, Refusals(settings, secrets, directory))
        participants = self.participants = Participants(db)
        replies = Replies(
            home, settings, secrets, sensors, self.chats, directory, sender, inbox, participants
        )
        self.documents = SensorDocuments(sensors, links)
        self.direct = DirectMessages(settings, participants, replies, inbox)
        notices = Notices(db, storage.key_values, replies, sender, storage.ledger.today)
        db.on_failure.append(notices.tell_store_failure)
        storage.budgets.on_alert.append(functools.partial(tell_of_budget, replies))
        self.replies, self.notices = replies, notices
        self.destinations = Destinations(
            settings, sensors, self.access, self.chats, sessions, replies, inbox
        )

        self._organisation_faults: list[str] = []

        activation = storage.file(ACTIVATION_FILE, Activation)
        written = Records(db).written_variables
        self.supervisor = Supervisor(home, activation, settings, secrets, notices, sensors, written)

    async def check_organisations(self) -> None:
        """Tell the owner, once, of an entry such as `telegram:*` that lets nobody in."""
        refusals = refused_organisations(self.replies.settings().members, self.replies.sensors)
        if (faults := list(map(str, refusals))) != self._organisation_faults:
            self._organisation_faults = faults
            for refusal in refusals:
                self.notices.report(Text("people.in_settings", fault=refusal))
