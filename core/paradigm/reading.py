"""Text to a paradigm, with warnings about hooks that are valid but cannot do what was meant."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from core.agent.hooks import Stage
from core.config.document import Bounds, Location, parse_yaml
from core.config.schema import suggestion, validate
from core.memory.memory import MOST_HITS
from core.paradigm.format import (
    FileOperation,
    Hook,
    KeywordCheck,
    MemoInjection,
    Paradigm,
    ToolUseCheck,
)
from core.paradigm.matching import TOOLS, tool_key
from core.paradigm.references import names_in
from core.texts import Text

INVERTING = (Stage.LOOP_END, Stage.TOOL_CALLING)
_MOST_WARNINGS = 10


@dataclass(frozen=True, eq=False)
class Version:
    source: str
    paradigm: Paradigm
    warnings: list[Text]


def read_paradigm(file: str, source: str, bounds: Bounds) -> Version:
    """Raises `Problem`. `file` is what messages call it."""
    document = parse_yaml(file, source, bounds)
    paradigm, warnings = validate(document, Paradigm)
    doubts = (
        document.fault(("hooks", stage, place, item.key, *below), what)
        for stage, items in paradigm.hooks.given()
        for place, item in enumerate(items)
        for below, what in _doubts(stage, item.hook)
    )
    return Version(source, paradigm, [*warnings, *itertools.islice(doubts, _MOST_WARNINGS)])


def _doubts(stage: Stage, hook: Hook) -> Iterator[tuple[Location, Text]]:
    only_checks = isinstance(hook, KeywordCheck | ToolUseCheck) or (
        isinstance(hook, FileOperation) and hook.action == "exist_check"
    )
    if only_checks and stage != Stage.LOOP_END and not hook.successed_prompt + hook.failed_prompt:
        yield (), Text("paradigms.no_prompts", action=hook.ACTION)
    if isinstance(hook, KeywordCheck) and stage != Stage.INPUT_RECEIVED:
        yield (), Text("paradigms.keyword_elsewhere")
    if isinstance(hook, ToolUseCheck):
        for pattern in hook.patterns:
            if tool_key(pattern.name) not in map(tool_key, TOOLS):
                hint = suggestion(pattern.name, TOOLS)
                yield ("name",), Text("paradigms.unknown_tool", name=pattern.name[:80], hint=hint)
    if isinstance(hook, MemoInjection) and hook.count > MOST_HITS:
        yield ("count",), Text("paradigms.many_memos", limit=MOST_HITS)
    if hook.expect == "fail" and stage not in INVERTING:
        yield ("expect",), Text("paradigms.expect_elsewhere")
    if stage in (Stage.SYSTEM_PROMPT, Stage.LOOP_START) and not hook.is_due(1):
        yield (), Text("paradigms.never_due", stage=stage)
    if stage == Stage.SYSTEM_PROMPT and "USERQUERY" in names_in(hook.subject):
        yield (), Text("paradigms.query_in_prompt")
