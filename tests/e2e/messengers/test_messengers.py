"""One story on every messenger, through the real command and the real sensor."""

import io
import re
from dataclasses import dataclass

import pytest
from PIL import Image

from tests.fakes.bot import Bot, eventually
from tests.fakes.models.provider import Provider, Say
from tests.fakes.scenario import STAND_INS, Chat, Platform, choose, sees
from tests.fakes.workflows import asking


@dataclass
class Scene:
    bot: Bot
    provider: Provider
    platform: Platform
    owner: Chat = None
    team: Chat = None


BUNDLED = [each for each in STAND_INS if each.sensor.startswith("sensors/")]


@pytest.mark.parametrize("stand_in", BUNDLED, ids=lambda each: each.name)
async def test_pair_chat_group_file_approval_graph_and_long_reply(stand_in, new_process, provider):
    async with stand_in.platform() as platform:
        new_process.configure(owners=[], limits={"caption_seconds": 120})
        new_process.activate(platform.name, enabled=True, env=platform.env)
        new_process.write("graphs/ship.json", asking())
        scene = Scene(await new_process.start(), provider, platform)
        await eventually(lambda: is_connected(scene), seconds=240)
        for step in (pair, chat, group, talk, files, approval, graph_with_a_question, long_reply):
            await step(scene)
            await scene.bot.settled()
        assert not provider.rejected


async def is_connected(scene):
    sensors = (await scene.bot.api("GET", "/api/status"))[1]["sensors"]
    return any((s["name"], s["state"]) == (scene.platform.name, "connected") for s in sensors)


async def pair(scene):
    scene.owner = owner = await scene.platform.direct("olga")
    await owner.say("olga", "hello")
    await sees(owner, "do not know you")
    await owner.say("olga", re.search(r"/pair \w{4}-\w{4}", scene.bot.output)[0])
    await sees(owner, "my owner")
    assert not scene.provider.requests


async def chat(scene):
    scene.provider.script("It is **sunny** in 上海 & 1 < 2.")
    await scene.owner.say("olga", "How is the weather?")
    assert "1 < 2" in (await sees(scene.owner, "sunny")).text.replace("&lt;", "<")
    assert "How is the weather?" in scene.provider.requests[-1].new_texts[-1]
    await scene.owner.say("olga", "/sensors")
    await sees(scene.owner, "connected")


async def group(scene):
    scene.team = team = await scene.platform.group("olga", "max")
    await team.say("olga", "/allow", mention=True)
    await sees(team, "Everyone in this group")
    scene.provider.script("Noon suits.")
    await team.say("max", "just between us")
    await team.say("max", "When is lunch?", mention=True)
    await sees(team, "Noon suits")
    sent = scene.provider.requests[-1].raw.decode()
    assert "When is lunch?" in sent and "just between us" not in sent and "weather" not in sent
    assert not any("Noon suits" in each.text for each in await scene.owner.seen())


async def talk(scene):
    """With listening on, what people say to each other is stored as they last left it."""
    bot, team = scene.bot, scene.team

    def stored():
        return bot.rows("SELECT name, text FROM talk WHERE kind IN ('said', 'edited') ORDER BY id")

    assert b"just between us" not in bot.everything_stored()
    await team.say("olga", "/chat listen on", mention=True)
    await sees(team, "I am listening")
    await bot.settled()
    before = len(scene.provider.requests), len(await team.seen())
    said = await team.say("max", "We ship on Friday")
    await eventually(lambda: stored() == [("Max", "We ship on Friday")])
    await team.edit("max", said, "We ship on Monday")
    await eventually(lambda: stored() == [("Max", "We ship on Monday")])
    if hasattr(team, "recall"):
        await team.recall("max", await team.say("max", "wrong group"))
        await eventually(lambda: bot.rows("SELECT 1 FROM talk WHERE kind = 'gone'"))
    assert (len(scene.provider.requests), len(await team.seen())) == before
    scene.provider.script("At the start of the week.")
    await team.say("olga", "When do we ship?", mention=True)
    await sees(team, "start of the week")
    sent = scene.provider.requests[-1].raw.decode()
    assert "on Monday" in sent and "on Friday" not in sent and "wrong group" not in sent


async def files(scene):
    Image.new("RGB", (64, 64), "teal").save(picture := io.BytesIO(), "PNG")
    write = ("FileSystem", {"action": "write", "path": "sum.csv", "content": "a,b\n1,2\n"})
    scene.provider.script(Say(calls=[write]), "Here: [sum.csv](/agent_vm/sum.csv)")
    before = len(scene.provider.requests)
    await scene.owner.send_file("olga", "chart.png", picture.getvalue())
    await scene.owner.send_file("olga", "notes.txt", b"plums: 7")
    await scene.owner.say("olga", "Add these up.")

    async def came_back():
        return [each.file for each in await scene.owner.seen() if each.file_name == "sum.csv"]

    assert await eventually(came_back) == [b"a,b\n1,2\n"]
    first = scene.provider.requests[before]
    assert b"image_url" in first.raw and "Add these up." in first.new_texts[-1]
    [stored] = (scene.bot.home.root / "agent_vm/sensor/files").rglob("notes*.txt")
    assert stored.read_bytes() == b"plums: 7"


async def approval(scene):
    """A member's turn wants a graph that is not open to members."""
    owner, team = scene.owner, scene.team
    scene.provider.script(
        Say(calls=[("Task", {"action": "add", "name": "release", "graph_name": "ship"})]),
        lambda request: f"The tool said: {request.body['messages'][-1]['content']}",
    )
    await team.say("max", "Start the release.", mention=True)
    request = await sees(owner, "Approval")
    await team.say("max", "/approve", mention=True)
    await sees(team, "owner")
    await choose(scene.platform, owner, "olga", request, "Deny")
    await sees(team, "The owner denied this")
    decided = await sees(owner, "denied by")
    assert not decided.buttons
    assert not any("Deny" in each.buttons for each in await owner.seen())
    assert (await scene.bot.api("GET", "/api/tasks"))[1] == []


async def graph_with_a_question(scene):
    owner, before = scene.owner, len(await scene.owner.seen())
    await owner.say("olga", "/run ship")
    await choose(scene.platform, owner, "olga", await sees(owner, "Ship it?", before), "Yes")
    await sees(owner, "Answered", before)

    async def is_over():
        [run] = (await scene.bot.api("GET", "/api/tasks"))[1]
        buttons = [label for each in (await owner.seen())[before:] for label in each.buttons]
        return run["state"].lower() == "completed" and not buttons

    await eventually(is_over)


async def long_reply(scene):
    """About 40 KB, with a code block and six tables."""
    lines = [f"第{n:03}段：{'猫在窗台上晒太阳🐱，' * 9}" for n in range(120)]
    code = "\n".join(f"print('row {n:03}')" for n in range(300))
    tables = [f"| name | n |\n|---|---|\n| plum{n} | {n} |" for n in range(6)]
    scene.provider.script("\n\n".join([*lines, f"```python\n{code}\n```", *tables, "That is all"]))
    before = len(await scene.owner.seen())
    await scene.owner.say("olga", "Tell me everything.")
    await sees(scene.owner, "That is all", before)
    await scene.bot.settled()
    pieces = [each.text for each in (await scene.owner.seen())[before:]]
    wanted = [f"第{n:03}段" for n in range(120)] + [f"row {n:03}" for n in range(300)]
    wanted += [f"plum{n}" for n in range(6)]
    assert re.findall(r"第\d{3}段|row \d{3}|plum\d", "\n".join(pieces)) == wanted
    assert len(pieces) > 1
