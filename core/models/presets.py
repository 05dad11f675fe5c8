"""The providers that set-up offers, and which of them an address, a model or a key belongs to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from core.models import catalogue
from core.models.catalogue import NOTICE, Facts


@dataclass(frozen=True)
class Preset:
    label: str
    provider: str  # Its name in the catalogue and in the table of quirks.
    base_url: str  # Empty if each customer has an address of their own.
    candidates: tuple[str, ...]  # Models, the best default first.
    key_variable: str  # Empty if no key is needed.
    key_page: str
    wire: str = "openai"
    own_models: str = ""  # The names that mean this host when an entry gives no address.
    key_prefix: str = ""  # What only its keys begin with.
    is_abroad: bool = False  # The host outside mainland China, of a provider that has two.

    @property
    def id(self) -> str:
        """Give its name in `--provider` and in `/config model.NAME.key`."""
        return self.label.lower() + "-intl" * self.is_abroad

    @property
    def key_reference(self) -> str:
        """Spell its key's variable as model.json refers to it."""
        return f"${{{self.key_variable}}}"

    @property
    def url_variable(self) -> str:
        return self.key_variable.replace("API_KEY", "BASE_URL" if self.base_url else "ENDPOINT")

    @property
    def model(self) -> str:
        return self.default_model(catalogue.today())

    @property
    def name(self) -> str:
        """Name its default entry in model.json."""
        return f"{self.wire}:{self.model}"

    @property
    def in_the_other_region(self) -> "Preset | None":
        others = (each for each in PRESETS if each.is_abroad != self.is_abroad)
        return next((each for each in others if each.provider == self.provider), None)

    def variables_in(self, environ: Mapping[str, str]) -> tuple[str, str]:
        """Give the key and the address that an environment holds for it."""
        key, url = environ.get(self.key_variable, ""), environ.get(self.url_variable, "")
        return key.strip(), url.strip()

    def default_model(
        self, day: date, served: Mapping[str, Facts] | None = None, besides: str = ""
    ) -> str:
        """Pick the first candidate that will last, else a successor, else the one that lasts
        longest. `served` is what the provider itself lists, which counts before the catalogue."""
        heirs = (catalogue.successor_of(self.provider, each, day) for each in self.candidates)
        names = [name for name in (*self.candidates, *heirs) if name not in ("", besides)]
        listed = {name: served[name] for name in names if served and name in served}
        known = listed or {name: facts_at(self.provider, name) for name in names}
        lasting = (name for name, facts in known.items() if not facts.ends_by(day + NOTICE))
        return next(lasting, max(known, key=lambda name: known[name].retires or day, default=""))


def _abroad(preset: Preset, base_url: str, key_page: str, key_variable: str = "") -> Preset:
    """Copy a preset for outside mainland China, where the service has other accounts and keys."""
    return replace(
        preset,
        is_abroad=True,
        base_url=base_url,
        key_page=key_page,
        key_variable=key_variable or preset.key_variable,
        own_models="",
    )


DEEPSEEK = Preset(
    label="DeepSeek",
    provider="deepseek",
    base_url="https://api.deepseek.com/v1",
    candidates=("deepseek-flash", "deepseek-v4-pro"),
    key_variable="DEEPSEEK_API_KEY",
    key_page="https://platform.deepseek.com/api_keys",
    own_models="deepseek-",
)
QWEN = Preset(
    label="Qwen",
    provider="dashscope",
    base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
    candidates=("qwen3.7-plus", "qwen3.8-flash", "qwen4-max"),
    key_variable="DASHSCOPE_API_KEY",
    key_page="https://bailian.console.aliyun.com/",
    own_models="qwen",
)
KIMI = Preset(
    label="Kimi",
    provider="moonshot",
    base_url="https://api.moonshot.cn/v1",
    candidates=("kimi-k2.6", "kimi-k3.1-pro", "kimi-k3"),
    key_variable="MOONSHOT_API_KEY",
    key_page="https://platform.moonshot.cn/console/api-keys",
    own_models="kimi-|moonshot-",
)
OPENAI = Preset(
    label="OpenAI",
    provider="openai",
    base_url="https://api.openai.com/v1",
    candidates=("gpt-6.1-terra", "gpt-6-luna", "gpt-6.2-sol"),
    key_variable="OPENAI_API_KEY",
    key_page="https://platform.openai.com/api-keys",
    own_models=r"ft:.*|(chat)?gpt-(?!oss)|o\d|text-embedding-(3|ada)|whisper-1|dall-e",
    key_prefix="sk-proj-",
)
ANTHROPIC = Preset(
    label="Anthropic",
    provider="anthropic",
    base_url="https://api.anthropic.com/v1",
    candidates=("claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5"),
    key_variable="ANTHROPIC_API_KEY",
    key_page="https://console.anthropic.com/settings/keys",
    wire="anthropic",
    own_models="claude-",
    key_prefix="sk-ant-",
)
OLLAMA = Preset(
    label="Ollama",
    provider="ollama",
    base_url="http://127.0.0.1:11434/v1",
    candidates=("qwen3",),
    key_variable="",
    key_page="https://ollama.com/download",
)
GLM = Preset(
    label="GLM",
    provider="zai",
    base_url="https://open.bigmodel.cn/api/paas/v4",
    candidates=("glm-5.4", "glm-5.3-flash", "glm-5.3"),
    key_variable="ZHIPUAI_API_KEY",
    key_page="https://open.bigmodel.cn/usercenter/apikeys",
)
MINIMAX = Preset(
    label="MiniMax",
    provider="minimax",
    base_url="https://api.minimaxi.com/v1",
    candidates=("MiniMax-M3", "MiniMax-M3.1-Flash"),
    key_variable="MINIMAX_CN_API_KEY",
    key_page="https://platform.minimaxi.com/",
)
GEMINI = Preset(
    label="Gemini",
    provider="gemini",
    base_url="https://generativelanguage.googleapis.com/v1beta/openai",
    candidates=("gemini-3.8-flash", "gemini-flash-latest"),
    key_variable="GEMINI_API_KEY",
    key_page="https://aistudio.google.com/apikey",
    own_models="gemini-",
    key_prefix="AIza",
)
OPENROUTER = Preset(
    label="OpenRouter",
    provider="openrouter",
    base_url="https://openrouter.ai/api/v1",
    candidates=("anthropic/claude-sonnet-5.5", "openai/gpt-6.1-terra", "google/gemini-3.8-flash"),
    key_variable="OPENROUTER_API_KEY",
    key_page="https://openrouter.ai/settings/keys",
    key_prefix="sk-or-",
)
AZURE = Preset(
    label="Azure",
    provider="azure",
    base_url="",
    candidates=("gpt-6.1-terra", "gpt-6-luna"),
    key_variable="AZURE_OPENAI_API_KEY",
    key_page="https://ai.azure.com/",
)
PRESETS = (
    *(DEEPSEEK, QWEN, KIMI, OPENAI, ANTHROPIC, OLLAMA, GLM, MINIMAX, GEMINI, OPENROUTER, AZURE),
    _abroad(
        QWEN,
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "https://modelstudio.console.alibabacloud.com/",
    ),
    _abroad(KIMI, "https://api.moonshot.ai/v1", "https://platform.kimi.ai/"),
    _abroad(GLM, "https://api.z.ai/api/paas/v4", "https://z.ai/manage-apikey", "ZAI_API_KEY"),
    _abroad(
        MINIMAX, "https://api.minimax.io/v1", "https://platform.minimax.io/", "MINIMAX_API_KEY"
    ),
)

