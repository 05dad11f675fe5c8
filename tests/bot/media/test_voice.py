import base64
import json

import pytest

from bot.media import held_messages
from core.base.texts import Problem
from core.models.transcription import is_audio, simplified
from tests.fakes.bot import eventually
from tests.fakes.speech import Transcriptions, block, from_samples, silence

CLIP = silence()
NOTE = {"blocks": [block(CLIP)]}


@pytest.fixture
async def endpoint(new_bot):
    async with Transcriptions() as endpoint:
        role = endpoint.role(extra_body={"language": "zh"})
        new_bot.write("model.json", new_bot.read("model.json") | role)
        yield endpoint
        await new_bot.close()


@pytest.fixture
def ears(new_bot):
    """A sensor with `speech`, whose answers the test gives."""
    return new_bot.add_sensor("ears", capabilities={"speech": True})


def asked(ears):
    return [line for line in ears.lines if "id" in line and "method" in line]


async def reply(ears, number, **response):
    request = (await ears.until(lambda: asked(ears)[number:]))[0]
    await ears.raw(json.dumps({"id": request["id"], **response}).encode() + b"\n")
    return request


def said_to(provider):
    return "\n".join(text for request in provider.requests for text in request.new_texts)


async def test_a_note_is_accepted_before_it_is_transcribed_and_later_text_keeps_its_place(
    endpoint, bot, provider
):
    endpoint.gate.clear()
    note, after = await bot.chat.say("", **NOTE), await bot.chat.say("and some bread")
    assert note["accepted"] and after["accepted"]
    assert "echo" in await bot.chat.ask("another chat goes on", "member")
    assert "/voice" in await bot.chat.ask("/help")
    assert "bread" not in said_to(provider)
    endpoint.gate.set()
    await bot.chat.answers_to(after)
    assert (await bot.chat.answers_to(note))[0].text == "Heard: buy some milk"
    assert said_to(provider).index("buy some milk") < said_to(provider).index("bread")
    assert endpoint.requests == [{"model": "gpt-transcribe", "language": "zh", "file": CLIP}]


async def test_text_overtakes_a_transcription_that_takes_long(endpoint, bot, monkeypatch):
    monkeypatch.setattr(held_messages, "_OVERTAKE_SECONDS", 0.05)
    endpoint.gate.clear()
    note = await bot.chat.say("", **NOTE)
    assert "are you there" in await bot.chat.ask("are you there?")
    endpoint.gate.set()
    assert "milk" in (await bot.chat.answers_to(note))[-1].text


async def test_a_feishu_voice_note_is_known_by_its_content_and_comes_out_simplified(endpoint, bot):
    endpoint.text = "明天的天氣怎麼樣"
    upload = {"name": "file_v3_00ab", "mime": "application/octet-stream"}
    upload |= {"content_b64": base64.b64encode(CLIP).decode(), "_meta": bot.chat.origin()}
    path = (await bot.chat.request("_purrcat/upload_file", upload))["path"]
    answer = await bot.chat.ask("", blocks=[{"type": "resource_link", "uri": path}])
    assert bot.chat.texts()[0] == "Heard: 明天的天气怎么样" and "明天的天气怎么样" in answer


async def test_what_was_heard_is_never_a_command_or_markup(endpoint, bot):
    endpoint.text = "/unbind [now](x)"
    assert "/unbind" in await bot.chat.ask("", **NOTE)
    assert bot.chat.texts()[0] == r"Heard: /unbind \[now\](x)"
    meta = bot.chat.origin() | {"purrcat.spoken": True}
    prompt = {"prompt": [{"type": "text", "text": "/new"}], "_meta": meta}
    answers = await bot.chat.answers_to(await bot.chat.request("session/prompt", prompt))
    assert "echo" in answers[-1].text


async def test_strangers_repeats_and_overheard_notes_cost_no_transcription(endpoint, bot):
    assert not (await bot.chat.say("", "stranger", **NOTE))["accepted"]
    await bot.chat.say("", "member", "team", mentioned=False, **NOTE)
    endpoint.gate.clear()
    for _ in range(2):
        await bot.chat.say("", message_id="m1", **NOTE)
    endpoint.gate.set()
    for _ in range(2):
        await bot.chat.ask("", message_id="m1", **NOTE)
    await bot.chat.ask("that is all")
    assert len(endpoint.requests) == 1


async def test_silence_is_answered_without_the_model(endpoint, bot, provider):
    endpoint.text = " "
    assert await bot.chat.ask("", **NOTE) == "I heard no speech in that recording."
    assert not provider.requests


async def test_with_nothing_to_transcribe_one_message_says_how_to_enable_it(bot, provider):
    answers = await bot.chat.answers_to(await bot.chat.say("", blocks=[block(CLIP)] * 2))
    assert len(answers) == 1 and answers[0].text.count("/sensor enable audio") == 1
    assert "model.json" in answers[0].text
    assert "my owner" in await bot.chat.ask("", "member", **NOTE)
    assert not provider.requests
    assert "convert this" in await bot.chat.ask("convert this to MP3", **NOTE)
    assert "/sensor enable audio" in await bot.chat.ask("/voice on")


