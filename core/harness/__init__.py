"""Graphs: their format, their nodes and their runs."""
