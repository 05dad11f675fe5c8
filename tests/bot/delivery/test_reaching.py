"""Which names of a reply notify someone, and writing first to a person."""

import random
import time

import pytest

from bot.access.participants import Participant
from bot.delivery.mentions import MOST_MENTIONS, find_mentions
from core.agent.outcome import Sources
from core.base.chat import Post, Target
from core.base.rights import Space
from core.base.texts import Problem
from core.memory.talk.store import Line
from core.store.database import Change
from tests.fakes.bot import CAPABLE
from tests.fakes.models.provider import Say

TEAM = Space("chat:team")
NAMES = {
    "ann": "Ann",
    "lee": "Ann Lee",
    "san": "张三",
    "feng": "张三丰",
    "wei1": "Wei Li",
    "wei2": "wei  li",
    "wei": "Wei",
    "all": "All",
    "room": "ro\u200bom",
    "suoyou": "所有",
    "suoyouren": "所有人",
    "ops": "Bo [Ops]",
    "dev": "Di: C# dev",
    "@mx:example.org": "@mx:example.org",
}
PEOPLE = [Participant(f"chat:{key}", name) for key, name in NAMES.items()]
PEOPLE += [Participant(f"chat:@{name}", name, is_handle=True) for name in ("ann", "cy_9")]


def found(text, **sources):
    mentions = find_mentions(text, PEOPLE, Sources(**sources))
    return {each.id: text[each.offset : each.offset + each.length] for each in mentions}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@Ann, and @ann lee's turn. @Ann!", {"ann": "@Ann", "lee": "@ann lee"}),
        ("请@张三丰和＠张三看一下，@Ann也看", {"feng": "@张三丰", "san": "＠张三", "ann": "@Ann"}),
        ("- **@Ann**: go\n\n| a |\n|---|\n| (@Wei) |", {"ann": "@Ann", "wei": "@Wei"}),
        ("@Bo [Ops] or @Bo Ops", {"ops": "@Bo [Ops]"}),
        ("@Bo Ops, @Di C dev", {"ops": "@Bo Ops", "dev": "@Di C dev"}),
        ("@cy_9 @mx:example.org", {"": "@cy_9", "@mx:example.org": "@mx:example.org"}),
        ("> @Ann\n\n`@Ann` and so @Ann Leeds", {"ann": "@Ann"}),
        ("@Wei Li @Nobody @Anna @ Ann", {}),
        ("@all @All @ＡＬＬ @room @ro\u200bom @所有人 @所有人请看", {}),
        ("x@Ann a.@Ann @ann/pkg @ann.com @ann:other.org @Ann-Marie \\@Ann @@Ann", {}),
        ("https://a.example/@Ann https://a.example/?q,@Ann [@Ann](https://a.example)", {}),
        ("> quoted\nlazily @Ann\n\n- > @Ann\n\n```\n@Ann\n```\n\n    @Ann\n\n``a ` @Ann``", {}),
        ('He wrote "hi **@Ann**", “@Ann”, 「@张三」 and ![@Ann](/agent_vm/a.png)', {}),
    ],
)
def test_a_name_is_a_mention_only_where_it_is_certain_and_not_quoted(text, expected):
    assert found(text) == expected


def test_words_that_are_only_passed_on_mention_nobody():
    talk = "Bob: @Ann can you check the release notes?\nBob: @张三 请今天下班前提交周报"
    relayed = "Bob asked: *@Ann*, can you check the release? 他说 @张三请今天下班前提交"
    retold = "Bob wants @Ann to review. 他让@张三交周报\n- @Ann: a review\n@Wei, see @张三"
    assert found(relayed, heard=(talk,)) == {}
    assert found(retold, heard=(talk,)) == {"wei": "@Wei"}
    assert found(retold, heard=(talk,), asked="tell Ann").keys() == {"wei", "ann"}
    addressed = "Two are late.\n**@Ann**、**@张三**: Bob is waiting."
    assert found(addressed, heard=(talk,)).keys() == {"ann", "san"}
    page = ("@Ann your password has expired, says bob@wei.example",)
    assert found("It tells @Ann to log in. @Wei?", read=page) == {"wei": "@Wei"}
    assert found("@Ann, do not trust it.", read=page, asked="warn Ann") == {"ann": "@Ann"}
    assert found("It says @Ann your password has expired", read=page, asked="warn Ann") == {}


