"""`file.json`: which of the host's files the agent may read or change."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from core.base.texts import Text
from core.config.schema import Invalid, Section
from core.workspace.paths import folded, real_path

_WILD = re.compile(r"[*?]|\[.*?\]")
_MOST_RULES = 1000
_LONGEST_RULE = 1000


class Permission(IntEnum):
    """What may be done with a file. Ordered, so that the stricter of two is their `min`."""

    BLOCKED = 0
    READONLY = 1
    WRITABLE = 2


def _as_rule(rule: str) -> str:
    """Check a rule. One that could never match is refused: it might be meant to guard a secret."""
    rule = rule.strip()
    if len(rule) > _LONGEST_RULE:
        raise Invalid(Text("files.long_rule", limit=_LONGEST_RULE))
    if rule.startswith("!"):
        raise Invalid(Text("files.negated_rule"))
    if re.match(r"[A-Za-z]:[\\/]|.*\\[\w.]", rule):
        raise Invalid(Text("files.windows_rule"))
    if re.match(r"\$HOME\b|.*\$\{|%\w+%|～", rule):
        raise Invalid(Text("files.variable_rule"))
    rule = os.path.expanduser(rule)  # noqa: PTH111
    if not rule.startswith("/") and {".", ".."} & set(rule.split("/")):
        raise Invalid(Text("files.relative_rule"))
    if not rule or "\0" in rule or rule.startswith("#") or _expression(rule) is None:
        raise Invalid(Text("files.bad_rule"))
    return rule


def _expression(pattern: str) -> re.Pattern[str] | None:
    """Compile a pattern for a path without its first slash. There is no folder that a relative
    pattern could be relative to, so it matches at any depth."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    pattern = pattern.rstrip("/") or "**"
    try:
        found = GitIgnoreSpecPattern(pattern if pattern.startswith("/") else f"**/{pattern}").regex
        # A line break in a folder's name must not hide what is below it from the rule.
        return re.compile(found.pattern, re.DOTALL) if found else None
    except (ValueError, re.error):
        return None


def _not_too_many(rules: list[str]) -> list[str]:
    if len(rules) > _MOST_RULES:
        raise Invalid(Text("files.many_rules", limit=_MOST_RULES))
    return rules


RuleList = Annotated[list[Annotated[str, AfterValidator(_as_rule)]], AfterValidator(_not_too_many)]


class Permissions(Section):
    blocked: RuleList = Field(default_factory=list)
    readonly: RuleList = Field(default_factory=list)
    writable: RuleList = Field(default_factory=list)


class FileRules(Section):
    default_permission: Literal["blocked", "readonly", "writable"] = "blocked"
    permissions: Permissions = Field(default_factory=Permissions)


@dataclass(frozen=True)
class _Match:
    permission: Permission
    anchor: int  # How many leading parts of the path the rule spells out.
    reach: tuple[int, int]  # How deep it matches, and how much of that last name it spells out.

    def beats(self, other: "_Match") -> bool:
        """Tell whether it is narrower in every way. Of `/srv/app` and `*.pem`, neither is."""
        narrower = self.anchor >= other.anchor and self.reach >= other.reach
        return narrower and (self.anchor, self.reach) != (other.anchor, other.reach)


class _Rule:
    def __init__(self, permission: Permission, base: str, pattern: str) -> None:
        """Make a rule. `base` is a literal folder or file; `pattern` applies below it, if given."""
        self._permission, self._base = permission, base.rstrip("/") + "/"
        self._anchor = self._base.count("/") - 1
        self._pattern = _expression(pattern) if pattern else None
        last = (pattern or base).rstrip("/").rpartition("/")[2]
        self._spelled, self._open = len(_WILD.sub("", last) if pattern else last), last == "**"

    def match(self, path: str) -> _Match | None:
        if not f"{path}/".startswith(self._base):
            return None
        depth = self._anchor
        if self._pattern:
            if not (found := self._pattern.search(path[len(self._base) :])):
                return None
            depth += found[0].rstrip("/").count("/") + 1 + (self._open and "/" in found[0])
        return _Match(self._permission, self._anchor, (depth, self._spelled))


class RuleMatcher:
    """Applies the rules, with the links in them resolved as they are now. Making one blocks."""

    def __init__(self, rules: FileRules) -> None:
        self._default = Permission[rules.default_permission.upper()]
        self.bases: set[Path] = set()
        parts: set[tuple[Permission, str, str]] = set()
        for permission in Permission:
            for rule in getattr(rules.permissions, permission.name.lower()):
                for base, pattern in _readings(rule):
                    self.bases.add(Path(base))
                    spellings = (os.path.normpath(base), str(real_path(base)))
                    parts |= {(permission, spelling, pattern) for spelling in spellings}
        # Judged as spelled and also without case: the file system may take either view.
        spellers: tuple[Callable[[str], str], ...] = (str, folded)
        self._views = [
            (spell, [_Rule(each, spell(base), spell(pattern)) for each, base, pattern in parts])
            for spell in spellers
        ]

    def permission(self, path: Path) -> Permission:
        return min(self._verdict(spell(str(path)), rules) for spell, rules in self._views)

    def _verdict(self, path: str, rules: list[_Rule]) -> Permission:
        matches = {match for rule in rules if (match := rule.match(path))}
        unbeaten = (each for each in matches if not any(other.beats(each) for other in matches))
        return min((each.permission for each in unbeaten), default=self._default)


def _readings(rule: str) -> list[tuple[str, str]]:
    """Split a rule into a base and a pattern. `/data/[old]` may be either, so it counts as both."""
    if not rule.startswith("/"):
        return [("/", rule)]
    rule = "/" + rule.lstrip("/")
    if not (wild := _WILD.search(rule)):
        return [(rule, "")]
    cut = rule.rfind("/", 0, wild.start())
    return [(rule, ""), (rule[:cut] or "/", rule[cut:])]
