"""The HTTP client for addresses that others chose, its address guard, and proxies."""
