import asyncio
import json
import socket
from pathlib import Path

import pytest

from bot import bundled
from bot.cli.sensor_check.source import Source
from tests.fakes.bot import eventually

SOUND = """\
# /// script
# dependencies = []
# ///
import json, os, sys

def send(number, method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))

print("starting", file=sys.stderr)
send(1, "initialize")
send(2, "session/new")
for line in sys.stdin:
    try:
        message = json.loads(line)
    except Exception:
        continue
    if message.get("id") == 2 and not os.environ.get("MY_TOKEN"):
        prompt = [{"type": "text", "text": "MY_TOKEN is empty"}]
        send(3, "session/prompt", sessionId=message["result"]["sessionId"], prompt=prompt)
    update = message.get("params", {}).get("update", {})
    if update.get("sessionUpdate") == "agent_message_chunk":
        pass
"""
DOOR = """\
from ..base import BaseSensor
from .helper import KIND

class Lock(BaseSensor):
    config_key = "lock"

class Bell(BaseSensor):
    config_key = "door_bell"

    def __init__(self, config_dict):
        super().__init__(KIND, "bell", config_dict)
"""
SWALLOWS = "try:\n            open('/no/such/file')\n        except Exception:\n            pass"
# The point that fails, and the change to the sound script that makes it fail.
FAULTS = {
    "shy": (6, "MY_TOKEN is empty", "Something is wrong"),
    "garbles": (6, "prompt=prompt", 'prompt="MY_TOKEN is missing"'),
    "deaf": (2, "prompt=prompt)", "prompt=prompt)\n        __import__('time').sleep(600)"),
    "sound": (None, "", ""),
    "prints": (1, "pass", "print('got a reply')"),
    "exits": (2, "pass", "sys.exit('I give up')"),
    "chokes": (2, 'message.get("params", {}).get("update", {})', 'message["params"]["update"]'),
    "reads": (3, "pass", "os.getenv('MY_PROXY_HOST')"),
    "mute": (3, '"agent_message_chunk"', '"tool_call"'),
    "unbuilt": (4, "[]", '["numpy>2", "numpy<1"]'),
    "hasty": (5, 'send(1, "initialize")\n', ""),
    "guesses": (7, 'message["result"]["sessionId"]', '"purrcat-guesses"'),
    "swallows": (8, "pass", SWALLOWS),
}


async def check(bot, path):
    status, out, errors = await bot.command("sensor", "check", path, "--json")
    assert out, errors
    report = json.loads(out)
    assert [point["point"] for point in report["points"]] == list(range(1, 9))
    assert status == (0 if report["passed"] else 1)
    return {p["point"]: p["details"] for p in report["points"] if p["passed"] is False}


@pytest.mark.thorough
async def test_for_each_point_a_faulty_sensor_fails_that_point_alone(new_process, provider):
    new_process.environment |= {"OPENAI_API_KEY": provider.key, "OPENAI_BASE_URL": provider.url}
    for name, (_, old, new) in FAULTS.items():
        manifest = {"name": name, "env": {"MY_TOKEN": "xxx"}, "capabilities": {"express": True}}
        script = SOUND.replace(old, new)
        if name == "chokes":  # On notifications that it does not know, and on nothing else.
            script = script.replace(
                "    update =", '    if "id" in message: continue\n    update ='
            )
        new_process.write(f"drafts/{name}/{name}.py", script)
        new_process.write(f"drafts/{name}/config.json", manifest)
    example = (bundled.SENSORS / "sensorkit/example.py").read_text()
    new_process.write("drafts/typo/typo.py", example.replace("delivery.text", "delivery.txt"))
    can = dict.fromkeys(("observe", "express", "ack"), True)
    manifest = {"name": "typo", "env": {"INBOX": "inbox"}, "capabilities": can}
    new_process.write("drafts/typo/config.json", manifest)
    expected = {"typo": [3]} | {name: [n] if n else [] for name, (n, _, _) in FAULTS.items()}
    room = asyncio.Semaphore(9)  # The first four spend their time waiting.

    async def failed(name):
        async with room:
            return name, await check(new_process, new_process.home.root / "drafts" / name)

    found = dict(await asyncio.gather(*map(failed, expected)))
    assert {name: list(points) for name, points in found.items()} == expected
    assert "no attribute 'txt'" in found["typo"][3][0]
    assert "session/prompt was refused: prompt" in found["garbles"][6][1]
    assert not provider.requests and not new_process.home.database.exists()


