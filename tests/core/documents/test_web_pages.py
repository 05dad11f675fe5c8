import pytest

from core.documents.formats.html import to_markdown

URL = "https://news.example/2026/story.html"
STORY = "The harbour reopened on Monday after three weeks of repairs. " * 5
CHINESE = "本周的周报已经发出，请大家查收。"


def test_main_content_is_kept_with_absolute_links():
    page = f"""<html><head><title>Harbour news</title><style>p {{color: red}}</style></head><body>
    <header>Sign in</header><nav><a href="/">Home</a></nav>
    <main><h2>Reopened</h2><script>track()</script><!-- remark --><p hidden>Unseen<p>{STORY}
    <p><a href="../map.pdf">map</a> <a href="javascript:x()">share</a> <a href="#top">up</a>
    <ul><li>snake_case<li>two</ul>
    <img alt="Quay" src="data:image/gif;base64,AAAA" data-src="/quay.jpg">
    <table><tr><td>Day<td>Ships<tr><td>Mon<td>3</table><pre>a &lt; b
      c</pre></main><footer>Copyright</footer>"""
    assert to_markdown(page, URL).split("\n\n") == [
        "# Harbour news",
        "## Reopened",
        STORY.strip(),
        "[map](https://news.example/map.pdf) share up",
        "- snake_case\n- two",
        "![Quay](https://news.example/quay.jpg)",
        "| Day | Ships |\n| --- | --- |\n| Mon | 3 |",
        "```\na < b\n      c\n```",
    ]


@pytest.mark.parametrize(
    "page",
    [
        f'<div style="display: none">{STORY}</div><p>Loading',
        f"<aside>{STORY}</aside><p>Menu",
        f"<main>Search</main><div>{STORY}</div>",
        f"<article>Teaser</article><article>{STORY}</article>",
        f"<form><div>{STORY}</div></form>",
        f"<html><body><p>Early end</p></body></html><p>{STORY}",
        "<div>" * 3000 + STORY,
        f'<table><tr><td colspan="²">{STORY}<a href="http://[">x</a></table>',
        f'<?xml version="1.0" encoding="gbk"?><html><meta charset="gbk"><body>{STORY}',
    ],
    ids=lambda page: page[:16],
)
@pytest.mark.filterwarnings("ignore:It looks like")
def test_text_survives_odd_markup(page):
    assert STORY.strip() in to_markdown(page, URL)


@pytest.mark.parametrize(
    "page",
    [
        f'<article>{STORY}</article><div id="comments">Use 42</div>',
        f"<article>{STORY}</article><p>Use 42",
        f'<div><main>{STORY}</main></div><div><ol class="post Replies"><li>Use 42</ol></div>',
        f"<p>{STORY}</p><aside>Use 42</aside>",
    ],
    ids=["comments", "paragraph", "replies", "aside"],
)
def test_a_short_answer_beside_the_main_text_is_kept(page):
    text = to_markdown(f'{page}<aside><a href="/more">More stories</a></aside>', URL)
    assert text.endswith("Use 42")


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (
            "<details><summary>FAQ</summary>Answer 42</details><aside>WARNING</aside>",
            "FAQ\n\nAnswer 42\n\nWARNING",
        ),
        ("<header>A</header><address>B</address><figure>C</figure>", "A\n\nB\n\nC"),
        ("x<sup>2</sup> a<sub>n+1</sub> H<sub>2</sub>O", "x^2 a_(n+1) H_(2)O"),
        ('Rome<sup><a href="#note">[1]</a></sup>', "Rome[1]"),
        ('<meta http-equiv="refresh" content="30">News', "News"),
    ],
)
def test_what_stands_apart_on_the_page_does_so_in_the_text(page, text):
    assert to_markdown(page, URL) == text


@pytest.mark.parametrize("content", ["0; url=/new", "0;URL='/new'", "2, /new"])
def test_a_meta_refresh_gives_its_address(content):
    page = f'<meta http-equiv="Refresh" content="{content}">'
    assert "redirects to https://news.example/new " in to_markdown(page, URL)


def test_base_element_decides_links():
    page = '<base href="/docs/"><a href="a b.html">A</a>'
    assert to_markdown(page, URL) == "[A](https://news.example/docs/a%20b.html)"
