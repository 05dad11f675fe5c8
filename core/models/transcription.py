"""Speech to text at an OpenAI-compatible `/audio/transcriptions`."""

import json
import re
import uuid

from core.base.json_fields import amount_in, count_in, object_in
from core.base.messages import Json, Usage

_SIGNATURES = {
    "ogg": rb"OggS.{24,300}?(OpusHead|\x01vorbis|\x7fFLAC|Speex)",
    "wav": rb"RIFF....WAVE",
    "mp3": rb"ID3[\x02-\x04]\x00|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "aac": rb"\xff[\xf1\xf9]",
    "m4a": rb"....ftypM4[AB]",
    "flac": rb"fLaC[\x00\x80]",
    "amr": rb"#!AMR",
}
# These hold video as often as sound, so they are taken for sound only when a sensor says so.
_CONTAINERS = {"webm": rb"\x1a\x45\xdf\xa3", "mp4": rb"....ftyp"}


def is_audio(content: bytes) -> bool:
    """Tell audio by its content: messengers give voice notes any name, or none."""
    return _format(content, _SIGNATURES) is not None


def form(fields: Json, audio: bytes) -> tuple[str, bytes]:
    """Make a request's content type and body, with the true extension, which servers go by."""
    boundary = uuid.uuid4().hex

    def part(heading: str, content: bytes) -> bytes:
        head = f"--{boundary}\r\nContent-Disposition: form-data; {heading}\r\n\r\n"
        return head.encode() + content + b"\r\n"

    parts = [
        part(f"name={json.dumps(name)}", (v if isinstance(v, str) else json.dumps(v)).encode())
        for name, v in fields.items()
    ]
    extension = _format(audio, _SIGNATURES | _CONTAINERS) or "ogg"
    file = f'name="file"; filename="voice.{extension}"\r\nContent-Type: application/octet-stream'
    body = b"".join([*parts, part(file, audio), f"--{boundary}--\r\n".encode()])
    return f"multipart/form-data; boundary={boundary}", body


def usage_in(answer: Json) -> Usage:
    """Read what a transcription is charged by: its tokens, or its length."""
    usage = object_in(answer.get("usage"))
    prompt = count_in(usage.get("input_tokens"))
    text = count_in(object_in(usage.get("input_token_details")).get("text_tokens"))
    seconds = amount_in(usage.get("seconds") or answer.get("duration")) or 0
    output = count_in(usage.get("output_tokens"))
    return Usage(prompt, output=output, media=max(prompt - text, 0), seconds=seconds)


def simplified(text: str) -> str:
    """Simplify Chinese, which Whisper writes in either script, but not Japanese. Blocks."""
    if not re.search("[\u4e00-\u9fff]", text) or re.search("[\u3041-\u30fa]", text):
        return text
    from opencc import OpenCC

    return str(OpenCC("t2s").convert(text))


def _format(content: bytes, signatures: dict[str, bytes]) -> str | None:
    return next((name for name, s in signatures.items() if re.match(s, content, re.DOTALL)), None)
