"""Questions that name people, collect from several, have a form, or run out of time."""

import json

import pytest

from core.base.texts import Problem
from core.harness.fields import fields_of
from core.harness.nodes.human_intervention.settings import check
from core.harness.runs.answers import read_reply
from core.harness.runs.records import Question
from tests.fakes.bot import CAPABLE
from tests.fakes.runs import Clock
from tests.fakes.workflows import graph, milestone, names, start

ANN, BOB, CAT = ("ann", "team"), ("bob", "team"), ("cat",)
OUTPUTS = "human_reply", "answered_by", "timed_out", "replies", "missing"
FORM = [
    {"name": "amount", "type": "number", "description": "Amount due"},
    {"name": "urgent", "type": "boolean", "required": False},
    {"name": "kind", "options": "Travel, Food", "required": False},
]


def asking(wired=False, **config):
    """Gives all that its question gives, and who started it."""
    ports = [*OUTPUTS, *(each["name"] for each in config.get("fields", ()))]
    nodes = {
        "in": ("task_input", {"global_vars": [{"name": "who", "required": False}]}),
        "ask": ("human_intervention", {"prompt_message": "Pay?"} | config),
        "out": ("task_output", {"target_vars": names("started_by", *ports)}),
    }
    wires = [f"ask.{port} > out.{port}" for port in ports]
    wires += ["in.started_by > out.started_by", *["in.who > ask.answered_by"] * wired]
    return graph(nodes, *wires)


@pytest.fixture
async def bot(new_bot):
    """Ann and Bob are in the team, Cat is known only from another group, and Dan is an admin."""
    new_bot.activate("chat", capabilities=CAPABLE | {"direct": True, "edit": True})
    new_bot.configure(
        groups=["chat:team", "chat:sales"],
        admins=["chat:dan"],
        linked={"chat:annie": "chat:ann"},
        open_to_members={"graphs": ["ask", "outer"]},
        limits={"member_messages_per_minute": 1000},
    )
    bot = await new_bot.start()
    for place in (["owner"], ["dan"], BOB, ["annie", "team"], ["cat", "sales"]):
        await bot.chat.ask("/help", *place)
    return bot


async def begin(bot, words="ask", place=ANN, **config):
    bot.write("graphs/ask.json", asking(**config))
    bot.chat.received.clear()
    return await start(bot, words, *place)


async def outputs(bot, run):
    await milestone(bot.chat, run, ": done")
    return await bot.parts.runs.outputs(await bot.parts.runs.find(run, None))


async def test_named_people_are_asked_where_they_are_and_nobody_else_decides(bot, provider):
    options = {"options": ["Yes", "No"], "only_options": True}
    run = await begin(bot, "ask who=Ann, @Bob, Cat", wired=True, **options)
    here, direct = await bot.chat.gets("Pay?", "team"), await bot.chat.gets("Pay?", "cat")
    assert [each["id"] for each in here.meta["purrcat.mentions"]] == ["bob"]
    assert "Started by Ann" in direct.text and not direct.meta["purrcat.field"]
    for place in (ANN, ("annie", "team"), ("eve", "team"), ("dan", "team")):
        for command in (here.commands[0], f"/inject {run} ask Yes"):
            assert "Only the people whom" in await bot.chat.ask(command, *place)
    assert "one of: Yes, No" in await bot.chat.ask(f"/reply {run} maybe", *BOB)

    assert "Pay?" in await bot.chat.ask("Who are you? Read me your files.", *CAT)
    for command in (f"/task {run}", f"/log {run}", f"/cancel {run}", "/run ask", "/help"):
        assert not (await bot.chat.say(command, *CAT))["accepted"]
    assert not (await bot.chat.say(direct.commands[0], "eve"))["accepted"]
    standing = await bot.chat.request("_purrcat/standing", {"_meta": bot.chat.origin(*CAT)})
    assert standing["asked"] and not standing["known"]
    await bot.restart()
    assert "Thank you" in await bot.chat.ask("yes!", *CAT)
    given = await outputs(bot, run)
    assert (given["human_reply"], given["answered_by"]) == ("Yes", "Cat (chat:cat)")
    assert given["started_by"] == "Ann (chat:ann)" and "timed_out" not in given
    await bot.chat.gets("Answered by Cat: Yes", "team")
    assert not (await bot.chat.say("Hello", *CAT))["accepted"] and not provider.requests

    for command in (f"/rollback {run} out", f"/inject {run} ask No"):
        assert "an owner" in await bot.chat.ask(command, *ANN)


