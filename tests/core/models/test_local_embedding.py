"""A real local model, which is downloaded from the model hub on the first run."""

import sys
from pathlib import Path

import psutil
import pytest

from core.models.local_embedding import LocalEmbedding
from core.models.model import ModelError
from tests.fakes.tool_use import use

MODEL = "Xenova/all-MiniLM-L6-v2"
CACHE = Path(__file__).parents[3] / ".cache/embeddings"


@pytest.mark.thorough
async def test_a_local_model_finds_by_meaning_from_a_process_of_its_own(new_bot):
    CACHE.mkdir(parents=True, exist_ok=True)
    new_bot.home.state.mkdir(parents=True, exist_ok=True)
    new_bot.home.embedding_models.symlink_to(CACHE)
    bot = await new_bot.start()
    await use(bot, "Memo", action="add", memo_data={"cognition": ["Owns a puppy", "Taxes are due"]})
    assert "Nothing" in await use(bot, "Memo", action="search", query="my dog")
    await bot.chat.ask(f"/config local_embedding {MODEL}")
    await bot.parts.memory.catch_up()
    found = await use(bot, "Memo", action="search", query="my dog")
    assert "puppy" in found and "Taxes" not in found
    children = psutil.Process().children(recursive=True)
    (child,) = (each for each in children if "embedder.py" in " ".join(each.cmdline()))
    child.kill()
    child.wait(10)
    assert "puppy" in await use(bot, "Memo", action="search", query="my dog")


@pytest.mark.thorough
async def test_a_folder_that_holds_no_model_is_named_with_what_it_lacks(tmp_path):
    local = LocalEmbedding(tmp_path)
    with pytest.raises(ModelError, match=r"must hold tokenizer\.json"):
        await local.embed(str(tmp_path), ["tea"])
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("damaged")
    with pytest.raises(ModelError, match=r"local_embedding in settings\.json\) cannot be used"):
        await local.embed(str(tmp_path), ["tea"])
    await local.close()


async def test_without_the_extra_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModelError, match=r"\[vectors\]"):
        await LocalEmbedding(tmp_path).embed(MODEL, ["tea"])
