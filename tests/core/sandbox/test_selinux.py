"""Which folders an engine that uses SELinux is asked to relabel. No real policy is in force."""

from types import SimpleNamespace

import psutil
import pytest

from core.config.home import Home
from core.sandbox.docker_mounts import HostPaths, Mounts, Share
from core.sandbox.sandbox import Network, Policy
from tests.core.sandbox.rig import GROUP, Rig

pytestmark = pytest.mark.parametrize("kind", ["docker"], indirect=True)


@pytest.fixture(autouse=True)
def selinux(engine):
    engine.selinux = True


def relabelled(engine, home):
    return {str(path.relative_to(home.root)) for path in engine.relabelled}


async def test_the_bots_own_folders_are_relabelled_and_only_the_workspace_is_writable(rig, engine):
    attempt = "for d in /opt/purrcat skills .; do touch $d/new 2>/dev/null && echo $d; done"
    assert await rig.says(attempt, space=GROUP) == "."
    wanted = {f"workspaces/{GROUP.slug}", "skills", "state/sandbox/python"}
    assert relabelled(engine, rig.home) == wanted


async def test_nothing_is_relabelled_without_selinux(rig, engine):
    engine.selinux = False
    await rig.says("true")
    assert engine.relabelled == set()


async def test_a_persons_linked_folders_keep_their_labels_and_the_log_says_so(
    rig, engine, tmp_path, caplog
):
    projects, checkout = tmp_path / "projects", rig.home.root / "code/tea"
    for folder in (projects, checkout, rig.home.root / "skills/plain"):
        folder.mkdir(parents=True)
        (folder / "SKILL.md").touch()
    rig.workspace.symlink_to(projects)
    (rig.home.root / "skills/tea").symlink_to(checkout)
    await rig.says("true")
    wanted = {"skills/plain", "state/sandbox/skills", "state/sandbox/python"}
    assert relabelled(engine, rig.home) == wanted
    assert all(f"label of {folder} was left" in caplog.text for folder in (projects, checkout))


@pytest.mark.parametrize(
    ("point", "kept"),
    [("agent_vm/papers", True), ("agent_vm", True), (".", False), ("state/logs", False)],
)
async def test_a_folder_with_another_mounted_in_it_keeps_its_label(
    rig, engine, monkeypatch, point, kept
):
    mounted = [SimpleNamespace(mountpoint=str(each)) for each in ("/", rig.home.root / point)]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounted)  # noqa: A006
    await rig.says("true")
    assert (rig.workspace not in engine.relabelled) == kept


def test_a_volume_within_a_containers_home_keeps_its_label(kind, home, tmp_path):
    volume, papers = tmp_path / "volume", tmp_path / "papers"
    shares = Share(home.root, volume), Share(home.root / "agent_vm/papers", papers)
    policy = Policy(home.root / "agent_vm", (), Network.NONE, 1, 1)
    given = Mounts(home, HostPaths(shares), selinux=True).of(policy)
    assert given["Binds"] == [f"{volume}/agent_vm:/agent_vm:rw,z"]
    assert [mount["Source"] for mount in given["Mounts"]] == [str(papers)]


async def test_a_path_with_a_colon_is_still_mounted(kind, tmp_path):
    rig = Rig(Home(tmp_path / "a:b"), kind)
    await rig.says("touch made")
    await rig.sandboxes.close()
    assert (rig.workspace / "made").exists()
