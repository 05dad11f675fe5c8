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
            PYTHONPATH="src${PYTHONPATH:+:$PYTHONPATH}" python3 -m pytest -q -p no:cacheprovider --ignore=skills
          else python3 - <<'END'
          # unittest's own discovery misses folders that are not packages, and plain functions.
          import importlib.util, inspect, os, re, sys, unittest

          def need_pytest(path):
              sys.exit(f"{path} needs pytest, which is not installed in the sandbox.")

          sys.path[:0] = [os.getcwd(), os.path.abspath("src")]
          suite = unittest.TestSuite()
          for folder, below, files in os.walk("."):
              if "pyvenv.cfg" in files or folder == "./skills":
                  below.clear()
                  continue
              below[:] = sorted(n for n in below if not re.fullmatch(r"\..*|node_modules|build|dist", n))
              for file in sorted(files):
                  path = os.path.join(folder, file)[2:]
                  if file == "conftest.py":
                      need_pytest(path)
                  if not re.fullmatch(r"(tests?|test_.*|.*_test)\.py", file):
                      continue
                  sys.path.append(os.path.abspath(folder))
                  spec = importlib.util.spec_from_file_location(path[:-3].replace("/", "."), path)
                  module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
                  try:
                      spec.loader.exec_module(module)
                  except SystemExit:
                      sys.exit(f"{path} exits when it is imported, so its tests cannot be run.")
                  except ModuleNotFoundError as error:
                      if error.name == "pytest":
                          need_pytest(path)
                      raise
                  suite.addTest(unittest.defaultTestLoader.loadTestsFromModule(module))
                  for name, found in vars(module).items():
                      if inspect.isclass(found) and found.__module__ == spec.name:
                          if name.startswith("Test") and not issubclass(found, unittest.TestCase):
                              if not found.__subclasses__():
                                  need_pytest(path)
                      elif inspect.isfunction(found) and re.match("test|(setup|teardown)_(fun|mod)", name):
                          lazy = inspect.iscoroutinefunction(found) or inspect.isgeneratorfunction(found)
                          if lazy or inspect.signature(found).parameters or not name.startswith("test"):
                              need_pytest(path)
                          suite.addTest(unittest.FunctionTestCase(found))
          if not suite.countTestCases():
              sys.exit("No tests were found: no test_*.py or *_test.py file holds one.")
          sys.exit(not unittest.TextTestRunner().run(suite).wasSuccessful())
          END
          fi
        return_log: true
        unmet: 测试没有通过，发送 /trace 可查看原因
        unmet-en: the tests have not passed; /trace shows why
        failed_prompt: >-
          The tests do not pass, or could not be run; the log below says which. Mend the code,
          write the tests, or install what they need.
          Never weaken or delete a test to get past this.
