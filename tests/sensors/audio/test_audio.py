import asyncio
import base64
import random
import uuid

import psutil
import pytest

from audio_sensor.settings import read_settings
from audio_sensor.text import LONGEST_SPOKEN, after_wake_word, speakable
from sensorkit.catalogue import Catalogue
from tests.fakes.bot import eventually
from tests.fakes.speech import ENGLISH, MODEL, SOUND_CARD, Hub, from_samples, needs_whisper, spoken
from tests.sensors.peer import SENSORS, Peer

RATE = 44_100
PAUSE = bytes(RATE * 2 * 2)


def audio(folder, **env):
    env |= {"PYTHONPATH": f"{SOUND_CARD}:{SENSORS}", "ROOM": str(folder), "HOME": str(folder)}
    return Peer(SENSORS / "audio" / "audio.py", folder, {"WHISPER_MODEL": str(MODEL)} | env)


async def call(peer, method, **params):
    """The result, or the error's message."""
    number = uuid.uuid4().hex
    peer.write(id=number, method=f"_purrcat/{method}", params=params)
    (answer,) = await peer.until(lambda: [m for m in peer.received if m.get("id") == number])
    return answer["result"] if "result" in answer else answer["error"]["message"]


async def transcribe(peer, sound):
    return await call(peer, "transcribe", content_b64=base64.b64encode(sound).decode())


async def say_in_room(peer, *sounds):
    """Each is a text or samples, and is followed by a pause."""
    form = {"kind": "s16le", "codec": "pcm_s16le", "rate": RATE}
    samples = (spoken(each, **form) if isinstance(each, str) else each for each in sounds)
    (draft := peer.folder / "draft").write_bytes(PAUSE + PAUSE.join(samples) + PAUSE)
    path = draft.rename(peer.folder / "voice.pcm")
    await peer.until(lambda: not path.exists())


def heard(peer):
    prompts = [p for p in peer.calls("session/prompt") if p["_meta"] == {"purrcat.spoken": True}]
    return [prompt["prompt"][0]["text"].lower() for prompt in prompts]


def details(peer):
    return [status["detail"] for status in peer.calls("_purrcat/status")]


def children(peer):
    return psutil.Process(peer.process.pid).children()


@needs_whisper
async def test_the_room_is_heard_and_answered_but_not_silence_noise_or_the_bots_own_voice(tmp_path):
    async with audio(tmp_path, LANGUAGE="en") as peer:
        noise = random.Random(1)
        hiss = b"".join(noise.randint(-900, 900).to_bytes(2, "little", signed=True) for _ in PAUSE)
        await say_in_room(peer, hiss)
        assert "listening to the microphone" in details(peer) and not children(peer)
        await say_in_room(peer, ENGLISH)
        assert "weather" in (await peer.until(lambda: heard(peer)))[0]

        reply = "# **Tomorrow** it will be [sunny](https://example.com/a) and warm.\n```\nls\n```"
        assert await peer.deliver(reply, chat="") is None
        await asyncio.sleep(0.7)  # The microphone is ignored for a moment after the bot has spoken.
        await say_in_room(peer, "Thank you very much.")
        await peer.until(lambda: "thank" in heard(peer)[-1])
        assert len(heard(peer)) == 2
        played = await transcribe(peer, from_samples((tmp_path / "played").read_bytes(), RATE))
        assert "tomorrow" in played["text"].lower() and len(played["text"].split()) < 10


@needs_whisper
@pytest.mark.thorough
async def test_with_a_wake_word_only_what_follows_it_is_passed_on(tmp_path):
    async with audio(tmp_path, LANGUAGE="en", WAKE_WORD="小猫， Computer") as peer:
        said = ("I am going to the market.", f"Computer, {ENGLISH}", "Computer.", "Thank you.")
        await say_in_room(peer, *said)
        await peer.until(lambda: "thank" in "".join(heard(peer)))
        assert [text.split()[0] for text in heard(peer)] == ["what", "thank"]
    assert not list(tmp_path.rglob("deviceid")), "ONNX Runtime's telemetry is on"


@needs_whisper
@pytest.mark.thorough
async def test_a_model_is_downloaded_once_with_progress_and_released_when_idle(tmp_path):
    async with Hub() as hub:
        env = {"WHISPER_MODEL": "", "WHISPER_IDLE_SECONDS": "0.1", "HF_ENDPOINT": hub.url}
        async with audio(tmp_path, MICROPHONE="off", **env) as peer:
            await peer.until(lambda: details(peer))
            assert not hub.asked and not children(peer)
            for _ in range(2):
                assert "weather" in (await transcribe(peer, spoken(ENGLISH)))["text"]
                await eventually(lambda: not children(peer))
            assert details(peer)[1] == "Downloading the speech model small: 0 MB so far."
            assert details(peer).count("Loading the speech model small.") == 2
            assert "Transcribing it now." in details(peer)
            assert "Transcribing: 0%." not in details(peer)
            assert peer.states[-1] == "connected" and not peer.notices
    assert hub.asked == ["Systran/faster-whisper-small"]