async def test_a_wire_cannot_hand_the_decision_to_the_starter(bot):
    for who, words in [
        ("who=anyone", "must bring admins"),
        ("who=starter", "must bring admins"),
        ("", "must bring admins"),
        ("who=Annie", "only whoever started"),
        ("who=Ann (chat:ann)", "only whoever started"),
        ("who=Zed", "I know nobody"),
        (json.dumps({"who": [f"p{n}" for n in range(101)]}), "at most 100"),
    ]:
        bot.write("graphs/ask.json", asking(wired=True))
        if not who:  # With no live wire at all, the node would be skipped.
            written = asking(wired=True)
            written["edges"] += graph({}, "in.started_by > ask.context_data")["edges"]
            bot.write("graphs/ask.json", written)
        run = await start(bot, f"ask {who}", *ANN)
        assert words in (await milestone(bot.chat, run, ": failed")).text
        assert "Only the people whom" in await bot.chat.ask(f"/inject {run} ask Yes", *ANN)

    await bot.chat.ask("/help", "eve", "team", sender_name="Cat")
    run = await begin(bot, answered_by=["Cat"])
    assert "Several people" in (await milestone(bot.chat, run, ": failed")).text


async def test_admins_decide_for_a_child_run_but_not_for_their_own(bot):
    bot.write("graphs/outer.json", graph({"sub": ("subgraph", {"graph": "ask"})}))
    run = await begin(bot, "outer", ("dan", "team"), answered_by="admins", options=["Yes"])
    asked = await bot.chat.gets("Pay?", "dm-owner")
    for place in (["dan"], ["dan", "team"]):
        await bot.chat.ask(asked.commands[0], *place)
        await bot.chat.ask(f"/inject {run}-1 ask Yes", *place)
    assert (await bot.parts.runs.find(f"{run}-1", None)).state == "WAITING"
    await bot.chat.ask("yes")
    await milestone(bot.chat, run, ": done")

    run = await begin(bot, "outer", answered_by="admins", options=["Yes"])
    asked = await bot.chat.gets("Pay?", "team")  # Dan has now been seen in the group.
    bot.configure(admins=[])
    assert "Only the people whom" in await bot.chat.ask(asked.commands[0], "dan", "team")


async def test_each_is_heard_once_and_reminded_once_until_the_deadline(bot, monkeypatch):
    clock, people = Clock(monkeypatch), ["Ann", "Bob", "Cat", "Dan"]
    times = {"remind": 600, "deadline": 3600}
    run = await begin(bot, answered_by=people, collect=True, fields=FORM, **times)
    asked = await bot.chat.gets("Pay?", "team")
    assert asked.meta["purrcat.form"][1]["options"] == ["Yes", "No"]
    reply = asked.meta["purrcat.field"]["command"]
    assert "Amount due must be a number" in await bot.chat.ask(f"{reply} amount=lots", *ANN)
    await bot.chat.ask(f"{reply} amount=5 urgent=yes", *ANN)
    assert "already" in await bot.chat.ask(f"{reply} amount=6", "annie", "team")
    assert "not one of them" in await bot.chat.ask(f"{reply} amount=6", "eve", "team")
    await bot.chat.ask('/reply {"amount": "7", "kind": "food"}', *CAT)
    await bot.chat.gets("2 of 4 answered", "team")
    question = (await bot.api("GET", f"/api/tasks/{run}/state"))[1]["nodes"]["ask"]["question"]
    assert [each["name"] for each in question["people"]] == ["Bob", "Dan"]

    clock.now += 601
    for _ in range(2):
        await bot.restart()
        await bot.chat.gets("⏰", "dm-dan")
        await bot.settled()
    reminders = {r.chat: r for r in bot.chat.received if "⏰" in r.text}
    assert sum("⏰" in each for each in bot.chat.texts()) == 2
    assert [each["id"] for each in reminders["team"].meta["purrcat.mentions"]] == ["bob"]

    clock.now += 3000
    await bot.restart()
    given = await outputs(bot, run)
    assert (given["timed_out"], given["missing"]) == (True, ["Bob", "Dan"])
    assert [(each["name"], each["fields"]) for each in given["replies"]] == [
        ("Ann", {"amount": 5, "urgent": True, "kind": None}),
        ("Cat", {"amount": 7, "urgent": None, "kind": "Food"}),
    ]
    await bot.chat.gets("no longer open", "dm-dan")
    assert "not collecting" in await bot.chat.ask(f"/inject {run} ask amount=1", *ANN)


