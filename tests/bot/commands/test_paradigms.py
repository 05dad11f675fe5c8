import json

import pytest

from bot.cli.main import main
from tests.fakes.author import hints, inject, use, write

GOOD = "name: x\nhooks:\n  on_loop_start:\n    - injection: {content: posted}\n"
BROKEN = GOOD.replace("on_loop_start", "on_loop_strat")


async def test_the_picker_switches_only_its_own_session(bot):
    picker = await bot.chat.answer("/paradigms", "member")
    names = ["default", "coder", "plan-only", "researcher", "strict-finish"]
    assert picker.commands == [f"/paradigm {name}" for name in names]
    await bot.chat.ask("/paradigm Plan-Only", "member")
    await bot.restart()
    for sender in ("member", "owner"):
        await bot.chat.ask("hi", sender)
    assert (len(hints(bot, 0)), hints(bot, 1)) == (1, [])
    assert 'Did you mean "coder"?' in await bot.chat.ask("/paradigm codr")


async def test_a_file_in_the_home_replaces_the_bundled_one(bot):
    assert "run-tests.sh" in await bot.chat.ask("/paradigm show coder")
    bot.write("paradigms/coder.yaml", GOOD)
    await bot.chat.ask("/paradigm coder")
    await bot.chat.ask("hi")
    assert hints(bot) == ["posted"]


async def test_a_broken_edit_leaves_the_last_good_version_also_after_a_restart(bot):
    await use(bot, on_loop_start=inject("good"))
    bot.write("paradigms/mine.yaml", BROKEN)
    await bot.chat.ask("one")
    assert "still in use" in (await bot.chat.gets("line 3: unknown stage")).text
    await bot.restart()
    await bot.chat.ask("two")
    assert hints(bot, 0) == hints(bot, 1) == ["good"]
    bot.write("paradigms/never.yaml", BROKEN)
    assert "not in use" in await bot.chat.ask("/paradigm never")


async def test_a_deleted_paradigm_falls_back_to_the_default_with_a_notice(bot):
    await use(bot, on_loop_start=inject("good"))
    (bot.home.root / "paradigms/mine.yaml").unlink()
    await bot.chat.ask("hi")
    assert hints(bot) == [] and any("mine" in text for text in bot.chat.texts()[1:])


async def test_a_switch_names_the_commands_that_install_what_is_missing(bot):
    needs = [(kind, "absent") for kind in ("skill", "mcp", "agentloop", "sensor", "graph")]
    needs += [("agentloop", "coder"), ("sensor", "feishu")]
    write(bot, top={"dependency": [{"type": kind, "id": name} for kind, name in needs]})
    answer = await bot.chat.answer("/paradigm mine")
    assert answer.commands == [f"/install {kind} {name}" for kind, name in needs[:5]]
    assert all(command in answer.text for command in answer.commands)


async def test_a_paradigm_named_show_with_no_description_is_listed_and_chosen(bot):
    bot.write("paradigms/show.yaml", GOOD)
    picker = await bot.chat.answer("/paradigms")
    assert "- **show**" in picker.text.splitlines() and "/paradigm show" in picker.commands
    assert "uses **show**" in await bot.chat.ask("/paradigm show")
    assert "posted" in await bot.chat.ask("/paradigm show show")


async def test_a_sensor_lists_and_sets_modes_but_not_for_a_stranger(bot):
    assert {"id": "coder", "name": "coder"} in bot.chat.session["modes"]["availableModes"]
    for sender, outcome in (("nobody", "error"), ("owner", "result")):
        params = {"modeId": "plan-only", "_meta": bot.chat.origin(sender)}
        assert outcome in await bot.chat.call("session/set_mode", params)
    await bot.chat.ask("hi")
    assert "change nothing" in hints(bot)[0]


async def test_the_api_saves_reads_and_switches_and_refuses_bad_input(bot):
    async def post(path, **body):
        return await bot.api("POST", f"/api/{path}", json=body)

    await bot.chat.ask("one")
    session = (await bot.api("GET", "/api/sessions"))[1][0]["id"]
    assert (await post("paradigms/new", content=GOOD))[0] == 200
    status, body = await post("paradigms/new", content=BROKEN)
    assert status == 400 and "line 3" in body["error"]["message"]
    assert (await post("paradigms/..%2Fout", content=GOOD))[0] == 400
    assert (await bot.api("GET", "/api/paradigms/new"))[1]["content"] == GOOD
    assert "new" in [each["name"] for each in (await bot.api("GET", "/api/paradigms"))[1]]
    assert (await post("sessions/none/paradigm", paradigm="new"))[0] == 404
    assert (await post(f"sessions/{session}/paradigm", paradigm="none"))[0] == 404
    assert (await post(f"sessions/{session}/paradigm", paradigm="new"))[0] == 200
    await bot.chat.ask("two")
    assert hints(bot) == ["posted"]


SERVER = {"command": "x", "args": ["--token", "hunter2"], "url": "https://h/?key=hunter2"}


@pytest.mark.parametrize(
    ("name", "content", "status", "words"),
    [
        ("a.yaml", GOOD, 0, '"loop_end_max_retry": 3'),
        ("a.yaml", BROKEN, 1, "line 3"),
        ("SKILL.md", "---\nname: a\ndescription: Does b.\n---\n", 0, "Does b."),
        ("SKILL.md", "Only text", 1, "line 1"),
        ("settings.json", {"admin": {"token": "hunter2"}, "Language": "ZH"}, 0, '"zh"'),
        ("other.json", {"main": {"openai:m": {"api_keys": ["hunter2"]}}}, 0, "openai:m"),
        ("other.json", {"mcpServers": {"s": SERVER}}, 0, "--token"),
        ("other.json", {"feishu": {"env": {"APP_SECRET": "hunter2"}}}, 0, "APP_SECRET"),
        ("other.json", {"what": 1}, 1, "settings.json"),
        ("file.json", {"default_permission": "open"}, 1, "line 1"),
        ("cron.json", [{"title": "a", "trigger_time": "8:05"}], 0, "08:05"),
        ("cron.json", [{"title": "a", "trigger_time": "28:05"}], 1, "line 1"),
    ],
)
def test_check_reads_each_kind_and_masks_secrets(home, capsys, name, content, status, words):
    (home.root / "settings.json").write_text('{"language": "en"}')
    path = home.root.parent / name
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    assert main(["check", "--json", str(path), "--home", str(home.root)]) == status
    out, errors = capsys.readouterr()
    assert words in (errors if status else out) and "hunter2" not in out + errors
