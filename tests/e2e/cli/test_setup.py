import asyncio
import contextlib
import itertools
import json
import re
import shutil
import sys
from types import SimpleNamespace

import pytest

from bot import bundled
from bot.cli.setup.connect_messenger import MessengerSetup
from bot.cli.setup.wizard import Wizard
from core.base.texts import Problem
from feishu_sensor import setup as flow
from feishu_sensor.app import host_of
from sensorkit.catalogue import Catalogue
from sensorkit.setup import SetupError
from tests.fakes.bot import PURRCAT, eventually
from tests.fakes.feishu.accounts import PATH as ACCOUNTS_PATH
from tests.fakes.feishu.accounts import ScannableFeishu
from tests.fakes.feishu.rest import APP_ID, APP_SECRET, SCOPES
from tests.fakes.matrix.synapse import synapse  # noqa: F401
from tests.fakes.telegram.server import TOKEN, Telegram
from tests.fakes.terminal import CTRL_C, terminal
from tests.fakes.web.sites import Proxy, Site, SocksProxy

FILES = ("settings.json", "model.json", "activate_sensor.json")
SDK = """
import json, sys
from lark_oapi import register_app
addons = {"callbacks": {"items": ["card.action.trigger"]}}
show = lambda code: print(code["url"], flush=True)
print(json.dumps(register_app(show, domain=sys.argv[1], lark_domain=sys.argv[2], addons=addons)))
"""

needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture
async def feishu(monkeypatch):
    async with ScannableFeishu() as feishu:
        feishu.url = feishu.env["FEISHU_DOMAIN"]
        monkeypatch.setattr(flow, "ACCOUNTS", {b: f"{feishu.url}/{b}" for b in flow.ACCOUNTS})
        yield feishu


@pytest.fixture
def bot(new_process, tmp_path):
    """It has a model, and no messenger's credentials or Docker engine come from this machine."""
    ambient = re.compile("FEISHU_|TELEGRAM_|MATRIX_")
    kept = {k: v for k, v in new_process.environment.items() if not ambient.match(k)}
    new_process.environment = kept | {"DOCKER_HOST": f"unix://{tmp_path}/no-docker.sock"}
    return new_process


def contents(bot):
    return {name: bot.read(name) for name in FILES}


async def scanned(feishu, **answer):
    """The outcome of the flow, at a server for each brand. Without `answer`, nobody scans."""
    links = asyncio.Queue()
    words = Catalogue(bundled.SENSORS / "feishu/texts", "en")
    task = asyncio.create_task(
        flow.register(
            SimpleNamespace(words=words, show_link=lambda link, _: links.put_nowait(link))
        )
    )
    link = await links.get()
    if answer:
        await feishu.accounts.scan(link, **answer)
    return await task


def polls(feishu):
    [only] = feishu.accounts.flows.values()
    return only.polls


@pytest.mark.thorough
async def test_the_real_sdk_registers_a_lark_app_at_the_stand_in(feishu):
    servers = f"{feishu.url}/feishu", f"{feishu.url}/lark"
    sdk = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", SDK, *servers), stdout=asyncio.subprocess.PIPE
    )
    link = (await sdk.stdout.readline()).decode().strip()
    await eventually(lambda: polls(feishu))
    await feishu.accounts.scan(link, brand="lark")
    assert json.loads((await sdk.communicate())[0]) == {
        "client_id": APP_ID,
        "client_secret": APP_SECRET,
        "user_info": {"open_id": "ou_owner", "tenant_brand": "lark"},
    }
    assert feishu.accounts.addons == {"callbacks": {"items": ["card.action.trigger"]}}
    assert [host for _, host in polls(feishu)][-2:] == ["feishu", "lark"]


async def test_a_lark_tenant_is_followed_to_its_server_and_asked_for_all_permissions(feishu):
    app = await scanned(feishu, brand="lark")
    env = {"FEISHU_APP_ID": APP_ID, "FEISHU_APP_SECRET": APP_SECRET, "FEISHU_CHAT_ID": "ou_owner"}
    assert app == {"env": env | {"FEISHU_DOMAIN": "lark"}, "owner": "ou_owner"}
    assert polls(feishu)[-1][1] == "lark"
    needs = json.loads((bundled.SENSORS / "feishu/permissions.json").read_text())
    assert feishu.scopes == SCOPES and not feishu.accounts.offered_other_apps
    assert feishu.accounts.addons == {
        "preset": False,
        "scopes": {"tenant": needs["scopes"] + needs["optional_scopes"]},
        "events": {"items": {"tenant": needs["events"]}},
        "callbacks": {"items": needs["callbacks"]},
    }


