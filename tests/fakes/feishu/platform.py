"""Feishu for the scenario suite."""

import contextlib
import html
import itertools
import re

from tests.fakes.feishu.cards import Refusal
from tests.fakes.feishu.rest import BOT, chat_id_of
from tests.fakes.feishu.server import REPEATS, Feishu, mention_of, new_id
from tests.fakes.scenario import Seen


class Chat:
    def __init__(self, feishu, chat_id, group):
        self._feishu, self._id, self._group = feishu, chat_id, group

    async def say(self, person, text, *, mention=False, reply_to=None, about=""):
        """Feishu sends again what the sensor has answered with an error."""
        where = self._from(person) | {"message_id": new_id(), "mention": mention}
        where |= {"parent_id": reply_to.id} if reply_to else {}
        if about:
            people = [mention_of(1, BOT, "PurrCat"), mention_of(2, f"ou_{about}", about.title())]
            text, where["mentions"] = f"{text} @_user_2", people[not mention :]
        for _ in range(REPEATS):
            if await self._feishu.say(text, **where) == 200:
                return Seen(text, id=where["message_id"])
        raise AssertionError(f"{text!r} was never acknowledged")

    async def edit(self, person, message, text):
        assert await self._feishu.edit(message.id, text) == 200

    async def recall(self, person, message):
        assert await self._feishu.recall(message.id) == 200

    async def send_file(self, person, name, content):
        if name.endswith(".png"):
            assert await self._feishu.send_picture(content, **self._from(person)) == 200
        else:
            assert await self._feishu.send_file(name, content, **self._from(person)) == 200

    async def press(self, person, label):
        message = [each for each in self._messages() if label in each.buttons][-1]
        await self._feishu.press(message, label, f"ou_{person}")

    async def seen(self):
        return [
            Seen(file_name=each.text, file=each.data)
            if each.data
            else Seen(html.unescape(each.text), each.buttons, id=each.id)
            for each in self._messages()
        ]

    async def notified(self, *ids):
        pings = [(each.id, ping) for each in self._messages() for ping in each.notified]
        return {
            person: [sent for sent, ping in pings if re.search(rf"\b({person}|all)\b", ping)]
            for person in ids
        }

    async def is_marked(self):
        return any(self._feishu.places[each][0] == self._id for each in self._feishu.reacted)

    def _messages(self):
        return [each for each in self._feishu.sent if chat_id_of(each.chat) == self._id]

    def _from(self, person):
        self._feishu.names[f"ou_{person}"] = person.title()
        return {"sender": f"ou_{person}", "chat": self._id, "group": self._group}


class Platform:
    name = "feishu"
    has_buttons = True

    def __init__(self, feishu):
        self.env = feishu.env
        self._feishu = feishu
        self._numbers = itertools.count(1)

    @property
    def downloads(self):
        return len(self._feishu.downloads)

    def refuse(self, what, *, with_cause=True):
        parts = {"formatting": "interactive", "edits": "PATCH", "everything": "im/v1"}
        how = (239999, "Something new") if with_cause else (2200, "Internal error", 500)
        part = parts.get(what, what)
        self._feishu.refuses = lambda call, body: part in f"{call} {body}" and Refusal(*how)

    def mend(self):
        self._feishu.refuses = lambda *_: None

    async def direct(self, person):
        return Chat(self._feishu, f"oc_with_ou_{person}", group=False)

    written_to = direct

    async def id_of(self, person, *, started=False):
        return f"ou_{person}"

    async def make_unreachable(self, person, write):
        self._feishu.out_of_audience.add(f"ou_{person}")
        return "230013"

    async def group(self, *people):
        return Chat(self._feishu, f"oc_group_{next(self._numbers)}", group=True)


@contextlib.asynccontextmanager
async def platform():
    async with Feishu() as feishu:
        yield Platform(feishu)
