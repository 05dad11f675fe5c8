import json
import re

import pytest

from core.base.texts import Problem
from core.models.config import Entry, endpoint, from_environment
from core.models.model import ModelError, NoModel
from core.models.trial import Trial
from core.tools.specs import SPECS
from tests.fakes.models.provider import Fail, embed


@pytest.mark.parametrize(
    ("base", "root"),
    [
        ("https://a.test", "https://a.test/v1"),
        (" https://a.test/v1/ ", "https://a.test/v1"),
        ("https://a.test/v1/chat/completions", "https://a.test/v1"),
        ("https://a.test/chat/completions", "https://a.test"),
        ("https://a.test/anthropic", "https://a.test/anthropic/v1"),
        ("https://a.test/api/paas/v4", "https://a.test/api/paas/v4"),
        ("https://a.test/v1beta/openai/", "https://a.test/v1beta/openai"),
    ],
)
def test_a_base_url_is_taken_as_people_write_it(base, root):
    assert endpoint(base, "x") == f"{root}/x"


async def test_with_no_model_the_message_says_how_to_add_one(bench):
    bench.use({})
    with pytest.raises(NoModel) as caught:
        await bench.registry.window()
    for language in ("en", "zh"):
        assert str(bench.file.path) in caught.value.text.render(language)
    bench.use(re.search(r"`(\{.*\})`", str(caught.value))[1])  # Its example works.
    assert await bench.registry.names() == ["openai:deepseek-flash"]


@pytest.mark.parametrize(
    ("main", "words"),
    [
        ({"deepseek-flash": {}}, r"line 3: .*openai:deepseek-flash"),
        ({"openai:m": {"base_url": "a.test/v1"}}, "line 4: base_url must be an address"),
        ({"openai:m": {"rpm": "many"}}, "line 4: .*whole number"),
        ({"openai:m": {"api_keys": ["${MISSING}"]}}, "MISSING, which is not set"),
        ({"openai:m": {"api_keys": ["sk-密钥"]}}, "Copy it again"),
    ],
)
async def test_a_faulty_file_is_explained(bench, main, words):
    bench.use({"main": main})
    with pytest.raises(NoModel, match=words):
        await bench.registry.window()


async def test_a_broken_edit_keeps_the_model_and_unknown_keys_only_warn(bench, p):
    bench.use(p.model_json("OpenAI", api_keys=p.key, description="mine"))
    await bench.registry.refresh()
    assert "description" in str(bench.reports[0])
    bench.use("{")
    assert (await bench.ask(role="vision")).message.model == "openai:stand-in"


async def test_the_keys_of_every_role_are_masked_from_the_start(bench):
    bench.environ["PAINT"] = "sk-from-a-variable"
    bench.use({"image": {"openai:m": {"api_keys": ["${UNSET}", "${PAINT}", "sk-in-the-file"]}}})
    await bench.registry.refresh()
    assert bench.secrets.mask("sk-from-a-variable sk-in-the-file") == "[secret] [secret]"


async def test_variables_are_enough(bench, p):
    bench.environ.update(OPENAI_API_KEY=p.key, OPENAI_BASE_URL=p.url, PURRCAT_MODEL="qwen3:8b")
    assert (await bench.ask()).message.model == "openai:qwen3:8b"
    assert p.requests[0].body["model"] == "qwen3:8b"


def test_the_model_s_name_picks_among_several_variables():
    keys = {"OPENAI_API_KEY": "o", "DEEPSEEK_API_KEY": "d", "ANTHROPIC_API_KEY": "a"}
    keys |= {"ZAI_API_KEY": "z"}
    for model, whose in (
        ("", "OPENAI"),
        ("deepseek-v4-pro", "DEEPSEEK"),
        ("claude-x", "ANTHROPIC"),
        ("anthropic:x", "ANTHROPIC"),
        ("glm-5.3", "ZAI"),
    ):
        (entry,) = from_environment({**keys, "PURRCAT_MODEL": model}).values()
        assert entry.api_keys == [f"${{{whose}_API_KEY}}"]


async def test_extra_body_adds_and_removes_parameters(bench, p):
    bench.use(p.model_json(max_output=50, extra_body={"temperature": 0, "stream_options": None}))
    await bench.ask()
    del p.requests[0].body["messages"]
    wanted = {"model": "stand-in", "stream": True, "max_tokens": 50, "temperature": 0}
    assert p.requests[0].body == wanted


async def test_choosing_a_model_reorders_the_file_and_keeps_the_rest(bench, p):
    config = p.model_json()
    config["main"]["Anthropic:Spare"] = {"api_keys": p.key, "base_url": p.url, "note": "mine"}
    bench.use(config)
    with pytest.raises(Problem, match='Did you mean "Spare"'):
        await bench.registry.choose("spar")
    assert await bench.registry.choose("SPARE") == "anthropic:Spare"
    assert json.loads(bench.file.path.read_text()) == config
    assert await bench.registry.names() == ["anthropic:Spare", "openai:stand-in"]
    assert (await bench.ask()).message.model == "anthropic:Spare"


async def test_an_entry_is_checked_before_it_is_saved(bench, p):
    async with Trial(bench.secrets) as trial:
        await trial.ask("anthropic:m", Entry(api_keys=[p.key], base_url=p.url), SPECS)
        with pytest.raises(ModelError, match="did not accept the key"):
            await trial.ask("openai:m", Entry(api_keys=["wrong"], base_url=p.url), SPECS)
    assert len(p.requests) == 2


async def test_texts_are_embedded_in_order_with_retries(bench, p):
    assert await bench.registry.embed(["a"]) is None
    bench.use({"embedding": p.model_json()["main"]})
    p.script(Fail(500), Fail(200, {"data": []}))
    texts = [f"text {number}" for number in range(25)]
    assert await bench.registry.embed(texts) == ("openai:stand-in", [embed(each) for each in texts])


async def test_requests_go_through_the_proxy(bench, p):
    bench.environ["HTTP_PROXY"] = p.url.removesuffix("/v1")
    bench.use(p.model_json(base_url="http://model.invalid/v1"))
    assert (await bench.ask()).message.text == "echo: hi"
