"""Who is asked, what counts as their answer, and how much a run may say at once."""

from bot.access.people import Principal
from bot.commands.runs.words import as_reply
from core.base.chat import Target
from core.base.conversation import OWNER_CHAT
from core.base.rights import Role
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say
from tests.fakes.workflows import asking, graph, milestone, start, working


def fan(count, kind, config):
    return graph({f"my n{n}": (kind, config) for n in range(count)})


async def test_an_old_button_does_not_approve_what_has_changed(bot, provider):
    nodes = {
        "write": ("agent_loop", {"messages": "Write."}),
        "my ask": ("human_intervention", {"options": ["Approve"]}),
    }
    bot.write("graphs/w.json", graph(nodes, "write.summary > my ask.context_data"))
    provider.script("v1", "v2")
    run = await start(bot, "w")
    [old] = (await milestone(bot.chat, run, " asks")).commands
    await bot.chat.ask(f"/inject {run} write again")
    second = await milestone(bot.chat, run, " asks", 2)
    assert "v2" in second.text and "earlier question" in await bot.chat.ask(old)
    assert "Passed on" in await bot.chat.ask(second.commands[0])


async def test_a_question_for_the_owner_goes_to_the_owner(bot):
    bot.configure(open_to_members={"graphs": ["ship"]})
    bot.write("graphs/ship.json", asking(answered_by="owner"))
    await bot.chat.ask("/bind")
    run = await start(bot, "ship", "member")
    question = await milestone(bot.chat, run, " asks")
    assert question.chat == "dm-owner" and "chat:member" in question.text
    assert not (await bot.chat.gets("waits for the owner's answer", "dm-member")).commands
    assert "echo:" in await bot.chat.ask("yes", "member")
    assert "Passed on" in await bot.chat.ask("yes")
    assert (await milestone(bot.chat, run, ": done")).chat == "dm-member"


async def test_a_reply_that_is_no_option_is_said_to_be_none(bot):
    run = await start(bot, "hello Ann")
    await milestone(bot.chat, run, " asks")
    assert "none of its options" in await bot.chat.ask(f"/reply {run} teas")


async def test_plain_text_that_picks_an_option_answers_even_after_a_restart(bot):
    run = await start(bot, "hello Ann", "ann", "team")
    await milestone(bot.chat, run, " asks")
    await bot.restart()
    assert "echo:" in await bot.chat.ask("tea", "bob", "team")
    assert "echo:" in await bot.chat.ask("tea")
    assert "echo:" in await bot.chat.ask("is tea healthy?", "ann", "team")
    assert "Passed on" in await bot.chat.ask("TEA", "ann", "team")
    await milestone(bot.chat, run, ": done")
    assert "echo:" in await bot.chat.ask("tea", "ann", "team")


async def test_plain_text_answers_nothing_where_it_could_mean_two_things(bot):
    bot.write("graphs/ship.json", asking(options=["Ship now", "Ship later"]))
    first, second = [await start(bot, "ship") for _ in range(2)]
    for run in (first, second):
        await milestone(bot.chat, run, " asks")
    assert "echo:" in await bot.chat.ask("now")
    await bot.chat.ask(f"/cancel {first}")
    await bot.chat.ask(f"/log {first}")
    assert "echo:" in await bot.chat.ask("ship")
    await bot.chat.ask("later")
    assert (await milestone(bot.chat, second, ": done")).text.endswith("Ship later")


async def test_only_a_node_that_can_wait_is_taken_for_one(bot):
    bot.write("graphs/ship.json", asking())
    run = await start(bot, "ship")
    await milestone(bot.chat, run, " asks")
    assert "Ship it?" in await bot.chat.ask(f"/reply {run} ask")
    await bot.chat.ask(f"/reply {run} out of stock")
    assert (await milestone(bot.chat, run, ": done")).text.endswith("out of stock")


async def test_a_burst_of_questions_is_cut_short_but_quick_answers_are_not(bot):
    bot.write("graphs/many.json", fan(60, "human_intervention", {}))
    run = await start(bot, "many")
    await bot.chat.gets("more questions")
    await eventually(lambda: bot.rows("SELECT 1 FROM runs WHERE state = 'WAITING'"))
    await bot.chat.ask("/tasks")
    assert len(bot.chat.received) == 1 + 5 + 1 + 1
    await bot.chat.ask(f"/cancel {run}")

    nodes = {f"q{n}": ("human_intervention", {}) for n in range(7)}
    edges = [f"q{n}.human_reply > q{n + 1}.trigger" for n in range(6)]
    bot.write("graphs/form.json", graph(nodes, *edges))
    run = await start(bot, "form")
    for n in range(7):
        await milestone(bot.chat, run, " asks", n + 1)
        await bot.chat.ask(f"/reply {run} q{n} fine")
    await milestone(bot.chat, run, ": done")


