"""Each abuse is held open by a gate, and the owner must be served before the gate opens."""

import asyncio
import base64
import threading

import pytest
from aiohttp import web

from bot.gateway import intake
from core.base.rights import OWNER_SPACE, Role, Space
from core.base.shares import Claimant, working_for
from core.models.limits import Limiter
from core.tools.web import reader
from tests.fakes import workflows
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say, Stall, echo
from tests.fakes.web.sites import Site

FEED = '<rss version="2.0"><channel><title>Plums</title></channel></rss>'
MEMBER = Claimant(Role.MEMBER, Space("chat:team"), "chat:member")
OWNER = Claimant(Role.OWNER, OWNER_SPACE, "chat:owner")


@pytest.fixture
async def site():
    """Its page `/slow`, which is a feed, is served once `site.gate` is set."""

    async def slow(request):
        await site.gate.wait()
        return web.Response(text=FEED)

    async with Site() as site:
        site.gate, site.pages["/slow"], site.slow = asyncio.Event(), slow, f"{site.url}/slow"
        yield site


@pytest.fixture
async def bot(new_bot, provider):
    """Its model fetches each address after the word `fetch`, and never ends after `ramble`."""

    def model(request):
        said = next((t for t in reversed(request.new_texts) if "<purrcat-hint" not in t), "")
        if "ramble" in said:
            return Stall()
        if urls := said.partition("fetch ")[2].split():
            return Say(calls=[("Fetch", {"source": "web", "url": url}) for url in urls])
        return f"{echo(request)} {request.new_results}"

    provider.default = model
    new_bot.configure(fetch_allow=["127.0.0.1"])
    return await new_bot.start()


async def owner_is_answered(bot):
    assert "in private" in await bot.chat.ask("in private")
    assert "in public" in await bot.chat.ask("in public", "owner", "team")


def answers(bot, receipt):
    ours = (r for r in bot.chat.received if receipt["promptId"] in r.meta["purrcat.answers"])
    return [each.text for each in ours]


async def test_a_slow_feeds_add_holds_up_no_message_and_only_its_senders_next_feeds(bot, site):
    adding = await bot.chat.say(f"/feeds add {site.slow}", "member", "team")
    listing = await bot.chat.say("/feeds", "member", "team")
    await owner_is_answered(bot)
    assert "mine" in await bot.chat.ask("mine", "member", "team")
    assert "Plums" not in await bot.chat.ask("/feeds", "owner", "team")
    assert answers(bot, adding) == answers(bot, listing) == []
    site.gate.set()
    assert "Plums" in (await bot.chat.answers_to(listing))[0].text
    assert len(answers(bot, adding)) == 1


async def test_a_member_has_only_so_many_slow_commands(bot, site):
    for _ in range(10):
        await bot.chat.say(f"/feeds add {site.slow}", "member", "team")
    assert "10 of your commands" in await bot.chat.ask("/feeds", "member", "team")


async def test_commands_pasted_after_a_slow_one_keep_their_order(bot, site):
    pasted = await bot.chat.say(f"/feeds add {site.slow}\n/unbind\n/bind")
    site.gate.set()
    added, off, on = (each.text for each in await bot.chat.answers_to(pasted))
    assert "Plums" in added and "are off" in off and "are on" in on


async def slow_command_outlives(bot, site, end):
    command = f"/feeds add {site.slow}"
    receipt = await bot.chat.say(command, "member", "team", message_id="once")
    await eventually(lambda: site.requests)
    await end()
    await bot.start()
    await bot.chat.say(command, "member", "team", message_id="once")
    site.gate.set()
    await bot.chat.answers_to(receipt)
    await bot.restart()
    await bot.chat.ask("/feeds", "member", "team")
    [answer] = answers(bot, receipt)
    assert "Plums" in answer
    assert len(bot.read("core/cron.json")) == 1


async def test_a_slow_command_is_carried_out_once_across_a_restart(bot, site):
    await slow_command_outlives(bot, site, bot.stop)


async def test_a_slow_command_is_carried_out_once_across_a_kill(new_process, site):
    new_process.configure(fetch_allow=["127.0.0.1"])
    await slow_command_outlives(await new_process.start(), site, new_process.kill)


async def test_a_slow_command_has_its_senders_rights_of_after_the_restart(bot, site):
    receipt = await bot.chat.say(f"/feeds add {site.slow}", "member")
    await bot.stop()
    bot.configure(members=[])
    site.gate.set()
    await bot.start()
    await bot.chat.answers_to(receipt)
    assert bot.chat.stop_reason(receipt) == "refusal"
    assert not bot.read("core/cron.json")


async def test_a_slow_commands_secret_is_not_stored_and_its_loss_is_told(bot, monkeypatch):
    monkeypatch.setattr(bot.parts.mcp, "finish_login", lambda address: asyncio.Event().wait())
    receipt = await bot.chat.say(
        f"/mcp login http://localhost/purrcat-login/{32 * 'a'}?code=plum-secret"
    )
    await owner_is_answered(bot)
    await bot.restart()
    assert "send it again" in (await bot.chat.answers_to(receipt))[0].text
    assert b"plum-secret" not in bot.everything_stored()


