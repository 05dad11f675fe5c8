"""A server on the SDK that has instructions, and whose tools return each shape of data."""

from mcp.server.mcpserver import MCPServer
from mcp_types import CallToolResult, TextContent
from pydantic import BaseModel

INSTRUCTIONS = "Amounts are in fen. Look an order up before you refund it."

server = MCPServer("shop", instructions=INSTRUCTIONS)


class Order(BaseModel):
    number: str = "订单-17"
    fen: int = 4200


@server.tool()
def find_orders() -> CallToolResult:
    said = [TextContent(type="text", text="1 order found")]
    return CallToolResult(content=said, structured_content={"orders": [Order().model_dump()]})


@server.tool()
def latest_order() -> Order:
    return Order()


@server.tool()
def all_orders() -> list[Order]:
    return [Order(), Order(number="订单-18")]


@server.tool()
def order_numbers() -> list[str]:
    return ["订单-17", "18"]


@server.tool()
def latest_number() -> str:
    return "订单-17"


if __name__ == "__main__":
    server.run()
