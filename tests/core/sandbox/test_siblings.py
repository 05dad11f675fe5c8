"""The bot in a container. The engine's folders are other folders than the bot's, so a path that
was not mapped shows the wrong files."""

import os
import shutil

import pytest

from core.base.errors import ToolError
from core.sandbox import docker_mounts
from tests.core.sandbox.rig import GROUP, Rig

pytestmark = pytest.mark.parametrize("kind", ["docker"], indirect=True)

OWN = "0123456789abcdef" * 4


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture(autouse=True)
def mountinfo(tmp_path, monkeypatch):
    path = tmp_path / "mountinfo"
    path.write_text(
        f"801 700 0:52 / / rw - overlay overlay rw,upperdir=/var/lib/docker/{'f' * 64}/diff\n"
        f"812 801 8:1 /var/lib/docker/containers/{OWN}/hostname /etc/hostname rw - ext4 /dev/a rw\n"
    )
    monkeypatch.setattr(docker_mounts, "_MOUNTS", path)
    monkeypatch.delenv("PURRCAT_HOST_PATHS", raising=False)
    return path


@pytest.fixture
def volume(rig, engine, tmp_path):
    """The home as the host has it."""
    volume = tmp_path / "volume"
    workspaces = (rig.workspace, rig.home.workspace(GROUP))
    for folder in (f"{each.relative_to(rig.home.root)}/skills" for each in workspaces):
        (volume / folder).mkdir(parents=True)
    put(volume / "skills/tea/SKILL.md", "skill ")
    put(volume / "state/sandbox/python/note", "packages")
    engine.adopt(OWN, {rig.home.root: volume})
    return volume


async def test_every_mount_is_given_by_its_path_on_the_host(rig, volume):
    command = "echo made >file; cat skills/tea/SKILL.md /opt/purrcat/note"
    assert await rig.says(command, space=GROUP) == "skill packages"
    workspace = rig.home.workspace(GROUP).relative_to(rig.home.root)
    assert (volume / workspace / "file").read_text() == "made\n"


async def test_podman_names_the_container_too(rig, volume, mountinfo):
    mountinfo.write_text(f"9 8 0:2 /overlay-containers/{OWN}/userdata/hostname /etc/hostname rw\n")
    assert await rig.says("cat /opt/purrcat/note") == "packages"


async def test_volumes_within_the_home_are_followed_and_stay_read_only(
    rig, engine, volume, tmp_path
):
    put(tmp_path / "papers/a", "paper ")
    put(tmp_path / "library/tea/SKILL.md", "nearest")
    papers, skills = rig.workspace / "papers", rig.home.root / "skills"
    shares = {skills: tmp_path / "library", rig.home.root: volume, papers: tmp_path / "papers"}
    engine.adopt(OWN, shares, read_only=[papers])
    assert await rig.says("cat papers/a skills/tea/SKILL.md") == "paper nearest"
    assert "Read-only" in (await rig.run("touch papers/b")).text
    assert (await rig.run("cat papers/a", space=GROUP)).failed


async def test_a_linked_skill_needs_a_volume_of_its_own(rig, engine, volume, tmp_path):
    put(tmp_path / "linked/SKILL.md", "inside")
    (rig.home.root / "skills").mkdir()
    (rig.home.root / "skills/far").symlink_to(tmp_path / "linked")
    with pytest.raises(ToolError, match=r"linked is in none of its volumes.*PURRCAT_HOST_PATHS"):
        await rig.run("true")
    put(tmp_path / "real/SKILL.md", "outside")
    shutil.copytree(rig.home.state / "sandbox/skills", volume / "state/sandbox/skills")
    engine.adopt(OWN, {rig.home.root: volume, tmp_path / "linked": tmp_path / "real"})
    assert await Rig(rig.home, "docker").says("cat skills/far/SKILL.md") == "outside"


async def test_a_home_in_no_volume_is_refused_before_anything_runs(rig, engine, tmp_path):
    engine.adopt(OWN, {tmp_path / "hom": tmp_path})
    with pytest.raises(ToolError, match="home is in none of its volumes"):
        await rig.run("true")
    assert engine.created == []


async def test_an_engine_that_does_not_know_the_container_shares_its_files(rig):
    await rig.says("touch made")
    assert (rig.workspace / "made").exists()


async def test_the_variable_overrides_what_the_engine_says(rig, engine, volume, monkeypatch):
    engine.adopt(OWN, {})
    monkeypatch.setenv("PURRCAT_HOST_PATHS", f"/srv/a:/b, {volume}/:{rig.home.root}/,")
    assert await rig.says("cat /opt/purrcat/note") == "packages"


@pytest.mark.parametrize("value", ["/srv/purrcat", "./data:/data", "/srv:/data:ro", "/srv=/data"])
async def test_a_malformed_variable_is_quoted_in_the_refusal(rig, monkeypatch, value):
    monkeypatch.setenv("PURRCAT_HOST_PATHS", value)
    with pytest.raises(ToolError, match=f'PURRCAT_HOST_PATHS has "{value}"'):
        await rig.run("true")


async def test_bots_with_one_path_inside_leave_each_other_alone(rig, engine, volume, tmp_path):
    await rig.says("true")
    engine.adopt(OWN, {rig.home.root: tmp_path / "another-volume"})
    await Rig(rig.home, "docker").sandboxes.choose()
    assert len(engine.containers) == 1


async def test_a_sibling_has_the_bots_own_user_under_a_rootless_engine(
    rig, engine, volume, monkeypatch
):
    engine.rootless = True
    monkeypatch.setattr(os, "getuid", lambda: 1000)
    await rig.sandboxes.choose()
    assert engine.created[-1]["User"] == f"1000:{os.getgid()}"