async def test_polling_outlasts_a_bad_gateway_and_slows_down_when_told(feishu, monkeypatch):
    monkeypatch.setattr(flow, "SLOW_DOWN_SECONDS", 0.5)
    feishu.accounts.troubles = [502, "slow_down"]
    assert (await scanned(feishu, agree=True))["env"]["FEISHU_DOMAIN"] == "feishu"
    first, second = (b - a for (a, _), (b, _) in itertools.pairwise(polls(feishu)))
    assert first >= 1 and second >= 1.5


@pytest.mark.parametrize(
    ("troubles", "answer", "words"),
    [
        ([], {"agree": False}, "declined"),
        (["expired_token"], {}, "expired"),
        (["authorization_pending"] * 9, {}, "expired"),
        (["tenant_forbids"], {}, "would not make the app (tenant_forbids)"),
    ],
)
async def test_a_scan_that_fails_says_why(feishu, troubles, answer, words):
    feishu.accounts.troubles = list(troubles)
    feishu.accounts.expires_in = 1 if len(troubles) > 1 else 600
    with pytest.raises(SetupError, match=re.escape(words)):
        await scanned(feishu, **answer)


@pytest.mark.parametrize(
    ("domain", "accounts"),
    [
        ("", "https://accounts.feishu.cn"),
        ("Lark", "https://accounts.larksuite.com"),
        ("https://open.larksuite.com/open-apis", "https://accounts.larksuite.com"),
        ("open.feishu.cn", "https://accounts.feishu.cn"),
        ("https://open.example.org/app/", "https://open.example.org"),
    ],
)
def test_the_domain_names_the_accounts_server(domain, accounts):
    brand = "lark" if "lark" in domain.lower() else "feishu"
    assert flow.accounts_servers(host_of(domain))[brand] == accounts


@pytest.mark.parametrize("lines", [24, 38])
async def test_the_last_screenful_has_the_code_or_what_to_do_and_the_build_is_under_way(
    new_bot, feishu, monkeypatch, capsys, lines
):
    async def build(*arguments, **options):
        building.set()

    building = asyncio.Event()
    monkeypatch.setattr("bot.sensor_host.environment.interpreter", build)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(Wizard, "waiting", lambda self, text: contextlib.nullcontext())
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", str(lines))
    wizard = await Wizard.open(new_bot.home)
    messenger_setup = MessengerSetup(wizard, wizard.messengers[0], {"FEISHU_DOMAIN": feishu.url})
    feishu.accounts.troubles = ["expired_token"]
    with pytest.raises(Problem, match="expired"):
        async with messenger_setup.building():
            await messenger_setup.register()
    out = capsys.readouterr().out.splitlines()
    code = [number for number, line in enumerate(out) if {"█", "▀"} & set(line)]
    assert building.is_set() and len(code) == 36 and "Scan the code below" in out[0]
    below = " ".join(out[code[-1] + 1 :])
    assert ("needs 38 lines" in below and feishu.url in below) if lines == 24 else not below


@pytest.mark.parametrize("kind", [Proxy, SocksProxy])
async def test_the_scan_goes_through_the_proxy(monkeypatch, kind):
    async with Site() as site, kind(site) as proxy:
        site.serve(ACCOUNTS_PATH, '{"error": "closed"}')
        monkeypatch.setattr("sensorkit.http_client.proxy_for", lambda url: proxy.url)
        setup = SimpleNamespace(words=Catalogue(bundled.SENSORS / "feishu/texts", "en"))
        with pytest.raises(SetupError, match="closed"):
            await flow.scan(setup, {"feishu": "http://site.invalid:81"}, {})
    assert "site.invalid:81" in proxy.heads[0]


