"""Logging in to a server from the chat, against the SDK's own authorization server."""

import asyncio
import json
import re
import tarfile

import pytest
from mcp.shared.auth import OAuthClientInformationFull
from yarl import URL

from bot.cli.client.slash import may_hold_a_secret
from core.config.secrets import Secrets
from tests.fakes.market import install
from tests.fakes.mcp_servers.oauth import ProtectedServer
from tests.fakes.mcp_servers.remote import ForgetfulServer
from tests.fakes.mcp_servers.unruly import entry
from tests.fakes.tool_use import call_mcp
from tests.fakes.web.sites import Site

MINE = "You hold [secret]"
NEEDS_LOGIN = "it needs a login. The owner can send `/mcp login notes`."


@pytest.fixture
async def notes(request, new_bot):
    async with ProtectedServer(getattr(request, "param", "/mcp")) as server:
        serve(new_bot, notes={"url": server.url})
        yield server
        await new_bot.close()


both_transports = pytest.mark.parametrize("notes", ["/mcp", "/sse"], indirect=True)


def serve(bot, **servers):
    bot.write("mcp_config.json", {"mcpServers": servers})


async def link_for(bot, name="notes"):
    answer = await bot.chat.ask(f"/mcp login {name}")
    found = re.search(r"\]\((http\S+?)\)", answer)
    assert found, answer
    return found[1]


async def log_in(bot, server, name="notes"):
    address = await server.visit(await link_for(bot, name))
    answer = await bot.chat.ask(f"/mcp login {name} {address}")
    assert answer.endswith("ready, 1 tool"), answer
    return address


def login_files(bot):
    return list(bot.home.state.glob("mcp-logins/*/*"))


def leaks(bot, server, *more):
    """The codes and tokens that are anywhere but in their own file."""
    files = (path for path in bot.home.root.rglob("*") if path.is_file())
    places = [path.read_bytes() for path in files if path not in login_files(bot)]
    places += [request.raw for request in bot.provider.requests]
    places += [json.dumps(bot.chat.lines).encode(), *more]
    assert server.accounts.issued
    return [each for each in server.accounts.issued if any(each.encode() in p for p in places)]


async def test_a_login_lasts_through_kills_and_renewals_and_stays_secret(new_process, tmp_path):
    bot = new_process
    async with ProtectedServer() as notes:
        serve(bot, notes={"url": notes.url})
        await bot.start()
        assert NEEDS_LOGIN in await call_mcp(bot, "notes", "whoami")
        listing = await bot.chat.answer("/mcp")
        assert f"not authorised: {NEEDS_LOGIN}" in listing.text
        assert listing.commands == ["/mcp login notes"]
        address = await notes.visit(await link_for(bot))
        await bot.kill()
        await bot.start()
        assert "ready, 1 tool" in await bot.chat.ask(f"/mcp login notes {address}")
        assert await call_mcp(bot, "notes", "whoami") == MINE

        await bot.kill()
        notes.accounts.access.clear()
        await bot.start()
        assert await call_mcp(bot, "notes", "whoami") == MINE
        assert notes.accounts.renewals == 1

        notes.accounts.access.clear()  # The doctor renews, and the service takes up its tokens.
        _, report, _ = await bot.command("doctor")
        assert "notes is connected" in report
        assert await call_mcp(bot, "notes", "whoami") == MINE
        assert (notes.accounts.renewals, notes.calls) == (2, 3)

        assert (await bot.command("backup", tmp_path / "backup.tar.gz"))[0] == 0
        with tarfile.open(tmp_path / "backup.tar.gz") as archive:
            backed_up = [archive.extractfile(each).read() for each in archive if each.isfile()]
        assert leaks(bot, notes, bot.output.encode(), report.encode(), *backed_up) == []
        assert [path.stat().st_mode & 0o077 for path in login_files(bot)] == [0]
        decisions = bot.rows("SELECT who, action, subject, detail FROM audit")
        logins = [each for each in decisions if each[1] != "confirmed"]
        assert logins == [("chat:owner", "logged in", "mcp notes", "")]
        await bot.stop()


@both_transports
async def test_an_expired_token_is_renewed_once_and_no_call_runs_twice(notes, bot):
    await log_in(bot, notes)
    notes.accounts.access.clear()
    server = bot.parts.mcp.remote()[0]
    await asyncio.gather(*(server.relist() for _ in range(3)))
    notes.accounts.access.clear()
    assert await call_mcp(bot, "notes", "whoami") == MINE
    assert (notes.accounts.renewals, notes.calls) == (2, 1)


@both_transports
async def test_a_revoked_login_asks_for_a_new_one(notes, bot):
    await log_in(bot, notes)
    await notes.accounts.revoke_token(None)
    assert NEEDS_LOGIN in await call_mcp(bot, "notes", "whoami")
    assert NEEDS_LOGIN in await bot.chat.ask("/mcp")
    await log_in(bot, notes)
    assert await call_mcp(bot, "notes", "whoami") == MINE


