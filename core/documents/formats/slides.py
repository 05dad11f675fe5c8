"""PowerPoint's .pptx. Text boxes are added for where a slide begins, and for what anydoc skips."""

import re
from collections.abc import Iterator

from lxml import etree

from core.documents.document import Part
from core.documents.formats.blocks import SLIDE, by_slide
from core.documents.formats.charts import take_chart
from core.documents.formats.outline import (
    DIAGRAM,
    comment,
    damaged,
    not_shown,
    raised,
    titled,
)
from core.documents.formats.package import Element, Package, link_id, words_in

_P = "{http://schemas.openxmlformats.org/presentationml/2006/main}"
_A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_FRAMES = {"table": "", "ole": not_shown("embedded object"), "diagram": DIAGRAM}


def slide_parts(package: Package) -> Iterator[Part]:
    main = package.main("ppt/presentation.xml")
    links, slides = package.links(main), dict[int, list[str]]()
    listed = package.xml(main).findall("{*}sldIdLst/{*}sldId")
    hidden = set()
    for number, entry in enumerate(listed, 1):
        try:
            _, name = links[link_id(entry)]
            slide = package.edit(name)
        except (KeyError, etree.XMLSyntaxError):
            continue
        slides[number] = []
        if slide.get("show") in ("0", "false"):
            hidden.add(number)
        for shapes in slide.iterfind("{*}cSld/{*}spTree"):
            _spell_out(package, name, shapes)
            shapes.insert(0, _text_box(f"{SLIDE}{number}"))
            shapes.extend(map(_text_box, _comments(package, name)))
        if slide.find("{*}cSld/{*}bg//{*}blip") is not None:
            slides[number].append(not_shown("background picture"))
    for number, texts in by_slide(package.packed(), "pptx").items() if listed else ():
        slides[number] += texts
    return (
        titled("slide", n, slides[n], hidden=n in hidden) if n in slides else damaged("slide", n)
        for n in range(1, len(listed) + 1)
    )


def _spell_out(package: Package, name: str, shapes: Element) -> None:
    for placeholder in shapes.findall(".//{*}ph[@type='ftr']"):  # So that it is read like any text.
        placeholder.getparent().remove(placeholder)
    for run in shapes.iter("{*}r"):
        properties, text = run.find("{*}rPr"), run.find("{*}t")
        height = "" if properties is None else properties.get("baseline", "")
        if text is not None and re.match("[1-9]", height):
            text.text = raised(text.text or "")
    for frame in shapes.findall(".//{*}graphicFrame"):
        for data in frame.iterfind("{*}graphic/{*}graphicData"):
            mark = _FRAMES.get(data.get("uri", "").rpartition("/")[2], not_shown("drawing"))
            frame.addprevious(_text_box(take_chart(package, name, frame) or mark))
    for shape in list(shapes.iter("{*}pic", "{*}sp")):
        for path, what in (
            (".//{*}videoFile", "video"),
            (".//{*}audioFile", "sound"),
            ("{*}spPr/{*}blipFill", "picture"),
        ):
            if shape.find(path) is not None:
                shape.addprevious(_text_box(not_shown(what)))


def _comments(package: Package, slide: str) -> Iterator[str]:
    for name in package.related(slide, "comments"):
        yield from (comment("", words_in(each)) for each in package.xml(name))


def _text_box(text: str) -> Element:
    box = element = etree.Element(f"{_P}sp")
    for tag in (f"{_P}txBody", f"{_A}p", f"{_A}r", f"{_A}t"):
        element = etree.SubElement(element, tag)
    element.text = text
    return box
