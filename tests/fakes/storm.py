"""Mixed traffic for the real service, from a model and a messenger that misbehave.

Every message carries a tag, such as `<owner-7-bash>`, whose last word says what the model is to do
for it. Whatever follows from the message carries the same tag, so that it can be counted.
"""

import asyncio
import contextlib
import itertools
import json
import random
import re
import uuid
from collections import Counter
from datetime import UTC, datetime, timedelta

from tests.fakes.bot import eventually
from tests.fakes.models.prefixes import extends
from tests.fakes.models.provider import Cut, Fail, Say, Stall
from tests.fakes.models.rules import text_of
from tests.fakes.workflows import graph, names

TAG = re.compile(r"<\w+-\d+-\w+>")
PLACES = {
    "owner": ("owner", None),
    "ann": ("ann", None),
    "bob": ("bob", None),
    "team": ("ann", "team"),
}
SESSION_LENGTH = 25
_NOTE = {"input_vars": names("tag")}
_RETRIED = {"retries": 2, "retry_seconds": 0.3, "timeout": 3600}
_UNANSWERED = {"prompt_message": "Objections?", "deadline": 0.6, "remind": 0.2}
PARTS = ["left", "right"]
# A child's wait runs out of time, is retried, and runs out again. Then it has its side effect.
PART = graph(
    {
        "in": ("task_input", {"global_vars": names("item", "tag")}),
        "nap": ("delay", {"seconds": 3600, "timeout": 0.2, "retries": 1, "retry_seconds": 0.2}),
        "do": ("command", {"command": 'echo "$item $tag" >> effects', "input_vars": "item, tag"}),
    },
    *("in.item > do.item", "in.tag > do.tag", "nap.on_error > do.trigger"),
)
ERRAND = graph(
    {
        "in": ("task_input", {"global_vars": names("tag")}),
        "before": ("command", _NOTE | {"command": 'echo "before $tag" >> effects'}),
        "each": ("for_each", _RETRIED | {"graph": "part", "items": PARTS}),
        "ask": ("human_intervention", {"prompt_message": "Go on?", "options": ["Yes"]}),
        "late": ("human_intervention", _UNANSWERED),
        "after": ("command", _NOTE | {"command": 'echo "after $tag" >> effects'}),
    },
    *("in.tag > before.tag", "in.tag > each.tag", "in.tag > after.tag"),
    *("before.exit_code > each.trigger", "each.results > late.trigger"),
    "late.timed_out > ask.trigger",
    "ask.human_reply > after.trigger",
    global_schema={"tag": {"type": "string", "required": True}},
)


class Model:
    """Makes one call for each tag that asks for one, and then answers with the tags."""

    def __init__(self, provider, chance):
        self.provider, self.chance = provider, chance
        self.faults = self.stalls = False
        self.results = {}  # What it was told of each tag's call.
        self.breaks, self.requests = [], 0
        self._latest = {}
        provider.default = self.answer

    async def answer(self, request):
        self._follow_prefix(request)
        await asyncio.sleep(self.chance.random() * 0.1)
        if self.faults and self.chance.random() < 0.1:
            faults = [Fail(500), Fail(429, headers={"Retry-After": "1"}), Cut()]
            return self.chance.choice([*faults, Stall()] if self.stalls else faults)
        messages, tags = request.body["messages"], []
        for message in messages:
            if message["role"] == "user":
                tags += _asked_in(text_of(message))
            elif message["role"] == "tool":
                self.results[f"<{message['tool_call_id']}>"] = text_of(message)
            elif message["role"] == "assistant" and not message.get("tool_calls"):
                tags = []
        called = {f"<{call['id']}>" for each in messages for call in each.get("tool_calls", ())}
        for tag in tags:
            if tag not in called and (call := _call_for(tag)):
                return Say(calls=[(*call, tag[1:-1])])
        return f"answer {' '.join(tags)}"

    def _follow_prefix(self, request):
        """Only each session's latest request is kept, since a long storm makes gigabytes."""
        self.requests += 1
        self.provider.requests.clear()
        session = text_of(request.body["messages"][1])
        earlier, self._latest[session] = self._latest.pop(session, None), request
        if earlier and not extends(request, earlier):
            self.breaks.append(session)
        if len(self._latest) > 50:
            del self._latest[next(iter(self._latest))]


def _asked_in(text):
    return [] if text.startswith(("<purrcat-quote", "<purrcat-note")) else TAG.findall(text)


def _call_for(tag):
    soon = (datetime.now(UTC) + timedelta(seconds=4)).isoformat(timespec="seconds")
    ring = tag.replace("-alarm>", "-rang>")
    return {
        "bash": ("Bash", {"command": f"echo 'bash {tag}' >> effects; sleep 0.05"}),
        "list": ("FileSystem", {"action": "list"}),
        "alarm": ("Cron", {"action": "add", "name": tag[1:-1], "description": ring, "at": soon}),
        "ask": ("Task", {"action": "add", "graph_name": "errand", "inputs": {"tag": tag}}),
    }.get(tag[1:-1].rpartition("-")[2])


