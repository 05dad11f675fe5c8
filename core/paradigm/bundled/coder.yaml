name: coder
description: 沙箱里的测试全部通过，这一轮才能结束。
description-en: Does not end until the tests pass in the sandbox.
loop_end_max_retry: 5
hooks:
  on_loop_start:
    - injection:
        content: >-
          This turn ends only when the tests in @TASKSPACE pass. They are run with run-tests.sh if
          it is there, else with npm, cargo, go, pytest or unittest. Write that script if the project
          is in a subfolder or needs another command. To ask a question, call yield_to_human.
  on_loop_end:
    - command_run:
        heading: Tests
        command: |
          export PYTHONDONTWRITEBYTECODE=1
          if [ -f run-tests.sh ]; then bash run-tests.sh
          elif [ -f package.json ]; then npm test
          elif [ -f Cargo.toml ]; then cargo test
          elif [ -f go.mod ]; then go test ./...
          elif python3 -c 'import pytest' 2>/dev/null; then
            python3 -m pytest -q -p no:cacheprovider --ignore=skills
          else
            log=$(python3 -m unittest discover 2>&1); code=$?
            printf '%s\n' "$log"
            case $log in *"Ran 0 tests"*) exit 1 ;; *) exit $code ;; esac
          fi
        return_log: true
        failed_prompt: >-
          The tests do not pass, or there are none. Mend the code, or write the tests.
          Never weaken or delete a test to get past this.
