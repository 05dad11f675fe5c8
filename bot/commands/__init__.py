"""Slash commands. `families.py` lists them all."""
