"""Paradigms: YAML files that say what the agent's loop injects and checks at each stage."""
