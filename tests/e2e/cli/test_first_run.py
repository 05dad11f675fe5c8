import re

import pytest

from tests.fakes.feishu.accounts import ScannableFeishu
from tests.fakes.terminal import CTRL_C, CTRL_D, terminal


@pytest.fixture
def fresh(new_process):
    """Nothing is set but a free port."""
    for name in ("model.json", "activate_sensor.json"):
        (new_process.home.root / name).unlink()
    new_process.write("settings.json", {"admin": {"port": 0}})
    return new_process


async def test_a_wrong_key_is_retried_and_then_the_chat_answers(fresh, provider):
    with terminal(fresh) as screen:
        await screen.answer("Language")
        await screen.answer("Time zone", "Mars/Base")
        await screen.answer("unknown time zone", "asia/shanghai")
        await screen.answer("Model provider", "another address, compatible with a")
        await screen.answer("Address", "localhost")
        await screen.answer("must be an address", provider.url)
        await screen.answer("API key", "sk-wrong-0123456789")
        await screen.answer("Model name", "stand-in")
        await screen.see("did not accept the key")
        assert fresh.read("model.json").get("main", {}) == {}
        await screen.answer("What now")
        await screen.answer("Address")
        await screen.answer("API key", provider.key)
        await screen.answer("Model name")
        await screen.answer("Messenger", "skip")
        await screen.see("run `purrcat setup`")
        await screen.see("/pair ")
        await screen.answer("Ctrl-D leaves.", "hello")
        await screen.see("echo:")
        screen.press(CTRL_D)
        assert await screen.status() == 0
    assert provider.key not in screen.output and "sk-wrong" not in screen.output
    assert fresh.read("model.json")["main"] == provider.model_json("anthropic")["main"]
    assert fresh.read("settings.json")["timezone"] == "Asia/Shanghai"


async def test_ctrl_c_keeps_the_answers_and_a_key_in_the_environment_stays_there(fresh, provider):
    (fresh.home.root / "settings.json").unlink()
    with terminal(fresh) as screen:
        await screen.answer("Language", "２")
        await screen.answer("时区", "Asia/Tokyo")
        await screen.see("模型服务商")
        screen.press(CTRL_C)
        assert await screen.status() == 130
    assert "Traceback" not in screen.output
    settings = fresh.read("settings.json")
    assert (settings["language"], settings["timezone"]) == ("zh", "Asia/Tokyo")

    fresh.write("settings.json", {"admin": {"port": 0}})
    fresh.environment |= {"DEEPSEEK_API_KEY": provider.key, "DEEPSEEK_BASE_URL": provider.url}
    with terminal(fresh) as screen:
        for question in ("Language", "Time zone", "provider", provider.url, "${DEEPSEEK_API_KEY}"):
            await screen.answer(question)
        await screen.answer("deepseek-flash")
        await screen.see("It answers.")
        await screen.see("is saved")
    entry = fresh.read("model.json")["main"]["openai:deepseek-flash"]
    assert entry == {"api_keys": ["${DEEPSEEK_API_KEY}"], "base_url": provider.url}


async def test_the_model_may_be_skipped_and_a_known_time_zone_is_not_asked_again(fresh):
    fresh.configure(timezone="UTC", owners=["feishu:ou_1"])
    with terminal(fresh) as screen:
        await screen.answer("Model provider", "skip")
        await screen.answer("Ctrl-D leaves.", "hello")
        await screen.see("No model is set up yet")
        screen.press(CTRL_D)
        assert await screen.status() == 0
    assert "Time zone" not in screen.output and "/pair" not in screen.output


@pytest.mark.thorough
async def test_a_new_home_goes_from_one_scan_to_an_answer_in_feishu(fresh, provider):
    async with ScannableFeishu() as feishu:
        fresh.environment |= {"DEEPSEEK_API_KEY": provider.key, "DEEPSEEK_BASE_URL": provider.url}
        fresh.environment["FEISHU_DOMAIN"] = feishu.env["FEISHU_DOMAIN"]
        with terminal(fresh) as screen:
            for question in ("Language", "Time zone", "provider", "Address", "key", "Model name"):
                await screen.answer(question)
            await screen.answer("Messenger")
            await screen.see("Waiting for you")
            await feishu.accounts.scan(re.search(r"http\S+/page/launcher\S+", screen.output)[0])
            await screen.see("Ctrl-D leaves.")
            await feishu.connected()
            provider.script("It is sunny.")
            await feishu.say("How is the weather?")
            await feishu.until(lambda: any("It is sunny." in each.text for each in feishu.sent))
            screen.press(CTRL_D)
            assert await screen.status() == 0
    greeting = feishu.sent[0]
    assert greeting.chat == "ou_owner" and "you are my owner" in greeting.text
    assert "█" in screen.output and "/pair" not in screen.output
    assert feishu.env["FEISHU_APP_SECRET"] not in screen.output


async def test_without_a_terminal_it_never_asks_and_prints_a_pairing_code(new_process):
    new_process.configure(owners=[])
    (new_process.home.root / "model.json").unlink()
    new_process.activate("chat", enabled=False)
    status, out, _ = await new_process.command(stdin=b"/help stop\n")
    assert status == 0 and "Model provider" not in out and "End the running turn" in out
    codes = [
        re.search(r"/pair \S+", text)[0] for text in (out, (await new_process.command("pair"))[1])
    ]
    assert codes[0] != codes[1]
    assert len(new_process.rows("SELECT * FROM pairing_codes")) == 2
