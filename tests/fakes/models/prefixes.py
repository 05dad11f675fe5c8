"""Whether one request to the stand-in provider extends another."""

import itertools

from tests.fakes.models.rules import blocks, without_marks


def parts(request):
    """The request in the order that providers cache it, without Anthropic's moving marks."""
    body = request.body
    found = [*body.get("tools", ()), *blocks({"content": body.get("system")})]
    for message in request.messages:
        pieces = blocks(message) if request.wire == "anthropic" else [message]
        found += [{"role": message["role"], **piece} for piece in pieces]
    return [without_marks(part) for part in found]


def extends(later, earlier):
    before = parts(earlier)
    return parts(later)[: len(before)] == before


def breaks(requests):
    """The places of the requests that do not extend the one before."""
    pairs = enumerate(itertools.pairwise(requests), 1)
    return [place for place, (earlier, later) in pairs if not extends(later, earlier)]
