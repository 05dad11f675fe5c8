import json

import pytest

from tests.fakes.models.images import ImageService, picture


@pytest.fixture
def service(home, site):
    entry = {"api_keys": ["sk-expired-1", "sk-from-the-file"], "base_url": site.url}
    (home.root / "model.json").write_text(json.dumps({"image": {"openai:painter": entry}}))
    return ImageService(site, "sk-from-the-file")


async def test_pictures_are_kept_and_sent_to_the_chat(bench, service):
    config = {"prompt": "一只猫", "n": "2", "output_format": "JPEG", "size": ""}
    result = await bench.run("image_generator", config)
    paths = ["/agent_vm/runs/r1/image.jpeg", "/agent_vm/runs/r1/image-2.jpeg"]
    assert (result.outputs, result.files, result.tokens) == ({"image_paths": paths}, paths, 272)
    assert (bench.workspace / "runs/r1/image-2.jpeg").read_bytes() == picture(20, "jpeg")
    sent = {"model": "painter", "prompt": "一只猫", "n": 2, "output_format": "jpeg"}
    assert service.calls == [(sent, [])]


@pytest.mark.parametrize("source", ["a.png", ["a.png", "/agent_vm/a.png"]])
async def test_source_picture_makes_it_an_edit(bench, service, source):
    (bench.workspace / "a.png").write_bytes(picture(9))
    await bench.gives("image_generator", {"prompt": "加帽子", "source_image": source})
    fields, sources = service.calls[0]
    assert fields["prompt"] == "加帽子"
    assert sources == [picture(9)] * (len(source) if isinstance(source, list) else 1)


async def test_nodes_own_key_is_used_unexpanded_and_never_shown(bench, service):
    bench.environ["KEY"] = service.key
    error = await bench.fails("image_generator", {"prompt": "a", "api_key": "${KEY}"})
    assert "401" in error and "${KEY}" not in error
    service.key = "sk-of-the-node"
    assert await bench.gives("image_generator", {"prompt": "a", "api_key": service.key})


async def test_answer_with_an_address_is_downloaded(bench, service, site):
    bench.set(fetch_allow=[site.host])
    answer = json.dumps({"data": [{"url": site.serve("/p", picture(7), "image/png")}]})
    site.serve("/v1/images/generations", answer, "application/json")
    await bench.gives("image_generator", {"prompt": "a"})
    assert (bench.workspace / "runs/r1/image.png").read_bytes() == picture(7)
    assert "Authorization" not in site.requests[-1].headers


async def test_each_failure_names_its_cause(bench, service, site):
    (bench.workspace / "a.png").write_text("words")
    for config, words in [
        ({"size": "3x3"}, "Invalid size"),
        ({"n": 11}, "from 1 to 10"),
        ({"prompt": " "}, "prompt is blank"),
        ({"source_image": "a.png"}, "not a PNG"),
        ({"source_image": "../model.json"}, "out of the workspace"),
    ]:
        assert words in await bench.fails("image_generator", {"prompt": "a"} | config)
    site.serve("/v1/images/generations", '{"data": [{"b64_json": "x"}]}', "application/json")
    assert "without a picture" in await bench.fails("image_generator", {"prompt": "a"})


async def test_nothing_is_drawn_again_after_a_crash(bench, service, site):
    assert "may or may not" in await bench.fails("image_generator", {"prompt": "a"}, in_doubt=True)
    assert not site.requests


async def test_bad_count_is_a_fault_before_the_run(bench):
    assert "from 1 to 10" in await bench.faults("image_generator", n="many")


async def test_without_a_model_the_error_says_how_to_get_one(bench):
    assert '"image": {"openai:' in await bench.fails("image_generator", {"prompt": "a"})
