"""What every messenger declares, how it starts without its settings, and what outlives a kill."""

import json
import re
import tomllib

import pytest

from tests.contracts.messenger.rig import Sensor, Talk
from tests.contracts.messenger.test_reaching import mentions
from tests.fakes.scenario import STAND_INS
from tests.sensors.peer import SENSORS, Peer


def test_every_bundled_messenger_has_a_stand_in_and_a_page():
    built_on_it = {p.parent for p in SENSORS.glob("*/*.py") if "serve_platform(" in p.read_text()}
    assert built_on_it == {each.folder for each in STAND_INS if SENSORS in each.folder.parents}
    assert len(built_on_it) >= 3
    assert all((SENSORS.parent / "docs" / f"{each.name}.md").exists() for each in built_on_it)


def test_the_manifest_declares_what_is_tested(stand_in):
    declared = json.loads((stand_in.folder / "config.json").read_text())["capabilities"]
    optional = {"buttons", "edit", "stream", "direct"}
    assert set(filter(declared.get, optional)) == optional & set(stand_in.can)


@pytest.mark.parametrize(
    "folder",
    [SENSORS / "sensorkit" / "messenger", *(each.folder for each in STAND_INS)],
    ids=lambda folder: folder.name,
)
def test_both_languages_have_the_same_texts_and_blanks(folder):
    def blanks(language):
        texts = tomllib.loads((folder / "texts" / f"{language}.toml").read_text())
        return {key: set(re.findall(r"{\w+}", text)) for key, text in texts.items()}

    assert blanks("en") == blanks("zh") != {}


async def test_without_its_settings_it_waits_and_says_how_to_set_them(stand_in, tmp_path):
    name = stand_in.folder.name
    async with Peer(stand_in.script, tmp_path) as peer:
        [notice] = await peer.until(lambda: peer.notices)
    [status] = peer.calls("_purrcat/status")
    missing = re.findall(r"[A-Z]+_[A-Z_]+", status["detail"])
    assert status["state"] == "waiting" and missing
    assert all(f"/sensor set {name} {variable} " in notice for variable in missing)


async def test_a_kill_repeats_no_reply_and_forgets_no_key_or_field(stand_in, tmp_path):
    field = {"label": "Name", "command": "/reply r1"}
    async with stand_in.platform() as platform:
        async with Sensor(stand_in, tmp_path, platform.env) as sensor:
            talk = await Talk.open(sensor, platform)
            await talk.deliver("Once", delivery_id="unacknowledged")
            await talk.deliver("Name?", key="question", field=field)
            _, question = await talk.shows(lambda seen: len(seen) == 2)
        async with Sensor(stand_in, tmp_path, platform.env) as talk.sensor:
            assert await talk.deliver("Once", delivery_id="unacknowledged") == {}
            await talk.chat.say(talk.people[0], "Tom", reply_to=question)
            await talk.sensor.until(lambda: "/reply r1 Tom" in dict(talk.sensor.heard))
            await talk.deliver("Answered", key="question")
            await talk.shows(lambda seen: seen[-1].text == "Answered")
        left = [] if "edit" in stand_in.can else ["Name?"]
        assert await talk.texts() == ["Once", *left, "Answered"]


@pytest.mark.thorough
@pytest.mark.needs("mentions", "stream")
async def test_kills_neither_lose_nor_repeat_the_mention_of_a_drafted_answer(stand_in, tmp_path):
    async with stand_in.platform() as platform:
        async with Sensor(stand_in, tmp_path, platform.env) as sensor:
            group = await Talk.open(sensor, platform, size=2)
            group.draft("Digging")
            await group.shows(len)
            await group.deliver("Noted")  # By now the draft is, too.
        other = await platform.id_of(group.people[1])
        answer = {"key": "turn", "delivery_id": "one", "mentions": mentions("@Ann go", Ann=other)}
        for _ in range(2):
            async with Sensor(stand_in, tmp_path, platform.env) as group.sensor:
                assert await group.deliver("@Ann go", **answer) == {}
        seen = await group.shows(lambda seen: seen[-1].text.endswith(" go"))
        assert not any("Digging" in each.text or each.buttons for each in seen)
        assert await group.chat.notified(other) == {other: [seen[-1].id]}
