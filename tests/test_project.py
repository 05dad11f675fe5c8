import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_lock_file_holds_no_download_address():
    assert "://" not in (ROOT / "uv.lock").read_text(), "run ./scripts/lock"


def test_links_between_the_docs_lead_somewhere():
    pages = [*ROOT.glob("README*.md"), *(ROOT / "docs").glob("*.md")]
    links = [
        (page.name, page.parent / target)
        for page in pages
        for target in re.findall(r"\]\(([\w./-]+\.md)(?:#[\w-]*)?\)", page.read_text())
    ]
    assert links
    assert [(page, path.name) for page, path in links if not path.exists()] == []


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
