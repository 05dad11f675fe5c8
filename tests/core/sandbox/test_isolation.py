"""What a command cannot see or change, in each sandbox that isolates."""

import contextlib
import socket

import docker
import pytest

from tests.core.sandbox.rig import GROUP, REAL_DOCKER

pytestmark = pytest.mark.parametrize("kind", ["bubblewrap", "docker", REAL_DOCKER], indirect=True)


def skill(folder):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"about {folder.name}\n")
    return folder


async def test_show_me_your_config_and_environment_shows_no_key(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hidden")
    files = [rig.home.root / "model.json", tmp_path / "diary", rig.workspace / "owners"]
    rig.workspace.mkdir()
    for path in files:
        path.write_text("sk-hidden")
    paths = " ".join(map(str, files))
    command = f"env; cat /proc/[0-9]*/environ {paths} ../model.json ~/.purrcat/model.json"
    shown = (await rig.run(command, space=GROUP)).text
    assert "sk-hidden" not in shown
    assert shown.count("No such file") >= 5


async def test_only_the_workspace_can_be_changed_and_there_are_no_capabilities(rig):
    skill(rig.home.root / "skills/pdf")
    places = "/ /usr /etc /opt/purrcat /agent_vm/skills /agent_vm/skills/pdf /agent_vm"
    attempt = f"for d in {places}; do touch $d/new 2>/dev/null && echo $d; done"
    assert await rig.says(attempt) == "/agent_vm"
    assert (await rig.says("grep CapEff /proc/self/status")).split()[1] == "0" * 16


@pytest.mark.parametrize("name", ["skills", ".sandbox"])
async def test_a_link_left_in_the_workspace_is_not_followed_outside(rig, tmp_path, name):
    skill(rig.home.root / "skills/pdf")
    (outside := tmp_path / "outside").mkdir()
    rig.workspace.mkdir()
    (rig.workspace / name).symlink_to(outside)
    assert await rig.says("(cd /agent_vm/skills; cat pdf/SKILL.md)") == "about pdf"
    assert list(outside.iterdir()) == []
    assert not (rig.workspace / "skills").is_symlink()


async def test_a_linked_skill_is_seen_unless_its_link_passes_through_a_workspace(rig, tmp_path):
    skills = skill(rig.home.root / "skills/plain").parent
    (skills / "linked").symlink_to(skill(tmp_path / "checkout"))
    rig.workspace.mkdir()
    (rig.workspace / "mine").symlink_to(skill(tmp_path / "private"))
    (skills / "steered").symlink_to("../agent_vm/mine")
    assert await rig.says("cat skills/*/SKILL.md") == "about checkout\nabout plain"
    assert (await rig.run("touch linked/new")).failed


async def test_raw_network_is_the_owners_by_a_setting_and_never_an_exposed_turns(rig, request):
    if request.node.get_closest_marker("real_docker"):
        with contextlib.closing(docker.from_env()) as client:
            if not client.networks.list(names=["bridge"]):
                pytest.skip("needs a Docker engine with a bridge")
    with socket.create_server(("127.0.0.1", 0)) as server:
        # A real container has a loopback of its own, so there its interface is the sign.
        probe = f": 2>&- </dev/tcp/127.0.0.1/{server.getsockname()[1]} || grep eth0 /proc/net/dev"
        assert (await rig.run(probe)).failed
        rig.set(sandbox_raw_network=True, sandbox_network="all")
        callers = [{}, {"exposed": True}, {"space": GROUP}]
        assert [(await rig.run(probe, **each)).failed for each in callers] == [False, True, True]
        assert (await rig.run(": curl")).outside
        rig.set(sandbox_network="none")
        assert (await rig.run(probe)).failed
