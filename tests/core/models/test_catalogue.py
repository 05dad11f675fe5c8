"""The catalogue, the presets, and what a provider's own list changes. Every day here is given."""

import json
import subprocess
import sys
import zipfile
from datetime import date
from pathlib import Path

import pytest

from bot.cli import setup_flags
from core.models import catalogue, served_model
from core.models.catalogue import Facts, look_up, successor_of
from core.models.config import endpoint
from core.models.listing import as_listed
from core.models.model import NoModel
from core.models.presets import AZURE, OLLAMA, PRESETS, QWEN, facts_at, preset_serving
from core.models.prices import Prices
from tests.fakes.models.vendors import Ollama

ROOT = Path(__file__).parents[3]
DAY = date(2026, 12, 31)


def test_the_script_keeps_the_figures_of_real_models_and_gives_credit(tmp_path):
    row = {"litellm_provider": "dashscope", "mode": "chat", "max_input_tokens": 9000}
    tiers = [{"input_cost_per_token": 4e-07, "output_cost_per_token": 1.6e-06}]
    tiers.append({"input_cost_per_token": 8e-07, "range": [5000, 9000]})
    tiers[0] |= {"cache_creation_input_token_cost": 0}
    row["off_peak_pricing"] = {"input_cost_per_token": 1e-07, "hours_utc": "22:00-00:30"}
    ending = {"deprecation_date": "2027-03-01", "successor_model": "dashscope/new"}
    table = {
        "dashscope/Old": row | ending | {"tiered_pricing": tiers, "supports_vision": False},
        "hd/1024-x-1024/dall-e-3": {"litellm_provider": "openai", "mode": "image_generation"},
        "elsewhere/model": row | {"litellm_provider": "elsewhere"},
    }
    with zipfile.ZipFile(wheel := tmp_path / "litellm-9.8.7-py3-none-any.whl", "w") as archive:
        archive.writestr("litellm/model_prices_and_context_window_backup.json", json.dumps(table))
    script, output = ROOT / "scripts/update-catalogue", tmp_path / "out.json"
    subprocess.run([sys.executable, script, wheel, "--output", output], check=True)
    written = json.loads(output.read_text())
    assert "LiteLLM 9.8.7" in written["credit"]
    usual, nights = {"input": 0.4, "output": 1.6}, [["1234567", 22, 24], ["1234567", 0, 0.5]]
    variants = [usual | {"input": 0.8, "above": 5000}, usual | {"input": 0.1, "hours": nights}]
    facts = {
        "chats": True,
        "window": 9000,
        "vision": False,
        "prices": usual | {"variants": variants},
    }
    assert written["models"] == {
        "dashscope/old": facts | {"retires": "2027-03-01", "successor": "new"}
    }


def test_every_row_of_the_catalogue_can_be_read():
    names = json.loads(Path(catalogue.__file__).with_suffix(".json").read_text())["models"]
    assert all(look_up(*name.split("/", 1)) is not None for name in names)


@pytest.mark.parametrize(
    "preset", [each for each in PRESETS if each is not OLLAMA], ids=lambda each: each.id
)
def test_every_candidate_is_in_the_catalogue_and_the_default_sees(preset):
    assert all(facts_at(preset.provider, name).window > 100_000 for name in preset.candidates)
    assert facts_at(preset.provider, preset.default_model(DAY)).vision


def test_set_up_s_help_names_every_preset():
    about = setup_flags.VALUES["PURRCAT_PROVIDER"]
    assert {each.id for each in PRESETS} <= set(about.replace(",", " ").replace(";", " ").split())


def test_a_preset_passes_over_a_model_sixty_days_before_its_end():
    assert look_up("azure", "gpt-6.1-terra").retires == date(2027, 10, 26)
    assert AZURE.default_model(date(2027, 8, 26)) == "gpt-6.1-terra"
    assert AZURE.default_model(date(2027, 8, 27)) == "gpt-6-luna"
    assert AZURE.default_model(date(2040, 1, 1)) == "gpt-6-luna"  # The last to have gone.


def test_a_preset_takes_what_the_provider_lists_if_it_knows_any_of_it():
    assert QWEN.default_model(DAY, {"qwen4-max": Facts(), "other": Facts()}) == "qwen4-max"
    assert QWEN.default_model(DAY, {"other": Facts()}) == "qwen3.7-plus"


@pytest.mark.parametrize(
    ("provider", "model", "successor"),
    [
        ("deepseek", "deepseek-chat", "deepseek-flash"),
        ("moonshot", "kimi-k2.5", "kimi-k3.1-pro"),
        ("anthropic", "claude-sonnet-4-5", "claude-sonnet-5-5"),
        ("openai", "gpt-5-mini", "gpt-6.1-terra"),
        ("openai", "gpt-image-1", "gpt-image-2.6-flare"),
        ("openai", "whisper-1", "gpt-transcribe"),
    ],
)
def test_each_released_default_has_a_living_successor(provider, model, successor):
    assert successor_of(provider, model, DAY) == successor


async def test_a_chat_model_with_no_named_successor_gets_its_preset_s_default(bench, p):
    bench.use({"main": {"openai:qwen-plus": {"base_url": p.url}}})
    retirement = (await bench.registry.default_model()).retirement(DAY)
    assert (retirement.successor, retirement.is_past) == ("qwen3.7-plus", False)


