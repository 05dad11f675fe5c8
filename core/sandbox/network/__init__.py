"""How a sandbox that has no network of its own reaches the proxy, and what that lets through."""
