"""A room with a microphone and a loudspeaker, in place of the `sounddevice` module.

Each `*.pcm` file that appears in $ROOM is said into the microphone, and removed once it has been.
What is played goes into the microphone as well, and into `$ROOM/played`. While `$ROOM/unplugged`
exists there is no device. Time passes four times as fast as outside.
"""

import os
import threading
import time
from pathlib import Path

ROOM, RATE = Path(os.environ["ROOM"]), 44_100
air, moved = bytearray(), threading.Condition()

if (ROOM / "no-portaudio").exists():
    raise OSError("PortAudio library not found")


class PortAudioError(Exception):
    pass


def query_devices(device, kind):
    if (ROOM / "unplugged").exists():
        raise PortAudioError("Error querying device -1")
    return {"name": kind, "default_samplerate": float(RATE)}


class Stream:
    def __init__(self, *, samplerate, channels, dtype, device=None):
        if (samplerate, channels, dtype) != (RATE, 1, "int16"):
            raise PortAudioError("Invalid sample rate")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


class RawInputStream(Stream):
    read_available = 0
    saying = None

    def read(self, frames):
        query_devices(None, "input")
        time.sleep(frames / RATE / 4)
        with moved:
            if not air:
                if self.saying:
                    self.saying.unlink()
                self.saying = min(ROOM.glob("*.pcm"), default=None)
                air.extend(self.saying.read_bytes() if self.saying else b"")
            sound = bytes(air[: frames * 2]).ljust(frames * 2, b"\0")
            del air[: frames * 2]
            moved.notify_all()
        return sound, False


class RawOutputStream(Stream):
    def write(self, samples):
        with (ROOM / "played").open("ab") as played:
            played.write(samples)
        with moved:
            air.extend(samples)
            moved.wait_for(lambda: not air)
