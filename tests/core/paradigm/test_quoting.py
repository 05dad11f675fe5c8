import contextlib
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.paradigm.quoting import UnsafeReference, script

MARKING = ["a[$(touch marker)]", "touch marker", "-v a[$(touch${IFS}marker)]", "`touch marker`"]


def run(command, text, folder=None):
    whole = script(command, {"USERQUERY": text, "TASKSPACE": "."})
    done = subprocess.run(
        ["bash", "-c", whole], capture_output=True, text=True, cwd=folder, input=""
    )
    return done.stdout


@pytest.mark.parametrize(
    "command",
    [
        "printf %s [@USERQUERY]",
        'printf %s "[{{ @USERQUERY }}]"',
        "printf %s '[@USERQUERY]'",
        "# it's a comment\nprintf %s \"$(printf %s '[@USERQUERY]')\"",
        "cat <<END\n[@USERQUERY]\nEND",
        "cat <<< [@USERQUERY] 2>&1 | \\\n  cat",
    ],
)
@given(st.lists(st.sampled_from([*"'\"`\\ \n;*猫", "$(echo x)", "$HOME", "\nEND\n"]), max_size=8))
def test_a_persons_text_is_one_word_in_any_quotes(command, pieces):
    text = "".join(pieces)
    assert run(command, text).removesuffix("\n") == f"[{text}]"


@pytest.mark.parametrize(
    "command",
    [
        "[ @USERQUERY -gt 500 ] && echo 600",
        "if [ $(printf %s @USERQUERY | wc -c) -eq 3 ]; then echo 600; else exit 1; fi",
        'echo @USERQUERY >> "@TASKSPACE/log"; grep -e "^600$" log',
        "python3 -c 'import sys; print(sys.argv[1])' @USERQUERY",
        "cd @TASKSPACE && bash own.sh @USERQUERY",
        "@TASKSPACE/own.sh @USERQUERY",
        "for n in 600; do cd @TASKSPACE; echo $((n)); done",
    ],
)
def test_the_usual_commands_work(command, tmp_path):
    (tmp_path / "own.sh").write_text('#!/bin/sh\necho "$1"')
    (tmp_path / "own.sh").chmod(0o700)
    assert run(command, "600", tmp_path) == "600\n"


@pytest.mark.parametrize(
    "command",
    [
        *("[[ Q -gt 500 ]]", "let Q", "(( Q ))", "echo $[Q]", "declare -i n=Q", "a[Q]=1"),
        *("echo ${PWD:Q}", "echo ${a[Q]}", "read Q", "unset Q", "trap Q EXIT", "source Q"),
        *("echo Q | xargs env", "echo Q | sh", "echo Q | cat | python3", "bash <<< Q"),
        *("echo Q | bash /dev/stdin", "sh <<END\nQ\nEND", "sh -c 'echo $(($1))' _ Q", "awk Q"),
        *("n=Q; echo $((n))", "n=Q; $n", "RANDOM=Q", "echo Q; echo $((_))", "$(echo Q)"),
        *("echo Q > >(sh)", "echo a >& Q", "echo a > Q", "for n in Q; do $n; done", "sed Q"),
        *("python3 -c Q", "python3 Q.py", "cd Q; ./a.sh", "echo `Q`", 'echo "$(eval Q)"'),
        *("cat <<END\n$((Q))\nEND", "cat <<'END'\nQ\nEND", "echo 'Q", "if Q; then true; fi"),
        *("echo Q; echo $\\\n((_))", "echo Q\r# ; sh", "echo Q" + " $(echo" * 2000),
    ],
    ids=lambda command: command[:30],
)
def test_what_is_not_known_to_keep_text_as_text_is_refused(command):
    with pytest.raises(UnsafeReference):
        script(command.replace("Q", "@USERQUERY"), {"USERQUERY": "a"})


@pytest.mark.parametrize(
    "command", ["[ -v Q ]", "test -v Q", "printf -v Q a", "[ $(echo Q) ]", "printf $(echo Q) a"]
)
def test_a_text_is_never_taken_for_a_variables_name(command, tmp_path):
    for text in MARKING:
        run(command.replace("Q", "@USERQUERY"), text, tmp_path)
    assert not list(tmp_path.iterdir())


PIECES = ["@USERQUERY", "@USERQUERY", "$_", "$(echo @USERQUERY)", '"', "'", "-v", "-gt", "1", "]"]
PIECES += ["; [", "; printf", "| cat", "| sh", "; exit", "$(", ")", "\n", "#", "\\\n", "<<<"]


@given(st.lists(st.sampled_from(PIECES), max_size=6), st.sampled_from(MARKING))
def test_no_command_that_loads_runs_the_text(pieces, text):
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.suppress(UnsafeReference):
            run(" ".join(["echo @USERQUERY", *pieces]), text, folder)
        assert not Path(folder, "marker").exists()
