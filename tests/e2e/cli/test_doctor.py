import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from bot import bundled
from bot.cli.doctor import files, live_checks, service, storage
from bot.cli.doctor.snapshot import Level, Snapshot
from bot.cli.setup.import_purrcat import take_over
from core.base.rights import OWNER_SPACE
from core.base.texts import Problem
from core.store.database import Database
from tests.fakes.bot import TOKEN, eventually
from tests.fakes.docker.engine import DockerEngine
from tests.fakes.feishu.server import Feishu
from tests.fakes.messenger import PATIENCE
from tests.fakes.telegram.server import Telegram

MCP_SERVER = (Path(__file__).parents[2] / "fakes/mcp_servers/modern.py").read_text()
SKILL = "---\nname: tidy\ndescription: Tidies.\n---\nTidy up.\n"

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


class Report:
    def __init__(self, status, out, errors):
        assert errors == ""
        self.status, self.out, self.findings = status, out, json.loads(out)["findings"]

    def said(self, check, status):
        rows = (f for f in self.findings if (f["check"], f["status"]) == (check, status))
        return "\n".join(row["message"] for row in rows)

    def checks(self, status):
        return {each["check"] for each in self.findings if each["status"] == status}


async def doctor(bot):
    return Report(*await bot.command("doctor", "--json"))


async def snapshot_of(bot):
    await (snapshot := Snapshot(bot.home)).read()
    return snapshot


def files_of(root):
    return {p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()}


async def test_a_sound_home_passes_by_use_and_is_left_as_it_was(new_process, provider):
    bot = new_process
    server = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
    bot.write("mcp_config.json", {"mcpServers": {"modern": server, "off": {"disabled": True}}})
    bot.write("skills/tidy/SKILL.md", SKILL)
    bot.write("graphs/mine.json", (bundled.GRAPHS / "hello.json").read_text())
    before = files_of(bot.home.root)
    report = await doctor(bot)
    assert report.status == 0, report.out
    assert report.checks("warning") - {"disk"} == {"modes"}
    assert "chmod go=" in report.said("modes", "warning")
    assert len(provider.requests) == 1 and "bubblewrap" in report.said("sandbox", "ok")
    assert report.said("mcp", "ok") == "modern is connected. Tools: 1."
    assert "tidy" in report.said("skills", "ok") and "mine" in report.said("graphs", "ok")
    assert files_of(bot.home.root) == before


async def test_each_fault_is_found_with_its_mend_and_no_secret_is_shown(new_process, provider):
    bot, leak = new_process, "import os, sys; sys.exit(os.environ['TOKEN'])"
    server = {"command": sys.executable, "args": ["-c", leak], "env": {"TOKEN": "secret-of-mcp"}}
    bot.write("mcp_config.json", {"mcpServers": {"leaky": server}})
    bot.write("model.json", provider.model_json(api_keys=[provider.key, "sk-secret-but-wrong"]))
    bot.write("file.json", '{"default_permission": "blocked",}')
    bot.write("core/cron.json", [{"trigger_time": "25:00"}, {"trigger_time": "08:00"}])
    bot.write("paradigms/review.yaml", "hooks: 3")
    bot.write("graphs/odd.json", {"nodes": [{"id": "a", "type": "strng"}], "edges": []})
    bot.write("skills/empty/SKILL.md", "No front matter")
    bot.activate("feishu", enabled=True, env={"FEISHU_APP_ID": "cli_1"})
    bot.activate("chat", env={"FEISHU_APP_ID": "cli_1"})
    bot.home.database.write_bytes(b"not a database" * 100)
    bot.environment["DOCKER_HOST"] = f"unix://{bot.home.root}/no-docker.sock"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        admin = {"port": taken.getsockname()[1], "token": TOKEN}
        bot.configure(admin=admin, sandbox="docker", owners=[], timezone=None)
        report = await doctor(bot)
    assert report.status == 1
    for check, status, words in [
        ("files", "fault", "file.json, line 1: this is not valid JSON"),
        ("files", "fault", "core/cron.json, line 3"),
        ("paradigms", "fault", "paradigms/review.yaml, line 1"),
        ("graphs", "fault", 'Did you mean "string"?'),
        ("skills", "fault", "skills/empty/SKILL.md"),
        ("database", "fault", "is damaged"),
        ("model", "fault", "Key 2 of 2"),
        ("sandbox", "fault", "Docker cannot be reached"),
        ("mcp", "fault", "[secret]"),
        ("admin", "fault", "is in use"),
        ("sensors", "fault", "without FEISHU_APP_SECRET"),
        ("sensors", "fault", "chat, feishu use the same Feishu app"),
        ("sensors", "warning", "clock is disabled"),
        ("timezone", "warning", "the machine's zone"),
        ("owner", "warning", "purrcat pair"),
    ]:
        assert words in report.said(check, status), check
    assert not any(each in report.out for each in ("secret-", provider.key, TOKEN))


