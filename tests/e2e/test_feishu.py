"""From a person's Feishu message to a card, through the real command, uv and lark-oapi."""

import re

from tests.fakes.bot import eventually
from tests.fakes.feishu import Feishu
from tests.fakes.speech import Transcriptions, silence


async def test_pair_ask_and_get_a_card_once_whatever_is_repeated_or_killed(new_process, provider):
    new_process.configure(owners=[])
    new_process.activate("feishu", enabled=True)
    async with Feishu() as feishu, Transcriptions() as endpoint:
        new_process.write("model.json", new_process.read("model.json") | endpoint.role())
        bot = await new_process.start()
        await eventually(lambda: "/sensor set feishu" in bot.output, seconds=240)
        assert "FEISHU_APP_ID" in bot.output
        bot.activate("feishu", env=feishu.env)
        await feishu.connected()

        async def card_after(text, **where):
            count = len(feishu.sent)
            assert await feishu.say(text, **where) == 200
            await feishu.wait_for(count + 1)
            return feishu.sent[-1]

        assert "do not know you" in (await card_after("hello")).text
        await feishu.say(re.search(r"/pair \w{4}-\w{4}", bot.output)[0])
        await bot.settled()
        assert "my owner" in feishu.sent[-1].text

        provider.script("It is **sunny**.")
        card = await card_after("How is the weather?", message_id="om_weather")
        assert (card.kind, card.chat, card.text) == ("interactive", "oc_dm", "It is **sunny**.")
        assert await feishu.say("How is the weather?", message_id="om_weather") == 200

        group = {"chat": "oc_team", "group": True, "mention": True}
        assert "Everyone in this group" in (await card_after("/allow", **group)).text
        assert (await card_after("hi all", sender="ou_ann", **group)).chat == "oc_team"

        provider.gate.clear()
        assert await feishu.say("And tomorrow?", message_id="om_tomorrow") == 200
        await provider.wait_for(3)
        before = len(feishu.sent)
        await bot.kill()
        provider.gate.set()
        await bot.start()
        await feishu.connected(times=2)
        for repeat in ("om_weather", "om_tomorrow"):
            assert await feishu.say("again", message_id=repeat) == 200
        await bot.settled()

        [answer] = feishu.sent[before:]
        assert "And tomorrow?" in answer.text and len(feishu.sockets) == 1
        assert all(each.uuid for each in feishu.sent)
        assert sum("sunny" in each.text for each in feishu.sent) == 1

        note, before = silence(), len(feishu.sent)
        provider.script("Milk is on the list.")
        assert await feishu.speak(note) == 200
        heard, answer = (await feishu.wait_for(before + 2))[before:]
        assert "buy some milk" in heard.text and answer.text == "Milk is on the list."
        assert [request["file"] for request in endpoint.requests] == [note]
        assert "buy some milk" in "".join(provider.requests[-1].new_texts)

        assert "**feishu**: connected" in (await card_after("/sensors")).text
        assert feishu.env["FEISHU_APP_SECRET"].encode() not in bot.everything_stored()