async def test_a_slow_upload_and_a_flood_behind_it_hold_up_only_their_sender(bot, monkeypatch):
    gate, read_blocks = asyncio.Event(), intake.read_blocks

    async def slowly(*arguments):
        await gate.wait()
        return await read_blocks(*arguments)

    monkeypatch.setattr(intake, "read_blocks", slowly)
    blob = {"uri": "big.bin", "blob": base64.b64encode(bytes(2**20)).decode()}
    blocks = [{"type": "resource", "resource": blob}]
    upload = asyncio.create_task(bot.chat.say("0", "member", "team", blocks))
    flood = [asyncio.create_task(bot.chat.say(f"{n}", "member", "team")) for n in range(1, 300)]
    try:
        assert not (await flood[-1])["accepted"]
        await owner_is_answered(bot)
        assert "another" in await bot.chat.ask("another", "bob", "team")
        assert not upload.done() and not flood[0].done()
    finally:
        gate.set()
    accepted = [each for each in await asyncio.gather(upload, *flood) if each["accepted"]]
    await bot.chat.answers_to(accepted[-1])
    query = (
        "SELECT body ->> 'said' FROM journal WHERE body ->> 'sender' = 'chat:member' ORDER BY id"
    )
    assert [int(said.split()[0]) for (said,) in bot.rows(query)] == list(range(30))


async def test_eight_heavy_fetches_leave_the_reader_to_the_owner(bot, site, monkeypatch, tmp_path):
    converter = tmp_path / "page.py"
    converter.write_text("import time\nwhile 'heavy' in input(): time.sleep(600)\nprint('light')")
    monkeypatch.setattr(reader, "_CONVERTER", converter)
    heavy = " ".join(site.serve(f"/heavy{n}", "<p>x") for n in range(8))
    fetching = [await bot.chat.say(f"fetch {heavy}", "member", chat) for chat in ("team", None)]
    await eventually(lambda: len(site.requests) >= 4)
    for chat in (None, "team"):
        assert "light" in await bot.chat.ask(f"fetch {site.serve('/a', '<p>x')}", "owner", chat)
    assert [answers(bot, each) for each in fetching] == [[], []]


async def test_calls_that_are_put_off_for_the_owner_run_once_and_reach_their_asker(bot, site):
    fetching = await bot.chat.say(f"fetch {site.slow}", "member", "team")
    await eventually(lambda: site.requests)
    for words in ("first", "second"):
        assert words in await bot.chat.ask(words, "owner", "team")
    assert answers(bot, fetching) == []
    site.gate.set()
    [answer] = await bot.chat.answers_to(fetching)
    assert "Plums" in answer.text and "second" not in answer.text
    assert "<purrcat-quote" in answer.text  # A page's words do not pass as a note of ours.
    assert len(site.requests) == 1
    assert bot.provider.rejected == []
    before, after = (each.messages for each in bot.provider.requests[-2:])
    assert after[: len(before)] == before


async def test_work_that_gave_way_goes_on_in_its_askers_name_and_not_the_owners(bot, site):
    bot.write("graphs/quick.json", workflows.parsing('{"a": "plums"}'))
    bot.configure(open_to_members={"graphs": ["quick"]})
    fetching = await bot.chat.say(f"fetch {site.slow}", "member", "team")
    await eventually(lambda: site.requests)
    await owner_is_answered(bot)
    bot.provider.script(Say(calls=[("Task", {"action": "add", "graph_name": "quick"})]))
    site.gate.set()
    await bot.chat.answers_to(fetching)
    assert bot.rows("SELECT body ->> '$.people[0]' FROM runs") == [("chat:member",)]


@pytest.mark.parametrize("end", ["restart", "stop", "revoke"])
async def test_the_model_hears_of_put_off_calls_that_were_cut_short(bot, site, end):
    fetching = await bot.chat.say(f"fetch {site.slow}", "member", "team")
    await eventually(lambda: site.requests)
    await owner_is_answered(bot)
    words = ("/stop", "member", "team") if end == "stop" else ("/revoke chat:member",)
    await (bot.restart() if end == "restart" else bot.chat.say(*words))
    await bot.chat.answers_to(fetching)
    await bot.chat.ask("and now?", "bob", "team")
    assert "its outcome is unknown" in bot.provider.requests[-1].raw.decode()
    assert len(site.requests) == 1


async def test_an_endless_reply_gives_way_to_the_owner_and_its_question_is_kept(bot):
    rambling = await bot.chat.say("ramble", "member", "team")
    await bot.provider.wait_for(1)
    await owner_is_answered(bot)
    [answer] = await bot.chat.answers_to(rambling)
    assert "go back to Member's request" in answer.text and "in public" not in answer.text