async def test_a_burst_of_files_is_cut_short_and_the_log_has_their_paths(bot):
    bot.write("graphs/pages.json", fan(14, "html_viewer", {"content": "<p>Hi</p>"}))
    run = await start(bot, "pages")
    await milestone(bot.chat, run, ": done")
    assert sum(each.file is not None for each in bot.chat.received) == 10
    assert sum("made more files" in text for text in bot.chat.texts()) == 1
    assert (await bot.chat.ask(f"/log {run}")).count(f"/agent_vm/runs/{run}/") == 14


async def test_a_failure_is_told_while_another_branch_waits(bot):
    nodes = {"ask": ("human_intervention", {}), "parse": ("json_extractor", {"data": "nope"})}
    bot.write("graphs/two.json", graph(nodes))
    run = await start(bot, "two")
    assert f"/retry {run}#1" in (await milestone(bot.chat, run, " has a failed node")).commands
    assert (await bot.chat.ask("/retry")).endswith(": parse")
    assert "not JSON" in (await milestone(bot.chat, run, " has a failed node", 2)).text
    assert f"/retry {run}#2" in (await bot.chat.answer("/task")).commands
    assert (await bot.chat.answer("/cancel")).commands[0].startswith(f"/retry {run}#")


async def test_plain_messages_read_no_database_for_questions(bot, monkeypatch):
    who = Principal(Role.OWNER, "chat:owner", "", OWNER_CHAT, "", Target("chat", "dm-owner"))
    run = await start(bot, "hello Ann")
    await milestone(bot.chat, run, " asks")
    await bot.restart()
    with monkeypatch.context() as patch:
        for name in ("rows", "read"):
            patch.setattr(bot.parts.db, name, None)
        assert as_reply(bot.parts.requests, who, "hello") is None
        assert as_reply(bot.parts.requests, who, "茶。") == f"/reply {run} ask#1 Tea 茶"


async def test_an_approval_for_once_does_not_cover_reviving_the_run_and_a_denial_loses_nothing(
    bot, provider
):
    def requests():
        return [each for each in bot.chat.received if "/deny" in str(each.commands)]

    async def request(count):
        return (await bot.chat.until(lambda: requests()[count - 1 :]))[0]

    async def state():
        found = (await bot.api("GET", f"/api/tasks/{run}/state"))[1]
        return {key: found[key] for key in ("state", "outputs", "nodes")}

    bot.write("graphs/work.json", working())
    await bot.chat.ask("/bind")
    run = await start(bot, "work", "member")
    await bot.chat.ask((await request(1)).commands[0])
    await milestone(bot.chat, run, ": done")
    before = await state()

    await bot.chat.ask("/inject agent now the pears", "member")
    second = await request(2)
    assert "now the pears" in second.text
    await bot.chat.ask(second.commands[-1])
    await milestone(bot.chat, run, " up again. It stays as it was")
    assert await state() == before and "Count the plums." in before["outputs"]["said"]

    await bot.chat.ask("/rollback agent", "member")
    await request(3)
    await bot.chat.ask("/inject agent and the figs", "member")
    await milestone(bot.chat, run, " already waits")
    await bot.chat.ask(f"/cancel {run}", "member")
    assert await state() == before

    await bot.chat.ask("/inject agent now the pears", "member")
    last = await request(4)
    await bot.restart()
    assert len(provider.requests) == 1
    await bot.chat.ask(last.commands[1])
    await milestone(bot.chat, run, ": done", 2)

    await bot.chat.ask("/rollback agent", "member")
    await milestone(bot.chat, run, ": done", 3)
    assert len(requests()) == 4


async def test_the_owners_runs_that_models_start_are_capped(bot, provider):
    bot.configure(limits={"chat_runs": 2})
    bot.write("graphs/ship.json", asking())
    await start(bot, "ship")
    provider.script(*[Say(calls=[("Task", {"action": "add", "graph_name": "ship"})])] * 3, "Done.")
    await bot.chat.ask("go")
    assert b"limits.chat_runs" in provider.requests[-1].raw
    await start(bot, "ship")
    assert len(bot.rows("SELECT 1 FROM runs")) == 4
