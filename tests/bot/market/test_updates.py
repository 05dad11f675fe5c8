import itertools
import json
import shutil
from pathlib import Path

import pytest

from bot.market.atomic_update import AtomicUpdates
from bot.market.kinds import Kind
from core.store.key_values import KeyValues
from tests.fakes.bot import eventually
from tests.fakes.market import GRAPH, MANIFEST, PARADIGM, SENSOR, SERVER, install

SCRIPT = "sensors/sensors/thermo/thermo.py"


def starts(bot):
    path = bot.home.root / "sensor/thermo/starts.txt"
    return path.read_text().splitlines() if path.exists() else []


async def test_an_enabled_sensor_is_fetched_and_an_update_restarts_it_alone(new_process, market):
    new_process.configure(markets=market.settings)
    new_process.activate("thermo", enabled=True, env={"THERMO_TOKEN": "mine"})
    new_process.activate("absent", enabled=True)
    bot = await new_process.start()
    await bot.chat.ask("hello")
    await eventually(lambda: starts(bot) == ["first mine"])
    assert "market has no sensor" in (await bot.chat.gets("absent cannot start")).text
    await bot.chat.gets("thermo is installed")
    asked = market.requests.count("sensors/registry.json")

    market.put(SCRIPT, SENSOR.format("second"))
    market.gate.clear()
    receipt = await bot.chat.say("/install sensor thermo")
    await eventually(lambda: market.requests.count("sensors/registry.json") > asked)
    await bot.kill()
    bot.activate("absent", enabled=False)
    market.gate.set()
    await bot.start()
    question = (await bot.chat.answers_to(receipt))[-1]
    await eventually(lambda: len(starts(bot)) == 2)
    connections = bot.chat.connections
    assert "is updated" in await bot.chat.ask(question.commands[0])
    await eventually(lambda: starts(bot) == ["first mine", "first mine", "second mine"])
    assert bot.chat.connections == connections

    pids = [each["pid"] for each in (await bot.api("GET", "/api/status"))[1]["sensors"]]
    assert "up to date" in (await bot.command("install", "sensor", "thermo"))[1]
    assert [each["pid"] for each in (await bot.api("GET", "/api/status"))[1]["sensors"]] == pids
    await bot.chat.ask("/uninstall sensor thermo")
    assert bot.read("activate_sensor.json")["thermo"]["enabled"] is False
    assert [path.name for path in (bot.home.root / "sensor/thermo").iterdir()] == ["starts.txt"]


async def test_a_missing_sensor_is_not_asked_for_every_second(bot, market, monkeypatch):
    monkeypatch.setattr(bot.parts.supervisor, "missing", lambda: ["absent"])
    monkeypatch.setattr("core.base.backoff.Backoff.pause", lambda self, failures: 3600)
    await bot.chat.ask("hello")
    await bot.chat.gets("absent cannot start")
    for _ in range(3):
        await bot.parts.installs.run_due()
        await bot.chat.ask("/status")
    assert market.requests == ["sensors/registry.json"]


async def test_the_command_line_works_with_no_service_running(new_process, market, tmp_path):
    new_process.configure(markets=market.settings)
    market.put("skills/registry.json", 500)
    (tmp_path / "my_own.yaml").write_text(PARADIGM)
    status, out, _ = await new_process.command("install", "paradigm", "my_own.yaml")
    assert status == 0 and "my_own is installed" in out
    status, out, errors = await new_process.command("market", "--json")
    states = {each["name"]: each["state"] for each in json.loads(out)}
    assert (status, states["my_own"], states["greet"]) == (0, "installed", "available")
    assert "market of skills" in errors
    status, out, errors = await new_process.command("uninstall", "graph", "greet")
    assert (status, out) == (1, "") and "has no graph" in errors
    assert new_process.rows("SELECT who FROM audit") == [("command line",)]


async def test_an_update_keeps_a_sensors_values_and_state_and_drops_old_modules(bot, tmp_path):
    def release(files):
        shutil.rmtree(source, ignore_errors=True)
        source.mkdir()
        for name, text in files.items():
            (source / name).write_text(text)
        return install(bot.chat, f"sensor {source}")

    source, folder = tmp_path / "thermo", bot.home.root / "sensor/thermo"
    bot.write("sensor/thermo.py", "pass")
    files = {"thermo.py": "A = 1", "cursor.json": "0", "config.json": json.dumps(MANIFEST)}
    await release(files | {"old.py": "pass"})
    assert [path.read_text() for path in bot.home.state.glob("edited/*/sensor/*.py")] == ["pass"]
    bot.write("sensor/thermo/cursor.json", "41")
    bot.write(
        "sensor/thermo/config.json", MANIFEST | {"env": {"THERMO_TOKEN": "x", "INTERVAL": "60"}}
    )
    newer = MANIFEST | {"env": {"THERMO_TOKEN": "", "INTERVAL": "30"}}
    await release(files | {"thermo.py": "A = 2", "config.json": json.dumps(newer)})
    assert sorted(path.name for path in folder.iterdir()) == [
        "config.json",
        "cursor.json",
        "thermo.py",
    ]
    assert bot.read("sensor/thermo/cursor.json") == 41
    sensor = await bot.parts.supervisor.find("thermo")
    assert (
        sensor.env == {"THERMO_TOKEN": "x", "INTERVAL": "30"}
        and sensor.script.read_text() == "A = 2"
    )


