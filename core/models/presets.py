"""The providers that first-run set-up offers, and what is assumed about them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    label: str
    wire: str
    base_url: str
    model: str
    window: int
    key_variable: str  # Empty if no key is needed.
    key_page: str

    @property
    def name(self) -> str:
        """The entry's name in model.json."""
        return f"{self.wire}:{self.model}"


DEEPSEEK = Preset(
    label="DeepSeek",
    wire="openai",
    base_url="https://api.deepseek.com/v1",
    model="deepseek-chat",
    window=128_000,
    key_variable="DEEPSEEK_API_KEY",
    key_page="https://platform.deepseek.com/api_keys",
)
QWEN = Preset(
    label="Qwen",
    wire="openai",
    base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
    model="qwen-plus",
    window=128_000,
    key_variable="DASHSCOPE_API_KEY",
    key_page="https://bailian.console.aliyun.com/",
)
KIMI = Preset(
    label="Kimi",
    wire="openai",
    base_url="https://api.moonshot.cn/v1",
    model="kimi-k2.5",
    window=256_000,
    key_variable="MOONSHOT_API_KEY",
    key_page="https://platform.moonshot.cn/console/api-keys",
)
OPENAI = Preset(
    label="OpenAI",
    wire="openai",
    base_url="https://api.openai.com/v1",
    model="gpt-5-mini",
    window=272_000,
    key_variable="OPENAI_API_KEY",
    key_page="https://platform.openai.com/api-keys",
)
ANTHROPIC = Preset(
    label="Anthropic",
    wire="anthropic",
    base_url="https://api.anthropic.com/v1",
    model="claude-sonnet-4-5",
    window=200_000,
    key_variable="ANTHROPIC_API_KEY",
    key_page="https://console.anthropic.com/settings/keys",
)
OLLAMA = Preset(
    label="Ollama",
    wire="openai",
    base_url="http://127.0.0.1:11434/v1",
    model="qwen3",
    window=8192,
    key_variable="",
    key_page="https://ollama.com/download",
)
PRESETS = (DEEPSEEK, QWEN, KIMI, OPENAI, ANTHROPIC, OLLAMA)


def preset_at(base_url: str) -> Preset | None:
    def host(url: str) -> str:
        return url.partition("//")[2].partition("/")[0].lower().replace("localhost", "127.0.0.1")

    return next((each for each in PRESETS if host(each.base_url) == host(base_url)), None)


def preset_serving(wire: str, model: str) -> Preset:
    """Where a model most likely lives, so that its key is not sent to another company."""
    if wire == "anthropic":
        return ANTHROPIC
    families = {"deepseek": DEEPSEEK, "qwen": QWEN, "kimi": KIMI, "moonshot": KIMI}
    return next((each for name, each in families.items() if model.lower().startswith(name)), OPENAI)
