# /// script
# requires-python = ">=3.11,<3.15"
# dependencies = [
#     "av>=14",
#     "faster-whisper>=1.2.1,<2",
#     "markdown-it-py>=4,<5",
#     "numpy",
#     "opencc-python-reimplemented>=0.1.7",
#     "pyttsx3>=2.99,<3",
#     "sounddevice>=0.5",
# ]
# ///
"""Speech: transcription and voice notes for every chat, and a conversation in the room."""

import base64
import os
from pathlib import Path

from audio_sensor.conversation import Conversation
from audio_sensor.settings import read_settings
from audio_sensor.speech import Speech
from sensorkit import Gateway, Json, run
from sensorkit.catalogue import Catalogue


async def main(gateway: Gateway) -> None:
    words = Catalogue(Path(__file__).with_name("texts"), gateway.language)
    settings, faults = read_settings(words)
    idle_status = words("notes_only")

    def report(progress: str) -> None:
        gateway.status("connecting" if progress else "connected", progress or idle_status)

    speech = Speech(settings, gateway.language, words, report)

    async def transcribe(params: Json) -> Json:
        return {"text": await speech.transcribe(base64.b64decode(params["content_b64"]))}

    async def speak(params: Json) -> Json:
        sound, ms = await speech.synthesise(params["text"], "ogg", 48_000)
        return {"content_b64": base64.b64encode(sound).decode(), "duration_ms": ms} if sound else {}

    def listening(on: bool) -> None:
        nonlocal idle_status
        idle_status = words("listening" if on else "notes_only")
        report("")

    gateway.on("_purrcat/transcribe", transcribe)
    gateway.on("_purrcat/speak", speak)
    report("")
    for fault in faults:
        await gateway.notice(fault)

    conversation = Conversation(gateway, settings, words, speech)
    gateway.on_delivery(conversation.say)
    await conversation.listen(listening)


if __name__ == "__main__":
    # Left alone, the voice detector's runtime and the hub's client report usage to their makers.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    run("audio", main)
