import pytest

from core.config.document import Bounds
from core.paradigm.reading import read_paradigm
from core.texts import Problem


def read(hook, stage="on_loop_start"):
    return read_paradigm("p.yaml", f"name: p\nhooks:\n  {stage}:\n    - {hook}\n", Bounds())


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        ("injecton: {content: a}", 'action "injecton". Did you mean "injection"?'),
        ("injection: {contnet: a}", 'parameter "contnet". Did you mean "content"?'),
        ("injection: {content: a, success_prompt: b}", 'Did you mean "successed_prompt"?'),
        ("injection: {content: a, delay: soon}", "delay must be a whole number"),
        ("injection: {content: a, interval: 0}", "must be more than 0"),
        ("injection:", "content is missing"),
        ("injection:\n      content: a", "one key"),
        ("search: {query: a, route: wbe}", 'Did you mean "web"?'),
        ("tool_use_check: {name: Bash, parameter_check: [1]}", "name of an argument"),
        ("file_operation: {action: delete, path: '@SOUL'}", "can only be read"),
        ("command_run: {command: '@USERQUERY'}", "run as code"),
        ("command_run: {command: 'true; eval @USERQUERY'}", "run as code"),
        ("command_run: {command: 'sh -c \"echo @USERQUERY\"'}", "run as code"),
        ("command_run: {command: 'echo $(( @USERQUERY ))'}", "run as code"),
    ],
)
def test_an_error_names_its_line_and_the_fix(hook, words):
    with pytest.raises(Problem) as caught:
        read(hook)
    assert str(caught.value.text).startswith("p.yaml, line 4: ")
    assert words in str(caught.value.text)


def test_an_unknown_stage_gets_a_suggestion():
    with pytest.raises(Problem) as caught:
        read("injection: {content: a}", "on_loop_finish")
    wanted = 'p.yaml, line 3: unknown stage "on_loop_finish". Did you mean "on_loop_end"?'
    assert str(caught.value.text) == wanted


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        ("tool_use_check: {name: Bash}", "has no effect"),
        ("keyword_check: {keyword: a, failed_prompt: b}", "always misses"),
        ("tool_use_check: {name: Bsh, failed_prompt: b}", 'Did you mean "Bash"?'),
        ("memo_injection: {count: 31}", "at most 30"),
        ("injection: {content: a, expect: fail}", "expect is ignored"),
        ("injection: {content: a, delay: 2}", "never runs"),
    ],
)
def test_a_hook_that_cannot_do_what_was_meant_gets_a_warning(hook, words):
    (warning,) = read(hook).warnings
    assert words in str(warning) and "line 4" in str(warning)


def test_an_end_check_needs_no_prompt():
    assert read("tool_use_check: {name: task_done}", "on_loop_end").warnings == []


def test_a_triggers_time_is_a_time_of_day_with_or_without_quotes():
    def time(text):
        source = f"name: p\nhooks: {{}}\ntrigger:\n- cron:\n    time: {text}\n    injection: a"
        return read_paradigm("p.yaml", source, Bounds()).paradigm.trigger[0].cron.time

    assert [time(each) for each in ("12:30", "8:05", '"08：30"')] == ["12:30", "08:05", "08:30"]
    with pytest.raises(Problem) as caught:
        time("25:00")
    assert "line 5: a time is" in str(caught.value.text)
