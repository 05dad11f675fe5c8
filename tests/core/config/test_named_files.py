"""The one scanner under paradigms, graphs, node types and skills, with numbers as its files."""

import pytest

from core.base.texts import Problem, Text
from core.config.files import not_in_use, read_text
from core.config.named_files import NamedFiles, name_key, paths_in
from core.config.settings import Settings


class Numbers(NamedFiles):
    def __init__(self, root):
        self.settings, self.reports, self.reads = Settings(), [], 0
        for folder in ("numbers", "bundled"):
            (root / folder).mkdir()
        super().__init__(
            root / "numbers", lambda: self.settings, self.reports.append, root / "bundled"
        )

    def _find_in(self, folder):
        return [(path.stem, path) for path in paths_in(folder)]

    def _key(self, name):
        return name_key(name)

    def _read(self, file):
        self.reads += 1
        source = read_text(file.path, file.shown, self._bounds)
        if not source.isdigit():
            raise Problem(Text("config.want_number", field=file.shown))
        return int(source)

    def _remarks(self, reading):
        problem, kept = reading.problem, reading.value is not None
        return [not_in_use(reading.file.name, problem.text, kept=kept)] if problem else []

    async def values(self):
        return {each.file.name: each.value for each in await self._load_all()}


@pytest.fixture
def numbers(tmp_path):
    return Numbers(tmp_path)


async def test_the_home_replaces_a_bundled_file_and_editors_files_are_ignored(numbers, tmp_path):
    written = {"bundled/a.txt": "1", "bundled/b.txt": "2", "numbers/A.txt": "3"}
    written |= dict.fromkeys(("numbers/.c.txt", "numbers/~$c.txt", "numbers/#c.txt#"), "4")
    for name, text in written.items():
        (tmp_path / name).write_text(text)
    assert await numbers.values() == await numbers.values() == {"A": 3, "b": 2}
    assert numbers.reads == 2


async def test_a_broken_edit_keeps_the_last_valid_version_until_the_file_goes(numbers, tmp_path):
    path = tmp_path / "numbers/a.txt"
    for text in ("1", "one", "one again"):
        path.write_text(text)
        assert await numbers.values() == await numbers.values() == {"a": 1}
    told = "numbers/a.txt must be a number.\nThe previous version of a is still in use."
    assert list(map(str, numbers.reports)) == [told, told]
    path.unlink()
    assert await numbers.values() == {}
    path.write_text("one")
    assert await numbers.values() == {"a": None}


async def test_raising_the_limit_that_a_fault_names_is_enough(numbers, tmp_path):
    (tmp_path / "numbers/a.txt").write_text("12345")
    for limit, value in ((3, None), (4, None), (5, 12345)):
        numbers.settings = Settings(limits={"config_bytes": limit})
        assert await numbers.values() == {"a": value}
    assert len(numbers.reports) == 1


async def test_many_faults_make_one_short_report(numbers, tmp_path):
    for number in range(25):
        (tmp_path / f"numbers/{number}.txt").write_text("x")
    await numbers.values()
    [report] = map(str, numbers.reports)
    assert report.count("must be a number") == 10 and "There are 15 more" in report
