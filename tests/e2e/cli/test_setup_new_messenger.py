"""A messenger that the service has never heard of is set up from its own folder alone."""

import json
import re
from pathlib import Path

import pytest

import bot as service
from bot.cli.doctor import service as doctor
from bot.cli.doctor.snapshot import Level, Snapshot
from bot.cli.setup import sensor_steps
from bot.cli.setup.connect_messenger import MessengerSetup
from bot.cli.setup.messengers import find_messengers, identity_of
from bot.cli.setup.wizard import Wizard
from core.base.texts import Problem
from core.config.schema import Invalid
from tests.fakes.terminal import terminal

RING = "ring-0123456789"
FORM = {
    "label": {"en": "Pigeon", "zh": "信鸽"},
    "help": "The number is on the ring. See https://pigeon.example/rings",
    "fields": {
        "PIGEON_RING": {"prompt": "Ring number", "help": "100% legible", "secret": True},
        "PIGEON_LOFT": {"prompt": {"en": "Loft", "zh": "鸽舍"}},
    },
    "requires": [["PIGEON_RING"]],
    "owner": {"prompt": "Your keeper's number", "pattern": "[0-9]+", "example": "42"},
    "module": "steps",
    "steps": ["check"],
}
STEPS = f"""
import os
from sensorkit.setup import SetupError

async def check(setup):
    print("flapping")
    if os.environ["PIGEON_RING"] != "{RING}":
        raise SetupError(f"No bird has {{os.environ['PIGEON_RING']}} ({{setup.language}})")
    return f"Speckles of {{os.environ['PIGEON_LOFT']}}"
"""


def install(bot, steps=STEPS, **form):
    env = {"PIGEON_RING": "", "PIGEON_LOFT": "the roof"}
    bot.write("sensor/pigeon/config.json", {"name": "pigeon", "env": env, "setup": FORM | form})
    bot.write("sensor/pigeon/pigeon.py", "")
    bot.write("sensor/pigeon/steps.py", steps)
    return bot


@pytest.fixture
def bot(new_process):
    new_process.configure(sandbox="host")
    return install(new_process)


def test_the_command_line_names_no_platform():
    files = list(Path(service.__file__).with_name("cli").rglob("*.py"))
    named = re.compile("feishu|lark|telegram|matrix", re.IGNORECASE)
    assert files and [path.name for path in files if named.search(path.read_text())] == []


async def test_the_wizard_offers_it_asks_its_fields_and_has_it_check_them(bot):
    with terminal(bot, "setup") as screen:
        for question in ("Language", "Time zone", "Model [1]", "commands run"):
            await screen.answer(question)
        await screen.see("5  Pigeon")
        await screen.answer("Messenger", "pig")
        await screen.see("https://pigeon.example/rings")
        await screen.answer("Ring number", "another-ring")
        await screen.answer("Loft")
        await screen.see("No bird has [secret] (en)")
        await screen.answer("What now")
        await screen.answer("Ring number", f'"{RING}"')
        await screen.answer("Loft", "the barn")
        await screen.see("Pigeon knows the bot as Speckles of the barn")
        await screen.answer("keeper's number", "me")
        await screen.answer("Pigeon: 42", "7")
        await screen.answer("Start [1]", "2")
        assert await screen.status() == 0
    env = {"PIGEON_RING": RING, "PIGEON_LOFT": "the barn"}
    assert bot.read("activate_sensor.json")["pigeon"] == {"enabled": True, "env": env}
    assert "pigeon:7" in bot.read("settings.json")["owners"] and RING not in screen.output


async def test_it_has_flags_but_cannot_take_a_secret_from_the_environment_unasked(bot):
    assert re.search(r"--pigeon-ring VALUE\s+100% legible", (await bot.command("setup", "-h"))[1])
    bot.environment["PIGEON_RING"] = RING
    assert (await bot.command("setup", "--yes"))[0] == 0
    assert "pigeon" not in bot.read("activate_sensor.json")
    status, out, _ = await bot.command("setup", "--messenger=pigeon", "--owner=7", "--language=zh")
    assert status == 0 and "信鸽：验证通过，机器人是 Speckles of the roof" in out
    assert bot.read("settings.json")["owners"] == ["chat:owner", "pigeon:7"]
    status, _, errors = await bot.command("setup", "--pigeon-ring", "another-ring")
    assert status == 1 and "No bird has [secret] (zh)" in errors
    assert bot.read("activate_sensor.json")["pigeon"]["env"] == {"PIGEON_RING": RING}


