"""The scenario suite's Matrix: a real Synapse, with encrypted direct chats and plain groups."""

import asyncio
import contextlib
import mimetypes
from dataclasses import dataclass, field

from tests.fakes.matrix.people import Person
from tests.fakes.matrix.synapse import Account, Synapse, running_synapse
from tests.fakes.scenario import Seen


@dataclass
class Matrix:
    synapse: Synapse
    account: Account
    people: dict[str, Person] = field(default_factory=dict)
    name = "matrix"
    has_buttons = False

    @property
    def env(self):
        return self.account.env

    async def person(self, name):
        if name not in self.people:
            self.people[name] = await Person.join_server(self.synapse, name, self.account.user_id)
        return self.people[name]

    async def direct(self, person):
        host = await self.person(person)
        return Room(self, host, await host.open(encrypted=True))

    async def group(self, *people):
        host, *others = [await self.person(name) for name in people]
        return Room(self, host, await host.open(*others))


@dataclass
class Room:
    matrix: Matrix
    host: Person
    id: str

    async def say(self, person, text, *, mention=False):
        await self.matrix.people[person].say(self.id, text, mention=mention)

    async def send_file(self, person, name, content):
        kind = "m.image" if name.endswith(".png") else "m.file"
        mime = mimetypes.guess_type(name)[0]
        await self.matrix.people[person].send_file(self.id, name, content, mime, kind)

    async def seen(self):
        return [
            Seen(file_name=each["body"], file=await self.host.download(each))
            if "info" in each
            else Seen(each["body"])
            for each in await self.host.shown(self.id)
            if not each["body"].startswith("Hello!")
        ]


@contextlib.asynccontextmanager
async def platform():
    synapse = await asyncio.to_thread(running_synapse)
    matrix = Matrix(synapse, await synapse.register("Bot"))
    try:
        yield matrix
    finally:
        for person in matrix.people.values():
            await person.close()
