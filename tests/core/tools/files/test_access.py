import json

import pytest

from core.base.errors import ToolError
from core.base.rights import OWNER_SPACE
from core.workspace.provenance import Provenance


async def test_the_owner_gets_what_the_rules_give_without_being_asked(owner, host):
    owner.has({"ro/a": "A", "no/b": "B"}, host)
    owner.rules(readonly=[host / "ro"], writable=[host / "rw"])
    assert (await owner.prepare("read", host / "ro/a")).approval is None
    assert await owner("read", host / "ro/a") == "A"
    await owner("copy", host / "ro/a", destination=host / "rw/a")
    assert (host / "rw/a").read_text() == "A"
    with pytest.raises(ToolError, match=r'readonly under file\.json.*"writable"'):
        await owner("move", host / "ro/a", destination="a")
    with pytest.raises(ToolError, match="blocked under"):
        await owner("read", host / "ro/../no/b")


async def test_a_link_is_judged_by_where_it_leads(owner, host):
    owner.has({"open/a": "A", "shut/b": "B"}, host)
    owner.rules(writable=[host / "open"])
    (owner.root / "out").symlink_to(host)
    (host / "open/b").symlink_to("../shut/b")
    assert await owner("read", "out/open/a") == "A"
    for path in ("out/shut/b", host / "open/b"):
        with pytest.raises(ToolError, match="blocked under"):
            await owner("write", path, content="x")
    await owner("delete", "out")
    assert (host / "shut/b").read_text() == "B"


async def test_the_workspace_is_writable_whatever_the_rules_say(owner):
    owner.rules(blocked=["*.txt", owner.root])
    await owner("write", "a.txt", content="A")
    assert await owner("read", owner.root / "a.txt") == "A"


async def test_an_event_gets_nothing(event):
    with pytest.raises(ToolError, match="cannot be used"):
        await event("list")
    with pytest.raises(ToolError, match="cannot be used"):
        await event.hook("exist_check", "a")


@pytest.mark.parametrize(
    "path",
    [
        "../model.json",
        "../state/purrcat.db",
        "../workspaces",
        "../skills/new/SKILL.md",
        "{tmp}/HOME/model.json",
        "{tmp}/host/dotfiles/model.json",
        "{tmp}/host/dotfiles/soul.md",
        "{tmp}/host/dotfiles/not-yet.json",
        "{tmp}/host/hard-link",
        "/proc/self/environ",
        "/sys/kernel",
        "/dev/null",
    ],
)
async def test_no_rule_opens_the_home_or_the_system(owner, home, host, path):
    owner.has({"dotfiles/model.json": "key", "dotfiles/soul.md": "soul"}, host)
    owner.has({"settings.json": "{}", "core/info.json": "{}"}, home.root)
    (home.root / "model.json").symlink_to(host / "dotfiles/model.json")
    (home.root / "core/SOUL.md").symlink_to(host / "dotfiles/soul.md")
    (home.root / "mcp_config.json").symlink_to(host / "dotfiles/not-yet.json")
    (host / "hard-link").hardlink_to(home.root / "settings.json")
    path = path.format(tmp=host.parent)
    owner.rules("writable", writable=[home.root, "/proc", "/sys", "/dev"])
    for action in ("read", "write"):
        with pytest.raises(ToolError, match="no tool can reach"):
            await owner.prepare(action, path, content="x")


async def test_one_chat_cannot_reach_anothers_workspace(owner, member):
    owner.rules("writable")
    for chat, other in ((owner, member), (member, owner)):
        with pytest.raises(ToolError, match="no tool can reach"):
            await chat("list", other.root)


@pytest.mark.parametrize("action", ["move", "copy", "delete"])
async def test_a_parent_of_what_is_out_of_reach_stays_whole(owner, home, host, snapshot, action):
    owner.has({"dotfiles/model.json": "key", "app/a": "A", "app/deep/key.pem": "key"}, host)
    (host / "links").mkdir()
    (host / "links/dotfiles").symlink_to(host / "dotfiles")
    (home.root / "model.json").symlink_to(host / "links/dotfiles/model.json")
    owner.rules("writable", blocked=["*.pem"])
    Provenance(home, OWNER_SPACE).note_influence()  # Or copying a host folder would.
    before = snapshot(host.parent)
    for folder in (host / "dotfiles", host / "links", host / "app"):
        with pytest.raises(ToolError, match="out of reach"):
            await owner(action, folder, destination=host / "new")
    with pytest.raises(ToolError, match=r"out of reach|inside it"):
        await owner(action, host.parent, destination="new")
    assert snapshot(host.parent) == before


@pytest.mark.parametrize("action", ["move", "copy"])
async def test_every_path_at_the_destination_is_judged(owner, host, action):
    owner.has({"app/a": "A", "app/hooks/run": "x"}, host)
    owner.rules(writable=[host], readonly=[host / "new/hooks"])
    with pytest.raises(ToolError, match="new/hooks is outside"):
        await owner(action, host / "app", destination=host / "new")
    assert not (host / "new").exists()


async def test_a_link_cannot_be_put_where_it_would_widen_a_rule(owner, host):
    owner.rules(writable=[host / "a", host / "a/sub"])
    (owner.root / "link").symlink_to(host)
    with pytest.raises(ToolError, match="decides what a rule"):
        await owner("move", "link", destination=host / "a/sub")


