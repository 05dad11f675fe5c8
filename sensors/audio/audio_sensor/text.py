"""Words on their way in and out: the wake word, and Markdown as it should be read aloud."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from markdown_it import MarkdownIt
from markdown_it.token import Token

LONGEST_SPOKEN = 2000  # Characters: two minutes of English, and several of Chinese.
_LONGEST_READ = 50_000
_ALIKE = 0.8
_ADDRESS = re.compile(r"(?:https?://|www\.)[!-~]*[\w/]", re.ASCII)
_STOPS = ".!?:;,。！？：；，"
_PICTOGRAPH = re.compile(
    "[\u2190-\u21ff\u2500-\u27bf\u2b00-\u2bff\ufe0f\u200d\U0001f000-\U0001faff]"
)


def speakable(markdown: str, rest: str) -> str:
    """Strip marks, code blocks, addresses and emoji. A long text is cut, and ends with `rest`."""
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    lines = []
    for block in parser.parse(markdown[:_LONGEST_READ]):
        line = _PICTOGRAPH.sub("", _ADDRESS.sub("", "".join(_words(block.children or []))))
        # CommonMark leaves `**` as it is between Chinese punctuation and a character.
        line = " ".join(re.sub(r"^\[[ xX]\]|\*\*+", "", line).split())
        if any(map(str.isalnum, line)):
            lines.append(line if line[-1] in _STOPS else f"{line}.")
    text = "\n".join(lines)
    if len(text) <= LONGEST_SPOKEN:
        return text
    end = max(text.rfind(stop, 0, LONGEST_SPOKEN) for stop in ".!?。！？\n") + 1
    return f"{text[: end or LONGEST_SPOKEN].rstrip()}\n{rest}"


def _words(tokens: Sequence[Token]) -> Iterator[str]:
    for token in tokens:
        if token.type in ("text", "code_inline", "image"):
            yield token.content
        elif token.type in ("softbreak", "hardbreak", "html_inline"):
            yield " "


def after_wake_word(text: str, wake_words: Sequence[str]) -> str | None:
    """Return what follows a wake word near the start, or None if there is none.

    Spaces, punctuation and a letter or so are forgiven, since Whisper spells a name as it pleases.
    """
    places = [place for place, letter in enumerate(text[:200]) if letter.isalnum()]
    letters = [_letters_of(text[place]) for place in places]
    # "cat" must not be found in "education".
    edges = [
        n
        for n in range(len(places) + 1)
        if n in (0, len(places))
        or places[n] > places[n - 1] + 1
        or not (letters[n - 1] + letters[n]).isascii()
    ]
    matches = [
        (SequenceMatcher(None, _letters_of(word), "".join(letters[start:end])).ratio(), end)
        for word in wake_words
        for start in edges[:4]
        for end in edges
        if start < end <= start + 2 * len(word)
    ]
    likeness, end = max(matches, default=(0.0, 0))
    return text[places[end - 1] + 1 :].lstrip(f" {_STOPS}、") if likeness >= _ALIKE else None


def _letters_of(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))
