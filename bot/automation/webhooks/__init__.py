"""Webhooks: what other services send, and the runs and reports that come of it."""
