"""Text to a paradigm, with warnings about hooks that are valid but cannot do what was meant."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from core.agent.hooks import Stage
from core.base.texts import Text
from core.config.document import Bounds, Location, parse_yaml
from core.config.schema import suggestion, validate
from core.memory.memory import MOST_HITS
from core.paradigm.format import (
    CallPattern,
    FileOperation,
    Hook,
    KeywordCheck,
    MemoInjection,
    Paradigm,
    ToolUseCheck,
    hint_or_choices,
)
from core.paradigm.references import NAMES, mistyped, names_in
from core.tools.control import tool_key
from core.tools.specs import SPECS

INVERTING = (Stage.LOOP_END, Stage.TOOL_CALLING)
_MOST_WARNINGS = 10
_EXPANDED = ("content", "query", "command", "path", "successed_prompt", "failed_prompt")


@dataclass(frozen=True, eq=False)
class Version:
    source: str
    paradigm: Paradigm
    warnings: list[Text]


def read_paradigm(file: str, source: str, bounds: Bounds) -> Version:
    """Parse a paradigm that messages call `file`. Raises `Problem`."""
    document = parse_yaml(file, source, bounds)
    paradigm, warnings = validate(document, Paradigm)
    prompt = paradigm.hooks.on_build_system_prompt
    texts = (text for item in prompt or () for _, text in _expanded(item.hook))
    if prompt is not None and not any("RULES" in names_in(text) for text in texts):
        warnings.append(document.fault(("hooks", Stage.SYSTEM_PROMPT), Text("paradigms.no_rules")))
    of_hooks = (
        document.fault(("hooks", stage, place, item.key, *below), what)
        for stage, items in paradigm.hooks.given()
        for place, item in enumerate(items)
        for below, what in _hook_warnings(stage, item.hook)
    )
    return Version(source, paradigm, [*warnings, *itertools.islice(of_hooks, _MOST_WARNINGS)])


def _expanded(hook: Hook) -> Iterator[tuple[str, str]]:
    """List the parameters in which references count."""
    return ((key, text) for key, text in hook if key in _EXPANDED)


def _never_matches(pattern: CallPattern) -> Iterator[tuple[str, Text]]:
    tool = next((spec for spec in SPECS if tool_key(spec.name) == tool_key(pattern.name)), None)
    if tool is None:
        hint = suggestion(pattern.name, [spec.name for spec in SPECS])
        yield "name", Text("paradigms.unknown_tool", name=pattern.name[:80], hint=hint)
        return
    wanted, arguments = pattern.parameter_check, tool.parameters["properties"]
    if not wanted:
        return
    pairs: list[dict[str, object]] = [{wanted: []}] if isinstance(wanted, str) else wanted
    for key, value in (pair for each in pairs for pair in each.items()):
        if key not in arguments:
            hint = hint_or_choices(key, arguments)
            what = Text("paradigms.unknown_argument", tool=tool.name, key=key[:80], hint=hint)
            yield "parameter_check", what
        elif choices := arguments[key].get("enum"):
            for word in map(str, value if isinstance(value, list) else [value]):
                if word not in choices:
                    hint = hint_or_choices(word, choices)
                    what = Text("paradigms.unknown_value", key=key, word=word[:80], hint=hint)
                    yield "parameter_check", what


def _hook_warnings(stage: Stage, hook: Hook) -> Iterator[tuple[Location, Text]]:
    only_checks = isinstance(hook, KeywordCheck | ToolUseCheck) or (
        isinstance(hook, FileOperation) and hook.action == "exist_check"
    )
    if only_checks and stage != Stage.LOOP_END and not hook.successed_prompt + hook.failed_prompt:
        yield (), Text("paradigms.no_prompts", action=hook.ACTION)
    if isinstance(hook, KeywordCheck) and stage != Stage.INPUT_RECEIVED:
        yield (), Text("paradigms.keyword_elsewhere")
    if isinstance(hook, ToolUseCheck):
        for place, pattern in enumerate(hook.patterns):
            for key, what in _never_matches(pattern):
                yield ("or", place - 1, key) if place else (key,), what
    for key, text in _expanded(hook):
        for word in mistyped(text):
            hint = suggestion(f"@{word}", [f"@{name}" for name in NAMES])
            yield (key,), Text("paradigms.unknown_reference", name=word, hint=hint)
    if isinstance(hook, MemoInjection) and hook.count > MOST_HITS:
        yield ("count",), Text("paradigms.many_memos", limit=MOST_HITS)
    if hook.expect == "fail" and stage not in INVERTING:
        yield ("expect",), Text("paradigms.expect_elsewhere")
    if stage in (Stage.SYSTEM_PROMPT, Stage.LOOP_START) and not hook.is_due(1):
        yield (), Text("paradigms.never_due", stage=stage)
    if stage == Stage.SYSTEM_PROMPT and "USERQUERY" in names_in(hook.subject):
        yield (), Text("paradigms.query_in_prompt")
