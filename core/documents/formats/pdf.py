"""PDF, read and drawn by PDFium."""

import contextlib
import ctypes
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from core.documents.document import SCAN_MARK, Cause, Damage, Part, Unreadable
from core.documents.formats.outline import comment, damaged, not_shown, only_the_first, titled

_PAGES = 1000
_DRAWN_SIDE = 2000
_STAMP_CHARACTERS = 200  # A scan may carry this much text: a page number, a scanner's name.
_DRAWING_PATHS = 30  # More curves than this are no longer a table's rules or a rounded box.
_SMALLEST_PICTURE = 0.001  # Of the page.
_NO_CHARACTER = re.compile("[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
# Ligatures, and the radicals that many fonts give for the Chinese characters that look the same.
_LOOKALIKES = re.compile("[\ufb00-\ufb06\u2f00-\u2fdf\uf900-\ufaff\xa0]")
_SIMPLIFIED_RADICALS = str.maketrans(
    "⺠⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻨⻩⻬⻮⻰⻳",
    "民西见角贝车长门青韦页风飞食马骨鬼鱼鸟麦黄齐齿龙龟",
)
_BUTTONS = (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON)
_SILENT = (pdfium.FPDF_ANNOT_POPUP, pdfium.FPDF_ANNOT_LINK)
_MARKED = {
    pdfium.FPDF_ANNOT_STAMP: "stamp",
    pdfium.FPDF_ANNOT_INK: "handwriting",
    pdfium.FPDF_ANNOT_FILEATTACHMENT: "attached file",
}


def pdf_parts(raw: bytes) -> Iterator[Part]:
    with _opened(raw) as document:
        if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
            yield Part("", not_shown("dynamic form", "ask for a copy printed to PDF"))
        for index in range(min(len(document), _PAGES)):
            try:
                with contextlib.closing(document[index]) as page:
                    yield _part(document, page, index + 1)
            except pypdfium2.PdfiumError:
                yield damaged("page", index + 1)
        if len(document) > _PAGES:
            yield only_the_first(f"{_PAGES} of {len(document)} pages")
        for index in range(document.count_attachments()):
            yield Part("", not_shown("attached file", document.get_attachment(index).get_name()))


def drawn(raw: bytes, number: int) -> bytes:
    """Draw a page as a JPEG."""
    with _opened(raw) as document, contextlib.closing(document[number - 1]) as page:
        image = page.render(scale=(_DRAWN_SIDE - 1) / max(page.get_size())).to_pil()
        image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def _opened(raw: bytes) -> contextlib.closing[Any]:
    try:
        document = pypdfium2.PdfDocument(raw)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise Unreadable(Cause.LOCKED) from None
        raise Unreadable(Cause.DAMAGED, detail=Damage.NO_PAGES) from None
    document.init_forms()
    return contextlib.closing(document)


def _part(document: Any, page: Any, number: int) -> Part:
    characters = page.get_textpage()
    pictures, cover, curves = _graphics(page)
    text = _cleaned(_text(characters, is_over_a_picture=cover > 0.5))
    is_garbled = _unmapped(characters, text) > 0.3
    is_scan = is_garbled or (
        (cover > 0.5 or curves > 1000) and len(text) < _STAMP_CHARACTERS
        if text
        else bool(cover or curves)
    )
    texts = ["" if is_garbled else _NO_CHARACTER.sub("\ufffd", text)]
    if is_scan:
        texts.append(SCAN_MARK.format(number))
    else:
        texts.append(not_shown("picture", count=pictures) if pictures else "")
        texts.append(not_shown("drawing or chart") if curves > _DRAWING_PATHS else "")
    texts.append("\n".join(dict.fromkeys(_annotations(document, page, characters))))
    return replace(titled("page", number, texts), scan=number if is_scan else 0)


def _text(characters: Any, *, is_over_a_picture: bool) -> str:
    text: str = characters.get_text_range()
    if len(text) != characters.count_chars():  # The letters' boxes cannot be told.
        return text
    letters = list(text)
    for at in (
        _false_spaces(characters, text) if is_over_a_picture else _exponents(characters, text)
    ):
        letters[at] = "" if is_over_a_picture else f"^{text[at]}"
    return "".join(letters)


def _false_spaces(characters: Any, text: str) -> Iterator[int]:
    """Find the spaces that PDFium has guessed inside the words that a scanner recognised."""
    spaces = [at for at, letter in enumerate(text[:-1]) if letter == " " and at]
    guessed = [at for at in spaces if pdfium.FPDFText_IsGenerated(characters, at) == 1]
    for at in guessed if len(guessed) < len(spaces) * 0.7 else ():  # Else it has none of its own.
        (left, low, right, high), after = (characters.get_charbox(at + n, True) for n in (-1, 1))
        gap = max(after[0] - right, left - after[2], after[1] - high, low - after[3])
        if gap <= max(high - low, right - left) / 2:
            yield at


def _exponents(characters: Any, text: str) -> Iterator[int]:
    """Find where a number goes on in small raised digits, so that 10^6 does not become 106."""
    for number in re.finditer(r"\d+[-−–]?\d+", text):
        _, low, right, high = characters.get_charbox(number.start(), True)
        for at in range(number.end() - 1, number.start() - 1, -1):
            box, height = characters.get_charbox(at, True), high - low
            is_raised = box[1] > low + height / 5 and box[3] - box[1] < height * 0.9
            if not (is_raised and box[2] > right):
                yield from [at + 1] * (at + 1 < number.end())
                break


def _cleaned(text: str) -> str:
    # PDFium joins a word that a hyphen breaks, and leaves a sign. Only some are the word's own.
    text = re.sub("[\x02\ufffe]", "-\n", text.replace("\r\n", "\n")).replace("\xad", "")
    text = _LOOKALIKES.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return re.sub(r" +$", "", text.translate(_SIMPLIFIED_RADICALS), flags=re.M).strip()


def _unmapped(characters: Any, text: str) -> float:
    """Estimate the share of a page's glyphs for which its fonts name no character."""
    if not text:
        return 0
    sample = range(0, count := characters.count_chars(), max(count // 50, 1))
    guessed = sum(pdfium.FPDFText_HasUnicodeMapError(characters, at) == 1 for at in sample)
    is_plain = len(re.findall("[a-z ]", text)) > len(text) * 0.6  # Then the guess was right.
    return max(len(_NO_CHARACTER.findall(text)) / len(text), (not is_plain) * guessed / len(sample))


def _graphics(page: Any) -> tuple[int, float, int]:
    """Count a page's pictures, the share of it that they cover, and its curved or slanted paths."""
    found, cover = Counter[int](), 0.0
    area = page.get_width() * page.get_height() or 1
    for each in page.get_objects((pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_PATH)):
        if each.type == pdfium.FPDF_PAGEOBJ_PATH:
            found[each.type] += pdfium.FPDFPath_CountSegments(each) // 6  # A box has five.
            continue
        matrix, holder = each.get_matrix(), each.container
        while holder:
            matrix, holder = matrix.multiply(holder.get_matrix()), holder.container
        share = abs(matrix.a * matrix.d - matrix.b * matrix.c) / area
        found[each.type] += share > _SMALLEST_PICTURE
        cover += share
    return found[pdfium.FPDF_PAGEOBJ_IMAGE], cover, found[pdfium.FPDF_PAGEOBJ_PATH]


def _annotations(document: Any, page: Any, characters: Any) -> Iterator[str]:
    """Give the filled fields, the comments and the marks that lie over a page."""
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        each = pdfium.FPDFPage_GetAnnot(page, index)
        kind = pdfium.FPDFAnnot_GetSubtype(each)
        if kind == pdfium.FPDF_ANNOT_WIDGET:
            yield _field(document.formenv, each)
        elif kind == pdfium.FPDF_ANNOT_STRIKEOUT:
            pdfium.FPDFAnnot_GetRect(each, box := pdfium.FS_RECTF())
            words = characters.get_text_bounded(box.left, box.bottom, box.right, box.top)
            yield f"[Struck out: {' '.join(_cleaned(words).split())}]"
        elif kind in _MARKED:
            yield not_shown(_MARKED[kind])
        if kind not in _SILENT and (said := _entry(each, b"Contents")):
            yield comment(_entry(each, b"T"), said)
        pdfium.FPDFPage_CloseAnnot(each)


def _field(form: Any, widget: Any) -> str:
    if not form:  # A page that was copied out of a form keeps its fields, but not their list.
        return f"[Field {_entry(widget, b'T')}: {_entry(widget, b'V') or '(empty)'}]"
    name = _string(pdfium.FPDFAnnot_GetFormFieldAlternateName, form, widget)
    name = name or _string(pdfium.FPDFAnnot_GetFormFieldName, form, widget)
    value = _string(pdfium.FPDFAnnot_GetFormFieldValue, form, widget)
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, widget)
    if kind == pdfium.FPDF_FORMFIELD_PUSHBUTTON:
        return f"[Button {name}]"
    if kind == pdfium.FPDF_FORMFIELD_SIGNATURE:
        return not_shown("signature field", name)
    if kind in _BUTTONS:
        # PDFium knows a box's state only if the file says how to draw it.
        states = [each for each in (value, _entry(widget, b"V")) if each not in ("", "Off")]
        value = f"☒ {states[0]}" if states else "☐"
    elif chosen := [
        _string(pdfium.FPDFAnnot_GetOptionLabel, form, widget, option)
        for option in range(pdfium.FPDFAnnot_GetOptionCount(form, widget))
        if pdfium.FPDFAnnot_IsOptionSelected(form, widget, option)
    ]:
        value = ", ".join(chosen)
    value = value or _entry(widget, b"V")
    return f"[Field {name or _entry(widget, b'T')}: {' '.join(value.split()) or '(empty)'}]"


def _entry(annotation: Any, key: bytes) -> str:
    return _string(pdfium.FPDFAnnot_GetStringValue, annotation, key)


def _string(getter: Any, *arguments: Any) -> str:
    """Call one of PDFium's functions that first give a text's size, and then the text."""
    buffer = ctypes.create_string_buffer(getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")
