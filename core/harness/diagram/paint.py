"""A script: paints the scene on its standard input, and prints a PNG."""

import functools
import importlib.resources
import json
import math
import re
import sys
from typing import Any

from PIL import Image, ImageDraw, ImageFont

_MARGIN, _HEADER, _NARROWEST = 20, 58, 400
_LONGEST_SIDE = 6000  # Pixels. Messengers refuse or shrink more.
_SMOOTHING = 2  # Pillow's lines are jagged, so they are painted larger and reduced.
_INK, _FAINT, _LINE, _UNUSED = "#1f2933", "#5b6673", "#7b8794", "#d3d8de"
_COLOURS = {  # Fill and border.
    "": ("#f0f3fc", "#7083c4"),
    "READY": ("#ffffff", "#9aa5b1"),
    "RUNNING": ("#d9e9ff", "#1f6feb"),
    "WAITING": ("#fff0bf", "#c98500"),
    "COMPLETED": ("#dcf5e3", "#22914b"),
    "ERROR": ("#ffdede", "#d62f2f"),
    "SKIPPED": ("#f1f2f4", "#d3d8de"),
}
_EMOJI = re.compile("[\u200d\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\ufe0f\U0001f000-\U0001faff]")
_Point = tuple[float, float]


class _Canvas:
    def __init__(self, width: float, height: float) -> None:
        self._scale = min(2, _LONGEST_SIDE / max(width, height)) * _SMOOTHING
        size = int(width * self._scale), int(height * self._scale)
        self.image = Image.new("RGB", size, "white")
        self._draw = ImageDraw.Draw(self.image)

    def measure(self, text: str, size: int) -> float:
        return _font(size * self._scale).getlength(text) / self._scale

    def fitted(self, text: str, size: int, room: float) -> str:
        text = _EMOJI.sub("", text).strip()  # The font has none.
        while self.measure(text, size) > room:
            text = text.removesuffix("…")[:-1].rstrip() + "…"
        return text

    def text(self, at: _Point, text: str, size: int, colour: str, anchor: str = "mm") -> None:
        font = _font(size * self._scale)
        self._draw.text(self._scaled([at])[0], text, colour, font, anchor)

    def box(self, at: _Point, size: _Point, fill: str, border: str, radius: float = 10) -> None:
        corners = self._scaled([at, (at[0] + size[0], at[1] + size[1])])
        thickness = round(1.6 * self._scale)
        self._draw.rounded_rectangle(corners, round(radius * self._scale), fill, border, thickness)

    def arrow(self, points: list[_Point], colour: str) -> None:
        x, y = points.pop()
        self._draw.line(self._scaled(points), colour, round(1.6 * self._scale), "curve")
        self._draw.polygon(self._scaled([(x, y), (x - 5, y - 9), (x + 5, y - 9)]), colour)

    def _scaled(self, points: list[_Point]) -> list[_Point]:
        return [(round(x * self._scale), round(y * self._scale)) for x, y in points]


@functools.cache
def _font(size: float) -> ImageFont.FreeTypeFont:
    file = importlib.resources.files("noto_cjk_sans_otc") / "NotoSansCJK-Regular.ttc"
    return ImageFont.truetype(str(file), size, index=2)  # Simplified Chinese.


def _along(start: _Point, end: _Point, t: float) -> _Point:
    """Give a point on a curve that leaves and arrives upright."""
    across, down = 3 * t**2 - 2 * t**3, 1.8 * t - 2.4 * t**2 + 1.6 * t**3
    return start[0] + (end[0] - start[0]) * across, start[1] + (end[1] - start[1]) * down


def _curve(points: list[_Point]) -> list[_Point]:
    tip = points[-1]
    points = [*points[:-1], (tip[0], tip[1] - 9)]
    gaps = zip(points[::2], points[1::2], strict=True)
    return [*(point for start, end in gaps for point in _hop(start, end)), tip]


