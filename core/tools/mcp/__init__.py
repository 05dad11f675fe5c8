"""MCP servers. Only `connection` and the transports import the SDK, and only on first use."""
