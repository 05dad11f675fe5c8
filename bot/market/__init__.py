"""Installing sensors, graphs, paradigms, skills and MCP servers."""
