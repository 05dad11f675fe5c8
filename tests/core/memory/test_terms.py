import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.memory.terms import terms


@pytest.mark.parametrize(
    "forms",
    [
        "like likes liked liking",
        "meet meeting meetings",
        "run runs running",
        "city cities",
        "box boxes",
        "search searches searched",
        "create creates created creating",
        "add adds added",
        "use uses used using",
        "Café cafe CAFE ｃａｆｅ",
        "Anna Anna's anna’s",
    ],
)
def test_forms_of_a_word_are_one_term(forms):
    assert len(set(terms(forms))) == 1


@pytest.mark.parametrize("pair", ["note not", "care car", "news new", "string str"])
def test_words_that_only_look_alike_stay_apart(pair):
    assert len(set(terms(pair))) == 2


@pytest.mark.parametrize("name", ["get_weather", "getWeather", "GetHTTPWeather", "get-weather"])
def test_names_in_code_give_their_parts(name):
    assert set(terms("get weather")) <= set(terms(name))


@pytest.mark.parametrize("query", ["周", "周报", "写周报", "pdf"])
def test_any_part_of_a_chinese_sentence_is_among_its_terms(query):
    assert set(terms(query)) <= set(terms("每周五写周报并导出PDF。"))


@given(st.text())
def test_a_term_never_holds_ascii_punctuation_or_space(text):
    assert all(char.isalnum() or not char.isascii() for term in terms(text) for char in term)