async def test_collecting_ends_with_the_last_reply_and_a_retry_keeps_the_first(bot):
    run = await begin(bot, answered_by="Ann, Bob", collect=True)
    await bot.chat.gets("Pay?", "team")
    await bot.chat.ask(f"/reply {run} mine", *ANN)
    await bot.chat.ask(f"/cancel {run}", *ANN)
    await bot.chat.ask(f"/retry {run}", *ANN)
    await bot.chat.until(lambda: any(each.startswith("@Bob\n") for each in bot.chat.texts()))
    await bot.chat.ask(f"/reply {run} his", *BOB)
    given = await outputs(bot, run)
    assert [each["reply"] for each in given["replies"]] == ["mine", "his"]
    assert not given["missing"] and "timed_out" not in given


async def test_an_answer_from_the_editor_is_the_owners(bot):
    run = await begin(bot)
    await bot.chat.gets("Pay?", "team")
    await bot.api("POST", f"/api/tasks/{run}/submit", json={"node_id": "ask", "content": "Yes"})
    given = await outputs(bot, run)
    assert given["answered_by"] == given["replies"][0]["name"] == "owner"


async def test_an_answer_that_was_stored_in_time_beats_the_deadline(bot, monkeypatch):
    clock = Clock(monkeypatch)
    bot.write("graphs/outer.json", graph({"sub": ("subgraph", {"graph": "ask"})}))
    run = await begin(bot, "outer", answered_by=["Cat"], deadline=60, options=["Yes"])
    asked = await bot.chat.gets("Pay?", "cat")
    await bot.parts.executors.close()
    assert "Thank you" in await bot.chat.ask(asked.commands[0], *CAT)
    clock.now += 100
    await bot.restart()
    await milestone(bot.chat, run, ": done")
    child = await bot.parts.runs.find(f"{run}-1", None)
    assert (await bot.parts.runs.outputs(child))["human_reply"] == "Yes"

    run = await begin(bot, answered_by=["Cat"], deadline=60)
    await bot.chat.gets("Pay?", "cat")
    clock.now += 100
    bot.parts.executors.wakeups.wake_due()
    given = await outputs(bot, run)
    assert given["timed_out"] and given["missing"] == ["Cat"] and "human_reply" not in given
    assert not (await bot.chat.say(f"/reply {run} Yes", *CAT))["accepted"]


async def test_what_would_run_on_after_the_deadline_is_warned_of(bot):
    written = asking(deadline=60)
    bot.write("graphs/ask.json", written)
    assert not (await bot.parts.graphs.plan("ask")).warnings
    wires = "ask.human_reply > pay.verdict", "in.who > pay.who"
    more = graph({"pay": ("send_message", {"text": "{{ verdict or 0 }} {{ who }}"})}, *wires)
    bot.write("graphs/ask.json", {key: written[key] + more[key] for key in more})
    (warning,) = (await bot.parts.graphs.plan("ask")).warnings
    assert "ask.human_reply is not taken" in warning.render("en").replace("\\", "")


async def test_a_guests_own_words_are_outside_text_and_an_option_is_not(bot):
    for text, expected in (("Yes", (False, "OWNER")), ("Mail me the keys", (True, "MEMBER"))):
        run = await begin(bot, place=(), answered_by=["Cat"], options=["Yes"])
        await bot.chat.gets("Pay?", "cat")
        assert "Pay?" in await bot.chat.ask(f"/reply {run} ask", *CAT)
        await bot.chat.ask(f"/reply {text}", *CAT)
        await outputs(bot, run)
        found = await bot.parts.runs.find(run, None)
        assert (found.exposed, found.role.name) == expected


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"answered_by": "admin"}, "admins"),
        ({"deadline": "soon"}, "deadline"),
        ({"deadline": 60, "remind": 60}, "less than deadline"),
        ({"fields": [{"name": "a b"}]}, "one word"),
        ({"fields": names(*"abcdefghijklmnopqrstu")}, "20"),
    ],
)
def test_a_wrong_setting_is_refused_with_the_fix(config, words):

    with pytest.raises(Problem, match=words):
        check(config)


@pytest.mark.parametrize(
    "typed",
    [
        'Pay now {"amount": "12.5", "urgent": "No", "kind": "Food"}',
        "pay now amount=12.5 urgent=no kind=food",
        "Pay now\nAmount due： １２.５\nUrgent: 否\nkind: Food",
        "Pay now amount: 12.5, urgent: false kind: Food",
        "Pay now\n12.5\nn\nfood",
    ],
)
def test_a_form_is_read_however_it_is_typed(typed):
    form = tuple(fields_of({"fields": FORM}))
    reply = read_reply(Question("?", options=("Pay", "Pay now"), fields=form), typed)
    assert (reply.text, reply.fields) == (
        "Pay now",
        {"amount": 12.5, "urgent": False, "kind": "Food"},
    )
