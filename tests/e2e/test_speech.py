import io

import av
import psutil

from tests.fakes.bot import eventually
from tests.fakes.speech import (
    CHINESE,
    ENGLISH,
    MODEL,
    Transcriptions,
    block,
    needs_whisper,
    silence,
    spoken,
)


@needs_whisper
async def test_spoken_english_and_chinese_are_answered_with_no_microphone(new_process):
    env = {"WHISPER_MODEL": str(MODEL), "MICROPHONE": "one that is not there"}
    new_process.activate("audio", enabled=True, env=env)
    bot = await new_process.start()
    await bot.chat.ask("/voice on")
    # Sent while the sensor may still be installing, and named as Feishu names it.
    clip = block(spoken(ENGLISH), type="file", name="file_v3_00ab", mimeType="")
    note = await bot.chat.say("", blocks=[clip])
    await eventually(lambda: "Voice notes still work" in "".join(bot.chat.texts()), seconds=240)
    heard, answer = (await bot.chat.answers_to(note))[-2:]
    assert heard.text.startswith("Heard: ") and "weather" in heard.text and "weather" in answer.text
    with av.open(io.BytesIO((await bot.chat.gets("answer.ogg")).file)) as voice:
        assert (voice.format.name, voice.streams.audio[0].codec.name) == ("ogg", "opus")
        assert voice.duration > 2 * av.time_base
    assert "ctranslate2" not in str(psutil.Process(bot.process.pid).memory_maps())

    await bot.chat.ask("/voice off")
    await bot.restart()
    assert "no speech" in await bot.chat.ask("", blocks=[block(silence(3))])
    assert "".join(bot.chat.texts()).count("Voice notes still work") == 1

    await bot.chat.ask("/sensor set audio LANGUAGE zh-CN")
    assert "我们明天" in await bot.chat.ask("", blocks=[block(spoken(CHINESE))])


async def test_a_note_becomes_one_turn_though_the_service_is_killed_meanwhile(new_process):
    async with Transcriptions() as endpoint:
        new_process.write("model.json", new_process.read("model.json") | endpoint.role())
        endpoint.gate.clear()
        bot, note = await new_process.start(), {"blocks": [block(silence())], "message_id": "m1"}
        await bot.chat.say("", **note)
        await eventually(lambda: endpoint.requests)
        await bot.kill()
        endpoint.gate.set()
        await bot.start()
        assert "milk" in await bot.chat.ask("", **note)  # The platform sends it again.
        await bot.kill()
        await bot.start()
        await bot.chat.ask("that is all")
    assert len(bot.rows("SELECT 1 FROM journal WHERE kind = 'input' AND body LIKE '%milk%'")) == 1
    assert bot.chat.texts().count("Heard: buy some milk") == 1
