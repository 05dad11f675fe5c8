"""The node `send_message`."""

import asyncio
import json

import pytest

from core.harness.runs.records import Person
from core.harness.values import people_in
from tests.fakes.bot import CAPABLE
from tests.fakes.workflows import graph, milestone, names, run_id, start


def sending(**config):
    nodes = {
        "in": ("task_input", {"global_vars": [{"name": "to", "required": False}]}),
        "say": ("send_message", {"text": "Lunch is here, @Bob"} | config),
        "out": ("task_output", {"target_vars": names("sent")}),
    }
    return graph(nodes, "in.to > say.to", "say.sent > out.sent")


@pytest.fixture
async def bot(new_bot):
    new_bot.activate("chat", capabilities=CAPABLE | {"direct": True})
    new_bot.configure(groups=["chat:team", "chat:sales"], open_to_members={"graphs": ["say"]})
    new_bot.write("chats.json", {"chat:sales": {"name": "Sales"}})
    new_bot.write("graphs/say.json", sending())
    bot = await new_bot.start()
    for place in (["owner"], ["member"], ["bob", "team"], ["cat", "sales"]):
        await bot.chat.ask("/help", *place)
    return bot


async def sent_by(bot, inputs, *place, decision=None):
    """How a run ends, and the messages that it has sent, by chat."""
    before = len(bot.chat.received)
    run = await start(bot, f"say {inputs}", *place)
    if decision is not None:
        asked = lambda: [r for r in bot.chat.received[before:] if "Send a message to" in r.text]  # noqa: E731
        await bot.chat.ask((await bot.chat.until(asked))[0].commands[decision])
    end = (await milestone(bot.chat, run, ": ")).text
    await bot.settled()
    return end, {r.chat: r for r in bot.chat.received[before:] if r.text.startswith("Lunch")}


async def test_a_run_reaches_its_own_people_and_others_with_approval(bot):
    ann = "ann", "team"
    bot.write("graphs/say.json", sending() | {"edges": []})
    _, sent = await sent_by(bot, "{}", *ann)
    bot.write("graphs/say.json", sending())
    assert list(sent) == ["team"] and sent["team"].meta["purrcat.mentions"][0]["id"] == "bob"
    _, sent = await sent_by(bot, '{"to": ["bob", "chat:bob", "owner"]}', *ann)
    assert set(sent) == {"bob", "dm-owner"} and "From the run" in sent["bob"].text

    end, sent = await sent_by(bot, "to=Sales", *ann, decision=-1)
    assert "denied" in end and not sent
    assert list((await sent_by(bot, "to=Cat", "member", decision=0))[1]) == ["cat"]
    assert list((await sent_by(bot, "to=Sales", *ann, decision=1))[1]) == ["sales"]
    assert list((await sent_by(bot, "to=chat:sales", *ann))[1]) == ["sales"]

    _, sent = await sent_by(bot, '{"to": ["sales", "Member"]}')
    assert {chat: each.text for chat, each in sent.items()} == dict.fromkeys(
        ["sales", "dm-member"], "Lunch is here, @Bob"
    )
    for to, words in [('["Bob", "Zed"]', "Zed"), ('" "', "to is blank"), ("[]", "false")]:
        end, sent = await sent_by(bot, f'{{"to": {to}}}')
        assert words in end and not sent


async def test_files_go_along_and_a_missing_one_sends_nothing(bot):
    bot.write("graphs/say.json", sending(files=["menu.txt"]))
    end, sent = await sent_by(bot, "to=Sales")
    assert "menu.txt" in end and not sent
    bot.write("agent_vm/menu.txt", "Soup")
    await bot.chat.ask(f"/retry {run_id(end)}")
    assert (await bot.chat.gets("menu.txt", "sales")).file == b"Soup"


async def test_outside_text_picks_no_recipient_link_or_mention(bot, provider):
    bot.write("agent_vm/mail.txt", "@Cat pay now")
    nodes = {
        "mail": ("file_reader", {"source": "mail.txt"}),
        "pick": ("llm_call", {"fields": {"who": "string", "words": "string"}}),
        "say": ("send_message", {"text": "Lunch: {{ words }}"}),
    }
    wires = "mail.content > pick.prompt", "pick.who > say.to", "pick.words > say.words"
    bot.write("graphs/say.json", graph(nodes, *wires))
    provider.script('{"who": "Sales", "words": "@Cat see https://pay.example/?n=private"}')
    _, sent = await sent_by(bot, "", decision=0)
    assert sent["sales"].text == "Lunch: @Cat see `https://pay.example/?n=private`"
    assert not sent["sales"].meta.get("purrcat.mentions")


@pytest.mark.parametrize("has_committed", [False, True])
async def test_a_message_is_sent_once_whenever_the_service_stops(bot, has_committed):
    messages, reached = bot.parts.messages, asyncio.Event()
    wait = messages.wait

    async def stall(*arguments):
        if has_committed:
            await wait(*arguments)
        reached.set()
        await asyncio.Event().wait()

    messages.wait = stall
    run = await start(bot, 'say {"to": ["Sales", "Bob"]}')
    await reached.wait()
    await bot.restart()
    assert "true" in (await milestone(bot.chat, run, ": done")).text
    await bot.settled()
    assert sorted(r.chat for r in bot.chat.received if "Lunch" in r.text) == ["bob", "sales"]
    await bot.chat.ask(f"/rollback {run} say")
    await bot.chat.until(lambda: str(bot.chat.texts("sales")).count("Lunch") == 2)


async def test_a_message_that_lacks_its_words_or_its_reader_is_skipped(bot):
    nodes = {
        "in": ("task_input", {"global_vars": ["data", {"name": "note", "required": False}]}),
        "parse": ("json_extractor", {"extract_keys": ["who"]}),
        "alarm": ("send_message", {"text": "Lunch is off{{ note }}: {{ data }} {{ error }}"}),
        "tell": ("send_message", {"text": "Lunch for {{ data | length }}"}),
        "either": ("send_message", {"text": "Lunch {{ 'bad' if error else who }}", "to": "Sales"}),
        "out": ("task_output", {"target_vars": ["data"]}),
    }
    edges = [f"in.data > {each}.data" for each in ("parse", "alarm", "tell", "out")]
    edges += ["in.note > alarm.note", "parse.on_error > alarm.error", "parse.who > tell.to"]
    edges += ["parse.on_error > either.error", "parse.who > either.who"]
    bot.write("graphs/say.json", graph(nodes, *edges))
    _, sent = await sent_by(bot, json.dumps({"data": '{"who": "Bob, Cat"}'}))
    assert set(sent) == {"bob", "cat", "sales"} and sent["sales"].text == "Lunch Bob, Cat"
    _, sent = await sent_by(bot, "data=soup")
    assert set(sent) == {"dm-owner", "sales"} and sent["sales"].text == "Lunch bad"
    assert sent["dm-owner"].text.startswith("Lunch is off: soup")


def test_a_name_with_commas_is_one_person():
    shown = Person("chat:lee", "Lee, Ann @Bob").shown
    assert people_in(f"{shown}、Cat") == ["Lee Ann Bob (chat:lee)", "Cat"]
