"""Feishu for the scenario suite."""

import contextlib
import html
import itertools

from tests.fakes.feishu.server import Feishu
from tests.fakes.scenario import Seen


class Chat:
    def __init__(self, feishu, chat_id, group):
        self._feishu, self._id, self._group = feishu, chat_id, group

    async def say(self, person, text, *, mention=False):
        assert await self._feishu.say(text, mention=mention, **self._from(person)) == 200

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
            else Seen(html.unescape(each.text), each.buttons)
            for each in self._messages()
        ]

    def _messages(self):
        return [each for each in self._feishu.sent if each.chat == self._id]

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

    async def direct(self, person):
        return Chat(self._feishu, f"oc_with_ou_{person}", group=False)

    async def group(self, *people):
        return Chat(self._feishu, f"oc_group_{next(self._numbers)}", group=True)


@contextlib.asynccontextmanager
async def platform():
    async with Feishu() as feishu:
        yield Platform(feishu)
