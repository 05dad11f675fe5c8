"""Where each provider departs from the wire that it speaks, in one table."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from core.base.messages import Json
from core.models.failures import Cause
from core.models.model import Finish

Wire = Literal["openai", "responses", "anthropic"]


@dataclass(frozen=True)
class Dialect:
    """How requests to one entry are written. The bytes of a transcript depend on nothing else."""

    name: str  # The entry's.
    host: str = ""
    wire: Wire = "openai"
    limit_field: str = "max_tokens"  # What Chat Completions calls the longest reply.
    usual_output: int = 8192  # For Messages, which demands a limit, if the model's is not known.
    parameters: Json = field(default_factory=dict)  # Added to each request; None removes one.
    lists_models: bool = True  # Whether `/models` is about the names that requests use.
    leaks_markup: bool = True  # Calls, or reasoning with no opening tag, may come in the text.
    sees: bool = True
    hidden_pictures: int = 0  # How many of the oldest pictures are left out.
    foreign_replies: int = 0  # How many of the oldest replies are written as if another's.
    always_reasoning: bool = False  # Every reply has `reasoning_content`, even another model's.
    binds_reasoning: bool = False  # Reasoning is valid only after the bytes that led to it.
    keeps_reasoning: bool = False  # Responses is asked to read that of earlier turns too.
    signs_calls: bool = False  # The first call of a reply needs a signature.
    marks_cache: bool = False  # Chat Completions, with Anthropic's cache marks.
    strict_turns: bool = False  # Roles alternate, and a call's id is nine letters and digits.


class Remedy(NamedTuple):
    """A refusal with these `words`, of a dialect with the fields `when`, calls for `changes`."""

    words: str
    when: Mapping[str, Any]
    changes: Mapping[str, Any]


@dataclass(frozen=True)
class Quirk:
    """One provider's departures from its wire. `dialect` holds for its models that match `models`.
    The rest holds at every host, since gateways pass errors on: a regular expression for the words
    of each cause, what each finish reason means, and which refusals have a remedy."""

    providers: tuple[str, ...]
    models: str = ""
    dialect: Mapping[str, Any] = field(default_factory=dict)
    errors: Mapping[Cause, str] = field(default_factory=dict)
    finishes: Mapping[str, Finish | Cause] = field(default_factory=dict)
    remedies: tuple[Remedy, ...] = ()


_CHAT = {"wire": "openai"}
_NEEDS_RESPONSES = {"wire": "responses", "keeps_reasoning": True}
_OLD_LIMIT, _NEW_LIMIT = {"limit_field": "max_tokens"}, {"limit_field": "max_completion_tokens"}
QUIRKS = (
    Quirk(
        ("openai", "azure"),
        errors={
            Cause.BALANCE: "insufficient_quota",
            # Above the minute's allowance of tokens, where only a smaller request helps. Groq too.
            Cause.TOO_LARGE: r"request too large .* per min",
            Cause.OVERFLOW: r"context[ _](length|window|size)|reduce the length",
            Cause.FILTERED: "content_filter|content_policy|usage polic",
            Cause.NOT_FOUND: "model_not_found|deploymentnotfound",
        },
        finishes={
            **dict.fromkeys(("stop", "tool_calls", "function_call", "completed"), "complete"),
            **dict.fromkeys(("length", "max_output_tokens"), "length"),
            "content_filter": "filtered",
        },
        remedies=(
            Remedy("v1/responses|responses api", _CHAT, _NEEDS_RESPONSES),
            Remedy(r"reasoning\.context|all_turns", {}, {"keeps_reasoning": False}),
            Remedy("max_completion_tokens", _CHAT, _NEW_LIMIT),
            Remedy("max_completion_tokens", _CHAT, _OLD_LIMIT),
        ),
    ),
    Quirk(("openai", "anthropic", "gemini"), dialect={"leaks_markup": False}),
    Quirk(("azure", "openrouter"), r"(openai/)?gpt-(?!oss)|anthropic/", {"leaks_markup": False}),
    Quirk(("openai",), dialect=_NEW_LIMIT),
    Quirk(("azure",), r"gpt-(?!oss)|o\d", _NEW_LIMIT),
    # These refuse tools on Chat Completions while they reason, which they do unasked. If earlier
    # reasoning were left out at each new message, the cached prefix would end there.
    Quirk(("openai", "azure"), r"gpt-(5\.[6-9]|[6-9])", _NEEDS_RESPONSES),
    # Later models of pictures refuse this field, and need none.
    Quirk(("openai",), "dall-e", {"parameters": {"response_format": "b64_json"}}),
    Quirk(("azure",), dialect={"lists_models": False}),  # Requests name deployments.
    Quirk(
        ("anthropic",),
        dialect={"binds_reasoning": True, "usual_output": 32_000},
        errors={
            Cause.BALANCE: "credit balance",
            Cause.OVERFLOW: r"prompt is too long|exceeds? context limit|request_too_large",
        },
        finishes={
            **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "complete"),
            "max_tokens": "length",
            "refusal": "filtered",
            "model_context_window_exceeded": Cause.OVERFLOW,  # GLM too.
        },
    ),
    Quirk(("openrouter",), errors={Cause.FILTERED: "was flagged"}, finishes={"error": Cause.DOWN}),
    Quirk(("openrouter",), "~?anthropic/", {"marks_cache": True, "binds_reasoning": True}),
    Quirk(
        ("deepseek",),
        dialect={"always_reasoning": True},
        errors={
            Cause.NOT_FOUND: "supported api model names",
            Cause.FILTERED: "content exists risk",
        },
        finishes={"insufficient_system_resource": Cause.DOWN, "aborted": Cause.DOWN},
        remedies=(
            Remedy("reasoning_content", _CHAT, {"always_reasoning": True}),
            Remedy("reasoning_content", _CHAT, {"always_reasoning": False}),
        ),
    ),
    Quirk(
        ("moonshot",),
        dialect={"always_reasoning": True},
        errors={Cause.OVERFLOW: "exceeded model token limit"},
    ),
    Quirk(
        ("dashscope",),
        errors={
            Cause.BUSY: "#token-limit",  # It comes with OpenAI's code for an empty account.
            Cause.BALANCE: "arrearage",
            Cause.OVERFLOW: "range of input length",
            Cause.FILTERED: "inspection",
        },
    ),
    Quirk(
        ("zai",),
        errors={
            Cause.BALANCE: "余额|欠费",
            Cause.OVERFLOW: "prompt exceeds max|上下文.*(长度|超)|超长",
            Cause.NO_PICTURES: r"messages\.content\.type (参数非法|is invalid)",
            Cause.NOT_FOUND: "模型不存在",
        },
        finishes={"sensitive": "filtered", "network_error": Cause.DOWN},
    ),
    # Without these it drops earlier reasoning, and so the cached prefix, at each new message; and
    # it is silent while it writes a long call.
    Quirk(
        ("zai",),
        r"glm-(4\.[67]|[5-9](\.\d+)?)$",
        {"parameters": {"thinking": {"clear_thinking": False}, "tool_stream": True}},
    ),
    Quirk(("minimax",), errors={Cause.KEY: "login fail", Cause.REFUSED: "invalid params"}),
    Quirk(
        ("gemini",),
        dialect={"signs_calls": True},
        errors={Cause.KEY: "api key not valid|valid api key", Cause.OVERFLOW: "input token count"},
        finishes={"malformed_function_call": Cause.DOWN, "safety": "filtered"},
        remedies=(Remedy("thought_signature", _CHAT, {"signs_calls": True}),),
    ),
    Quirk(
        ("mistral",),
        dialect={"strict_turns": True},
        finishes={"model_length": "length"},
    ),
    Quirk(("together",), finishes={"eos": "complete"}),
    Quirk(("huggingface",), finishes={"eos_token": "complete"}),
)

FINISHES = {reason: meaning for quirk in QUIRKS for reason, meaning in quirk.finishes.items()}


def dialect_for(name: str, host: str, provider: str) -> Dialect:
    """Build the dialect of the entry `wire:model`. Only an `openai` entry may change its wire."""
    wire, _, model = name.partition(":")
    fields: dict[str, Any] = {}
    for quirk in QUIRKS:
        if provider in quirk.providers and re.match(quirk.models, model.lower()):
            fields |= quirk.dialect
    if wire != "openai":
        fields |= {"wire": wire, "parameters": {}}
    return dataclasses.replace(Dialect(name, host), **fields)


def remedy_for(words: str, refused: Dialect) -> dict[str, Any]:
    """Give the first remedy for a refusal that would change its dialect, or nothing."""
    now = vars(refused).items()
    for each in (remedy for quirk in QUIRKS for remedy in quirk.remedies):
        is_new = not each.changes.items() <= now
        if is_new and each.when.items() <= now and re.search(each.words, words):
            return dict(each.changes)
    return {}


def words_for(cause: Cause) -> list[str]:
    """List the regular expressions by which any provider's error shows this cause."""
    return [quirk.errors[cause] for quirk in QUIRKS if cause in quirk.errors]