@pytest.mark.parametrize(
    ("row", "changes"),
    [
        ({"max_model_len": 32768}, {"window": 32768}),
        ({"meta": {"n_ctx": 8192, "n_ctx_train": 99999}}, {"window": 8192}),
        ({"top_provider": {"max_completion_tokens": 77}}, {"output": 77}),
        ({"architecture": {"input_modalities": ["text"]}}, {"vision": False}),
        ({"pricing": {"prompt": "0.000001", "completion": "0"}}, {"prices": Prices(1, 0)}),
        ({"pricing": {"prompt": "-1", "completion": "-1"}}, {}),
        ({"shutdown_date": "2027-01-05"}, {"retires": date(2027, 1, 5)}),
        ({"lifecycle": "active", "retires_at": None}, {"retires": None}),
        ({"lifecycle": "retired"}, {"retires": DAY}),
        ({"lifecycle": "deprecated", "retires_at": "2020-01-01"}, {"retires": date(2027, 1, 1)}),
        ({"context_length": "big", "capabilities": [], "pricing": 7, "shutdown_date": 1}, {}),
    ],
)
def test_a_provider_s_list_corrects_the_catalogue(row, changes):
    known = {"window": 1000, "vision": True, "retires": date(2027, 6, 1)}
    assert as_listed(Facts(**known), row, DAY) == Facts(**known | changes)


@pytest.mark.parametrize(
    ("name", "key", "provider"),
    [
        ("openai:gpt-7", "k", "openai"),
        ("openai:ft:gpt-6-luna:team::1", "k", "openai"),
        ("openai:deepseek-flash", "${OPENAI_API_KEY}", "deepseek"),
        ("openai:deepseek-v4-pro", "${DASHSCOPE_API_KEY}", "qwen"),
        ("openai:glm-5.4", "${ZAI_API_KEY}", "glm-intl"),
        ("openai:openai/gpt-6-luna", "sk-or-v1-0", "openrouter"),
        ("anthropic:claude-opus-5-5", "k", "anthropic"),
        ("openai:kimi-k3", "${MY_KIMI_API_KEY}", "kimi"),
        ("openai:qwen3-32b", "${GROQ_API_KEY}", None),
        ("openai:deepseek-v4-pro", "gsk_0", None),
        ("openai:glm-5.4", "k", None),
        ("openai:gpt-oss-20b", "k", None),
        ("openai:deepseek-ai/DeepSeek-V4", "k", None),
        ("openai:text-embedding-v4", "k", None),
        ("openai:claude-opus-5-5", "k", None),
        ("anthropic:kimi-k3", "k", None),
        ("openai:gpt-6-luna", "${AZURE_OPENAI_API_KEY}", None),
    ],
)
def test_an_entry_with_no_address_goes_only_where_it_surely_belongs(name, key, provider):
    found = preset_serving(*name.split(":", 1), [key])
    assert (found and found.id) == provider


@pytest.mark.parametrize(
    "path",
    [
        "",
        "/openai/v1/",
        "/openai/responses?api-version=1",
        "/openai/deployments/d/chat/completions",
    ],
)
def test_every_address_that_azure_shows_leads_to_its_responses(path):
    host = "https://team.openai.azure.com"
    assert endpoint(host + path, "responses") == f"{host}/openai/v1/responses"


async def test_no_successor_is_offered_that_the_host_does_not_list(bench, p):
    p.listed = [{"id": "another-model"}]
    bench.use({"main": {"openai:deepseek-chat": {"base_url": p.url, "api_keys": p.key}}})
    retirement = (await bench.registry.default_model()).retirement(DAY)
    assert retirement.is_past and not retirement.successor


async def test_ollama_s_window_outlasts_a_bad_gateway(bench, monkeypatch):
    monkeypatch.setattr(served_model, "_OLLAMA_LIST_LASTS", 0)
    monkeypatch.setattr(served_model, "_PAUSE_PER_SECOND_WASTED", 0)
    async with Ollama() as ollama:
        bench.use({"main": ollama.entry()})
        for is_down, window in ((True, 128_000), (False, 32_768), (True, 32_768)):
            ollama.is_behind_a_bad_gateway = is_down
            assert await bench.registry.window() == window


async def test_a_key_goes_to_the_address_that_is_set_beside_its_variable(bench, p):
    bench.environ.update(OPENAI_API_KEY=p.key, OPENAI_BASE_URL=p.url)
    bench.use({"main": {"openai:gpt-6-luna": {"api_keys": "${OPENAI_API_KEY}"}}})
    assert (await bench.ask()).message.text == "echo: hi"
    bench.use({"main": {"openai:gpt-6-luna": {"api_keys": ["sk-proj-0", "${OPENAI_API_KEY}"]}}})
    with pytest.raises(NoModel, match="has no base_url"):
        await bench.ask()


async def test_a_misspelt_address_does_not_fall_back_on_the_maker_s(bench):
    bench.use({"main": {"openai:deepseek-flash": {"api_keys": "k", "api_base": "http://a.test"}}})
    with pytest.raises(NoModel, match="has no base_url"):
        await bench.registry.window()
