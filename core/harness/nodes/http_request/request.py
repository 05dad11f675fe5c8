"""Makes a request of an `http_request` node's inputs, in which every value stays text."""

import functools
import html
import re
from typing import Any
from urllib.parse import quote, unquote, urlencode

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.context import Context
from core.harness.filling import Filler, object_in, require_expressions
from core.harness.values import as_text, decoded

_FORM = "application/x-www-form-urlencoded"
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OURS = ("Host", "Content-Length", "Transfer-Encoding", "Connection", "Upgrade")
_MOST_HEADER_CHARACTERS = 32_000


async def address_of(filler: Filler) -> str:
    """Give the address with its query. Raises `Problem`."""
    if (written := filler.written("url")) is None:
        url = as_text(filler.inputs.get("url")).strip()
    else:
        escape = functools.partial(_in_address, filler.context)
        url = await filler.escaped(as_text(written).strip(), escape)
    url = url.partition("#")[0]
    query = _encoded(object_in("query", await filler.data("query")))
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url


async def headers_of(filler: Filler) -> dict[str, str]:
    """Give the headers, each name in one spelling. Raises `Problem`."""
    given = object_in("headers", await filler.data("headers"))
    headers = {k.strip().title(): as_text(v).strip() for k, v in given.items() if v is not None}
    for name, value in headers.items():
        if name in _OURS or not _NAME.fullmatch(name):
            raise Problem(Text("calls.bad_header", name=name[:80]))
        if re.search(r"[\0-\x08\n-\x1f\x7f]", value):
            raise Problem(Text("calls.header_lines", name=name[:80]))
    if sum(map(len, [*headers, *headers.values()])) > _MOST_HEADER_CHARACTERS:
        raise Problem(Text("calls.long_headers", limit=_MOST_HEADER_CHARACTERS))
    return headers


async def body_of(filler: Filler, kind: str) -> tuple[str, str]:
    """Give the body and its content type, which is `kind` if the headers name one."""
    written, is_form = filler.written("body"), _FORM in kind.lower()
    if isinstance(decoded(written), str) and (is_form or re.search("xml|html", kind.lower())):
        require_expressions("body", written)
        return await filler.escaped(written, _in_form if is_form else _in_markup), kind
    if (body := await filler.data("body")) is None or body == "":
        return "", kind
    if is_form and isinstance(body, dict):
        return _encoded(body), kind
    is_json = not isinstance(body, str) or isinstance(decoded(body), dict | list)
    return as_text(body), kind or ("application/json" if is_json else "text/plain; charset=utf-8")


def _encoded(fields: Json) -> str:
    def several(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    pairs = [(k, as_text(each)) for k, v in fields.items() for each in several(v) if v is not None]
    return urlencode(pairs, quote_via=quote)


def _in_address(context: Context, value: str, before: str, last_filter: str) -> str:
    """Escape a value for its place. One at the very start is the address, or its beginning."""
    if not before:
        return value.strip()
    escaped = _in_form(value, before, last_filter)
    if host := re.fullmatch(r"\w+://([^/?#]*)", before):
        fits = bool(re.fullmatch(r"[\w-]+" if host[1] else r"[\w.-]+(:\d+)?", value))
    else:  # In a path, these would name another resource.
        first, *others = (bool(unquote(each).strip(".")) for each in escaped.split("/"))
        fits = "?" in before or (all(others) and (first or not before.endswith(("/", "."))))
    if not fits:
        raise Problem(Text("calls.bad_part", value=context.words(value)[:80]))
    return value if host else escaped


def _in_form(value: str, before: str, last_filter: str) -> str:
    """Escape a value, but for what `urlencode` has made of it: slashes, or an object's pairs."""
    if last_filter != "urlencode":
        return quote(value, safe="")
    return quote(value, safe="%/+&=" if before[-1:] in ("", "?", "&") else "%/")


def _in_markup(value: str, before: str, last_filter: str) -> str:
    return html.escape(html.unescape(value) if last_filter in ("e", "escape") else value)
