import asyncio
import base64
import hashlib
import json
import os
import zipfile

from tests.fakes.bot import eventually
from tests.fakes.market import (
    GRAPH,
    MANIFEST,
    ONE_OF_EACH,
    PARADIGM,
    SENSOR,
    SERVER,
    SKILL,
    install,
)

TOKEN = "tok-5ecret-0123456789"


def attached(name, text):
    blob = base64.b64encode(text.encode()).decode()
    return [{"type": "resource", "resource": {"uri": name, "blob": blob}}]


def staged(bot):
    """Unlike `Path.glob`, the walk allows for a folder that is deleted meanwhile."""
    return [name for _, _, names in os.walk(bot.home.state / "installs") for name in names]


async def test_one_of_each_kind_is_installed_used_and_uninstalled(bot, market, snapshot):
    before = snapshot()
    listing = await bot.chat.answer("/market")
    assert listing.commands == [f"/install {kind} {name}" for kind, name in ONE_OF_EACH.items()]
    for kind, name in ONE_OF_EACH.items():
        assert f"{name} is installed" in (await install(bot.chat, f"{kind} {name}")).text
    assert "thermo" in await bot.chat.ask("/sensors")
    assert "expenses" in await bot.chat.ask("/skills") and "modern" in await bot.chat.ask("/mcp")
    assert "terse" in await bot.chat.ask("/paradigm terse")
    await bot.chat.say("/run greet")
    await bot.chat.gets("Hello from the market")
    digest = hashlib.sha256(PARADIGM.encode()).hexdigest()
    source = market.settings["agentloops"]
    assert (source, digest) in bot.rows("SELECT source, sha256 FROM installed")
    audited = ("chat:owner", "installed", "paradigm terse", f"{source} terse sha256:{digest}")
    assert audited in bot.rows("SELECT who, action, subject, detail FROM audit")
    assert (await bot.chat.ask("/market")).count("(installed)") == 5

    for command in (await bot.chat.answer("/uninstall")).commands:
        assert "is uninstalled" in await bot.chat.ask(command)
    changed = {str(name) for name, _ in snapshot().items() ^ before.items()}
    assert changed <= {"graphs", "activate_sensor.json", "mcp_config.json"}
    assert bot.read("mcp_config.json") == {"mcpServers": {}}
    assert bot.rows("SELECT * FROM installed") == []
    assert "has no skill" in await bot.chat.ask("/uninstall skill expenses")
    assert "bundled" in await bot.chat.ask("/uninstall sensor feishu")


async def test_what_was_shown_is_installed_once_even_after_a_restart(bot, market, snapshot):
    before = snapshot()
    question = await bot.chat.answer("/install sensor thermo")
    assert 'VERSION = "first"' in question.text and "outside the sandbox" in question.text
    assert snapshot() == before
    market.put("sensors/sensors/thermo/thermo.py", SENSOR.format("swapped"))
    await bot.restart()
    assert "owner" in await bot.chat.ask(question.commands[0], "member")
    answers = await asyncio.gather(*(bot.chat.ask(question.commands[0]) for _ in range(2)))
    assert "is installed" in answers[0] and "answered already" in answers[1]
    assert "/sensor set thermo THERMO_TOKEN" in answers[0] and "INTERVAL" not in answers[0]
    assert "/sensor enable thermo" in answers[0]
    assert (bot.home.root / "sensor/thermo/thermo.py").read_text() == SENSOR.format("first")
    assert len(bot.rows("SELECT * FROM audit")) == 1
    await eventually(lambda: not staged(bot))


async def test_a_question_can_be_declined_and_expires(bot, snapshot):
    before = snapshot()
    question = await bot.chat.answer("/install mcp modern")
    assert "not installed" in await bot.chat.ask(question.commands[1])
    assert "answered already" in await bot.chat.ask(question.commands[0])
    assert bot.rows("SELECT action FROM audit") == [("declined",)] and snapshot() == before
    bot.configure(limits={"approval_seconds": 0.01})
    question = await bot.chat.answer("/install mcp modern")
    await eventually(lambda: not bot.rows("SELECT * FROM requests") and not staged(bot))
    assert "expired" in await bot.chat.ask(question.commands[0])


async def test_staged_files_that_were_changed_are_not_installed(bot):
    question = await bot.chat.answer("/install sensor thermo")
    [kept] = (bot.home.state / "installs").glob("*/*.zip")
    with zipfile.ZipFile(kept, "w") as archive:
        archive.writestr("thermo.py", "print('other')")
    assert "has changed" in await bot.chat.ask(question.commands[0])
    assert not (bot.home.root / "sensor/thermo").exists()


