import re
import uuid

from core.base.chat import Post, Target
from core.store.database import Change
from tests.fakes.bot import CAPABLE, eventually
from tests.fakes.models.provider import Say

REPLY = "Write to **ann@example.com**."
CAUSE = "230028: the text did not pass the audit"


def audit(received):
    return CAUSE if "@" in received.text else None


def kept_id(word):
    return re.search(r"/resend (\w+)", word)[1]


async def send(bot, post, chat="dm-member"):
    bot.parts.replies.send(change := Change(), Target("chat", chat), post)
    await bot.parts.db.commit(change)


async def test_a_refused_reply_ends_in_a_word_and_is_kept_through_a_kill(process, provider):
    chat = process.chat
    await chat.ask("/bind")
    chat.refuses = audit
    provider.script(Say(REPLY))
    receipt = await chat.say("Whom do I write to?", "member")
    (word,) = await chat.answers_to(receipt)
    assert "would not take my message" in word.text and "230028" not in word.text
    assert (word.chat, word.commands, word.meta["purrcat.key"]) == ("dm-member", [], None)
    assert chat.stop_reason(receipt) == "refusal"
    ends = [line["params"] for line in chat.lines if line.get("method") == "_purrcat/turn_end"]
    assert ends[-1]["_meta"]["purrcat.key"] == chat.refused[0].meta["purrcat.key"]
    assert "Member (chat:member)" in (await chat.gets(CAUSE, "dm-owner")).text

    await process.settled()
    await process.kill()
    await process.start()
    kept = kept_id(word.text)
    assert kept_id(await chat.ask(f"/resend {kept}", "member")) == kept
    chat.refuses = lambda received: received.file and "no files"
    assert kept_id(await chat.ask(f"/resend {kept} file", "member")) == kept
    chat.refuses = audit
    await process.settled()
    assert (await chat.answer("/resend", "member")).commands == [f"/resend {kept}"]
    (file,) = await chat.answers_to(await chat.say(f"/resend {kept} file", "member"))
    assert file.file.decode() == REPLY
    await process.settled()
    assert "No refused message" in await chat.ask(f"/resend {kept}", "member")
    assert len(provider.requests) == 1


async def test_a_messenger_that_refuses_everything_causes_no_loop(bot):
    await bot.chat.ask("/bind")
    bot.chat.refuses = lambda received: f"blocked, request {uuid.uuid4()}"
    receipt = await bot.chat.say("/usage")
    await bot.chat.answers_to(receipt)
    await bot.settled()
    assert bot.chat.stop_reason(receipt) == "refusal"
    assert [each.text.split()[1] for each in bot.chat.refused[1:]] == ["messenger", "messenger"]
    await eventually(lambda: not bot.rows("SELECT 1 FROM outbox"))
    bot.chat.refuses = audit
    (again,) = (await bot.chat.answer("/resend")).commands
    assert await bot.chat.ask(again) == bot.chat.refused[0].text


async def test_the_word_keeps_its_place_through_a_restart_and_a_file_comes_back_whole(bot):
    await bot.chat.ask("/bind")
    bot.chat.refuses = lambda received: received.file and "too large"
    bot.chat.acks = False
    await send(bot, Post("", files=(("plums.bin", b"\0\1"),)))
    await send(bot, Post("Next."))
    word = await bot.chat.gets("would not take my file")
    await bot.stop()
    bot.chat.refuses, bot.chat.acks = audit, True
    await bot.start()
    await bot.settled()
    assert bot.chat.texts("dm-member") == [word.text, "Next."]
    (file,) = await bot.chat.answers_to(
        await bot.chat.say(f"/resend {kept_id(word.text).upper()}", "member")
    )
    assert (file.text, file.file) == ("plums.bin", b"\0\1")


async def test_the_owner_sees_every_cause_and_only_their_own_text(new_bot):
    other = new_bot.add_sensor("other", capabilities=CAPABLE)
    new_bot.configure(owners=["chat:owner", "other:owner"])
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    bot.chat.refuses = audit
    await send(bot, Post(REPLY))
    await send(bot, Post("me@example.com"), "dm-owner")
    await bot.settled()
    members = kept_id(bot.chat.texts("dm-member")[0])
    listed = await other.answer("/resend")
    assert listed.text.count(CAUSE) == 2 and members in listed.text and "@" not in listed.text
    assert CAUSE not in await bot.chat.ask("/resend", "member")
    (owners,) = listed.commands
    for command, *who in [(f"/resend {members}",), (owners, "member"), (owners, "owner", "team")]:
        assert "No refused message" in await bot.chat.ask(command, *who)
    assert await other.ask(owners) == "me@example.com"


async def test_a_live_card_gets_one_word_and_its_latest_version_is_kept(bot):
    await bot.chat.ask("/bind")
    bot.chat.refuses = audit
    for step in range(5):
        await send(bot, Post(f"step @ {step}", key="card"))
    await bot.settled()
    (word,) = bot.chat.texts("dm-member")
    bot.chat.refuses = lambda received: None
    assert await bot.chat.ask(f"/resend {kept_id(word)}", "member") == "step @ 4"


async def test_a_chat_keeps_its_latest_hundred_and_the_owner_is_not_flooded(bot):
    await bot.chat.ask("/bind")
    bot.chat.refuses = lambda received: audit(received) and f"audit {received.text[1:]}"
    for number in range(102):
        await send(bot, Post(f"@{number}"))
    await bot.settled()
    causes = {cause for (cause,) in bot.rows("SELECT cause FROM undelivered")}
    assert causes == {f"audit {number}" for number in range(2, 102)}
    assert (len(bot.chat.texts("dm-member")), len(bot.chat.texts("dm-owner"))) == (102, 1 + 5)


async def test_the_owner_gets_one_message_and_gets_it_if_its_cause_is_refused_too(bot):
    await bot.chat.ask("/bind")
    for cause, is_shown in ((CAUSE, True), ("it holds ann@example.com", False)):
        bot.chat.refuses = lambda received, cause=cause: audit(received) and cause
        bot.chat.received.clear()
        await send(bot, Post(REPLY), "dm-owner")
        await bot.settled()
        (word,) = bot.chat.texts("dm-owner")
        assert kept_id(word) and (cause in word) == is_shown


async def test_of_a_reply_that_partly_arrived_only_the_rest_is_sent_again(new_bot):
    other = new_bot.add_sensor("other", capabilities=CAPABLE)
    new_bot.configure(owners=["chat:owner", "other:owner"])
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    bot.chat.refuses, bot.chat.adds_to_ack = audit, lambda _: {"arrived": 2}
    await send(bot, Post(REPLY), "dm-owner")
    again = f"/resend {kept_id((await bot.chat.gets('Only the first part')).text)}"
    bot.chat.adds_to_ack = lambda _: {}
    assert "Only the first part" in await bot.chat.ask(again)
    assert [each.meta["purrcat.arrived"] for each in bot.chat.refused] == [0, 2]
    await bot.settled()
    assert (await other.answer(again)).meta["purrcat.arrived"] == 0


async def test_a_second_press_does_not_send_it_twice(bot):
    await bot.chat.ask("/bind")
    bot.chat.refuses = audit
    await send(bot, Post(REPLY))
    again = f"/resend {kept_id((await bot.chat.gets('would not take', 'dm-member')).text)}"
    await bot.settled()
    bot.chat.refuses, bot.chat.acks = lambda received: None, False
    outcomes = [(await bot.chat.say(again, "member"))["_meta"]["purrcat.outcome"] for _ in range(2)]
    assert outcomes == ["obeyed", "declined"]
