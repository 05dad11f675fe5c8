import re
import string
from pathlib import Path

import pytest

from core.base.texts import catalogue

ROOT = Path(__file__).parent.parent
TOPICS = sorted({path.stem for path in (ROOT / "core/base/texts").glob("*/*.toml")})
SOURCE = "\n".join(
    path.read_text()
    for pattern in ("bot/**/*.py", "core/**/*.py", "bot/**/*.js")
    for path in ROOT.glob(pattern)
)


def placeholders(text):
    return {name for _, name, _, _ in string.Formatter().parse(text) if name}


@pytest.mark.parametrize("topic", TOPICS)
def test_both_languages_have_the_same_messages_with_the_same_values(topic):
    english, chinese = (
        {k: placeholders(v) for k, v in catalogue(each, topic).items()} for each in ("en", "zh")
    )
    assert english == chinese


def test_every_message_that_the_code_names_exists():
    named = set(re.findall(r'(?:Text|\bt)\(\s*"(\w+)\.(\w+)"', SOURCE))
    assert len(named) > 100
    assert [f"{topic}.{key}" for topic, key in named if key not in catalogue("en", topic)] == []


def test_every_message_is_used():
    keys = [f"{topic}.{key}" for topic in TOPICS for key in catalogue("en", topic)]
    quoted = set(re.findall(r"""['"](\w+\.\w+)(?=['"])""", SOURCE))
    assert [key for key in keys if key not in quoted] == []
