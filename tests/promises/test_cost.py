"""Every call is recorded at its price, people see only what is theirs, and budgets hold."""

import json
import shutil
from datetime import datetime

import pytest

from core.base.charges import Charge, Cost
from core.base.conversation import DirectChat, FeedReading
from core.base.messages import Usage
from core.base.rights import Role
from core.base.shares import Claimant, working_for
from core.models import route
from core.store import budgets
from core.store.schema import MIGRATIONS, migrate
from tests.fakes import workflows
from tests.fakes.bot import CAPABLE
from tests.fakes.models.images import ImageService, picture
from tests.fakes.models.provider import Cut, Raw, Say, Stall
from tests.fakes.speech import Transcriptions, block, silence
from tests.fakes.web.sites import Site

PRICE = {"input": 2, "cached": 0.5, "output": 8}


def priced(bot, price=PRICE, **entry):
    bot.write("model.json", bot.provider.model_json(price=price, **entry))


def reply(prompt, cached=0, output=1, **more):
    """A reply with exactly these counts."""
    usage = {"prompt_tokens": prompt, "completion_tokens": output, **more}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    choice = {"delta": {"content": "echo"}, "finish_reason": "stop"}
    return Raw([{"choices": [choice]}, {"usage": usage}])


def at_a_dollar_a_call(bot):
    priced(bot, {"input": 1000, "output": 0})
    bot.provider.default = reply(1000)


async def report(bot, by, *fields):
    status, lines = await bot.api("GET", f"/api/usage?by={by}")
    assert status == 200, lines
    return {line["key"]: tuple(line[field] for field in fields) for line in lines}


async def calls(bot, query=""):
    return (await bot.api("GET", f"/api/usage/calls?{query}"))[1][::-1]


async def alerts(bot, chat="dm-owner"):
    await bot.settled()
    return [each.text for each in bot.chat.received if each.chat == chat and is_alert(each)]


def is_alert(received):
    return received.commands[:1] == ["/usage chat"]


@pytest.fixture
async def team(new_bot):
    new_bot.configure(admins=["chat:ada"], linked={"chat:phone": "chat:member"})
    bot = await new_bot.start()
    for who in ("owner", "ada"):
        await bot.chat.ask("/bind", who)
    return bot


@pytest.fixture
def set_day(monkeypatch):
    def set_day(day):
        class Clock:
            now = staticmethod(lambda zone: datetime.fromisoformat(day))

        monkeypatch.setattr(budgets, "datetime", Clock)

    return set_day


