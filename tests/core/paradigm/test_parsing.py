import pytest

from core.base.texts import Problem
from core.config.document import Bounds
from core.paradigm.parsing import read_paradigm
from core.tools.specs import SPECS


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
        ("keyword_check: {keyword: [a, b]}", "Write a keyword_check for each"),
        ("injection: {content: [a, b]}", "one text, not a list"),
        ("command_run: {command: '[[ @USERQUERY -gt 500 ]]'}", 'with "[[" in this command'),
        ("command_run: {command: 'echo @USERQUERY | sh'}", 'with "sh" in this command'),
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
        ("injection: {content: '{{@USER_QUERY}}'}", 'Did you mean "@USERQUERY"?'),
        ("injection: {content: a, successed_prompt: 'In @taskspace'}", '"@TASKSPACE"?'),
        ("injection: {content: '{{ @DATE }}'}", "@DATE is not a reference"),
        ("memo_injection: {count: 31}", "at most 30"),
        ("injection: {content: a, expect: fail}", "expect is ignored"),
        ("injection: {content: a, delay: 2}", "never runs"),
    ],
)
def test_a_hook_that_cannot_do_what_was_meant_gets_a_warning(hook, words):
    (warning,) = read(hook).warnings
    assert words in str(warning) and "line 4" in str(warning)


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("name: FileSystem, parameter_check: [action: wirte]", 'Did you mean "write"?'),
        ("name: filesystem, parameter_check: [action: [read, wirte]]", 'Did you mean "write"?'),
        ("name: finish_task, parameter_check: sumary", 'Did you mean "summary"?'),
        ("name: Bash, or: [{name: Fetch, parameter_check: [link: a]}]", "one of: source, url"),
    ],
)
def test_a_check_that_no_call_can_match_gets_a_warning(pattern, words):
    (warning,) = read(f"tool_use_check: {{{pattern}}}", "on_loop_end").warnings
    assert words in str(warning) and "line 4" in str(warning)


async def test_the_warnings_know_the_tools_as_they_are(bot):
    assert bot.parts.toolbox.specs == SPECS
    assert not any(entry.version.warnings for entry in await bot.parts.paradigms.entries())


def test_addresses_and_mentions_are_not_taken_for_mistyped_references():
    assert read("injection: {content: 'Ask @alice or bob@soul.com, @USERQUERY'}").warnings == []


def test_a_system_prompt_without_the_rules_gets_a_warning():
    stage = "on_build_system_prompt"
    (warning,) = read("injection: {content: Rhyme.}", stage).warnings
    assert "line 3: this stage replaces" in str(warning) and "@RULES" in str(warning)
    assert read("injection: {content: '{{@RULES}} Rhyme.'}", stage).warnings == []
    assert read("file_operation: {action: read, path: '@RULES'}", stage).warnings == []


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("name: p\nhook: {}", 'line 2: hooks is missing, and "hook" is here instead. Did you'),
        ("name: p\nhooks: {}\ndependency: [{tpye: mcp, id: a}]", 'Did you mean "type"?'),
        ("```yaml\nname: p\nhooks: {}\n```", "line 1: this is not valid YAML (found character '`'"),
        ("name: p\nhooks: {}\n```\n", "line 3: this is not valid YAML (found character '`'"),
        ("name:\u00a0p\nhooks: {}", "line 1: there is a no-break"),
        ("name: p\nhooks:\u00a0{}\n", "line 3: this is not valid YAML (could not find"),
        ("name: p\nhooks:\u00a0\n  on_loop_end: []", "line 3: this is not valid YAML (could"),
        ("name: p\nhooks:\n\u00a0\u00a0on_loop_end: []", "line 3: there is a no-break"),
        ("name: p\nhooks:\n  on_loop_end:\u3000[]", "line 3: there is a no-break"),
        ("{name:\u00a0p, hooks: {}}", "line 1: there is a no-break"),
        ("name：p\nhooks: {}", "line 2: this is not valid YAML (mapping values"),
    ],
)
def test_a_slip_in_typing_or_pasting_is_named(source, words):
    with pytest.raises(Problem) as caught:
        read_paradigm("p.yaml", source, Bounds())
    assert words in str(caught.value.text)


def test_odd_spaces_in_a_text_are_kept():
    source = "name: Note:\u00a0a\ndescription: |\n  \u3000b:\u00a0c\nhooks: {}"
    paradigm = read_paradigm("p.yaml", source, Bounds()).paradigm
    assert (paradigm.name, paradigm.description) == ("Note:\u00a0a", "\u3000b:\u00a0c\n")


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
