"""Text to the terms that it is ranked by, in English and Chinese."""

import functools
import re
import unicodedata

import snowballstemmer

# Scripts written without spaces between words: Han, kana, and Hangul, whose endings are joined on.
DENSE = "\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
# A pattern with DENSE takes milliseconds to compile, so that is left to its first use.
_RUN = rf"([{DENSE}]+)|[^\W_{DENSE}]+"
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_ACCENT = re.compile("[\u0300-\u036f]")
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\b", re.IGNORECASE)
_LONGEST = 40


def terms(text: str) -> list[str]:
    """Split a query, or what it searches, into terms. Chinese gives each character and each pair,
    which needs no dictionary and finds words of any length. `getWeather` gives its parts too."""
    found: list[str] = []
    for run in re.finditer(_RUN, _POSSESSIVE.sub("", unicodedata.normalize("NFKC", text))):
        word = run[0]
        if run[1]:
            found += word
            found += (word[place : place + 2] for place in range(len(word) - 1))
            continue
        found.append(_stem(word))
        if len(word) <= _LONGEST and len(parts := _HUMP.split(word)) > 1:
            found += map(_stem, parts)
    return found


@functools.lru_cache(maxsize=2048)
def _stem(word: str) -> str:
    """Give a word's English stem. A change here needs the stored terms made again: see `restem`."""
    word = word[:_LONGEST].casefold()
    if not word.isascii():
        word = _ACCENT.sub("", unicodedata.normalize("NFD", word))
    # A stemmer keeps state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word)) if word.isalpha() else word
