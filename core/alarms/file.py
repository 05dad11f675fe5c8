"""`core/cron.json`, read an entry at a time, so that a bad one costs only itself."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field, RootModel

from core.alarms.entry import Alarm
from core.base.texts import Problem, Text
from core.config.document import Bounds, Document, Location, parse_json
from core.config.files import JsonFile, Report
from core.config.home import Home
from core.config.schema import validate

_MOST_FAULTS = 10


class Entries(RootModel[list[Alarm]]):
    model_config = {"defer_build": True}
    root: list[Alarm] = Field(default_factory=list)


@dataclass
class _Entry(Document):
    """One item of the list, whose lines are those of the whole file."""

    whole: Document
    place: int

    def line_of(self, location: Location) -> int | None:
        return self.whole.line_of((self.place, *location))


class CronFile(JsonFile[Entries]):
    def __init__(self, home: Home, report: Report, bounds: Callable[[], Bounds]) -> None:
        super().__init__(home, "core/cron.json", Entries, report, bounds)

    def parse(self, source: str) -> tuple[Entries, list[Text]]:
        document = parse_json(self.name, source, self._bounds())
        if document.data is not None and not isinstance(document.data, list):
            what = Text("config.want_list", field=Text("config.the_file"))
            raise Problem(document.fault((), what))
        alarms, faults = usable(document)
        return Entries.model_construct(list(alarms.values())), faults[:_MOST_FAULTS]


def usable(document: Document) -> tuple[dict[int, Alarm], list[Text]]:
    """Give the valid entries by their place, each with an id of its own; and the faults."""
    alarms: dict[int, Alarm] = {}
    skipped: list[Text] = []
    warnings: list[Text] = []
    taken = {""}
    for place, data in enumerate(document.data or ()):
        entry = _Entry(document.name, "", data, document, place)
        try:
            if not isinstance(data, dict):
                raise Problem(entry.fault((), Text("alarms.not_an_entry")))
            alarm, unknown = validate(entry, Alarm)
        except Problem as problem:
            skipped.append(Text("alarms.skipped", fault=problem.text))
            continue
        name = alarm.id
        while name.lower() in taken:  # Written by hand, or copied along with its id.
            # Not from the rest: under a new id, a time that was missed would be forgotten.
            name = derived_id([name, alarm.title, alarm.schedule, alarm.feed_url, alarm.space.key])
        taken.add(name.lower())
        alarms[place] = alarm.model_copy(update={"id": name})
        warnings += unknown
    return alarms, skipped + warnings


def derived_id(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:6]
