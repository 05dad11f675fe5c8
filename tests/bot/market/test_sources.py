import io
import json
import stat
import tarfile
import zipfile

import pytest

from bot.market.kinds import Kind
from bot.market.sources.addresses import Listed, Local, Repository, Web, address_of, shown
from bot.market.sources.archives import unpack
from bot.market.sources.markets import Offer, linked
from core.base.texts import Problem
from tests.fakes.market import GRAPH, MANIFEST, PARADIGM, SENSOR, SERVER, SKILL, git

RAW = "https://raw.githubusercontent.com/o/r"
HUB = "https://github.com/o/r"


def zipped(files):
    with zipfile.ZipFile(raw := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return raw.getvalue()


def tarred(files, mode="w:gz"):
    """A tuple is a link's type and target."""
    with tarfile.open(fileobj=(raw := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (entry.type, entry.linkname), content = content, ""
            entry.size = len(content.encode())
            archive.addfile(entry, io.BytesIO(content.encode()))
    return raw.getvalue()


async def post(bot, kind, source):
    status, body = await bot.api("POST", Kind(kind).route, json={"source": str(source)})
    return status, body["error"]["message"] if "error" in body else body


@pytest.mark.parametrize(
    ("source", "address"),
    [
        ("`web_scraper`", Listed("web_scraper")),
        ("file:///srv/my%20skill", Local("/srv/my skill")),
        (f"{HUB}/blob/main/a/b.py#L3", Web(f"{RAW}/main/a/b.py")),
        (f"[b]({HUB}/tree/main/b.json)", Web(f"{RAW}/main/b.json")),
        ("https://gitlab.com/o/r/-/blob/v1/b.yaml", Web("https://gitlab.com/o/r/-/raw/v1/b.yaml")),
        (f"{HUB}/archive/refs/heads/main.zip", Web(f"{HUB}/archive/refs/heads/main.zip")),
        ("github.com/o/r/", Repository(HUB, (("HEAD", ""),), True)),
        (f"{HUB}/tree/v1/a", Repository(HUB, (("v1", "a"), ("v1/a", "")), True)),
        (f"{HUB}/blob/v1/a/SKILL.md", Repository(HUB, (("v1", "a"), ("v1/a", "")), True)),
        (f"git+{HUB}.git@v2", Repository(f"{HUB}.git", (("v2", ""),))),
        ("git@example.org:o/r.git#v1:a/b", Repository("git@example.org:o/r.git", (("v1", "a/b"),))),
    ],
)
def test_a_source_is_read_as_people_write_it(source, address):
    assert address_of(source) == address


def test_an_address_is_shown_without_what_may_be_a_token():
    given = "https://me:p@ss@example.org/a1b2c3d4e5f6a7b8c9d0e1f2/x.zip?sig=abc#token=abc"
    assert shown(given) == "https://example.org/…/x.zip"


def test_links_are_read_in_the_forms_that_the_public_markets_use():
    base = "https://market.example.org"
    for link, file in {
        "tree/main/g/a": "main/g/a/graph.json",
        "blob/main/a.json": "main/a.json",
    }.items():
        offer = Offer(Kind.GRAPH, "a", {"graph-link": f"{HUB}/{link}"})
        assert linked(offer, base) == Web(f"{RAW}/{file}")
    offer = Offer(Kind.SKILL, "a", {"desc": "One", "desc-zh": "一", "skill-single-link": HUB})
    assert linked(offer, base).url == HUB
    assert (offer.description("en"), offer.description("zh")) == ("One", "一")
    for link in ("/srv/skill", "file:///srv/r.git"):
        with pytest.raises(Problem, match="no usable link"):
            linked(Offer(Kind.SKILL, "a", {"source_url": link}), base)


async def test_archives_folders_and_repositories_are_installed(bot, market, tmp_path):
    sensor = {"thermo.py": SENSOR, "config.json": json.dumps(MANIFEST), "lib/units.py": "C = 1"}
    (folder := tmp_path / "My Skill").mkdir()
    (folder / "skill.md").write_text(SKILL.replace("expenses", "local"), "utf-16")
    (folder / "run.sh").write_text("#!/bin/sh\n")
    market.commit({"loops/one.yaml": PARADIGM, "flows/two/graph.json": json.dumps(GRAPH)})
    git(market.repository, "branch", "feature/x")
    market.commit({})
    market.put(
        "o/r/archive/main.tar.gz",
        tarred({"r-main/a/three.yaml": PARADIGM, "r-main/l": (tarfile.SYMTYPE, "a")}),
    )
    market.put(
        "skills/registry.json", {"skills": {"old": {"name": "Old Style", "source_url": "../s.zip"}}}
    )
    market.put("s.zip", zipped({"SKILL.md": SKILL.replace("expenses", "Old Style")}))
    packed = zipped({f"x-main/thermo/{name}": text for name, text in sensor.items()})
    for kind, source, made in [
        ("sensor", market.put("x.zip", packed), "sensor/thermo/lib/units.py"),
        ("skill", market.put("s.tgz", tarred({"./s/SKILL.md": SKILL})), "skills/expenses/SKILL.md"),
        ("skill", folder, "skills/local/SKILL.md"),
        ("skill", "old", "skills/old/SKILL.md"),
        ("paradigm", f"file://{market.repository}/.git#loops", "paradigms/one.yaml"),
        ("graph", f"{market.url}/skills.git/tree/feature/x/flows", "graphs/two.json"),
        ("paradigm", f"{market.url}/o/r/tree/main/a", "paradigms/three.yaml"),
        ("mcp", market.put("bare.json", SERVER | {"disabled": True}), "mcp_config.json"),
    ]:
        status, body = await post(bot, kind, source)
        assert status == 200 and (bot.home.root / made).is_file(), (source, body)
    assert (bot.home.root / "skills/local/run.sh").stat().st_mode & stat.S_IXUSR
    assert list(bot.read("mcp_config.json")["mcpServers"]) == ["bare"]


async def test_bad_input_gets_its_cause_and_leaves_the_home_as_it_was(
    bot, market, snapshot, tmp_path
):
    bot.configure(limits={"install_bytes": 200_000})
    good, put = {"SKILL.md": SKILL}, market.put
    link = zipfile.ZipInfo("key")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    market.cut_short.add("agentloops/agentloops/terse.yaml")
    market.entries("graphs")[0]["graph-link"] = 7
    put("sensors/registry.json", 500)
    put("mcps/registry.json", {"mcps": "none"})
    market.commit({"all/second/SKILL.md": SKILL})
    git(market.repository, "branch", "two")
    (market.repository / "all/second/key").symlink_to("../expenses/add.py")
    market.commit({})
    marker, before = tmp_path / "ran", snapshot()
    for kind, source, cause in [
        ("sensor", "thermo", "HTTP 500"),
        ("mcp", "modern", "no list called"),
        ("graph", "greet", "HTTP 404"),
        ("skill", "expense", 'Did you mean "expenses"'),
        ("paradigm", "terse", "broke off"),
        ("skill", put("1.zip", zipped(good | {"../up": "x"})), "leads out"),
        ("skill", put("2.zip", zipped(good | {"a\\..\\..\\up": "x"})), "leads out"),
        ("skill", put("3.tgz", tarred(good | {str(marker): "x"})), "leads out"),
        ("skill", put("4.zip", zipped(good | {link: "SKILL.md"})), "is a link"),
        ("skill", put("5.tgz", tarred(good | {"a": (tarfile.SYMTYPE, "..")})), "is a link"),
        ("skill", put("6.tgz", tarred(good | {"a": (tarfile.LNKTYPE, "SKILL.md")})), "is a link"),
        ("skill", put("7.zip", zipped(good | {"big": "0" * 300_000})), "larger than 200,000"),
        ("skill", put("8.txz", tarred(good | {"big": "0" * 300_000}, "w:xz")), "larger than"),
        ("skill", put("9.md", "0" * 300_000), "larger than 200,000"),
        ("skill", put("10.zip", zipped(good)[:-30]), "cut short"),
        ("skill", put("11.tar", tarred(good | {"b": "x"}, "w")[:1024]), "cut short"),
        ("skill", put("12.zip", zipped(good | {"a": "x", "a/b": "y"})), "as it was"),
        ("skill", put("13.md", "No front matter"), "SKILL.md, line 1"),
        ("skill", f"{market.url}/skills.git#two", "more than one skill"),
        ("skill", f"{market.url}/skills.git#main:all/second", "is a link"),
        ("skill", f"{market.url}/skills.git#main:../..", "leads out"),
        ("skill", f"{market.url}/skills.git#--upload-pack=x:all", "no such branch"),
        ("skill", f"--upload-pack=touch {marker}", "not allowed"),
        ("skill", f"ext::touch {marker}", "not allowed"),
        ("skill", "ssh://-oProxyCommand=x/r.git", "not allowed"),
        ("skill", market.url.replace("http", "ftp"), "not allowed"),
        ("skill", tmp_path / "nothing", "There is nothing at"),
        ("sensor", put("a.py", "def broken(:\n"), "a.py, line 1"),
        ("sensor", put("b.py", "<!DOCTYPE html><html>"), "is a web page"),
        ("sensor", put("owner.py", "pass"), "cannot be a sensor's name"),
        ("sensor", put("c.yaml", PARADIGM), "no sensor in it"),
        ("paradigm", put("d.yaml", PARADIGM.replace("start", "strat")), "on_loop_start"),
        ("graph", put("e.json", {"nodes": [{"id": "a", "type": "strng"}]}), "strng"),
        ("mcp", put("f.json", {"mcpServers": {"a": {"args": []}}}), "command"),
        ("mcp", json.dumps({"mcpServers": {"../a": SERVER}}), "cannot be a name"),
    ]:
        status, message = await post(bot, kind, source)
        assert 400 <= status < 500 and cause in message, (source, message)
        assert snapshot() == before and not marker.exists(), source
    assert bot.rows("SELECT * FROM installed") == bot.rows("SELECT * FROM audit") == []


def test_an_archive_with_too_many_entries_is_refused():
    with pytest.raises(Problem, match="more than 10,000"):
        unpack(zipped(dict.fromkeys(map(str, range(10_001)), "")), 2**20)


def test_a_zip_from_chinese_windows_keeps_its_names():
    raw = zipped({"XXXX.md": "x"}).replace(b"XXXX", "说明".encode("gbk"))
    assert unpack(raw, 100) == {"说明.md": b"x"}


async def test_git_that_wants_a_password_or_is_missing_says_so(bot, market, monkeypatch, tmp_path):
    market.password = "needed"
    assert "asks for a login" in (await post(bot, "skill", f"{market.url}/skills.git"))[1]
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "git is not installed" in (await post(bot, "skill", f"{market.url}/skills.git"))[1]


async def test_no_malformed_request_gets_a_500(bot):
    bodies = [b"", b"[]", b"\xff\xfe\0", b'{"source": {}}', b'{"source": "\\ud800"}', b"[" * 999]
    bodies += [b'{"sensor": {"name": "../x"}}', b'{"sensor": {"name": "thermo", "env": 3}}']
    bodies += [b'{"kind": "skill", "name": ".."}', b'{"kind": "graph", "name": "\\ud800"}']
    sources = ["/a\0b", "http://[", "http://127.0.0.1:99999/", "~nobody-at-all/x", "/" + "a" * 3000]
    bodies += [
        json.dumps({"source": each}).encode() for each in (*sources, "{", '{"a": 1}', "file://")
    ]
    for route in (*(kind.route for kind in Kind), "/api/tools/uninstall"):
        for body in bodies:
            status, answer = await bot.api("POST", route, data=body)
            assert 400 <= status < 500 and answer["error"]["message"], (route, body, answer)
    assert (await bot.api("POST", Kind.SKILL.route, token=None, json={"source": "x"}))[0] == 401


async def test_a_rescan_lists_what_is_there(bot):
    bot.write("skills/expenses/SKILL.md", SKILL)
    bot.write("mcp_config.json", {"mcpServers": {"off": SERVER | {"disabled": True}}})
    assert (await bot.api("POST", "/api/tools/skills/refresh"))[1]["skills"] == ["expenses"]
    assert await bot.api("POST", "/api/tools/mcp/refresh") == (200, {"servers": ["off"]})
    bot.write("mcp_config.json", "{")
    assert (await bot.api("POST", "/api/tools/mcp/refresh"))[0] == 400
