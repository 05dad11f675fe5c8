"""Speech to test with, and stand-ins for a transcription endpoint and the model hub."""

import asyncio
import base64
import hashlib
import io
import shutil
import subprocess
from pathlib import Path

import av
import pytest
from aiohttp import web

MODEL = Path(__file__).parents[2] / ".cache" / "whisper-base"
SOUND_CARD = Path(__file__).with_name("sound_card")
ENGLISH = "What is the weather like tomorrow morning?"
# Whisper writes this in traditional characters: 我們明天見.
CHINESE = "wo3 men5 ming2 tian1 jian4"


def needs_whisper(test):
    is_missing = not (shutil.which("espeak-ng") and (MODEL / "model.bin").exists())
    reason = "needs espeak-ng, and the model from scripts/test-speech"
    return pytest.mark.thorough(pytest.mark.skipif(is_missing, reason=reason)(test))


def converted(sound, kind="ogg", codec="libopus", rate=48_000, **reading):
    result = io.BytesIO()
    with av.open(io.BytesIO(sound), **reading) as source, av.open(result, "w", kind) as target:
        stream = target.add_stream(codec, rate=rate, layout="mono")
        for frame in (*source.decode(audio=0), None):
            target.mux(stream.encode(frame))
    return result.getvalue()


def spoken(text, **form):
    """Ogg/Opus, as messengers send it."""
    voice = "cmn-latn-pinyin" if text == CHINESE else "en-us"
    wav = subprocess.check_output(["espeak-ng", "-v", voice, "-s", "145", "--stdout", text])
    return converted(wav, **form)


def from_samples(samples, a_second=16_000, **form):
    return converted(samples, format="s16le", options={"sample_rate": str(a_second)}, **form)


def silence(seconds=0.2):
    return from_samples(bytes(int(seconds * 16_000) * 2))


def block(sound, **more):
    data = base64.b64encode(sound).decode()
    return {"type": "audio", "mimeType": "audio/ogg", "data": data} | more


class Server:
    async def __aenter__(self):
        app = web.Application(client_max_size=25 * 2**20)
        self.route(app.router)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()


class Transcriptions(Server):
    """Answers `text` for any recording that OpenAI would take, once `gate` is open."""

    KEY = "sk-transcription-0123456789"
    EXTENSIONS = ("flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "oga", "ogg", "wav", "webm")

    def __init__(self):
        self.text, self.requests, self.gate = "buy some milk", [], asyncio.Event()
        self.gate.set()

    def route(self, router):
        router.add_post("/v1/audio/transcriptions", self._transcribe)

    def role(self, **entry):
        entry = {"api_keys": [self.KEY], "base_url": f"{self.url}/v1", **entry}
        return {"transcription": {"openai:gpt-transcribe": entry}}

    async def _transcribe(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.KEY}":
            return web.json_response({"error": {"message": "Incorrect API key"}}, status=401)
        form = dict(await request.post())
        with form["file"].file as file:
            name, form["file"] = form["file"].filename, file.read()
        self.requests.append(form)
        if form.get("model") != "gpt-transcribe" or name.rpartition(".")[2] not in self.EXTENSIONS:
            return web.json_response({"error": {"message": "Invalid file format."}}, status=400)
        await self.gate.wait()
        return web.json_response({"text": self.text, "usage": {"type": "duration", "seconds": 30}})


class Hub(Server):
    """Serves the converted model under any repository's name."""

    COMMIT = "0123456789abcdef0123456789abcdef01234567"

    def __init__(self):
        self.asked = []

    def route(self, router):
        router.add_get("/api/models/{owner}/{name}/revision/{revision}", self._describe)
        router.add_get("/api/models/{owner}/{name}/tree/{revision}", self._list)
        router.add_get("/{owner}/{name}/resolve/{revision}/{file}", self._send)

    async def _describe(self, request):
        self.asked.append(name := "{owner}/{name}".format(**request.match_info))
        files = [{"rfilename": path.name} for path in MODEL.iterdir()]
        return web.json_response({"id": name, "sha": self.COMMIT, "siblings": files})

    async def _list(self, request):
        return web.json_response(
            [
                {"type": "file", "path": path.name, "size": path.stat().st_size, "oid": _oid(path)}
                for path in MODEL.iterdir()
            ]
        )

    async def _send(self, request):
        path = MODEL / request.match_info["file"]
        headers = {"X-Repo-Commit": self.COMMIT, "ETag": f'"{_oid(path)}"'}
        return web.Response(body=path.read_bytes(), headers=headers)


def _oid(path):
    return hashlib.sha1(path.name.encode()).hexdigest()
