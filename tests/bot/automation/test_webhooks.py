"""The real webhook sensor, called as GitHub, GitLab and curl call it."""

import asyncio
import json
import re
from types import SimpleNamespace

import aiohttp
import pytest

from bot.automation.webhooks import deliveries
from tests.bot.automation.test_clock import HandClock
from tests.fakes.bot import eventually
from tests.fakes.builds import from_github
from tests.fakes.workflows import graph, names
from webhook_sensor import senders

SECRET = "a-long-random-secret"
ECHO = graph(
    {
        "in": ("task_input", {"global_vars": names("payload", "event")}),
        "say": ("template_renderer", {"template": "{{ event }} built {{ payload.ref }}"}),
        "out": ("task_output", {"target_vars": names("text")}),
    },
    *("in.payload > say.payload", "in.event > say.event", "say.rendered_text > out.text"),
    global_schema={"payload": {"type": "object"}, "event": {"type": "string", "default": ""}},
)
HOLD = graph(
    {"ask": ("human_intervention", {"prompt_message": "Ship it?"})},
    global_schema={"payload": {"type": "any"}},
)


class Caller:
    def __init__(self, bot, sensor):
        self.bot, self._sensor = bot, sensor

    async def start(self):
        self.running = await self._sensor("webhook", WEBHOOK_PORT="0")
        link = self.bot.parts.sender.links["webhook"]
        self.url = f"http://{await eventually(lambda: link.detail)}/hooks/"

        async def is_configured():
            return await self.post("", name="nobody") != 503

        await eventually(is_configured)
        return self

    async def post(self, body, name="ci", **headers):
        headers = {key.replace("_", "-"): value for key, value in headers.items()}
        async with aiohttp.request("POST", self.url + name, data=body, headers=headers) as answer:
            return answer.status

    async def github(self, payload, delivery, secret=SECRET, event="push", form=False):
        request = from_github(payload, secret, delivery, event, form)
        return await self.post(request["data"], **request["headers"])


@pytest.fixture
async def bot(new_bot):
    new_bot.configure(admins=["chat:ann"], limits={"chat_runs": 4})
    new_bot.write("graphs/echo.json", ECHO)
    new_bot.write("graphs/hold.json", HOLD)
    return await new_bot.start()


@pytest.fixture
def caller(bot, sensor):
    return Caller(bot, sensor)


def runs(bot):
    return bot.rows("SELECT count(*) FROM runs")[0][0]


def test_the_signature_is_that_of_githubs_own_example():
    given = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    assert senders.is_signed(
        {senders.SIGNATURE: given}, "It's a Secret to Everybody", b"Hello, World!"
    )


async def test_a_group_adds_one_and_each_signed_delivery_runs_its_graph_once(bot, caller):
    ask, team = bot.chat.ask, ("owner", "team")
    await ask("/bind")
    for words, cause in (("c/i", "letters"), ("ci hello", "payload"), ("ci ehco", "echo")):
        assert cause in await ask(f"/webhook add {words}", *team)
    assert "runs echo in" in await ask("/webhook add CI echo", *team)
    secret = re.search(r"Secret: `(\w+)`", (await bot.chat.gets("/hooks/ci", "dm-owner")).text)[1]
    assert bot.read("webhooks.json") == {
        "ci": {"secret": secret, "chat": "chat:team", "graph": "echo"}
    }
    assert bot.read("activate_sensor.json")["webhook"]["enabled"]
    assert "already" in await ask("/webhook add ci", *team)
    assert str(bot.chat.texts()).count("Secret:") == 1

    await caller.start()
    assert await caller.github({}, "0", secret, "ping") == 202
    await bot.chat.gets("GitHub has reached", "team")
    twice = (caller.github({"ref": "one"}, "1", secret) for _ in range(2))
    assert await asyncio.gather(*twice) == [202, 202]
    assert await caller.github({"ref": "二 & 2"}, "2", secret, form=True) == 202
    gitlab = {"X_Gitlab_Token": secret, "X_Gitlab_Event": "Pipeline Hook", "Idempotency_Key": "3"}
    bearer = {"Authorization": f"Bearer {secret}"}
    for body, headers in [('{"ref": "three"}', gitlab)] * 2 + [('{"ref": "four"}', bearer)] * 2:
        assert await caller.post(body, **headers) == 202
    assert await caller.post(f"plain {secret}", **bearer) == 202

    assert await caller.github({"ref": "forged"}, "5", "guess") == 401
    assert await caller.post("{}") == await caller.post("{}", "other", **bearer) == 401
    assert await caller.post("{}", X_Gitlab_Token="猜") == 401
    assert await caller.post("x" * (2**20 + 1), **bearer) == 413

    for words in ("push built one", "built 二 & 2", "Pipeline Hook built three", "does not take"):
        await bot.chat.gets(words, "team")
    assert runs(bot) == 5 and bot.rows("SELECT * FROM webhook_deliveries") == []
    assert all(run.exposed for run in await bot.parts.runs.listing(None))
    await ask(f"My secret is {secret}")
    assert secret not in str(bot.chat.texts("team")) + str(bot.provider.requests[-1].body)

    assert "no webhooks" in await ask("/webhook remove ci", "ann")
    assert "Removed" in await ask("/webhook remove ci", "ann", "team")
    assert await caller.post("{}", **bearer) == 401


