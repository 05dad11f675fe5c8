"""A paradigm's file, as typed values."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_serializer,
    model_validator,
)

from core.agent.hooks import Stage
from core.alarms.entry import time_of_day
from core.base.texts import Language, Text
from core.config.schema import NOT_BOOLEAN, Invalid, Section, fold_keys, suggestion
from core.paradigm import quoting, references

MOST_HOOKS = 500  # In one stage.
_LONGEST_COMMAND = 64 * 1024


def hint_or_choices(word: str, known: Sequence[str]) -> Text | str:
    return suggestion(word, known) or Text("paradigms.choices", choices=", ".join(known))


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _filled(text: str) -> str:
    if not text.strip():
        raise Invalid(Text("paradigms.empty"))
    return text


def _clock(text: str) -> str:
    try:
        return time_of_day(text)
    except Invalid:
        raise Invalid(Text("paradigms.bad_time")) from None


def _in_language(language: Language, usual: str, english: str) -> str:
    return (english or usual) if language == "en" else (usual or english)


Filled = Annotated[str, AfterValidator(_filled)]
Count = Annotated[PositiveInt, NOT_BOOLEAN]


class StrictSection(Section):
    """A section that refuses unknown keys: to ignore one would change what the loop does."""

    UNKNOWN: ClassVar[str] = "paradigms.unknown_parameter"

    @model_validator(mode="before")
    @classmethod
    def _only_known(cls, data: Any) -> Any:
        known = cls.known_keys()
        for key in fold_keys(data, known) if isinstance(data, dict) else ():
            if key not in known:
                hint = hint_or_choices(key, known)
                raise Invalid(Text(cls.UNKNOWN, key=key[:80], hint=hint), key)
        return data


class Hook(StrictSection):
    """The parameters that every action takes."""

    ACTION: ClassVar[str]
    SUBJECT: ClassVar[str]  # A template of its parameters, for `subject`.

    delay: Count | None = None
    interval: Count | None = None
    expect: Literal["pass", "fail"] = "pass"
    successed_prompt: str = ""
    failed_prompt: str = ""
    heading: str = ""
    unmet: str = ""
    unmet_en: str = Field("", alias="unmet-en")

    @field_validator("expect", mode="before")
    @classmethod
    def _as_word(cls, value: Any) -> Any:
        words = {"true": "pass", "success": "pass", "false": "fail"}
        return words.get(str(value).lower(), value)

    @property
    def subject(self) -> str:
        """Give what tells this hook from others of its action."""
        return self.SUBJECT.format_map(vars(self))

    def when_unmet(self, language: Language) -> str:
        return _in_language(language, self.unmet, self.unmet_en)

    def is_due(self, epoch: int) -> bool:
        if self.interval and epoch % self.interval == 0:
            return True
        return epoch == self.delay if self.delay else not self.interval


class Injection(Hook):
    ACTION = "injection"
    SUBJECT = "{content}"

    content: str


class MemoInjection(Hook):
    ACTION = "memo_injection"
    SUBJECT = "{type}"

    type: Literal[
        "full", "light", "short_term", "events", "work_exp", "user_profile", "cognition"
    ] = "full"
    count: Count = 10


class SearchHook(Hook):
    ACTION = "search"
    SUBJECT = "{route} {query}"

    query: Filled
    route: Literal["web", "local", "skill", "mcp", "memory"] = "local"


class SkillInfo(Hook):
    ACTION = "skill_info"

    skills: Annotated[list[Filled], BeforeValidator(_listed)]

    @property
    def subject(self) -> str:
        return ", ".join(self.skills)


class KeywordCheck(Hook):
    ACTION = "keyword_check"
    SUBJECT = "{keyword}"

    keyword: Filled
    type: Literal["all", "any", "user"] = "all"

    @field_validator("keyword", mode="before")
    @classmethod
    def _only_one(cls, value: Any) -> Any:
        if isinstance(value, list):
            raise Invalid(Text("paradigms.one_keyword"))
        return value


class CallPattern(StrictSection):
    name: Filled
    parameter_check: str | list[dict[str, Any]] = ""

    @field_validator("parameter_check", mode="before")
    @classmethod
    def _name_or_pairs(cls, value: Any) -> Any:
        if isinstance(value, str):
            return value
        for pair in _listed(value):
            if not isinstance(pair, dict) or not all(isinstance(key, str) for key in pair):
                raise Invalid(Text("paradigms.bad_parameter_check"))
        return _listed(value)


class ToolUseCheck(Hook, CallPattern):
    ACTION = "tool_use_check"

    alternatives: list[CallPattern] = Field(default_factory=list, alias="or")
    succeeded: bool = False

    @property
    def patterns(self) -> list[CallPattern]:
        return [self, *self.alternatives]

    @property
    def subject(self) -> str:
        return " | ".join(pattern.name for pattern in self.patterns)


class FileOperation(Hook):
    ACTION = "file_operation"
    SUBJECT = "{action} {path}"

    action: Literal["read", "exist_check", "write_in", "add_in", "delete"]
    path: Filled
    content: str = ""

    @model_validator(mode="after")
    def _own_files_are_only_read(self) -> Self:
        name = references.named_file(self.path)
        if name and self.action not in ("read", "exist_check"):
            raise Invalid(Text("paradigms.read_only", name=name), "path")
        return self


class CommandRun(Hook):
    ACTION = "command_run"
    SUBJECT = "{command}"

    command: Annotated[str, Field(max_length=_LONGEST_COMMAND), AfterValidator(_filled)]
    return_log: bool = False

    @field_validator("command")
    @classmethod
    def _references_stay_text(cls, command: str) -> str:
        try:
            quoting.with_variables(command, "/agent_vm")
        except quoting.UnsafeReference as error:
            raise Invalid(Text("paradigms.would_run", piece=str(error)[:40])) from None
        return command


class Item(StrictSection):
    """One item of a stage's list: an object whose one key is the action."""

    UNKNOWN = "paradigms.unknown_action"

    injection: Injection | None = None
    memo_injection: MemoInjection | None = None
    search: SearchHook | None = None
    skill_info: SkillInfo | None = None
    keyword_check: KeywordCheck | None = None
    tool_use_check: ToolUseCheck | None = None
    file_operation: FileOperation | None = None
    command_run: CommandRun | None = None
    command_on: CommandRun | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_action(cls, data: Any) -> Any:
        if not isinstance(data, dict) or len(data) != 1:
            raise Invalid(Text("paradigms.one_action"))
        return {action: {} if given is None else given for action, given in data.items()}

    @property
    def key(self) -> str:
        return next(iter(self.model_fields_set))

    @property
    def hook(self) -> Hook:
        hook: Hook = getattr(self, self.key)
        return hook

    @model_serializer
    def _under_its_usual_name(self) -> dict[str, Any]:
        return {self.hook.ACTION: self.hook.model_dump(by_alias=True, exclude_none=True)}


