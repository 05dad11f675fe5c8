"""Promise 2 as a property: in any order of events, a session's requests only grow."""

import os
import random
from collections import Counter

import pytest

from tests.fakes.market import ONE_OF_EACH, Market, install
from tests.fakes.models.prefixes import extends
from tests.fakes.models.provider import Cut, Fail, Say
from tests.fakes.workflows import asking

SEEDS = range(int(os.environ.get("PREFIX_SEEDS", 2)))
PLACES = {
    "owner": ("owner", None),
    "chat:member:direct": ("member", None),
    "chat:team": ("member", "team"),
}


class Life:
    """Each method is one event. Only `compact` may let a prefix break."""

    def __init__(self, bot, chance):
        self.bot, self.chat, self.provider, self.chance = bot, bot.chat, bot.provider, chance
        self.latest = {}  # Each session's last request.
        self.may_break = set()
        self.count = Counter()
        self._checked = 0

    async def session(self, conversation):
        listed = (await self.bot.api("GET", "/api/sessions"))[1]
        mine = [each for each in listed if each["conversation"] == conversation]
        return next((each["id"] for each in mine if each["active"]), None), mine

    async def check(self, conversation):
        session, _ = await self.session(conversation)
        for request in self.provider.requests[self._checked :]:
            if earlier := self.latest.get(session):
                kept = extends(request, earlier)
                assert kept or session in self.may_break, (conversation, request.new_texts)
                self.count["kept" if kept else "allowed breaks"] += 1
            self.may_break.discard(session)
            self.latest[session] = request
        self._checked = len(self.provider.requests)

    async def speak(self, *steps, place=None):
        place = place or self.chance.choice(list(PLACES))
        self.provider.script(*steps, "Very well. " * 30)
        await self.chat.ask(f"第 {self.chance.random()} 回", *PLACES[place])
        await self.check(place)

    async def tell(self, command):
        place = self.chance.choice(list(PLACES))
        await self.chat.ask(command, *PLACES[place])
        return place

    async def turn(self):
        await self.speak()

    async def tools(self):
        note = {"action": "add", "memo_data": {"user_profile": f"likes {self.chance.random()}"}}
        calls = [("FileSystem", {"action": "list"}), ("Memo", note), ("Nonesuch", {})]
        await self.speak(Say("One moment.", self.chance.sample(calls, 2), reasoning="hm"))

    async def model_stumbles(self):
        await self.speak(self.chance.choice([Cut(), Fail(429, headers={"Retry-After": "0"})]))

    async def edit(self):
        word = f"word{self.chance.randrange(10**9)}"
        skill = f"---\nname: {word}\ndescription: Does things.\n---\nSteps."
        files = {"core/SOUL.md": word, "core/MEMORY.md": word, f"skills/{word}/SKILL.md": skill}
        self.bot.write(*self.chance.choice(list(files.items())))
        await self.chat.ask("/paradigm PARADIGM")
        await self.speak(place="owner")
        assert word.encode() in self.provider.requests[-1].raw

    async def settings(self):
        self.bot.configure(timezone=self.chance.choice(["UTC", "Asia/Tokyo", "America/Lima"]))
        await self.chat.ask("/reload")

    async def paradigm(self):
        await self.tell(f"/paradigm {self.chance.choice(['PARADIGM', 'plan-only'])}")

    async def new(self):
        await self.tell("/new")

    async def switch(self):
        place = self.chance.choice(list(PLACES))
        if sessions := (await self.session(place))[1]:
            await self.chat.ask(f"/switch {self.chance.choice(sessions)['id']}", *PLACES[place])

    async def installs(self):
        kind, name = self.chance.choice([each for each in ONE_OF_EACH.items() if "mcp" not in each])
        if self.chance.random() < 0.3:
            await self.chat.ask(f"/uninstall {kind} {name}")
        else:
            assert name in (await install(self.chat, f"{kind} {name}")).text

    async def mcp(self):
        assert "modern" in (await install(self.chat, "mcp modern")).text

    async def run(self):
        """Its question and its end are noted in the session."""
        await self.tell("/run hello who=Ann")
        await self.bot.settled()

    async def restart(self):
        await self.bot.restart()

    async def approval(self):
        """The service restarts while the request waits."""
        before = len(self.chat.received)
        call = ("Task", {"action": "add", "graph_name": "ship"})
        await self.chat.ask("/paradigm PARADIGM", "member")
        self.provider.script(Say(calls=[call]), "So be it.")
        receipt = await self.chat.say("Ship it.", "member")
        asked = await self.chat.until(
            lambda: [each for each in self.chat.received[before:] if "Approval" in each.text]
        )
        await self.bot.restart()
        await self.chat.ask(self.chance.choice([asked[0].commands[0], asked[0].commands[-1]]))
        await self.chat.answers_to(receipt)
        await self.check("chat:member:direct")

    async def compact(self):
        """The call for the summary extends the old prefix too."""
        place = await self.tell("/compact")
        await self.check(place)
        self.may_break.add((await self.session(place))[0])


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_order_of_events_breaks_a_prefix(new_bot, provider, tmp_path, seed):
    chance, wire = random.Random(seed), ("openai", "anthropic")[seed % 2]
    async with Market(tmp_path) as market:
        new_bot.write("model.json", provider.model_json(wire))
        new_bot.write("graphs/ship.json", asking())
        new_bot.configure(markets=market.settings, limits={"member_messages_per_minute": 10**4})
        life = Life(await new_bot.start(), chance)
        events = [life.turn] * 25 + [life.tools, life.edit, life.installs, life.switch] * 5
        events += [life.paradigm, life.new, life.restart, life.run, life.approval] * 2
        events += [life.settings, life.compact, life.model_stumbles, life.mcp]
        await life.speak(place="owner")
        for event in chance.sample(events, len(events)):
            await event()
    assert life.count["kept"] >= 35 and not provider.rejected
    print(life.count)
