"""LibreOffice's .odt, .ods and .odp, made ready for anydoc."""

import re
from collections import Counter
from collections.abc import Iterator

from lxml import etree

from core.documents.document import Part
from core.documents.formats.blocks import SLIDE, by_sheet, by_slide
from core.documents.formats.outline import comment, hidden_note, raised, titled
from core.documents.formats.package import Element, Package, attribute

_SPACE = "{{urn:oasis:names:tc:opendocument:xmlns:{}:1.0}}"
_DRAW, _PRESENTATION, _TEXT = map(_SPACE.format, ("drawing", "presentation", "text"))


def slide_parts(package: Package) -> Iterator[Part]:
    content = package.edit("content.xml")
    pages = content.findall("{*}body/*/{*}page")
    for number, page in enumerate(pages, 1):
        for each in page.findall(".//{*}frame"):
            if attribute(each, "class") == "page-number":
                each.getparent().remove(each)
        # anydoc gives a slide's titles before its other text.
        page.insert(0, frame := etree.Element(f"{_DRAW}frame", {f"{_PRESENTATION}class": "title"}))
        box = etree.SubElement(frame, f"{_DRAW}text-box")
        etree.SubElement(box, f"{_TEXT}p").text = f"{SLIDE}{number}"
    hidden = _styles(content, "drawing-page-properties", "visibility", "hidden")
    slides = by_slide(prepared(package), "odp")
    for number, page in enumerate(pages, 1):
        is_hidden = attribute(page, "style-name") in hidden
        yield titled("slide", number, slides.get(number, ()), hidden=is_hidden)


def sheet_parts(package: Package) -> Iterator[Part]:
    content = package.edit("content.xml")
    listed = content.findall("{*}body/*/{*}table")
    sheets = {" ".join(attribute(each, "name").split()): each for each in listed}
    hidden = _styles(content, "table-properties", "display", "false")
    tables = by_sheet(prepared(package), "ods", next(iter(sheets), ""))
    for name, sheet in sheets.items():
        unseen = Counter[str]()
        for kind in ("row", "column"):
            for each in sheet.iter(f"{{*}}table-{kind}"):
                if attribute(each, "visibility") in ("collapse", "filter"):
                    unseen[kind] += int(attribute(each, f"number-{kind}s-repeated") or 1)
        texts = tables.pop(name, ""), hidden_note(unseen["row"], unseen["column"])
        yield titled("sheet", name, texts, hidden=attribute(sheet, "style-name") in hidden)
    yield from (titled("sheet", name, [text]) for name, text in tables.items())


def prepared(package: Package) -> bytes:
    """Set comments and superscripts apart, which anydoc would run into the text around them."""
    content = package.edit("content.xml")
    high = _styles(content, "text-properties", "text-position", "super|[1-9]")
    for span in content.iter("{*}span"):
        if attribute(span, "style-name") in high and span.text:
            span.text = raised(span.text)
    for note in list(content.iter("{*}annotation")):
        said = comment(note.findtext("{*}creator", ""), _words(note))
        holder = note.getparent()
        note.clear(keep_tail=True)
        if (paragraph := holder.find("{*}p")) is not None:  # A cell's comment stands before it.
            paragraph.append(note)
        note.text = f" {said}"
        note.tag = f"{_TEXT}span"
    return package.packed()


def headers_and_footers(package: Package) -> list[str]:
    styles = (
        package.xml("styles.xml").iter("{*}header", "{*}footer") if "styles.xml" in package else ()
    )
    texts = (words for each in styles if (words := _words(each)).strip("0123456789/- "))
    return [f"[Header or footer: {words}]" for words in dict.fromkeys(texts)]


def _styles(content: Element, tag: str, key: str, pattern: str) -> set[str]:
    """Name the styles in which a property begins with this pattern."""
    return {
        attribute(each.getparent(), "name")
        for each in content.iter(f"{{*}}{tag}")
        if re.match(pattern, attribute(each, key))
    }


def _words(element: Element) -> str:
    return " ".join("".join(each.itertext()) for each in element.iter("{*}p")).strip()
