"""A command's way to the network, in each sandbox that isolates. Every server is the test's own."""

import asyncio
import hashlib
import os
import shlex
import shutil
import ssl

import pytest
from aiohttp import web

from core.base.errors import ToolError
from core.base.rights import OWNER_SPACE
from core.workspace.provenance import Provenance
from tests.core.sandbox.rig import GROUP, REAL_DOCKER, until
from tests.fakes.web.certificates import certificate
from tests.fakes.web.sites import Site

everywhere = pytest.mark.parametrize("kind", ["bubblewrap", "docker", REAL_DOCKER], indirect=True)
under_bubblewrap = pytest.mark.parametrize("kind", ["bubblewrap"], indirect=True)
# An image need not have curl. The name is left out, or the shared packages would be installed.
PYTHON = "pytho''n3"


@pytest.fixture
async def site():
    async with Site() as site:
        site.serve("/", "hello")
        yield site


def client(code):
    return f"{PYTHON} -c {shlex.quote(f'from urllib.request import *; {code}')}"


def get(url):
    return client(f"print(urlopen({url!r}).read().decode())")


@everywhere
async def test_the_setting_says_who_has_network(rig, site):
    reached = {}
    for setting in ("owner", "all", "none"):
        rig.set(sandbox_network=setting, fetch_allow=[site.host])
        outputs = [await rig.run(get(site.url), space=space) for space in (OWNER_SPACE, GROUP)]
        reached[setting] = [each.text == "hello" for each in outputs]
    assert reached == {"owner": [True, False], "all": [True, True], "none": [False, False]}


@everywhere
async def test_a_private_address_is_refused_and_both_are_told_why_once(rig, site):
    rig.set(fetch_allow=["127.0.0.1:1"])
    output = await rig.run(f"{get(site.url)}; {get(site.url)}")
    assert output.text.count("127.0.0.1 is not a public address") == 1 and not output.outside
    (told,) = rig.told
    assert "/config fetch_allow add" in told.render("zh") and site.requests == []


@everywhere
async def test_large_bodies_pass_both_ways_on_many_connections_at_once(rig, site):
    async def digest(request):
        body = await request.content.read()
        return web.Response(body=hashlib.md5(body).digest() + body)

    site.pages["/"] = digest
    rig.set(fetch_allow=[site.host])
    code = f"""import concurrent.futures as f, hashlib, os
def once(body): return urlopen({site.url!r}, body).read() == hashlib.md5(body).digest() + body
print(sum(f.ThreadPoolExecutor(12).map(once, [os.urandom(n * 100_000) for n in range(12)])))"""
    assert await rig.says(client(code)) == "12"


@everywhere
async def test_loopback_is_the_sandboxs_own_and_a_failure_says_so(rig, site):
    (rig.workspace / "www").mkdir(parents=True)
    (rig.workspace / "www/a").write_text("mine")
    serve = f"{PYTHON} -m http.server -d www -b 127.0.0.1 8000 &>/dev/null &"
    wait = "until (: </dev/tcp/127.0.0.1/8000); do sleep 0.05; done 2>/dev/null"
    assert await rig.says(f"{serve} {wait}; {get('http://127.0.0.1:8000/a')}") == "mine"
    assert "fetch_allow add localhost:PORT" in (await rig.run(get(site.url))).text
    assert site.requests == []


@everywhere
async def test_each_command_answers_for_its_own_connections(rig, site):
    async def decline(host):
        raise ToolError("The person declined this.", "Do not try it another way.")

    rig.set(fetch_allow=[site.host])
    assert await rig.says(get(site.url)) == "hello"
    output = await rig.run(get(site.url), may_connect=decline)
    assert "declined this. Do not try" in output.text and len(site.requests) == 1
    assert "not confirmed" in str(*rig.told)


@under_bubblewrap
async def test_a_host_is_asked_about_once_and_the_clock_stands_meanwhile(rig, site):
    asked, marked = [], []

    async def slowly(host):
        asked.append(host)
        await asyncio.sleep(2.2)

    async def page(request):
        marked.append(Provenance(rig.home, OWNER_SPACE).may_hold_outside_text())
        return web.Response(text="x")

    site.pages["/"] = page
    rig.set(fetch_allow=[site.host])
    assert not (await rig.run("true")).outside
    command = f"for i in 1 2 3; do curl -s {site.url} & done; wait"
    output = await rig.run(command, timeout=2, may_connect=slowly)
    assert (output.text, output.outside, asked, marked) == ("xxx", True, ["127.0.0.1"], [True] * 3)


@under_bubblewrap
async def test_a_yes_after_the_client_gave_up_sends_nothing_and_serves_one_repeat(rig, site):
    asked = []

    async def late(host):
        asked.append(host)
        (rig.workspace / "asked").touch()
        await until((rig.workspace / "gone").exists)
        await asyncio.sleep(0.2)

    rig.set(fetch_allow=[site.host])
    post = f"curl -s -d paid {site.url}"
    give_up = "until [ -e asked ]; do sleep 0.02; done; kill $!; wait; touch gone"
    command = f"if [ -e gone ]; then {post}; else {post} & {give_up}; fi"
    assert "same command again" in (await rig.run(command, may_connect=late)).text
    assert site.requests == []
    for questions in (1, 2):
        assert await rig.says(command, may_connect=late) == "hello" and len(asked) == questions


@under_bubblewrap
@pytest.mark.thorough
@pytest.mark.skipif(not all(map(shutil.which, ("curl", "git", "npm"))), reason="needs the clients")
async def test_the_usual_clients_need_no_setting_up(rig, tmp_path):
    pem, tls = tmp_path / "site.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate(pem, "localhost"))
    rig.workspace.mkdir()
    shutil.copy(pem, rig.workspace)
    async with Site(tls) as site:
        rig.set(fetch_allow=[f"localhost:{site.port}"])
        url, commit = f"https://localhost:{site.port}", os.urandom(20).hex()
        site.serve("/", "hello")
        site.serve("/repo/info/refs", f"{commit}\trefs/heads/main\n", "text/plain")
        site.serve("/repo/HEAD", "ref: refs/heads/main\n", "text/plain")
        site.serve("/-/ping", "{}", "application/json")
        names = "{SSL_CERT_FILE,CURL_CA_BUNDLE,GIT_SSL_CAINFO,npm_config_cafile}"
        await rig.says(f"export {names}=$HOME/site.pem")
        assert await rig.says(f"curl -sS {url}; {get(url)}") == "hellohello"
        assert commit in await rig.says(f"git ls-remote {url}/repo")
        ping = f"npm ping --no-update-notifier --fetch-retries 0 --registry {url}"
        assert "PONG" in await rig.says(ping)
