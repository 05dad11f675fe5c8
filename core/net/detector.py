"""Finds the encoding of a text that declares none. As a script: a page in, and its codec out.

Only child processes may detect, because the models for that take 36 MB.
"""

import codecs
import contextlib
import re
import sys

_USUAL = ("utf-8", "gb18030", "big5hkscs", "cp932", "cp949", "cp1252", "cp1250", "cp1254")
# These need whole words of their letters: a few lone signs, such as £ or à, pass for them too.
_OTHER_SCRIPTS = ("cp1251", "koi8-r", "cp1253", "cp1255", "cp1256", "cp874", "euc_jp")
_WESTERN_LEAD = 0.01  # Where the detector can hardly tell, the commonest encoding is likelier.
_SAMPLE_BYTES = 200_000
_CONTROLS = re.compile("[\0-\x06\x0e-\x19]")
# Texts that name the first of these use the second's characters as well.
WIDER = {
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}


def is_binary(text: str) -> bool:
    """Tell whether something that did decode is data all the same."""
    return "\0" in text or len(_CONTROLS.findall(text[:1000])) > 20


def is_nearly(raw: bytes, codec: str) -> bool:
    """Tell whether a codec is right, but for a few characters that are cut short."""
    text = raw.decode(codec, "replace")
    return text.count("\ufffd") * 10 <= len(text) - len(text.encode("ascii", "ignore"))


def text_codec(raw: bytes) -> str | None:
    """Name a file's codec, which keeps any byte order mark. None if the file is binary."""
    if b"\0" in raw or raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        from core.config.files import decode

        try:
            codec = decode(raw)[1]
        except UnicodeError:
            return None
    elif is_nearly(raw, "utf_8"):
        codec = "utf_8"
    elif len(_CONTROLS.findall(raw[:1000].decode("latin-1"))) > 2:  # Some codec takes any bytes.
        return None
    else:
        codec = _detected(raw)
    return codec if codec and not is_binary(raw.decode(codec, "replace")) else None


def decoded(raw: bytes, declared: str | None = None) -> str:
    """Decode what is known to be text, by the charset that it declares if that fits."""
    with contextlib.suppress(LookupError, ValueError):
        name = codecs.lookup(declared or "utf-8").name
        return raw.decode(WIDER.get(name, name))
    return raw.decode(text_codec(raw) or "utf-8", "replace")


def _detected(raw: bytes) -> str:
    import chardet

    # Only the words that are not ASCII: among much markup, a little Chinese passes for Western.
    sample = bytearray()
    for word in re.finditer(rb"[A-Za-z\x80-\xff][@-~\x80-\xff]*", raw):
        if len(sample) > _SAMPLE_BYTES:
            break
        if not word[0].isascii():
            sample += word[0] + b" "
    wanted = _USUAL + (_OTHER_SCRIPTS if re.search(rb"[\xa1-\xff]{3}", sample) else ())
    found = chardet.detect_all(bytes(sample[:-1]), ignore_threshold=True, include_encodings=wanted)
    scores = {codecs.lookup(e["encoding"]).name: e["confidence"] for e in found if e["encoding"]}
    best = next(iter(scores), "")
    if best in ("cp1250", "cp1254") and scores[best] < scores.get("cp1252", -1) + _WESTERN_LEAD:
        return "cp1252"
    return WIDER.get(best, best)


if __name__ == "__main__":
    sys.stdout.write(_detected(sys.stdin.buffer.read()))
