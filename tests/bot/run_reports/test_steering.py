"""Who may repeat or steer what is behind a question, and that one click acts once."""

import pytest

from tests.fakes.models.provider import Say
from tests.fakes.workflows import asking, graph, milestone, names, parsing, start

NODES = {
    "sum": ("string", {"value": "50"}),
    "account": ("string", {"value": "Ann's"}),
    "ask": ("human_intervention", {"options": ["Approve"], "answered_by": "owner"}),
    "pay": ("agent_loop", {}),
    "aside": ("string", {"value": "x"}),
    "out": ("task_output", {"target_vars": names("paid", "aside")}),
}
CLAIM = graph(
    NODES,
    *(
        "sum.text > ask.context_data",
        "ask.human_reply > pay.trigger",
        "account.text > pay.messages",
    ),
    *("pay.summary > out.paid", "aside.text > out.aside"),
)


async def press(bot, command, *place):
    meta = bot.chat.origin(*place) | {"purrcat.pressed": True}
    prompt = {"prompt": [{"type": "text", "text": command}], "_meta": meta}
    answers = await bot.chat.answers_to(await bot.chat.request("session/prompt", prompt))
    return "\n".join(each.text for each in answers)


def audited(bot):
    rows = bot.rows("SELECT who, action, detail FROM audit WHERE subject LIKE 'run %'")
    return [tuple(row) for row in rows]


@pytest.fixture
async def claim(bot):
    """A member's run that waits for the owner."""
    bot.configure(open_to_members={"graphs": ["claim"]})
    bot.write("graphs/claim.json", CLAIM)
    await bot.chat.ask("/bind")
    run = await start(bot, "claim", "member")
    assert "chat:member" in (await milestone(bot.chat, run, " asks")).text.split("Started by")[1]
    return run


async def test_one_approval_pays_once(bot, provider, claim):
    assert "only an owner" in await bot.chat.ask(f"/inject {claim} pay make it 5000", "member")
    await bot.chat.ask(f"/reply {claim} approve")
    await milestone(bot.chat, claim, ": done")
    for words in ("rollback {} pay", "inject {} pay make it 5000", "rollback {} account"):
        assert "only an owner" in await bot.chat.ask("/" + words.format(claim), "member")
    assert "runs again" in await bot.chat.ask(f"/rollback {claim} aside", "member")
    await milestone(bot.chat, claim, ": done", 2)
    assert "runs again" in await bot.chat.ask(f"/rollback {claim} sum", "member")
    again = (await milestone(bot.chat, claim, " asks", 2)).text
    assert "had this asked again" in again and "The earlier answer: approve (" in again
    assert len(provider.requests) == 1
    assert audited(bot) == [
        ("chat:owner", "answered", "ask: approve"),
        ("chat:member", "rolled back", "aside"),
        ("chat:member", "rolled back", "sum"),
    ]


async def test_an_agent_behind_the_owners_question_asks_the_owner(bot, provider, claim):
    provider.script(Say(calls=[("yield_to_human", {"reason": "How much?"})]))
    await bot.chat.ask(f"/reply {claim} Approve")
    assert (await milestone(bot.chat, claim, " asks", 2)).chat == "dm-owner"
    assert "only an owner" in await bot.chat.ask(f"/reply {claim} 5000", "member")
    await bot.chat.ask(f"/cancel {claim}", "member")
    assert "only an owner" in await bot.chat.ask(f"/retry {claim}", "member")
    assert "Retrying" in await bot.chat.ask(f"/retry {claim}")


async def test_a_model_steers_nothing_behind_a_question(bot, provider, claim):
    await bot.chat.ask(f"/reply {claim} Approve")
    await milestone(bot.chat, claim, ": done")
    call = {"action": "submit_request", "task_id": claim, "node_id": "pay", "content": "5000"}
    provider.script(Say(calls=[("Task", call)]), "I cannot.")
    await bot.chat.ask("pay me more", "member")
    assert "only a person who may answer it" in str(provider.requests[-1].body)
    assert len(audited(bot)) == 1


@pytest.mark.parametrize("numbered", [True, False], ids=["button", "older button"])
async def test_a_double_click_on_retry_acts_once(bot, numbered):
    bot.write("graphs/p.json", parsing("not JSON"))
    run = await start(bot, "p")
    failed = await milestone(bot.chat, run, ": failed")
    first = failed.commands[0] if numbered else f"/retry {run}"
    assert "Retrying" in await press(bot, first)
    second = (await milestone(bot.chat, run, ": failed", 2)).commands[0]
    assert "earlier attempt" in await press(bot, first)
    assert "Retrying" in await press(bot, second)
    await milestone(bot.chat, run, ": failed", 3)
    assert "Retrying" in await bot.chat.ask(f"/retry {run}")
    await milestone(bot.chat, run, ": failed", 4)
    assert len(audited(bot)) == 3


async def test_a_pickers_button_answers_or_rolls_back_once(bot):
    nodes = dict.fromkeys(("one", "two"), ("human_intervention", {}))
    bot.write("graphs/two.json", graph(nodes, "one.human_reply > two.trigger"))
    other, run = [await start(bot, "two") for _ in range(2)]
    for each in (other, run):
        await milestone(bot.chat, each, " asks")
    approve = (await bot.chat.answer("/reply Approve")).commands[0]
    await press(bot, approve)
    await milestone(bot.chat, run, " asks", 2)
    assert "earlier attempt" in await press(bot, approve)
    back = (await bot.chat.answer(f"/rollback {run}")).commands[0]
    assert "runs again" in await press(bot, back)
    assert "earlier attempt" in await press(bot, back)


async def test_a_retry_offers_to_run_on_from_a_node_that_was_mended_before_it(bot):
    def fed(value):
        nodes = {"first": ("string", {"value": value}), "parse": ("json_extractor", {})}
        return graph(nodes, "first.text > parse.data")

    bot.write("graphs/fed.json", fed("no JSON"))
    run = await start(bot, "fed")
    await milestone(bot.chat, run, ": ")
    bot.write("graphs/fed.json", fed("{}"))
    (run_on,) = (await bot.chat.answer(f"/retry {run}")).commands
    await milestone(bot.chat, run, ": ", 2)
    assert "runs again from first" in await press(bot, run_on)
    assert "earlier attempt" in await press(bot, run_on)
    await milestone(bot.chat, run, ": done")
    assert (await bot.api("GET", f"/api/tasks/{run}/state"))[1]["state"] == "COMPLETED"

    rewired = fed("[]")
    rewired["edges"][0]["sourceHandle"] = "json"
    bot.write("graphs/fed.json", rewired)
    answer = await bot.chat.ask(f"/rollback {run} —mended parse")
    assert "runs again from first" in answer and "`/run fed` uses the new one" in answer


async def test_a_repeated_call_of_the_api_acts_once(bot):
    bot.write("graphs/ship.json", asking())
    run = await start(bot, "ship")
    await milestone(bot.chat, run, " asks")

    async def twice(path, **body):
        return [(await bot.api("POST", f"/api/tasks/{run}/{path}", json=body))[0] for _ in "ab"]

    async def state():
        return (await bot.api("GET", f"/api/tasks/{run}/state"))[1]

    assert await twice("submit", node_id="ask", content="Yes") == [200, 400]
    assert await twice("nodes/ask/reset", attempt=(await state())["attempt"]) == [200, 400]
    await milestone(bot.chat, run, " asks", 2)
    assert (await state())["nodes"]["ask"]["question"]["earlier"]["text"] == "Yes"
    assert [row[:2] for row in audited(bot)] == [
        ("admin API", "answered"),
        ("admin API", "rolled back"),
    ]
