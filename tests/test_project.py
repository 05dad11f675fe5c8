import re
from pathlib import Path

from tests import lanes

ROOT = Path(__file__).parent.parent


def test_the_lock_file_holds_no_download_address():
    assert "://" not in (ROOT / "uv.lock").read_text(), "run ./scripts/lock"


def anchors_of(page):
    """As GitHub makes them of its headings. A page that is missing has none."""
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M) if page.exists() else []
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_links_between_the_docs_lead_to_a_page_and_its_section():
    links = [
        (page.name, page.parent / (target or page.name), anchor)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for target, anchor in re.findall(r"\]\(([\w./-]+\.md)?(?:#([\w-]+))?\)", page.read_text())
    ]
    assert len(links) > 100
    assert [
        f"{page}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not (anchor in anchors_of(target) if anchor else target.exists())
    ] == []


def test_the_readmes_list_every_page_of_the_docs():
    for readme in ("README.md", "README.zh-CN.md"):
        text = (ROOT / readme).read_text()
        assert [p.name for p in (ROOT / "docs").glob("*.md") if f"docs/{p.name}" not in text] == []


def test_sensors_import_neither_the_service_nor_the_engine():
    """They are scripts, not packages, so import-linter cannot see them."""
    scripts = list((ROOT / "sensors").rglob("*.py"))
    imports = re.compile(r"^\s*(?:from|import) (?:bot|core)\b", re.MULTILINE)
    assert scripts
    assert [script.name for script in scripts if imports.search(script.read_text())] == []


def test_every_place_that_is_given_a_lane_exists():
    """After a rename, a slow test would fall into the quick lane unseen."""

    def exists(place):
        path, _, test = place.partition("::")
        files = ROOT.glob(f"tests/{path}*")
        return any(not test or f"def {test}" in file.read_text() for file in files)

    assert [place for place in lanes.PLACES if not exists(place)] == []


def test_a_mark_goes_before_a_place_and_a_place_before_a_fixture():
    quick = "e2e/test_crashes.py::test_twenty_accepted_messages_are_answered"
    assert lanes.lane_of(quick, fixtures=["new_process"]) == "quick"
    assert lanes.lane_of(quick, marks=["thorough"]) == "thorough"
    assert lanes.lane_of(quick, marks=["thorough", "real_docker"]) == "docker"
    assert lanes.lane_of("e2e/test_crashes.py::test_another") == "thorough"
    assert lanes.lane_of("core/test_new.py::test_it") == "quick"
    assert lanes.lane_of("core/test_new.py::test_it", fixtures=["new_process"]) == "thorough"
    assert lanes.has_quick_tests("e2e/test_crashes.py")
    assert not lanes.has_quick_tests("e2e/test_editor.py")