_AZURE_HOST = re.compile(r".+\.(openai|services\.ai|cognitiveservices)\.azure\.(com|us|cn)")
_HOSTS_WITHOUT_PRESET = {"api.groq.com": "groq", "api.mistral.ai": "mistral"}
_OTHERS_PREFIXES = ("gsk_", "xai-", "nvapi-", "hf_")  # Of keys of hosts that have no preset.
_NEUTRAL_WORDS = ("openai", "anthropic", "claude", "google", "llm", "model", "my", "bot", "purrcat")
_MAKERS = {"glm-": "zai", "minimax-": "minimax"} | {
    each.own_models: each.provider for each in PRESETS if each.own_models
}


def preset_at(base_url: str) -> Preset | None:
    if _AZURE_HOST.fullmatch(host := _host(base_url)):
        return AZURE
    return next((each for each in PRESETS if host and _host(each.base_url) == host), None)


def preset_serving(wire: str, model: str, keys: Sequence[str] = ()) -> Preset | None:
    """Find where an entry with no address belongs, or None if that would be a guess. A key that
    shows whose it is decides; otherwise only a provider's own name for its own model does."""
    by_name = next((each for each in PRESETS if _is_named(model, each.own_models)), None)
    issuers = {_issuer(key, by_name) for key in keys} or {by_name}
    found = issuers.pop() if len(issuers) == 1 else None
    speaks = found and (found.wire == "anthropic") == (wire == "anthropic")
    return found if found and speaks and found.base_url else None


def provider_of(base_url: str, model: str) -> str:
    """Name whose rules and figures apply: a known host's, else those of the model's maker, since
    an unknown host is often a gateway to the maker. "" if neither is known."""
    if preset := preset_at(base_url):
        return preset.provider
    return _HOSTS_WITHOUT_PRESET.get(_host(base_url)) or _maker(model)


def facts_at(provider: str, model: str) -> Facts:
    """Look a model up in the catalogue. OpenRouter's are mostly there under their makers."""
    found = catalogue.look_up(provider, model)
    if found is None and provider == OPENROUTER.provider:
        name = model.rpartition("/")[2]
        name = name.replace(".", "-") if _maker(name) == ANTHROPIC.provider else name
        made = catalogue.look_up(_maker(name), name)
        found = made and replace(made, retires=None, successor="", responses_only=False)
    return found or Facts()


def preset_issuing(key: str) -> Preset | None:
    """Find the provider whose keys alone begin as this one does."""
    return next((p for p in PRESETS if p.key_prefix and key.startswith(p.key_prefix)), None)


def _issuer(key: str, by_name: Preset | None) -> Preset | None:
    """Find whose key this is. One that shows nothing is taken for that of the model's maker. The
    variables of OpenAI and Anthropic show nothing: people keep any provider's key there."""
    for preset in PRESETS:
        is_its_variable = key == preset.key_reference and preset not in (OPENAI, ANTHROPIC)
        if is_its_variable or preset is preset_issuing(key):
            return preset
    if by_name and (variable := re.fullmatch(r"\$\{(\w+)_API_KEY\w*\}", key)):
        words = {*_NEUTRAL_WORDS, by_name.id, by_name.provider}
        return by_name if words & set(variable[1].lower().split("_")) else None
    return None if key.startswith(_OTHERS_PREFIXES) else by_name


def _maker(model: str) -> str:
    return next((maker for names, maker in _MAKERS.items() if _is_named(model, names)), "")


def _is_named(model: str, names: str) -> bool:
    """Match a model's name. One with a tag or an organisation in it is another host's."""
    return bool(names and re.fullmatch(f"({names})[^:/]*", model.lower()))


def _host(url: str) -> str:
    return url.partition("//")[2].partition("/")[0].lower().replace("localhost", "127.0.0.1")