async def test_a_running_service_gives_true_states_and_a_frozen_one_is_given_up(
    new_process, monkeypatch
):
    new_process.write("sensor/dying.py", "raise SystemExit('out of luck')")
    new_process.activate("dying", enabled=True)
    bot = await new_process.start()
    await eventually(lambda: "keeps stopping" in bot.output)
    snapshot = await snapshot_of(bot)

    async def found_dying():
        findings = await service.sensors(snapshot)
        return [str(text) for level, text in findings if level is Level.FAULT]

    [fault] = await eventually(found_dying)
    assert "dying is stopped" in fault and "/sensor log dying" in fault
    bot.configure(language="zh")
    _, out, _ = await bot.command("doctor")
    assert f"服务正在运行，管理接口在 {bot.url}" in out and "正常    database  完好" in out

    monkeypatch.setattr(service, "_SECONDS", 0.2)
    bot.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(Problem, match="gives no status"):
            await service.admin(snapshot)
    finally:
        bot.process.send_signal(signal.SIGCONT)


async def test_a_silent_model_or_server_is_given_up(new_process, provider, monkeypatch):
    monkeypatch.setattr(live_checks, "_SECONDS", 0.5)
    silent = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    new_process.write("mcp_config.json", {"mcpServers": {"silent": silent}})
    provider.gate.clear()
    snapshot = await snapshot_of(new_process)
    findings = await live_checks.models(snapshot) + await live_checks.mcp_servers(snapshot)
    assert [text.key for _, text in findings] == ["doctor.model_slow", "doctor.mcp_slow"]


async def test_a_check_that_hangs_in_a_thread_does_not_keep_the_doctor(new_process):
    script = """
import asyncio, sys, threading
from bot.cli import doctor, main
doctor._SECONDS = doctor._CLOSING_SECONDS = 1
doctor._CHECKS = {"disk": lambda patient: asyncio.to_thread(threading.Event().wait)}
sys.exit(main.main(["doctor", "--home", sys.argv[1]]))
"""
    command = [sys.executable, "-c", script, new_process.home.root]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1 and "had not ended after 1 s" in done.stdout


async def test_the_trial_spares_the_services_containers_and_downloads_no_image(
    new_bot, monkeypatch, tmp_path
):
    engine = DockerEngine()
    monkeypatch.setenv("DOCKER_HOST", engine.url)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    try:
        new_bot.configure(sandbox="docker")
        await new_bot.start()
        await new_bot.parts.sandboxes.run(OWNER_SPACE, "true", 30)
        theirs = set(engine.containers)
        [(level, text)] = await live_checks.sandbox(await snapshot_of(new_bot))
        assert (level, str(text)) == (Level.OK, "Commands run in docker.")
        assert theirs and set(engine.containers) == theirs
        engine.registry, engine.images = engine.images, set()
        [(level, _)] = await live_checks.sandbox(await snapshot_of(new_bot))
        assert level is Level.WARNING and not engine.images
        await new_bot.stop()
    finally:
        engine.close()


