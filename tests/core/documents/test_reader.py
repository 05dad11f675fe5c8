import asyncio
import random
import zipfile

import psutil
import pytest

from core.documents import reader
from core.documents.document import Cause, Unreadable
from core.documents.reader import DocumentReader
from tests.fakes.documents import compound_file, pdf, saved, word, zipped


def converters():
    children = psutil.Process().children()
    return [each for each in children if "converter.py" in str(each.as_dict()["cmdline"])]


def unpacking_large(file):
    with zipfile.ZipFile(file, "w") as out:
        out.writestr("word/document.xml", "")
        out.filelist[0].file_size = 201 * 2**20  # What its directory says is enough to refuse it.


async def test_each_fault_is_named_with_its_cause_and_one_process_reads_on():
    noise = random.Random(1).randbytes(2000)
    faulty = [
        ("a.pdf", pdf("x", password="secret"), Cause.LOCKED, "password"),
        ("a.xlsx", compound_file({"EncryptedPackage": b"x"}), Cause.LOCKED, "password"),
        ("a.pdf", pdf("x")[:200], Cause.DAMAGED, "pages cannot be found"),
        ("a.docx", word("x")[:9000], Cause.DAMAGED, "cut short"),
        ("a.docx", zipped({"word/document.xml": "<w"}), Cause.DAMAGED, "damaged"),
        ("a.doc", b"\xd0\xcf\x11\xe0" + bytes(600), Cause.DAMAGED, "damaged"),
        ("a.pptx", noise, Cause.DAMAGED, "does not begin as such"),
        ("a.zip", saved(unpacking_large), Cause.UNPACKS_LARGE, "more than 200 MB"),
        ("a.vsd", compound_file({"VisioDocument": b"x"}), Cause.UNSUPPORTED, "neither text"),
        ("a.bin", noise, Cause.UNSUPPORTED, "neither text"),
        ("a.pdf", b"\x89PNG", Cause.PICTURE, "is a picture"),
    ]
    async with DocumentReader() as documents:
        assert (await documents.read(word("First"), "a")).text == "First"
        process = converters()
        for name, raw, cause, words in faulty:
            with pytest.raises(Unreadable, match=f"^{name} .*{words}") as fault:
                await documents.read(raw, name)
            assert fault.value.cause is cause and fault.value.text.render("zh").startswith(name)
        assert (await documents.read(word("Last"), "a")).text == "Last"
        assert len(process) == 1 and converters() == process
    assert not converters()


async def test_after_a_limit_or_a_stop_the_next_file_gets_its_own_text(monkeypatch):
    async with DocumentReader() as documents:
        with monkeypatch.context() as patch, pytest.raises(Unreadable, match="too much time"):
            patch.setattr(reader, "_SECONDS", 0)
            await documents.read(b"slow", "a")
        assert (await documents.read(b"one", "a")).text == "one"
        converters()[0].suspend()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(documents.read(b"stopped", "a"), 0.05)
        assert (await documents.read(b"two", "a")).text == "two"
