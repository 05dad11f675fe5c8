"""The questions of a first run. Each answer is written as soon as it is known to be good."""

import os
from dataclasses import dataclass
from typing import Any

from bot.cli.questions import Questions
from core.config.files import JsonFile
from core.config.schema import Invalid
from core.config.secrets import Secrets
from core.config.settings import Settings, zone_name
from core.models.config import Entry, ModelsConfig, endpoint
from core.models.model import ModelError
from core.models.presets import PRESETS
from core.models.roster import Roster
from core.texts import Language, Text

_LANGUAGES: dict[Language, str] = {"en": "English", "zh": "中文"}
_WIRES = {"openai": Text("terminal.any_openai"), "anthropic": Text("terminal.any_anthropic")}


@dataclass
class _Answers:
    wire: str
    base_url: str = ""
    key: str = ""
    model: str = ""
    key_page: str = ""  # Known for a hosted provider, whose address is not asked for.


async def ask_place(questions: Questions, file: JsonFile[Settings]) -> None:
    codes = list(_LANGUAGES)
    chosen = await questions.choose(
        Text("terminal.language"), list(_LANGUAGES.values()), codes.index(questions.language)
    )
    questions.language = codes[chosen]
    await file.edit(lambda data: data.update(language=questions.language))
    questions.tell("")
    zone = await questions.ask(Text("terminal.zone"), file.value.timezone, zone_name)
    await file.edit(lambda data: data.update(timezone=zone))


async def ask_model(questions: Questions, file: JsonFile[ModelsConfig]) -> None:
    answers = await _choose_provider(questions)
    while answers:
        await _ask_details(questions, answers)
        if await _works(questions, file, answers):
            break
        ways = ("terminal.try_again", "terminal.another", "terminal.keep_anyway", "terminal.skip")
        match await questions.choose(Text("terminal.what_now"), list(map(Text, ways))):
            case 1:
                answers = await _choose_provider(questions)
            case 2:
                break
            case 3:
                answers = None
    if not answers:
        questions.tell(Text("terminal.skipped"))
        return
    name, entry = _entry(answers)

    def put_first(data: dict[str, Any]) -> None:
        data["main"] = {name: entry} | data.get("main", {}) | {name: entry}

    await file.edit(put_first)
    questions.tell(Text("terminal.model_saved", name=name, path=file.path))


async def _choose_provider(questions: Questions) -> _Answers | None:
    options: list[Text | str] = [
        *(each.label for each in PRESETS),
        *_WIRES.values(),
        Text("terminal.skip"),
    ]
    with_key = (index for index, each in enumerate(PRESETS) if os.environ.get(each.key_variable))
    chosen = await questions.choose(Text("terminal.provider"), options, next(with_key, 0))
    if chosen >= len(PRESETS):
        wires = list(_WIRES)[chosen - len(PRESETS) :]
        return _Answers(wires[0]) if wires else None
    preset = PRESETS[chosen]
    answers = _Answers(preset.wire, preset.base_url, model=preset.model)
    if variable := preset.key_variable:
        answers.key = f"${{{variable}}}" if os.environ.get(variable) else ""
        # A key that was set together with an address belongs to that address.
        if url := os.environ.get(variable.replace("API_KEY", "BASE_URL")):
            answers.base_url = url
        else:
            answers.key_page = preset.key_page
    return answers


async def _ask_details(questions: Questions, answers: _Answers) -> None:
    questions.tell("")
    if answers.key_page:
        questions.tell(Text("terminal.key_page", url=answers.key_page))
        answers.key = await questions.ask(Text("terminal.key"), answers.key, _given, secret=True)
    else:
        answers.base_url = await questions.ask(Text("terminal.address"), answers.base_url, _address)
        answers.key = await questions.ask(Text("terminal.key_if_any"), answers.key, secret=True)
    answers.model = await questions.ask(Text("terminal.model"), answers.model, _given)


async def _works(questions: Questions, file: JsonFile[ModelsConfig], answers: _Answers) -> bool:
    name, entry = _entry(answers)
    secrets = Secrets()
    roster = Roster(file, secrets)
    questions.tell(Text("terminal.checking", model=answers.model))
    try:
        await roster.check(name, Entry.model_validate(entry))
    except ModelError as error:
        questions.tell(secrets.mask(error.text.render(questions.language)))
        return False
    finally:
        await roster.close()
    questions.tell(Text("terminal.it_works"))
    return True


def _entry(answers: _Answers) -> tuple[str, dict[str, object]]:
    keys = [answers.key] if answers.key else []
    return f"{answers.wire}:{answers.model}", {"api_keys": keys, "base_url": answers.base_url}


def _given(answer: str) -> str:
    if not (bare := answer.strip("\"'“” ")):
        raise Invalid(Text("terminal.needed"))
    return bare


def _address(answer: str) -> str:
    endpoint(answer, "")
    return answer
