"""Time and memory of reading small and large documents: `python -m benchmarks.documents`."""

import asyncio
import contextlib
import time

import openpyxl
import psutil

from core.documents.reader import DocumentReader, read_document
from tests.fakes.documents import pdf, saved, word

SENTENCE = "Staff may take ten days of paid leave in each year."


def workbook(rows):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in range(rows):
        share = openpyxl.cell.WriteOnlyCell(sheet, row / 977)
        share.number_format = "0.00%"
        sheet.append([f"Item {row}", share, *range(row, row + 8)])
    return saved(book.save)


async def main():
    page = "\n".join([SENTENCE] * 12)
    small = {"Word": word(*[SENTENCE] * 24), "PDF": pdf(page, page), "Excel": workbook(24)}
    for kind, raw in small.items():
        began = time.perf_counter()
        async with DocumentReader() as reader:
            await reader.read(raw, kind)
            first = time.perf_counter()
            for _ in range(200):
                await reader.read(raw, kind)
        each = (time.perf_counter() - first) / 200
        print(f"Small {kind}: {(first - began) * 1000:.0f} ms first, then {each * 1000:.1f} ms")
    large = {
        "1,000 pages of PDF": pdf(*[page] * 1000),
        "20,000 paragraphs of Word": word(*[SENTENCE] * 20_000),
        "300,000 cells of Excel": workbook(30_000),
    }
    for what, raw in large.items():
        began, peak = time.perf_counter(), 0
        reading = asyncio.ensure_future(read_document(raw, what))
        while not (await asyncio.wait([reading], timeout=0.01))[0]:
            with contextlib.suppress(psutil.Error):
                peak = max(
                    [peak, *(each.memory_info().rss for each in psutil.Process().children())]
                )
        seconds, size = time.perf_counter() - began, len(reading.result().text)
        print(f"{what}: {seconds:.1f} s, {peak >> 20} MiB, {size:,} characters")


if __name__ == "__main__":
    asyncio.run(main())