async def scan_in_set_up(bot, feishu, *flags):
    """The status and all the output of a set-up whose code ou_owner scans."""
    setup = await asyncio.create_subprocess_exec(
        *(PURRCAT, "setup", "--home", bot.home.root, *flags),
        env=bot.environment | {"FEISHU_DOMAIN": feishu.url},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    asked = await setup.stdout.readuntil(b"open the link:\n")
    await feishu.accounts.scan((await setup.stdout.readline()).decode().strip())
    rest = (await setup.communicate())[0]
    return setup.returncode, (asked + rest).decode()


async def test_a_second_scan_adds_scopes_to_the_same_app_and_no_owner(bot, feishu):
    status, _, errors = await bot.command("setup", "--add-scopes")
    assert status == 1 and "FEISHU_APP_ID" in errors
    bot.activate("feishu", enabled=True, env=feishu.env)
    feishu.scopes, before = {"im:message", "wiki:node:read"}, contents(bot)
    status, out = await scan_in_set_up(bot, feishu, "--add-scopes")
    assert status == 0 and "Nobody becomes an owner" in out and contents(bot) == before
    assert feishu.scopes == SCOPES | {"im:message", "wiki:node:read"}

    feishu.secret, feishu.accounts.app_id = "issued-anew-0123456789", "cli_another"
    status, out = await scan_in_set_up(bot, feishu, "--add-scopes")
    assert status == 1 and f"another app than {APP_ID}" in out and contents(bot) == before
    feishu.accounts.app_id = APP_ID
    status, out = await scan_in_set_up(bot, feishu, "--add-scopes")
    assert status == 0 and feishu.secret not in out
    assert bot.read("activate_sensor.json")["feishu"]["env"]["FEISHU_APP_SECRET"] == feishu.secret


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ({"is_other_brand": True}, "Give lark for an app that was made at open.larksuite.com"),
        ({"allows_address": False}, "IP allowlist (99991401 ip 203.0.113.9"),
    ],
)
async def test_a_wrong_domain_and_an_ip_allowlist_are_named(bot, feishu, fault, advice):
    vars(feishu).update(fault)
    bot.environment |= feishu.env
    status, _, errors = await bot.command("setup", "--yes")
    assert status == 1 and advice in errors


async def test_with_no_terminal_a_scan_connects_the_running_service(bot, feishu, provider):
    await bot.start()
    status, out = await scan_in_set_up(bot, feishu, "--messenger", "feishu")
    assert status == 0 and "takes up the changes" in out and "/pair" not in out
    assert bot.read("settings.json")["owners"] == ["chat:owner", "feishu:ou_owner"]
    assert "my owner. Write to me here" in feishu.sent[0].text
    await feishu.connected()
    await feishu.say("hello")
    await feishu.until(lambda: any("echo:" in each.text for each in feishu.sent))


async def test_flags_and_the_environment_set_up_an_empty_home_and_then_keep_it(bot, provider):
    for name in FILES:
        (bot.home.root / name).unlink()
    plain = dict(bot.environment)
    async with Telegram() as telegram:
        bot.environment |= telegram.env | {"PURRCAT_API_KEY": f' "{provider.key}"\n'}
        status, out, errors = await bot.command(
            *("setup", "--base-url", provider.url, "--model", "stand-in", "--owner", "1001"),
            *("--language", "zh_CN", "--timezone", "asia/tokyo", "--sandbox", "Host"),
        )
        assert (status, errors) == (0, "")
        assert "@purr_cat_bot" in out and "设置完成" in out and "/pair" not in out
        assert TOKEN not in out and provider.key not in out
        saved = contents(bot)
        assert saved["model.json"] == provider.model_json()
        assert saved["activate_sensor.json"]["telegram"] == {"enabled": True, "env": telegram.env}
        wanted = {"timezone": "Asia/Tokyo", "sandbox": "host", "owners": ["telegram:1001"]}
        assert wanted.items() <= saved["settings.json"].items()
        assert {(bot.home.root / name).stat().st_mode & 0o777 for name in FILES} == {0o600}

        bot.environment = plain
        status, out, _ = await bot.command("setup", "--provider=openai", "--base-url", provider.url)
        assert status == 0 and "@purr_cat_bot" in out and contents(bot) == saved


async def test_an_app_made_by_hand_greets_its_owner_and_the_service_starts(bot, feishu):
    bot.environment |= feishu.env
    with terminal(bot, "setup", "--owner", "Feishu:ou_ann", "--start") as screen:
        await screen.see("PurrCat Bot is running")
        screen.press(CTRL_C)
        assert await screen.status() == 0
    assert feishu.sent[0].chat == "ou_ann" and "you are my owner" in feishu.sent[0].text
    assert bot.read("activate_sensor.json")["feishu"] == {"enabled": True, "env": feishu.env}


