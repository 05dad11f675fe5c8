"""Documents, wikis, sheets and Bitables: what is read, and for whom."""

import base64
import re
import uuid

import pytest
import pytest_asyncio

from feishu_sensor.app import wiki_calls
from tests.fakes.feishu.documents import DOCUMENT_SCOPES, SITE, Sheet, Space, Table, collaborator
from tests.fakes.feishu.rig import HURRIED, Gateway
from tests.fakes.feishu.server import Feishu

pytestmark = pytest.mark.asyncio(loop_scope="module")

UNPACED = "import sensorkit.pacing; sensorkit.pacing.Pacer.claim = lambda *_: 0\n"
BY_DEPARTMENT = {"contact:user.department:readonly", "contact:department.base:readonly"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(tmp_path_factory):
    async with Feishu() as feishu:
        peer = Gateway(tmp_path_factory.mktemp("documents"), feishu.env, hurried=True)
        peer.script.write_text(UNPACED + HURRIED)
        async with peer:
            await feishu.connected()
            for person in ("ann", "bob", "guest"):
                feishu.names[f"ou_{person}"] = person
                await feishu.say("hi", f"ou_{person}", "oc_team", group=True, mention=True)
            yield feishu, peer


@pytest.fixture
def feishu(running):
    running[0].scopes |= DOCUMENT_SCOPES
    running[0].documents.clear()
    return running[0]


@pytest.fixture
def ask(running):
    async def ask(method, **params):
        peer, number = running[1], uuid.uuid4().hex
        peer.write(id=number, method=f"_purrcat/{method}", params=params)
        [answer] = await peer.until(lambda: [m for m in peer.received if m.get("id") == number])
        return answer["result"]

    return ask


@pytest.fixture
def read(ask):
    """Its text, or "refused: " and why. `None` reads for a library."""

    async def read(url, person="author", group="", most=1 << 20):
        asker = None if person is None else {"ids": [f"ou_{person}"] * bool(person), "group": group}
        found = await ask("read_document", url=url, asker=asker, most_bytes=most)
        if "refusal" in found:
            return f"{'later' if found['later'] else 'refused'}: {found['refusal']}"
        return base64.b64decode(found["content_b64"]).decode()

    return read


async def readers(read, document, group="oc_elsewhere"):
    """Who gets it. "" is an alarm or a run of the group."""
    texts = {each: await read(document.url, each, group) for each in ("ann", "bob", "guest", "")}
    assert all(text.startswith(("refused: ", "# ")) for text in texts.values())
    return {person for person, text in texts.items() if text.startswith("# ")}


async def test_a_document_is_read_only_for_those_who_may_open_it(feishu, read):
    feishu.chat_members["oc_hr"] = [*(f"ou_{n}" for n in range(120)), "ou_bob"]
    feishu.departments["ou_ann"], feishu.parent_departments["od-web"] = ["od-web"], ["od-it"]
    feishu.user_groups["ou_bob"] = ["g1"]
    feishu.scopes |= {*BY_DEPARTMENT, "contact:group:readonly"}
    for sharing, expected in (
        ({}, set()),
        ({"owner": "ou_bob"}, {"bob"}),
        ({"link_share": "tenant_readable"}, {"ann", "bob"}),
        ({"link_share": "tenant_editable", "app_sees_members": False}, {"ann", "bob"}),
        ({"members": [collaborator("ou_guest")]}, {"guest"}),
        ({"members": [collaborator("ou_ann")], "app_sees_members": False}, set()),
        ({"members": [collaborator("oc_team")]}, {"ann", "bob", "guest", ""}),
        ({"members": [collaborator("oc_unseen"), collaborator("oc_hr")]}, {"bob"}),
        ({"members": [collaborator("od-it"), collaborator("g1")]}, {"ann", "bob"}),
        ({"members": [collaborator("od-sales"), collaborator("g2")]}, set()),
    ):
        feishu.calls.clear()
        document = feishu.add("Pay", "Salaries", **sharing)
        assert await readers(read, document, "oc_team") == expected, sharing
        assert feishu.calls.count("GET docs/v1/content") == len(expected)
    assert await read(f"{document.url}?from=copy#part", None) == "# Pay\n\nSalaries"


async def test_a_wikis_page_has_the_rights_of_those_above_it_unless_it_is_locked(feishu, read):
    feishu.spaces |= {"7": Space({"ou_ann": "member", "ou_bob": "admin"}), "8": Space({}, "public")}
    top = feishu.add("Top", space="7", members=[collaborator("ou_guest", perm_type="single_page")])
    locked = feishu.add("HR", space="7", parent=top, locked=True, members=[collaborator("ou_bob")])
    editors = [collaborator("7", "edit", type="wiki_space_editor")]
    everyone = [collaborator("7", type="wiki_space_member")]
    for page, expected in (
        (top, {"ann", "bob", "guest"}),
        (feishu.add("Below", space="7", parent=top), {"ann", "bob"}),
        (feishu.add("Pay", space="7", parent=locked), {"bob"}),
        (feishu.add("Short", space="8", shortcut_to=locked, owner="ou_ann"), {"bob"}),
        (feishu.add("Drafts", space="7", locked=True, members=editors), {"bob"}),
        (feishu.add("Notes", space="7", locked=True, members=everyone), {"ann", "bob"}),
        (feishu.add("Open", space="8"), {"ann", "bob"}),
    ):
        assert await readers(read, page) == expected, page.title


async def test_a_page_by_itself_is_listed_as_in_its_wiki_and_shows_a_move(feishu, ask):
    async def listed(url):
        return (await ask("list_documents", url=url, cursor=""))["documents"]

    feishu.spaces["7"] = Space({})
    page, private = feishu.add("Leave", space="7"), feishu.add("HR", space="7")
    [before] = await listed(page.url)
    assert before == (await listed(f"{SITE}/wiki/space/7"))[0]
    page.parent = private
    assert (await listed(page.url))[0]["parent"] != before["parent"]


async def test_each_refusal_says_how_to_mend_it(feishu, running, read):
    hidden = feishu.add("Plan", "secret", app_reads=False)
    assert "Add document app" in await read(hidden.url)
    assert "wiki's members" in await read(feishu.add("Plan", space="7", app_reads=False).url)
    assert "share it with them" in await read(feishu.add("Plan").url, "ann")
    assert "as a collaborator" in await read(feishu.add("Plan").url, "", "oc_team")
    assert "its collaborators" in await read(feishu.add("Plan", app_sees_members=False).url, "ann")
    assert "no such document" in await read(f"{SITE}/docx/{'a' * 27}")
    assert "not the link of one" in await read(f"{SITE}/docx/..%2F..%2Fim%2Fv1")
    assert "(mindnote)" in await read(feishu.add("Map", kind="mindnote", space="7").url)
    for large in (feishu.add("Big", "x" * 200), feishu.add("big.bin", b"x" * 200, "file")):
        assert "larger than" in await read(large.url, most=100)

    feishu.scopes -= {"docs:document.content:read", *BY_DEPARTMENT}
    refusal = await read(feishu.add("Plan").url)
    assert set(re.search(r"/auth\?q=(\S+)", refusal)[1].split(",")) == DOCUMENT_SCOPES
    assert running[1].notices[-1] in refusal
    by_department = feishu.add("Plan", members=[collaborator("od-it")])
    assert "`contact:user.department:readonly`" in await read(by_department.url, "ann")
    feishu.refuse(99991403, on="metas", status=429)
    assert (await read(hidden.url)).startswith("later: Your Feishu organisation ran out")


async def test_a_spreadsheet_is_read_in_parts_and_says_what_is_left(feishu, read):
    link = [{"type": "text", "text": "see "}, {"type": "url", "text": "it", "link": "https://a.b"}]
    small = Sheet("Q1", [["Item", "", "Sum"], [], ["a|b\nc", link, 1.5], [{"type": "embed-image"}]])
    long = Sheet("Log", [[f"row{n}"] for n in range(1, 2500)], columns=30)
    sheets = feishu.add("Sales", [long, Sheet("Pay", [["secret"]], hidden=True), small], "sheet")
    text = await read(f"{sheets.url}?sheet=s2")
    assert text.startswith(
        "# Sales\n\n## Q1\n\n| Item |  | Sum |\n| --- | --- | --- |\n"
        "| a\\|b<br>c | see [it](https://a.b) | 1.5 |\n| [embed-image] |  |  |\n\n## Log\n\n"
        "| row1 |"
    )
    assert "| row2499 |" in text and "hidden" in text and "secret" not in text

    rows, query = [], ""
    while query is not None:
        text = await read(f"{sheets.url}?{query}", most=16_000)
        rows += re.findall(r"row\d+", text)
        query = next(iter(re.findall(r"\?(sheet=s0&start=\d+)\]", text)), None)
    assert rows == [row for [row] in long.rows] and "## Q1" not in text


async def test_a_bitable_is_read_as_people_see_it(feishu, read):
    fields = {"Task": 1, "Who": 11, "Due": 5, "Late": 20, "Tags": 4, "Done": 7, "Next": 19, "N": 2}
    record = {
        "Task": [{"type": "text", "text": "Ship "}, {"type": "text", "text": "it"}],
        "Who": [{"id": "ou_1", "name": "Ann", "email": "a@b.c"}, {"id": "ou_2", "name": "Bo"}],
        "Due": 1767193200000,
        "Late": {"type": 1, "value": [{"type": "text", "text": "no"}]},
        "Tags": ["a", "b"],
        "Done": True,
        "Next": {"type": 5, "value": [1767227400000]},
        "N": 0,
    }
    many = Table("Log", {"N": 1}, [{"N": f"row{n}"} for n in range(1100)])
    base = feishu.add("Work", [Table("Tasks", fields, [record, {}]), many], "bitable", space="7")
    text = await read(base.url, most=8000)
    assert "| Ship it | Ann, Bo | 2026-01-01 | no | a, b | yes | 2026-01-01 09:30 | 0 |\n\n" in text
    rest = await read(base.url + re.search(r"(\?table=\S+)\]", text)[1])
    assert re.findall(r"row\d+", text + rest) == [each["N"] for each in many.records]

    members = [collaborator("ou_ann", "edit"), collaborator("ou_bob", "full_access")]
    guarded = {"is_advanced": True, "members": members, "link_share": "tenant_readable"}
    assert await readers(read, feishu.add("Pay", [], "bitable", **guarded)) == {"bob"}


@pytest.mark.parametrize(("value", "calls"), {"": 100, "5,000": 5000, "0": None, "x": None}.items())
async def test_the_calls_for_listing_are_a_positive_number(value, calls):
    assert wiki_calls(value) == calls