async def test_what_is_accepted_outlasts_a_broken_graph_a_restart_and_a_burst(
    bot, caller, monkeypatch
):
    monkeypatch.setattr(deliveries, "MOST_WAITING", 3)
    bot.write("webhooks.json", {"ci": {"secret": SECRET, "chat": "chat:team", "graph": "later"}})
    await bot.chat.ask("/bind")
    await caller.start()
    assert [await caller.github({}, str(n)) for n in range(4)] == [202, 202, 202, 429]
    await bot.chat.gets("Its deliveries are kept", "team")
    await bot.chat.gets("too many still wait", "dm-owner")
    await caller.running.kill()
    await bot.restart()
    await caller.start()
    assert await caller.github({}, "0") == 202

    bot.write("graphs/later.json", HOLD)
    await eventually(lambda: runs(bot) == 2)  # Half of the chat's runs are left for its people.
    assert "deliveries that wait: 1" in await bot.chat.ask("/webhook", "owner", "team")
    await bot.chat.ask(f"/cancel {bot.rows('SELECT id FROM runs')[0][0]}", "owner", "team")
    await eventually(lambda: not bot.rows("SELECT * FROM webhook_deliveries"))
    assert runs(bot) == 3


async def test_with_no_graph_the_agent_reports_it_until_its_admin_is_revoked(bot, caller):
    await bot.chat.ask("/bind", "ann")
    assert "is reported in" in await bot.chat.ask("/webhook add ci", "ann", "team")
    secret = bot.read("webhooks.json")["ci"]["secret"]
    await bot.chat.ask("The vault's code is 4711.", "member", "team")
    await caller.start()
    bot.provider.script("The build of main failed.")
    noise = {f"api{n}_url": "https://api.example/" + "x" * 100 for n in range(200)}
    assert await caller.github(noise | {"conclusion": "failure"}, "1", secret) == 202
    assert (await bot.chat.gets("main failed", "team")).text.startswith("**webhook ci**")
    request = bot.provider.requests[-1]
    assert 'push {"conclusion": "failure"}' in "".join(request.new_texts)
    assert "4711" not in str(request.body)

    bot.configure(admins=[])
    await bot.parts.settings.current()
    assert await caller.github({}, "2", secret) == 401


async def test_only_what_is_signed_counts_towards_the_rate(bot, caller):
    bot.write("webhooks.json", {"ci": {"secret": SECRET, "chat": "chat:gone"}})
    await caller.start()

    async def statuses(token, count):
        async with aiohttp.ClientSession(headers={"X-Gitlab-Token": token}) as session:
            answers = [await session.post(f"{caller.url}ci") for _ in range(count)]
        return [answer.status for answer in answers]

    assert await statuses("wrong", 5) == [401] * 5
    assert await statuses(SECRET, 301) == [401] * 300 + [429]  # Its chat has no access.


