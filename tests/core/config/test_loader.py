import json
import sys
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.base.texts import Problem
from core.config.document import Bounds, parse_json, parse_yaml
from core.config.files import JsonFile, TextFile, decode, plain_text
from core.config.schema import validate
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.models.config import ModelsConfig

CLEAN = '{\n\t"language": "zh",\n\t"timezone": "Asia/Shanghai",\n\t"owners": ["feishu:小明"]\n}\n'


@pytest.fixture
def reports():
    return []


@pytest.fixture
def file(home, reports):
    return JsonFile(home, "settings.json", Settings, lambda text: reports.append(str(text)))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
async def test_a_file_reads_the_same_however_it_was_saved(file, reports, codec, line_end):
    file.path.write_bytes(CLEAN.replace("\n", line_end).encode(codec))
    settings = await file.current()
    assert (settings.language, settings.owners, reports) == ("zh", ["feishu:小明"], [])


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["{}", "a", "Café Müller ß", '"這是繁體"', "😀 hi", "안녕 hello"])
def test_utf_16_with_no_mark_is_read_in_any_language(text, codec):
    assert plain_text(text.encode(codec)) == text


async def test_letter_case_and_spelling_habits_make_no_difference(file, reports):
    written = {"Language": "ｚｈ_CN", "TIMEZONE": "asia/shanghai", "reply_to": "Ｏrigin"}
    written |= {"Admin": {"Port": "9000"}, "owners": ["Feishu_Bot： ou_A"], "members": None}
    file.path.write_text(json.dumps(written))
    read = await file.current()
    assert (read.language, read.timezone, read.reply_to) == ("zh", "Asia/Shanghai", "origin")
    assert (read.admin.port, read.owners, reports) == (9000, ["feishu-bot:ou_A"], [])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{\n "language": "en",\n}', "no comma after the last item"),
        ('{\n "language": "en"\n "sandbox": "auto"}', "column 2 (Expecting ',' delimiter)"),
        ('{\n // mine\n "language": "en"}', "line 2: this is not valid JSON at 「/」, column 2"),
        ('{\n "language"： "en"}', "line 2: this is not valid JSON at 「：」"),
        ('{\n "fetch_allow": ["C:\\Users"]}', "column 21 (Invalid \\escape)"),
        ('{\n "language": "en"', "line 2: this is not valid JSON at the end"),
        ("```json\n{}\n```", "line 1: this is not valid JSON at 「`」"),
        ('{"owners": [],\n "owners": []}', 'line 2: "owners" is given twice'),
        ('{"admin": {\n\t"host": "x",\n\t"port": "http"}}', "line 3: admin.port must be a whole"),
        ('{\n "sandbox": "dokcer"}', 'bubblewrap, host. Did you mean "docker"?'),
        ('{\n "timezone": "Shanghai"}', 'Did you mean "Asia/Shanghai"?'),
        ('{"owners": [\n "feishu:a",\n "ou_1"]}', "line 3: an identity is the sensor, a colon"),
        ('{"owners": "feishu:a"}', "owners must be a list"),
        ('{"limits": {"model_calls": 0}}', "limits.model_calls must be more than 0"),
        ("[]", "the file must be an object"),
        ("[" * 100 + "]" * 100, "nested more than 64 deep"),
        ("[" * 100_000, "nested more than 64 deep"),
        (" " * (5 * 2**20 + 1), "larger than 5242880 bytes"),
    ],
    ids=range(18),
)
async def test_a_fault_is_named_and_the_last_good_version_stays(file, reports, source, message):
    file.path.write_text(CLEAN)
    await file.current()
    file.path.write_text(source)
    assert (await file.current()).language == "zh"
    await file.current()
    [report] = reports
    assert report.startswith("settings.json") and message in report
    assert report.endswith("The previous version of settings.json is still in use.")