async def test_an_outage_of_the_issuer_does_not_cost_the_login(notes, bot, monkeypatch):
    await log_in(bot, notes)
    notes.accounts.access.clear()
    notes.is_issuer_down = True
    assert "its login service cannot be used now" in await call_mcp(bot, "notes", "whoami")
    assert "/mcp login" not in await bot.chat.ask("/mcp")
    notes.is_issuer_down = False
    monkeypatch.setattr("mcp.client.oauth._backoff.raise_if_too_early", lambda failure: None)
    assert await call_mcp(bot, "notes", "whoami") == MINE


async def test_a_server_that_wants_more_scopes_gets_them_by_a_new_login(notes, bot):
    await log_in(bot, notes)
    notes.scopes.append("write")
    assert "needs more permissions" in await call_mcp(bot, "notes", "whoami")
    await log_in(bot, notes)
    assert await call_mcp(bot, "notes", "whoami") == MINE


@pytest.mark.parametrize(
    "typed",
    [
        "{address}",
        "好了：{bare}，谢谢",
        "/mcp login notes\n{address}",
        "／MCP 登录 [{cut}…]({address})",
        "/mcp login <{escaped}>",
    ],
)
async def test_the_address_is_taken_as_people_and_messengers_paste_it(notes, bot, typed):
    address = await notes.visit(await link_for(bot))
    forms = {"bare": address.removeprefix("http://"), "escaped": address.replace("&", "&amp;")}
    text = typed.format(address=address, cut=address[:85], **forms)
    assert may_hold_a_secret(text)
    answers = await bot.chat.answers_to(await bot.chat.say(text))
    assert [answer.text.partition(".")[0] for answer in answers] == ["Logged in"]
    assert bot.provider.requests == []
    assert leaks(bot, notes) == []


async def test_only_an_owner_alone_logs_in_and_the_address_goes_no_further(notes, bot):
    address = await notes.visit(await link_for(bot))
    for text in ("/mcp login notes", f"/mcp login notes {address}", address, "/mcp logout notes"):
        assert "owner" in await bot.chat.ask(text, "member")
        assert "group" in await bot.chat.ask(text, "owner", "team", mentioned=False)
    assert len(notes.accounts.codes) == 1
    meta = bot.chat.origin() | {"purrcat.quotes": [{"text": address}]}
    prompt = {"sessionId": "any", "prompt": [{"type": "text", "text": "And this?"}], "_meta": meta}
    await bot.chat.answers_to(await bot.chat.request("session/prompt", prompt))
    assert b"/purrcat-login/[secret]" in bot.provider.requests[-1].raw
    assert leaks(bot, notes) == []


async def test_each_wrong_answer_says_what_to_do_and_repeats_nothing(notes, bot):
    link = await link_for(bot)
    address = await notes.visit(link)
    code = URL(address).query["code"]
    for words, advice in {
        f"notes {code}": "Send the whole address",
        f"notes {link}": "Send the whole address",
        code: "with one of these: notes",
        f"notes {address[:-5]}": "cut short",
    }.items():
        assert advice in await bot.chat.ask(f"/mcp login {words}")
    for _ in range(2):  # Sent twice, it is traded once.
        assert "Logged in" in await bot.chat.ask(address)
    assert len(notes.accounts.access) == 1

    stale = await notes.visit(await link_for(bot))
    notes.accounts.codes.clear()
    assert "invalid_grant" in await bot.chat.ask(stale)
    notes.accounts.agrees = False
    assert "access was declined" in await bot.chat.ask(await notes.visit(await link_for(bot)))
    assert await call_mcp(bot, "notes", "whoami") == MINE
    assert leaks(bot, notes) == []


async def test_a_login_belongs_to_one_entry_at_one_address(notes, bot):
    serve(bot, **{"a": entry(), "My Notes": {"url": notes.url}, "work": {"url": notes.url}})
    assert "one of these: My_Notes, work" in await bot.chat.ask("/mcp login a")
    await log_in(bot, notes, "WORK")
    assert "`/mcp login My_Notes`" in await call_mcp(bot, "My Notes", "whoami")
    await log_in(bot, notes, "My_Notes")
    async with Site() as site:
        ForgetfulServer(site)
        serve(bot, work={"url": f"{site.url}/mcp"})
        assert await call_mcp(bot, "work", "pid") == "x"
        assert not any("Authorization" in request.headers for request in site.requests)


