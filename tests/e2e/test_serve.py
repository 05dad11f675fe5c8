"""`purrcat serve` with real sensor processes: starting, supervising, and bad input."""

import asyncio
import contextlib
import json
import re
import socket
from pathlib import Path

import psutil
import pytest

from tests.fakes.bot import eventually, is_alive

HEADER = '# /// script\n# requires-python = ">=3.11"\n# dependencies = {}\n# ///\n'


def install(bot, name, code, dependencies=None, **entry):
    header = "" if dependencies is None else HEADER.format(json.dumps(dependencies))
    bot.write(f"sensor/{name}/{name}.py", f"{header}import json, os, sys, time\n{code}\n")
    bot.activate(name, enabled=True, **entry)


async def states(bot):
    return {each["name"]: each for each in (await bot.api("GET", "/api/status"))[1]["sensors"]}


async def test_a_new_home_is_filled_in_and_its_first_code_makes_an_owner(new_process):
    new_process.write("settings.json", {"admin": {"port": 0}})
    (new_process.home.root / "model.json").unlink()
    bot = await new_process.start()
    token = bot.read("settings.json")["admin"]["token"]
    assert (await bot.api("GET", "/api/status", token))[0] == 200 and token not in bot.output
    for name in ("settings.json", "model.json", "core/SOUL.md", "state/purrcat.db"):
        assert (bot.home.root / name).stat().st_mode & 0o777 == 0o600

    assert "my owner" in await bot.chat.ask(re.search(r"/pair \S+", bot.output)[0], "ann")
    status, printed, _ = await bot.command("pair")
    assert "my owner" in await bot.chat.ask(re.search(r"/pair \S+", printed)[0], "ann-at-work")
    await bot.restart()
    assert status == 0 and "/pair" not in bot.output


@pytest.mark.thorough
async def test_what_stops_a_start_is_one_plain_message(process, provider):
    async def refusal():
        status, out, errors = await process.command("serve")
        assert (status, out, errors.count("\n")) == (1, "", 1), errors
        return errors

    assert f"Another PurrCat Bot (process {process.process.pid})" in await refusal()
    provider.gate.clear()
    receipt = await process.chat.say("kept")
    await process.kill()

    good = process.read("settings.json")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        process.configure(admin=good["admin"] | {"port": taken.getsockname()[1]})
        assert "is in use" in await refusal()
    process.write("settings.json", '{\n"owners": [\n"chat:owner",]\n}')
    assert "settings.json, line 3" in await refusal()

    process.write("settings.json", good)
    provider.gate.set()
    await process.start()
    assert "kept" in (await process.chat.answers_to(receipt))[0].text


async def test_a_sensor_gets_its_own_variables_and_none_of_the_services(new_process):
    new_process.environment |= {"OPENAI_API_KEY": "sk-of-the-service", "MINE": "my-own-token"}
    new_process.write("sensor/probe/config.json", {"env": {"STOLEN": "${OPENAI_API_KEY}"}})
    code = "import sensorkit\nprint(os.environ['MY_TOKEN'], file=sys.stderr)\n"
    code += "json.dump([sys.prefix, dict(os.environ)], open('tmp', 'w'))\n"
    code += "os.rename('tmp', 'seen')\ninput()"
    install(new_process, "probe", code, dependencies=[], env={"MY_TOKEN": "${MINE}"})
    bot = await new_process.start()
    prefix, seen = await eventually(lambda: bot.read("sensor/probe/seen"))
    assert seen["MY_TOKEN"] == "my-own-token" and "sk-of-the-service" not in str(seen)
    assert seen["PURRCAT_STATE_DIR"] == str(bot.home.root / "sensor/probe") and "probe" in prefix
    assert await bot.chat.ask("/sensor log probe") == "```\n[secret]\n```"


