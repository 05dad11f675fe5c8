"""Makes a page of HTML or Markdown, and sends it to the chat."""

import asyncio
import html
import re

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_text, fenced

_DOCUMENT = re.compile(r"\s*(<!--[^>]*>\s*)?<(!doctype\s+html|html|head|body)\b", re.IGNORECASE)
_FRAGMENT = re.compile(r"\s*<[a-z][a-z0-9]*(\s[^<>]*)?/?>.*>\s*", re.IGNORECASE | re.DOTALL)
_PAGE = """<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 17px/1.65 system-ui, sans-serif; max-width: 46em; margin: auto; padding: 1em }}
pre, table {{ display: block; overflow-x: auto }}
pre {{ background: #8882; padding: 0.8em; border-radius: 6px }}
table {{ border-collapse: collapse }}
th, td {{ border: 1px solid #8886; padding: 0.3em 0.7em }}
blockquote {{ margin-left: 0; padding-left: 1em; border-left: 4px solid #8886 }}
img {{ max-width: 100% }}
</style>
</head>
<body>
{body}
</body>
</html>
"""


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        title = context.without_secrets(as_text(inputs.get("title")).strip())
        content = context.without_secrets(as_text(inputs.get("content")))
        page = await asyncio.to_thread(_page, content, title)
        name = "-".join(re.findall(r"\w+", context.words(title)))[:60] or "page"
        await context.deliver(f"{name}.html", page.encode())
        return {"html_source": page}


def _page(content: str, title: str) -> str:
    from markdown_it import MarkdownIt

    content = content.removeprefix("\ufeff")
    if content.lstrip().lower().startswith("```html") and content.count("```") == 2:
        content = next(fenced(content), content)  # As models like to wrap a page.
    if _DOCUMENT.match(content):
        return content
    if not _FRAGMENT.fullmatch(content):
        content = MarkdownIt("js-default").render(content)  # Tags within Markdown stay text.
        if title and not content.startswith("<h1>"):
            content = f"<h1>{html.escape(title)}</h1>\n{content}"
    return _PAGE.format(title=html.escape(title), body=content)