async def test_calls_keep_the_price_of_their_time_and_no_sum_hides_what_is_unknown(team, set_day):
    bot, ask = team, team.chat.ask
    bot.provider.default = reply(1_000_000, 600_000, 100_000)  # 0.8 + 0.3 + 0.8
    assert "unlimited" in await ask("/chat budget off", "ada", "team")
    bot.provider.listed = [{"id": "stand-in", "context_length": 10**8}]
    set_day("2026-11-30")
    priced(bot)
    await ask("one", "member", "team", chat_name="Plum *team*")
    await ask("two", "phone", "team")
    set_day("2026-12-01")
    priced(bot, currency="rmb")
    await ask("three", "bob", "team")
    await ask("the owner's secret")
    priced(bot, None)
    await ask("five")
    await bot.restart()

    fields = "tokens", "cost", "currency", "saved"
    assert await report(bot, "person", *fields) == {
        "chat:member": (2_200_000, 3.8, "USD", 1.8),
        "chat:bob": (1_100_000, 1.9, "CNY", 0.9),
        "chat:owner": (2_200_000, None, None, None),
    }
    assert await report(bot, "chat", "name", "cost", "costs", "unpriced_calls") == {
        "chat:team": ("Plum *team*", None, {"USD": 3.8, "CNY": 1.9}, 0),
        "owner": (None, None, {"CNY": 1.9}, 1),
    }
    assert await report(bot, "model", "calls") == {"openai:stand-in": (5,)}
    assert await report(bot, "month", "cost") == {"2026-12": (None,), "2026-11": (3.8,)}
    assert await report(bot, "day&to=2026-11-30", "cost") == {"2026-11-30": (3.8,)}
    for query in ("by=colour", "from=yesterday"):
        assert (await bot.api("GET", f"/api/usage?{query}"))[0] == 400

    by_chat = await bot.chat.answer("/usage by chats, all time", "ada")
    assert "- Plum \\*team\\*: 3,000,000 in (60% from the cache), 300,000 out" in by_chat.text
    assert "**¥1.90 + $3.80**; the cache saved ¥0.90 + $1.80" in by_chat.text
    assert "**¥1.90** and an unknown amount (calls with no price: 1)" in by_chat.text
    assert "calls: 5; **¥3.80 + $3.80** and an unknown amount" in by_chat.text.splitlines()[-1]
    assert {"/usage person all", "/usage month", "/usage chat 2026-11"} <= set(by_chat.commands)
    for command in by_chat.commands:
        text = await ask(command, "ada")
        assert "All chats" in text and "secret" not in text
    for words in ("person last month", "按人 2026年11月", "people yesterday"):
        assert "calls: 2; **$3.80**" in await ask(f"/usage {words}")
    assert "`last month`" in await ask("/usage 2026-13")
    assert "- Bob: 1,000,000 in" in await ask("/usage person", "member", "team")

    # In a group even the owner is shown only that group, and a member only their own chat.
    for words in ("", "chat all", "person all", "model", "day", "month"):
        in_group = await ask(f"/usage {words}", "owner", "team")
        assert "¥1.90" in in_group and not any(w in in_group for w in ("unknown", "wner", "All c"))
        alone = await ask(f"/usage {words}", "member")
        assert not any(word in alone for word in ("$", "¥", "Plum"))


async def test_every_kind_of_call_is_recorded_for_whoever_caused_it(new_bot, provider):
    async with Site() as site, Transcriptions() as speech:
        ImageService(site, provider.key)
        account = {"api_keys": [provider.key], "base_url": provider.url}
        new_bot.write(
            "model.json",
            {
                "main": {"anthropic:claude-sonnet-5-5": account},
                "embedding": {"openai:text-embedding-3-small": account},
                "image": {"openai:gpt-image-2.6-flare": account | {"base_url": f"{site.url}/v1"}},
                **speech.role(),
            },
        )
        nodes = {
            "agent": ("agent_loop", {"messages": "Count the plums."}),
            "draw": ("image_generator", {"prompt": "plums"}),
        }
        new_bot.write("graphs/art.json", workflows.graph(nodes, "agent.summary > draw.trigger"))
        new_bot.write("graphs/draw.json", workflows.graph({"draw": nodes["draw"]}))
        new_bot.configure(open_to_members={"graphs": ["art", "draw"]})
        bot = await new_bot.start()
        await bot.chat.ask("", "member", blocks=[block(silence())])
        heard, turn = [each for each in await calls(bot) if each["kind"] != "embedding"]
        assert (heard["person"], heard["cost"]) == ("chat:member", 0.00225)  # Half a minute.
        written = turn["prompt"] // 2  # By the stand-in, at $2.50 for plain input's $2.
        cost = turn["prompt"] * 2 + written * 0.5 + turn["output"] * 10
        assert turn["cost"] == pytest.approx(cost / 1e6) and turn["session"] == heard["session"]

        (workspace,) = bot.home.root.glob("workspaces/*member*")
        (workspace / "a.png").write_bytes(picture())
        look = {"action": "vision", "name": "/agent_vm/a.png"}
        provider.script(Say(calls=[("Task", look)]), "A plum.", Say(), Cut(), "It is a plum.")
        assert "It is a plum." in await bot.chat.ask("What is it?", "member")
        (workspace / "a.pdf").write_bytes(picture(kind="pdf"))
        read = {"action": "read", "path": "/agent_vm/a.pdf"}
        provider.script(Say(calls=[("FileSystem", read)]), "PLUMS", "A scan of plums.")
        assert "A scan of plums." in await bot.chat.ask("And this?", "member")
        await bot.chat.ask("/compact", "member")
        await bot.parts.memory.catch_up()
        await bot.chat.ask("/memory plum", "member")
        run = await workflows.start(bot, "art", "bob", "team")
        await workflows.milestone(bot.chat, run, ": done")

        of_run = await calls(bot, f"run={run}")
        assert [each["kind"] for each in of_run][-2:] == ["chat", "image"]
        assert {(each["chat"], each["person"]) for each in of_run} == {("chat:team", "chat:bob")}
        assert of_run[-1]["cost"] == (32 * 5 + 240 * 30) / 1e6
        recorded = await calls(bot)
        assert len(recorded) == len(provider.requests) + 2 and all(c["cost"] for c in recorded)
        assert "chat:member" in {c["person"] for c in recorded if c["kind"] == "embedding"}

        bot.configure(budget="$0.001")
        assert "used its $0.001" in await bot.chat.ask("", "member", blocks=[block(silence())])
        await workflows.start(bot, "draw", "member")
        await bot.chat.until(lambda: sum("its $0.001" in each for each in bot.chat.texts()) > 1)
        assert [c for c in await calls(bot) if c["kind"] in ("image", "transcription")] == [
            heard,
            of_run[-1],
        ]


