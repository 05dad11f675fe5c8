from pathlib import Path

import pytest

from core.base.errors import ToolError
from core.workspace.rules import FileRules, RuleMatcher


def verdict(path, **permissions):
    return RuleMatcher(FileRules(permissions=permissions)).permission(Path(path)).name.lower()


@pytest.mark.parametrize(
    ("strict", "loose", "path", "expected"),
    [
        ("/p/a", "/p", "/p/a/x", "blocked"),
        ("/p/a", "/p", "/p/ab", "writable"),
        ("/p", "/p/a/", "/p/a/x", "writable"),
        ("/p", "/p", "/p/x", "blocked"),
        ("/p", "/", "/q", "writable"),
        ("*.pem", "/p/deep/er", "/p/deep/er/a.pem", "blocked"),
        ("*.pem", "/p/a.pem", "/p/a.pem", "writable"),
        ("*.pem", "/p", "/p/line\nbreak/a.pem", "blocked"),
        (".env", "/project/**", "/project/.env", "blocked"),
        (".env", "/project/*", "/project/.env", "blocked"),
        (".env", "**", "/project/.env", "blocked"),
        ("*.env", "example.env", "/p/example.env", "writable"),
        (".git/", "/p", "/p/.git/config", "blocked"),
        (".git/", "/p", "/p/.git", "blocked"),
        (".git", "/p/.git/hooks", "/p/.git/hooks/x", "writable"),
        ("config/keys", "/p", "/p/app/config/keys/a", "blocked"),
        ("/private", "*.md", "/private/a.md", "blocked"),
        ("/project", "/project/**/*.md", "/project/a/b.md", "writable"),
        ("/project", "/project/**", "/project/a", "writable"),
        ("/p/*/keys", "/p", "/p/a/keys/x", "blocked"),
        ("/p/*/keys", "/p", "/p/a/b/keys", "writable"),
        ("secret*", "/p/secret_app", "/p/secret_app/secret.txt", "blocked"),
        ("secret*", "/p/secret_app", "/p/secret_app/a.txt", "writable"),
        ("/p/[old]", "/p", "/p/[old]/x", "blocked"),
        ("/p/Keys", "/p", "/p/KEYS/x", "blocked"),
        ("*.pem", "/p", "/p/A.PEM", "blocked"),
        ("/p/caf\u00e9", "/p", "/p/cafe\u0301/x", "blocked"),
        ("/p/x/../keys", "/p", "/p/keys", "blocked"),
        ("/q", "/p", "/P/x", "blocked"),
    ],
)
def test_the_most_specific_rule_wins_and_otherwise_the_stricter(strict, loose, path, expected):
    assert verdict(path, blocked=[strict], writable=[loose]) == expected


def test_a_rule_may_begin_with_the_users_home_and_pass_through_links(host, monkeypatch):
    monkeypatch.setenv("HOME", str(host))
    (host / "notes").symlink_to(host / "disk")
    assert verdict(host / "disk/a", readonly=["~/notes"]) == "readonly"
    assert verdict(host / "disk/a.md", writable=["~/notes/*.md"]) == "writable"


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("!keep", "cannot begin"),
        ("C:\\Users\\me", "Windows"),
        ("$HOME/.ssh", "variables"),
        ("./keys", "relative"),
        (" ", "neither"),
        ("x" * 1001, "longer"),
    ],
    ids=lambda value: value[:10],
)
async def test_a_rule_that_could_never_match_is_reported_and_opens_nothing(
    owner, host, rule, cause
):
    owner.rules("writable", blocked=[rule])
    with pytest.raises(ToolError, match="blocked under"):
        await owner("list", host)
    assert "file.json, line 1" in str(owner.reports[0])
    assert cause in str(owner.reports[0])


def test_the_template_opens_nothing():
    template = Path(__file__).parents[4] / ".purrcat/file.json"
    assert FileRules.model_validate_json(template.read_bytes()) == FileRules()