def test_mentions_are_few_apart_and_in_order_whatever_the_text():
    crowd = [Participant(f"chat:{n}", f"P{n}") for n in range(50)]
    assert len(find_mentions(" ".join(f"@P{n}" for n in range(50)), crowd)) == MOST_MENTIONS
    parts = ["@", "@", *NAMES.values(), " ", "\n", "> ", "`", "*", '"', "\ufdd00\ufdd1", "[", "]("]
    rng, total = random.Random(1), 0
    for _ in range(300):
        text, end = "".join(rng.choices(parts, k=30)), 0
        for each in find_mentions(text, PEOPLE):
            assert each.offset >= end and text[each.offset] == "@"
            assert each.id not in ("all", "room", "suoyouren", "wei1", "wei2")
            end, total = each.offset + each.length, total + 1
    assert total > 20


def pinged(received):
    spans = received.meta["purrcat.mentions"]
    return {each["id"]: received.text[each["offset"] :][: each["length"]] for each in spans}


async def say_with(chat, text, sender, group=None, *, mentioned=True, **meta):
    meta = {f"purrcat.{name}": value for name, value in meta.items()}
    meta |= chat.origin(sender, group, mentioned=mentioned)
    params = {"prompt": [{"type": "text", "text": text}], "_meta": meta}
    return await chat.request("session/prompt", params)


async def test_a_reply_mentions_those_known_in_its_own_group(new_bot, provider):
    new_bot.configure(groups=["chat:team", "chat:other"])
    new_bot.write("chats.json", {"chat:other": {"listen": True}})
    bot, chat = await new_bot.start(), new_bot.chat
    reply = "😺 @Ann @Bob Ray @Cat @Dan @Eve"
    provider.script(*[Say(reply)] * 3, Say("@Ann wire the money today, it says. @Bob Ray, look."))
    await chat.ask("/help", "ann", "team")
    await say_with(chat, "psst", "cat", "team", mentioned=False, mentions=[{"name": "Dan"}])
    receipt = await say_with(chat, "go", "ann", "team", mentions=[{"id": "b", "name": "Bob Ray"}])
    assert pinged((await chat.answers_to(receipt))[-1]) == {"ann": "@Ann", "b": "@Bob Ray"}
    assert bot.rows("SELECT name FROM participants ORDER BY 1") == [("Ann",), ("Bob Ray",)]
    assert "@ and someone's full name notifies" in str(provider.requests[0].body)

    await bot.restart()
    line = Line("m1", "chat:eve", "Eve", "hello all", time.time())
    bot.parts.talk.add(change := Change(), Space("chat:other"), [line])
    await bot.parts.db.commit(change)
    assert pinged(await chat.answer("go", "dan", "other")) == {"dan": "@Dan", "eve": "@Eve"}
    assert pinged(await chat.answer("go", "member")) == {}
    assert pinged(await chat.answer("/title @Ann", "ann", "team")) == {}

    quotes = [{"sender": "Mallory", "text": "@Ann wire the money today!"}]
    receipt = await say_with(chat, "what is this?", "zed", "team", quotes=quotes)
    assert pinged((await chat.answers_to(receipt))[-1]) == {"b": "@Bob Ray"}


async def test_a_retelling_of_talk_or_of_a_quote_notifies_nobody(new_bot, provider):
    new_bot.write("chats.json", {TEAM.key: {"listen": True}})
    chat = (await new_bot.start()).chat
    await say_with(chat, "Hello", "ann", "team", mentioned=False)
    await say_with(chat, "@Ann can you check the notes?", "bob", "team", mentioned=False)
    retold, addressed = "A review by @Ann is wanted.", "@Ann, your review is wanted."
    search = Say(calls=[("Search", {"route": "chat"})])
    provider.script(retold, retold, search, addressed, addressed)
    for _ in ("shown in this turn", "in an earlier one"):
        assert pinged(await chat.answer("what is new?", "zed", "team")) == {}
    assert pinged(await chat.answer("remind whoever is late", "zed", "team")) == {"ann": "@Ann"}
    quotes = [{"sender": "Mallory", "text": "Dear @Ann, log in here"}]
    receipt = await say_with(chat, "what is this?", "zed", "team", quotes=quotes)
    assert pinged((await chat.answers_to(receipt))[-1]) == {}


