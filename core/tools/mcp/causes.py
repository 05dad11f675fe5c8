"""Words the causes for which a connection to a server ends."""

from core.base.texts import Text

# All that is known is that it has ended. A more telling cause that turns up takes its place.
HEAVY = Text("mcp.heavy_message")
CLOSED = Text("mcp.closed")


def silence(seconds: float) -> Text:
    return Text("mcp.silent", seconds=f"{seconds:g}")


def refusal(status: int, *, in_session: bool = False) -> Text:
    """Say what an HTTP status means."""
    if in_session and status in (400, 404):
        return Text("mcp.expired")
    if status in (401, 403):
        return Text("mcp.unauthorised", status=status)
    return Text("mcp.http_status", status=status)
