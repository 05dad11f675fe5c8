import re
from pathlib import Path

import pytest

from core.base.rights import OWNER_SPACE
from core.memory.memory import Note
from tests.core.sandbox.rig import share_packages
from tests.fakes.author import LIST, check, finish, hints, inject, needs_sandbox, sent, use
from tests.fakes.models.provider import Say
from tests.fakes.web.sites import Site

ROOT = Path(__file__).parents[3]


def calling(name, **arguments):
    return Say(calls=[(name, arguments)])


def file(action, path, **more):
    return check("file_operation", action=action, path=path, **more)


async def test_memos_are_injected_by_kind_and_count_from_this_chat_only(bot):
    memos = [Note("work_exp", "older"), Note("cognition", "fact"), Note("work_exp", "newer")]
    await bot.parts.memory.add(OWNER_SPACE, memos)
    kinds = [{}, {"type": "light"}, {"type": "cognition"}, {"type": "work_exp", "count": 1}]
    for sender in ("owner", "member"):
        await use(bot, sender, on_loop_start=[{"memo_injection": each} for each in kinds])
        await bot.chat.ask("hi", sender)
    found = [re.findall("older|fact|newer", hint) for hint in hints(bot, 0)]
    assert found == [["newer", "fact", "older"], ["newer", "older"], ["fact"], ["newer"]]
    assert hints(bot) == []


async def test_skills_are_searched_and_described(bot):
    bot.write("skills/expenses/SKILL.md", "---\nname: expenses\ndescription: Files claims.\n---\n")
    asked = [check("skill_info", skills=each) for each in (["expenses"], ["expenses", "absent"])]
    await use(bot, on_loop_start=[{"search": {"query": "@USERQUERY"}}, *asked])
    await bot.chat.ask("claims")
    found, whole, partial = hints(bot)
    assert 'skill "expenses"' in found
    assert whole == "- expenses: Files claims.\n\nYES" and partial.startswith("NO")


async def test_a_tool_check_wants_one_call_of_this_turn_to_match(bot):
    def wants(condition):
        return check("tool_use_check", name="FileSystem", parameter_check=condition, delay=3)

    both, apart = [{"action": "read"}, {"path": "a"}], [{"action": "list"}, {"path": "a"}]
    await use(bot, on_loop_epoch=[wants(each) for each in ("path", "content", both, apart)])
    bot.provider.script(LIST, calling("FileSystem", action="read", path="a", content=" "), "ok")
    await bot.chat.ask("one")
    assert hints(bot) == ["YES", "NO", "YES", "NO"]
    bot.provider.script(LIST, LIST, "ok")
    await bot.chat.ask("two")
    assert hints(bot) == ["NO"] * 4


async def test_file_operations_have_the_rights_of_the_file_tool(bot, tmp_path):
    (tmp_path / "host.txt").write_text("private")
    steps = [file("write_in", "@TASKSPACE/n", content="a"), file("add_in", "n", content="b")]
    steps += [file("read", "n"), file("exist_check", "n"), file("delete", "n")]
    steps += [file("exist_check", "n"), file("read", str(tmp_path / "host.txt"))]
    await use(bot, on_loop_start=steps)
    await bot.chat.ask("hi")
    assert hints(bot) == ["YES", "YES", "ab\n\nYES", "YES", "YES", "NO", "NO"]


async def test_references_are_filled_in_once_and_others_stay(bot):
    bot.write("core/SOUL.md", "Soul of @INFO")
    bot.write("core/info.json", {"a": 1})
    bot.write("core/MEMORY.md", "tea")
    text = "{{ @SOUL }}|读@INFO|@MEMORY|{{@TASKSPACE}}|@USERQUERY|@NOPE {{@NOPE}} bob@SOUL.com"
    hooks = [inject(text), file("read", "@SOUL", successed_prompt="@TASKSPACE")]
    for sender in ("owner", "member"):
        await use(bot, sender, on_loop_start=hooks)
        await bot.chat.ask("say @MEMORY", sender)
    rest = "/agent_vm|say @MEMORY|@NOPE {{@NOPE}} bob@SOUL.com"
    assert hints(bot, 0) == [f'Soul of @INFO|读{{"a": 1}}|tea|{rest}', "Soul of @INFO\n\n/agent_vm"]
    assert hints(bot)[0] == f"Soul of @INFO|读||{rest}"