@needs_whisper
async def test_bad_recordings_and_a_killed_model_get_reasons_and_the_next_note_works(tmp_path):
    async with audio(tmp_path, MICROPHONE="off", LANGUAGE="en") as peer:
        for junk in (b"", b"<html>Not found</html>", b"OggS" + bytes(500)):
            assert "not sound" in await transcribe(peer, junk)
        long = from_samples(bytes(2 * 1000 * 31 * 60), 1000, kind="wav", codec="pcm_u8", rate=1000)
        assert "longer than 30 minutes" in await transcribe(peer, long)
        children(peer)[0].kill()
        await eventually(lambda: not children(peer))
        mp3 = spoken(f"{ENGLISH} Thank you very much.", kind="mp3", codec="mp3")
        assert "weather" in (await transcribe(peer, mp3[: len(mp3) * 3 // 4]))["text"]


@pytest.mark.parametrize(
    ("model", "words"), [("/no/such/folder", "neither a folder"), ("tiny", "HF_ENDPOINT")]
)
async def test_a_model_that_cannot_be_had_is_explained(tmp_path, model, words):
    async with Hub() as hub:
        env = {"WHISPER_MODEL": model, "HF_ENDPOINT": f"{hub.url}/nothing-here"}
        async with audio(tmp_path, MICROPHONE="off", **env) as peer:
            assert words in await transcribe(peer, from_samples(bytes(3200)))


@needs_whisper
@pytest.mark.parametrize(
    ("lack", "words"), [("unplugged", "no microphone"), ("no-portaudio", "libportaudio2")]
)
async def test_with_no_sound_card_it_says_so_once_and_still_makes_voice_notes(
    tmp_path, lack, words
):
    (tmp_path / lack).touch()
    async with audio(tmp_path) as peer:
        note = await call(peer, "speak", text="明天下午三点开会。")
        assert b"OpusHead" in base64.b64decode(note["content_b64"])[:50]
        assert 1500 < note["duration_ms"] < 4000
        assert await call(peer, "speak", text="```\nls\n```") == {}
        assert "no loudspeaker" in await peer.deliver("hello", chat="")
        (notice,) = await peer.until(lambda: peer.notices)
        assert words in notice and "MICROPHONE off" in notice
        await eventually((tmp_path / "microphone-fault").exists)
    async with audio(tmp_path, TTS_RATE="200") as peer:
        await eventually(lambda: "MICROPHONE off" in peer.log)
        await call(peer, "speak", text="")  # By its answer, a notice would have come.
        assert not peer.notices


@pytest.mark.parametrize(
    ("markdown", "said"),
    [
        ("# Plan\n\n- **one** `ls`\n- [x] ~~two~~ ✅\n\n---", "Plan.\none ls.\ntwo."),
        ("See [the page](https://a.b/c), or https://a.b/d_e.", "See the page, or ."),
        ("| a | b |\n|---|---|\n| 1 | 2 |", "a.\nb.\n1.\n2."),
        ("Run:\n```sh\nls -l\n```\n> 2 * 3 &lt; 7<br>", "Run:\n2 * 3 < 7."),
        ("**注意：**明天下雨，见https://a.b/c的说明。", "注意：明天下雨，见的说明。"),
    ],
)
def test_markdown_is_not_read_out(markdown, said):
    assert speakable(markdown, "") == said


def test_a_long_reply_is_cut_after_a_sentence_and_says_so():
    said = speakable("One more sentence. " * 100_000, "The rest is in the text.")
    assert said.endswith("sentence.\nThe rest is in the text.") and len(said) < LONGEST_SPOKEN + 30


@pytest.mark.parametrize(
    ("text", "request_"),
    [
        ("Hey, Purr cat! What time is it?", "What time is it?"),
        ("Purcat, stop.", "stop."),
        ("小猫，明天天气怎么样？", "明天天气怎么样？"),
        ("PurrCat.", ""),
        ("Perfect, I will buy a cat.", None),
        ("I was telling her all about PurrCat", None),
        ("小明在家吗", None),
        ("...", None),
    ],
)
def test_a_wake_word_counts_near_the_start_however_it_is_spelt(text, request_):
    assert after_wake_word(text, ["purrcat", "小猫"]) == request_


def test_bad_settings_are_named_and_their_defaults_serve(monkeypatch):
    given = {"TTS_RATE": "fast", "TTS_VOLUME": "nan", "WHISPER_IDLE_SECONDS": " ６０ "}
    for name, value in (given | {"LANGUAGE": "zh_CN.UTF-8", "MICROPHONE": "Off"}).items():
        monkeypatch.setenv(name, value)
    settings, faults = read_settings(Catalogue(SENSORS / "audio" / "texts", "en"))
    assert (settings.rate, settings.volume, settings.idle_seconds) == (175, 1, 60)
    assert (settings.language, settings.microphone) == ("zh", None)
    assert [fault.split()[0] for fault in faults] == ["TTS_RATE", "TTS_VOLUME"]
