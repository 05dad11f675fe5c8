"""Who may change what in a group, and shutting one person out of it."""

import pytest

from bot.automation.alarms.timetable import Due
from core.store.database import Change
from tests.fakes import workflows
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say, Stall, echo

OTHERS = "Only they or an admin"
MAKER = {"role": "member", "space": "chat:team", "conversation": "chat:team"}


@pytest.fixture
async def bot(new_bot, provider):
    provider.default = echo
    new_bot.configure(
        admins=["chat:ada"], groups=["chat:team", "chat:club"], open_to_members={"graphs": ["slow"]}
    )
    new_bot.write("graphs/slow.json", workflows.graph({"a": ("agent_loop", {"messages": "work"})}))
    return await new_bot.start()


async def test_one_person_is_shut_out_of_one_group_and_let_back_in(bot, provider):
    for person in ("ann", "ann2"):
        await bot.chat.ask("/status", person, "team", sender_name="Ann Lee")
    bot.write("core/cron.json", [{"every": 9000, "maker": MAKER | {"person": "chat:ann"}}])
    [alarm] = await bot.parts.alarms.every()
    choices = await bot.chat.answer("/revoke @ann lee", "ada", "team")
    assert choices.commands == ["/revoke chat:ann", "/revoke chat:ann2"]
    for words in ("Member", "chat:club", "chat:*"):
        assert "nothing was done" in await bot.chat.ask(f"/revoke {words}", "ada", "team")
    assert "blocked_in" not in bot.read("settings.json")

    provider.script(Stall())
    running = await bot.chat.say("work", "ann", "team")
    await provider.wait_for(1)
    [undo] = (await bot.chat.answer(choices.commands[0], "ada", "team")).commands
    await bot.chat.answers_to(running)
    assert bot.chat.stop_reason(running) == "cancelled"
    assert "You cannot use me in this group" in (await bot.chat.say("hi", "ann", "team"))["reason"]
    assert "hi" in await bot.chat.ask("hi", "ann", "club")
    assert bot.parts.destinations.of_alarm(alarm) is None
    await bot.chat.ask(undo, "ada", "team")
    assert "hi" in await bot.chat.ask("hi", "ann", "team")
    assert bot.parts.destinations.of_alarm(alarm)

    await bot.chat.ask("/revoke chat:ann", "ada")
    assert not (await bot.chat.say("hi", "ann", "club"))["accepted"]


async def test_a_mention_says_who_is_shut_out_and_a_part_of_a_name_gets_the_choices(bot):
    await bot.chat.ask("/status", "ann", "team", sender_name="Ann Lee")
    assert (await bot.chat.answer("/revoke Lee", "ada", "team")).commands == ["/revoke chat:ann"]
    meta = bot.chat.origin("ada", "team") | {"purrcat.mentions": [{"id": "b", "name": "Ann Lee"}]}
    prompt = [{"type": "text", "text": "/revoke @Ann Lee"}]
    await bot.chat.request("session/prompt", {"prompt": prompt, "_meta": meta})
    assert bot.read("settings.json")["blocked_in"] == {"chat:team": ["chat:b"]}
    assert "again" in await bot.chat.ask("/allow Ann Lee", "ada", "team")
    assert "Ada (chat:ada) **revoked** Ann Lee (chat:b)" in await bot.chat.ask("/audit ann lee")


