import dataclasses
import json
import shlex

import pytest

from core.base.errors import ToolError
from core.base.rights import Role
from core.config.home import Home
from tests.core.sandbox.rig import GROUP, Rig, needs_bubblewrap

pytestmark = needs_bubblewrap


@pytest.fixture
async def rig(home):
    rig = Rig(home, "bubblewrap")
    yield rig
    await rig.sandboxes.close()


async def test_the_spec_is_small(rig):
    assert len(json.dumps(dataclasses.asdict(rig.bash.spec), separators=(",", ":"))) <= 600
    assert rig.bash.spec.parameters["required"] == ["command"]


async def test_owners_and_members_may_use_it_unasked_and_events_may_not(rig):
    for role in (Role.OWNER, Role.MEMBER):
        action = await rig.bash.prepare({"command": "ls"}, rig.caller(role=role))
        assert (action.approval, action.read_only) == (None, False)
    with pytest.raises(ToolError, match="event"):
        await rig.run("ls", role=Role.EVENT)


async def test_the_host_asks_each_time_and_runs_nothing_that_was_not_asked_for(rig):
    unasked = await rig.bash.prepare({"command": "touch ran"}, rig.caller())
    rig.set(sandbox="host")
    assert (await rig.bash.prepare({"command": "ls"}, rig.caller())).approval.grant == ""
    with pytest.raises(ToolError, match="must approve"):
        await unasked.run()
    assert not (rig.workspace / "ran").exists()


@pytest.mark.parametrize(
    ("command", "timeout", "fault"),
    [
        (None, None, "command: Field required"),
        (" \n", None, "empty"),
        ("echo \0", None, "NUL"),
        ("echo \ud83d", None, "command: "),
        pytest.param("x" * (2**20 + 1), None, "at most 1048576", id="huge"),
        ("ls", -1, "timeout: .*greater than 0"),
        ("ls", "soon", "timeout: .*number"),
    ],
)
async def test_bad_arguments_are_explained(rig, command, timeout, fault):
    with pytest.raises(ToolError, match=fault):
        await rig.run(command, timeout)


async def test_the_settings_cap_the_timeout(rig):
    rig.limit(command_seconds=0.2)
    assert "Stopped after 0.2 seconds" in (await rig.run("sleep 100", 1e9)).text


async def test_known_secrets_are_masked(rig):
    rig.secrets.add("sk-0123456789")
    assert await rig.says("echo sk-01234'56789'") == "[secret]"


@pytest.mark.parametrize(
    "ending", ["set -eux; false", "trap 'echo bye' EXIT", "PATH=; exit", "exec >log 2>&1", "IFS=a"]
)
async def test_the_folder_is_kept_however_a_command_ends_and_across_a_restart(rig, ending):
    assert "__" not in (await rig.run(f"mkdir a; cd a; {ending}")).text
    later = Rig(rig.home, "bubblewrap")
    assert await later.says("pwd; cd") == "/agent_vm/a"
    await later.sandboxes.close()


@pytest.mark.parametrize(
    "value", ["", "a b", '"$(id)` \\', "'!x'", '\ndeclare -x B="1"\n', "猫\t\x1b"]
)
async def test_an_exported_value_comes_back_exactly(rig, value):
    await rig.says(f"export A={shlex.quote(value)}")
    assert await rig.says('printf "<%s>" "${A?}" "$B"') == f"<{value}><>"


async def test_what_was_exported_in_the_sandbox_does_not_reach_the_host(rig):
    await rig.says("export BASH_ENV=planted")
    rig.set(sandbox="host")
    assert await rig.says('echo "<$BASH_ENV>"') == "<>"


async def test_a_syntax_error_is_reported_and_loses_nothing(rig):
    await rig.says("export A=1")
    output = await rig.run("echo 'unclosed")
    assert output.failed
    assert "unexpected EOF" in output.text
    assert await rig.says("echo $A") == "1"


async def test_a_command_is_not_run_elsewhere_when_its_folder_is_gone(rig):
    await rig.says("touch precious; mkdir a; cd a; export A=1")
    (rig.workspace / "a").rmdir()
    assert "/agent_vm/a is gone" in (await rig.run("rm *")).text
    assert await rig.says("ls precious; echo $A") == "precious\n1"


@pytest.mark.parametrize("kind", ["bubblewrap", "host"])
async def test_a_home_may_have_any_name(tmp_path, kind):
    rig = Rig(Home(tmp_path / "小 猫's $HOME"), kind)
    await rig.with_packages()
    assert await rig.says("python -c 'import openpyxl' && touch note") == "(no output)"
    assert (rig.workspace / "note").exists()
    await rig.sandboxes.close()


async def test_the_folder_is_told_whenever_it_is_not_the_workspace(rig):
    told = "[Now in /agent_vm/out; FileSystem's paths still start at /agent_vm]"
    assert await rig.says("mkdir out; cd out") == told
    assert (await rig.run("cat missing")).text.endswith(told)
    assert await rig.says("cd ..") == "(no output)"


async def test_a_description_of_the_command_is_ignored(rig):
    action = await rig.bash.prepare({"command": "echo hi", "description": "Greet"}, rig.caller())
    assert (await action.run()).text == "hi"


@pytest.mark.parametrize("kind", ["bubblewrap", "host"])
async def test_errors_count_lines_from_the_commands_first(rig, kind):
    rig.set(sandbox=kind)
    await rig.says("export A='1\n2'")
    assert "line 1: nope" in (await rig.run("nope")).text
    assert "line 3: nope" in (await rig.run("echo 'a\nb'\nnope\ntrue")).text
    assert "line 2: syntax error" in (await rig.run("true\nfi")).text
    result = await rig.sandboxes.run(GROUP, "true\nnope", 60, approved=True)
    assert "line 2: nope" in result.stderr


async def test_a_write_refused_by_the_quota_is_explained_though_room_was_made(rig):
    await rig.says("head -c 3000000 /dev/zero >b", space=GROUP)
    rig.limit(workspace_bytes=2_000_000)
    assert "There is room now" in (await rig.run("rm b; echo 1 > c", space=GROUP)).text
    assert await rig.says("echo 1 > c; cat c", space=GROUP) == "1"


@pytest.mark.parametrize("kind", ["bubblewrap", "host"])
async def test_a_command_arrives_exactly(rig, kind):
    rig.set(sandbox=kind)
    text = "it's \\n \\\\ \\' \"$a\" `b` !c 猫\t\r\x01\x7f\n\\"
    await rig.says(f"cat >f <<'E'\n{text}\nE\necho true >s; chmod +x s\n/agent_vm/s")
    assert (rig.workspace / "f").read_bytes() == f"{text}\n".encode()
