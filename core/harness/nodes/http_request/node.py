"""Calls a web API."""

import asyncio
import contextlib
import dataclasses
import functools
import http.client
from typing import Any

from core.base.errors import ToolError
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.filling import Filler, check_object, require_expressions, require_quoted
from core.harness.node_types.templates import variables_in
from core.harness.nodes.http_request.request import address_of, body_of, headers_of
from core.harness.values import as_text, chosen, parse
from core.net.client import Request, Response, WebError, web_address
from core.net.decoding import page_text
from core.requests.confirmations import Consequence
from core.tools.tool import Action, Output

_READING = ("GET", "HEAD")
_NOT_CARRIED_OUT = (408, 425, 429, 503)  # And it may be, later.
_USUAL = {"Accept": "application/json, */*;q=0.8"}
_QUOTED = 500


def _method(inputs: Json) -> str:
    choices = ("get", "post", "put", "patch", "delete", "head")
    return chosen("method", inputs.get("method") or "get", choices).upper()


def _check_texts(config: Json) -> None:
    require_expressions("url", url := as_text(config.get("url")).strip())
    if url and not url.lower().startswith(("http://", "https://", "{{")):
        raise Problem(Text("calls.bad_url"))
    require_quoted("body", config.get("body"))


class Node(BaseNode):
    config_checks = (
        _method,
        _check_texts,
        *(functools.partial(check_object, field) for field in ("headers", "query")),
    )

    @classmethod
    def only_reads(cls, inputs: Json) -> bool:
        return as_text(inputs.get("method")).strip().upper() in _READING

    async def execute(self, inputs: Json, context: Context) -> Json:
        context.require_member()
        filler = Filler(self.config, inputs, context, ("url", "headers", "query", "body"))
        method, url = _method(inputs), await address_of(filler)
        headers = await headers_of(filler)
        body, kind = await body_of(filler, headers.get("Content-Type", ""))
        if body and method in _READING:
            raise Problem(Text("calls.needless_body", method=method))
        try:
            address = web_address(url)
        except WebError:
            raise Problem(Text("calls.not_an_address", url=context.words(url)[:200])) from None
        way_out = Consequence.fetching(str(address), host := address.raw_host or "")
        if headers or method not in _READING:  # It sends more than an address that was given.
            what = Text("calls.confirm_request", method=method, host=host)
            way_out = dataclasses.replace(way_out, what=what, address="")
        request = Request(
            url,
            _USUAL | headers | ({"Content-Type": kind} if kind else {}),
            body.encode() or None,
            seconds=context.job.timeout or 0,
            space=context.caller.space,
            method=method,
        )
        call = {"method": method, "url": url, "headers": headers, "body": body}
        output = await context.perform(
            {name: value for name, value in call.items() if value},
            Action(
                functools.partial(_exchange, request, context),
                read_only=method in _READING,
                consequences=() if _is_the_authors(filler, context.env) else (way_out,),
                reads_outside=True,
            ),
        )
        return dict(output.data)


def _is_the_authors(filler: Filler, env: Json) -> bool:
    """Tell whether the node's settings and the graph's `env` alone make up the address."""
    names = variables_in([filler.written("url"), filler.written("query")])
    given = [*map(filler.inputs.get, names), filler.wired("query")]
    given += [filler.inputs.get("url")] if filler.written("url") is None else []
    return all(value is None or value in env.values() for value in given)


async def _exchange(request: Request, context: Context) -> Output:
    try:
        response = await context.services.reader.send(request)
    except WebError as error:
        context.has_acted &= not error.is_unsent
        raise
    text = await page_text(response.body, response.charset)
    if response.status >= 300 and response.status != 304:
        context.has_acted &= response.status not in _NOT_CARRIED_OUT
        raise _refusal(response, context.words(text or ""))
    if text is None:
        context.log(Text("calls.binary", kind=response.mime, size=len(response.body)))
    data = await asyncio.to_thread(_json_in, text or "")
    return Output("", data={"status": response.status, "text": text or "", "json": data})


def _refusal(response: Response, said: str) -> ToolError:
    status = f"{response.status} {http.client.responses.get(response.status, '')}".strip()
    host, said = web_address(response.url).host, " ".join(said[: 4 * _QUOTED].split())[:_QUOTED]
    return ToolError(Text("calls.error_status", host=host, status=status, said=said))


def _json_in(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return parse(text)
    return None
