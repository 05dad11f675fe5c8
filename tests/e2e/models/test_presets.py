"""One story on every preset, from `purrcat setup` to answers in Feishu.

The real command reaches each provider under its real name, where a stand-in plays its rules.
"""

import asyncio
import base64
import io
import re

import pytest
from PIL import Image

from bot import bundled
from bot.sensor_host.environment import interpreter
from core.config.home import Home
from core.models.presets import PRESETS
from tests.fakes.feishu.server import Feishu
from tests.fakes.models import prefixes
from tests.fakes.models.provider import Say
from tests.fakes.models.vendors import AZURE_HOST, Internet

WRITE = {"action": "write", "path": "/agent_vm/note.txt", "content": "Milk is at the corner shop."}


@pytest.fixture(scope="module", autouse=True)
def feishu_sdk(tmp_path_factory):
    """The sensor's packages are installed first, since the story's network has no index."""
    home = Home(tmp_path_factory.mktemp("home"))
    asyncio.run(interpreter(home, "feishu", bundled.SENSORS / "feishu/feishu.py", recheck=False))


def assistant(request):
    """A model that thinks, calls a tool when told to, and signs its answer with the question."""
    said = "\n".join(request.new_texts)
    if "Write that summary now" in said:
        return Say("They wrote a note about milk.", reasoning="A summary, then.")
    if request.new_results:
        return Say(f"Found: {request.new_results[0]}", reasoning="That is the result.")
    if "Write a note" in said:
        return Say("", [("FileSystem", WRITE)], "They want it written.")
    if "Read the note" in said:
        read = "FileSystem", {"action": "read", "path": WRITE["path"]}
        return Say("⏳ Reading.", [read, read], "They want it read.")
    return Say(f"Found: {len(request.pictures)} picture", reasoning="Let me count.")


def png():
    Image.new("RGB", (40, 40), "red").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize("preset", PRESETS, ids=lambda preset: preset.id)
async def test_from_set_up_to_answers_that_use_tools(new_process, tmp_path, preset):
    bot = new_process
    (bot.home.root / "model.json").unlink()
    async with Internet(tmp_path) as vendors, Feishu() as feishu:
        vendor = vendors[preset.id]
        for each in vendors.values():
            each.default = assistant
        bot.environment |= vendors.environment

        async def answer_to(saying, words="Found: "):
            count = len(feishu.sent)
            await saying
            card = await feishu.until(
                lambda: next((s for s in feishu.sent[count:] if re.search(words, s.text)), None)
            )
            await bot.settled()
            return card.text

        flags = ["--provider", preset.id, "--messenger", "feishu", "--owner", "ou_owner"]
        flags += {"azure": ["--base-url", f"https://{AZURE_HOST}/"]}.get(preset.id, [])
        flags += {"ollama": ["--base-url", vendor.url]}.get(preset.id, [])
        plain = bot.environment
        bot.environment = plain | feishu.env | {preset.key_variable or "UNUSED": vendor.key}
        status, out, errors = await bot.command("setup", *flags)
        assert (status, errors) == (0, ""), out
        assert vendors.reached == {vendor.host} - {""}
        chosen, [trial], bot.environment = bot.read("model.json"), vendor.requests, plain
        vendor.requests.clear()
        if preset.is_abroad:  # Only its address differs from another's, and that has been tried.
            assert not vendor.rejected
            return

        await bot.start()
        await feishu.connected()
        await answer_to(feishu.say("Write a note."))
        assert vendor.requests[0].body["tools"] == trial.body["tools"]
        assert WRITE["content"] in await answer_to(feishu.say("Read the note."))
        assert "1 picture" in await answer_to(feishu.send_picture(png()))
        assert base64.b64decode(vendor.requests[-1].pictures[0]) == png()
        await answer_to(feishu.say("Read the note again."))
        assert prefixes.breaks(vendor.requests) == []
        assert vendor.requests[-1].cached_tokens == vendor.requests[-2].prompt_tokens

        await answer_to(feishu.say("/compact"), "(?i)summar")
        vendor.requests.clear()
        assert WRITE["content"] in await answer_to(feishu.say("Read the note."))
        assert b"They wrote a note about milk." in vendor.requests[0].raw

        await bot.restart()
        await feishu.connected(times=2)
        assert WRITE["content"] in await answer_to(feishu.say("Read the note."))
        assert prefixes.breaks(vendor.requests) == []

        def call_and_hand_over(request):
            bot.write("model.json", chosen)
            return assistant(request)

        for other in (each.id for each in PRESETS if each is not preset):
            bot.write("model.json", {"main": vendors.entry(other)})
            vendors[other].script(call_and_hand_over)
            count = len(vendor.requests)
            assert WRITE["content"] in await bot.chat.ask("Read the note.")
            assert (len(vendors[other].requests), len(vendor.requests)) == (1, count + 1)

        assert [(name, r.reason) for name, each in vendors.items() for r in each.rejected] == []
        shown = "".join(version for each in feishu.sent for version in each.versions)
        assert "think" not in shown and "They want" not in shown