async def test_the_messenger_in_the_docs_is_set_up(bot):
    page = (Path(__file__).parents[3] / "docs/sensors.md").read_text()
    for name, text in re.findall(r"(?s)`(sensor/pigeon/\S+)`:\n\n```\w+\n(.*?)```", page):
        bot.write(name, text)
    status, _, errors = await bot.command("setup", "--pigeon-token", "caw-1")
    assert status == 1 and "begins with coo-" in errors
    status, out, _ = await bot.command("setup", "--pigeon-token", "coo-1")
    assert status == 0 and "Pigeon knows the bot as Speckles" in out and "/pair" in out


async def test_the_check_command_shows_a_secret_fields_prompt(bot):
    out = (await bot.command("check", "--json", bot.home.root / "sensor/pigeon/config.json"))[1]
    assert json.loads(out)["setup"]["fields"]["PIGEON_RING"]["prompt"]["en"] == "Ring number"


def test_an_id_that_two_messengers_could_have_makes_nobody_an_owner(bot):
    messengers = find_messengers(bot.home)
    with pytest.raises(Invalid, match="telegram:7, pigeon:7"):
        identity_of("7", messengers)
    assert identity_of("Telegram:7", messengers, "pigeon") == "telegram:7"
    assert identity_of("@ann:example.org", messengers, "pigeon") == "matrix:@ann:example.org"


@pytest.mark.parametrize(
    ("ring", "level", "words"),
    [
        (RING, Level.OK, "Pigeon knows the bot as Speckles"),
        ("other", Level.FAULT, "pigeon: No bird has other"),
        ("", Level.FAULT, "pigeon is enabled without PIGEON_RING"),
    ],
)
async def test_the_doctor_has_it_check_itself(bot, ring, level, words):
    bot.activate("pigeon", enabled=True, env={"PIGEON_RING": ring})
    await (snapshot := Snapshot(bot.home)).read()
    assert level in [each for each, text in await doctor.sensors(snapshot) if words in str(text)]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("", "has no attribute 'check'"),
        ("async def check(setup): 1 / 0", 'step "check": division by zero'),
        ("async def check(setup): pass", "valid string"),
        ("import os; print('no seed', flush=True); os._exit(3)", "no seed"),
        ("async def check(setup): setup.show_link('\\x1b[2J', 1)", "should match pattern"),
        ("import time; time.sleep(600)", "Pigeon did not answer in time"),
    ],
)
async def test_a_step_that_breaks_is_told_of(bot, monkeypatch, steps, words):
    if "sleep" in steps:
        monkeypatch.setattr(sensor_steps, "_SECONDS", 0.2)
    wizard = await Wizard.open(install(bot, steps).home)
    with pytest.raises(Problem, match=words):
        await MessengerSetup(wizard, wizard.messengers[-1], {"PIGEON_RING": RING}).check()


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"requires": [["PIGEON_WING"]]}, "names PIGEON_WING"),
        ({"fields": {"PURRCAT_API_KEY": {}}}, "does not begin with PURRCAT_"),
        ({"owner": FORM["owner"] | {"pattern": "("}}, "setup.owner.pattern"),
        ({"module": ""}, "setup.module"),
    ],
)
async def test_a_faulty_form_is_named_and_not_offered(bot, form, words):
    bot.write("sensor/pigeon/config.json", json.dumps({"setup": FORM | form}))
    assert "pigeon" not in [each.name for each in find_messengers(bot.home)]
    status, out, errors = await bot.command("check", bot.home.root / "sensor/pigeon/config.json")
    assert status == 1 and words in out + errors