async def test_a_persons_text_in_a_path_stays_in_the_workspace(bot, tmp_path):
    (tmp_path / "host.txt").write_text("private")
    bot.write("file.json", {"permissions": {"readonly": [str(tmp_path)]}})
    bot.write("agent_vm/notes/a.txt", "mine")
    (bot.home.root / "agent_vm/link").symlink_to(tmp_path / "host.txt")
    await use(bot, on_loop_start=file("read", "@USERQUERY"))
    for path in ("notes/a.txt", f"{tmp_path}/host.txt", "../../host.txt", "link", "@SOUL"):
        await bot.chat.ask(path)
    assert [hints(bot, n) for n in range(5)] == [["mine\n\nYES"], *[["NO"]] * 4]


@needs_sandbox
async def test_a_command_runs_in_the_workspace_wherever_the_model_has_gone(bot):
    logged = check("command_run", command="pwd; echo '@USERQUERY'", return_log=True, delay=2)
    await use(bot, on_loop_epoch=[logged, check("command_on", command="echo no; exit 3", delay=2)])
    bot.provider.script(calling("Bash", command="cd /tmp"), "ok")
    await bot.chat.ask("it's $(pwd)")
    assert hints(bot) == ["/agent_vm\nit's $(pwd)\n\nYES", "NO"]


@needs_sandbox
async def test_a_hook_that_hangs_or_throws_fails_whatever_is_expected(bot, monkeypatch):
    monkeypatch.setattr(bot.parts.memory, "latest", None)
    bot.configure(limits={"hook_seconds": 0.3})
    broken = [check("command_run", command="sleep 600", expect="fail")]
    broken += [check("memo_injection", expect="fail")]
    await use(bot, top={"loop_end_max_retry": 1}, on_loop_end=broken)
    await bot.chat.ask("hi")
    assert hints(bot)[:2] == ["NO", "NO"]
    trace = await bot.chat.ask("/trace")
    assert "stopped after 0.3 seconds" in trace and "TypeError" in trace


@needs_sandbox
async def test_the_trace_shows_the_end_of_a_failed_commands_output_and_the_model_does_not(bot):
    failing = {"command_run": {"command": "seq 500; no-such-program"}}
    await use(bot, top={"loop_end_max_retry": 1}, on_loop_end=failing)
    await bot.chat.ask("hi")
    assert hints(bot)[0] == "This check is unmet: command_run: seq 500; no-such-program"
    assert "no-such-program: command not found" in await bot.chat.ask("/trace")


@pytest.mark.parametrize(
    ("name", "english", "chinese"),
    [
        ("researcher", "no source was read", "没有读过任何来源"),
        ("strict-finish", "no summary was handed in", "没有提交总结"),
        pytest.param("coder", "the tests have not passed", "测试没有通过", marks=needs_sandbox),
    ],
)
async def test_a_bundled_paradigm_says_what_is_unmet_in_plain_words(bot, name, english, chinese):
    await share_packages(bot.home)
    await bot.chat.ask(f"/paradigm {name}")
    bot.provider.default = "Done."
    for language, words in (("en", english), ("zh", chinese)):
        bot.configure(language=language)
        answer = await bot.chat.ask("go")
        assert f"\n- {words}" in answer and "_" not in answer


async def test_strict_finish_ends_only_with_a_summary(bot):
    await bot.chat.ask("/paradigm strict-finish")
    bot.provider.script("Hello.", finish(""), finish("All done."))
    assert "All done." in await bot.chat.ask("go")
    assert all("with a summary" in hints(bot, n)[0] for n in (1, 2))


