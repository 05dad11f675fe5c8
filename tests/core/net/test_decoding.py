import random

import pytest

from core.net.decoding import page_text

CHINESE = "本周的周报已经发出，请大家查收。"


@pytest.mark.parametrize(
    ("text", "codec", "declared"),
    [
        (CHINESE + "镕", "gbk", "GB2312"),
        (CHINESE, "gbk", None),
        (CHINESE, "gbk", "utf-8"),
        (CHINESE, "gbk", "ISO-8859-1"),
        (CHINESE, "utf-8", "gbk"),
        (CHINESE, "utf-8-sig", None),
        (CHINESE, "utf-16", None),
        (CHINESE, "utf-8", "punycode"),
        (CHINESE, "utf-8", "no-such-charset"),
        ('<meta charset="big5">本週的週報已經發出', "big5", "iso-8859-1"),
        ('<meta content="text/html; charset=Shift_JIS">こんにちは', "shift_jis", None),
        ("こんにちは", "iso2022_jp", "iso-2022-jp"),
        ("Привет, мир", "cp1251", "windows-1251"),
        ("“Café” à côté", "cp1252", "iso-8859-1"),
        (
            '<opml version="2.0">' + '<outline xmlUrl="https://a.example/x"/>' * 9 + "科技周刊",
            "gbk",
            None,
        ),
        ("Größe über", "cp1252", None),
        ("£5 and £10 or £20", "cp1252", "iso-8859-1"),
        ("ou à Paris à midi", "cp1252", None),
        ("Привет, мир", "cp1251", None),
    ],
)
async def test_charset_is_believed_or_sniffed(text, codec, declared):
    assert await page_text(text.encode(codec), declared) == text


@pytest.mark.parametrize("codec", ["utf-8", "gbk"])
async def test_one_character_cut_short_does_not_spoil_the_rest(codec):
    raw = CHINESE.encode(codec)[:-1] + b" " + CHINESE.encode(codec)
    assert (await page_text(raw, codec)).endswith(CHINESE)


@pytest.mark.parametrize("declared", [None, "gbk", "utf-16", "hex", "utf-7", "\0"])
async def test_any_bytes_are_clean_text_or_called_binary(declared):
    raw = random.Random(str(declared)).randbytes(60).replace(b"\0", b"")
    text = await page_text(raw, declared)
    assert text is None or text.encode().decode() == text
    assert await page_text(b"\0\0\0\1" + raw, declared) is None


async def test_no_detector_is_started_for_utf_8_or_a_declared_charset(monkeypatch):
    monkeypatch.setattr("core.net.decoding.run_script", None)
    assert await page_text(CHINESE.encode()) == CHINESE
    assert await page_text(CHINESE.encode("gbk"), "gb2312") == CHINESE
