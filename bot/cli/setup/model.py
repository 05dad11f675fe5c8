"""Choosing the main model, and trying it."""

import os
from dataclasses import dataclass
from typing import Any

from bot.cli.setup.wizard import Wizard, required, unquoted
from core.base.texts import Text
from core.models import catalogue
from core.models.config import Entry, endpoint, entry_name, preset_for, split_wire
from core.models.presets import AZURE, PRESETS, Preset, preset_at
from core.models.trial import Trial
from core.tools.specs import SPECS

_WIRES = {"openai": Text("terminal.any_openai"), "anthropic": Text("terminal.any_anthropic")}


@dataclass
class Choice:
    wire: str
    base_url: str = ""
    key: str = ""
    model: str = ""
    preset: Preset | None = None

    @classmethod
    def of(cls, preset: Preset) -> "Choice":
        """Start from a preset. A key that was set with an address belongs to that address."""
        key, url = preset.variables_in(os.environ)
        if (other := preset_at(url)) and other is preset.in_the_other_region:
            key = url = ""  # They are for the provider's host in another region.
        key = key and preset.key_reference
        return cls(preset.wire, url or preset.base_url, key, preset.model, preset)

    @property
    def key_page(self) -> str:
        """Say where keys come from, for a hosted provider whose address need not be asked for."""
        preset = self.preset
        is_usual = preset and preset.key_variable and self.base_url == preset.base_url != ""
        return preset.key_page if preset and is_usual else ""

    @property
    def name(self) -> str:
        return f"{self.wire}:{self.model}"

    @property
    def fields(self) -> dict[str, Any]:
        return {"api_keys": [self.key] if self.key else [], "base_url": self.base_url}


async def review_model(wizard: Wizard) -> None:
    """Try the saved one, and keep it or its successor unless the person says otherwise."""
    if saved := next(iter(wizard.models.value.main.items()), None):
        wizard.tell("")
        name, entry = saved
        works = await wizard.attempt(check_model(wizard, name, entry))
        successor = "" if works else await successor_name(wizard, name, entry)
        switches = successor and await wizard.attempt(check_model(wizard, successor, entry))
        keep, switch = Text("wizard.keep", name=name), Text("models.switch_to", model=successor)
        ways = [switch if switches else keep, Text("wizard.another_model")]
        if await wizard.choose(Text("wizard.model"), ways, 0 if works or switches else 1) == 0:
            if switches:
                await save_model(wizard, successor, {}, replacing=name)
            return
    await ask_model(wizard)


async def ask_model(wizard: Wizard) -> None:
    choice = await _choose_provider(wizard)
    while choice:
        await _ask_details(wizard, choice)
        if await wizard.attempt(
            check_model(wizard, choice.name, Entry.model_validate(choice.fields))
        ):
            break
        if choice.preset and (twin := choice.preset.in_the_other_region):
            wizard.tell(Text("terminal.other_region", name=_label(twin), flag=twin.id))
        ways = ("terminal.try_again", "terminal.another", "terminal.keep_anyway", "terminal.skip")
        match await wizard.what_now(*ways):
            case 1:
                choice = await _choose_provider(wizard)
            case 2:
                break
            case 3:
                choice = None
    if choice:
        await save_model(wizard, choice.name, choice.fields)
    elif not wizard.models.value.main:
        wizard.tell(Text("terminal.skipped"))


async def check_model(wizard: Wizard, name: str, entry: Entry) -> None:
    """Try an entry with the real tools. Raises `ModelError`."""
    async with Trial(wizard.secrets) as trial:
        with wizard.waiting(Text("terminal.checking", model=name)):
            model = await trial.ask(name, entry, SPECS)
    wizard.tell(Text("terminal.it_works"))
    for warning in model.warnings():
        wizard.tell(warning)


async def served_default(wizard: Wizard, preset: Preset, fields: dict[str, Any]) -> str:
    """Pick the preset's model among those that its provider lists. A name that another provider's
    entry has is passed over, since saving it would replace that entry and its key."""
    saved = wizard.models.value.main.get(preset.name)
    theirs = saved and preset_for(preset.name, saved)
    taken = preset.model if theirs and theirs.provider != preset.provider else ""
    async with Trial(wizard.secrets) as trial:
        return await trial.default_of(preset, Entry.model_validate(fields), taken)


async def successor_name(wizard: Wizard, name: str, entry: Entry) -> str:
    """Name the entry that should take the place of one whose model is retired, or give ""."""
    async with Trial(wizard.secrets) as trial:
        model = await trial.look_up(name, entry)
    retirement = model and model.retirement(catalogue.today())
    if not (retirement and retirement.is_past and retirement.successor):
        return ""
    successor = f"{split_wire(name)[0]}:{retirement.successor}"
    twin = wizard.models.value.main.get(successor, entry)
    return successor if entry.has_account_of(twin) else ""  # Else the twin's key would be lost.


async def save_model(
    wizard: Wizard, name: str, fields: dict[str, Any], replacing: str = ""
) -> None:
    """Make an entry the default. One of that name, or the one that it is `replacing`, hands on its
    other settings; the rest stay behind it."""
    earlier = wizard.models.value.main.get(name)

    def put_first(data: dict[str, Any]) -> None:
        entries = {entry_name(key): each for key, each in data.get("main", {}).items()}
        inherited = entries.pop(name, {}) | entries.pop(replacing, {})
        kept = {k: v for k, v in inherited.items() if k.strip().lower() not in fields}
        data["main"] = {name: fields | kept} | entries

    await wizard.models.edit(put_first)
    wizard.tell(Text("terminal.model_saved", name=name, path=wizard.models.path))
    if earlier and earlier.base_url not in ("", fields.get("base_url", earlier.base_url)):
        wizard.tell(Text("terminal.model_moved", url=earlier.base_url))


async def _choose_provider(wizard: Wizard) -> Choice | None:
    options: list[Text | str] = [*map(_label, PRESETS), *_WIRES.values(), Text("terminal.skip")]
    with_key = (index for index, each in enumerate(PRESETS) if os.environ.get(each.key_variable))
    chosen = await wizard.choose(Text("terminal.provider"), options, next(with_key, 0))
    if chosen < len(PRESETS):
        return Choice.of(PRESETS[chosen])
    wires = list(_WIRES)[chosen - len(PRESETS) :]
    return Choice(wires[0]) if wires else None


async def _ask_details(wizard: Wizard, choice: Choice) -> None:
    preset = choice.preset
    wizard.tell("")
    if preset is AZURE:
        wizard.tell(Text("terminal.azure", url=preset.key_page))
    if choice.key_page:
        wizard.tell(Text("terminal.key_page", url=choice.key_page))
        choice.key = await wizard.ask(Text("terminal.key"), choice.key, required, secret=True)
    else:
        choice.base_url = await wizard.ask(Text("terminal.address"), choice.base_url, _address)
        choice.key = await wizard.ask(
            Text("terminal.key_if_any"), choice.key, unquoted, secret=True
        )
    if preset and choice.model == preset.model:
        choice.model = await served_default(wizard, preset, choice.fields)
    choice.model = await wizard.ask(Text("terminal.model"), choice.model, required)


def _address(answer: str) -> str:
    endpoint(answer, "")
    return answer


def _label(preset: Preset) -> Text | str:
    return Text("terminal.abroad", name=preset.label) if preset.is_abroad else preset.label