@both_transports
async def test_logging_out_revokes_the_tokens(notes, bot):
    assert "There is no login" in await bot.chat.ask("/mcp logout notes")
    await log_in(bot, notes)
    assert "its tokens are revoked" in await bot.chat.ask("/mcp logout notes")
    assert notes.accounts.refresh == {}
    assert NEEDS_LOGIN in await bot.chat.ask("/mcp")
    stored = b"".join(path.read_bytes() for path in login_files(bot))
    assert [each for each in notes.accounts.issued if each.encode() in stored] == []


async def test_an_address_whose_login_has_ended_does_not_claim_to_log_in(notes, bot):
    address = await log_in(bot, notes)
    await bot.chat.ask("/mcp logout notes")
    assert (await bot.chat.ask(address)).startswith("That address has been used")

    address = await log_in(bot, notes)
    await notes.accounts.revoke_token(None)  # The bot does not know yet.
    assert (await bot.chat.ask(address)).startswith("The server does not accept that login")
    assert (await bot.chat.ask(address)).startswith("That address has been used")
    assert len(bot.rows("SELECT 1 FROM audit WHERE action = 'logged in'")) == 2


@pytest.mark.parametrize("disabled", [False, True])
async def test_an_uninstall_ends_the_login_and_no_other(notes, bot, disabled):
    serve(bot, notes={"url": notes.url}, work={"url": notes.url})
    await log_in(bot, notes)
    await log_in(bot, notes, "work")
    serve(bot, notes={"url": notes.url, "disabled": disabled}, work={"url": notes.url})
    await bot.chat.ask("/uninstall mcp notes")
    assert notes.accounts.refresh == {} and not bot.home.mcp_login("notes").exists()
    assert bot.home.mcp_login("work").exists()


async def test_a_newly_installed_server_never_gets_an_earlier_ones_login(notes, bot):
    pasted = f"mcp {json.dumps({'mcpServers': {'notes': {'url': notes.url}}})}"
    await log_in(bot, notes)
    serve(bot)
    await install(bot.chat, pasted)
    assert NEEDS_LOGIN in await call_mcp(bot, "notes", "whoami")

    await log_in(bot, notes)
    await install(bot.chat, pasted.replace('"url"', '"type": "http", "url"'))
    assert bot.read("mcp_config.json")["mcpServers"]["notes"]["type"] == "http"
    assert await call_mcp(bot, "notes", "whoami") == MINE, "an update keeps it"


async def test_a_server_that_registers_no_client_is_set_up_from_the_chat(bot, monkeypatch):
    monkeypatch.setenv("OAUTH_APP", "app-0123456789")
    secret = "app-secret-0123456789"
    async with ProtectedServer(registers=False) as notes:
        serve(bot, notes={"url": notes.url, "oauth": True})
        advice = await bot.chat.ask("/mcp login")
        notes.accounts.clients["app-0123456789"] = OAuthClientInformationFull(
            client_id="app-0123456789",
            client_secret=secret,
            token_endpoint_auth_method="client_secret_post",
            redirect_uris=re.findall(r"`(http://localhost\S+)`", advice),
            scope="read",
        )
        issuer, client_id, client_secret = re.findall(r"`(/config [^`]+)`", advice)
        await bot.chat.ask(client_id.replace(" ID", " ${OAUTH_APP}"))
        await bot.chat.ask(client_secret.replace(" SECRET", f" {secret}"))
        assert await bot.chat.ask("/mcp login") == advice  # The owner has not named the issuer.
        await bot.chat.ask(issuer)
        await log_in(bot, notes)
        assert await call_mcp(bot, "notes", "whoami") == MINE
        assert secret not in await bot.chat.ask(f"Is it {secret}?")
        assert secret not in await bot.chat.ask("/config mcp")
        await bot.stop()


async def test_a_key_is_not_mistaken_for_a_login(notes, bot):
    async with Site() as site:
        ForgetfulServer(site, "token-0123456789")
        keyed = {"url": notes.url, "headers": {"authorization": "Bearer wrong-0123456789"}}
        serve(bot, keyed=keyed, plain={"url": f"{site.url}/mcp"})
        assert 'Check the key in "headers".' in await call_mcp(bot, "keyed", "whoami")
        assert "credentials of its own" in await bot.chat.ask("/mcp login keyed")
        assert 'Check the key in "headers", or' in await call_mcp(bot, "plain", "pid")
        assert (await bot.chat.answer("/mcp")).commands == []
        assert not login_files(bot)
        assert "`plain` offers no login" in await bot.chat.ask("/mcp login plain")


def test_renewed_tokens_do_not_pile_up_in_the_mask():
    secrets = Secrets({})
    for hour in range(100):
        secrets.add_renewed("notes", [f"access-{hour:03}", "the-refresh-token"])
    masked = secrets.mask("access-000 access-098 access-099 the-refresh-token")
    assert masked == "access-000 [secret] [secret] [secret]"