async def test_an_unknown_key_is_warned_about_and_survives_a_rewrite(file, reports):
    file.path.write_text('{"Owners": ["a:1"],\n "limits": {\n "model_call": 3}, "mine": [1]}')
    await file.current()
    assert (
        'line 3: unknown key "model_call", which is ignored. Did you mean "model_calls"?'
        in reports[0]
    )

    await file.edit(lambda data: data["owners"].append("a:2"))
    written = json.loads(file.path.read_text())
    assert written == {"owners": ["a:1", "a:2"], "limits": {"model_call": 3}, "mine": [1]}
    assert file.path.stat().st_mode & 0o777 == 0o600
    assert len(reports) == 1


async def test_a_broken_file_is_never_written_over_and_a_bad_edit_never_written(file):
    for source, change in (('{"owners": [', {}), ("{}", {"sandbox": "none"})):
        file.path.write_text(source)
        with pytest.raises(Problem):
            await file.edit(lambda data, change=change: data.update(change))
        assert file.path.read_text() == source


async def test_a_western_code_page_is_refused_rather_than_misread(home, reports):
    soul = TextFile(home, "SOUL.md", "", lambda text: reports.append(str(text)))
    soul.path.write_bytes("Tu es très élégant.".encode("cp1252"))
    assert await soul.current() == ""
    assert "Save it as UTF-8" in reports[0]


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_escapes_give_only_text_that_utf_8_can_carry(parse):
    [whole, half] = parse("f", r'["\ud83d\ude00", "a\ud83d"]', Bounds()).data
    assert whole == "😀" and half.encode().decode()[0] == "a" and len(half) == 2


def test_the_detector_is_not_loaded_for_utf_8(monkeypatch):
    monkeypatch.setitem(sys.modules, "charset_normalizer", None)
    assert decode("猫".encode("utf-8-sig")) == ("\ufeff猫", "utf_8")


def test_yaml_aliases_count_as_expanded():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 12)]
    with pytest.raises(Problem, match="larger than"):
        parse_yaml("bomb.yaml", "\n".join(["l0: &l0 x", *levels]), Bounds())
    with pytest.raises(Problem, match="nested more than"):
        parse_yaml("loop.yaml", "&a [*a]", Bounds())


def test_yaml_times_stay_text_and_repeated_keys_are_faults():
    assert parse_yaml("p.yaml", "time: 12:30\nn: 12", Bounds()).data == {"time": "12:30", "n": 12}
    with pytest.raises(Problem, match='line 2: "a" is given twice'):
        parse_yaml("p.yaml", "a: 1\na: 2", Bounds())


@given(st.text('{}[]":,-&*!|>\n \t\\ab1.<?%#='), st.sampled_from([parse_json, parse_yaml]))
def test_any_text_parses_or_is_a_problem_in_both_languages(source, parse):
    try:
        parse("f", source, Bounds())
    except Problem as problem:
        assert problem.text.render("en").startswith("f") and problem.text.render("zh")


@given(st.binary(max_size=40))
def test_decoding_loses_nothing(raw):
    try:
        text, codec = decode(raw)
    except UnicodeError:
        return
    assert text.encode(codec) == raw


def test_secrets_come_from_the_environment_and_are_masked_from_then_on():
    secrets = Secrets({"KEY": "sk-0123456789"})
    values = secrets.resolve_all({"API_TOKEN": "${KEY}", "DOMAIN": "open.example"}, "f.json")
    assert values == {"API_TOKEN": "sk-0123456789", "DOMAIN": "open.example"}
    assert secrets.mask("sk-0123456789 at open.example") == "[secret] at open.example"
    with pytest.raises(Problem, match=r"f\.json refers to the environment variable NOPE"):
        secrets.resolve("${NOPE}", "f.json")


@pytest.mark.parametrize(
    ("typed", "hours"), [("北京", 8), ("Beijing", 8), ("UTC+8", 8), ("GMT-05:00", -5)]
)
def test_a_time_zone_may_be_given_as_people_say_it(typed, hours):
    offset = datetime(2026, 1, 1, tzinfo=Settings(timezone=typed).zone).utcoffset()
    assert offset == timedelta(hours=hours)


def test_max_tokens_is_not_guessed_at():
    document = parse_json("model.json", '{"main": {"openai:a": {\n"max_tokens": 4096}}}', Bounds())
    with pytest.raises(Problem, match=r"line 2: max_tokens could mean two things"):
        validate(document, ModelsConfig)