async def test_listing_and_searching_leave_out_what_may_not_be_read(owner, home, host):
    owner.has({"a.txt": "needle", "key.pem": "needle"}, host)
    owner.has({"model.json": "needle"}, home.root)
    (host / "link").symlink_to(home.root / "model.json")
    owner.rules("readonly", blocked=["*.pem"])
    note = "[Entries that may not be read, left out: 2.]"
    assert await owner("search", host.parent, pattern="needle") == f"{host}/a.txt:1: needle\n{note}"
    listed = await owner("list", host.parent, depth=9)
    assert listed == f"host/\nhost/a.txt (6 bytes)\nhost/link (link)\n{note}"


async def test_skills_can_be_read_and_copied_but_not_changed(member, home, host):
    member.has({"skills/pdf/SKILL.md": "how", "model.json": "key"}, home.root)
    member.has({"SKILL.md": "linked"}, host)
    (home.root / "skills/mine").symlink_to(host)
    (home.root / "skills/pdf/key").symlink_to(home.root / "model.json")
    (home.root / "skills/home").symlink_to(home.root)
    assert await member("list") == "skills/ (read-only)"
    assert await member("read", "/agent_vm/skills/pdf/SKILL.md") == "how"
    assert await member("read", "skills/mine/SKILL.md") == "linked"
    await member("copy", "skills/pdf", destination="copy")
    assert (member.root / "copy/SKILL.md").read_text() == "how"
    for action in ("write", "delete", "move"):
        with pytest.raises(ToolError, match="read-only"):
            await member(action, "skills/pdf/SKILL.md", content="x", destination="b")
    for path in ("skills/pdf/key", "copy/key", "skills/home/model.json"):
        with pytest.raises(ToolError, match="no tool can reach"):
            await member("read", path)


async def test_a_member_is_asked_about_each_time_and_only_for_the_host(member, host):
    member.has({"a": "A"}, host)
    member.rules(readonly=[host])
    assert (await member.prepare("write", "a", content="x")).approval is None
    action = await member.prepare("copy", host / "a", destination="b")
    assert action.approval.grant == ""
    for language in ("en", "zh"):
        assert f'"{host}/a" → "/agent_vm/b"' in action.approval.what.render(language)
    await action.run()
    assert (member.root / "b").read_text() == "A"
    with pytest.raises(ToolError, match="readonly under"):
        await member.prepare("delete", host / "a")


@pytest.mark.parametrize("name", ["missing", "there/x", "to-shut", "to-home", "loop"])
async def test_a_member_learns_nothing_about_the_host_before_approval(member, home, host, name):
    member.has({"open/there": "A", "shut": "B"}, host)
    (host / "open/to-shut").symlink_to(host / "shut")
    (host / "open/to-home").symlink_to(home.root / "file.json")
    (host / "open/loop").symlink_to("loop")
    (member.root / "out").symlink_to(host / "open")
    member.rules(readonly=[host / "open"])
    for path in (host / "open" / name, f"out/{name}"):
        action = await member.prepare("read", path)
        assert action.approval
        with pytest.raises(ToolError):
            await action.run()


async def test_a_path_is_judged_again_when_the_call_runs(member, home, host):
    member.has({"a": "A", "b": "B"}, host)
    member.rules(readonly=[host])
    (member.root / "asked").symlink_to(host / "a")
    actions = [await member.prepare("read", path) for path in ("asked", "unasked", host / "a")]
    (member.root / "asked").unlink()
    for name in ("asked", "unasked"):
        (member.root / name).symlink_to(host / "b")
    for action in actions[:2]:
        with pytest.raises(ToolError, match="other files than before"):
            await action.run()
    (home.root / "file.json").write_text(json.dumps({}))
    with pytest.raises(ToolError, match="blocked under"):
        await actions[2].run()


async def test_undo_on_the_host_needs_the_same_rights(member, host):
    member.rules(writable=[host])
    await member("write", host / "a", content="A")
    action = await member.prepare("undo")
    assert f"{host}/a" in str(action.approval.what)
    await member("write", host / "a", content="B")
    with pytest.raises(ToolError, match="other files than before"):
        await action.run()
    member.rules(readonly=[host])
    with pytest.raises(ToolError, match="readonly under"):
        await member("undo")
    assert (host / "a").read_text() == "B"


async def test_hooks_have_the_same_rights(member, host):
    member.rules(readonly=[host])
    action = await member.tool.hook_action("exist_check", f"{host}/a", "", member.caller)
    assert action.approval and action.read_only
    with pytest.raises(ToolError, match="readonly under"):
        await member.hook("add_in", host / "a", "x")


async def test_a_members_tilde_is_the_workspace_as_in_bash(member):
    member.has({"a.txt": "mine"})
    assert (await member.prepare("read", "~/a.txt")).approval is None
    assert "mine" in await member("read", "~/a.txt")


async def test_an_owners_tilde_is_the_hosts_and_a_refusal_names_the_other(owner, host, monkeypatch):
    monkeypatch.setenv("HOME", str(host))
    owner.has({"a.txt": "outside"}, under=host)
    with pytest.raises(ToolError, match=r"Bash's ~/a\.txt is /agent_vm/a\.txt"):
        await owner("read", "~/a.txt")
    owner.rules(readonly=["~/a.txt"])
    assert "outside" in await owner("read", "~/a.txt")