async def test_only_the_owner_hears_why_a_transcription_failed(endpoint, bot):
    bot.write("model.json", bot.read("model.json") | endpoint.role(api_keys=["sk-wrong-key"]))
    assert "gpt-transcribe" in await bot.chat.ask("", **NOTE)
    assert "gpt-transcribe" not in await bot.chat.ask("", "member", **NOTE)
    assert "gpt-transcribe" in (await bot.chat.gets("in another chat", "dm-owner")).text


async def test_a_chat_with_too_many_notes_waiting_is_told(endpoint, bot):
    endpoint.gate.clear()
    receipts = [await bot.chat.say("", **NOTE) for _ in range(51)]
    assert [each["accepted"] for each in receipts] == [True] * 50 + [False]
    await bot.chat.gets("50 voice notes")


async def test_a_note_survives_a_stop_and_keeps_its_session(endpoint, bot):
    endpoint.gate.clear()
    note = await bot.chat.say("", **NOTE)
    (session,) = bot.rows("SELECT id FROM sessions")
    await bot.chat.ask("/new")
    await eventually(lambda: endpoint.requests)
    await bot.stop()
    endpoint.gate.set()
    await bot.start()
    assert "milk" in (await bot.chat.answers_to(note))[-1].text
    assert bot.rows("SELECT session_id FROM journal WHERE kind = 'input'") == [session]


async def test_a_speech_sensor_steps_in_for_an_endpoint_that_fails(ears, endpoint, bot):
    bot.write("model.json", bot.read("model.json") | endpoint.role(api_keys=["sk-wrong-key"]))
    note = await bot.chat.say("", **NOTE)
    request = await reply(ears, 0, result={"text": "heard locally"})
    assert base64.b64decode(request["params"]["content_b64"]) == CLIP
    assert "heard locally" in (await bot.chat.answers_to(note))[-1].text


async def test_the_chat_hears_of_a_slow_model_and_of_a_sensors_error(ears, bot, monkeypatch):
    monkeypatch.setattr(held_messages, "_QUIET_SECONDS", 0)
    note = await bot.chat.say("", **NOTE)
    await ears.notify("_purrcat/status", {"state": "connecting", "detail": "Downloading: 12 MB"})
    await bot.chat.gets("Downloading: 12 MB")
    await reply(ears, 0, error={"code": -32603, "message": "No room on the disk."})
    assert "No room on the disk." in (await bot.chat.answers_to(note))[-1].text
    assert bot.chat.stop_reason(note) == "refusal"


async def test_a_voice_answer_follows_the_text_and_never_holds_it_up(ears, bot):
    await bot.chat.ask("before")
    await bot.chat.ask("/voice ON")
    await bot.restart()
    first, second = await bot.chat.ask("first"), await bot.chat.ask("second")
    await bot.chat.ask("not in this chat", "member")
    failure = {"code": -32603, "message": "No voice."}
    assert (await reply(ears, 0, error=failure))["params"] == {"text": first}
    result = {"content_b64": base64.b64encode(CLIP).decode(), "duration_ms": 200}
    assert (await reply(ears, 1, result=result))["params"] == {"text": second}
    assert (await bot.chat.gets("answer.ogg", "dm-owner")).file == CLIP
    (file,) = (line["params"] for line in bot.chat.lines if line.get("method") == "_purrcat/file")
    assert (file["mime"], file["voice_ms"]) == ("audio/ogg", 200)
    await bot.chat.gets("without its voice note")
    assert (await bot.chat.answer("/voice")).commands == ["/voice off"]
    await bot.chat.ask("/voice off")
    await bot.chat.ask("after")
    await bot.settled()
    assert len(asked(ears)) == 2


async def test_a_service_that_runs_no_sensors_says_to_start_one_that_does(bot):
    bot.activate("audio", enabled=True)
    assert "`purrcat serve`" in await bot.chat.ask("", **NOTE)


async def test_with_nothing_to_speak_the_advice_is_about_speaking(bot):
    assert "need the audio sensor to speak" in await bot.chat.ask("/voice")
    bot.activate("audio", enabled=True)
    assert "followed by a voice note" in await bot.chat.ask("/voice on")
    bot.activate("audio", enabled=False)
    answer = await bot.chat.answer("/voice")
    assert "no sensor that can speak" in answer.text and answer.commands == ["/voice off"]
    with pytest.raises(Problem, match="no sensor that can speak"):
        await bot.service.interface.speech.speak("hello")


async def test_enabling_the_microphone_asks_whose_it_is(bot):
    answer = await bot.chat.answer("/sensor enable audio-assistant")
    assert answer.commands == ["/sensor trust audio", "/sensor untrust audio"]


@pytest.mark.parametrize(
    ("kind", "codec"),
    [("wav", "pcm_s16le"), ("mp3", "mp3"), ("ipod", "aac"), ("adts", "aac"), ("flac", "flac")],
)
def test_common_recordings_are_known_by_their_content(kind, codec):
    assert is_audio(from_samples(bytes(9600), kind=kind, codec=codec))


def test_other_files_are_not_taken_for_recordings():
    others = ["ID3 tags".encode("utf-16"), b"ID3 tags", b"\xff\xd8\xff\xe0", b"RIFF1234WEBP", b""]
    assert not any(map(is_audio, others))


def test_japanese_keeps_its_characters():
    assert simplified("東京の時間") == "東京の時間"
