"""Documents for the tests, each made by a library that the reader does not use."""

import io
import struct
import zipfile

from core.config.chats import CHATS_FILE, ChatConfig, ChatEntries
from core.config.files import JsonFile
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.documents.scans import Scans
from core.models.config import ModelsConfig
from core.models.registry import ModelRegistry


def scans_without_a_model(home):
    models = JsonFile(home, "model.json", ModelsConfig, print)
    chats = ChatConfig(JsonFile(home, CHATS_FILE, ChatEntries, print), Settings)
    return Scans(ModelRegistry(models, Secrets({}), environ={}), chats, None)


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        for name, content in files.items():
            out.writestr(name, content)
    return file.getvalue()


def unzipped(raw):
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def patched(raw, name, old, new):
    """Change a part of a zip, as another program might have written it."""
    files = unzipped(raw)
    assert old.encode() in files[name]
    return zipped(files | {name: files[name].replace(old.encode(), new.encode())})


def compound_file(streams):
    """Make the container of Office's old formats, by [MS-CFB]. A dict is a folder.

    Each stream takes one small sector, so it holds at most 64 bytes."""
    none, end, entries, contents = 0xFFFFFFFF, 0xFFFFFFFE, [], []

    def add(name, value, sibling=none):
        entries.append(None)
        place, child, start, size = len(entries) - 1, none, 0, 0
        if isinstance(value, dict):
            for item in value.items():
                child = add(*item, child)
        else:
            start, size = len(contents), len(value)
            contents.append(value.ljust(64, b"\0"))
        kind = 5 if not place else 1 if isinstance(value, dict) else 2
        start, size = (start, size) if place else (2, 512)
        fields = (name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, none, sibling, child)
        entries[place] = struct.pack("<64sHBB3I36xIQ", *fields, start, size)
        return place

    add("Root Entry", streams)
    head = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16)
    head += struct.pack("<5H6x10I", 62, 3, 0xFFFE, 9, 6, 0, 1, 3, 0, 4096, 1, 1, end, 0, 0)
    chains = (
        struct.pack("<5I", 0xFFFFFFFD, end, end, 4, end),
        struct.pack("<I", end) * len(contents),
    )
    tables = (each.ljust(512, b"\xff") for each in (head, *chains))
    return b"".join(
        (*tables, b"".join(contents).ljust(512, b"\0"), b"".join(entries).ljust(1024, b"\0"))
    )


def word(*paragraphs):
    import docx

    document = docx.Document()
    for text in paragraphs:
        document.add_paragraph(text)
    return saved(document.save)


def pdf_writer(*pages):
    """Make a page of each text's lines. None makes a scanned page."""
    import pypdf
    from PIL import Image
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def named(**values):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer = pypdf.PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        if text is None:
            writer.append(io.BytesIO(saved(Image.new("L", (20, 200), 200).save, "PDF")))
            continue
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        lines = " ".join(f"({line}) '" for line in text.splitlines())
        content.set_data(f"BT /F 12 Tf 14 TL 10 180 Td {lines} ET".encode("latin-1"))
        page[NameObject("/Resources")] = named(Font=named(F=font))
        page.replace_contents(content)
    return writer


def pdf(*pages, password=None):
    writer = pdf_writer(*pages)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return saved(writer.write)