async def test_a_member_neither_joins_nor_stops_the_answer_to_an_owner(bot, site):
    fetching = await bot.chat.say(f"fetch {site.slow}", "owner", "team")
    await eventually(lambda: site.requests)
    await bot.chat.say("ramble", "member", "team")
    assert "Stopped" in await bot.chat.ask("/stop", "member", "team")  # Their own, which waits.
    assert "only an owner" in await bot.chat.ask("/stop", "member", "team")
    site.gate.set()
    assert "Plums" in (await bot.chat.answers_to(fetching))[0].text


async def test_an_owners_stop_reaches_a_groups_threads_and_a_members_does_not(bot):
    threads = [await bot.chat.say("ramble", "member", "team", thread_id=t) for t in "ab"]
    await bot.chat.say("ramble", "member")
    await bot.provider.wait_for(3)
    await bot.chat.ask("/stop", "member", "team")
    assert len(bot.parts.agent.running()) == 3
    await bot.chat.ask("/stop", "owner", "team")
    for each in threads:
        await bot.chat.answers_to(each)
        assert bot.chat.stop_reason(each) == "cancelled"
    assert len(bot.parts.agent.running()) == 1


async def test_a_member_takes_neither_all_node_slots_nor_all_runs(bot):
    nodes = {f"n{n}": ("agent_loop", {"messages": "ramble"}) for n in range(8)}
    bot.write("graphs/hog.json", workflows.graph(nodes))
    bot.write("graphs/quick.json", workflows.parsing('{"a": "plums"}'))
    bot.configure(open_to_members={"graphs": ["hog", "quick"]})
    for _ in range(10):
        await workflows.start(bot, "hog", "member", "team")
    assert "one person's share" in await bot.chat.ask("/run hog", "member", "team")
    await bot.provider.wait_for(8)
    for place in ((), ("owner", "team"), ("bob", "team")):
        await workflows.milestone(bot.chat, await workflows.start(bot, "quick", *place), ": done")
    assert len(bot.provider.requests) == 8


async def test_a_member_spends_only_a_share_and_the_owner_is_never_silenced(bot):
    bot.configure(limits={"chat_tokens_per_day": 100_000, "speaker_share": 0.001})
    assert "echo" in await bot.chat.ask("one", "member", "team")
    await bot.restart()
    assert "your 100 of this group's" in await bot.chat.ask("two", "member", "team")
    assert "echo" in await bot.chat.ask("three", "bob", "team")
    for _ in range(2):
        assert "echo" in await bot.chat.ask("four", "member")
    spent = bot.parts.budgets.standings(MEMBER.space)[0].spent
    bot.configure(limits={"chat_tokens_per_day": 100})
    assert "This chat has used" in await bot.chat.ask("five", "cy", "team")
    await owner_is_answered(bot)
    assert bot.parts.budgets.standings(MEMBER.space)[0].spent == spent > 0


async def test_an_owners_answer_passes_a_members_backlog_in_the_outbox(bot):
    bot.chat.acks = False
    for _ in range(8):
        await bot.chat.say("/cron", "member", "team")
    await bot.chat.say("/unbind", "owner", "team")
    bot.chat.acks = True
    first = await bot.chat.gets("alarms")
    await bot.chat.notify("_purrcat/ack", {"deliveryId": first.meta["purrcat.delivery_id"]})
    await bot.settled()
    assert ["are off" in text for text in bot.chat.texts("team")] == [False, True, *[False] * 7]


@pytest.mark.parametrize("pool", ["threads", "searches"])
async def test_a_members_blocked_threads_leave_some_to_the_owner_and_the_database(bot, pool):
    gate = threading.Event()
    run = bot.parts.db.search if pool == "searches" else lambda work: asyncio.to_thread(work, None)
    with working_for(MEMBER):
        blocked = [asyncio.create_task(run(lambda _: gate.wait(60))) for _ in range(100)]
    try:
        await owner_is_answered(bot)
        assert "in private" in await bot.chat.ask("/memory private")
        assert not any(each.done() for each in blocked)
        blocked.pop().cancel()
    finally:
        gate.set()
    assert all(await asyncio.gather(*blocked))


@pytest.mark.parametrize("limits", [(8, 0, 0), (0, 800, 0), (0, 0, 4), (8, 800, 2)])
async def test_a_models_limits_keep_a_reserve_for_the_owner(limits):
    limiter, admitted = Limiter(*limits), []

    async def call(who):
        with working_for(who):
            async with limiter.admit(100):
                admitted.append(who)
                await asyncio.Event().wait()

    members = [Claimant(Role.MEMBER, Space(name), name) for name in "abc" for _ in range(10)]
    calls = [asyncio.create_task(call(who)) for who in [*members, OWNER]]
    await asyncio.sleep(0)
    assert admitted[-1] == OWNER and len(set(admitted)) > 1
    for each in calls:
        each.cancel()