def _hop(start: _Point, end: _Point) -> list[_Point]:
    """Make a curve, or where that would be too flat, a level line between two bends."""
    (x, y), across, down = start, end[0] - start[0], end[1] - start[1]
    if down > 30 or abs(across) <= down:
        return [_along(start, end, step / 32) for step in range(33)]
    wide, turns = math.copysign(down / 2, across), [step * math.pi / 16 for step in range(9)]
    bend = [(wide * (1 - math.cos(turn)), down / 2 * math.sin(turn)) for turn in turns]
    return [(x + a, y + b) for a, b in bend] + [(end[0] - a, end[1] - b) for a, b in bend[::-1]]


def _node(canvas: _Canvas, box: dict[str, Any], at: _Point, size: _Point) -> None:
    (x, y), room = at, size[0] - 16
    canvas.box((x - size[0] / 2, y), size, *_COLOURS[box["state"]])
    ink, faint = ("#8a939e",) * 2 if box["state"] == "SKIPPED" else (_INK, _FAINT)
    name = canvas.fitted(box["name"], 14, math.inf)
    if canvas.measure(name, 17) <= room:
        canvas.text((x, y + 22), name, 17, ink)
    elif canvas.measure(name, 14) <= room:
        canvas.text((x, y + 22), name, 14, ink)
    else:
        first = canvas.fitted(name, 14, room).removesuffix("…")
        if " " in first[len(first) // 2 :] and name[len(first)] != " ":
            first = first.rpartition(" ")[0]
        canvas.text((x, y + 14), first, 14, ink)
        canvas.text((x, y + 31), canvas.fitted(name[len(first) :], 14, room), 14, ink)
        y += 4
    note = " · ".join(box["notes"])
    note = note if canvas.measure(note, 12) <= room else box["notes"][0]
    canvas.text((x, y + 45), canvas.fitted(note, 12, room), 12, faint)


def paint(scene: dict[str, Any]) -> Image.Image:
    width = max(scene["width"] + 2 * _MARGIN, _NARROWEST)
    bottom = _HEADER + scene["height"] + _MARGIN
    columns = int((width - 2 * _MARGIN) // 120)
    legend_rows = math.ceil(len(scene["legend"]) / columns)
    canvas = _Canvas(width, bottom + 24 * (legend_rows + len(scene["remarks"])) + 8)

    def placed(point: list[float]) -> _Point:
        return point[0] + (width - scene["width"]) / 2, point[1] + _HEADER

    canvas.text((width / 2, 28), canvas.fitted(scene["title"], 20, width - 2 * _MARGIN), 20, _INK)
    for line in sorted(scene["lines"], key=lambda line: line["used"]):
        canvas.arrow(_curve(list(map(placed, line["points"]))), _LINE if line["used"] else _UNUSED)
    for box in scene["boxes"]:
        _node(canvas, box, placed(box["at"]), scene["box"])
    for line in scene["lines"]:
        if label := canvas.fitted(line["label"], 12, 84):
            start, end = map(placed, line["points"][:2])
            (x, y), room = _along(start, end, 0.8), canvas.measure(label, 12) + 14
            x = min(max(x, room / 2), width - room / 2)
            canvas.box((x - room / 2, y - 14), (room, 20), "white", _UNUSED, 9)
            canvas.text((x, y - 5), label, 12, _INK if line["used"] else _LINE)
    for index, (state, words) in enumerate(scene["legend"]):
        x, y = _MARGIN + index % columns * 120, bottom + index // columns * 24
        canvas.box((x, y + 3), (14, 14), *_COLOURS[state], 4)
        canvas.text((x + 20, y + 9), words, 12, _FAINT, "lm")
    for index, remark in enumerate(scene["remarks"], legend_rows):
        canvas.text((_MARGIN, bottom + index * 24 + 9), remark, 13, _INK, "lm")
    return canvas.image.reduce(_SMOOTHING)


if __name__ == "__main__":
    paint(json.load(sys.stdin)).save(sys.stdout.buffer, "PNG")
