import base64
import contextlib
import io
import json
import shutil
import time
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from core.base.messages import AssistantMessage, Picture, Transcript, UserMessage
from core.base.serialization import dump, load
from core.models.quirks import Dialect
from core.models.splicing import Spliced
from core.models.wires import CODECS
from core.store.database import Database
from core.store.journal import Journal
from core.store.pictures import UNUSED, Pictures
from core.store.schema import MIGRATIONS, migrate
from tests.fakes.models.prefixes import breaks
from tests.fakes.models.provider import Say

LARGE = Picture("image/png", base64.b64encode(bytes(range(256)) * 4000).decode())
ODD = Picture("image/png", 'AAAA\r\n"é\\')  # A graph may give anything after `base64,`.


def png(colour):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


async def sent(pictures, messages, dialect):
    """The request's bytes, and the checksum that its reply's reasoning would be tied to."""
    encoder = CODECS[dialect.wire][0].of(Transcript("Be brief.", messages=messages), (), dialect)
    whole = Spliced.of(encoder.body(1, {}), encoder.stored)
    body = b"".join([piece async for piece in whole.pieces(pictures.read)])
    assert len(body) == whole.size
    return body, encoder.origin()


@pytest.mark.parametrize("wire", CODECS)
async def test_a_stored_picture_is_sent_as_the_same_bytes_as_one_in_the_message(db, wire):
    def talk(shown):
        later = [UserMessage("a", shown), AssistantMessage("b"), UserMessage("c", shown[:1])]
        return [UserMessage("hi"), *later]

    pictures = Pictures(db)
    dialect = Dialect(wire, wire=wire, binds_reasoning=True, marks_cache=True)
    kept = await pictures.keep([LARGE, ODD, LARGE])
    assert len(dump(kept)) < 500 and len(await db.rows("SELECT 1 FROM pictures")) == 2
    inline = await sent(pictures, talk((LARGE, ODD, LARGE)), dialect)
    assert await sent(pictures, talk(kept), dialect) == inline


@pytest.mark.parametrize("wire", CODECS)
async def test_a_request_does_not_depend_on_the_marks_of_its_process(db, wire, monkeypatch):
    pictures, dialect = Pictures(db), Dialect(wire, wire=wire, binds_reasoning=True)
    messages = [UserMessage("a", await pictures.keep([LARGE])), AssistantMessage("b")]
    before = await sent(pictures, messages, dialect)
    monkeypatch.setattr("core.models.splicing._MARK", "f00d" * 8)
    assert await sent(pictures, messages, dialect) == before


@given(st.binary(), st.binary(), st.integers(0, 2**32 - 1))
def test_a_checksum_passes_over_a_picture_without_reading_it(before, data, start):
    picture = Picture("image/png", size=len(data), crc=zlib.crc32(data))
    assert Spliced([before, picture]).crc(start) == zlib.crc32(before + data, start)


async def test_pictures_that_an_earlier_version_kept_in_messages_move_out(tmp_path):
    (earlier := tmp_path / "migrations").mkdir()
    for file in MIGRATIONS.glob("00*.sql"):
        shutil.copy(file, earlier)
    inline = [{"mime": each.mime, "data": each.data} for each in (LARGE, ODD)]
    message = {"text": 'é\0 "mime"', "pictures": inline}
    with contextlib.closing(migrate(tmp_path / "db", earlier)) as old:
        for seq, body in enumerate([message, {"text": "mime", "pictures": []}]):
            old.execute(
                "INSERT INTO journal VALUES (NULL, 's', ?, 'input', ?, 0)", (seq, dump(body))
            )
        old.execute("INSERT INTO inbox VALUES (NULL, 'k', 's', ?, 0)", (dump(message),))
        old.execute(
            "INSERT INTO voice_notes (key, body) VALUES ('v', ?)", (dump({"item": message}),)
        )

    db = await Database.open(tmp_path / "db")
    try:
        first, second = (
            await db.read(lambda reader: Journal.load(reader, "s"))
        ).transcript.messages
        [(waiting, held)] = await db.rows(
            "SELECT inbox.body, voice_notes.body FROM inbox, voice_notes"
        )
        assert (
            load(UserMessage, waiting) == load(UserMessage, dump(json.loads(held)["item"])) == first
        )
        assert (
            b"".join([piece async for piece in Pictures(db).read(first.pictures[0])])
            == LARGE.data.encode()
        )
        assert first == UserMessage(message["text"], await Pictures(db).keep([LARGE, ODD]))
        assert second == UserMessage("mime")
        for table in ("journal", "inbox", "voice_notes"):  # Each of them holds on to its pictures.
            assert not await db.rows(UNUSED, time.time() + 9)
            with contextlib.closing(migrate(tmp_path / "db")) as writer:
                writer.execute(f"DELETE FROM {table}")
        assert len(await db.rows(UNUSED, time.time() + 9)) == 2
    finally:
        await db.close()


async def test_the_model_is_sent_the_same_pictures_whatever_happens_to_their_files(bot, provider):
    block = {"type": "image", "name": "a.png", "mimeType": "image/png", "data": png("red")}
    await bot.chat.ask("look", blocks=[block])
    (file := bot.home.root / "agent_vm/sensor/files/chat/a.png").write_bytes(
        base64.b64decode(png("blue"))
    )
    read = {"action": "read", "path": "/agent_vm/sensor/files/chat/a.png"}
    provider.script(Say(calls=[("FileSystem", read)]), "Blue now.")
    await bot.chat.ask("again")
    file.unlink()
    await bot.restart()
    await bot.chat.ask("and now?")

    assert provider.requests[-1].pictures == [png("red"), png("blue")]
    assert not breaks(provider.requests)
    for colour in ("red", "blue"):
        assert not bot.rows("SELECT 1 FROM journal WHERE instr(body, ?)", png(colour))


async def test_retention_removes_only_old_pictures_that_no_message_names(bot):
    block = {"type": "image", "mimeType": "image/png", "data": png("red")}
    await bot.chat.ask("look", blocks=[block])
    [old] = await bot.parts.pictures.keep([LARGE])
    bot.rows("UPDATE pictures SET at = 0")
    await bot.parts.pictures.keep([ODD])
    bot.rows("DELETE FROM marks WHERE key = 'tidied'")
    await bot.parts.retention.tidy()
    left = [digest for (digest,) in bot.rows("SELECT digest FROM pictures")]
    assert len(left) == 2 and old.digest not in left