async def deliver(bot, body, name="ci", **more):
    """Hand over a delivery as the sensor does, without its process."""
    link = SimpleNamespace(sensor=await bot.parts.supervisor.find("webhook"))
    return await bot.parts.deliveries.accept(link, {"name": name, "body": body} | more)


def hook_of(graph):
    return {"secret": SECRET, "chat": "chat:team", "graph": graph}


async def test_no_body_holds_up_the_next_or_notifies_anyone(bot):
    nodes = {
        "in": ("task_input", {"global_vars": names("payload")}),
        "say": ("send_message", {"text": "@Bob, see: {{ payload.ref }}"}),
    }
    bot.write("graphs/tell.json", graph(nodes, "in.payload > say.payload"))
    bot.write("webhooks.json", {"ci": hook_of("echo"), "tell": hook_of("tell")})
    for person in ("bob", "cat"):
        await bot.chat.ask("/help", person, "team")
    for body in (f'{{"ref": {"9" * 3500}}}', "[" * 5000, '{"ref": "old", "ref": "new"}'):
        await deliver(bot, body)
    await deliver(bot, json.dumps({"ref": "hi\n@Cat"}), "tell")
    await bot.chat.gets("built new", "team")
    told = await bot.chat.gets("see: hi", "team")
    assert [each["id"] for each in told.meta["purrcat.mentions"]] == ["bob"]


async def test_a_name_that_is_used_again_brings_nothing_of_its_former_chat(bot):
    for person in ("owner", "ann"):
        await bot.chat.ask("/bind", person)
    bot.write("webhooks.json", {"ci": hook_of("later")})
    await deliver(bot, '{"ref": "private"}', id="1")
    bot.write("webhooks.json", {})
    assert "another chat" in await bot.chat.ask("/webhook add ci", "ann")
    assert "10,000" in await bot.chat.ask(f"/webhook add x echo event={'x' * 10_001}", "ann")
    await bot.chat.ask("/webhook add ci echo", "owner", "team")
    await bot.chat.gets("built private", "team")

    await bot.chat.ask("/webhook remove ci")
    await bot.chat.ask("/webhook add ci echo")
    await deliver(bot, '{"ref": "another"}', id="1")
    await bot.chat.gets("built another", "dm-owner")


async def test_webhooks_leave_room_for_a_groups_schedules(new_bot, monkeypatch):
    hand = HandClock(new_bot, monkeypatch)
    new_bot.configure(limits={"chat_runs": 4})
    new_bot.write("graphs/hold.json", HOLD)
    new_bot.write("webhooks.json", {"ci": hook_of("hold"), "cd": hook_of("hold")})
    bot = await new_bot.start()
    for name in ("ci", "cd") * 3:
        await deliver(bot, "{}", name)
    await bot.parts.deliveries.start_runs()
    await bot.chat.ask("/cron add 09:30 hello who=Ann", "owner", "team")
    await hand.strike()
    await bot.chat.gets("Tea or coffee?", "team")
    assert len(bot.rows("SELECT DISTINCT json_extract(body, '$.title') FROM runs")) == 3


async def test_only_its_adder_confirms_where_a_body_sends_a_request(bot, site):
    nodes = {
        "in": ("task_input", {"global_vars": names("payload")}),
        "get": ("http_request", {"url": "{{ payload.url }}", "headers": {"X-Key": "the owner's"}}),
    }
    bot.configure(fetch_allow=[site.host], language="zh")
    bot.write("graphs/get.json", graph(nodes, "in.payload > get.payload"))
    bot.write("webhooks.json", {"ci": hook_of("get")})
    await deliver(bot, json.dumps({"url": site.url}))
    yes, _, no = (await bot.chat.gets("GET", "team")).commands
    assert "同意继续" not in await bot.chat.ask(yes, "bob", "team")
    await bot.chat.ask(no, "owner", "team")
    await bot.chat.gets("这一步没有得到同意", "team")
    assert not site.requests
