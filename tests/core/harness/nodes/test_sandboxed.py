import pytest

from tests.core.harness.nodes.bench import named
from tests.core.sandbox.rig import needs_bubblewrap, share_packages

pytestmark = needs_bubblewrap
AWKWARD = "it's \"$(touch made)\" `touch made`\nEND\ntouch made\n'''\\ 猫"


@pytest.fixture(autouse=True)
async def sandbox(bench, home):
    bench.set(sandbox="bubblewrap")
    await share_packages(home)


def python(code, *outputs):
    return {"code": code, "input_vars": named("a", "b"), "output_vars": named(*outputs)}


async def test_python_gets_its_inputs_as_data(bench):
    code = "import numpy\nprint('key', inputs['b'])\n"
    code += "outputs.update(a=inputs['a'], n=numpy.int64(3), nan=float('nan'), other=1)"
    given, env = {"a": AWKWARD, "b": "hunter22"}, {"KEY": "hunter22"}
    result = await bench.run("python_runner", python(code, "a", "n", "nan", "no"), given, env=env)
    assert result.outputs == {"a": AWKWARD, "n": 3, "nan": None}
    assert result.log == ["key [secret]"]
    assert not (bench.workspace / "made").exists()


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("a = 1\n1 / 0", "line 2: ZeroDivisionError"),
        ("\n\nif", "line 3: SyntaxError"),
        ("outputs['x'] = b'raw'", 'output "x" holds a value of type bytes'),
        ("import os; os._exit(3)", "exit code 3"),
    ],
)
async def test_python_failure_says_where_and_why(bench, code, words):
    assert words in await bench.fails("python_runner", python(code, "x"))


async def test_python_sees_the_workspace_and_not_the_home(bench, home):
    (home.root / "model.json").write_text("{}")
    code = "import os\nopen('a.txt', 'w').write('x')\noutputs['x'] = os.path.exists(inputs['a'])"
    given = {"a": str(home.root / "model.json")}
    assert await bench.gives("python_runner", python(code, "x"), given) == {"x": False}
    assert (bench.workspace / "a.txt").read_text() == "x"


async def test_command_keeps_its_streams_apart_and_its_inputs_as_data(bench):
    config = {"command": 'printf %s "$a"\r\necho no >&2; exit 3', "input_vars": ["a"]}
    outputs = await bench.gives("command", config, {"a": AWKWARD})
    assert outputs == {"stdout": AWKWARD, "stderr": "no\n", "exit_code": 3, "skipped": False}
    assert not (bench.workspace / "made").exists()


async def test_command_for_another_system_is_skipped(bench):
    assert (await bench.gives("command", {"command": "touch made", "os": "Windows"}))["skipped"]
    assert not (bench.workspace / "made").exists()
    assert '"linux"' in await bench.faults("command", os="linx")
    assert '"a b"' in await bench.faults("command", input_vars=["a b"])
    assert "timeout" in await bench.faults("command", timeout="soon")


async def test_command_past_its_time_is_an_error(bench):
    assert "0.2" in await bench.fails("command", {"command": "sleep 100", "timeout": 0.2})


async def test_command_on_the_host_runs_only_once_approved(bench):
    bench.set(sandbox="host")
    bench.refuses, config = True, {"command": "touch made # hunter22"}
    assert await bench.fails("command", config, env={"KEY": "hunter22"}) == "Refused."
    assert (
        "touch made # [secret]" in bench.asked[0].shown and not (bench.workspace / "made").exists()
    )
    bench.refuses = False
    await bench.gives("command", config)
    assert (bench.workspace / "made").exists()


async def test_code_may_use_plain_variables_for_its_inputs_and_outputs(bench):
    config = {"input_vars": ["text"], "output_vars": ["count", "text"]}

    async def outputs_of(code):
        return await bench.gives("python_runner", config | {"code": code}, {"text": "a b"})

    assert await outputs_of("count = len(text.split())") == {"count": 2, "text": "a b"}
    assert await outputs_of("count = 1\noutputs['text'] = inputs['text']") == {"text": "a b"}
    hidden = {"output_vars": ["count"], "code": "def f():\n    count = 1\nf()"}
    assert 'outputs["count"]' in await bench.fails("python_runner", hidden)