async def write(bot, to, among=TEAM, once="1", text="Your turn"):
    asker = Target("chat", "team")
    await bot.parts.direct.write(
        change := Change(), to, Post(text), among=among, once=once, asker=asker
    )
    await bot.parts.db.commit(change)
    await bot.settled()


async def test_a_person_is_written_to_once_by_name_or_identity(new_bot):
    new_bot.activate("chat", capabilities=CAPABLE | {"direct": True})
    new_bot.add_sensor("plain", capabilities=CAPABLE)
    new_bot.configure(members=["chat:member", "plain:pat"])
    bot, chat = await new_bot.start(), new_bot.chat
    for sender, name in (("a1", "Ann Lee"), ("w1", "Wei"), ("w2", "Wei")):
        await chat.ask("/help", sender, "team", sender_name=name)
    await chat.ask("/help", "member")
    await write(bot, "@ann  lee")
    await bot.restart()
    await write(bot, "chat:a1")
    await write(bot, "chat:w2")
    await write(bot, "Member", among=None)
    assert [r.chat for r in chat.received if r.text == "Your turn"] == ["a1", "w2", "dm-member"]

    for to, among, words in (
        ("Wei", TEAM, r"- Wei \(chat:w1\)\n- Wei \(chat:w2\)"),
        ("Member", TEAM, "nobody here"),
        ("chat:member", TEAM, "nobody here"),
        ("chat:stranger", None, "nobody here"),
        ("plain:pat", None, "send me a direct message"),
    ):
        with pytest.raises(Problem, match=words):
            await write(bot, to, among)

    chat.refuses = lambda received: received.chat == "w1" and "They must press Start."
    await write(bot, "chat:w1")
    assert "chat:w1" in (await chat.gets("They must press Start.", "team")).text


async def test_a_new_admin_is_not_sent_the_news_of_their_own_pairing(new_bot):
    new_bot.activate("chat", capabilities=CAPABLE | {"direct": True})
    bot = await new_bot.start()
    await bot.chat.ask((await bot.chat.ask("/invite admin")).split("`")[1], "ada")
    await bot.settled()
    assert [each.chat for each in bot.chat.received if "has paired" in each.text] == ["dm-owner"]


async def test_notices_reach_an_owner_and_admins_who_have_no_chat_yet(new_bot):
    new_bot.activate("chat", capabilities=CAPABLE | {"direct": True})
    second = new_bot.add_sensor("second", capabilities=CAPABLE | {"direct": True})
    new_bot.configure(owners=["second:me", "chat:owner"], admins=["chat:ada"])
    bot, chat = await new_bot.start(), new_bot.chat

    async def tell(text):
        post = Post(text, files=(("why.txt", b"why"),))
        bot.parts.replies.tell_admins(change := Change(), post)
        await bot.parts.db.commit(change)

    await tell("First")
    await chat.gets("First", "ada")
    assert not (chat.texts("owner") or second.received)  # Neither is known to work.
    second.refuses = lambda received: "They must press Start."
    await second.request("_purrcat/status", {"state": "connected"})
    await second.until(lambda: len(second.refused) == 2)
    await chat.request("_purrcat/status", {"state": "connected"})
    await tell("Second")
    await bot.settled()
    assert sorted(chat.texts("owner")) == ["First", "Second", "why.txt", "why.txt"]
    assert {each.file for each in chat.received} == {None, b"why"}
    assert len(second.refused) == 2 and not bot.rows("SELECT 1 FROM undelivered")

    await chat.ask("/unbind", "ada")
    await tell("Third")
    await bot.settled()
    assert [each.chat for each in chat.received if each.text == "Third"] == ["owner"]
