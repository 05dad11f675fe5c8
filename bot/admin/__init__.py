"""The admin API. A handler only parses a request and calls an operation."""
