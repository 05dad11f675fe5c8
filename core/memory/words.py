"""Text to the terms that it is ranked by, in English and Chinese."""

import re
import unicodedata

# Scripts written without spaces between words: Han, kana, and Hangul, whose endings are joined on.
DENSE = "\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
_RUN = re.compile(rf"([{DENSE}]+)|[^\W_{DENSE}]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_ACCENT = re.compile("[\u0300-\u036f]")
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\b", re.IGNORECASE)
_LONGEST = 40


def terms(text: str) -> list[str]:
    """The same for a query and for what it searches. Chinese gives each character and each pair,
    which needs no dictionary and finds words of any length. `getWeather` gives its parts too."""
    found: list[str] = []
    for run in _RUN.finditer(_POSSESSIVE.sub("", unicodedata.normalize("NFKC", text))):
        word = run[0]
        if run[1]:
            found += word
            found += (word[place : place + 2] for place in range(len(word) - 1))
            continue
        found.append(_stem(word))
        if len(word) <= _LONGEST and len(parts := _HUMP.split(word)) > 1:
            found += map(_stem, parts)
    return found


def _stem(word: str) -> str:
    """Only plurals, `-ed` and `-ing`: stronger stemming joins words that merely look alike."""
    word = word[:_LONGEST].casefold()
    if not word.isascii():
        word = _ACCENT.sub("", unicodedata.normalize("NFD", word))
    if len(word) <= 3 or not word.isalpha() or word == "news":
        return word
    if word.endswith("xes"):
        word = word[:-2]
    elif word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    base = word.removesuffix("ing") if word.endswith("ing") else word.removesuffix("ed")
    if base != word and not word.endswith("eed") and re.search("[aeiouy]", base):
        doubled = len(base) > 3 and base[-1] == base[-2] and base[-1] not in "lsfz"
        if re.fullmatch("[^aeiou]?[aeiou][^aeiouwxy]", base):
            return base + "e"
        word = base[:-1] if doubled else base
    # Short words keep their `e`, or "note" would be "not" and "care" would be "car".
    if len(word) > 4:
        word = word.removesuffix("e")
    return word[:-1] + "i" if len(word) > 3 and word.endswith("y") else word
