"""Keeps the durable state, in one SQLite file."""