async def test_only_what_brings_code_or_replaces_something_asks(bot, market):
    hook = PARADIGM + "    - command_run: {command: make lint}\n"
    runner = {"nodes": [{"id": "a", "type": "command", "config": {"command": "make clean"}}]}
    long = "# padding\n" * 400 + "print('the end')\n"
    for words, shown in {
        f"paradigm {market.put('a.yaml', hook)}": "$ make lint",
        f"graph {market.put('b.json', runner)}": "make clean",
        "skill expenses": "print(1)",
        f"paradigm {market.put('coder.yaml', PARADIGM)}": "takes the place",
        f"sensor {market.put('long.py', long)}": "attached file",
    }.items():
        question = await bot.chat.answer(f"/install {words}")
        assert shown in question.text and question.commands[0].startswith("/install yes")
    assert b"the end" in bot.chat.received[-1].file
    assert len((await bot.chat.answer("/install yes")).commands) == 5
    for words in ("graph greet", "agentloop terse", f"skills {market.put('SKILL.md', SKILL)}"):
        assert "is installed" in await bot.chat.ask(f"/install {words}")


async def test_a_download_holds_up_no_chat_and_goes_on_after_a_restart(bot, market):
    market.gate.clear()
    market.password = TOKEN
    address = market.put("x/terse.yaml", PARADIGM).replace("://", f"://me:{TOKEN}@")
    receipt = await bot.chat.say(f"/install paradigm {address}")
    await eventually(lambda: market.requests)
    assert "echo" in await bot.chat.ask("hello")
    await bot.restart()
    market.gate.set()
    assert "terse is installed" in (await bot.chat.answers_to(receipt))[-1].text


async def test_a_token_in_a_source_reaches_no_chat_log_record_or_model(bot, market, provider):
    market.password = TOKEN
    inside = market.url.replace("://", f"://me:{TOKEN}@")
    market.put("terse.yaml", PARADIGM)
    pasted = json.dumps({"mcpServers": {"m": SERVER | {"env": {"API_KEY": TOKEN}}}})
    for words, result in {
        f"mcp {pasted}": "is installed",
        f"paradigm {market.url}/terse.yaml?token={TOKEN}": "is installed",
        f"skill {inside}/skills.git#all/expenses": "is installed",
        f"skill {inside}/skills.git#nowhere": "no such branch",
        f"graph {inside}/gone.json": "HTTP 404",
        f"graph {inside.removeprefix('http://')}/a.json": "cannot be read",
        f"{inside}/terse.yaml": "kind comes first",
    }.items():
        assert result in (await install(bot.chat, words)).text, words
    await bot.chat.ask("hello")
    await eventually(lambda: not staged(bot))
    await bot.stop()
    seen = json.dumps([bot.chat.lines, str(provider.requests)]).encode() + bot.everything_stored()
    assert TOKEN.encode() not in seen
    assert bot.read("mcp_config.json")["mcpServers"]["m"]["env"] == {"API_KEY": TOKEN}


async def test_a_file_comes_with_the_command_or_before_it_or_by_its_path(bot):
    assert "one is installed" in await bot.chat.ask(
        "/install paradigm", blocks=attached("one.yaml", PARADIGM)
    )
    await bot.chat.say("", blocks=attached("two (1).json", json.dumps(GRAPH)))
    assert "two is installed" in await bot.chat.ask("/install graph")
    await bot.chat.ask("look", blocks=attached("three.yml", PARADIGM))
    assert "three is installed" in await bot.chat.ask("/install paradigm")
    path = "/agent_vm/sensor/files/chat/three.yml"
    assert "three is up to date" in await bot.chat.ask(f"/install paradigm {path}")
    again = attached("one.yaml", PARADIGM.replace("Be terse", "Be brief"))
    assert "one is updated" in (await install(bot.chat, "paradigm", blocks=again)).text
    assert "/install skill expenses" in (await bot.chat.answer("/install skill")).commands


