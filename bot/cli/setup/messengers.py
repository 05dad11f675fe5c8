"""The messengers that can be set up: every sensor whose manifest has a `setup` section."""

from collections.abc import Iterable
from typing import NamedTuple

from bot.sensor_protocol.manifest import Activation, Sensor, find_sensors
from bot.sensor_protocol.setup_form import SetupForm
from core.base.texts import Text
from core.config.document import Bounds
from core.config.home import Home
from core.config.schema import Invalid
from core.config.secrets import Secrets


class Messenger(NamedTuple):
    name: str
    sensor: Sensor
    form: SetupForm

    @property
    def label(self) -> Text:
        return self.form.label.text

    @property
    def title(self) -> Text:
        return (self.form.title or self.form.label).text


def messengers_among(sensors: Iterable[Sensor]) -> list[Messenger]:
    """Pick those that can be set up, in the menu's order."""
    found = (Messenger(each.name, each, each.setup) for each in sensors if each.setup)
    return sorted(found, key=lambda each: (not each.sensor.is_bundled, each.form.order))


def find_messengers(home: Home) -> list[Messenger]:
    """Read the bundled and installed manifests, without the owner's entries. Blocks."""
    return messengers_among(find_sensors(home, Activation(), Secrets(), Bounds(), "en").values())


def identity_of(given: str, messengers: list[Messenger], preferred: str = "") -> str:
    """Turn a person's id, with or without its messenger, into `messenger:id`. Raises `Invalid`."""
    prefix, _, rest = given.partition(":")
    if any(each.name == prefix.lower() and each.form.is_person(rest) for each in messengers):
        return f"{prefix.lower()}:{rest}"
    names = [each.name for each in messengers if each.form.is_person(given)]
    if preferred in names:
        return f"{preferred}:{given}"
    if len(names) > 1:
        choices = ", ".join(f"{name}:{given}" for name in names)
        raise Invalid(Text("wizard.ambiguous_owner", choices=choices))
    if names:
        return f"{names[0]}:{given}"
    examples = [
        Text("wizard.id_example", name=each.label, example=each.form.owner.example.text)
        for each in messengers
        if each.form.owner
    ]
    raise Invalid(Text("wizard.bad_owner", examples=examples))