async def test_an_update_keeps_the_values_of_a_graph_and_of_a_server(bot, market):
    def offer(version):
        env = {"KEY": "", "MODE": version}
        market.put("graphs/greet.json", GRAPH | {"env": env})
        args = [version, "--url=x?key=<your-key>", "--user", "<name>"]
        server = {"command": "true", "args": args, "env": env, "disabled": True}
        market.entries("mcps")[0]["mcpServers"] = {"modern": server}

    offer("v1")
    await install(bot.chat, "graph greet")
    assert "KEY" in (await install(bot.chat, "mcp modern")).text
    env = {"KEY": "mine", "MODE": "v1"}
    bot.write("graphs/greet.json", GRAPH | {"env": env})
    filled = {"args": ["v1", "--url=x?key=k", "--user", "me"], "env": env, "cwd": "here"}
    other = SERVER | {"disabled": True}
    servers = {"other": other, "modern": {"command": "true", "disabled": True} | filled}
    bot.write("mcp_config.json", {"mcpServers": servers})
    offer("v2")
    for words in ("graph greet", "mcp modern"):
        answer = (await install(bot.chat, words)).text
        assert "is updated" in answer and "state/edited" not in answer
        assert "up to date" in await bot.chat.ask(f"/install {words}")
    env["MODE"] = filled["args"][0] = "v2"
    assert bot.read("graphs/greet.json")["env"] == env
    assert (bot.home.root / "graphs/greet.json").stat().st_mode & 0o777 == 0o600
    assert bot.read("mcp_config.json") == {"mcpServers": servers}


@pytest.mark.parametrize(
    ("words", "file", "old", "new"),
    [
        ("paradigm terse", "paradigms/terse.yaml", "Be terse", "Be mine"),
        ("graph greet", "graphs/greet.json", "Hello", "Be mine"),
        ("skill expenses", "skills/expenses/SKILL.md", "description:", "description: Be mine"),
        ("sensor thermo", "sensor/thermo/thermo.py", "first", "Be mine"),
    ],
)
async def test_an_edit_is_asked_about_and_its_copy_outlasts_later_installs(
    bot, words, file, old, new
):
    await install(bot.chat, words)
    bot.write(file, (bot.home.root / file).read_text().replace(old, new))
    question = await bot.chat.answer(f"/install {words}")
    assert f"overwrites changes that were made here** to {file}" in question.text
    assert new in (bot.home.root / file).read_text()
    kind, name = words.split()
    _, body = await bot.api("POST", Kind(kind).route, json={"source": name})
    [copy] = bot.home.state.glob(f"edited/*/{file}")
    assert str(copy.relative_to(bot.home.root)).removesuffix(f"/{file}") in body["message"]
    assert "state/previous" in await bot.chat.ask(f"/uninstall {words}")
    assert new in copy.read_text()


async def test_a_sensor_is_installed_by_its_registry_entry(bot):
    entry = MANIFEST | {"enabled": True}
    status, body = await bot.api("POST", Kind.SENSOR.route, json={"sensor": entry})
    assert (status, body["status"], body["name"]) == (200, "installed", "thermo")
    assert (await bot.parts.supervisor.find("thermo")).enabled


async def test_a_failure_after_the_files_are_in_place_takes_them_back(bot, snapshot):
    bot.write("activate_sensor.json", '{"chat": ')
    before = snapshot()
    entry = MANIFEST | {"enabled": True}
    status, body = await bot.api("POST", Kind.SENSOR.route, json={"sensor": entry})
    assert status == 400 and "activate_sensor.json" in body["error"]["message"]
    assert snapshot() == before and bot.rows("SELECT * FROM installed") == []


class Killed(BaseException):
    pass


async def test_a_crash_at_any_step_of_a_swap_leaves_all_or_nothing(home, db, snapshot, monkeypatch):
    def lay_out():
        for name in ("skills", "sensor"):
            shutil.rmtree(home.root / name, ignore_errors=True)
        for name in ("skills/a/old.md", "sensor/b/b.py", "sensor/b/gone.py", "edited.json"):
            (home.root / name).parent.mkdir(parents=True, exist_ok=True)
            (home.root / name).write_text("old")

    async def swap():
        contents = {"skills/a": {"new.md": b"new"}, "sensor/b/b.py": b"new"}
        contents |= {"sensor/b/gone.py": None, "sensor/b/lib/c.py": b"new"}
        paths = {home.root / name: content for name, content in contents.items()}
        async with updates.applying(paths, [home.root / "edited.json"]) as change:
            (home.root / "edited.json").write_text("new")
            key_values.set(change, "recorded", str(step))

    def dying(work):
        def counted(*arguments, **options):
            if next(calls) >= step:  # From then on nothing more happens, as after a kill.
                raise Killed
            return work(*arguments, **options)

        return counted

    key_values, step, seen = KeyValues(db), -1, set()
    updates = AtomicUpdates(home, db, key_values)
    lay_out()
    before = snapshot()
    await swap()
    after = snapshot()
    assert after[Path("sensor/b/lib/c.py")] == b"new" and Path("skills/a/old.md") not in after
    for step in itertools.count():
        lay_out()
        calls = itertools.count()
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "unlink", "write_bytes", "write_text"):
                patch.setattr(Path, name, dying(getattr(Path, name)))
            patch.setattr(shutil, "move", dying(shutil.move))
            try:
                await swap()
                break
            except Killed:
                pass
        await updates.recover()
        seen.add(recorded := await key_values.get("recorded") == str(step))
        assert snapshot() == (after if recorded else before), step
    assert seen == {False, True}