async def test_a_stopped_reply_is_paid_for_and_hidden_thinking_is_output(new_bot, provider):
    new_bot.activate("chat", capabilities=CAPABLE | {"stream": True})
    priced(bot := await new_bot.start())
    provider.script(reply(100, 0, 5, total_tokens=150), Stall())
    await bot.chat.ask("one")
    receipt = await bot.chat.say("two")
    await provider.wait_for(2)
    await bot.chat.until(lambda: "This answer" in json.dumps(bot.chat.lines))
    await bot.chat.ask("/stop")
    await bot.chat.answers_to(receipt)
    thinking, stopped = await calls(bot)
    assert thinking["output"] == 50
    assert stopped["cost"] > 0 and stopped["prompt"] > stopped["cached"] > stopped["prompt"] / 2


async def test_a_budget_in_money_is_shared_and_admins_are_told_once(team, set_day):
    bot, ask = team, team.chat.ask
    at_a_dollar_a_call(bot)
    bot.write("chats.json", {"chat:team": {"budget": "5 USD a month"}, "owner": {"budget": "$1"}})
    await bot.parts.chat_config.file.current()
    set_day("2026-12-01")
    for who in ("member", "phone", "member", "owner", "owner"):
        assert await ask("hi", who, "team", chat_name="Plums") == "echo"
    assert "your $2.50 of this group's budget for this month" in await ask("hi", "phone", "team")
    assert await alerts(bot) == []
    set_day("2026-12-20")
    await ask("hi", "bob", "team")
    await bot.restart()
    assert "Budget for this month: $4 of $5 used" in await ask("/usage", "bob", "team")
    await ask("hi", "owner", "team")
    await ask("hi", "bob", "team")
    await bot.restart()
    assert "This chat has used its $5 for this month" in await ask("hi", "cy", "team")
    assert await ask("hi", "owner", "team") == "echo"
    low, spent = await alerts(bot)
    assert "Plums" in low and "80% of its budget for this month: $4 of $5" in low
    assert "has spent its budget" in spent and "`/chat chat:team budget`" in spent

    for _ in range(2):
        assert await ask("hi") == "echo"
    assert "Your own chat has spent" in (await alerts(bot))[2]
    assert await alerts(bot, "dm-ada") == [low, spent]
    assert await alerts(bot, "team") == await alerts(bot, "dm-member") == []
    set_day("2027-01-01")
    assert await ask("hi", "member", "team") == "echo"


