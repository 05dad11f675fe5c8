"""Files in the formats that no Python library writes, as LibreOffice saves them.

They are kept in `libreoffice.zip`, so that the tests need no LibreOffice. To make it again:

    python -m tests.core.documents.libreoffice
"""

import datetime
import subprocess
import tempfile
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
from openpyxl.comments import Comment

ARCHIVE = Path(__file__).with_suffix(".zip")


def saved_as(kind):
    with zipfile.ZipFile(ARCHIVE) as archive:
        return archive.read(f"sample.{kind}")


def letter():
    made = docx.Document()
    made.sections[0].footer.paragraphs[0].text = "Confidential 机密"
    made.add_heading("合同", 1)
    paragraph = made.add_paragraph("Pay is monthly. ")
    paragraph.add_run("weekly").font.strike = True
    made.add_comment(paragraph.runs[0], text="Is it due?", author="Ann")
    return made


def deck():
    made = pptx.Presentation()
    made.core_properties.author = made.core_properties.last_modified_by = ""
    first, untitled, hidden = (made.slides.add_slide(made.slide_layouts[n]) for n in (1, 6, 1))
    first.shapes.title.text, first.placeholders[1].text = "Plan", "Hire two"
    first.notes_slide.notes_text_frame.text = "Not before May"
    untitled.shapes.add_textbox(0, 0, 10**6, 10**6).text_frame.text = "Any questions?"
    hidden.shapes.title.text, hidden.placeholders[1].text = "预算", "三百万"
    hidden.element.set("show", "0")
    return made


def workbook():
    made = openpyxl.Workbook()
    sheet, costs = made.active, made.create_sheet("成本")
    sheet.append(["Rate", 0.075, datetime.date(2026, 1, 2)])
    sheet.append(["Old"])
    sheet["B1"].number_format, sheet["A1"].comment = "0.00%", Comment("Net", "Ann")
    sheet.row_dimensions[2].hidden, costs["A1"], costs.sheet_state = True, "Rent", "hidden"
    return made


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for make, name, kind in (
            (letter, "sample.docx", "doc"),
            (deck, "sample.pptx", "ppt"),
            (deck, "sample.pptx", "odp"),
            (workbook, "sample.xlsx", "ods"),
        ):
            make().save(Path(folder, name))
            profile = f"-env:UserInstallation={Path(folder, 'profile').as_uri()}"
            command = ["soffice", profile, "--headless", "--convert-to", kind, name]
            subprocess.run(command, cwd=folder, check=True)
            archive.write(Path(folder, f"sample.{kind}"), f"sample.{kind}")


if __name__ == "__main__":
    main()
