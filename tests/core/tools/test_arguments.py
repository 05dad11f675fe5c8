from datetime import UTC, datetime, timedelta

import pytest
from pydantic import Field

from core.base.errors import ToolError
from core.tools.arguments import Arguments
from tests.fakes.models.provider import Say


class Query(Arguments):
    top_k: int = 0


class Call(Arguments):
    topk: int = 0
    query: Query | None = None


@pytest.mark.parametrize("name", ["topk", "top_k", "topK", "Top-K"])
def test_any_spelling_of_a_name_is_taken_at_any_depth(name):
    call = Call.parse({name: 1, "query": {name: 2}})
    assert (call.topk, call.query.top_k) == (1, 2)


@pytest.mark.parametrize("names", [("topk", "top_k"), ("topK", "top_k")])
def test_two_spellings_of_one_name_are_refused(names):
    with pytest.raises(ToolError, match="top_k: no such argument; use topk"):
        Call.parse(dict(zip(names, (1, 2), strict=True)))


def filled(request, tool, blank, **meant):
    """A call with every other argument that the model was told of set to `blank`."""
    specs = {each["function"]["name"]: each["function"] for each in request.body["tools"]}
    return tool, dict.fromkeys(specs[tool]["parameters"]["properties"], blank) | meant


async def results_of(bot, *calls):
    bot.provider.script(Say(calls=list(calls)), Say("Done."))
    await bot.chat.ask("go")
    return [each["content"] for each in bot.provider.requests[-1].body["messages"][-len(calls) :]]


async def test_an_alarm_among_blanks_rings_once_and_none_rings_every_second(process, provider):
    await process.chat.ask("hello")
    at, first = f"{datetime.now(UTC) + timedelta(1):%FT%T}Z", provider.requests[0]
    calls = [filled(first, "Cron", b, action="add", name=f"Tea {b}", at=at) for b in ("", 0)]
    calls.append(filled(first, "Cron", "", action="add", name="Flood", at=at, every=1))
    *stored, refused = await results_of(process, *calls)
    assert all(": once; next due" in each for each in stored)
    assert "60 seconds apart" in refused and "only `at`" in refused
    entries = process.read("core/cron.json")
    assert [(each.get("every"), each["active"]) for each in entries] == [(None, True)] * 2


async def test_every_tool_takes_a_blank_as_not_given(new_bot, provider):
    new_bot.write("skills/notes/SKILL.md", "---\nname: notes\ndescription: Plums.\n---\nPlums.")
    new_bot.write("agent_vm/plums.txt", "Plums.")
    bot = await new_bot.start()
    await bot.chat.ask("hello")
    meant = {
        "Bash": {"command": "echo plums"},
        "FileSystem": {"action": "list"},
        "Fetch": {"source": "skill", "name": "notes"},
        "Search": {"route": "skill", "query": "plums"},
        "Cron": {"action": "list"},
        "Memo": {"action": "search", "query": {"prompt": "pears", "date": 0, "top_k": ""}},
        "Task": {"action": "list_graphs"},
    }
    plain = await results_of(bot, *meant.items())
    assert not any("Invalid" in each for each in plain)
    for blank in ("", " ", 0, None):
        calls = [filled(provider.requests[0], tool, blank, **meant[tool]) for tool in meant]
        assert await results_of(bot, *calls) == plain, blank


async def test_no_other_optional_argument_lacks_a_blank(bot):
    """A model that fills in everything must choose a value for these, so each needs a rule."""
    await bot.chat.ask("hello")
    specs = [each["function"]["parameters"] for each in bot.provider.requests[0].body["tools"]]
    choices = {
        name
        for spec in specs
        for name, each in spec["properties"].items()
        if name not in spec["required"] and ("enum" in each or each["type"] == "boolean")
    }
    assert choices == {"active", "replace_all"}  # The second is false unless given.


async def test_a_blank_that_has_a_meaning_keeps_it(bot):
    def files(action, path, **more):
        return "FileSystem", {"action": action, "path": path, "destination": "", "limit": 0} | more

    await results_of(
        bot,
        files("write", "empty.txt", content=""),
        files("write", "zero.txt", content=0),
        files("write", "gap.txt", content="a b"),
        files("edit", "gap.txt", old_string=" ", new_string=""),
        ("Cron", {"action": "add", "name": "Tea", "every": 60}),
        ("Cron", {"action": "update", "name": "Tea", "active": False, "every": "0", "cron": False}),
        ("finish_task", {"summary": 0}),
    )
    texts = {path.stem: path.read_text() for path in bot.home.root.glob("agent_vm/*.txt")}
    assert texts == {"empty": "", "zero": "0", "gap": "ab"}
    assert bot.chat.texts()[-1] == "0"
    (entry,) = bot.read("core/cron.json")
    assert (entry["every"], entry["active"]) == (60, False)


def test_free_objects_and_required_arguments_are_left_as_they_are():
    class Free(Arguments):
        count: int
        values: dict = Field(default_factory=dict)
        names: list[str] = Field(default_factory=list)

    values = {"a": "", "b": 0, "c": False, "d": None}
    call = Free.parse({"count": 0, "values": values, "names": [""], "unknown": ""})
    assert (call.count, call.values, call.names) == (0, values, [])