async def test_bad_sensors_each_get_one_message_and_hold_up_nothing(new_process):
    new_process.configure(limits={"line_bytes": 100_000})
    hello = "print(json.dumps({'id': 1, 'method': 'initialize'}))"
    install(new_process, "dying", "sys.exit('no such device')")
    install(new_process, "babbler", "while True: sys.stdout.buffer.write(b'\\xff{[ rubbish\\n')")
    install(new_process, "deaf", f"while True: {hello}")
    install(new_process, "endless", "print('x' * 300_000)\ninput()")
    install(new_process, "unbuildable", "", dependencies=["./no-such-folder"])
    new_process.activate("absent", enabled=True)
    bot = await new_process.start()
    assert "echo" in await bot.chat.ask("hello")
    expected = [
        "dying keeps stopping",
        "babbler prints lines that are not protocol",
        "endless sent a line of more than 100,000 bytes",
        "unbuildable keeps stopping",
        "absent cannot start. It is not installed",
    ]
    told = [(await bot.chat.gets(words)).text for words in expected]
    assert "no such device" in told[0] and "could not be installed" in told[3]
    assert "echo" in await bot.chat.ask("still there?")
    assert [sum(words in text for text in bot.chat.texts()) for words in expected] == [1] * 5
    assert "rubbish" in await bot.chat.ask("/sensor log babbler")

    tree = psutil.Process(bot.process.pid).children(recursive=True)
    assert await bot.stop() == 0
    assert not any(map(is_alive, tree)) and "Traceback" not in bot.output


async def test_a_dead_sensor_comes_back_and_gets_what_it_missed(process, provider):
    provider.gate.clear()
    receipt = await process.chat.say("hello")
    psutil.Process((await states(process))["chat"]["pid"]).kill()
    provider.gate.set()
    assert "hello" in (await process.chat.answers_to(receipt))[0].text
    assert process.chat.connections == 2


async def test_an_edit_restarts_only_its_sensor_and_a_reload_restarts_all(new_process):
    other = new_process.add_sensor("other")
    bot = await new_process.start()

    async def connections(*counts):
        for messenger, count in zip((bot.chat, other), counts, strict=True):
            await messenger.until(lambda m=messenger, c=count: m.connections >= c)
        assert (bot.chat.connections, other.connections) == counts

    bot.activate("other", tool_detail=True)
    await connections(1, 2)
    assert "Restarting chat" in await bot.chat.ask("/sensor restart chat")
    await connections(2, 2)
    old = [psutil.Process(each["pid"]) for each in (await states(bot)).values() if each["pid"]]
    assert (await bot.api("POST", "/api/config/sensor/reload"))[0] == 200
    assert not any(map(is_alive, old))
    await connections(3, 3)

    await bot.chat.ask("/sensor disable other")
    assert "**other**: off" in await bot.chat.ask("/sensors")
    assert "through chat" in await bot.chat.ask("/sensor disable chat")
    bot.write("activate_sensor.json", "{")
    status, body = await bot.api("POST", "/api/config/sensor/reload")
    assert status == 400 and "activate_sensor.json, line 1" in body["error"]["message"]
    assert "echo" in await bot.chat.ask("still there?")
    await connections(3, 3)


async def test_the_sensor_in_the_docs_works_as_written(new_process):
    page = (Path(__file__).parents[2] / "docs/sensors.md").read_text()
    for language, name in (("python", "lines.py"), ("json", "config.json")):
        new_process.write(f"sensor/lines/{name}", page.split(f"```{language}\n")[1].split("```")[0])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    bot = await new_process.start()
    await bot.chat.ask(f"/sensor set lines LINES_PORT {port}")
    assert (await bot.chat.answer("/sensor enable lines")).commands[0] == "/sensor trust lines"

    async def connection():
        with contextlib.suppress(ConnectionError):
            return await asyncio.open_connection("127.0.0.1", port)

    reader, writer = await eventually(connection)
    writer.write(b"anyone there?\n")
    assert (await reader.readline()).endswith(b"anyone there?\n")
    writer.close()
