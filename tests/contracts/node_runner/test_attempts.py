"""One job and its result."""

import asyncio
import time

import pytest

from core.harness.execution.job import Done, Failed, NeedsApproval, NeedsTime
from tests.contracts.node_runner.second_process import RUNNERS_KEY
from tests.core.harness.nodes.bench import job_of

# Notes each of its `deeds` in the log, each as an action that needs an approval.
ASKING = """from core.base.texts import Text
from core.requests.approvals import Approval
from core.tools.tool import Action, Output
for deed in inputs['deeds']:
    async def run():
        context.log(deed)
        return Output('')
    approval = Approval(Text('config.lines', lines='Do it?'), 'deeds')
    try:
        await context.perform(deed, Action(run, deed.startswith('read'), approval))
    except Exception as error:
        return {'caught': str(error)}"""


async def test_older_signature_gets_the_injected_messages(bench):
    body = "return {'all': [inputs['a'], force_push_msgs, self.config['k'], self.node_id]}"
    schema = {"config": [{"name": "k", "default": 7}]}
    bench.add_node("old", body, schema, "inputs, force_push_msgs, context")
    outputs = await bench.gives("old", {}, {"a": 1}, force_push_msgs=["Shorter"])
    assert outputs == {"all": [1, ["Shorter"], 7, "n1"]}


async def test_newer_signature_can_log_and_use_envelopes(bench):
    body = "self.log(context, 'warn', 'Hm')\nreturn {'b': self.pack(self.unpack(inputs, 'a'), 'x')}"
    bench.add_node("new", body)
    result = await bench.run("new", {}, {"a": 0})
    assert (result.outputs, result.log[0]) == ({"b": 0}, "WARN: Hm")


async def test_secrets_are_masked_in_the_log_and_the_error(bench):
    body = "self.log(context, 'INFO', context.env)\nraise ValueError(*inputs.values())"
    bench.add_node("leaky", body)
    given, env = {"a": "pa\\ss'\"word", "b": RUNNERS_KEY}, {"KEY": "pa\\ss'\"word"}
    result = await bench.run("leaky", {}, given, env=env)
    assert result.log == ["INFO: {'KEY': '[secret]'}"]
    assert result.error == "nodes/leaky/node.py, line 5: ValueError: ('[secret]', '[secret]')"


async def test_outputs_that_have_a_json_form_take_it(bench):
    body = "import datetime, pathlib\nreturn {1: ({2: {3}}, float('inf'), '\\ud800'), "
    bench.add_node("odd", body + "'b': [datetime.date(2026, 1, 2), pathlib.Path('/a')]}")
    assert await bench.gives("odd") == {"1": [{"2": [3]}, None, "?"], "b": ["2026-01-02", "/a"]}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return {'a': [object()]}", 'output "a" holds a value of type object'),
        ("a = []; a.append(a); return {'a': a}", "holds itself"),
        ("return {'a': 'x' * 2**25}", "limits.file_bytes"),
        ("return 'words'", "must return a dict"),
        ("raise SystemExit(2)", "SystemExit"),
        ("import asyncio; raise asyncio.CancelledError", "CancelledError"),
    ],
)
async def test_whatever_a_node_does_ends_in_words(bench, body, words):
    bench.add_node("odd", body)
    assert words in await bench.fails("odd")


async def test_log_is_bounded_and_in_the_runs_language(bench):
    bench.add_node("loud", "for _ in range(999): self.log(context, '', 'x' * 9999)")
    log = (await bench.run("loud", language="zh")).log
    assert (len(log), len(log[0]), log[-1]) == (201, 4000, "日志只保留前 200 行。")


async def test_node_cannot_change_what_it_was_given(bench):
    bench.add_node("rude", "inputs['a'].clear(); self.config['b'].clear(); return {'done': 1}")
    job = job_of("rude", {"b": [1]}, {"a": [1]})
    assert (await bench.runner.run(job, bench.reports.append)).outputs == {"done": 1}
    assert (job.config, job.inputs) == ({"b": [1]}, {"a": [1]})


async def test_cancelling_is_not_taken_for_a_failure(bench):
    mark = bench.workspace / "begun"
    bench.add_node("slow", f"import asyncio; open('{mark}', 'w').close(); await asyncio.sleep(999)")
    task = asyncio.create_task(bench.run("slow"))
    while not mark.exists():
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled()


@pytest.mark.parametrize(
    ("body", "side_effects", "retryable"),
    [
        ("raise ConnectionError", False, True),
        ("await context.fetch(source='skill', name='absent')", False, True),
        ("raise ConnectionError", True, False),
        ("raise ValueError", True, True),
        ("return 'words'", False, False),
    ],
)
async def test_a_failure_says_whether_a_retry_may_help(bench, body, side_effects, retryable):
    bench.add_node("odd", body, {"side_effects": side_effects})
    assert (await bench.run("odd")).retryable == retryable


async def test_a_job_that_is_in_doubt_is_not_run_again(bench):
    bench.add_node("pay", "context.log('Paid.')")
    result = await bench.run("pay", in_doubt=True)
    assert isinstance(result, Failed) and not result.retryable and not result.log


async def test_an_approval_covers_one_action_once(bench):
    async def attempt(*deeds, approved=()):
        job = job_of("asking", {}, {"deeds": list(deeds)}, approved=approved)
        return await bench.runner.run(job, bench.reports.append)

    bench.add_node("asking", ASKING, {"side_effects": False})
    needed = await attempt("read a")
    assert needed == NeedsApproval("Do it?", "read a", "deeds", needed.digest)
    assert await attempt("read a", approved=(needed.digest,)) == Done({}, log=["read a"])
    assert (await attempt("read b", approved=(needed.digest,))).shown == "read b"
    assert await attempt("read a", "read a", approved=(needed.digest,)) == needed


async def test_an_approval_is_never_got_at_the_price_of_repeating_a_side_effect(bench):
    bench.add_node("asking", ASKING, {"side_effects": False, "outputs": ["caught"]})
    assert (await bench.run("asking", {}, {"deeds": ["read a", "pay"]})).log == ["read a", "pay"]
    late = await bench.run("asking", {}, {"deeds": ["pay", "read a"]})
    assert late.log == ["pay"] and "only before it has had a side effect" in late.outputs["caught"]


@pytest.mark.parametrize("side_effects", [False, True])
async def test_an_attempt_past_its_timeout_fails_and_keeps_its_log(bench, side_effects):
    body = "import asyncio\ncontext.log('Begun.')\nawait asyncio.sleep(60)"
    bench.add_node("slow", body, {"side_effects": side_effects})
    result = await bench.run("slow", timeout=0.05)
    assert "timeout of 0.05 s" in result.error and result.log == ["Begun."]
    assert result.retryable != side_effects


async def test_a_delay_leaves_the_waiting_to_the_run(bench):
    waiting = await bench.run("delay", {"seconds": 60})
    assert isinstance(waiting, NeedsTime) and 0 < waiting.until - time.time() <= 60
    assert (await bench.run("delay", resumed={"woke": waiting.until})).outputs == {"done": True}