async def test_a_link_in_the_workspace_does_not_lead_out_of_it(bot, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/mine.yaml").write_text(PARADIGM)
    (bot.home.root / "agent_vm/door").symlink_to(tmp_path / "outside")
    for path in ("door", "door/mine.yaml", "../../outside/mine.yaml"):
        assert "leads out" in await bot.chat.ask(f"/install paradigm /agent_vm/{path}")


async def test_a_paradigms_dependencies_are_offered_with_it(bot, market):
    needs = "dependency: [{type: graph, id: greet}, {type: sensor, id: feishu}]\n"
    market.put("agentloops/agentloops/terse.yaml", needs + PARADIGM)
    answer = await bot.chat.answer("/install paradigm terse")
    assert answer.commands == ["/install graph greet", "/paradigm terse"]
    await bot.chat.ask(answer.commands[0])
    assert "needs" not in await bot.chat.ask("/paradigm terse")


async def test_the_listing_marks_updates_and_survives_markets_that_are_down(bot, market):
    await install(bot.chat, "paradigm terse")
    await install(bot.chat, "graph greet")
    market.put("agentloops/agentloops/terse.yaml", PARADIGM + "description: new\n")
    market.put("skills/registry.json", 503)
    market.put("mcps/registry.json", '{"mcps": [')
    market.entries("sensors").extend([7, {"name": "../up"}, {"name": None}])
    answer = await bot.chat.answer("/market")
    assert "**terse** (has an update)" in answer.text and "**greet** (installed)" in answer.text
    assert "market of skills" in answer.text and "market of mcps" in answer.text
    assert answer.commands == ["/install paradigm terse", "/install sensor thermo"]
    found = await bot.chat.answer("/market Sensors TEMPERATURE")
    assert found.commands == ["/install sensor thermo"] and "cannot be read" not in found.text
    assert "is updated" in await bot.chat.ask("/install paradigm terse")


async def test_enabling_a_missing_sensor_asks_installs_and_enables_it(bot):
    assert 'Did you mean "feishu"' in await bot.chat.ask("/sensor enable feishuu")
    question = await bot.chat.answer("/sensor enable thermo")
    assert "thermo" not in bot.read("activate_sensor.json")
    assert "It is enabled" in await bot.chat.ask(question.commands[0])
    assert bot.read("activate_sensor.json")["thermo"] == {"enabled": True, "env": MANIFEST["env"]}


async def test_a_name_needs_its_kind_only_if_not_just_one_market_has_it(bot, market):
    question = await bot.chat.answer("/install thermo")
    assert "thermo is installed" in await bot.chat.ask(question.commands[0])
    market.entries("graphs").append({"name": "terse"})
    both = ["/install graph terse", "/install paradigm terse"]
    assert (await bot.chat.answer("/install terse")).commands == both
    assert len((await bot.chat.answer("/install nowhere")).commands) == 5


async def test_a_sensor_that_is_not_installed_is_listed_only_while_it_is_enabled(bot):
    bot.activate("gone", enabled=False, env={"KEY": "kept"})
    bot.activate("absent", enabled=True)
    listing = await bot.chat.answer("/sensors")
    assert "gone" not in listing.text + str(listing.commands)
    assert "Send `/install sensor absent`" in listing.text
    assert "/sensor enable gone" not in (await bot.chat.answer("/sensor enable")).commands


async def test_pasted_json_is_called_so_in_either_language(bot):
    for kind in ("mcp", "graph"):
        assert (await bot.chat.ask(f'/install {kind} {{"a": }}')).startswith("JSON, line 1")
    pasted = json.dumps(GRAPH | {"name": "mine"})
    assert "mine is installed" in await bot.chat.ask(f"/install graph {pasted}")
    bot.configure(language="zh")
    pasted = json.dumps({"mcpServers": {"m": SERVER | {"disabled": True}}})
    answer = (await install(bot.chat, f"mcp {pasted}")).text
    assert "已安装 MCP 服务器 m" in answer and "来源：粘贴的 JSON" in answer


async def test_a_warning_about_what_is_installed_is_told_once(bot, market):
    await bot.chat.ask("hello")
    skill = "---\nname: Odd_Name\ndescription: Tidies.\n---\nTidy up.\n"
    server = {"mcpServers": {"m": SERVER | {"disabled": True, "oddkey": 1}}}
    for words, warning in {
        f"skill {market.put('SKILL.md', skill)}": "SKILL.md, line 2",
        f"paradigm {market.put('p.yaml', PARADIGM + 'strange: 1')}": '"strange"',
        f"mcp {json.dumps(server)}": 'key "oddkey"',
    }.items():
        await install(bot.chat, words)
        await bot.chat.gets(warning)
        await bot.chat.ask("hello")
        await bot.settled()
        assert "".join(bot.chat.texts()).count(warning) == 1, words