async def test_an_alarm_or_a_feed_is_changed_by_its_author_or_an_admin(bot, provider):
    hers = MAKER | {"person": "chat:ann"}
    feed = {"title": "news", "feed_url": "http://127.0.0.1:9/", "maker": hers, "active": False}
    bot.write("core/cron.json", [{"title": "old", "every": 9000, "maker": MAKER}, feed])
    for name in ("tea", "lunch"):
        provider.script(Say(calls=[("Cron", {"action": "add", "name": name, "every": 9000})]))
        await bot.chat.ask("remind us", "ann", "team")
    assert OTHERS in await bot.chat.ask("/cron delete tea", "bob", "team")
    assert OTHERS in await bot.chat.ask("/feeds remove news", "bob", "team")
    assert "only the owner or an admin" in await bot.chat.ask("/cron delete old", "ann", "team")

    # An alarm's turn may change what its author may.
    entries = bot.read("core/cron.json")
    for author, result in (("chat:bob", OTHERS), ("chat:ann", "Deleted")):
        ringing = {"id": author, "every": 9000, "maker": MAKER | {"person": author}}
        bot.write("core/cron.json", [*entries, ringing])
        provider.script(Say(calls=[("Cron", {"action": "delete", "name": "lunch"})]), "Done.")
        ended, slots = bot.parts.agent.turns_ended, await bot.parts.firing.slots()
        await slots[-1].ring(change := Change(), Due(author, 0, late=False))
        await bot.parts.db.commit(change)
        await eventually(lambda before=ended: bot.parts.agent.turns_ended > before)
        assert result in provider.requests[-1].body["messages"][-1]["content"]

    for person, words in (("ann", "cron delete tea"), ("ann", "feeds remove news")):
        await bot.chat.ask(f"/{words}", person, "team")
    await bot.chat.ask("/cron delete old", "ada", "team")
    assert bot.read("core/cron.json") == [ringing]
    assert bot.rows("SELECT who, action, detail FROM audit WHERE for_admins") == [
        ("agent for chat:ann", "alarm added", "tea"),
        ("agent for chat:ann", "alarm added", "lunch"),
        ("agent for chat:ann", "alarm deleted", "lunch"),
        ("chat:ann", "alarm deleted", "tea"),
        ("chat:ann", "feed deleted", "news"),
        ("chat:ada", "alarm deleted", "old"),
    ]


async def test_a_run_is_changed_by_its_starter_or_an_admin(bot, provider):
    provider.default = lambda request: Stall()
    first, second = [await workflows.start(bot, "slow", "ann", "team") for _ in range(2)]
    for words in ("cancel {}", "retry {}", "inject {} a stop", "rollback {} a"):
        assert OTHERS in await bot.chat.ask(f"/{words.format(first)}", "bob", "team")
    await bot.chat.ask(f"/cancel {first}", "ann", "team")
    await bot.chat.ask(f"/cancel {second}", "ada", "team")
    assert {run.state.name for run in await bot.parts.runs.listing(None)} == {"CANCELLED"}
    await bot.chat.ask("/chat name Support", "ada", "team")
    line = f"Ann (chat:ann) **cancelled** run {first} of slow in Support (chat:team)"
    assert line in await bot.chat.ask("/audit", "ada")


async def test_whoever_had_the_model_start_a_run_is_its_starter(bot, provider):
    bot.write("graphs/slow.json", workflows.asking())
    provider.script(Say(calls=[("Task", {"action": "add", "graph_name": "slow"})]), "Started.")
    await bot.chat.ask("start it", "ann", "team")
    [yes] = (await bot.chat.gets("Ship it?")).commands
    assert "started" in await bot.chat.ask(yes, "bob", "team")
    [run] = await bot.parts.runs.listing(None)
    assert run.state.name == "WAITING"
    await bot.chat.ask(yes, "ann", "team")
    await workflows.milestone(bot.chat, run.id, ": done")


async def test_a_groups_paradigm_and_binding_are_changed_by_no_member_in_any_way(bot, provider):
    bot.write("paradigms/terse.yaml", "name: terse\nhooks: {}\n")
    await bot.chat.ask("/new plain", "ann", "team")
    await bot.chat.ask("/new", "ann", "team")
    await bot.chat.ask("/paradigm terse", "ada", "team")
    mode = {"modeId": "default", "_meta": bot.chat.origin("ann", "team")}
    assert "or an admin" in str(await bot.chat.call("session/set_mode", mode))
    assert "or an admin" in await bot.chat.ask("/switch plain", "ann", "team")
    await bot.chat.ask("/new", "ann", "team")
    assert "terse" in await bot.chat.ask("/status", "ann", "team")

    await bot.chat.ask("/unbind", "ada", "team")
    assert "Replies are off" in (await bot.chat.say("hi", "ann", "team"))["reason"]
    assert provider.requests == []
    assert "hi" in await bot.chat.ask("hi", "ada", "team")
    assert "hi" in await bot.chat.ask("hi", "ann", "team")
    assert bot.rows("SELECT who, action FROM audit") == [
        ("chat:ada", action) for action in ("switched paradigm", "unbound", "bound")
    ]
