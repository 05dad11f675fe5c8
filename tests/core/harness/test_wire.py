import dataclasses
import datetime
import json
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.base.conversation import GroupChat
from core.harness.execution import wire
from core.harness.execution.job import (
    Done,
    Failed,
    NeedsAnswer,
    NeedsApproval,
    NeedsTime,
    Result,
    Suspended,
)
from core.harness.runs.records import Question
from tests.core.harness.nodes.bench import job_of

JOB = job_of("t", conversation=GroupChat("chat", "team", "7"), approved=("d",), resumed={})
RESULTS = [
    Done({"a": None}, ["/agent_vm/a"], log=["猫"], tokens=3),
    Failed("No.", retryable=True),
    NeedsTime(2e9, "Until then."),
    NeedsApproval("Run", "ls", "", "d"),
    NeedsAnswer(Question("Tea?", "long" * 10_000, ("Yes",), "owner")),
    Suspended("timer", {"until": 1.5}),
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


class Memory(dict):
    async def put(self, name, text):
        self[name] = text

    async def get(self, name):
        return self[name]


@given(st.dictionaries(st.text(), VALUES), st.dictionaries(st.text(), VALUES, max_size=2))
async def test_a_job_comes_back_as_it_was(inputs, env):
    job, storage = dataclasses.replace(JOB, inputs=inputs, env=env), Memory()
    message = await wire.write_job(job, storage)
    assert await wire.read_job(message, storage) == job
    assert set(json.loads(message)["env"]) == set(env)
    assert all(name.startswith("r1/") for name in storage)


async def test_every_kind_of_result_comes_back_as_it_was_in_a_small_message():
    assert {type(result) for result in RESULTS} == set(get_args(Result))
    for result in RESULTS:
        message = await wire.write_result(result, JOB, storage := Memory())
        assert await wire.read_result(message, storage) == result and len(message) < 1000


@pytest.mark.parametrize(
    "value",
    [b"a", (1,), {1: 2}, {1}, float("inf"), "\ud800", datetime.date.min, Question("A?"), print],
    ids=ascii,
)
async def test_a_value_that_json_would_lose_or_change_does_not_cross(value):
    with pytest.raises(TypeError, match="This Job holds"):
        await wire.write_job(dataclasses.replace(JOB, inputs={"a": value}), Memory())
    with pytest.raises(TypeError, match="This Done holds"):
        await wire.write_result(Done({"a": [value]}), JOB, Memory())


async def test_only_the_listed_classes_cross():
    for stranger in (Question("A?"), JOB, {"outputs": {}}):
        with pytest.raises(TypeError, match="cannot cross"):
            await wire.write_result(stranger, JOB, Memory())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "version 2"),
        ({"kind": "Job"}, "not what"),
        ({"fields": {"error": "No.", "mood": "sad"}}, "not what"),
        ({"fields": []}, "not what"),
        ({"fields": {"error": ["No."]}}, "valid string"),
    ],
)
async def test_any_other_message_is_refused(change, words):
    message = json.loads(await wire.write_result(Failed("No."), JOB, Memory()))
    with pytest.raises(ValueError, match=words):
        await wire.read_result(json.dumps(message | change), Memory())
