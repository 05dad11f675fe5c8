"""LibreOffice's .odt, .ods and .odp, made ready for anydoc."""

import re

from core.documents.formats.outline import comment, raised
from core.documents.formats.package import Element, Package, attribute


def prepared(package: Package) -> bytes:
    """Set comments and superscripts apart, which anydoc would run into the text around them."""
    content = package.edit("content.xml")
    high = {
        attribute(each.getparent(), "name")
        for each in content.iter("{*}text-properties")
        if re.match("super|[1-9]", attribute(each, "text-position"))
    }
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
        note.tag = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}span"
    return package.packed()


def headers_and_footers(package: Package) -> list[str]:
    styles = (
        package.xml("styles.xml").iter("{*}header", "{*}footer") if "styles.xml" in package else ()
    )
    texts = (words for each in styles if (words := _words(each)).strip("0123456789/- "))
    return [f"[Header or footer: {words}]" for words in dict.fromkeys(texts)]


def _words(element: Element) -> str:
    return " ".join("".join(each.itertext()) for each in element.iter("{*}p")).strip()