async def test_what_a_server_refuses_is_named_and_not_saved(bot, feishu, provider):
    before = contents(bot)
    async with Telegram() as telegram:
        wrong = {"FEISHU_APP_SECRET": "wrong-secret", "TELEGRAM_BOT_TOKEN": "1:wrong-token"}
        bot.environment |= feishu.env | telegram.env | wrong | {"PURRCAT_API_KEY": "sk-wrong-key"}
        bot.environment |= {"MATRIX_HOMESERVER": provider.url, "MATRIX_TOKEN": "wrong-token"}
        status, out, errors = await bot.command("setup", "--sandbox", "docker")
    assert status == 1 and contents(bot) == before and "wrong-" not in out + errors
    for words in (
        *("did not accept the key", "Docker cannot be reached", "Feishu did not accept"),
        *("Telegram did not accept", "not the messenger's (HTTP 404)"),
    ):
        assert words in errors


async def test_a_mistyped_flag_or_a_broken_file_stops_it_before_any_change(bot):
    before = contents(bot)
    status, _, errors = await bot.command("setup", "--language=zh", "--messenger=telegarm")
    assert status == 1 and "--messenger" in errors and 'mean "telegram"' in errors
    assert contents(bot) == before
    bot.write("activate_sensor.json", '{"feishu": {},}')
    status, _, errors = await bot.command("setup", "--language=zh")
    assert status == 1 and "activate_sensor.json, line 1" in errors
    assert bot.read("settings.json") == before["settings.json"]


async def test_a_saved_key_serves_another_model_but_never_another_address(bot, provider):
    bot.write("model.json", provider.model_json(rpm=500))
    assert (await bot.command("setup", "--model", "larger", "--no-check"))[0] == 0
    elsewhere = "--base-url", f"{provider.url}/elsewhere", "--model", "third", "--no-check"
    assert (await bot.command("setup", *elsewhere))[0] == 0
    main = bot.read("model.json")["main"]
    assert [(name, entry["api_keys"]) for name, entry in main.items()] == [
        ("openai:third", []),
        ("openai:larger", [provider.key]),
        ("openai:stand-in", [provider.key]),
    ]
    assert main["openai:stand-in"]["rpm"] == 500 and provider.requests == []


@needs_sandbox
async def test_matrix_is_asked_for_checked_by_logging_in_and_paired(bot, synapse):  # noqa: F811
    account, before = await synapse.register("bot"), contents(bot)
    with terminal(bot, "setup") as screen:
        for question in ("Language", "Time zone", "Model [1]", "commands run"):
            await screen.answer(question)
        await screen.answer("Messenger", "matrix")
        await screen.answer("Homeserver", account.url)
        await screen.answer("account", account.user_id)
        await screen.answer("password", "not-the-password")
        await screen.answer("recovery key")
        await screen.see("M_FORBIDDEN")
        for question in ("What now", "Homeserver", "account"):
            await screen.answer(question)
        await screen.answer("password", account.password)
        await screen.answer("recovery key", "EsTc ab12")
        await screen.answer("Your own Matrix id", "ann")
        await screen.answer("an id looks like")
        await screen.see("/pair ")
        await screen.answer("Start [1]", "2")
        assert await screen.status() == 0
    assert account.password not in screen.output and "ab12" not in screen.output
    env = account.env | {"MATRIX_RECOVERY_KEY": "EsTc ab12"}
    before["activate_sensor.json"]["matrix"] = {"enabled": True, "env": env}
    assert contents(bot) == before
    devices = await synapse.administer("GET", f"/v2/users/{account.user_id}/devices")
    assert devices["devices"] == []


@needs_sandbox
async def test_ctrl_c_at_the_qr_code_keeps_the_app_that_was_there(bot, feishu):
    bot.activate("feishu_bot", enabled=True, env=feishu.env)
    before = contents(bot)
    with terminal(bot, "setup") as screen:
        for question in ("Language", "Time zone", "Model [1]", "commands run"):
            await screen.answer(question)
        await screen.see("Feishu knows the bot as PurrCat")
        await screen.answer("Messenger [5]", "1")
        await screen.see("Waiting for you")
        await screen.see("0:00:01")  # The spinner is running.
        screen.press(CTRL_C)
        assert await screen.status() == 130
    assert "Traceback" not in screen.output and contents(bot) == before
