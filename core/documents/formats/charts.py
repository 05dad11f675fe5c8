"""Office's charts, as the values that they draw.

anydoc's own reading shifts the values that follow a gap, and gives dates as serial numbers.
"""

from core.documents.formats.number_formats import as_shown
from core.documents.formats.outline import not_shown
from core.documents.formats.package import Element, Package, link_id, words_in

_MOST_POINTS = 200
_OWN_FORMAT = 200  # An id that no built-in number format has.


def take_chart(package: Package, part: str, frame: Element) -> str:
    """Describe the chart in a frame of a part, if there is one, and take it from anydoc."""
    if (reference := frame.find("{*}graphic/{*}graphicData/{*}chart")) is None:
        return ""
    reference.getparent().remove(reference)
    _, name = package.links(part).get(link_id(reference), ("", ""))
    if not name or (root := package.xml(name, tolerant=True)) is None:
        return not_shown("chart")
    series = "; ".join(filter(None, map(_series, root.iter("{*}ser"))))
    if not series:
        return not_shown("chart", title_of(root))
    return f"[Chart, as its data. {title_of(root)}".strip() + f" {series}]"


def title_of(chart: Element) -> str:
    """Join its own title and those of its axes."""
    return " / ".join(filter(None, map(words_in, chart.iter("{*}title"))))


def _series(series: Element) -> str:
    labels = _points(series, "cat") or _points(series, "xVal")
    values = _points(series, "val") or _points(series, "yVal")
    points = [f"{labels.get(at, at + 1)} = {value}" for at, value in values.items()]
    more = ", and more that are not shown" * (len(points) > _MOST_POINTS)
    name = series.findtext("{*}tx//{*}v") or "Series"
    return f"{name}: {', '.join(points[:_MOST_POINTS])}{more}" if points else ""


def _points(series: Element, tag: str) -> dict[int, str]:
    """Read one of a series' lists, by position. Of labels on several levels, the innermost."""
    if (first := series.find(f"{{*}}{tag}//{{*}}pt")) is None:
        return {}
    points = first.getparent().findall("{*}pt")[: _MOST_POINTS + 1]
    texts = {int(each.get("idx", 0)): each.findtext("{*}v", "") for each in points}
    try:
        if code := first.getparent().findtext("{*}formatCode"):
            numbers = [(float(text), _OWN_FORMAT) for text in texts.values()]
            shown = as_shown(numbers, {_OWN_FORMAT: code}, from_1904=False)
            return dict(zip(texts, shown, strict=True))
    except ValueError:  # Such as #N/A among the numbers.
        pass
    return texts
