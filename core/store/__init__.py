"""Durable state: one SQLite file."""