@pytest.mark.thorough
async def test_every_bundled_sensor_passes(new_process):
    folders = [path.parent for path in bundled.SENSORS.glob("*/config.json")]
    found = await asyncio.gather(*(check(new_process, folder) for folder in folders))
    assert len(folders) > 1
    assert dict(zip(folders, found, strict=True)) == {folder: {} for folder in folders}


async def test_a_new_sensor_passes_and_carries_a_conversation(new_process):
    status, out, _ = await new_process.command("sensor", "new", "Drop_Box")
    folder = new_process.home.root / "sensor" / "drop-box"
    assert status == 0 and str(folder / "drop-box.py") in out
    checking = asyncio.create_task(new_process.command("sensor", "check", "drop-box"))
    bot = await new_process.start()
    await bot.chat.ask("/sensor enable drop-box")
    bot.write("sensor/drop-box/inbox/note.txt", "anyone there?")
    replies = folder / "replies.md"
    await eventually(lambda: replies.exists() and "anyone there?" in replies.read_text())
    status, out, _ = await checking
    assert status == 0 and out.endswith("drop-box: 8 of 8 points passed.\n")


async def test_the_sensor_in_the_docs_passes_unless_its_port_is_taken(new_process):
    page = (Path(__file__).parents[3] / "docs/sensors.md").read_text()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for folder, port in (("sensor", 0), ("live", taken.getsockname()[1])):
            for language, name in (("python", "lines.py"), ("json", "config.json")):
                text = page.split(f"```{language}\n")[1].split("```")[0]
                new_process.write(f"{folder}/lines/{name}", text.replace('"7000"', f'"{port}"'))
        paths = "lines", new_process.home.root / "live/lines"
        free, second = await asyncio.gather(*(check(new_process, path) for path in paths))
    assert free == {} and "/sensor disable lines" in second[2][1]


async def test_a_base_sensor_is_found_by_its_key_and_may_import_relatively(new_process):
    new_process.write("sensor/system/helper.py", "KIND = 'system'")
    new_process.write("sensor/system/door.py", DOOR)
    status, out, errors = await new_process.command("sensor", "check", "door_bell")
    assert (status, out.splitlines()[-1:]) == (0, ["door-bell: 8 of 8 points passed."]), errors


async def test_bad_names_paths_and_files_are_explained_and_nothing_is_overwritten(new_process):
    bot = new_process
    bot.write("sensor/mine/mine.py", "import requests\ndef broken(:")
    bot.write("sensor/mine/config.json", '{"name": "mine",\n "env": }')
    refused = {"mine": "taken", "feishu": "taken", "email": "taken", "../up": "letters"}
    failed, missing, *results = await asyncio.gather(
        check(bot, "mine"),
        bot.command("sensor", "check", "nowhere.py"),
        *(bot.command("sensor", "new", name) for name in refused),
    )
    for (status, _, errors), words in zip(results, refused.values(), strict=True):
        assert status == 1 and words in errors
    assert missing[0] == 1 and "no readable sensor script at nowhere.py" in missing[2]
    assert "config.json, line 2" in failed[3][0] and "not valid Python" in failed[4][0]
    assert (bot.home.root / "sensor/mine/mine.py").read_text().startswith("import requests")


def test_the_source_includes_a_package_beside_the_script(tmp_path):
    (tmp_path / "mine_sensor").mkdir()
    (tmp_path / "mine.py").write_text("from mine_sensor.api import TOKEN")
    (tmp_path / "mine_sensor/api.py").write_text("import os, yaml\nTOKEN = os.environ['MY_TOKEN']")
    source = Source.read(tmp_path / "mine.py")
    assert (source.variables, source.packages) == ({"MY_TOKEN": "api.py:2"}, {"yaml"})