Items = Annotated[list[Item], Field(max_length=MOST_HOOKS)]


class Stages(StrictSection):
    UNKNOWN = "paradigms.unknown_stage"

    on_build_system_prompt: Items | None = None
    on_input_received: Items | None = None
    on_loop_start: Items | None = None
    on_loop_epoch: Items | None = None
    on_tool_calling: Items | None = None
    on_loop_end: Items | None = None

    def given(self) -> Iterator[tuple[Stage, list[Item]]]:
        return ((Stage(name), items) for name, items in self if items is not None)


class Daily(StrictSection):
    time: Annotated[str, AfterValidator(_clock)]
    injection: Filled


class Trigger(StrictSection):
    cron: Daily


class Dependency(Section):
    type: Literal["skill", "plugin", "mcp", "agentloop", "sensor", "graph"]
    id: Filled


class Paradigm(Section):
    name: Filled
    description: str = ""
    description_en: str = Field("", alias="description-en")
    path: Literal["agent_vm"] = "agent_vm"
    loop_end_max_retry: Annotated[NonNegativeInt, NOT_BOOLEAN] = 3
    trigger: list[Trigger] = Field(default_factory=list)
    dependency: list[Dependency] = Field(default_factory=list)
    hooks: Stages

    def described(self, language: Language) -> str:
        return _in_language(language, self.description, self.description_en)
