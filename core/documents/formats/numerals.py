"""The numbers of list items, as a word processor shows them."""

import re

# These surround a number that is to be shown otherwise. They are no characters of any text.
CHINESE, CIRCLED, END = "\ufdd0", "\ufdd1", "\ufdd2"
_WRAPPED = re.compile(f"([{CHINESE}{CIRCLED}])(\\w*){END}")
_ROMAN = {
    "m": 1000,
    "cm": 900,
    "d": 500,
    "cd": 400,
    "c": 100,
    "xc": 90,
    "l": 50,
    "xl": 40,
    "x": 10,
    "ix": 9,
    "v": 5,
    "iv": 4,
    "i": 1,
}
_LARGEST = 3999


def item_number(marker: str, number: int) -> str:
    if marker == "bullet":
        return "-"
    if marker == "decimal" or not 0 < number <= _LARGEST:
        return f"{number}."
    rounds, letter = divmod(number - 1, 26)
    text = _roman(number) if marker.endswith("roman") else chr(ord("a") + letter) * (rounds + 1)
    return f"{text.upper() if marker.startswith('upper') else text}."


def spelled_out(text: str) -> str:
    """Turn the wrapped numbers into Chinese numerals or circled digits."""

    def shown(found: re.Match[str]) -> str:
        number = int(found[2]) if found[2].isdecimal() else 0
        if found[1] == CIRCLED:
            return chr(ord("①") + number - 1) if 0 < number <= 20 else found[2]
        return _chinese(number) if 0 < number <= _LARGEST else found[2]

    return _WRAPPED.sub(shown, text)


def _roman(number: int) -> str:
    text = ""
    for letters, value in _ROMAN.items():
        times, number = divmod(number, value)
        text += letters * times
    return text


def _chinese(number: int) -> str:
    places = zip(map(int, f"{number:04}"), ("千", "百", "十", ""), strict=True)
    text = "".join("零一二三四五六七八九"[digit] + unit * bool(digit) for digit, unit in places)
    text = re.sub("零+", "零", text).strip("零")
    return text[1:] if text.startswith("一十") else text
