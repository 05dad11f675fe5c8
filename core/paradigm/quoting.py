"""References in a shell command.

A reference's text is put in a variable, and the command only names the variable. So the shell never
parses that text, even where the reading of the author's quotes below is mistaken.
"""

import re
import shlex
from dataclasses import dataclass

from core.paradigm.references import REFERENCE, Values, name_of

_HEREDOC = re.compile(r"""<<-?[ \t]*(["'\\]?)([\w.-]+)["']?""")
_BEFORE_PROGRAM = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|elif|else|while|until|do"
    r"|time|timeout|exec|env|command|builtin|nohup|nice|sudo|xargs",
    re.DOTALL,
)
_EVALUATES = re.compile(r"eval|source|\.|let|trap|ssh|watch")
_INTERPRETER = re.compile(r"(?:.*/)?(?:(?:ba|da|z|k)?sh|python[\d.]*|node|perl|ruby|php)")
_CODE_FLAG = re.compile(r"-[a-z]*[cer]|--eval")


class WouldRun(ValueError):
    """The reference stands where its text would be run, or could not be filled in."""


@dataclass
class _Level:
    """The script itself, or one command substitution in it."""

    closer: str
    words: list[str]  # Of the simple command so far; the last one is being read.
    quote: str = ""

    def reads_code(self) -> bool:
        *before, word = self.words
        program = next((each for each in before if not _BEFORE_PROGRAM.fullmatch(each)), None)
        if self.closer == "))" or (program and _EVALUATES.fullmatch(program)):
            return True
        if program is None:
            return not re.match(r"\w+=|[<>]", word)
        interprets = any(map(_INTERPRETER.fullmatch, before))
        return interprets and bool(_CODE_FLAG.fullmatch(before[-1]) or before[-1] == "<<<")


def script(command: str, values: Values) -> str:
    """A subshell, so that a hook's `cd` or `export` does not outlast it."""
    texts = ((name, text.replace("\0", "")) for name, text in values.items())
    lines = [f"purrcat_{name}={shlex.quote(text)}" for name, text in texts if name != "TASKSPACE"]
    return "\n".join(["(", *lines, with_variables(command, values.get("TASKSPACE", "")), ")"])


def with_variables(command: str, taskspace: str) -> str:
    """Raises `WouldRun`."""
    if not REFERENCE.search(command):
        return command
    levels, heredocs, out, at = [_Level("", [""])], list[tuple[str, bool]](), [], 0
    while at < len(command):
        level = levels[-1]
        if reference := REFERENCE.match(command, at):
            out.append(_placed(name_of(reference), level, taskspace))
            level.words[-1] += "@"
            at = reference.end()
            continue
        if not level.quote and (heredoc := _HEREDOC.match(command, at)):
            inert = bool(heredoc[1]) or any(map(_INTERPRETER.fullmatch, level.words[-3:]))
            heredocs.append((heredoc[2], inert))
            piece = heredoc[0]
        else:
            piece = _step(command, at, levels)
        out.append(piece)
        at += len(piece)
        while piece == "\n" and heredocs and not level.quote:
            word, inert = heredocs.pop(0)
            last = re.compile(rf"^\t*{re.escape(word)}$\n?|\Z", re.MULTILINE).search(command, at)
            assert last
            out.append(_in_heredoc(command[at : last.end()], taskspace, inert=inert))
            at = last.end()
    return "".join(out)


def _placed(name: str, level: _Level, taskspace: str) -> str:
    if name == "TASKSPACE":
        return taskspace
    if level.reads_code():
        raise WouldRun(name)
    variable = f"${{purrcat_{name}}}"
    if level.quote == '"':
        return variable
    return f'\'"{variable}"{level.quote}' if level.quote else f'"{variable}"'


def _in_heredoc(body: str, taskspace: str, *, inert: bool) -> str:
    def place(match: re.Match[str]) -> str:
        if inert and name_of(match) != "TASKSPACE":
            raise WouldRun(name_of(match))
        return _placed(name_of(match), _Level("", ["cat", ""], '"'), taskspace)

    return REFERENCE.sub(place, body)


def _step(command: str, at: int, levels: list[_Level]) -> str:
    """Read the next piece of shell syntax, and note what it opens or closes."""
    level, char, ahead = levels[-1], command[at], command[at : at + 3]
    piece = char
    if char == "\\" and level.quote != "'":
        piece = ahead[:2]
        level.words[-1] += piece.removeprefix("\\").strip("\n")
    elif level.quote and char == level.quote[-1]:
        level.quote = ""
    elif level.quote.endswith("'"):
        level.words[-1] += char
    elif not level.quote and level.closer and ahead.startswith(level.closer):
        piece = levels.pop().closer
        levels[-1].words[-1] += "$"
    elif opener := re.match(r"\$\(\(?|`" if level.quote else r"\$?\(\(?|`", ahead):
        piece = opener[0]
        levels.append(_Level(piece.lstrip("$").replace("(", ")"), [""]))
    elif level.quote:
        level.words[-1] += char
    elif quote := re.match(r"""\$?'|\"""", ahead):
        piece = level.quote = quote[0]
    elif char == "#" and not level.words[-1]:
        piece = command[at:].partition("\n")[0]
    elif ahead == "<<<":
        piece = ahead
        level.words[-1:] = [*filter(None, level.words[-1:]), ahead, ""]
    elif char in ";|\n" or (char == "&" and ">" not in command[at - 1 : at + 2]):
        level.words = [""]
    elif char in " \t":
        level.words += [""] if level.words[-1] else []
    else:
        level.words[-1] += char
    return piece