async def test_plan_only_holds_back_changes_and_lets_reading_through(bot):
    await bot.chat.ask("/paradigm plan-only")
    bot.provider.script(
        calling("bash", command="touch made"),
        calling("FileSystem", action="write", path="made", content=""),
        calling("FileSystem", action='"write"', path="made", content=""),
        calling("Memo", action="add", memo_data={"work_exp": "x"}),
        *(LIST, calling("FileSystem", action=None, Action="write", path="made", content="")),
        "The plan.",
    )
    assert await bot.chat.ask("go") == "The plan."
    assert ["Not run" in result for result in sent(bot, "tool")] == [True] * 4 + [False, True]
    assert not (bot.home.root / "agent_vm/made").exists()


async def test_researcher_ends_only_when_a_source_was_really_read(bot):
    bot.write("agent_vm/paper.md", "Cats purr.")
    await bot.chat.ask("/paradigm researcher")
    absent, there = (calling("FileSystem", action="read", path=p) for p in ("no", "paper.md"))
    bot.provider.script(absent, "They purr.", there, "They purr.")
    assert await bot.chat.ask("go") == "They purr."
    assert "read no source" in hints(bot, 2)[0] and len(bot.provider.requests) == 4


async def test_researcher_takes_a_page_that_was_read_but_not_one_that_was_missing(bot):
    async with Site() as site:
        bot.configure(fetch_allow=[site.host], limits={"fetch_seconds": 120})
        urls = f"{site.url}/absent", site.serve("/cats", "<p>Cats purr at 25 Hz.</p>", "text/html")
        absent, there = (calling("Fetch", source="web", url=url) for url in urls)
        await bot.chat.ask("/paradigm researcher")
        bot.provider.script(absent, "They purr.", there, "They purr.")
        assert await bot.chat.ask(f"Read {urls[1]}") == "They purr."
    assert "read no source" in hints(bot, 2)[0] and "25 Hz" in sent(bot, "tool")[-1]
    assert len(bot.provider.requests) == 4


@needs_sandbox
async def test_coder_ends_only_when_the_tests_pass(bot):
    await share_packages(bot.home)

    def saves(value):
        test = f"import unittest\nclass T(unittest.TestCase):\n def test(self): assert {value}\n"
        return calling("FileSystem", action="write", path="tests/test_it.py", content=test)

    await bot.chat.ask("/paradigm coder")
    bot.provider.script("Done.", saves("1 == 2"), "Done.", saves("True"), "Done.")
    assert await bot.chat.ask("go") == "Done."
    assert "do not pass" in hints(bot, 1)[0] and "AssertionError" in hints(bot, 3)[0]
    assert len(bot.provider.requests) == 5
    assert "FAILED (failures=1)" in await bot.chat.ask("/trace")


async def test_the_manuals_example_does_what_the_manual_says(bot):
    manual = (ROOT / "docs/paradigms.md").read_text()
    bot.write("paradigms/claims.yaml", re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    await bot.chat.ask("/paradigm claims")
    save = calling("FileSystem", action="write", path="claims.csv", content="taxi,38")
    bot.provider.script("Noted: taxi, 38 yuan.", save, "Saved.")
    assert "taxi, 38 yuan" in await bot.chat.ask("A claim: taxi, 38 yuan")
    assert hints(bot, 0) == ["Ask for the receipt if none is attached."]
    assert hints(bot, 1)[0] == "Record it in /agent_vm/claims.csv with FileSystem first."
    assert re.search(r"```text\n(.*?)\n```", manual, re.S)[1] in await bot.chat.ask("/trace")

    add = {"action": "edit", "old_string": "38", "new_string": "38\nlunch,25"}
    bot.provider.script(
        "Noted.", calling("FileSystem", path="/agent_vm/claims.csv", **add), "Saved."
    )
    await bot.chat.ask("A claim: lunch, 25 yuan")
    assert (bot.home.root / "agent_vm/claims.csv").read_text() == "taxi,38\nlunch,25"
    assert len(bot.provider.requests) == 6


def test_the_operating_rules_stay_small():
    assert len((ROOT / "core/paradigm/rules.md").read_bytes()) <= 1900
