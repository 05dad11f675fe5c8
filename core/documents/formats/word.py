"""Word's .docx. What anydoc would pass over is first written into the file as plain text."""

import re
from collections.abc import Callable, Iterator

from lxml import etree

from core.documents.document import Part
from core.documents.formats import numerals
from core.documents.formats.blocks import pieces_of
from core.documents.formats.charts import take_chart
from core.documents.formats.outline import DIAGRAM, by_headings, comment, not_shown, raised
from core.documents.formats.package import (
    Element,
    Package,
    attribute,
    is_on,
    link_id,
    tag_of,
    words_in,
)

# Signs of the fonts Symbol and Wingdings, by their codes.
_SIGNS = {
    "Symbol": dict(zip(b"\xa3\xb3\xb1\xb4\xb9\xb0\xae\xb7abmpDW", "≤≥±×≠°→•αβμπΔΩ", strict=True)),
    "Wingdings": dict(zip(b"\xfe\xfd\xfc\xfb\xa8o\xe0", "☑☒✓✗☐☐→", strict=True)),
    "Wingdings 2": dict(zip(b"RSTPO\xa3", "☑☒☒✓✗☐", strict=True)),
}
_READ_BY_ANYDOC = ("{*}txbxContent", "{*}blip", "{*}imagedata", "{*}OLEObject")


def word_parts(package: Package, text_of: Callable[[bytes, str], str]) -> Iterator[Part]:
    """Read a document. `text_of` reads one that is inserted in it."""
    main = package.main("word/document.xml")
    root = package.edit(main)
    around = list(dict.fromkeys(_headers_and_footers(package, main)))
    if next(root.iter("{*}ins", "{*}del", "{*}moveTo"), None) is not None:
        around.append("[Its tracked changes are shown as accepted.]")
    _insert_comments(package, main, root)
    for name in package.related(main, "numbering"):
        _wrap_numerals(package.edit(name))
    for name in (main, *package.related(main, "footnotes", "endnotes")):
        for drawing in list(package.edit(name).iter("{*}drawing", "{*}pict")):
            chart = "".join(take_chart(package, name, frame) for frame in drawing)
            _say(drawing, chart or _drawing_mark(drawing))
        _spell_out(package.edit(name))
    links = package.links(main)
    for chunk in list(root.iter("{*}altChunk")):
        _, name = links.get(link_id(chunk), ("", ""))
        text = text_of(package.open(name).read(), name) if name else not_shown("inserted file")
        for line in text.splitlines():
            chunk.addprevious(paragraph := _new(chunk, "p"))
            paragraph.append(run := _new(chunk, "r"))
            run.append(_new(chunk, "t", line))
    return by_headings([*((0, line) for line in around), *pieces_of(package.packed(), "docx")])


def _headers_and_footers(package: Package, main: str) -> Iterator[str]:
    for kind in ("header", "footer"):
        for root in map(package.xml, package.related(main, kind)):
            if (words := words_in(root)).strip("0123456789/- "):  # More than a page's number.
                yield f"[{kind.capitalize()}: {words}]"
            for path in root.iter("{*}textpath"):
                if path.get("string"):
                    yield f"[Watermark: {path.get('string')}]"
            if next(root.iter("{*}blip", "{*}imagedata"), None) is not None:
                yield not_shown(f"picture in the {kind}")


def _insert_comments(package: Package, main: str, root: Element) -> None:
    comments = {
        attribute(each, "id"): comment(attribute(each, "author"), words_in(each))
        for name in package.related(main, "comments")
        for each in package.xml(name)
    }
    for reference in list(root.iter("{*}commentReference")):
        _say(reference, " " + comments.get(attribute(reference, "id"), ""))


def _wrap_numerals(numbering: Element) -> None:
    """Have 第七条 and ⑦ come out as they are shown: anydoc writes both with digits."""
    for definition in numbering:
        wrappers = {}
        for level in definition.iter("{*}lvl"):
            style = attribute(level.find("{*}numFmt"), "val")
            if re.search("Counting|ideographDigital|EnclosedCircle", style):
                opening = numerals.CIRCLED if "Circle" in style else numerals.CHINESE
                wrappers[f"%{int(attribute(level, 'ilvl') or 0) + 1}"] = opening
        for pattern in definition.iter("{*}lvlText"):
            if not is_on(pattern.getparent().find("{*}isLgl")):  # That asks for digits.
                for key, value in pattern.items():
                    for place, opening in wrappers.items():
                        value = value.replace(place, f"{opening}{place}{numerals.END}")
                    pattern.set(key, value)


def _spell_out(root: Element) -> None:
    for each in list(root.iter("{*}noBreakHyphen", "{*}sym", "{*}ruby", "{*}ffData")):
        _say(each.getparent() if tag_of(each) == "ffData" else each, _stands_for(each))
    follows_raised = None
    for run in root.iter("{*}r"):
        if (properties := run.find("{*}rPr")) is None or (text := run.find("{*}t")) is None:
            continue
        if is_on(properties.find("{*}vanish")):
            text.text = f"[Hidden: {text.text or ''}]"
        elif attribute(properties.find("{*}vertAlign"), "val") == "superscript":
            before, is_continued = text.text or "", run.getprevious() is follows_raised is not None
            text.text = before if is_continued else raised(before)
            follows_raised = run if is_continued or text.text != before else None
    for control in list(root.iterfind(".//{*}tbl/{*}sdt")):  # A form's repeating rows.
        for row in control.findall(".//{*}sdtContent/{*}tr"):
            control.addprevious(row)


def _stands_for(element: Element) -> str:
    match tag_of(element):
        case "sym":
            code = int(attribute(element, "char") or "0", 16) & 0xFF
            return _SIGNS.get(attribute(element, "font"), {}).get(code) or not_shown("symbol")
        case "ruby":
            return "".join(map(words_in, element.iter("{*}rubyBase")))
        case "ffData":
            return _field_value(element)
        case _:
            return "-"


def _field_value(field: Element) -> str:
    """Give the state of an old form's check box or list, which is not among its text."""
    if (box := field.find("{*}checkBox")) is not None:
        state = box.find("{*}checked")
        return "☒" if is_on(box.find("{*}default") if state is None else state) else "☐"
    chosen = int(attribute(field.find("{*}ddList/{*}result"), "val") or 0)
    entries = field.findall("{*}ddList/{*}listEntry")
    return attribute(entries[chosen], "val") if chosen < len(entries) else ""


def _drawing_mark(drawing: Element) -> str:
    inside = {tag_of(each) for each in drawing.iter("{*}relIds", *_READ_BY_ANYDOC)}
    if "relIds" in inside:
        return DIAGRAM
    if "txbxContent" in inside:  # anydoc then reads only the text boxes of a group.
        pictures = drawing.xpath(
            ".//*[local-name()='blip'][not(ancestor::*[local-name()='txbxContent'])]"
        )
        return not_shown("picture", count=len(pictures)) if pictures else ""
    art = " ".join(path.get("string", "") for path in drawing.iter("{*}textpath"))
    return "" if inside else art or not_shown("drawing")


def _say(before: Element, text: str) -> None:
    if text:
        before.addprevious(_new(before, "t", text))


def _new(beside: Element, tag: str, text: str | None = None) -> Element:
    element = etree.Element(etree.QName(etree.QName(beside).namespace, tag))
    element.text = text and re.sub("[\0-\x08\x0b-\x1f\ufffe\uffff]", " ", text)
    return element
