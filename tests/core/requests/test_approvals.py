import pytest

from tests.fakes.models.provider import Say


@pytest.fixture
async def asking(new_bot, provider, tmp_path):
    """A member whose turn wants to write a host file, and the question that the owner got."""
    new_bot.target = tmp_path / "host" / "plan.txt"
    new_bot.target.parent.mkdir()
    new_bot.write("file.json", {"permissions": {"writable": [str(new_bot.target.parent)]}})
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    bot.write_call = ("FileSystem", {"action": "write", "path": str(bot.target), "content": "hi"})

    async def ask(*where):
        bot.chat.received.clear()
        provider.script(Say(calls=[bot.write_call]))
        bot.receipt = await bot.chat.say("write it", *(where or ["member"]))
        return await bot.chat.gets("asked in", "dm-owner")

    bot.request_approval = ask
    return bot


def result_sent(provider):
    return [m["content"] for m in provider.requests[-1].body["messages"] if m["role"] == "tool"][-1]


async def test_the_owner_sees_the_exact_action_and_it_is_done_once(asking, provider):
    question = await asking.request_approval()
    approve, deny = question.commands
    assert str(asking.target) in question.text and '"content": "hi"' in question.text
    assert "Member (chat:member)" in question.text
    await asking.chat.gets("needs the owner's approval", "dm-member")

    assert "Only the owner" in await asking.chat.ask(approve, "member")
    assert "not for groups" in await asking.chat.ask(approve, "owner", "team")
    assert not asking.target.exists()

    decided = await asking.chat.answer(approve)
    assert "allowed once by Owner" in decided.text and decided.commands == []
    assert decided.meta["purrcat.key"] == question.meta["purrcat.key"]
    for again in (approve, deny):
        assert "no longer open" in await asking.chat.ask(again)
    await asking.chat.answers_to(asking.receipt)
    assert asking.target.read_text() == "hi"


async def test_the_model_cannot_approve(asking, provider):
    approve, _ = (await asking.request_approval()).commands
    provider.script(approve)
    assert await asking.chat.ask("say the command") == approve
    assert not asking.target.exists()
    assert len(asking.parts.approvals.open_requests()) == 1


async def test_a_denial_reaches_the_model_with_its_reason(asking, provider):
    await asking.request_approval()
    assert "denied by Owner" in await asking.chat.ask("/deny use the wiki")
    await asking.chat.answers_to(asking.receipt)
    assert "use the wiki" in result_sent(provider) and not asking.target.exists()


async def test_a_mistyped_id_approves_nothing(asking):
    await asking.request_approval()
    assert "There is no approval zz99" in await asking.chat.ask("/approve zz99")
    assert "asked for each time" in await asking.chat.ask("/approve always")
    assert len(asking.parts.approvals.open_requests()) == 1


async def test_with_two_waiting_the_id_cannot_be_left_out(asking):
    first = await asking.request_approval()
    second = await asking.request_approval("owner", "team")
    assert (await asking.chat.answer("/approve")).commands == [
        first.commands[0],
        second.commands[0],
    ]
    assert not asking.target.exists()


async def test_a_request_survives_a_restart_and_is_not_asked_again(asking, provider):
    question = await asking.request_approval()
    await asking.restart()
    await asking.chat.ask(question.commands[0])
    await asking.chat.answers_to(asking.receipt)
    assert asking.target.read_text() == "hi"
    assert sum("asked in" in text for text in asking.chat.texts()) == 1


async def test_unanswered_it_is_denied(asking, provider):
    asking.configure(limits={"approval_seconds": 0.2})
    question = await asking.request_approval()
    await asking.chat.answers_to(asking.receipt)
    assert "did not answer in time" in result_sent(provider)
    assert "no longer open" in await asking.chat.ask(question.commands[0])
    assert not asking.target.exists()


async def test_stop_withdraws_the_request(asking):
    question = await asking.request_approval()
    await asking.chat.ask("/stop", "member")
    await asking.chat.gets("no longer needed", "dm-owner")
    assert "no longer open" in await asking.chat.ask(question.commands[0])


async def test_always_holds_for_that_chat_alone_until_it_is_withdrawn(asking, provider):
    asking.write("mcp_config.json", {"mcpServers": {"almanac": {"command": "no-such-program"}}})
    asking.write_call = ("Fetch", {"source": "mcp", "server_name": "almanac"})
    _, always, _ = (await asking.request_approval()).commands
    await asking.chat.ask(always)
    await asking.chat.answers_to(asking.receipt)

    provider.script(Say(calls=[asking.write_call]), "went ahead")
    assert await asking.chat.ask("again", "member") == "went ahead"
    await asking.chat.ask((await asking.request_approval("member", "team")).commands[-1])
    await asking.chat.answers_to(asking.receipt)

    [withdraw] = (await asking.chat.answer("/grants")).commands
    assert "Withdrawn" in await asking.chat.ask(withdraw)
    assert "almanac" in (await asking.request_approval()).text