class Storm:
    """`bot` is a `ProcessBot` that has not been started."""

    def __init__(self, bot, seed):
        self.bot, self.chat, self.chance = bot, bot.chat, random.Random(seed)
        self.model = Model(bot.provider, self.chance)
        self.sent = {place: [] for place in PLACES}  # The accepted messages' tags, in order.
        self.commands, self.denied = [], set()
        self.faults = False
        self._talking = True
        self._pressed = 0
        bot.configure(
            members=["chat:ann", "chat:bob"],
            limits={"member_messages_per_minute": 10**4, "chat_tokens_per_day": 10**12},
        )
        bot.activate("clock", enabled=True)
        bot.write("graphs/errand.json", ERRAND)
        bot.write("graphs/part.json", PART)
        self.chat.before_taking = self._stumble

    @contextlib.asynccontextmanager
    async def traffic(self):
        """On leaving, the people stop talking and everything under way is seen to its end."""
        async with asyncio.TaskGroup() as group:
            await self._say("/status", "owner")
            talkers = [group.create_task(self._talk(place)) for place in PLACES]
            presser = group.create_task(self._press_buttons())
            yield
            self._talking = False
            await asyncio.gather(*talkers)
            await eventually(self._is_over, seconds=240)
            presser.cancel()

    def misbehave(self, faults):
        self.faults = self.model.faults = self.model.stalls = faults

    def effects(self):
        files = self.bot.home.root.rglob("effects")
        return Counter(line for file in files for line in file.read_text().splitlines())

    def runs(self):
        rows = self.bot.rows("SELECT inputs, state FROM runs WHERE parent IS NULL")
        return [(json.loads(inputs)["tag"][0], state) for inputs, state in rows]

    def ends(self, place):
        """The last message of each turn in that chat."""
        chat = PLACES[place][1] or f"dm-{place}"
        return [
            each for each in self.chat.received if each.chat == chat and each.meta["purrcat.stop"]
        ]

    async def _stumble(self):
        """The messenger stalls, or its connection breaks with a delivery in hand."""
        if self.faults and (dice := self.chance.random()) < 0.03:
            await asyncio.sleep(dice * 30)
            if dice < 0.005:
                raise ConnectionResetError

    async def _say(self, text, *place, message_id=None):
        """As a platform does: again under the same id, until the service has answered."""
        message_id = message_id or uuid.uuid4().hex
        while True:
            with contextlib.suppress(TimeoutError, ConnectionError):
                if self.chat.online:
                    saying = self.chat.say(text, *place, message_id=message_id)
                    receipt = await asyncio.wait_for(saying, 2)
                    assert receipt["accepted"], receipt
                    return
            await asyncio.sleep(0.1)

    async def _talk(self, place):
        kinds = ["text", "text", "bash", "bash", "list"]
        kinds += ["run", "alarm"] if place == "owner" else ["ask"]
        for number in itertools.takewhile(lambda _: self._talking, itertools.count(1)):
            tag = f"<{place}-{number}-{self.chance.choice(kinds)}>"
            if tag.endswith("-run>"):
                await self._say(f"/run errand tag={tag}", *PLACES[place], message_id=tag)
                self.commands.append(tag)
            else:
                await self._say(tag, *PLACES[place], message_id=tag)
                self.sent[place].append(tag)
            if number % SESSION_LENGTH == 0:
                await eventually(lambda: self._is_answered(place), seconds=240)
                await self._say("/new", *PLACES[place])
            await asyncio.sleep(self.chance.random() * 0.8)

    def _is_answered(self, place):
        latest = self.ends(place)[-SESSION_LENGTH * 4 :]
        return any(self.sent[place][-1] in each.meta["purrcat.answers"] for each in latest)

    async def _press_buttons(self):
        """Each is pressed twice, as impatient people do."""
        while True:
            for message in self.chat.received[self._pressed :]:
                place = PLACES[message.chat.removeprefix("dm-")]
                command = next(iter(message.commands), "")
                if command.startswith("/approve") and self.chance.random() < 0.3:
                    command = message.commands[-1]
                    self.denied.update(TAG.findall(message.text))
                if command.startswith(("/approve", "/deny", "/reply", "/confirm")):
                    await self._say(command, *place)
                    await self._say(command, *place)
                self._pressed += 1
            await asyncio.sleep(0.05)

    async def _is_over(self):
        def is_idle():
            alarms = self.bot.read("core/cron.json")
            ringing = any(each.get("active", True) for each in alarms)
            open_runs = {state for _, state in self.runs()} & {"RUNNING", "WAITING"}
            return not (ringing or open_runs or self._pressed < len(self.chat.received))

        return is_idle() and not await self.bot.settled() and is_idle()
