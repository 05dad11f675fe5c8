"""Starts sensors, and keeps them running."""
