"""The scenario suite's Matrix: a real Synapse, with encrypted direct chats and plain groups."""

import asyncio
import contextlib
import mimetypes
from dataclasses import dataclass, field

from tests.fakes.matrix.people import Person
from tests.fakes.matrix.relay import Relay
from tests.fakes.matrix.synapse import Account, Synapse, running_synapse
from tests.fakes.scenario import Seen


@dataclass
class Matrix:
    synapse: Synapse
    account: Account
    relay: Relay
    people: dict[str, Person] = field(default_factory=dict)
    name = "matrix"
    has_buttons = False
    encrypts = True

    @property
    def env(self):
        return self.account.env | {"MATRIX_HOMESERVER": self.relay.url}

    @property
    def downloads(self):
        return self.relay.count("/download/")

    def refuse(self, what, *, with_cause=True):
        parts = {"formatting": "formatted_body", "edits": "m.replace", "everything": ""}
        how = (400, {"errcode": "ORG_EXAMPLE_NEW"}) if with_cause else (500, {})
        part = parts.get(what, what)
        self.relay.answer("/send/" if part else "", *how, holding=part.encode(), times=10_000)

    def mend(self):
        self.relay.mend()

    async def person(self, name):
        if name not in self.people:
            self.people[name] = await Person.join_server(
                self.synapse, name.title(), self.account.user_id
            )
        return self.people[name]

    async def direct(self, person):
        host = await self.person(person)
        return Room(self, host, await host.open(encrypted=self.encrypts))

    async def id_of(self, person, *, started=False):
        return (await self.person(person)).id

    async def written_to(self, person):
        guest = await self.person(person)
        await guest.client.join(room := await guest.invitation())
        await guest.sync()
        assert guest.client.rooms[room].encrypted
        return Room(self, guest, room)

    async def make_unreachable(self, person, write):
        guest = await self.person(person)
        await write()
        await guest.client.room_leave(await guest.invitation())
        return "turned down"

    async def group(self, *people):
        host, *others = [await self.person(name) for name in people]
        return Room(self, host, await host.open(*others, name="Team"))


@dataclass
class Room:
    matrix: Matrix
    host: Person
    id: str

    async def say(self, person, text, *, mention=False, reply_to=None, about=""):
        writer = self.matrix.people[person]
        more = {}
        if about:
            ids = [writer.bot_id] * mention + [self.matrix.people[about].id]
            text, more = f"{text} {about.title()}", {"m.mentions": {"user_ids": ids}}
        said = await writer.say(
            self.id, text, mention=mention, reply_to=reply_to and reply_to.id, **more
        )
        return Seen(text, id=said)

    async def notified(self, *ids):
        people = {each.id: each for each in self.matrix.people.values()}
        return {person: await people[person].highlights(self.id) for person in ids}

    async def edit(self, person, message, text):
        await self.matrix.people[person].edit(self.id, message.id, text)

    async def recall(self, person, message):
        await self.matrix.people[person].client.room_redact(self.id, message.id)

    async def send_file(self, person, name, content):
        kind = "m.image" if name.endswith(".png") else "m.file"
        mime = mimetypes.guess_type(name)[0]
        await self.matrix.people[person].send_file(self.id, name, content, mime, kind)

    async def seen(self):
        return [
            Seen(file_name=each["body"], file=await self.host.download(each))
            if "info" in each
            else Seen(each["body"], id=each["id"])
            for each in await self.host.shown(self.id)
            if not each["body"].startswith("Hello!")
        ]

    async def is_marked(self):
        await self.host.sync(100)
        return self.host.bot_id in self.host.client.rooms[self.id].typing_users


@contextlib.asynccontextmanager
async def platform():
    synapse = await asyncio.to_thread(running_synapse)
    async with Relay(synapse) as relay:
        matrix = Matrix(synapse, await synapse.register("Bot"), relay)
        try:
            yield matrix
        finally:
            for person in matrix.people.values():
                await person.close()
