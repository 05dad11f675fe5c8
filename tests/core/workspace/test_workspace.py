import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from core.base import disk
from core.base.errors import ToolError
from core.base.rights import OWNER_SPACE, Space
from core.config.settings import Settings
from core.workspace.workspace import Workspace

GROUP = Space("group")


@pytest.fixture
def root(home):
    home.workspace(GROUP).mkdir(parents=True)
    return home.workspace(GROUP).resolve()


@pytest.fixture
def workspace(home):
    settings = Settings(limits={"file_bytes": 100, "workspace_bytes": 1000})
    return Workspace(home, GROUP, lambda: settings)


def test_a_write_makes_its_folders_and_can_be_read_by_either_name(workspace):
    assert workspace.write("a/./x/../b.txt", b"hi") == "/agent_vm/a/b.txt"
    assert workspace.read("/agent_vm/a/b.txt") == workspace.read("a/b.txt") == b"hi"


def test_a_link_made_in_the_sandbox_means_the_workspaces_file(workspace, root):
    workspace.write("data/x", b"old")
    (root / "latest").symlink_to("/agent_vm/data/x")
    assert workspace.write("latest", b"new") == "/agent_vm/data/x"
    assert workspace.read("latest") == b"new"
    assert (root / "latest").is_symlink()


@pytest.mark.parametrize("path", ["../../../host/x", "out/x", "file", "/agent_vm/../x", "{host}/x"])
def test_nothing_leads_out(workspace, root, host, path):
    (host / "x").write_text("private")
    (root / "out").symlink_to(host)
    (root / "file").symlink_to("../../../host/x")
    with pytest.raises(ToolError, match="leads out"):
        workspace.read(path.format(host=host))
    with pytest.raises(ToolError, match="leads out"):
        workspace.write(path.format(host=host), b"mine")
    assert (host / "x").read_text() == "private"


def test_a_skill_can_be_read_but_is_no_way_into_the_home(workspace, home, host):
    (home.root / "skills").mkdir()
    (home.root / "skills/all").symlink_to(host.parent)
    (home.root / "skills/no-skill").symlink_to(host)
    for path in (host.parent / "SKILL.md", home.root / "model.json", host / "x"):
        path.write_text("text")
    assert workspace.read("skills/all/SKILL.md") == b"text"
    for path in ("skills/all/home/model.json", "skills/no-skill/x"):
        with pytest.raises(ToolError, match="leads out"):
            workspace.read(path)
    with pytest.raises(ToolError, match="read-only"):
        workspace.write("skills/all/SKILL.md", b"")


def test_a_link_put_in_after_the_path_was_judged_is_not_followed(root, host):
    (host / "x").write_text("private")
    (root / "folder").symlink_to(host)
    (root / "file").symlink_to(host / "x")
    for path in (root / "folder/x", root / "file"):
        with pytest.raises(ToolError):
            disk.read(path, "x", 100)
        with pytest.raises(OSError):
            disk.write(path, [b"mine"])
    assert [each.read_text() for each in host.iterdir()] == ["private"]


def test_a_folder_that_keeps_turning_into_a_link_never_gives_the_hosts_file(workspace, root, host):
    (host / "x").write_text("private")
    workspace.write("real/x", b"ours")
    (root / "link").symlink_to(host)
    done, seen = threading.Event(), set()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                (root / name).rename(root / "d")
                (root / "d").rename(root / name)

    with ThreadPoolExecutor() as pool:
        pool.submit(swap)
        try:
            for _ in range(1000):
                try:
                    seen.add(workspace.read("d/x"))
                except ToolError:
                    seen.add(b"refused")
        finally:
            done.set()
    assert seen <= {b"ours", b"refused"}


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("pipe", "pipe, socket or device"),
        ("loop", "loop of links"),
        ("big", "101 bytes.*limits.file_bytes"),
        ("missing", "does not exist"),
        (".", "is a folder"),
        ("big/x", "not a folder"),
        ("a\0b", "character"),
        ("\udcff", "character"),
        ("x" * 300, "too long a name"),
        ("x/" * 3000, "4096 characters"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_what_cannot_be_read_is_explained(workspace, root, path, advice):
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    (root / "big").write_bytes(bytes(101))
    with pytest.raises(ToolError, match=advice) as error:
        workspace.read(path)
    assert str(root) not in str(error.value)


def test_the_quota_binds_every_chat_but_the_owners(workspace, home):
    workspace.write("a", bytes(900))
    for store in (workspace.write, workspace.add):
        with pytest.raises(ToolError, match="quota"):
            store("b", bytes(101))
    workspace.write("a", bytes(1000))
    assert workspace.usage() == 1000
    owners = Workspace(home, OWNER_SPACE, lambda: Settings(limits={"workspace_bytes": 1}))
    owners.write("a", bytes(50))
    assert owners.usage() == 50


def test_uploads_never_overwrite_and_repeats_are_stored_once(workspace, root):
    contents = [str(n).encode() for n in range(20)]
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda data: workspace.add("in/image.png", data), contents))
    assert [workspace.read(path) for path in paths] == contents
    assert [workspace.add("in/image.png", data) for data in contents] == paths
    assert len(list((root / "in").iterdir())) == 20


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("in/../../../settings.json", "in/settings.json"),
        ("in/..\\..\\x.txt", "in/x.txt"),
        ("/etc/passwd", "etc/passwd"),
        ("in/a\0\n\u202eb.txt", "in/a___b.txt"),
        ("in/" + "报" * 200 + ".xlsx", "in/" + "报" * 60 + ".xlsx"),
        ("..", "file"),
        ("skills", "skills-2"),
        ("pipe", "pipe-2"),
        ("link", "link-2"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_an_upload_with_a_hostile_name_lands_in_the_workspace(workspace, root, host, name, stored):
    os.mkfifo(root / "pipe")
    (root / "link").symlink_to(host / "x")
    assert workspace.add(name, b"data") == f"/agent_vm/{stored}"
    assert (root / stored).read_bytes() == b"data"
    assert not list(host.iterdir())


def test_a_locked_folder_is_opened_and_counted(home):
    root = home.workspace(GROUP)
    (root / "a/b").mkdir(parents=True)
    (root / "a/b/c").write_bytes(b"12345")
    for folder in ("a/b", "a", "."):
        (root / folder).chmod(0)
    assert Workspace(home, GROUP, Settings).usage() == 5
    assert (root / "a/b").stat().st_mode & 0o777 == 0o500  # Root could count it without this.
