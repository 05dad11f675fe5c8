"""People and chats on the Telegram stand-in, for the scenario suite."""

import contextlib
import itertools
import mimetypes

from tests.fakes.scenario import Seen
from tests.fakes.telegram.rules import Refusal, bad, units
from tests.fakes.telegram.server import BOT, GROUP, Sent, Telegram, person


class Chat:
    def __init__(self, platform, number):
        self._telegram, self._user, self._number = platform.telegram, platform.user, number

    async def say(self, person, text, *, mention=False, reply_to=None, about=""):
        name = f"@{BOT['username']}"
        if mention and text.startswith("/"):
            command, space, rest = text.partition(" ")
            text = f"{command}{name}{space}{rest}"
        elif mention:
            text = f"{name} {text}"
        parent = reply_to and reply_to.id
        parent = parent.as_json() if isinstance(parent, Sent) else parent
        more = {"reply_to_message": parent} if parent else {}
        if about:
            user, entities = self._user(about), self._telegram.message(text).get("entities", [])
            span = {"offset": units(text) + 1, "length": units(user["first_name"])}
            more["entities"] = [*entities, {"type": "text_mention", "user": user, **span}]
            text = f"{text} {user['first_name']}"
        return Seen(text, id=self._telegram.say(text, self._user(person), self._number, **more))

    async def edit(self, person, message, text):
        self._telegram.edit(message.id, text)

    async def notified(self, *ids):
        shown = self._telegram.shown(self._number) + self._telegram.deleted
        ours = [sent for sent in shown if sent.chat == self._number]
        assert {ping for sent in ours for ping in sent.notified} <= set(ids)
        return {person: [sent for sent in ours if person in sent.notified] for person in ids}

    async def send_file(self, person, name, content):
        if name.endswith(".png"):
            attached = {"photo": [self._telegram.file(content, width=64, height=64)]}
        else:
            mime = mimetypes.guess_type(name)[0]
            attached = {"document": self._telegram.file(content, file_name=name, mime_type=mime)}
        self._telegram.say("", self._user(person), self._number, **attached)

    async def press(self, person, label):
        offering = [sent for sent in self._telegram.shown(self._number) if label in sent.buttons]
        self._telegram.press(offering[-1], label, self._user(person))

    async def seen(self):
        return [
            Seen(sent.text, list(sent.buttons), sent.name, sent.content or None, sent)
            for sent in self._telegram.shown(self._number)
        ]

    async def is_marked(self):
        return any(on for (chat, _), on in self._telegram.reactions.items() if chat == self._number)


class Platform:
    name = "telegram"
    has_buttons = True

    def __init__(self, telegram):
        self.telegram, self.env = telegram, telegram.env
        self._people = {}
        self._groups = itertools.count(GROUP, -1)

    @property
    def downloads(self):
        return len(self.telegram.asked("getFile"))

    def refuse(self, what, *, with_cause=True):
        part = {"formatting": "'bold'", "edits": "editMessage", "everything": ""}.get(what, what)
        refusal = bad("SOMETHING_NEW") if with_cause else Refusal(500, "Internal Server Error")
        self.telegram.refuses = lambda method, params: part in f"{method} {params}" and refusal

    def mend(self):
        self.telegram.refuses = lambda *_: None

    def user(self, name):
        return self._people.setdefault(name, person(1001 + len(self._people), name.title()))

    async def direct(self, person):
        return Chat(self, self.user(person)["id"])

    written_to = direct

    async def id_of(self, person, *, started=False):
        if not started:
            self.telegram.not_started.add(self.user(person)["id"])
        return str(self.user(person)["id"])

    async def make_unreachable(self, person, write):
        return "pressed Start"

    async def group(self, *people):
        number, maker = next(self._groups), self.user(people[0])
        self.telegram.say("", maker, number, new_chat_members=[BOT])
        return Chat(self, number)


@contextlib.asynccontextmanager
async def platform():
    async with Telegram() as telegram:
        yield Platform(telegram)
