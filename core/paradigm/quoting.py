"""References in a shell command.

A reference's text is put in a variable, and the command only names the variable. That is not
enough: Bash evaluates words in many places, and text gets there through pipes, variables and `$_`.
So the whole of such a command must be made of the syntax and the programs that are known here to
treat text as text. Whatever is not known is refused.
"""

import re
import shlex
from typing import NamedTuple, NoReturn

from core.paradigm.references import REFERENCE, Values, first_unknown, name_of

# The builtins of these names take `-v NAME`, and evaluate a subscript in it. The programs do not.
_NO_BUILTINS = "enable -n [ test printf"
_TAKES_TEXT = re.compile(
    r"echo|printf|test|\[|true|false|exit|pwd|sleep|date|ls|mkdir|touch|cat|tee|head|tail|wc|cut"
    r"|tr|uniq|grep|jq|cmp|basename|dirname|base64|md5sum|sha256sum"
)
_KEYWORDS = ("if", "then", "elif", "else", "fi", "!")
_INTERPRETER = re.compile(r"(?:ba)?sh|python[\d.]*|node|perl|ruby")
_SCRIPT = re.compile(r"[\w./][\w./-]*\.(?:sh|py|[cm]?js|pl|rb)")

_GAP = re.compile(r"(?:[ \t]|\\\n|#.*)+")
_SEPARATOR = re.compile(r"&&|\|\|?|[;\n]")
_DUPLICATION = re.compile(r"\d?>&\d(?=[ \t\n;|&)]|\Z)")
_REDIRECTION = re.compile(r"(<<<|&>>?|\d?>>?|<)[ \t]*")
_HEREDOC = re.compile(r"""<<(-?)[ \t]*(["']?)(\w+)\2(?=[ \t\n])""")
_VARIABLE = re.compile(r"\$(?:\w+|\{\w+\}|\?)", re.ASCII)
_PLAIN = {  # One character that stands for itself, by the quote that it is in.
    "": re.compile(r"""\\.|[^ \t\n;|&<>()$`\\]"""),
    '"': re.compile(r"""(?s)\\.|\$(?=[" ])|[^$`\\]"""),
    "'": re.compile(r"(?s)."),
}


class UnsafeReference(ValueError):
    """With this piece of the command, a reference's text is not known to stay text."""


class _Word(NamedTuple):
    code: str  # As Bash is given it.
    text: str | None  # Without its quotes; none if it is known only when the command runs.


def script(command: str, values: Values) -> str:
    """Write a command as a subshell, so that a hook's `cd` or `export` does not outlast it."""
    texts = ((name, text.replace("\0", "")) for name, text in values.items())
    lines = [f"purrcat_{name}={shlex.quote(text)}" for name, text in texts if name != "TASKSPACE"]
    return "\n".join(["(", *lines, with_variables(command, values.get("TASKSPACE", "")), ")"])


def with_variables(command: str, taskspace: str) -> str:
    """Put variables in the place of a command's references. Raises `UnsafeReference`."""
    command = REFERENCE.sub(lambda at: taskspace if name_of(at) == "TASKSPACE" else at[0], command)
    if not first_unknown(command):
        return command
    try:
        return f"{_NO_BUILTINS}\n{_Reader(command).commands()}"
    except RecursionError:
        raise UnsafeReference("$(") from None


class _Reader:
    """Parses a command. Each method reads one piece, and returns it as Bash is to be given it."""

    def __init__(self, command: str) -> None:
        self._command, self._at = command, 0

    def commands(self, *, nested: bool = False) -> str:
        code, words, heredocs = "", list[_Word](), list[re.Match[str]]()
        while True:
            code += " " if self._take(_GAP) else ""
            if self._take(r"\)" if nested else r"\Z"):
                _check_program(words)
                return code
            if separator := self._take(_SEPARATOR):
                _check_program(words)
                code, words = code + separator[0], []
                while separator[0] == "\n" and heredocs:
                    code += self._heredoc(*heredocs.pop(0).groups())
            elif duplication := self._take(_DUPLICATION):
                code += duplication[0]
            elif not nested and (heredoc := self._take(_HEREDOC)):
                code += heredoc[0]
                heredocs.append(heredoc)
            elif redirection := self._take(_REDIRECTION):
                target = self._word()
                if target.text is None and redirection[1] != "<<<":
                    raise UnsafeReference(redirection[1])
                code += f"{redirection[1]} {target.code}"
            else:
                words.append(self._word())
                code += words[-1].code

    def _word(self) -> _Word:
        code, text, known, quote = "", "", True, ""
        while True:
            if reference := self._take(REFERENCE):
                variable = _variable(reference)
                code += {"": f'"{variable}"', '"': variable, "'": f"'\"{variable}\"'"}[quote]
                known = False
            elif mark := self._take(quote or "[\"']"):
                code, quote = code + mark[0], "" if quote else mark[0]
            elif quote != "'" and (expansion := self._expansion()):
                code, known = code + expansion, False
            elif plain := self._take(_PLAIN[quote]):
                code, text = code + plain[0], text + plain[0]
            elif code and not quote and self._take(r"(?=[ \t\n;|&<>)]|\Z)"):
                return _Word(code, text if known else None)
            else:
                self._refuse()

    def _expansion(self) -> str:
        if self._take(r"\$\((?!\()"):
            return f"$({self.commands(nested=True)})"
        variable = self._take(_VARIABLE)
        return variable[0] if variable else ""

    def _heredoc(self, dash: str, quote: str, word: str) -> str:
        tabs = r"\t*" if dash else ""
        body = self._take(rf"(?ms).*?^{tabs}{word}$\n?") or self._refuse()
        if quote:
            if REFERENCE.search(body[0]):
                raise UnsafeReference(f"<<{quote}{word}{quote}")
            return body[0]
        if active := re.search(r"[$`\\].?", _VARIABLE.sub("", body[0])):
            raise UnsafeReference(active[0])
        return REFERENCE.sub(_variable, body[0])

    def _take(self, pattern: str | re.Pattern[str]) -> re.Match[str] | None:
        if match := re.compile(pattern).match(self._command, self._at):
            self._at = match.end()
        return match

    def _refuse(self) -> NoReturn:
        """Raise for what comes next or, at the end, for the last thing that was left open."""
        rest = self._command[self._at :].split() or self._command.split()[-1:]
        raise UnsafeReference(rest[0])


def _variable(reference: re.Match[str]) -> str:
    return f"${{purrcat_{name_of(reference)}}}"


def _check_program(words: list[_Word]) -> None:
    start = next((at for at, word in enumerate(words) if word.code not in _KEYWORDS), None)
    if start is None:
        return
    program, first, second = [*(word.text for word in words[start:]), None, None][:3]
    if program and _INTERPRETER.fullmatch(program):
        inline = program.startswith("python") and first == "-c" and second is not None
        safe = inline or bool(_SCRIPT.fullmatch(first or ""))
    elif program == "cd":
        safe = all(word.text is not None for word in words)
    else:
        named = program or ""
        safe = bool(_TAKES_TEXT.fullmatch(named) or ("/" in named and _SCRIPT.fullmatch(named)))
    if not safe:
        raise UnsafeReference(re.sub(r'"?\$\{purrcat_(\w+)\}"?', r"@\1", words[start].code))
