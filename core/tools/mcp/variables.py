"""Fills in the variables of a server's entry, in the spellings that MCP clients use."""

import re
from collections.abc import Mapping
from pathlib import Path

from core.base.texts import Problem, Text
from core.config.secrets import Secrets

_CAPITALS = r"(?:[A-Z]{3,}|[A-Z][A-Z0-9]*_[A-Z0-9_]+)"  # So that a password is seldom one.
_REFERENCE = re.compile(
    rf"""
      \$ (?P<escaped> \$ (?= \{{ | {_CAPITALS} | (?i: env[:.] ) ) )
    | \$\{{text: (?P<literal> (?: [^{{}}] | \{{ (?: [^{{}}] | \{{ [^{{}}]* \}} )* \}} )* ) \}}
    | \$ (?i: env: ) (?P<powershell> \w+ )
    | \$\{{ (?P<plain> \w+ ) \}}
    | \$\{{ (?i: env[:.] | localEnv: ) (?P<prefixed> \w+ ) (?: :-? (?P<otherwise> [^{{}}]* ) )? \}}
    | \$\{{\{{ \s* (?: secrets | env ) \. (?P<doubled> \w+ ) \s* \}}\}}
    | (?<!\$) \{{env: (?P<braced> \w+ ) \}}
    | (?P<of_shells>
        \$\{{ (?P<defaulted> \w+ ) :- (?P<default> (?: [^{{}}] | \$\{{\w+\}} )* ) \}}
      | (?: (?<![^\s=:,]) | (?<=://) ) \$ (?P<bare> {_CAPITALS} ) (?![^\s/\\:@,&])
      | \$\{{ [^}}]{{0,200}} \}}{{1,2}}
      | \$\( {_CAPITALS} \)
      | (?<![${{]) \{{ {_CAPITALS} \}}
    )
    | (?<![^\s=:,]) % (?P<windows> {_CAPITALS} ) %
    | \{{file: [^{{}}\s]{{1,200}} \}}
    | (?<!\$) \{{\{{ \s* \$? [A-Za-z_] [\w:.-]{{0,200}} \s* \}}\}}
    | (?<!\$) \{{env\. \w+ \}}
    | \$env\. \w+
    | ^ (?: os\.environ/ | process\.env\. ) \w+ $
    """,
    re.VERBOSE,
)
_NOT_NAMES = {"escaped", "literal", "otherwise", "of_shells", "default"}
_NAME_GROUPS = [group for group in _REFERENCE.groupindex if group not in _NOT_NAMES]
_SEPARATORS = ("${/}", "${pathSeparator}")
_NO_SECRET = re.compile(r"\$?[{(]* ?(\w+[:.][\w:./~-]+|[A-Za-z_]+) ?[})]*")
_EDITOR_NAME = re.compile(r"workspace(Folder|Root)\w*|__dirname")


def fill(
    text: str,
    field: str,
    secrets: Secrets,
    own: Mapping[str, str] | None = None,
    *,
    is_script: bool = False,
) -> str:
    """Replace each variable by its value in the service's environment, or else in `own`.

    A shell's script keeps what the shell fills in itself. Raises `Problem`, naming `field`.
    """

    def value_of(found: re.Match[str]) -> str:
        if is_script and (found["of_shells"] or found["escaped"]):
            return found[0]
        if found["escaped"]:
            return "$"
        if found["literal"] is not None:
            return found["literal"]
        if found[0] in _SEPARATORS:
            return "/"
        if (name := next(filter(None, found.group(*_NAME_GROUPS)), "")) == "userHome":
            return str(Path.home())
        if not name or _EDITOR_NAME.fullmatch(name):
            shown = found[0] if _NO_SECRET.fullmatch(found[0]) else "${…}"
            raise Problem(Text("mcp.unknown_variable", field=field, variable=shown))
        if value := secrets.variable(name) or (own or {}).get(name):
            return value
        for default in found.group("default", "otherwise"):
            if default is not None:
                return fill(default, field, secrets, own)
        raise Problem(Text("config.unset_variable", file="mcp_config.json", name=name))

    return _REFERENCE.sub(value_of, text)