async def test_money_that_cannot_be_counted_falls_back_to_tokens_and_says_so(team):
    bot, ask = team, team.chat.ask
    bot.provider.default = reply(899)
    bot.configure(budget="¥5", limits={"chat_tokens_per_day": 3000})
    for price in (None, None, PRICE, PRICE):
        priced(bot, price)
        assert await ask("hi", "member") == "echo"
        await bot.restart()
    assert "used its 3,000 tokens for today" in await ask("hi", "member")
    assert "no price in CNY today: 3,600 tokens of 3,000" in await ask("/usage", "member")
    assert await ask("hi", "bob", "team") == "echo"
    unknown, other, low, spent = await alerts(bot, "dm-ada")
    assert "whose price is unknown" in unknown and "priced in USD" in other
    assert "80%" in low and "has spent" in spent


async def test_a_chat_s_feeds_get_a_share_of_its_budget_and_count_as_its_own(team):
    bot, chat = team, DirectChat("chat:member")
    person = Claimant(Role.MEMBER, chat.space, "chat:member")
    feeds = Claimant(Role.EVENT, FeedReading(chat).space)
    refusal = bot.parts.budgets.refusal
    await bot.chat.ask("/bind", "member")
    await bot.chat.ask("/chat Member budget $2")
    for payer, is_chat_spent in ((feeds, False), (person, True)):
        assert refusal(payer) is None
        with working_for(payer):
            bot.parts.ledger.charge(Charge("openai:m", Usage(1), Cost(1, "USD")))
        assert refusal(feeds) and bool(refusal(person)) == is_chat_spent
    await bot.chat.gets("has spent its budget", "dm-ada")
    for by in ("chat", "person"):
        assert await report(bot, by, "name", "cost") == {"chat:member": ("Member", 2)}


async def test_openrouter_s_own_charge_counts_but_no_other_host_s(bot, provider, monkeypatch):
    provider.default = reply(1000, cost=0.25)
    await bot.chat.ask("one")
    monkeypatch.setattr(route, "provider_of", lambda base, model: "openrouter")
    for price in (PRICE, None):
        priced(bot, price)
        await bot.chat.ask("two")
    provider.default = reply(1000, cost=0.01, is_byok=True)
    await bot.chat.ask("three")
    assert [each["cost"] for each in await calls(bot)] == [None, 0.002008, 0.25, None]


async def test_a_price_and_a_budget_are_set_from_the_chat(bot):
    ask = bot.chat.ask
    assert "needs" in await ask('/config model.price {"output": 8}')
    await ask("/config model.price ｛“input”：2，“output”：8，“currency”：“元”｝")
    assert "¥2 in and ¥8 out" in await ask("/model")
    assert '"input": 2' in await ask("/config model.price")
    await ask("/model replace stand-in another")
    assert "price" not in bot.read("model.json")["main"]["openai:another"]
    assert "¥100/month" in await ask("/config budget a lot")
    await ask("/config budget 每月100元")
    assert "¥0 of ¥100" in await ask("/usage", "member")


async def test_what_the_release_counted_stays_whole_with_an_unknown_price(new_bot, tmp_path):
    (tmp_path / "released").mkdir()
    for file in MIGRATIONS.glob("00*.sql"):
        shutil.copy(file, tmp_path / "released")
    migrate(new_bot.home.database, tmp_path / "released").close()
    for space, session in (("chat:team", "a"), ("chat:team", "b"), ("chat:member:direct", "c")):
        new_bot.rows("INSERT INTO usage VALUES (?, '2026-12-01', ?, 2, 90, 50, 10)", space, session)
    bot = await new_bot.start()
    assert await report(bot, "model", "tokens", "cost", "calls") == {"unknown": (300, None, 6)}
    assert await report(bot, "person", "tokens") == {"unknown": (200,), "chat:member": (100,)}
    assert "calls: 4; cost unknown" in await bot.chat.ask("/usage month", "member", "team")
    assert (await bot.parts.ledger.of_session("b")).tokens == 100
