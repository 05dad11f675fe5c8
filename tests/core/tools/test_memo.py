import json
import re

import pytest

from core.base.conversation import OWNER_CHAT
from core.base.errors import ToolError
from core.base.rights import Role
from core.config.settings import Settings
from core.memory.memory import Memory
from core.tools.memo import MemoTool
from core.tools.tool import Caller


async def no_model(texts):
    return None


@pytest.fixture
def tool(db, home):
    settings = Settings(timezone="Asia/Shanghai")
    return MemoTool(Memory(db, home, lambda: settings, print, no_model), db)


@pytest.fixture
def memo(tool):
    async def memo(role=Role.OWNER, **arguments):
        action = await tool.prepare(arguments, Caller(role, OWNER_CHAT, "s1"))
        assert action.read_only == (arguments["action"] == "search")
        return (await action.run()).text

    return memo


def test_the_spec_is_small(tool):
    spec = {
        "name": "Memo",
        "description": tool.spec.description,
        "parameters": tool.spec.parameters,
    }
    assert len(json.dumps(spec, separators=(",", ":"))) <= 1050


async def test_all_five_kinds_are_saved_found_and_forgotten(memo):
    data = {
        "short_term": "tea order is open",
        "work_exp": ["steep tea briefly", "warm the tea pot"],
        "user_profile": "likes green tea",
        "cognition": ["tea has caffeine"],
        "events": [{"time": "2026-03-14T01:30Z", "event": "tea tasting"}],
    }
    assert (await memo(action="add", memo_data=data)).count("Saved") == 6
    everything = await memo(action="search", query="tea")
    assert all(kind in everything for kind in data)
    one = await memo(action="search", query={"prompt": "tea", "date": "2026-03-14", "top_k": 3})
    code = re.fullmatch(r"\[(\w{5})\] 2026-03-14 09:30 events: tea tasting", one)[1]
    await memo(action="forget", id=code)
    assert "Nothing" in await memo(action="search", query="tasting")


async def test_objects_inside_strings_are_understood(memo):
    await memo(action="add", memo_data='{"cognition": "tea is hot", "events": "bought tea"}')
    assert len((await memo(action="search", query='{"prompt":"tea","top_k":1}')).splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ({"action": "add"}, "needs memo_data"),
        ({"action": "add", "memo_data": {"cognition": " "}}, "needs memo_data"),
        ({"action": "add", "memo_data": {"cognition": ["x"] * 51}}, "1 to 50"),
        ({"action": "add", "memo_data": {"profile": "x"}}, "memo_data.profile"),
        ({"action": "add", "memo_data": {"facts": "x"}}, "use short_term or .* or events"),
        ({"action": "add", "memo_data": "Likes tea"}, "an object with keys among short_term, "),
        ({"action": "add", "memo_data": {"events": [{"event": "x", "on": 1}]}}, "time or event"),
        ({"action": "add", "memo_data": {"events": [[1]]}}, "events.0: .* among time, event"),
        ({"action": "search", "query": {"text": "x"}}, "use prompt or date or top_k"),
        ({"action": "add", "memo_data": {"cognition": ["kept?", "x" * 2001]}}, "at most 2000"),
        ({"action": "add", "memo_data": {"events": {"time": "soon", "event": "x"}}}, "not a date"),
        ({"action": "forget"}, "needs id"),
        ({"action": "forget", "id": "zzzzz"}, "no entry"),
        ({"action": "search", "role": Role.EVENT}, "no memory"),
    ],
)
async def test_a_bad_call_says_how_to_correct_it_and_saves_nothing(memo, arguments, hint):
    with pytest.raises(ToolError, match=hint):
        await memo(**arguments)
    assert "Nothing" in await memo(action="search")


async def test_half_of_a_character_in_json_text_does_not_lose_the_memo(memo):
    assert "Likes tea" in await memo(action="add", memo_data='{"cognition": "Likes tea \\ud83d"}')


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Lives in New York City", "Lives in San Francisco, California"),
        ("用户住在柏林", "用户住在里斯本"),
    ],
)
@pytest.mark.parametrize("by_text", [False, True])
async def test_a_new_fact_shows_the_one_it_may_replace_and_one_call_corrects_it(
    memo, home, old, new, by_text
):
    await memo(action="add", memo_data={"user_profile": [old, "Likes green tea"]})
    receipt = await memo(action="add", memo_data={"user_profile": [new]})
    _, _, other, _ = receipt.splitlines()
    code, text = re.fullmatch(r"\[(\w+)\] (.*)", other).groups()
    assert text == old
    named = f"- {old}" if by_text else code
    assert "In place of" in await memo(action="add", id=named, memo_data={"cognition": [new]})
    assert (home.root / "core/MEMORY.md").read_text() == f"- Likes green tea\n- {new}\n"
    assert old not in await memo(action="search", query=old)
    await memo(action="add", id=new, memo_data={"user_profile": [old]})  # One can move back.
    assert (home.root / "core/MEMORY.md").read_text() == f"- Likes green tea\n- {old}\n"


async def test_the_profile_is_shown_with_a_fact_for_it_though_they_share_no_word(memo):
    await memo(action="add", memo_data={"user_profile": "Lives in Berlin", "cognition": "Tea"})
    receipt = await memo(action="add", memo_data={"user_profile": "Moved to Lisbon"})
    assert [line[8:] for line in receipt.splitlines()[2:]] == ["Lives in Berlin"]
    assert "Berlin" not in await memo(action="add", memo_data={"cognition": "Lisbon is hilly"})


async def test_correcting_what_is_not_there_saves_nothing(memo):
    with pytest.raises(ToolError, match="nothing was saved"):
        await memo(action="add", id="zzzzz", memo_data={"user_profile": ["Lives in Lisbon"]})
    assert "Nothing" in await memo(action="search", query="Lisbon")
