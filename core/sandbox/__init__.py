"""Runs the agent's commands in Docker, in bubblewrap or on the host."""
