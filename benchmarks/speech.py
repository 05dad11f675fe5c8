"""Whisper's real-time factor, through the audio sensor: `python -m benchmarks.speech [MODEL]`.

The factor is seconds of work for each second of speech. It needs espeak-ng and, unless a model's
name or folder is given, `scripts/test-speech`.
"""

import asyncio
import base64
import io
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import av
import psutil

from tests.fakes.speech import CHINESE, ENGLISH, MODEL, spoken
from tests.sensors.peer import SENSORS, Peer

ROUNDS = 3
STORY = (
    "Please remind me to call the dentist tomorrow morning. After that I have a meeting with the "
    "sales team, and we need the report for the last three months. If the train is late, tell them "
    "that I will join by phone. In the evening I want to cook something simple, so add rice, eggs "
    "and tomatoes to the shopping list. Finally, find out whether it will rain on Saturday."
)
CLIPS = (
    ("English, short", "en", ENGLISH),
    ("English, long", "en", STORY),
    ("Chinese", "zh", CHINESE),
)


async def seconds_for(peer: Peer, clip: bytes) -> float:
    number, started = f"clip-{len(peer.received)}", time.perf_counter()
    params = {"content_b64": base64.b64encode(clip).decode()}
    peer.write(id=number, method="_purrcat/transcribe", params=params)
    while not (answers := [each for each in peer.received if each.get("id") == number]):
        await asyncio.sleep(0.01)
    if "error" in answers[0]:
        raise SystemExit(answers[0]["error"]["message"])
    return time.perf_counter() - started


async def main(model: str) -> None:
    print(f"{Path(model).name}, int8, {os.cpu_count()} cores; the median of {ROUNDS}\n")
    print("| Clip | Length | First, with loading | Later | Real-time factor | Sensor | Model |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, language, text in CLIPS:
            env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
            env |= {"WHISPER_MODEL": model, "LANGUAGE": language, "MICROPHONE": "off"}
            with av.open(io.BytesIO(clip := spoken(text))) as container:
                length = container.duration / av.time_base
            async with Peer(SENSORS / "audio" / "audio.py", Path(folder), env) as peer:
                await peer.until(lambda: peer.states)
                first, *rest = [await seconds_for(peer, clip) for _ in range(1 + ROUNDS)]
                sensor = psutil.Process(peer.process.pid)
                own, held = (
                    each.memory_info().rss / 2**20 for each in (sensor, *sensor.children())
                )
            later = statistics.median(rest)
            print(
                f"| {name} | {length:.1f} s | {first:.1f} s | {later:.1f} s | {later / length:.2f} "
                f"| {own:.0f} MB | {held:.0f} MB |"
            )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else str(MODEL)))
