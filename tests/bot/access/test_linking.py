import re

import pytest

from bot.cli.doctor.chats import chats
from bot.cli.doctor.snapshot import Snapshot
from core.base.conversation import DirectChat
from core.base.texts import Problem
from core.config.document import Document
from core.config.schema import validate
from core.config.settings import Settings
from tests.fakes import workflows
from tests.fakes.bot import CAPABLE
from tests.fakes.models.provider import echo

BAD = "wrong, used or expired"


@pytest.fixture
async def bot(new_bot, provider):
    provider.default = echo
    new_bot.phone = new_bot.add_sensor("phone", capabilities=CAPABLE)
    new_bot.configure(members=["chat:member", "phone:old"], admins=["chat:ada"])
    return await new_bot.start()


async def code_of(bot, person="member"):
    return re.search(r"/pair [\w-]+", await bot.chat.ask("/link", person))[0]


async def link(bot, account, person="member"):
    question = await bot.phone.answer(await code_of(bot, person), account)
    assert f"`chat:{person}` your own account?" in question.text
    await bot.phone.ask(question.commands[0], account)
    question = await bot.chat.gets(f"`phone:{account}` your own account?", f"dm-{person}")
    await bot.chat.ask(question.commands[0], person)
    await bot.phone.gets("Linked:", f"dm-{account}")


async def seen_by(bot, messenger, person):
    await messenger.ask("what do you know?", person)
    return str(bot.provider.requests[-1].body)


async def test_linked_accounts_share_one_chat_and_unlinking_gives_each_its_own_back(bot):
    await bot.chat.ask("Plums", "member")
    await bot.phone.ask("Pears", "old")
    await link(bot, "old")
    await bot.restart()
    shared = await seen_by(bot, bot.phone, "old")
    assert "Plums" in shared and "Pears" not in shared
    await bot.phone.ask("Figs", "old")
    assert "Member `chat:member`, Old `phone:old`" in await bot.chat.ask("/users")

    # An alarm rings where the person last wrote, and a question is answered from either account.
    conversation = DirectChat("chat:member")
    assert bot.parts.destinations.find(conversation).target.sensor == "phone"
    node = "human_intervention", {"prompt_message": "Ship it?", "answered_by": "starter"}
    bot.write("graphs/asks.json", workflows.graph({"ask": node}))
    bot.configure(open_to_members={"graphs": ["asks"]})
    run = await workflows.start(bot, "asks", "member")
    await bot.chat.gets("Ship it?")
    assert bot.parts.destinations.find(conversation).target.sensor == "chat"
    assert bot.parts.destinations.find(DirectChat("phone:old")).target.sensor == "phone"
    receipt = await bot.phone.say(f"/reply {run} yes", "old")
    assert receipt["_meta"]["purrcat.outcome"] == "obeyed"

    [button] = (await bot.chat.answer("/unlink", "member")).commands
    await bot.chat.ask(button, "member")
    await bot.phone.gets("Unlinked:", "dm-old")
    own = await seen_by(bot, bot.phone, "old")
    assert "Pears" in own and "Plums" not in own and "Figs" not in own
    assert "Figs" in await seen_by(bot, bot.chat, "member")


async def test_each_account_keeps_its_own_settings_through_linking_and_unlinking(bot):
    olds = {"name": "Slow payer", "graphs": ["report"], "instructions": "Rhyme."}
    bot.write("chats.json", {"phone:old": olds, "chat:member": {"name": "Trouble"}})
    await link(bot, "old")
    assert "Rhyme." not in await seen_by(bot, bot.chat, "member")
    await (snapshot := Snapshot(bot.home)).read()
    assert "linked to chat:member" in str([str(each.text) for each in await chats(snapshot)])
    await bot.chat.ask("/chat chat:member instructions Plums")
    await bot.chat.ask("/chat chat:member language zh")
    assert "会话" in await bot.phone.ask("/status", "old")
    await bot.chat.ask("/unlink phone:old", "member")
    assert bot.read("chats.json") == {
        "phone:old": olds,
        "chat:member": {"name": "Trouble", "instructions": "Plums", "language": "zh"},
    }
    assert "Trouble" not in str(bot.phone.texts())


async def test_a_run_says_nothing_more_to_an_account_that_was_unlinked(bot):
    bot.write("graphs/asks.json", workflows.asking())
    bot.configure(open_to_members={"graphs": ["asks"]})
    await link(bot, "old")
    run = workflows.run_id(await bot.phone.ask("/run asks", "old"))
    await bot.phone.gets("Ship it?")
    await bot.chat.ask("/unlink phone:old", "member")
    await bot.chat.ask(f"/retry {run}", "member")
    await bot.chat.gets("Ship it?", "dm-member")
    await bot.chat.ask(f"/reply {run} Plums", "member")
    await bot.chat.gets("Plums", "dm-member")
    await bot.settled()
    assert "Plums" not in str(bot.phone.texts())


async def test_a_code_that_is_overheard_or_passed_on_links_nothing(bot):
    code = await code_of(bot)
    assert "still unused" in await bot.chat.ask(code, "member")
    assert "it is void" in await bot.chat.ask(code, "thief", "team")
    assert BAD in await bot.phone.ask(code, "thief")

    [join] = (await bot.phone.answer(await code_of(bot), "thief")).commands
    assert BAD in await bot.phone.ask(join, "old")  # Pressed on someone who was never asked.
    await bot.phone.ask(join, "thief")
    [accept] = (await bot.chat.gets("`phone:thief` your own account?", "dm-member")).commands
    assert BAD in await bot.phone.ask(accept, "thief")
    assert not (await bot.phone.say("hello", "thief"))["accepted"]
    assert "cannot join another" in await bot.chat.ask(await code_of(bot), "ada")

    await bot.chat.ask("/revoke phone:thief")
    assert "is shut out" in await bot.chat.ask(accept, "member")
    assert "linked" not in bot.read("settings.json")


async def test_a_persons_role_and_its_loss_hold_for_all_their_accounts(bot):
    await bot.chat.ask("/bind")
    await link(bot, "second", "ada")
    await bot.chat.gets("has linked another account", "dm-owner")
    assert "/pair" in await bot.phone.ask("/invite", "second")
    await bot.chat.ask("/revoke Second")
    for messenger, account in ((bot.chat, "ada"), (bot.phone, "second")):
        assert not (await messenger.say("hello", account))["accepted"]

    # The other account may be why they were revoked, so it does not come back with this one.
    await bot.chat.ask(re.search(r"/pair [\w-]+", await bot.chat.ask("/invite admin"))[0], "ada")
    assert not (await bot.phone.say("hello", "second"))["accepted"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"linked": {"a:1": "b:1", "b:1": "c:1"}}, "b:1 is itself a linked account"),
        ({"linked": {"a:1": "b:1"}, "admins": ["a:1"]}, "List b:1 in `admins`"),
        ({"linked": {"a:1": "b:1"}, "owners": ["b:1"]}, "all belong in `owners`"),
        ({"admins": ["feishu:*"]}, "only in `members`"),
    ],
)
def test_settings_that_would_blur_who_is_who_are_refused(settings, cause):
    with pytest.raises(Problem, match=cause):
        validate(Document("settings.json", "", settings), Settings)