async def test_damage_inside_the_database_and_a_full_disk_are_faults(new_process, monkeypatch):
    path = new_process.home.database
    await (await Database.open(path)).close()
    snapshot = await snapshot_of(new_process)
    assert (await storage.database(snapshot))[0].level is Level.OK
    [(page,)] = new_process.rows("SELECT rootpage FROM sqlite_master WHERE name = 'chats'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    assert (await storage.database(snapshot))[0].text.key == "store.damaged"
    full = shutil.disk_usage(path)._replace(free=2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    assert (await storage.disk(snapshot))[0].level is Level.FAULT


async def test_a_dead_link_or_a_file_in_a_folders_place_is_a_fault(new_bot, tmp_path):
    for name in ("agent_vm", "skills"):
        shutil.rmtree(new_bot.home.root / name, ignore_errors=True)
    (new_bot.home.root / "agent_vm").symlink_to(tmp_path / "unplugged")
    new_bot.write("skills", "")
    findings = await files.home_files(await snapshot_of(new_bot))
    link, file = (str(text) for level, text in findings if level is Level.FAULT)
    assert f"a link to {tmp_path}/unplugged" in link and "skills must be a folder" in file


async def test_messengers_credentials_are_tried_while_the_service_is_stopped(new_bot, provider):
    async def faults():
        findings = await service.sensors(await snapshot_of(new_bot))
        return [str(text).partition(":")[0] for level, text in findings if level is Level.FAULT]

    async with Feishu() as feishu, Telegram() as telegram:
        new_bot.activate("feishu", enabled=True, env=feishu.env)
        new_bot.activate("telegram", enabled=True, env=telegram.env)
        feishu.scopes.remove("im:message.group_msg")
        telegram.privacy_mode = True
        findings = await service.sensors(await snapshot_of(new_bot))
        notes = "".join(str(text) for level, text in findings if level is Level.NOTE)
        assert "im:message.group_msg: " in notes and "/setprivacy" in notes
        assert Level.FAULT not in [level for level, _ in findings]
        new_bot.activate("feishu", env=feishu.env | {"FEISHU_APP_SECRET": "wrong"})
        new_bot.activate("telegram", env=telegram.env | {"TELEGRAM_BOT_TOKEN": "1:wrong"})
        matrix = {"MATRIX_HOMESERVER": provider.url, "MATRIX_TOKEN": "wrong"}
        new_bot.activate("matrix", enabled=True, env=matrix)
        assert await faults() == ["feishu", "matrix", "telegram"]


async def test_a_variable_that_only_the_service_has_is_no_fault(new_bot, provider, monkeypatch):
    async def findings():
        snapshot = await snapshot_of(new_bot)
        checks = files.home_files, live_checks.models, live_checks.mcp_servers, service.sensors
        found = [
            snapshot.downgrade_unset(each) for check in checks for each in await check(snapshot)
        ]
        return [(level, text.key) for level, text in found if level is not Level.OK]

    monkeypatch.setenv("MYKEY", provider.key)
    bot = await new_bot.start()
    monkeypatch.delenv("MYKEY")
    usual = await findings()
    models = provider.model_json(api_keys=["${MYKEY}"])
    bot.write("model.json", models | {"embedding": models["main"]})
    bot.write("mcp_config.json", {"mcpServers": {"a": {"command": "a", "env": {"K": "${MYKEY}"}}}})
    bot.configure(search={"api_key": "${MYKEY}"})
    assert await findings() == [(Level.NOTE, "doctor.elsewhere")] * 4 + usual
    assert provider.key not in (bot.home.state / "service.json").read_text()
    bot.activate("chat", env={"K": "${MYKEY}"})
    assert not (await snapshot_of(bot)).sensors["chat"].fault
    await bot.stop()
    assert [level for level, _ in await findings()].count(Level.FAULT) == 5


async def test_a_home_that_is_not_there_is_a_fault_and_is_not_made(new_process):
    shutil.rmtree(new_process.home.root)
    report = await doctor(new_process)
    assert report.status == 1 and "purrcat setup" in report.said("files", "fault")
    assert not new_process.home.root.exists()


@pytest.mark.thorough
async def test_purrcats_home_is_taken_over_with_nothing_lost(new_process, provider, tmp_path):
    bot, root, stamp = new_process, new_process.home.root, {"_version": 1}
    (workspace := tmp_path / "big-disk" / "agent_vm").mkdir(parents=True)
    (workspace / "notes.txt").write_text("mine")
    bot.configure(data_root=str(workspace.parent), **stamp)
    unfilled = {"openai:x": {"api_keys": [""], "base_url": "https://api.deepseek.com"}}
    models = provider.model_json(description="worker", max_token=500000)
    bot.write("model.json", models | stamp | {"embedding": "embedding", "task": unfilled})
    bot.write("activate_sensor.json", stamp | {"feishu_bot": {"enabled": False, "env": {}}})
    bot.write("mcps/modern/server.py", MCP_SERVER)
    server = {"command": sys.executable, "args": ["./mcps/modern/server.py"]}
    bot.write("mcp_config.json", stamp | {"mcpServers": {"modern": server}})
    rules = {"blocked": [".git"], "readonly": ["D:/cat"], "writable": ["./agent_vm", "/srv/out"]}
    bot.write("file.json", {"default_permission": "readonly", "permissions": rules})
    bot.write("graph/default/graph.json", (bundled.GRAPHS / "hello.json").read_text())
    bot.write("core/PARADIGM.yaml", "name: default\nhooks: {}\n")
    for name in ("acp_token", "mounts.json", "data/memory/events.db", "core/loop.json", "core/x"):
        bot.write(name, "{}")
    bot.write("core/MEMORY.md", "- Likes green tea.")
    before = files_of(root)
    assert take_over(bot.home)  # By itself first: the unfilled entry's address is never asked.
    assert "openai:x" not in bot.read("model.json")["task"]
    assert bot.read("file.json")["permissions"] == rules | {
        "readonly": [],
        "writable": ["/srv/out"],
    }
    assert bot.read("file.json")["default_permission"] == "blocked"
    after = files_of(root)
    assert set(before) <= set(after) and set(before.values()) <= set(after.values())

    bot.write("activate_sensor.json", stamp)  # As PurrCat does whenever it runs.
    report = await doctor(bot)
    assert report.status == 0 and (root / "model.json").stat().st_mode & 0o777 == 0o600
    notes = report.said("takeover", "note")
    assert "activate_sensor.json was rewritten" in notes and "model.json was" not in notes
    for name in ("data.", "acp_token", "mounts.json", "core/loop.json", "core/x."):
        assert f"Ignored: {name}" in notes
    assert "default" in report.said("graphs", "ok") and "modern" in report.said("mcp", "ok")
    assert "PARADIGM" in report.said("paradigms", "ok")
    assert (root / "agent_vm" / "notes.txt").read_text() == "mine"

    shutil.rmtree(root / "graphs" / "default")
    assert take_over(bot.home) == [] and not (root / "graphs" / "default").exists()
    status, out, _ = await bot.command("ask", "hello")
    assert status == 0 and "echo:" in out and "green tea" in json.dumps(provider.requests[-1].body)


@pytest.mark.parametrize("command", ["serve", "ask"])
async def test_purrcats_open_default_is_closed_unattended_and_once(new_process, command):
    bot, opened = new_process, {"_version": 1, "default_permission": "readonly"}
    bot.write("file.json", opened)
    if command == "serve":
        await bot.start()
    else:
        status, out, err = await bot.command("ask", "hello")
        assert status == 0 and "file.json" not in out
        assert "/config file.default_permission readonly" in err
    assert bot.read("file.json") == {"default_permission": "blocked"}
    bot.write("file.json", opened)  # The owner's choice, with PurrCat's next stamp.
    assert take_over(bot.home)
    assert bot.read("file.json") == {"default_permission": "readonly"}
